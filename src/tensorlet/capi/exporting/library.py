"""Builds a compiled model's shared and static libraries, and installs them with the files that describe them."""

from __future__ import annotations

import mmap
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tensorlet.base import TENSORFLOW_VERSION
from tensorlet.capi import toolchain
from tensorlet.capi.exporting import interface, tables
from tensorlet.capi.exporting.interface import MARK, Interface
from tensorlet.capi.exporting.model import CompiledModel
from tensorlet.capi.toolchain import INCLUDE, BuildError, compile_c
from tensorlet.compiler import machine

NATIVE = Path(__file__).with_name("native")
_HEADERS = (
    *(f"tensorflow/c/{name}.h" for name in ("tf_status", "tf_tensor", "tf_tstring", "tf_datatype", "c_api_macros")),
    *("tensorflow/core/platform/ctstring.h", "tsl/platform/ctstring.h", "xla/tsl/c/tsl_status.h"),
)
_TAKEN = ("c", "m", "dl", "rt", "gcc", "pthread", "tensorflow")


def _own_files(name: str) -> list[str]:
    return [f"lib/lib{name}.so", f"lib/lib{name}.a", f"include/{name}.h", *interface.descriptions(name)]


def check(name: str, folder: Path) -> None:
    """Raises whatever can be known to stop the build, before the model is compiled."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise BuildError(f"Exporting needs Linux on x86-64 or AArch64, not {sys.platform} on {platform.machine()}.")
    if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII) or name in _TAKEN:
        raise BuildError(
            f"--name is {name!r}. It must be a letter and up to 99 letters, digits or underscores, and none of: "
            f"{', '.join(_TAKEN)}."
        )
    if not (existing := next(path for path in (folder, *folder.parents) if path.exists())).is_dir():
        raise BuildError(f"{existing} is not a folder.")
    for path in (folder / each for each in _own_files(name)):
        if path.exists() and not _is_ours(path):
            raise BuildError(f"{path} is not from `tensorlet export`. Remove it, or choose another name or folder.")
    compile_c("--version")


def _is_ours(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(MARK.encode()) >= 0


def install(model: CompiledModel, name: str, interfaces: Sequence[Interface], folder: Path) -> None:
    """Nothing is written there until all is built. Programs that have the old library open keep it."""
    with tempfile.TemporaryDirectory(prefix="tensorlet-export-") as place:
        scratch = Path(place)
        (scratch / "interface.h").write_text(interface.header(name, interfaces))
        shared, static = _link(scratch, name, _compile(scratch, model, name, interfaces))
        files = dict(zip(_own_files(name), (shared, static, scratch / "interface.h")))
        for path, text in interface.descriptions(name).items():
            files[path] = scratch / Path(path).name
            files[path].write_text(text)
        files |= {f"include/{each}": INCLUDE / each for each in _HEADERS if not (folder / "include" / each).exists()}
        drafts = {folder / path: folder / f"{path}.{os.getpid()}.draft" for path in files}
        try:
            for built, draft in zip(files.values(), drafts.values()):
                draft.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(built, draft)
            for target, draft in drafts.items():
                draft.replace(target)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)


def _emit(prefix: str, path: Path, source: tables.LlvmSource) -> Path:
    from tensorlet.compiler.llvm import jit

    text, target, names = source
    for old, new in names.items():
        text = re.sub(rf"define (\w+) @{old}\(", rf"define hidden \1 @{prefix}{new}(", text)
    path.write_bytes(jit.emit(text, *target.target))
    return path


def _compile(scratch: Path, model: CompiledModel, name: str, interfaces: Sequence[Interface]) -> list[Path]:
    """Gives two object files: the model's, whose symbols all have its name in them, and the tensor functions'."""
    prefix = f"tensorlet.{name}."
    with open(scratch / "data", "wb") as data:
        data.write(MARK.encode())
        text, sources = tables.write(model, data, prefix)
    section = '.lrodata,"al",@progbits' if platform.machine() == "x86_64" else ".rodata"  # which may be of any size
    (scratch / "data.s").write_text(
        f".section {section}\n.globl {prefix}DATA\n.hidden {prefix}DATA\n.balign 64\n{prefix}DATA:\n"
        '.incbin "data"\n.section .note.GNU-stack,"",%progbits\n'
    )
    (scratch / "layout.h").write_text(tables.layout_header())
    (scratch / "model.c").write_text(interface.source(name, interfaces, text))
    flags = ["-c", "-O2", "-ftree-vectorize", "-fPIC", "-fvisibility=hidden", "-pthread", "-D_GNU_SOURCE=1"]
    flags += [
        f'-DTENSORFLOW_VERSION="{TENSORFLOW_VERSION}"',
        *(f"-I{each}" for each in (scratch, NATIVE, toolchain.NATIVE, INCLUDE)),
    ]

    def compile_file(source: Path) -> Path:
        compile_c(*flags, source, "-o", scratch / f"{source.name}.o")
        return scratch / f"{source.name}.o"

    with ThreadPoolExecutor(machine.core_count()) as pool:
        built = pool.map(compile_file, [NATIVE / "tensors.c", scratch / "model.c", scratch / "data.s"])
        emitted = pool.map(partial(_emit, prefix), (scratch / f"{n}.o" for n in range(len(sources))), sources)
        tensors, *parts = [*built, *emitted]
    compile_c("-r", "-nostdlib", *parts, "-o", scratch / f"{name}.model.o")
    return [scratch / f"{name}.model.o", tensors]


def _link(scratch: Path, name: str, objects: Sequence[Path]) -> tuple[Path, Path]:
    """The shared library too finds the tensor functions by name, so a process's models use one set of them."""
    shared, static = scratch / "library.so", scratch / "library.a"
    headers = "".join((INCLUDE / each).read_text() for each in _HEADERS)
    functions = re.findall(r"^TF_CAPI_EXPORT extern [^(]*\b(\w+)\(", headers, re.MULTILINE)
    (scratch / "symbols").write_text(f"{{ global: {name}_*; {'; '.join(functions)}; local: *; }};\n")
    linker = ["-soname", f"lib{name}.so", "--version-script", scratch / "symbols", "--no-undefined", "-z", "nodelete"]
    compile_c(
        "-shared",
        "-pthread",
        "-s",
        *objects,
        "-lm",
        *(word for each in linker for word in ("-Xlinker", each)),
        "-o",
        shared,
    )
    archived = subprocess.run(
        [compile_c("-print-prog-name=ar").strip(), "rcs", static, *objects], capture_output=True, text=True
    )
    if archived.returncode:
        raise BuildError(f"ar failed:\n{archived.stderr.strip()}")
    return shared, static
