"""The `tensorlet` command. Each subcommand's module has a `report`, which gives its JSON form, and a `render`."""

from __future__ import annotations

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command line, and exits with its status."""
    from tensorlet.cli.commands import app

    app(arguments, prog_name="tensorlet")
