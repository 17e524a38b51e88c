"""`tf.sparse`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.ragged import RaggedTensor, aligned
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.values import checked
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import TensorLike, is_composite, known

_DEFAULT_HASH_KEY = 0xDECAFCAFFE


def parts_of(sp_input: Any) -> list[Tensor]:
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(f"Expected a SparseTensor, not {type(sp_input).__name__}.")
    return nest.components(sp_input)


def _shaped(indices: Tensor, values: Tensor, dense_shape: Tensor, known_shape: Any) -> SparseTensor:
    result = SparseTensor(indices, values, dense_shape)
    result.set_shape(known_shape)
    return result


def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    """The elements that are not zero or empty."""
    x = as_tensor(tensor)
    indices = ops.Where(ops.NotEqual(x, creation.zeros([], x.dtype)))
    return SparseTensor(indices, ops.GatherNd(x, indices), ops.Shape(x, out_type=dtypes.int64))


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """The dense tensor, with `default_value` where there is no value."""
    indices, values, shape = parts_of(sp_input)
    default = creation.zeros([], values.dtype) if default_value is None else default_value
    return ops.SparseToDense(indices, shape, values, default, validate_indices=validate_indices, name=name)


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Sorts the values by their indices."""
    indices, values = ops.SparseReorder(*parts_of(sp_input), name=name)
    return _shaped(indices, values, sp_input.dense_shape, sp_input.shape)


def reshape(sp_input: Any, shape: TensorLike, name: str | None = None) -> SparseTensor:
    """The same values in another shape."""
    indices, values, old = parts_of(sp_input)
    shape = cast(shape, dtypes.int64)
    indices, new = ops.SparseReshape(indices, old, shape, name=name)
    if type(new) is Tensor or (sizes := static_value(shape)) is None:
        return SparseTensor(indices, values, new)
    count, given = sp_input.shape.num_elements(), math.prod(int(n) for n in sizes if n >= 0)
    rest = None if count is None or not given else count // given
    return _shaped(indices, values, new, [rest if n < 0 else n for n in sizes])


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Inserts an axis of length 1, by default at the end."""
    shape = parts_of(sp_input)[2]
    axis = -1 if axis is None else axis
    axis = axis + ops.Size(shape) + 1 if axis < 0 else axis
    result = reshape(sp_input, ops.ConcatV2([shape[:axis], [1], shape[axis:]], 0), name)
    if isinstance(place := known(axis), int):
        result.set_shape(sp_input.shape[:place].concatenate([1]) + sp_input.shape[place:])
    return result


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Permutes the axes, by default reversing them."""
    indices, values, shape = parts_of(sp_input)
    perm = ops.Range(ops.Size(shape) - 1, -1, -1) if perm is None else perm
    return reorder(SparseTensor(ops.GatherV2(indices, perm, 1), values, ops.GatherV2(shape, perm, 0)), name)


def retain(sp_input: Any, to_retain: TensorLike) -> SparseTensor:
    """Keeps the values for which `to_retain` is true."""
    indices, values, shape = parts_of(sp_input)
    return _shaped(indices[as_tensor(to_retain)], values[as_tensor(to_retain)], shape, sp_input.shape)


def slice(sp_input: Any, start: TensorLike, size: TensorLike, name: str | None = None) -> SparseTensor:
    """The block of `size` at `start`."""
    return SparseTensor(*ops.SparseSlice(*parts_of(sp_input), start, size, name=name))


def split(sp_input: Any = None, num_split: Any = None, axis: Any = None, name: str | None = None) -> list[SparseTensor]:
    """Cuts into parts along an axis."""
    return [*map(SparseTensor, *ops.SparseSplit(axis, *parts_of(sp_input), num_split=num_split, name=name))]


def concat(
    axis: TensorLike, sp_inputs: TensorLike, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Joins along an axis. With `expand_nonconcat_dims`, the other axes grow to the longest."""
    if len(sp_inputs) == 1:
        return sp_inputs[0]
    indices, values, shapes = map(list, zip(*map(parts_of, sp_inputs)))
    if expand_nonconcat_dims:
        longest, rank = ops.Max(shapes, 0), ops.Size(shapes[0])
        shapes = [ops.SelectV2(ops.Equal(ops.Range(0, rank, 1), axis % rank), shape, longest) for shape in shapes]
    result = SparseTensor(*ops.SparseConcat(indices, values, shapes, concat_dim=axis, name=name))
    if not expand_nonconcat_dims and all(x.shape.rank for x in sp_inputs):
        shape, sizes = sp_inputs[0].shape.as_list(), [x.shape[axis] for x in sp_inputs]
        shape[axis] = None if None in sizes else sum(sizes)
        result.set_shape(shape)
    return result


def add(a: TensorLike, b: TensorLike, threshold: TensorLike = 0) -> Any:
    """The sum, which is sparse if both operands are. Sums smaller than `threshold` are then dropped."""
    a, b = (a, b) if isinstance(a, SparseTensor) else (b, a)
    if isinstance(b, SparseTensor):
        indices, values, shape = ops.SparseAdd(*parts_of(a), *parts_of(b), as_tensor(threshold, b.dtype.real_dtype))
        return _shaped(indices, values, shape, a.shape)
    return ops.SparseTensorDenseAdd(*parts_of(a), b)


def maximum(sp_a: TensorLike, sp_b: TensorLike, name: str | None = None) -> SparseTensor:
    """The elementwise maximum."""
    indices, values = ops.SparseSparseMaximum(*parts_of(sp_a), *parts_of(sp_b), name=name)
    return SparseTensor(indices, values, sp_a.dense_shape)


def minimum(sp_a: TensorLike, sp_b: TensorLike, name: str | None = None) -> SparseTensor:
    """The elementwise minimum."""
    indices, values = ops.SparseSparseMinimum(*parts_of(sp_a), *parts_of(sp_b), name=name)
    return SparseTensor(indices, values, sp_a.dense_shape)


def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The softmax of the values that are present along the last axis."""
    return sp_input.with_values(ops.SparseSoftmax(*parts_of(sp_input), name=name))


def _reduce(op: str, sp_input: Any, axis: TensorLike, keepdims: TensorLike, sparse: bool, name: str | None) -> Any:
    parts = parts_of(sp_input)
    axis = ops.Range(0, ops.Size(parts[2]), 1) if axis is None else axis
    result = getattr(ops, op + "Sparse" * sparse)(*parts, axis, keep_dims=keepdims, name=name)
    return SparseTensor(*result) if sparse else result


def reduce_sum(
    sp_input: Any, axis: Any = None, keepdims: Any = None, output_is_sparse: bool = False, name: str | None = None
) -> Any:
    """The sum over `axis`, or of everything."""
    return _reduce("SparseReduceSum", sp_input, axis, keepdims, output_is_sparse, name)


def reduce_max(
    sp_input: Any, axis: Any = None, keepdims: Any = None, output_is_sparse: bool = False, name: str | None = None
) -> Any:
    """The maximum of the values that are present."""
    return _reduce("SparseReduceMax", sp_input, axis, keepdims, output_is_sparse, name)


def sparse_dense_matmul(
    sp_a: TensorLike, b: TensorLike, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The product of a sparse and a dense matrix, in either order."""
    if isinstance(b, SparseTensor):
        return ops.ConjugateTranspose(sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a), [1, 0], name=name)
    return ops.SparseTensorDenseMatMul(*parts_of(sp_a), b, adjoint_a=adjoint_a, adjoint_b=adjoint_b, name=name)


def fill_empty_rows(sp_input: Any, default_value: TensorLike, name: str | None = None) -> tuple[SparseTensor, Tensor]:
    """Puts `default_value` at the start of each empty row, and says which rows those were."""
    indices, values, empty, _ = ops.SparseFillEmptyRows(*parts_of(sp_input), default_value, name=name)
    return SparseTensor(indices, values, sp_input.dense_shape), empty


def _segments(
    op: str,
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    name: str | None,
    sparse: bool,
) -> Tensor:
    if num_segments is None:
        return getattr(ops, f"SparseSegment{op}")(data, indices, segment_ids, sparse_gradient=sparse, name=name)
    return getattr(ops, f"SparseSegment{op}WithNumSegments")(
        data, indices, segment_ids, num_segments, sparse_gradient=sparse, name=name
    )


def segment_sum(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: Any = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """Gathers rows, and sums those that share an id."""
    return _segments("Sum", data, indices, segment_ids, num_segments, name, sparse_gradient)


def segment_mean(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: Any = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """Gathers rows, and averages those that share an id."""
    return _segments("Mean", data, indices, segment_ids, num_segments, name, sparse_gradient)


def aligned_values(like: SparseTensor, x: Any) -> Tensor:
    """The values of `x`, which must have the indices and shape of `like`."""
    indices, values, shape = parts_of(x)
    like.shape.assert_is_compatible_with(x.shape)
    for mine, theirs in (like.indices, indices), (like.dense_shape, shape):
        if mine is not theirs:
            same = ops.All(ops.Reshape(ops.Equal(mine, theirs, incompatible_shape_error=False), [-1]), 0)
            same &= ops.Equal(ops.Size(mine), ops.Size(theirs))
            values = checked(values, same, "The sparse tensors must have the same indices and shape")
    return values


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Calls `op` with the `values` of each sparse argument, and gives the result their indices."""
    first = next((x for x in nest.flatten([args, kwargs]) if isinstance(x, SparseTensor)), None)
    if first is None:
        raise ValueError("tf.sparse.map_values needs a SparseTensor among its arguments.")
    args, kwargs = nest.map_structure(
        lambda x: aligned_values(first, x) if isinstance(x, SparseTensor) else x, (args, kwargs)
    )
    return first.with_values(op(*args, **kwargs))


def counted_parts(x: TensorLike, weights: Any, axis: Any, binary: bool) -> tuple[str, list[Tensor], Tensor, Any]:
    """For the ops that count: which kind to use, what tells it the rows, the values, and their weights or None."""
    if weights is not None and binary:
        raise ValueError("`weights` and `binary_output` exclude each other.")
    if axis not in (None, 0, -1):
        raise ValueError(f"`axis` must be 0 or -1, not {axis}.")
    if weights is not None and is_composite(x) and type(weights) is not type(x):
        raise ValueError(f"`weights` must be a {type(x).__name__}, like the values.")
    if isinstance(x, SparseTensor):
        kind, rows, values = "Sparse", [x.indices, x.dense_shape], x.values
        weights = None if weights is None else aligned_values(x, weights)
    elif isinstance(x, RaggedTensor):
        if axis and x.shape.rank != 2:
            raise ValueError(f"Counting in each row needs two axes, not the shape {x.shape}.")
        kind, rows, values = "Ragged", [cast(x.row_splits, dtypes.int64)], x.flat_values
        weights = None if weights is None else aligned(x, weights)
    else:
        kind, rows, values = "Dense", [], as_tensor(x)
    if axis:
        return kind, rows, values, weights
    return "Dense", [], ops.Reshape(values, [-1]), None if weights is None else ops.Reshape(weights, [-1])


def bincount(
    values: TensorLike,
    weights: Any = None,
    axis: Any = 0,
    minlength: Any = None,
    maxlength: Any = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """How often each integer that is present occurs: in all, or with `axis=-1` in each row."""
    op, rows, values, weights = counted_parts(values, weights, axis, binary_output)
    inputs = [*rows[:1], values, *rows[1:], as_tensor([], values.dtype) if weights is None else weights]
    attrs = {"minlength": minlength, "maxlength": maxlength, "binary_output": binary_output}
    return SparseTensor(*getattr(ops, f"{op}CountSparseOutput")(*inputs, name=name, **attrs))


def _columns_to_cross(inputs: Any) -> list[list[Tensor]]:
    """The indices, values and shapes of the sparse inputs, and then the dense inputs."""
    if not isinstance(inputs, list | tuple) or not all(isinstance(x, Tensor | SparseTensor) for x in inputs):
        raise TypeError("`inputs` must be a list of dense or sparse tensors.")
    inputs = [x if x.dtype is dtypes.string else cast(x, dtypes.int64) for x in inputs]
    sparse, dense = [x for x in inputs if is_composite(x)], [x for x in inputs if not is_composite(x)]
    return [[x.indices for x in sparse], [x.values for x in sparse], [x.dense_shape for x in sparse], dense]


def cross(inputs: Any, name: str | None = None, separator: Any = None) -> SparseTensor:
    """For each row, every combination of one value from each input, joined as text."""
    return SparseTensor(
        *ops.SparseCrossV2(*_columns_to_cross(inputs), "_X_" if separator is None else separator, name=name)
    )


def cross_hashed(inputs: Any, num_buckets: int = 0, hash_key: Any = None, name: str | None = None) -> SparseTensor:
    """A hash of each combination that `cross` makes, modulo `num_buckets` if that is not 0."""
    columns = _columns_to_cross(inputs)
    return SparseTensor(
        *ops.SparseCross(
            *columns,
            hashed_output=True,
            num_buckets=num_buckets,
            hash_key=hash_key or _DEFAULT_HASH_KEY,
            out_type=dtypes.int64,
            internal_type=dtypes.string if all(x.dtype is dtypes.string for x in inputs) else dtypes.int64,
            name=name,
        )
    )


def edit_distance(
    hypothesis: TensorLike, truth: TensorLike, normalize: bool = True, name: str | None = "edit_distance"
) -> Tensor:
    """The Levenshtein distances between sparse sequences."""
    return ops.EditDistance(*parts_of(hypothesis), *parts_of(truth), normalize=normalize, name=name)
