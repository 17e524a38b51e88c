"""`python -m tensorlet` is the `tensorlet` command."""

from tensorlet.cli import main

if __name__ == "__main__":
    main()
