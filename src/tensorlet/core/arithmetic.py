"""Which op each of Python's operators means, by TensorFlow's rules for dtypes."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, as_tensors
from tensorlet.core.dispatch import dispatch
from tensorlet.core.dtypes import DType
from tensorlet.core.indexing import index
from tensorlet.core.raw import ops
from tensorlet.core.values import Tensor

_NO_ATTRS: dict[str, Any] = {}


def pair_of(x: Any, y: Any) -> Any:
    if type(x) is Tensor:
        return (x, y) if type(y) is Tensor else (x, as_tensor(y, None if hasattr(y, "_as_tensor") else x._dtype))
    return as_tensors(x, y)


def cast(x: Tensor, dtype: DType, name: str | None = None) -> Tensor:
    return x if x.dtype is dtype else dispatch("Cast", (as_tensor(x),), {"DstT": dtype}, name)[0]


def add(x: Any, y: Any, name: str | None = "add") -> Tensor:
    try:
        pair = pair_of(x, y)
    except TypeError:  # for this operator alone, TensorFlow leaves the complaint about `y` to the op
        if hasattr(y, "_as_tensor"):
            raise
        pair = as_tensor(x), as_tensor(y)
    return dispatch("Add" if pair[0]._dtype is dtypes.string else "AddV2", pair, _NO_ATTRS, name)[0]


def _simple(op: str, default: str) -> Any:
    def apply(x: Any, y: Any, name: str | None = default) -> Tensor:
        return dispatch(op, pair_of(x, y), _NO_ATTRS, name)[0]

    return apply


subtract, multiply = _simple("Sub", "sub"), _simple("Mul", "mul")
floordiv, mod, power = _simple("FloorDiv", "floordiv"), _simple("FloorMod", "mod"), _simple("Pow", "pow")
less, less_equal = _simple("Less", "Less"), _simple("LessEqual", "LessEqual")
greater, greater_equal = _simple("Greater", "Greater"), _simple("GreaterEqual", "GreaterEqual")


def truediv(x: Any, y: Any, name: str | None = "truediv") -> Tensor:
    """Integers of 8 and 16 bits are divided as float32, and wider ones as float64."""
    x, y = pair_of(x, y)
    if x.dtype is not y.dtype:
        raise TypeError(f"`x` and `y` must have the same dtype, got {x.dtype!r} != {y.dtype!r}.")
    if x.dtype.is_integer:
        dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = cast(x, dtype), cast(y, dtype)
    elif not (x.dtype.is_floating or x.dtype.is_complex):
        raise TypeError(f"Invalid dtype {x.dtype!r} in __truediv__. Expected a number.")
    return dispatch("RealDiv", (x, y), _NO_ATTRS, name)[0]


def is_batch(x: Tensor) -> bool:
    """Whether an operand of a matrix product may have more than two axes."""
    rank = x._value.ndim if type(x) is Tensor else x.shape.rank
    if rank is not None and rank < 2:
        raise ValueError(f"The operands of a matrix product need two axes or more, not the shape {x.shape}.")
    return rank is None or rank > 2


def matmul(a: Any, b: Any, name: str | None = "matmul") -> Tensor:
    a, b = pair_of(a, b)
    batched = is_batch(a) | is_batch(b)
    return dispatch("BatchMatMulV2" if batched else "MatMul", (a, b), _NO_ATTRS, name)[0]


def and_(x: Any, y: Any) -> Tensor:
    x, y = pair_of(x, y)
    return (ops.LogicalAnd if x.dtype.is_bool else ops.BitwiseAnd)(x, y, name="and")


def or_(x: Any, y: Any) -> Tensor:
    x, y = pair_of(x, y)
    return (ops.LogicalOr if x.dtype.is_bool else ops.BitwiseOr)(x, y, name="or")


def xor(x: Any, y: Any) -> Tensor:
    x, y = pair_of(x, y)
    return (ops.NotEqual if x.dtype.is_bool else ops.BitwiseXor)(x, y, name="xor")


def invert(x: Any) -> Tensor:
    return ops.LogicalNot(x) if x.dtype.is_bool else ops.Invert(x)


def negative(x: Any) -> Tensor:
    return ops.Neg(x)


def absolute(x: Any, name: str | None = None) -> Tensor:
    x = as_tensor(x)
    return ops.ComplexAbs(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else ops.Abs(x, name=name)


def equals(x: Any, y: Any) -> Any:
    """`==` compares element by element; shapes that do not broadcast are simply unequal."""
    if y is None or not x.dtype.is_numpy_compatible:
        return x is y
    return ops.Equal(x, y, incompatible_shape_error=False)


def differs(x: Any, y: Any) -> Any:
    if y is None or not x.dtype.is_numpy_compatible:
        return x is not y
    return ops.NotEqual(x, y, incompatible_shape_error=False)


BINARY: dict[str, Any] = {
    "add": add, "sub": subtract, "mul": multiply, "truediv": truediv, "floordiv": floordiv, "mod": mod, "pow": power,
    "matmul": matmul, "and": and_, "or": or_, "xor": xor,
    "lt": less, "le": less_equal, "gt": greater, "ge": greater_equal,
}  # fmt: skip
OTHERS: dict[str, Any] = {
    "eq": equals, "ne": differs, "neg": negative, "abs": absolute, "invert": invert,
    "getitem": lambda x, key: index(x._as_tensor(), key),
}  # fmt: skip
"""By the names of Python's special methods."""
