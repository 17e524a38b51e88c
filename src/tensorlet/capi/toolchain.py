"""Where the library's sources are, and the C compiler and Python that it is built with."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

INCLUDE = Path(__file__).with_name("include")
NATIVE = Path(__file__).with_name("native")


class BuildError(RuntimeError):
    """Something that the build needs is missing, or the compiler failed."""


def headers() -> list[Path]:
    return sorted(INCLUDE.rglob("*.h"))


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or ["cc"]


def compile_c(*arguments: object, stdin: str = "") -> str:
    """Runs the compiler and returns what it printed."""
    command = [*compiler(), *map(str, arguments)]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", errors="surrogateescape")
    except FileNotFoundError:
        raise BuildError(f"There is no C compiler named {command[0]}. Install one, or name it in CC.") from None
    if done.returncode:
        raise BuildError(f"{command[0]} failed:\n{done.stderr.strip()[:4000]}")
    return done.stdout


def standard_strings() -> tuple[str, list[str]]:
    """The C++ library, and its functions on strings as NAME@VERSION."""
    library = compile_c("-print-file-name=libstdc++.so.6").strip()
    listed = subprocess.run([compile_c("-print-prog-name=nm").strip(), "-D", library], capture_output=True, text=True)
    found = re.findall(r" [TW] (\w*__cxx111\dbasic_string\w*)@@(\S+)", listed.stdout)
    return library, [f"{name}@{version}" for name, version in found]


def python_headers() -> Path:
    folder = Path(sysconfig.get_path("include"))
    if not (folder / "Python.h").is_file():
        raise BuildError(f"Python.h is not in {folder}. Install Python's development package, such as python3-dev.")
    return folder


def libpython() -> Path:
    """Python's shared library, which distributions often ship beside an executable that does not use it."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so"
    folders = [Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR") or "/usr/lib")]
    for path in (folder / (name + suffix) for folder in folders for suffix in (".1.0", "")):
        if path.is_file():
            return path
    raise BuildError(
        f"{name} is not in {folders[1]}. Install Python's development package, or use a Python built with "
        "--enable-shared."
    )
