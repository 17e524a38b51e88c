"""`tensorlet c-library`: builds and installs the drop-in libtensorflow."""

from __future__ import annotations

import shlex
from pathlib import Path

from tensorlet.capi import build
from tensorlet.cli.terminal import CommandError, Report, line


def report(prefix: str, bundle: bool) -> Report:
    if not prefix:
        raise CommandError("--prefix needs the name of a folder.")
    folder = Path(prefix).expanduser().absolute()
    compiled = build.install(folder, bundle)
    return {"library": str(folder / "lib/libtensorflow.so"), "include": str(folder / "include"), "compiled": compiled}


def render(found: Report) -> None:
    lib = Path(found["library"]).parent
    line(f"Built {found['library']}." if found["compiled"] else f"{found['library']} is up to date.")
    line(shlex.join(["cc", "app.c", f"-I{found['include']}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-ltensorflow"]))
