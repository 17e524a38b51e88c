"""The floats of routines. As in NumPy, a number that is written out takes the precision of the other operand."""

from __future__ import annotations

import ast
import math
import struct
from typing import Any

import numpy as np

from tensorlet.compiler.llvm.builder import Builder

_ARITHMETIC = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_COMPARISONS = {ast.Eq: "oeq", ast.NotEq: "une", ast.Lt: "olt", ast.LtE: "ole", ast.Gt: "ogt", ast.GtE: "oge"}
FUNCTIONS = {math.sqrt: "sqrt", math.exp: "exp", math.log: "log", math.copysign: "copysign", abs: "fabs"}
"""Each is an intrinsic of LLVM's."""


class Real(str):
    """An LLVM operand that is a `float` or a `double`."""

    kind: str

    def __new__(cls, name: str, kind: str) -> Real:
        made = super().__new__(cls, name)
        made.kind = kind
        return made


def any_real(*values: Any) -> bool:
    return any(isinstance(value, Real | float) for value in values)


def kind_of(*values: Any) -> str:
    """The LLVM type in which these values meet."""
    kinds = {value.kind for value in values if isinstance(value, Real)}
    return "float" if kinds == {"float"} else "double" if any_real(*values) else "i64"


def literal(number: float, kind: str) -> Real:
    return Real("0x" + struct.pack(">d", float(np.float32(number)) if kind == "float" else number).hex(), kind)


def converted(b: Builder, value: Any, kind: str) -> Real:
    if isinstance(value, int | float):
        return literal(value, kind)
    if (given := kind_of(value)) == kind:
        return value
    instruction = "sitofp" if given == "i64" else "fpext" if given == "float" else "fptrunc"
    return Real(b.do(f"{instruction} {given} {value} to {kind}"), kind)


def _alike(b: Builder, *values: Any) -> list[Real]:
    return [converted(b, value, kind_of(*values, 0.0)) for value in values]


def arithmetic(b: Builder, operator: ast.operator, *operands: Any) -> Real:
    x, y = _alike(b, *operands)
    return Real(b.do(f"{_ARITHMETIC[type(operator)]} {x.kind} {x}, {y}"), x.kind)


def negated(b: Builder, x: Real | float) -> Real | float:
    return -x if isinstance(x, float) else Real(b.do(f"fneg {x.kind} {x}"), x.kind)


def compare(b: Builder, operator: ast.cmpop, *operands: Any) -> str:
    x, y = _alike(b, *operands)
    return b.do(f"fcmp {_COMPARISONS[type(operator)]} {x.kind} {x}, {y}")


def extreme(b: Builder, name: str, *operands: Any) -> Real:
    """As in Python, the first, unless the second is beyond it."""
    x, y = _alike(b, *operands)
    beyond = compare(b, ast.Lt() if name == "min" else ast.Gt(), y, x)
    return Real(b.do(f"select i1 {beyond}, {x.kind} {y}, {x.kind} {x}"), x.kind)


def call(b: Builder, function: Any, *operands: Any) -> Real:
    arguments = [(x.kind, x) for x in _alike(b, *operands)]
    kind = arguments[0][0]
    name = f"llvm.{FUNCTIONS[function]}.{'f32' if kind == 'float' else 'f64'}"
    return Real(b.call(kind, name, *arguments, pure=False), kind)


def truncated(b: Builder, x: Any) -> str:
    """The nearest integer towards zero, or the nearest that there is. NaN gives 0."""
    return b.call("i64", "llvm.fptosi.sat.i64.f64", ("double", converted(b, x, "double")), pure=False)
