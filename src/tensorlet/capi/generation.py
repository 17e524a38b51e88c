"""Writes the generated part of the library: the cffi module, an entry for each shell, and the symbols' other names."""

from __future__ import annotations

import contextlib
import io
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import cffi

from tensorlet.capi.declarations import Declarations, Prototype
from tensorlet.capi.toolchain import INCLUDE, headers

MANGLED = {
    "_ZN10tensorflow15TFE_GetDLDeviceEP16TFE_TensorHandleP10TSL_Status": "TFE_GetDLDevice",
    "_ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status": "TFE_HandleToDLPack",
    "_ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context": "TFE_HandleFromDLPack",
    "_ZN10tensorflow30TFE_CallDLManagedTensorDeleterEPv": "TFE_CallDLManagedTensorDeleter",
}
OVERLOAD = "_Z19TFE_NewTensorHandleRKN10tensorflow6TensorEP10TSL_Status"

_GLUE = """
int tl_start_cffi(void) {
  if (cffi_start_python() == 0) return 0;
  PyErr_SetString(PyExc_ImportError, "cffi did not start");
  return -1;
}

void* tl_cffi_pointer(void* cdata, void* type) { return _cffi_to_c_pointer(cdata, type); }
"""


def write_module(path: Path, found: Declarations, executable: str, preparation: str) -> None:
    """Writes the C file that embeds cffi. `preparation` is Python code for the library to run as it starts."""
    shells = found.shells.values()
    callable_from_python = [*found.helpers.values(), *(found.exports[name] for name in sorted(found.in_c))]
    ffi = cffi.FFI()
    lines = [
        *found.types,
        *(f"#define {name} ..." for name in found.constants),
        *(function.prototype() + ";" for function in callable_from_python),
        *(f'extern "Python" {_inner_prototype(function)};' for function in shells),
    ]
    ffi.cdef("\n".join(lines))
    ffi.embedding_init_code("pass")
    includes = "".join(f'#include "{header.relative_to(INCLUDE)}"\n' for header in headers())
    ffi.set_source("_tensorlet_c", includes + '#include "internal.h"\n#include "shared.h"\n')
    with contextlib.redirect_stdout(io.StringIO()):
        ffi.emit_c_code(str(path))
    with path.open("a") as file:
        file.write(f"const char tl_python_executable[] = {_literal(executable)};\n")
        file.write(f"const char tl_python_preparation[] = {_literal(preparation)};\n")
        file.write(_GLUE + "".join(_entry(function, function.name in found.in_c) for function in shells))


def _literal(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _inner_prototype(function: Prototype) -> str:
    """Handles and statuses reach Python as integers, which are cheaper than cffi's pointers."""
    pairs = enumerate(zip(function.kinds[1:], function.parameters))
    parameters = [f"uintptr_t a{index}" if kind in "hsto" else declared for index, (kind, declared) in pairs]
    return function.prototype("py_" + function.name, parameters)


def _entry(function: Prototype, is_behind_c: bool) -> str:
    result, kinds = function.kinds[0], function.kinds[1:]
    status = f"a{kinds.index('s')}" if "s" in kinds else "NULL"
    arguments = ", ".join(f"(uintptr_t)a{index}" if kind in "hsto" else f"a{index}" for index, kind in enumerate(kinds))
    failed = {"v": "", "i": "-1", "x": f"({function.result}){{0}}"}.get(result, "0")
    call = f"py_{function.name}({arguments});"
    frees = re.match("TFE?_(Monitoring)?Delete", function.name) and function.kinds in ("vh", "vhs", "vt", "vo")
    lines = [
        f'static Shell shell = {{"{function.name}", "{function.kinds} {function.result}"}};',
        f"if (!a0) {{ TF_SetStatus({status}, TF_OK, NULL); return; }}" if frees else "",
        f"if (!tl_enter(&shell, {status})) return {failed};",
        call if result == "v" else f"{function.result} result = {call}",
        f"tl_leave(&shell, {status});",
        "" if result == "v" else "return result;",
    ]
    prototype = function.prototype("shell_" * is_behind_c + function.name)
    return f"\n{prototype} {{\n" + "".join(f"  {line}\n" for line in lines if line) + "}\n"


def symbols(found: Declarations) -> list[str]:
    return [*found.exports, *MANGLED, OVERLOAD]


def version_script(found: Declarations) -> str:
    """Standalone libtensorflow's version is the default, which programs that name no version also get."""
    return f"VERS_1.0 {{ global: {'; '.join(symbols(found))}; local: *; }};\ntensorflow {{ }} VERS_1.0;\n"


def aliases(found: Declarations, borrowed: Sequence[str]) -> str:
    """Assembly for the C++ names, and for every name under the version that TensorFlow's wheel gives it.

    They are jumps, because the linker merges two versions of a name that have the same address.
    The wheel also exports parts of the C++ library as its own. `borrowed` has those, as NAME@VERSION.
    """
    jump = "b" if platform.machine() == "aarch64" else "jmp"

    def forward(name: str, target: str) -> str:
        return f".p2align 2\n.globl {name}\n.type {name}, %function\n{name}: {jump} {target}\n"

    text = ".text\n" + "".join(forward(name, target) for name, target in MANGLED.items())
    for name in symbols(found):
        text += forward(f"wheel_{name}", name) + f".symver wheel_{name}, {name}@tensorflow\n"
    for number, name in enumerate(borrowed):
        text += forward(f"lent_{number}", f"standard_{number}") + f".symver standard_{number}, {name}\n"
        text += f".symver lent_{number}, {name.partition('@')[0]}@tensorflow\n"
    return text + '.section .note.GNU-stack, "", %progbits\n'
