"""What the functions of this package share: applying elementwise ops, and reading partly known shapes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, TypeAlias, TypeVar

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast, pair_of
from tensorlet.core.conversion import as_indices, as_tensor, static_value
from tensorlet.core.dispatch import dispatch
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import combine, is_ragged, map_values
from tensorlet.objects.ragged_values import RaggedTensorValue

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
    return getattr(value, "_composite", False) or isinstance(value, RaggedTensorValue)


def unary(op: str, x: TensorLike, name: str | None) -> Tensor:
    """Applies an elementwise op that has no attrs."""
    if type(x) is Tensor:
        return dispatch(op, (x,), _NO_ATTRS, name)[0]
    if is_composite(x) and (is_ragged(x) or op in _KEEP_ZERO):
        return map_values(x, lambda values: unary(op, values, name))
    return getattr(ops, op)(x, name=name)


def binary(op: str, x: TensorLike, y: TensorLike, name: str | None) -> Tensor:
    """Applies an elementwise op whose two operands have one type."""
    if type(x) is Tensor and type(y) is Tensor:
        return dispatch(op, (x, y), _NO_ATTRS, name)[0]
    if is_ragged(x) or is_ragged(y):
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
        if args and is_ragged(args[0]):
            return map_values(args[0], lambda flat: function(flat, *args[1:], **kwargs))
        return function(*args, **kwargs)

    return apply  # type: ignore[return-value]


class MatrixLike:
    """The base of linear operators, for the functions of matrices that take those too."""

    matmul: Any
    matvec: Any


def or_method(method: str) -> Callable[[Callee], Callee]:
    """Has a function of a matrix call a method instead if it is given a linear operator."""

    def decorate(function: Callee) -> Callee:
        @wraps(function)
        def apply(*args: Any, **kwargs: Any) -> Any:
            if not args or not isinstance(args[0], MatrixLike):
                return function(*args, **kwargs)
            given = signature(function).bind(*args, **kwargs).arguments
            given.pop("name", None)
            return getattr(args[0], method)(**dict([*given.items()][1:]))

        return apply  # type: ignore[return-value]

    return decorate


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


def sizes_of(x: Tensor) -> Any:
    """The `extents` if the rank is known, and otherwise the shape as a vector. Either can be indexed and sliced."""
    return ops.Shape(x) if x.shape.rank is None else extents(x, "")


def joined(*parts: Any) -> Any:
    """Joins lists and int32 vectors, such as slices of `sizes_of`. The result is a list if they all are."""
    if not any(isinstance(part, Tensor) for part in parts):
        return [size for part in parts for size in part]
    return ops.ConcatV2([cast(as_indices(part), dtypes.int32) for part in parts], 0)


def product(sizes: Any) -> Any:
    """The product of a slice of `sizes_of`."""
    return ops.Prod(sizes, 0) if isinstance(sizes, Tensor) else math.prod(sizes)


def rank_of(x: Tensor) -> Any:
    """An int where the rank is known, and otherwise an int32 scalar."""
    return ops.Rank(x) if x.shape.rank is None else x.shape.rank


def axis_of(x: Tensor, axis: TensorLike) -> Any:
    """An axis counted from the first: an int if that is known, and otherwise an int32 scalar."""
    axis, rank = known(axis), x.shape.rank
    if isinstance(axis, Tensor):
        return cast(axis, dtypes.int32) % rank_of(x)
    return positive_axis(axis, rank) if rank is not None else axis if axis >= 0 else ops.Rank(x) + axis


def sizes_around(x: Tensor, axis: Any) -> tuple[Any, Any, Any]:
    """The sizes before an `axis_of`, its own size, and those after it."""
    sizes = ops.Shape(x) if isinstance(axis, Tensor) else sizes_of(x)
    return sizes[:axis], sizes[axis], sizes[axis + 1 :]


def padded_along(x: Tensor, axis: Any, after: Any, value: TensorLike = None) -> Tensor:
    """Adds elements, by default zeros, at the end of an `axis_of`."""
    if isinstance(axis, int) and x.shape.rank is not None:
        paddings: Any = [[0, after if i == axis else 0] for i in range(x.shape.rank)]
    else:
        paddings = ops.Pad(ops.OneHot(axis, rank_of(x), after, 0)[:, None], [[0, 0], [1, 0]])
    padded = ops.Pad(x, paddings) if value is None else ops.PadV2(x, paddings, value)
    if type(padded) is not Tensor and isinstance(axis, int) and x.shape.rank is not None:
        padded.set_shape([None if i == axis else size for i, size in enumerate(x.shape)])
    return padded


def swapped_with_last(x: Tensor, axis: Any) -> Any:
    """The permutation that swaps an `axis_of` with the last."""
    if isinstance(axis, int) and x.shape.rank is not None:
        order = list(range(x.shape.rank))
        order[axis], order[-1] = order[-1], order[axis]
        return order
    axes, last = ops.Range(0, rank_of(x), 1), rank_of(x) - 1
    return ops.SelectV2(ops.Equal(axes, axis), last, ops.SelectV2(ops.Equal(axes, last), axis, axes))


def squeezed_to(x: Tensor, rank: Any) -> Tensor:
    """Drops a last axis of length 1, if that leaves `rank` axes."""
    if isinstance(rank, int) and x.shape.rank is not None:
        return ops.Squeeze(x, squeeze_dims=[-1]) if x.shape.rank == rank + 1 and x.shape[-1] in (1, None) else x
    return ops.Reshape(x, ops.Shape(x)[: rank_of(x) - cast(as_tensor(ops.Equal(rank_of(x), rank + 1)), dtypes.int32)])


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
