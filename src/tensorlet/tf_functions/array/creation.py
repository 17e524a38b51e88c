"""Making tensors, and asking about them."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor, as_tensors, static_value
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import combine, is_ragged, map_values, ragged_or_dense
from tensorlet.objects.sparse import SparseTensor, SparseTensorValue
from tensorlet.objects.values import constant
from tensorlet.ops.rules import broadcast_partial
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import (
    DTypeLike,
    TensorLike,
    axes_of,
    axis_of,
    is_composite,
    rank_of,
    unary,
)
from tensorlet.tf_functions.row_partition import DynamicRaggedShape, blank, in_rows

newaxis = None


def _filled(shape: TensorLike, one: bool, dtype: DTypeLike, name: str | None) -> Tensor:
    if isinstance(shape, DynamicRaggedShape):
        return in_rows(shape, _filled(shape.inner_shape, one, dtype, name))
    dtype = as_dtype(dtype)
    value = np.array((b"1" if one else b"") if dtype is dtypes.string else one, dtype.storage)
    sizes = as_indices(shape)
    return ops.Fill(sizes if sizes.shape.rank == 1 else ops.Reshape(sizes, [-1]), as_tensor(value, dtype), name=name)


def zeros(shape: TensorLike, dtype: DTypeLike = dtypes.float32, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor of zeros."""
    return _filled(shape, False, dtype, name or "zeros")


def ones(shape: TensorLike, dtype: DTypeLike = dtypes.float32, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor of ones."""
    return _filled(shape, True, dtype, name or "ones")


def fill(dims: TensorLike, value: TensorLike, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor whose elements are all `value`."""
    if isinstance(dims, DynamicRaggedShape):
        return in_rows(dims, ops.Fill(dims.inner_shape, value, name=name))
    return ops.Fill(dims, value, name=name)


def _filled_like(x: TensorLike, one: bool, dtype: DTypeLike, name: str | None) -> Tensor:
    if is_composite(x):
        return map_values(x, lambda values: _filled_like(values, one, dtype, name))
    x = as_tensor(x)
    if dtype is None or x.dtype == dtype:
        return (ops.OnesLike if one else ops.ZerosLike)(x, name=name)
    return _filled(shape(x), one, dtype, name)


def zeros_like(input: TensorLike, dtype: DTypeLike = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Zeros in the shape of `input`."""
    return _filled_like(input, False, dtype, name or "zeros_like")


def ones_like(input: TensorLike, dtype: DTypeLike = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Ones in the shape of `input`."""
    return _filled_like(input, True, dtype, name or "ones_like")


def range(
    start: TensorLike, limit: Any = None, delta: TensorLike = 1, dtype: DTypeLike = None, name: str | None = "range"
) -> Tensor:
    """The numbers from `start` up to but without `limit`, `delta` apart."""
    parts = (0, start, delta) if limit is None else (start, limit, delta)
    if dtype is None:
        widening = ["int32", "int64", "float16", "bfloat16", "float32", "float64"]
        dtype = max((as_tensor(part).dtype.name for part in parts), key=widening.index)
    return ops.Range(*(cast(x, dtype) if isinstance(x, AnyTensor) else as_tensor(x, dtype) for x in parts), name=name)


def linspace(
    start: TensorLike, stop: TensorLike, num: TensorLike, name: str | None = None, axis: TensorLike = 0
) -> Tensor:
    """`num` evenly spaced values, the first `start` and the last `stop`."""
    start, stop = as_tensors(start, stop)
    start, stop = start + ops.ZerosLike(stop), stop + ops.ZerosLike(start)
    start, stop, num = ops.ExpandDims(start, axis), ops.ExpandDims(stop, axis), cast(num, dtypes.int32)
    axis, last = axis_of(start, axis), ops.Maximum(num - 1, 1)
    step = (stop - start) / cast(last, start.dtype)
    index = ops.Reshape(ops.Range(0, num, 1), ops.OneHot(axis, rank_of(start), -1, 1))
    inner = cast(start, step.dtype) + step * cast(index, step.dtype)
    return ops.SelectV2(ops.Equal(index, last), cast(stop, step.dtype), inner, name=name)


def eye(
    num_rows: TensorLike,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    rows = ops.Range(0, cast(num_rows, dtypes.int32), 1)
    columns = rows if num_columns is None else ops.Range(0, cast(num_columns, dtypes.int32), 1)
    matrix = cast(ops.Equal(rows[:, None], columns), dtype, name)
    if batch_shape is None:
        return matrix
    return ops.BroadcastTo(matrix, ops.ConcatV2([as_tensor(batch_shape, dtypes.int32), shape(matrix)], 0), name=name)


def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """Adds an axis of length `depth` that is `on_value` at each index and `off_value` elsewhere."""
    if is_composite(indices):
        if axis is not None and 0 <= axis <= indices.ragged_rank:
            raise ValueError(f"`axis` = {axis} must come after the {indices.ragged_rank} ragged axes.")
        inner = axis - indices.ragged_rank if axis and axis > 0 else axis
        return map_values(indices, lambda values: one_hot(values, depth, on_value, off_value, inner, dtype, name))
    given = [as_tensor(value, dtype_hint=dtype).dtype for value in (on_value, off_value) if value is not None]
    dtype = as_dtype(dtype or (given[0] if given else dtypes.float32))
    if any(other is not dtype for other in given):
        raise TypeError(f"`on_value` and `off_value` must be {dtype.name}, not {[other.name for other in given]}.")
    on = np.ones((), dtype.storage) if on_value is None else on_value
    off = np.zeros((), dtype.storage) if off_value is None else off_value
    return ops.OneHot(indices, depth, as_tensor(on, dtype), as_tensor(off, dtype), axis=axis, name=name or "one_hot")


def sequence_mask(
    lengths: TensorLike, maxlen: Any = None, dtype: DTypeLike = dtypes.bool, name: str | None = None
) -> Tensor:
    """Adds an axis that is true at the positions before each length."""
    lengths = as_tensor(lengths)
    maxlen = ops.Maximum(ops.Max(lengths, axes_of(lengths, None)), 0) if maxlen is None else as_tensor(maxlen)
    if maxlen.shape.rank:
        raise ValueError(f"`maxlen` must be a scalar, but has the shape {maxlen.shape}.")
    return cast(ops.Less(ops.Range(0, maxlen, 1), cast(ops.ExpandDims(lengths, -1), maxlen.dtype), name=name), dtype)


def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """Broadcasts vectors against each other. With `indexing="xy"`, the default, the first two axes are swapped."""
    indexing, name = kwargs.pop("indexing", "xy"), kwargs.pop("name", None)
    if kwargs:
        raise TypeError(f"meshgrid takes no argument {next(iter(kwargs))!r}.")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', not {indexing!r}.")
    order = list(builtins.range(len(args)))
    if indexing == "xy":
        order[:2] = order[1::-1]
    sizes = [size(args[axis]) for axis in order]
    lines = [ops.Reshape(x, [-1 if axis == i else 1 for axis in order]) for i, x in enumerate(args)]
    return [ops.BroadcastTo(line, sizes, name=name) for line in lines]


def shape(input: TensorLike, out_type: DTypeLike = None, name: str | None = None) -> Tensor:
    """The shape, as a vector, or for a ragged tensor as a `DynamicRaggedShape`."""
    out_type = out_type or dtypes.int32
    if is_ragged(input):
        return DynamicRaggedShape.from_tensor(input, out_type)  # type: ignore[return-value]
    if isinstance(input, SparseTensor | SparseTensorValue):
        return cast(input.dense_shape, out_type)
    x = as_tensor(input)
    if x.shape.is_fully_defined():
        return constant(x.shape.as_list(), out_type, name=name or "Shape")
    return ops.Shape(x, out_type=out_type, name=name)


def shape_n(input: TensorLike, out_type: DTypeLike = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """The shapes of several tensors."""
    return ops.ShapeN(input, out_type=out_type, name=name)


def size(input: TensorLike, out_type: DTypeLike = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    if hasattr(input, "dense_shape"):
        return cast(ops.Prod(input.dense_shape, 0), out_type or dtypes.int32)
    return ops.Size(input.flat_values if is_composite(input) else input, out_type=out_type, name=name)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes."""
    if isinstance(input, SparseTensor | SparseTensorValue):
        return ops.Size(input.dense_shape, name=name)
    x: Any = ragged_or_dense(input) if is_ragged(input) else as_tensor(input)
    if is_ragged(x):
        return rank(x.flat_values) + x.ragged_rank
    return ops.Rank(x, name=name) if x.shape.rank is None else constant(x.shape.rank, name=name or "Rank")


def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """The shape that two shape vectors broadcast to."""
    if isinstance(shape_x, DynamicRaggedShape) or isinstance(shape_y, DynamicRaggedShape):
        both = combine(ops.LogicalOr, blank(shape_x), blank(shape_y))
        return DynamicRaggedShape.from_tensor(both)  # type: ignore[return-value]
    return ops.BroadcastArgs(shape_x, shape_y)


def broadcast_static_shape(shape_x: TensorLike, shape_y: TensorLike) -> TensorShape:
    """The `TensorShape` that two others broadcast to."""
    try:
        return broadcast_partial(as_shape(shape_x), as_shape(shape_y))
    except errors.InvalidArgumentError:
        raise ValueError(f"The shapes {shape_x} and {shape_y} do not broadcast.") from None


def identity(input: TensorLike, name: str | None = None) -> Tensor:
    """The same value. In a graph, it is a node to name or to depend on."""
    return unary("Identity", input, name)


def identity_n(input: TensorLike, name: str | None = None) -> list[Tensor]:
    """`identity` of several tensors at once."""
    return ops.IdentityN(input, name=name)


def stop_gradient(input: TensorLike, name: str | None = None) -> Tensor:
    """The same value, through which no gradient flows."""
    return unary("StopGradient", input, name)


def fingerprint(data: TensorLike, method: TensorLike = "farmhash64", name: str | None = None) -> Tensor:
    """Eight bytes of hash for each slice along the first axis."""
    return ops.Fingerprint(data, method, name=name)


def ensure_shape(x: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """The same value, checked to have a shape that tracing can then rely on."""
    return ops.EnsureShape(x, shape=as_shape(shape), name=name)


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since 1970."""
    return ops.Timestamp(name=name)


def is_tensor(x: Any) -> bool:
    """Whether this is a tensor, variable, sparse or ragged tensor, or another library's that `is_tensor_like`."""
    return isinstance(x, AnyTensor) or is_composite(x) or bool(getattr(x, "is_tensor_like", False))


def get_static_value(tensor: TensorLike, partial: bool = False) -> Any:
    """A tensor's NumPy value if that is known without running a graph, or else None."""
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    array = static_value(tensor)
    return None if array is None else array.copy()[()]
