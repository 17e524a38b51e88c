"""Runs applications on the stand-in and on TensorFlow, and compares. The older TensorFlows need Python 3.11."""

import argparse
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

from tools.applications.checks import APPLICATIONS
from tools.applications.environments import Environment


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.applications", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(APPLICATIONS)}; by default all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the environments here, to use them again")
    parser.add_argument("--repeats", type=int, default=5, help="how many runs a time is the median of")
    options = parser.parse_args()
    if unknown := set(options.names) - set(APPLICATIONS):
        parser.error(f"there is no application {min(unknown)!r}")
    if not shutil.which("uv"):
        parser.error("this needs uv: pip install uv")
    failures = 0
    for name in options.names or APPLICATIONS:
        application = APPLICATIONS[name]
        with tempfile.TemporaryDirectory(prefix="tensorlet-application-") as work:
            home = (options.keep or Path(work)).absolute()
            sides = [
                Environment(home / f"{name}-{on}", application, on == "tensorflow")
                for on in ("tensorlet", "tensorflow")
            ]
            try:
                for side in sides:
                    side.install()
                print(f"{name}: {application.check(*sides, Path(work), options.repeats)}\n", flush=True)
            except Exception:
                traceback.print_exc()
                print(f"{name}: FAILED\n", flush=True)
                failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main())
