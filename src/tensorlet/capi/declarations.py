"""Reads the headers, the one source of the library's exports and of what cffi is told."""

from __future__ import annotations

import copy
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast, c_generator

from tensorlet.capi.toolchain import INCLUDE, NATIVE, compile_c, headers

_SYSTEM_HEADERS = ("stdbool.h", "stddef.h", "stdint.h", "stdlib.h", "string.h")
_SYSTEM_TYPES = ["bool", "size_t", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64))]
_CONSTANT = re.compile(r"#define ((?:TFE?|S[EP]|TP|GO)_\w*(?:SIZE|API|ABI|MAJOR|MINOR|PATCH|VERSION)) ")
_NOT_HANDLES = {"TF_Tensor", "TF_Thread"}
_EAGER_KINDS = {"TFE_TensorHandle": "t", "TF_AbstractTensor": "t", "TFE_Op": "o", "TFE_OpAttrs": "o"}
_HELPER_HEADERS = ("helpers.h", "shared.h")
_ARRAY_ITEMS = {"TF_Input", "TF_Output"}
_SIGNED = {"int", "int32_t", "int64_t"}
_spell = c_generator.CGenerator().visit


@dataclass(frozen=True)
class Prototype:
    """A prototype. `kinds` has a letter for the result and then each parameter, as listed in `binding`."""

    name: str
    result: str
    parameters: tuple[str, ...]
    """Declarations, which name the parameters a0, a1 and so on."""
    kinds: str

    def prototype(self, name: str | None = None, parameters: list[str] | None = None) -> str:
        return f"{self.result} {name or self.name}({', '.join(parameters or self.parameters) or 'void'})"


@dataclass(frozen=True)
class Declarations:
    types: list[str]
    constants: list[str]
    exports: dict[str, Prototype]
    helpers: dict[str, Prototype]
    """What native/ has for Python to call."""
    in_c: frozenset[str]
    """The exports that native/ defines."""
    shells: dict[str, Prototype]
    """What Python implements: the other exports, what those in C may pass on, and the helpers named shell_*."""


@cache
def read() -> Declarations:
    with tempfile.TemporaryDirectory() as empty:
        for name in _SYSTEM_HEADERS:
            Path(empty, name).touch()
        source = "".join(f'#include "{path}"\n' for path in [*headers(), *(NATIVE / name for name in _HELPER_HEADERS)])
        text = compile_c("-E", "-dD", "-nostdinc", "-DTF_CAPI_EXPORT=", f"-I{empty}", f"-I{INCLUDE}", "-", stdin=source)
    code = re.sub(r"^#(define|undef).*", "", text, flags=re.MULTILINE)
    nodes = CParser().parse("".join(f"typedef int {name};" for name in _SYSTEM_TYPES) + "\n" + code).ext
    nodes = [node for node in nodes[len(_SYSTEM_TYPES) :] if not isinstance(node, c_ast.FuncDef)]
    functions = [node for node in nodes if isinstance(node.type, c_ast.FuncDecl)]
    types = [node for node in nodes if not isinstance(node.type, c_ast.FuncDecl)]
    structs = _structs(types)
    definition = re.compile(r"^(?!static|\s|/)[^(\n]*?\b((?:TFE?|TL)_\w+)\(", re.MULTILINE)
    sources = "".join(path.read_text("utf-8") for path in NATIVE.glob("*.c"))
    in_c, passed_on = frozenset(definition.findall(sources)), re.findall(r"HAS_SHELL\((\w+)\)", sources)
    # The entry points that plugins define are declared without `extern`.
    exports = {node.name: _function(node, structs) for node in functions if "extern" in node.storage}
    helpers = {node.name: _function(node, structs) for node in functions if node.coord.file.endswith(_HELPER_HEADERS)}
    shells = {name: function for name, function in exports.items() if name not in in_c or name in passed_on}
    shells |= {name: helpers.pop(name) for name in list(helpers) if name.startswith("shell_")}
    return Declarations(
        types=list(dict.fromkeys(_spell(node) + ";" for node in types)),
        constants=_CONSTANT.findall(text),
        exports=exports,
        helpers=helpers,
        in_c=in_c,
        shells=shells,
    )


def _structs(types: list[Any]) -> dict[str, bool]:
    """For each name of a struct, whether its members are known."""
    found = [(node.name, node.type.type if node.name else node.type) for node in types]
    structs = [(name, struct) for name, struct in found if isinstance(struct, c_ast.Struct)]
    complete = {struct.name for _, struct in structs if struct.decls}
    return {name: bool(struct.decls) or struct.name in complete for name, struct in structs if name}


def _declare(kind: Any, name: str | None) -> str:
    kind = inner = copy.deepcopy(kind)
    while not isinstance(inner, c_ast.TypeDecl):
        inner = inner.type
    inner.declname = name
    return _spell(c_ast.Decl(name, [], [], [], [], kind, None, None))


def _function(node: Any, structs: dict[str, bool]) -> Prototype:
    types = [item.type for item in node.type.args.params if not isinstance(item, c_ast.EllipsisParam)]
    types = [kind for kind in types if _declare(kind, None) != "void"]
    parameters = [_declare(kind, f"a{index}") for index, kind in enumerate(types)]
    if isinstance(node.type.args.params[-1], c_ast.EllipsisParam):
        parameters.append("...")
    kinds = "".join(_kind(kind, structs) for kind in [node.type.type, *types])
    return Prototype(node.name, _declare(node.type.type, None), tuple(parameters), kinds)


def _kind(kind: Any, structs: dict[str, bool]) -> str:
    if isinstance(kind, c_ast.TypeDecl):
        name = " ".join(kind.type.names)
        plain = "x" if name in structs else "i" if name in _SIGNED else "p" if name == "SP_Stream" else "u"
        return {"void": "v", "TF_DataType": "d"}.get(name, plain)
    if not isinstance(kind.type, c_ast.TypeDecl):
        return "p"
    name = " ".join(kind.type.type.names)
    if name == "char":
        return "c" if "const" in kind.type.quals else "p"
    if name in ("TF_Status", "TF_Buffer"):
        return "s" if name == "TF_Status" else "b"
    if name in _EAGER_KINDS:
        return _EAGER_KINDS[name]
    if name not in structs or name in _ARRAY_ITEMS:
        return "p"
    return "r" if structs[name] or name in _NOT_HANDLES else "h"
