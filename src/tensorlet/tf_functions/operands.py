"""What the functions of this package share: applying elementwise ops, and reading partly known shapes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from tensorlet.core.arithmetic import pair_of
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import dispatch
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor, combine, map_values

TensorLike: TypeAlias = Any
"""A tensor, a variable, a NumPy array, a scalar, or nested lists of those."""
DTypeLike: TypeAlias = Any
"""Whatever `as_dtype` takes."""

Callee = TypeVar("Callee", bound=Callable[..., Any])

_NO_ATTRS: dict[str, Any] = {}
_KEEP_ZERO = {"Erf", "Identity", "Neg", "Sign", "Sqrt", "Square", "StopGradient", "Tanh"}
"""The ops that a sparse tensor takes."""


def is_composite(value: Any) -> bool:
    """Whether this is a sparse or ragged tensor."""
    return getattr(value, "_composite", False)


def unary(op: str, x: TensorLike, name: str | None) -> Tensor:
    """Applies an elementwise op that has no attrs."""
    if type(x) is Tensor:
        return dispatch(op, (x,), _NO_ATTRS, name)[0]
    if is_composite(x) and (isinstance(x, RaggedTensor) or op in _KEEP_ZERO):
        return map_values(x, lambda values: unary(op, values, name))
    return getattr(ops, op)(x, name=name)


def binary(op: str, x: TensorLike, y: TensorLike, name: str | None) -> Tensor:
    """Applies an elementwise op whose two operands have one type."""
    if type(x) is Tensor and type(y) is Tensor:
        return dispatch(op, (x, y), _NO_ATTRS, name)[0]
    if isinstance(x, RaggedTensor) or isinstance(y, RaggedTensor):
        return combine(lambda a, b: binary(op, a, b, name), x, y)
    if isinstance(x, AnyTensor) or isinstance(y, AnyTensor):
        return dispatch(op, pair_of(x, y), _NO_ATTRS, name)[0]
    return getattr(ops, op)(x, y, name=name)


def also_ragged(function: Callee) -> Callee:
    """Lets an elementwise function take a ragged tensor as its first argument."""
    first = function.__code__.co_varnames[0]

    @wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        if not args and first in kwargs:
            args = (kwargs.pop(first),)
        if args and isinstance(args[0], RaggedTensor):
            return map_values(args[0], lambda flat: function(flat, *args[1:], **kwargs))
        return function(*args, **kwargs)

    return apply  # type: ignore[return-value]


def known_rank(x: Tensor, function: str) -> int:
    rank = x.shape.rank
    if rank is None:
        raise ValueError(f"tf.{function} needs a tensor whose rank is known. Use tf.ensure_shape to declare it.")
    return rank


def extent(x: Tensor, axis: int) -> Any:
    """An int where the extent is known, and otherwise an int32 scalar."""
    size = x.shape[axis]
    return ops.Shape(x)[axis] if size is None else size


def extents(x: Tensor, function: str) -> list[Any]:
    """Every `extent` of a tensor whose rank `function` needs to know."""
    known_rank(x, function)
    sizes = x.shape.as_list()
    actual: Any = ops.Shape(x) if None in sizes else None
    return [actual[axis] if size is None else size for axis, size in enumerate(sizes)]


def known(value: TensorLike) -> Any:
    """A Python number or list in place of a value that is known without running a graph; otherwise the tensor."""
    if type(value) in (int, float):
        return value
    tensor = as_tensor(value)
    array = static_value(tensor)
    return tensor if array is None else array.tolist()


def integers(value: TensorLike, what: str) -> list[int]:
    """One or more integers that have to be known without running a graph."""
    value = known(value)
    if isinstance(value, Tensor):
        raise ValueError(f"`{what}` must be known while tracing, but it is computed by the graph: {value!r}")
    return [operator.index(item) for item in (value if isinstance(value, list) else [value])]


def axes_of(x: Tensor, axis: TensorLike) -> Any:
    """The axes to reduce over, where None means all."""
    if axis is not None:
        return axis
    rank = x.shape.rank
    return ops.Range(0, ops.Rank(x), 1) if rank is None else list(range(rank))


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"`axis` = {axis} is not in the range [{-rank}, {rank}).")
    return axis % rank
