"""Loading shared objects from Python. They call TensorFlow's C API, so the C library is built on first use."""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorlet.base import errors
from tensorlet.compiler import disk_cache
from tensorlet.runtime.plugins.definitions import op_function, snake_case


def load(path: str | os.PathLike[str]) -> ModuleType:
    """Registers all that a shared object offers, or nothing, and returns a module with a function for each new op."""
    return _module(_loading().load_everything(os.fspath(path)))


def load_op_library(library_filename: str | os.PathLike[str]) -> ModuleType:
    """Registers the ops and kernels of a shared object, and returns a module with a function for each op."""
    return _module(_loading().load_ops(os.fspath(library_filename)))


def load_library(library_location: str | os.PathLike[str]) -> None:
    """Registers the ops and kernels of a shared object, or of each in a folder."""
    location = Path(library_location)
    if not location.exists():
        raise FileNotFoundError(2, "The file or folder to load kernel libraries from does not exist", str(location))
    paths = sorted([*location.glob("*.so"), *location.glob("*.so.[0-9]*")]) if location.is_dir() else [location]
    for path in paths:
        _loading().load_ops(str(path.absolute()))


def register_filesystem_plugin(plugin_location: str | os.PathLike[str]) -> None:
    """Registers the URI schemes of a shared object that defines `TF_InitPlugin`."""
    if not os.path.exists(plugin_location):
        raise FileNotFoundError(2, "The filesystem plugin does not exist", os.fspath(plugin_location))
    _loading().load_filesystems(os.path.abspath(plugin_location))


def _module(library: Any) -> ModuleType:
    if library.module is None:
        module = ModuleType(Path(library.path).stem)
        for op in library.ops:
            vars(module).update(dict.fromkeys([op, snake_case(op)], op_function(op)))
        library.module = module
    return library.module


def library_prefix() -> Path:
    """Where the C library is kept: one for each environment, in the user's cache."""
    if (cache := disk_cache.folder()) is None:
        cache = Path(tempfile.mkdtemp(prefix="tensorlet-"))
        atexit.register(shutil.rmtree, cache, ignore_errors=True)
    environment = os.fsencode(f"{sys.executable} {__file__}")
    return cache / f"c-library-{hashlib.sha256(environment).hexdigest()[:16]}"


def _loading() -> ModuleType:
    """Most of `capi` can only be imported once the C library is running."""
    if "_tensorlet_c" not in sys.modules:
        from tensorlet.capi import build

        try:
            build.load(library_prefix())
        except build.BuildError as error:
            raise errors.FailedPreconditionError(None, None, f"Plugins in C need the C library. {error}") from None
    from tensorlet.capi.plugins import loading

    return loading
