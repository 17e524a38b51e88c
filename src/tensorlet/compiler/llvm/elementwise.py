"""Each elementwise primitive on vectors. Nothing here can trap or give an undefined value."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tensorlet.compiler.llvm import transcendental, trigonometry
from tensorlet.compiler.llvm.transcendental import library
from tensorlet.compiler.llvm.vectors import INT32, INT64, Vector, is_real
from tensorlet.core.arrays import BOOL, FLOAT32, HALVES

_UINT32, _UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
LIBRARY_COST = 200
_X86_CONVERSIONS = {4: "llvm.x86.sse2.cvttps2dq", 8: "llvm.x86.avx.cvtt.ps2dq.256"}
_NAN = re.compile(r"0x[7f]ff0*[1-9a-f]")


def _extreme(a: Vector, b: Vector, largest: bool) -> Vector:
    if a.is_literal:
        a, b = b, a
    result = a.at_least(b) if largest else a.at_most(b)
    surely_number = not is_real(a.dtype) or (b.is_literal and not _NAN.search(b.name))
    return result if surely_number else b.differs(b).choose(b, result)


def _truncated(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """Quotient and remainder, rounded towards zero. Both are 0 for a divisor of 0, and the quotient wraps."""
    zero = b.equals(0)
    if a.dtype.kind != "i":
        safe = zero.choose(1, b)
        return zero.choose(0, a.binary("udiv", safe)), a.binary("urem", safe)
    minus_one = b.equals(-1)
    safe = (zero | minus_one).choose(1, b)
    return zero.choose(0, minus_one.choose(-a, a.binary("sdiv", safe))), a.binary("srem", safe)


def _rem(a: Vector, b: Vector) -> Vector:
    return library("fmod", a, b) if is_real(a.dtype) else _truncated(a, b)[1]


def _rounds_up(remainder: Vector, b: Vector) -> Vector:
    return remainder.differs(0) & ((remainder < 0) ^ (b < 0))


def _mod(a: Vector, b: Vector) -> Vector:
    remainder = _rem(a, b)
    return _rounds_up(remainder, b).choose(remainder + b, remainder)


def _floordiv(a: Vector, b: Vector) -> Vector:
    remainder = _rem(a, b)
    if not is_real(a.dtype):
        quotient = _truncated(a, b)[0]
        return _rounds_up(remainder, b).choose(quotient - 1, quotient)
    quotient = ((a - remainder) / b).intrinsic("rint")
    return b.equals(0).choose(a / b, _rounds_up(remainder, b).choose(quotient - 1, quotient))


def _signbit(x: Vector) -> Vector:
    return x.bits(f"i{x.dtype.itemsize}") < 0 if is_real(x.dtype) else x < 0


def _from_half(x: Vector) -> Vector:
    bits = x.bits(np.uint16).resized(_UINT32)
    if x.dtype != np.float16:
        return (bits << 16).bits(FLOAT32)
    size = bits & 0x7FFF
    normal = (size << 13) + (size >= 0x7C00).choose(size.like(224 << 23), 112 << 23)
    tiny = (size.converted("sitofp", FLOAT32) * 2.0**-24).bits(_UINT32)
    return ((size < 0x400).choose(tiny, normal) | ((bits & 0x8000) << 16)).bits(FLOAT32)


def _to_half(x: Vector, dtype: np.dtype) -> Vector:
    """Rounds to nearest even in integer arithmetic, as LLVM would otherwise call helpers that may be missing."""
    bits = x.bits(_UINT32)
    if dtype != np.float16:
        rounded = x.differs(x).choose(0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
    else:
        size = bits & 0x7FFFFFFF
        normal = ((size + (0xFFF - (112 << 23)) + ((size >> 13) & 1)) >> 13).at_most(0x7C00)
        tiny = (abs(x) + 0.5).bits(_UINT32) - 0x3F000000
        rounded = x.differs(x).choose(0x7E00, (size < 113 << 23).choose(tiny, normal)) | ((bits >> 16) & 0x8000)
    return rounded.resized(np.uint16).bits(dtype)


def _to_integer(x: Vector, dtype: np.dtype) -> Vector:
    """As x86-64 converts: what is out of range becomes the lowest 32-bit or 64-bit integer, which is then cut."""
    through = INT64 if dtype.itemsize == 8 or dtype == _UINT32 else INT32
    convert = _X86_CONVERSIONS.get(x.lanes) if (x.dtype, through) == (FLOAT32, INT32) else None
    if (
        convert
        and (machine := getattr(x.builder, "machine", None))
        and machine.is_x86
        and 4 * x.lanes <= machine.vector_bytes
    ):
        whole = Vector(x.builder, "", INT32, x.lanes)
        return whole.renamed(x.builder.call(whole.type, convert, (x.type, x))).resized(dtype)
    lowest = int(np.iinfo(through).min)
    result = (abs(x) < -float(lowest)).choose(x.converted("fptosi", through), lowest).resized(dtype)
    if dtype == np.uint64:
        return (x >= 2.0**63).choose((x < 2.0**64).choose(x.converted("fptoui", dtype), 0), result)
    return result


def cast(x: Vector, dtype: np.dtype) -> Vector:
    if x.dtype in HALVES or dtype in HALVES:
        return _from_half(x) if x.dtype in HALVES else _to_half(x, dtype)
    if dtype == BOOL:
        return x.differs(0)
    if is_real(x.dtype):
        return (
            x.converted("fpext" if dtype.itemsize == 8 else "fptrunc", dtype)
            if is_real(dtype)
            else _to_integer(x, dtype)
        )
    return x.converted("sitofp" if x.dtype.kind == "i" else "uitofp", dtype) if is_real(dtype) else x.resized(dtype)


def _part(z: Vector, shift: int) -> Vector:
    return (z.bits(_UINT64) >> shift).resized(_UINT32).bits(FLOAT32)


def _joined(real: Vector, imag: Vector) -> Vector:
    low, high = (part.bits(_UINT32).resized(_UINT64) for part in (real, imag))
    return (low | high << 32).bits(np.complex64)


def _rounding(name: str) -> Callable[[Vector], Vector]:
    return lambda x: x.intrinsic(name) if is_real(x.dtype) else x


_DIRECT: dict[str, Callable[..., Vector]] = {
    "add": lambda a, b: a | b if a.dtype == BOOL else a + b, "sub": operator.sub, "mul": operator.mul,
    "div": operator.truediv, "neg": operator.neg, "abs": abs, "fma": Vector.times_plus, "where": Vector.choose,
    "max": lambda a, b: _extreme(a, b, True), "min": lambda a, b: _extreme(a, b, False),
    "floordiv": _floordiv, "mod": _mod, "rem": _rem, "signbit": _signbit,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert,
    "shl": lambda a, b: a << (b & (8 * a.dtype.itemsize - 1)),
    "shr": lambda a, b: a >> (b & (8 * a.dtype.itemsize - 1)),
    "eq": Vector.equals, "ne": Vector.differs, "lt": operator.lt, "le": operator.le, "gt": operator.gt,
    "ge": operator.ge, "sqrt": lambda x: x.intrinsic("sqrt"), "floor": _rounding("floor"), "ceil": _rounding("ceil"),
    "rint": _rounding("rint"),
    "real": lambda z: _part(z, 0), "imag": lambda z: _part(z, 32), "complex": _joined,
}  # fmt: skip


@cache
def _polynomials(dtype: np.dtype) -> dict[str, Callable[..., Vector]]:
    found: dict[str, Any] = {**transcendental.FUNCTIONS, **trigonometry.FUNCTIONS} if is_real(dtype) else {}
    return found | transcendental.FLOAT32_ONLY if dtype == FLOAT32 else found


def apply(primitive: str, operands: Sequence[Vector], dtype: np.dtype) -> Vector:
    first = operands[0]
    if primitive == "cast":
        return cast(first, dtype)
    if primitive == "bitcast":
        byte = first.resized(np.uint8) if first.dtype == BOOL else first
        return byte.differs(0) if dtype == BOOL else byte.bits(dtype)
    if primitive in _DIRECT:
        return _DIRECT[primitive](*operands)
    if not is_real(dtype):
        return cast(apply(primitive, [cast(x, np.dtype(np.float64)) for x in operands], np.dtype(np.float64)), dtype)
    function = _polynomials(dtype).get(primitive)
    return function(*operands) if function else library(primitive, *operands)


def cost(primitive: str, dtype: np.dtype) -> int:
    """Roughly, the cycles that one vector takes."""
    if primitive in _polynomials(dtype):
        return 80 if primitive == "pow" else 32 if dtype != FLOAT32 or primitive in trigonometry.FUNCTIONS else 16
    if primitive in ("div", "sqrt"):
        return 10
    slow = primitive in ("floordiv", "mod", "rem")
    return 1 if primitive in ("cast", "bitcast") or (primitive in _DIRECT and not slow) else LIBRARY_COST
