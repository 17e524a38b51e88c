"""Elementwise arithmetic, comparisons, logic and selection."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from tensorlet.base.errors import InvalidArgumentError
from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, Arrays, Composite, Summable, broadcast_shapes, invalid, is_float
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import is_empty
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import broadcast_partials, chain, conj, converted, masked, unbroadcast
from tensorlet.ops.control.list_values import Optional, TensorList
from tensorlet.ops.rules import SCALAR, UNKNOWN, broadcasting, like_input

UNARY_PRIMITIVES = {
    "Abs": "abs", "Acos": "acos", "Acosh": "acosh", "Asin": "asin", "Asinh": "asinh", "Atan": "atan", "Atanh": "atanh",
    "Ceil": "ceil", "ComplexAbs": "abs", "Conj": "conj", "Cos": "cos", "Cosh": "cosh", "Erf": "erf", "Erfc": "erfc",
    "Exp": "exp", "Expm1": "expm1", "Floor": "floor", "Imag": "imag", "Invert": "not",
    "Log": "log", "Log1p": "log1p", "LogicalNot": "not", "Neg": "neg", "Real": "real", "Rint": "rint",
    "Sigmoid": "sigmoid", "Sin": "sin", "Sinh": "sinh", "Sqrt": "sqrt", "Tan": "tan", "Tanh": "tanh",
}  # fmt: skip
BINARY_PRIMITIVES = {
    "Add": "add", "AddV2": "add", "Atan2": "atan2", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor",
    "Complex": "complex", "Greater": "gt", "GreaterEqual": "ge", "Less": "lt", "LessEqual": "le", "LogicalAnd": "and",
    "LogicalOr": "or", "Maximum": "max", "Minimum": "min", "Mul": "mul", "Sub": "sub",
}  # fmt: skip


def conjugate(xp: Arrays, x: Array) -> Array:
    return xp.conj(x) if x.dtype.kind == "c" else x


def same_shapes(*operands: Array) -> None:
    """Rejects operands that an op does not broadcast."""
    for x in operands[1:]:
        if x.shape != operands[0].shape:
            raise invalid(f"Inputs must have the same shape, got {list(operands[0].shape)} and {list(x.shape)}")


def merged(c: ShapeContext) -> TensorShape:
    """The rule of an op whose inputs all have the output's shape."""
    return reduce(TensorShape.merge_with, c.shapes)


def truncated_quotient(xp: Arrays, x: Array, y: Array) -> Array:
    """Integer division towards zero."""
    return xp.map("floordiv", x if x.dtype.kind == "u" else xp.map("sub", x, xp.rem(x, y)), y)


def round_half_away(xp: Arrays, x: Array) -> Array:
    """C's `round`. Adding just under a half carries exactly when the fraction is a half or more."""
    size = xp.floor(abs(x) + float(np.nextafter(x.dtype.type(0.5), x.dtype.type(0))))
    return xp.where(x < 0, -size, size)


def _sign(xp: Arrays, x: Array) -> Array:
    if x.dtype.kind == "c":
        return xp.where(x == 0, 0, x / xp.cast(abs(x), x.dtype))
    return xp.where(x == x, xp.cast(x > 0, x.dtype) - xp.cast(x < 0, x.dtype), x)


def _population_count(xp: Arrays, x: Array) -> Array:
    """Adds up the bits in ever wider fields."""
    bits = xp.bitcast(x, f"u{x.dtype.itemsize}")
    width, field = 8 * x.dtype.itemsize, 1
    while field < width:
        mask = xp.scalar(((1 << width) - 1) // ((1 << field) + 1), bits.dtype)
        bits = (bits & mask) + (xp.shift_right(bits, field) & mask)
        field *= 2
    return bits


UNARY: dict[str, Callable[[Arrays, Array], Array]] = {
    "Angle": lambda xp, x: xp.atan2(xp.imag(x), xp.real(x)),
    "Conj": lambda xp, x: x.conj() if isinstance(x, Summable) else xp.map("conj", x),  # type: ignore[attr-defined]
    "Inv": lambda xp, x: 1 / xp.widen(x),
    "IsFinite": lambda xp, x: abs(xp.widen(x)) < np.inf,
    "IsInf": lambda xp, x: abs(xp.widen(x)) == np.inf,
    "IsNan": lambda xp, x: x != x,
    "PopulationCount": _population_count,
    "Reciprocal": lambda xp, x: 1 / xp.widen(x),
    "Round": lambda xp, x: xp.rint(x) if is_float(x.dtype) else x,
    "Rsqrt": lambda xp, x: 1 / xp.sqrt(xp.widen(x)),
    "Sign": lambda xp, x: _sign(xp, xp.widen(x)),
    "Square": lambda xp, x: x * x,
}


def _integer_division(xp: Arrays, x: Array, y: Array) -> bool:
    """Whether the operands are integers, in which case a zero divisor is an error."""
    if x.dtype.kind not in "iu":
        return False
    if not is_empty(x.size):
        xp.check(y != 0, lambda: invalid("Integer division by zero"))
    return True


def _div(xp: Arrays, x: Array, y: Array) -> Array:
    return truncated_quotient(xp, x, y) if _integer_division(xp, x, y) else xp.map("div", x, y)


def _truncate_div(xp: Arrays, x: Array, y: Array) -> Array:
    quotient = _div(xp, x, y)
    return xp.where(xp.signbit(quotient), xp.ceil(quotient), xp.floor(quotient)) if is_float(x.dtype) else quotient


def _floor_div(xp: Arrays, x: Array, y: Array) -> Array:
    return xp.map("floordiv", x, y) if _integer_division(xp, x, y) else xp.floor(xp.map("div", x, y))


def _floor_mod(xp: Arrays, x: Array, y: Array) -> Array:
    if _integer_division(xp, x, y):
        return xp.map("mod", x, y)
    rest = xp.rem(x, y)  # a zero keeps the dividend's sign, unlike with `%`
    return xp.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _truncate_mod(xp: Arrays, x: Array, y: Array) -> Array:
    _integer_division(xp, x, y)
    return xp.rem(x, y)


def _pow(xp: Arrays, x: Array, y: Array) -> Array:
    if x.dtype.kind == "i" and not is_empty(x.size):
        xp.check(y >= 0, lambda: invalid("Integers to negative integer powers are not allowed"))
    return xp.pow(x, y)


def _squared_difference(xp: Arrays, x: Array, y: Array) -> Array:
    difference = xp.map("sub", x, y)
    return conjugate(xp, difference) * difference


def _next_after(xp: Arrays, x: Array, y: Array) -> Array:
    """Steps the bits of `x`, which are ordered as its magnitude is."""
    integer = np.dtype(f"i{x.dtype.itemsize}")
    bits = xp.bitcast(x, integer)
    stepped = xp.where(xp.map("lt", x, y) != xp.signbit(x), bits + 1, bits - 1)
    smallest = (xp.bitcast(y, integer) & int(np.iinfo(integer).min)) | 1
    result = xp.bitcast(xp.where(x == 0, smallest, stepped), x.dtype)
    return xp.where((x != x) | (y != y), np.nan, xp.where(x == y, y, result))


def _shift_count(xp: Arrays, y: Array) -> Array:
    return xp.clip(y, 0, 8 * y.dtype.itemsize - 1)


BINARY: dict[str, Callable[[Arrays, Array, Array], Array]] = {
    "Div": _div,
    "DivNoNan": lambda xp, x, y: xp.where(y == 0, 0, xp.map("div", x, y)),
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "LeftShift": lambda xp, x, y: xp.shift_left(x, _shift_count(xp, y)),
    "Mod": _truncate_mod,
    "MulNoNan": lambda xp, x, y: xp.where(y == 0, 0, xp.map("mul", x, y)),
    "NextAfter": _next_after,
    "Pow": _pow,
    "RealDiv": _div,
    "RightShift": lambda xp, x, y: xp.shift_right(x, _shift_count(xp, y)),
    "SquaredDifference": _squared_difference,
    "TruncateDiv": _truncate_div,
    "TruncateMod": _truncate_mod,
    "Xdivy": lambda xp, x, y: xp.where(x == 0, x, xp.map("div", x, y)),
    "Xlog1py": lambda xp, x, y: xp.where(x == 0, x, xp.map("mul", x, xp.log1p(y))),
    "Xlogy": lambda xp, x, y: xp.where(x == 0, x, xp.map("mul", x, xp.log(y))),
}

BACKPROP: dict[str, Callable[[Arrays, Array, Array], Array]] = {
    "InvGrad": lambda xp, y, dy: xp.where(dy == 0, 0, -dy * conjugate(xp, y * y)),
    "ReciprocalGrad": lambda xp, y, dy: xp.where(dy == 0, 0, -dy * conjugate(xp, y * y)),
    "RsqrtGrad": lambda xp, y, dy: xp.where(dy == 0, 0, (dy * conjugate(xp, y)) * conjugate(xp, y * y) * -0.5),
    "SigmoidGrad": lambda xp, y, dy: dy * y * (1 - y),
    "SqrtGrad": lambda xp, y, dy: xp.where(dy == 0, 0, dy * 0.5 / conjugate(xp, y)),
    "TanhGrad": lambda xp, y, dy: dy * (1 - y * y),
}
"""The gradient of a unary op, from its output and that output's gradient. Zero stays zero, even at a pole."""


def _primitive(name: str, xp: Arrays, *operands: Array) -> Array:
    return xp.map(name, *operands)


def _backprop(formula: Callable[..., Array], xp: Arrays, y: Array, dy: Array) -> Array:
    if y.size != dy.size:
        same_shapes(y, dy)
    return formula(xp, xp.widen(y), xp.reshape(xp.widen(dy), y.shape))


def _complex(real: Tensor, imag: Tensor | float) -> Tensor:
    return ops.Complex(real, imag, Tout=dtypes.complex_of(real.dtype))


def _parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return ops.Real(z, Tout=z.dtype.real_dtype), ops.Imag(z, Tout=z.dtype.real_dtype)


def _bell(x: Tensor) -> Tensor:
    return ops.Exp(-ops.Square(conj(x)))


def _turn(g: Tensor, z: Tensor, direction: Tensor) -> Tensor:
    """The gradient of `z / |z|`: what is across the direction, over the length."""
    return ops.DivNoNan(g - direction * direction * conj(g), z * conj(direction) * 2)


UNARY_GRADIENTS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "Abs": lambda g, x, y: g * ops.Sign(x),
    "Acos": lambda g, x, y: -g * ops.Rsqrt(1 - ops.Square(conj(x))),
    "Acosh": lambda g, x, y: g / ops.Sinh(conj(y)),
    "Angle": lambda g, x, y: _complex(ops.ZerosLike(g), g) / conj(x),
    "Asin": lambda g, x, y: g * ops.Rsqrt(1 - ops.Square(conj(x))),
    "Asinh": lambda g, x, y: g / ops.Cosh(conj(y)),
    "Atan": lambda g, x, y: g / (1 + ops.Square(conj(x))),
    "Atanh": lambda g, x, y: g / (1 - ops.Square(conj(x))),
    "ComplexAbs": lambda g, x, y: ops.DivNoNan(_complex(g, 0) * x, _complex(y, 0)),
    "Conj": lambda g, x, y: conj(g),
    "Cos": lambda g, x, y: -g * ops.Sin(conj(x)),
    "Cosh": lambda g, x, y: g * ops.Sinh(conj(x)),
    "Erf": lambda g, x, y: g * (2 / math.sqrt(math.pi)) * _bell(x),
    "Erfc": lambda g, x, y: g * (-2 / math.sqrt(math.pi)) * _bell(x),
    "Exp": lambda g, x, y: g * conj(y),
    "Expm1": lambda g, x, y: g * ops.Exp(conj(x)),
    "Imag": lambda g, x, y: _complex(ops.ZerosLike(g), g),
    "Inv": lambda g, x, y: ops.ReciprocalGrad(y, g),
    "Log": lambda g, x, y: g / conj(x),
    "Log1p": lambda g, x, y: g / (1 + conj(x)),
    "Neg": lambda g, x, y: -g,
    "Real": lambda g, x, y: _complex(g, 0),
    "Reciprocal": lambda g, x, y: ops.ReciprocalGrad(y, g),
    "Rsqrt": lambda g, x, y: ops.RsqrtGrad(y, g),
    "Sigmoid": lambda g, x, y: ops.SigmoidGrad(conj(y), g),
    "Sign": lambda g, x, y: _turn(g, x, y) if x.dtype.is_complex else ops.ZerosLike(x),
    "Sin": lambda g, x, y: g * ops.Cos(conj(x)),
    "Sinh": lambda g, x, y: g * ops.Cosh(conj(x)),
    "Sqrt": lambda g, x, y: ops.SqrtGrad(y, g),
    "Square": lambda g, x, y: g * (conj(x) * 2),
    "Tan": lambda g, x, y: g * (1 + ops.Square(conj(y))),
    "Tanh": lambda g, x, y: ops.TanhGrad(conj(y), g),
}
"""From the output's gradient `g`, the input `x` and the output `y`."""


def _safe_log(x: Tensor) -> Tensor:
    """Zero where there is no logarithm, in a way whose own gradient is finite too."""
    return ops.Log(ops.SelectV2(ops.NotEqual(x, 0) if x.dtype.is_complex else x > 0, x, 1))


def _passed(g: Tensor, *_: Tensor) -> Tensor:
    return g


_QUOTIENT = lambda g, x, y, z: g / conj(y), lambda g, x, y, z: -g * conj(z / y)
_RECIPROCAL = lambda g, y, dy, z: conj(g * y) * dy * -2, lambda g, y, dy, z: ops.ReciprocalGrad(conj(y), g)
BINARY_GRADIENTS: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "Add": (_passed, _passed),
    "AddV2": (_passed, _passed),
    "Atan2": (lambda g, x, y, z: y * (g / (x * x + y * y)), lambda g, x, y, z: -x * (g / (x * x + y * y))),
    "Complex": (lambda g, x, y, z: _parts(g)[0], lambda g, x, y, z: _parts(g)[1]),
    "Div": _QUOTIENT,
    "DivNoNan": (lambda g, x, y, z: ops.DivNoNan(g, conj(y)), lambda g, x, y, z: -g * conj(ops.DivNoNan(z, y))),
    "FloorMod": (_passed, lambda g, x, y, z: -g * (x // y)),
    "InvGrad": _RECIPROCAL,
    "Maximum": (lambda g, x, y, z: masked(x >= y, g), lambda g, x, y, z: ops.SelectV2(x >= y, 0, g)),
    "Minimum": (lambda g, x, y, z: masked(x <= y, g), lambda g, x, y, z: ops.SelectV2(x <= y, 0, g)),
    "Mul": (lambda g, x, y, z: g * conj(y), lambda g, x, y, z: g * conj(x)),
    "MulNoNan": (lambda g, x, y, z: ops.MulNoNan(g, conj(y)), lambda g, x, y, z: ops.MulNoNan(conj(x), g)),
    "NextAfter": (_passed, lambda g, x, y, z: ops.ZerosLike(g)),
    "Pow": (
        lambda g, x, y, z: g * conj(y) * conj(x) ** (conj(y) - 1),
        lambda g, x, y, z: g * conj(z) * conj(_safe_log(x)),
    ),
    "RealDiv": _QUOTIENT,
    "ReciprocalGrad": _RECIPROCAL,
    "RsqrtGrad": (lambda g, y, dy, z: conj(g * y * y) * dy * -1.5, lambda g, y, dy, z: ops.RsqrtGrad(conj(y), g)),
    "SigmoidGrad": (lambda g, y, dy, z: g * conj(dy * (1 - y * 2)), lambda g, y, dy, z: ops.SigmoidGrad(conj(y), g)),
    "SqrtGrad": (lambda g, y, dy, z: -conj(g / y) * z, lambda g, y, dy, z: ops.SqrtGrad(conj(y), g)),
    "TanhGrad": (lambda g, y, dy, z: g * conj(dy * y) * -2, lambda g, y, dy, z: ops.TanhGrad(conj(y), g)),
    "Xdivy": (
        lambda g, x, y, z: g * ops.Xdivy(converted(ops.NotEqual(x, 0), x.dtype), conj(y)),
        lambda g, x, y, z: g * conj(ops.Xdivy(-x, y * y)),
    ),
    "Xlog1py": (lambda g, x, y, z: g * conj(ops.Log1p(y)), lambda g, x, y, z: g * conj(ops.Xdivy(x, y + 1))),
    "Xlogy": (lambda g, x, y, z: g * conj(ops.Log(y)), lambda g, x, y, z: g * conj(ops.Xdivy(x, y))),
}
"""For each operand, before the broadcast is undone: from the output's gradient, the operands and the output."""


@gradient("Sub", "SquaredDifference")
def _difference_gradient(op: Applied, g: Tensor) -> Gradients:
    x, y = op.inputs
    if op.type == "SquaredDifference":
        g = (g + conj(g)) * (x - y)
    return unbroadcast(g, x, y) if op.needs[0] else None, -unbroadcast(g, y, x) if op.needs[1] else None


def _register_tables() -> None:
    tables: list[tuple[Any, dict[str, Any]]] = [
        (like_input, {name: partial(_primitive, primitive) for name, primitive in UNARY_PRIMITIVES.items()} | UNARY),
        (broadcasting, {name: partial(_primitive, primitive) for name, primitive in BINARY_PRIMITIVES.items()}),
        (broadcasting, BINARY),
        (like_input, {name: partial(_backprop, formula) for name, formula in BACKPROP.items()}),
    ]
    for rule, table in tables:
        for name, kernel in table.items():
            op(name, shape=rule)(kernel)
    for name, formula in UNARY_GRADIENTS.items():
        gradient(name)(chain(formula))
    for name, partials in BINARY_GRADIENTS.items():
        gradient(name)(broadcast_partials(*partials))


_register_tables()


def _equality_shape(c: ShapeContext) -> TensorShape:
    """As in TensorFlow, two unknown extents are taken to fit each other."""
    if c.attrs["incompatible_shape_error"]:
        return broadcasting(c)
    try:
        shape = broadcasting(c)
    except InvalidArgumentError:
        return SCALAR
    pairs = zip(*(given.as_list()[::-1] for given in c.shapes)) if shape.rank is not None else ()
    return shape if all(pair.count(None) != 1 or 1 in pair for pair in pairs) else UNKNOWN


@op("Equal", "NotEqual", shape=_equality_shape)
def equality(xp: Arrays, x: Array, y: Array, *, incompatible_shape_error: bool, op_name: str) -> Array:
    if not incompatible_shape_error:
        try:
            broadcast_shapes(x.shape, y.shape)
        except InvalidArgumentError:
            return np.asarray(op_name == "NotEqual")
    return xp.map("eq" if op_name == "Equal" else "ne", x, y)


@op("ApproximateEqual", shape=merged)
def approximate_equal(xp: Arrays, x: Array, y: Array, *, tolerance: float) -> Array:
    same_shapes(x, y)
    return abs(x - y) <= tolerance


def _select_shape(c: ShapeContext) -> TensorShape:
    condition, shape = c.shapes[0], c.shapes[1].merge_with(c.shapes[2])
    if condition.rank and shape.rank is not None:
        condition.assert_is_compatible_with(shape[:1] if condition.rank == 1 else shape)
    return shape


@op("Select", shape=_select_shape)
def select(xp: Arrays, condition: Array, yes: Array, no: Array) -> Array:
    """The condition is a scalar, a vector that picks rows, or of the operands' shape."""
    same_shapes(yes, no)
    if condition.ndim == 1 and yes.ndim > 1 and condition.shape[0] == yes.shape[0]:
        condition = xp.reshape(condition, (*condition.shape, *[1] * (yes.ndim - 1)))
    elif condition.ndim:
        same_shapes(condition, yes)
    return xp.where(condition, yes, no)


@op("SelectV2", shape=broadcasting)
def select_v2(xp: Arrays, condition: Array, yes: Array, no: Array) -> Array:
    return xp.where(condition, yes, no)


@gradient("Select")
def _select_gradient(op: Applied, g: Tensor) -> Gradients:
    zeros = ops.ZerosLike(g)
    return None, ops.Select(op.inputs[0], g, zeros), ops.Select(op.inputs[0], zeros, g)


gradient("SelectV2")(broadcast_partials(None, lambda g, c, *_: masked(c, g), lambda g, c, *_: ops.SelectV2(c, 0, g)))


@op("ClipByValue", shape=like_input)
def clip_by_value(xp: Arrays, x: Array, low: Array, high: Array) -> Array:
    same_shapes(x, *(bound for bound in (low, high) if bound.ndim))
    if x.dtype.kind == "c":
        return xp.make_complex(*(clip_by_value(xp, part(x), part(low), part(high)) for part in (xp.real, xp.imag)))
    return xp.maximum(xp.minimum(x, high), low)


gradient("ClipByValue")(
    broadcast_partials(
        lambda g, x, low, high, _: ops.SelectV2((x < low) | (x > high), 0, g),
        lambda g, x, low, high, _: masked(x < low, g),
        lambda g, x, low, high, _: masked(x > high, g),
    )
)


def _add(xp: Arrays, a: Any, b: Any) -> Any:
    """The sum of two tensors, lists or optionals. A list's unset items count as zeros."""
    if isinstance(a, TensorList) and isinstance(b, TensorList):
        if a.element_dtype is not b.element_dtype or a.length != b.length:
            raise invalid(f"cannot add {a} and {b}")
        if a.base is not None or b.base is not None:
            shape = a.element_shape(b.element_shape())
            return a.with_rows(_add(xp, a.stacked(xp, shape), b.stacked(xp, shape)))
        held = a.overlay()
        return a.with_items({i: _add(xp, held[i], item) if i in held else item for i, item in b.overlay().items()})
    if isinstance(a, Optional) and isinstance(b, Optional):
        if (a.values is None) != (b.values is None) or len(a.values or ()) != len(b.values or ()):
            raise invalid("cannot add optionals that hold different numbers of values")
        return Optional([_add(xp, *pair) for pair in zip(a.values, b.values)]) if a.values and b.values else a
    if isinstance(a, Summable):
        return a + b
    if isinstance(a, Composite) or isinstance(b, Composite):
        raise invalid(f"cannot add a {type(a).__name__} and a {type(b).__name__}")
    same_shapes(a, b)
    return xp.map("add", a, b)


@op("AddN", shape=merged)
@op("AccumulateNV2", shape=lambda c: merged(c).merge_with(c.attrs["shape"]), ignores=["shape"])
def add_n(xp: Arrays, terms: list[Array]) -> Array:
    return reduce(partial(_add, xp), (x if isinstance(x, Composite | Summable) else xp.widen(x) for x in terms))


gradient("AddN", "AccumulateNV2", sparse=True)(lambda op, g: [g] * len(op.inputs))


@op("Cross", shape=merged)
def cross(xp: Arrays, a: Array, b: Array) -> Array:
    same_shapes(a, b)
    if a.ndim == 0 or a.shape[-1] != 3:
        raise invalid(f"Cross products are only defined for vectors of 3 elements, got shape {list(a.shape)}")
    a, b = xp.widen(a), xp.widen(b)
    return xp.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


gradient("Cross")(lambda op, g: (ops.Cross(op.inputs[1], g), ops.Cross(g, op.inputs[0])))


not_differentiable(
    "ApproximateEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Ceil", "Equal", "Floor", "FloorDiv", "Greater",
    "GreaterEqual", "Invert", "LeftShift", "Less", "LessEqual", "LogicalAnd", "LogicalNot", "LogicalOr", "NotEqual",
    "PopulationCount", "RightShift", "Rint", "Round", "TruncateDiv",
)  # fmt: skip
