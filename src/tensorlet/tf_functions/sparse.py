"""`tf.sparse`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor, static_value
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.ragged import RaggedTensor, aligned, ensure, is_ragged, ragged_or_dense
from tensorlet.objects.sparse import SparseTensor, SparseTensorValue
from tensorlet.objects.values import checked, convert_to_tensor
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, extent, is_composite, known, known_rank

DEFAULT_HASH_KEY = 0xDECAFCAFFE


def sparse_of(value: Any) -> SparseTensor:
    """Converts the arrays that a session gives for a sparse tensor, and refuses what is not sparse."""
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


def is_sparse(value: Any) -> bool:
    return isinstance(value, SparseTensor | SparseTensorValue)


def parts_of(sp_input: Any) -> list[Tensor]:
    return nest.components(sparse_of(sp_input))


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
    return _shaped(indices, values, sp_input.dense_shape, sparse_of(sp_input).shape)


def reshape(sp_input: Any, shape: TensorLike, name: str | None = None) -> SparseTensor:
    """The same values in another shape."""
    indices, values, old = parts_of(sp_input)
    shape = cast(shape, dtypes.int64)
    if (sizes := static_value(shape)) is not None and (total := sparse_of(sp_input).shape.num_elements()) is not None:
        given, free = math.prod(int(n) for n in sizes.flat if n != -1), int((sizes == -1).sum())
        fits = free <= 1 and (given == total or bool(free and given and total % given == 0))
        ensure(shape, fits, f"A sparse tensor of {total} elements cannot have the shape {sizes.tolist()}")
    indices, new = ops.SparseReshape(indices, old, shape, name=name)
    if type(new) is Tensor or sizes is None:
        return SparseTensor(indices, values, new)
    count, given = sparse_of(sp_input).shape.num_elements(), math.prod(int(n) for n in sizes if n >= 0)
    rest = None if count is None or not given else count // given
    return _shaped(indices, values, new, [rest if n < 0 else n for n in sizes])


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Inserts an axis of length 1, by default at the end."""
    shape = parts_of(sp_input)[2]
    axis = -1 if axis is None else axis
    axis = axis + ops.Size(shape) + 1 if axis < 0 else axis
    result = reshape(sp_input, ops.ConcatV2([shape[:axis], [1], shape[axis:]], 0), name)
    if isinstance(place := known(axis), int):
        result.set_shape(sparse_of(sp_input).shape[:place].concatenate([1]) + sparse_of(sp_input).shape[place:])
    return result


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Permutes the axes, by default reversing them."""
    indices, values, shape = parts_of(sp_input)
    perm = ops.Range(ops.Size(shape) - 1, -1, -1) if perm is None else perm
    result = reorder(SparseTensor(ops.GatherV2(indices, perm, 1), values, ops.GatherV2(shape, perm, 0)), name)
    if isinstance(order := known(perm), list):
        result.set_shape([sparse_of(sp_input).shape[axis] for axis in order])
    return result


def retain(sp_input: Any, to_retain: TensorLike) -> SparseTensor:
    """Keeps the values for which `to_retain` is true."""
    indices, values, shape = parts_of(sp_input)
    kept = as_tensor(to_retain)
    kept.shape.assert_has_rank(1)
    return _shaped(indices[kept], values[kept], shape, sparse_of(sp_input).shape)


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same values in a shape that is at least as large, by default the least that holds their indices."""
    indices, values, old = parts_of(sp_input)
    if new_shape is None:
        return SparseTensor(indices, values, ops.Maximum(ops.Max(indices, 0), -1) + 1)
    new = cast(new_shape, dtypes.int64)
    new.shape.with_rank(1).assert_is_compatible_with(old.shape)
    new = ensure(new, ops.Equal(ops.Size(new), ops.Size(old)), "The new shape must have the same rank, but is", new)
    return SparseTensor(indices, values, ensure(new, new >= old, "The shape", old, "does not fit in", new))


def eye(
    num_rows: TensorLike, num_columns: Any = None, dtype: DTypeLike = dtypes.float32, name: str | None = None
) -> SparseTensor:
    """An identity matrix."""
    rows, columns = (cast(size, dtypes.int64) for size in (num_rows, num_rows if num_columns is None else num_columns))
    places = ops.Range(0, ops.Minimum(rows, columns), 1)
    return SparseTensor(ops.Pack([places, places], axis=1), creation.ones_like(places, dtype), [rows, columns])


def mask(a: IndexedSlices, mask_indices: TensorLike, name: str | None = None) -> IndexedSlices:
    """The slices of `a` whose indices are not among `mask_indices`."""
    indices, kept = ops.ListDiff(a.indices, mask_indices)
    return IndexedSlices(ops.GatherV2(a.values, kept, 0, name=name), indices, a.dense_shape)


def merge(
    sp_ids: Any, sp_values: Any, vocab_size: Any, name: str | None = None, already_sorted: bool = False
) -> SparseTensor:
    """Puts each value where its id says in the last axis. A list of ids and of sizes makes as many axes."""
    several = not is_sparse(sp_ids)
    all_ids, sizes = ([*map(sparse_of, sp_ids)], vocab_size) if several else ([sparse_of(sp_ids)], [vocab_size])
    if isinstance(vocab_size, list | tuple) != several:
        raise TypeError(f"`vocab_size` must be a list if `sp_ids` is one, and otherwise a number, not {vocab_size!r}.")
    if len(all_ids) != len(sizes):
        raise ValueError(f"There are {len(all_ids)} tensors of ids, but {len(sizes)} sizes.")
    places = [all_ids[0].indices[:, :-1], *(cast(ids.values, dtypes.int64)[:, None] for ids in all_ids)]
    shape = ops.ConcatV2([all_ids[0].dense_shape[:-1], cast(as_indices(sizes), dtypes.int64)], 0)
    merged = SparseTensor(ops.ConcatV2(places, 1), sparse_of(sp_values).values, shape)
    return merged if already_sorted else reorder(merged, name)


def to_indicator(sp_input: Any, vocab_size: TensorLike, name: str | None = None) -> Tensor:
    """A dense tensor whose last axis is true at the ids that are the values."""
    ids = sparse_of(sp_input)
    present = merge(ids, ids.with_values(creation.ones_like(ids.values, dtypes.bool)), vocab_size)
    return to_dense(present, False, False, name)


def serialize_sparse(sp_input: Any, out_type: DTypeLike = dtypes.string, name: str | None = None) -> Tensor:
    """The three parts, each as one string or variant."""
    return ops.SerializeSparse(*parts_of(sp_input), out_type=out_type, name=name)


def serialize_many_sparse(sp_input: Any, out_type: DTypeLike = dtypes.string, name: str | None = None) -> Tensor:
    """`serialize_sparse` of each slice along the first axis."""
    return ops.SerializeManySparse(*parts_of(sp_input), out_type=out_type, name=name)


def deserialize_many_sparse(
    serialized_sparse: TensorLike, dtype: DTypeLike, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """The inverse of `serialize_many_sparse`."""
    indices, values, shape = ops.DeserializeManySparse(serialized_sparse, dtype=dtype, name=name)
    indices.set_shape([None, rank])
    shape.set_shape([rank])
    return SparseTensor(indices, values, shape)


def slice(sp_input: Any, start: TensorLike, size: TensorLike, name: str | None = None) -> SparseTensor:
    """The block of `size` at `start`."""
    return SparseTensor(*ops.SparseSlice(*parts_of(sp_input), start, size, name=name))


def split(sp_input: Any = None, num_split: Any = None, axis: Any = None, name: str | None = None) -> list[SparseTensor]:
    """Cuts into parts along an axis."""
    if sp_input is None or num_split is None or axis is None:
        raise ValueError("`sp_input`, `num_split` and `axis` must all be given.")
    return [*map(SparseTensor, *ops.SparseSplit(axis, *parts_of(sp_input), num_split=num_split, name=name))]


def concat(
    axis: TensorLike, sp_inputs: TensorLike, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Joins along an axis. With `expand_nonconcat_dims`, the other axes grow to the longest."""
    sp_inputs = [*map(sparse_of, sp_inputs)]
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
    a, b = (sparse_of(a), b) if is_sparse(a) else (sparse_of(b), a)
    if is_sparse(b):
        indices, values, shape = ops.SparseAdd(*parts_of(a), *parts_of(b), as_tensor(threshold, a.dtype.real_dtype))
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
    return sparse_of(sp_input).with_values(ops.SparseSoftmax(*parts_of(sp_input), name=name))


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
    if is_sparse(b):
        return ops.ConjugateTranspose(sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a), [1, 0], name=name)
    return ops.SparseTensorDenseMatMul(*parts_of(sp_a), b, adjoint_a=adjoint_a, adjoint_b=adjoint_b, name=name)


def sampled_addmm(
    indices: TensorLike,
    values: TensorLike,
    dense_shape: TensorLike,
    mat1: TensorLike,
    mat2: TensorLike,
    beta: TensorLike = 1.0,
    alpha: TensorLike = 1.0,
    output_type: DTypeLike = dtypes.float32,
) -> tuple[Tensor, Tensor, Tensor]:
    """The parts of `beta * sparse + alpha * mat1 @ mat2`, computed only at the sparse matrix's indices."""
    indices, shape = convert_to_tensor(indices), convert_to_tensor(dense_shape, dtypes.int32)
    values, a, b = (as_tensor(x, output_type) for x in (values, mat1, mat2))
    shape = ensure(shape, ops.Equal(shape, [extent(a, -2), extent(b, -1)]), "The product's shape is not", shape)
    batch = known_rank(a, "sparse.sampled_addmm") - 2
    rows = ops.GatherV2(a, indices[..., 0], batch, batch_dims=batch)
    columns = ops.GatherV2(b, indices[..., 1], batch + 1, batch_dims=batch)
    return indices, ops.Einsum([rows, columns], equation="...nk,...kn->...n") * alpha + values * beta, shape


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


def segment_sqrt_n(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: Any = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """Gathers rows, sums those that share an id, and divides by the root of their number."""
    return _segments("SqrtN", data, indices, segment_ids, num_segments, name, sparse_gradient)


def aligned_values(like: SparseTensor, x: Any) -> Tensor:
    """The values of `x`, which must have the indices and shape of `like`."""
    indices, values, shape = parts_of(x)
    values = ensure(values, like.shape.is_compatible_with(x.shape), "The sparse tensors must have the same shape")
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
    x, weights = (ragged_or_dense(part) if is_ragged(part) else part for part in (x, weights))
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
            hash_key=hash_key or DEFAULT_HASH_KEY,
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
