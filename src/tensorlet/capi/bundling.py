"""Copies the running Python, Tensorlet and the packages that it uses into a folder that works wherever it is moved.

    lib/      libpython, and the libraries that it is linked to
    stdlib/   the standard library, with its extension modules in lib-dynload/
    packages/ Tensorlet and its dependencies
    spare/    the system's libraries that extension modules need, for a machine that lacks them

native/startup.c knows these names.
"""

from __future__ import annotations

import marshal
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from importlib import machinery, metadata, util
from pathlib import Path

from packaging.requirements import Requirement

from tensorlet.base import PACKAGE
from tensorlet.capi import toolchain
from tensorlet.capi.toolchain import BuildError

_EXTRAS_WITHOUT_USE = {"keras", "lint", "serve", "test"}
_STDLIB_WITHOUT_USE = (
    r"site-packages|dist-packages|config-.*|sitecustomize|test|idlelib|turtledemo|ensurepip|lib2to3|pydoc_data"
    r"|_?tkinter|_curses\w*|readline|_g?dbm|nis|_crypt|_test\w*"
)
_ON_EVERY_MACHINE = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|util|pthread|resolv|gcc_s|stdc\+\+|python.*))\.so.*")


def write(home: Path) -> None:
    libpython = toolchain.libpython().resolve()
    files = {
        Path("lib", libpython.name): libpython,
        **{"lib" / name: path for name, path in _linked_to([libpython]).items()},
        **_tree(Path(sysconfig.get_path("stdlib")), Path("stdlib"), _STDLIB_WITHOUT_USE),
        **_tree(Path(PACKAGE), Path("packages/tensorlet")),
    }
    for distribution in sorted(distributions()):
        files |= _installed(distribution)
    copied = {path.resolve() for path in files.values()}
    needed = _linked_to(path for path in files.values() if path.suffix == ".so")
    files |= {"spare" / name: path for name, path in needed.items() if path.resolve() not in copied}
    for name, path in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, home / name)
        if name.suffix == ".py":
            _write_bytecode(path, home / name)


def distributions() -> set[str]:
    """What the [c] extra needs, and what each other extra does if it is installed."""
    try:
        names = _required("c")
    except metadata.PackageNotFoundError as error:
        raise BuildError(f"A bundle needs {error.name}. Install Tensorlet with its [c] extra.") from None
    for extra in set(metadata.metadata("tensorlet").get_all("Provides-Extra", [])) - _EXTRAS_WITHOUT_USE:
        with suppress(metadata.PackageNotFoundError):
            names |= _required(extra)
    return names


def _required(extra: str) -> set[str]:
    found = [("tensorlet", extra)]
    for name, extra in found:
        for needed in map(Requirement, metadata.requires(name) or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                found += {(needed.name, extra) for extra in needed.extras or [""]}.difference(found)
    return {name for name, _ in found}


def _installed(name: str) -> dict[Path, Path]:
    """A distribution's files, less its commands and tests."""
    distribution = metadata.distribution(name)
    editable = '"editable": true' in (distribution.read_text("direct_url.json") or "")
    if name != "tensorlet" and (editable or not distribution.read_text("RECORD")):
        raise BuildError(f"{name} does not list its files. Install it with pip, in a virtual environment.")
    files = {Path("packages", file): Path(file.locate()) for file in distribution.files or ()}
    left_out = {"..", "__pycache__", "tests"}
    return {name: path for name, path in files.items() if left_out.isdisjoint(name.parts) and path.is_file()}


def _tree(source: Path, target: Path, left_out: str = "") -> dict[Path, Path]:
    """The files under a folder, but for those with a name on their path that matches `left_out`."""
    files: dict[Path, Path] = {}
    for path in source.iterdir():
        if not re.fullmatch(rf"(__pycache__|{left_out})(\..*)?", path.name):
            if path.is_dir():
                files |= _tree(path, target / path.name, left_out)
            elif path.is_file():
                files[target / path.name] = path
    return files


def _linked_to(binaries: Iterable[Path]) -> dict[Path, Path]:
    """The shared libraries that these load, by the names that they are asked for."""
    listed = subprocess.run(["ldd", *binaries], capture_output=True).stdout
    found = re.findall(r"^\s+([^\s/]+) => (/.*) \(0x\w+\)$", os.fsdecode(listed), re.MULTILINE)
    return {Path(name): Path(path) for name, path in found if not _ON_EVERY_MACHINE.fullmatch(name)}


def _write_bytecode(source: Path, copy: Path) -> None:
    """In the form that Python takes unchecked (PEP 552), since copying a bundle may change its files' times.

    Unlike compileall, this reuses the bytecode that the environment has.
    """
    with suppress(SyntaxError):
        code = machinery.SourceFileLoader("module", str(source)).get_code("module")
        target = copy.parent / "__pycache__" / f"{copy.stem}.{sys.implementation.cache_tag}.pyc"
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(util.MAGIC_NUMBER + b"\1\0\0\0" + util.source_hash(copy.read_bytes()) + marshal.dumps(code))
