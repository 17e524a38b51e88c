"""Builds libtensorflow for the running Python, and installs it with its headers and the files that describe it."""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata, util
from pathlib import Path

import tensorlet
from tensorlet.base import TENSORFLOW_VERSION
from tensorlet.capi import toolchain
from tensorlet.capi.toolchain import INCLUDE, NATIVE, BuildError, compile_c

SONAME = "libtensorflow.so.2"
_FILE = f"libtensorflow.so.{TENSORFLOW_VERSION}"
BUNDLE = "tensorlet-python"
"""The folder beside the library that holds a bundle's Python."""
_RUNNING = Path(__file__).with_name("exporting") / "native"
"""Exported models run their programs with the same C."""
_LINKS = (
    SONAME,
    "libtensorflow.so",
    "libtensorflow_framework.so.2",
    "libtensorflow_framework.so",
    "libtensorflow_cc.so.2",
)

_PREPARATION = """\
import site, sys
for folder in {folders}:
    if folder not in sys.path:
        site.addsitedir(folder)
import _cffi_backend, tensorlet
if tensorlet.__version__ != {version!a}:
    raise ImportError("the library was built for Tensorlet {version}, not " + tensorlet.__version__)
"""

_PKG_CONFIG = f"""\
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: TensorFlow
Description: TensorFlow's C API, implemented by Tensorlet
Version: {TENSORFLOW_VERSION}
Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -ltensorflow
Cflags: -I${{includedir}}
"""

_CMAKE = f"""\
get_filename_component(_tensorflow_prefix "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
set(TensorFlow_INCLUDE_DIRS "${{_tensorflow_prefix}}/include")
set(TensorFlow_LIBRARIES TensorFlow::tensorflow)
if(NOT TARGET TensorFlow::tensorflow)
  add_library(TensorFlow::tensorflow SHARED IMPORTED)
  set_target_properties(TensorFlow::tensorflow PROPERTIES
    IMPORTED_LOCATION "${{_tensorflow_prefix}}/lib/{_FILE}"
    IMPORTED_SONAME {SONAME}
    INTERFACE_INCLUDE_DIRECTORIES "${{TensorFlow_INCLUDE_DIRS}}")
endif()
unset(_tensorflow_prefix)
"""

_CMAKE_VERSION = f"""\
set(PACKAGE_VERSION {TENSORFLOW_VERSION})
if(NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""


def install(prefix: Path, bundle: bool = False) -> bool:
    """Fills `prefix`, and says whether that took a compile. Programs that have the old library open keep it."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise BuildError(f"The C library needs Linux on x86-64 or AArch64, not {sys.platform} on {platform.machine()}.")
    for package in ("cffi", "packaging") if bundle else ("cffi",):
        if util.find_spec(package) is None:
            raise BuildError(f"The C library needs {package}. Install Tensorlet with its [c] extra.")
    import fcntl

    lib = prefix / "lib"
    _refuse_to_replace_tensorflow(lib)
    lib.mkdir(parents=True, exist_ok=True)
    with open(lib / ".tensorlet-lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        mark = f"tensorlet-build:{_fingerprint(bundle)}"
        stale = not (lib / _FILE).is_file() or mark.encode() not in (lib / _FILE).read_bytes()
        if stale or bundle:
            with tempfile.TemporaryDirectory(dir=lib, prefix=".build-") as scratch:
                _replace(lib, Path(scratch), mark, bundle)
        for name in _LINKS:
            if not (lib / name).is_symlink() or os.readlink(lib / name) != _FILE:
                (lib / name).unlink(missing_ok=True)
                (lib / name).symlink_to(_FILE)
        for header in toolchain.headers():
            _write(prefix / "include" / header.relative_to(INCLUDE), header.read_bytes())
        _write(lib / "pkgconfig/tensorflow.pc", _PKG_CONFIG.encode())
        _write(lib / "cmake/TensorFlow/TensorFlowConfig.cmake", _CMAKE.encode())
        _write(lib / "cmake/TensorFlow/TensorFlowConfigVersion.cmake", _CMAKE_VERSION.encode())
    return stale or bundle


def load(prefix: Path) -> None:
    """Makes the modules that need the library importable here, building it in `prefix` unless it is loaded already."""
    if "_tensorlet_c" not in sys.modules:
        install(prefix)
        ctypes.CDLL(str(prefix / "lib" / SONAME)).TL_Start(None)
    if "_tensorlet_c" not in sys.modules:
        raise BuildError(f"The C library in {prefix} did not start.")


def _replace(lib: Path, scratch: Path, mark: str, bundle: bool) -> None:
    """What is in `lib` stays until all that takes its place is ready."""
    library = _compile(scratch, mark, bundle)
    if bundle:
        from tensorlet.capi import bundling

        bundling.write(scratch / BUNDLE)
    if (lib / BUNDLE).exists():
        os.replace(lib / BUNDLE, scratch / "old")
    if bundle:
        os.replace(scratch / BUNDLE, lib / BUNDLE)
    os.replace(library, lib / _FILE)


def _refuse_to_replace_tensorflow(lib: Path) -> None:
    for path in (lib / name for name in (_FILE, *_LINKS)):
        if path.exists():
            with path.open("rb") as file:
                if b"tensorlet-build:" not in file.read(1 << 24):
                    raise BuildError(f"{path} is not Tensorlet's. Remove it, or choose another prefix.")


def _write(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _preparation(bundle: bool) -> str:
    """The executable finds its own environment. This adds the packages that only the builder's settings found.

    A bundle adds its own, from the `origin` that the library sets.
    """
    specs = [util.find_spec(name) for name in ("tensorlet", "cffi", "numpy", "llvmlite")]
    folders = [str(Path(spec.origin).absolute().parents[1]) for spec in specs if spec and spec.origin]
    listed = "[origin + '/packages']" if bundle else ascii(list(dict.fromkeys(folders)))
    return _PREPARATION.format(folders=listed, version=tensorlet.__version__)


def _fingerprint(bundle: bool) -> str:
    """A hash of all that the binary depends on, which the shells are not."""
    from tensorlet.capi import layout

    tools = [Path(__file__).with_name(f"{name}.py") for name in ("build", "declarations", "generation", "toolchain")]
    settings = [sys.executable, sys.version, _preparation(bundle), metadata.version("cffi"), toolchain.compiler()]
    digest = hashlib.sha256(ascii([*settings, layout.header()]).encode())
    for path in [*toolchain.headers(), *sorted(NATIVE.glob("*.[ch]")), *sorted(_RUNNING.glob("running.*")), *tools]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _compile(scratch: Path, mark: str, bundle: bool) -> Path:
    import numpy as np

    from tensorlet.capi import declarations, generation, layout

    libpython = toolchain.libpython()
    (scratch / "layout.h").write_text(layout.header())
    folders = INCLUDE, NATIVE, _RUNNING, scratch, toolchain.python_headers(), np.get_include()
    includes = [f"-I{folder}" for folder in folders]
    flags = ["-c", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE=1", "-pthread", "-pipe", *includes]
    flags.append(f'-DTENSORFLOW_VERSION="{TENSORFLOW_VERSION}"')

    def compile_file(source: Path, *more: str) -> Path:
        compile_c(*flags, *more, source, "-o", scratch / f"{source.name}.o")
        return scratch / f"{source.name}.o"

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(compile_file, source, "-O2") for source in sorted(NATIVE.glob("*.c"))]
        found = declarations.read()
        generation.write_module(scratch / "module.c", found, BUNDLE if bundle else sys.executable, _preparation(bundle))
        standard, borrowed = toolchain.standard_strings()
        (scratch / "aliases.s").write_text(generation.aliases(found, borrowed) + f'.section .rodata\n.asciz "{mark}"\n')
        (scratch / "versions").write_text(generation.version_script(found))
        # The generated functions only pass arguments on, and optimising them would take most of the build's time.
        objects = [compile_file(scratch / "module.c", "-O0"), *(job.result() for job in jobs)]
    linker = ["-soname", SONAME, "--version-script", scratch / "versions", "-Bsymbolic-functions", "--no-undefined"]
    linker += ["-z", "nodelete", "-rpath", "$ORIGIN", "-rpath", f"$ORIGIN/{BUNDLE}/lib" if bundle else libpython.parent]
    linker += ["--disable-new-dtags"] * bundle  # so that the path holds for what libpython needs too
    options = [word for option in linker for word in ("-Xlinker", option)]
    libraries = [libpython, "-ldl", *[standard] * bool(borrowed)]
    compile_c("-shared", "-pthread", *objects, scratch / "aliases.s", *libraries, *options, "-o", scratch / _FILE)
    return scratch / _FILE
