"""Reductions, running totals, segments and counts."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor
from tensorlet.core.dispatch import dispatch
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import ragged_rows
from tensorlet.objects.ragged import is_ragged, map_values, ragged_or_dense
from tensorlet.objects.values import checked
from tensorlet.tf_functions.math.numbers import cast, conj, real, truediv
from tensorlet.tf_functions.operands import (
    DTypeLike,
    TensorLike,
    axes_of,
    rank_of,
    squeezed_to,
    unary,
)
from tensorlet.tf_functions.sparse import counted_parts


def _reduce(op: str, x: TensorLike, axis: TensorLike, keepdims: TensorLike, name: str | None) -> Tensor:
    if type(x) is not Tensor:
        if is_ragged(x):
            return ragged_rows.reduce(op, ragged_or_dense(x), axis, keepdims)
        x = as_tensor(x, dtype_hint=dtypes.bool if op in ("All", "Any") else None)
    result = dispatch(op, (x, as_indices(axes_of(x, axis))), {"keep_dims": bool(keepdims)}, name)[0]
    if axis is None and type(result) is not Tensor and not keepdims:
        result.set_shape([])
    return result


def reduce_sum(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The sum over `axis`, or of everything."""
    return _reduce("Sum", input_tensor, axis, keepdims, name)


def reduce_mean(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The mean over `axis`, or of everything."""
    return _reduce("Mean", input_tensor, axis, keepdims, name)


def reduce_prod(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The product over `axis`, or of everything."""
    return _reduce("Prod", input_tensor, axis, keepdims, name)


def reduce_max(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The maximum over `axis`, or of everything."""
    return _reduce("Max", input_tensor, axis, keepdims, name)


def reduce_min(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The minimum over `axis`, or of everything."""
    return _reduce("Min", input_tensor, axis, keepdims, name)


def reduce_all(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """Whether all elements along `axis` are true."""
    return _reduce("All", input_tensor, axis, keepdims, name)


def reduce_any(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """Whether any element along `axis` is true."""
    return _reduce("Any", input_tensor, axis, keepdims, name)


def reduce_euclidean_norm(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The L2 norm over `axis`, or of everything."""
    return _reduce("EuclideanNorm", input_tensor, axis, keepdims, name)


def reduce_variance(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The population variance over `axis`, or of everything."""
    x = ragged_or_dense(input_tensor)
    if is_ragged(x) and x.dtype.is_integer:
        x = x / 1
    if x.dtype.is_integer:
        raise TypeError(f"The input must be real or complex, not {x.dtype.name}.")
    if is_ragged(x) and not x.dtype.is_complex:  # the means along an outer axis do not broadcast with ragged rows
        wide = cast(x, dtypes.float64)
        variance = reduce_mean(wide * wide, axis, keepdims) - reduce_mean(wide, axis, keepdims) ** 2
        return cast(unary("Relu", variance, name), x.dtype)
    deviation = x - reduce_mean(x, axis, True)
    squares = real(conj(deviation) * deviation) if x.dtype.is_complex else unary("Square", deviation, None)
    return reduce_mean(squares, axis, keepdims, name)


def reduce_std(input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The root of `reduce_variance`."""
    return unary("Sqrt", reduce_variance(input_tensor, axis, keepdims), name)


def reduce_logsumexp(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """`log(reduce_sum(exp(x)))`, without overflow."""
    x = as_tensor(input_tensor)
    top = reduce_max(x, axis, True)
    top = ops.StopGradient(ops.SelectV2(ops.IsFinite(top), top, 0))
    rest = ops.Log(reduce_sum(ops.Exp(x - top), axis, keepdims))
    return ops.AddV2(rest, top if keepdims else ops.Reshape(top, ops.Shape(rest)), name=name)


def count_nonzero(
    input: TensorLike, axis: Any = None, keepdims: Any = None, dtype: DTypeLike = dtypes.int64, name: str | None = None
) -> Tensor:
    """How many elements along `axis` are not zero, false or empty."""
    x = as_tensor(input)
    nonzero = x if x.dtype.is_bool else ops.NotEqual(x, b"" if x.dtype is dtypes.string else 0)
    return cast(reduce_sum(cast(nonzero, dtypes.int64), axis, keepdims, name), dtype)


def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """The share of the elements that are zero."""
    size = ops.Size(value, out_type=dtypes.int64)
    return ops.RealDiv(cast(size - count_nonzero(value), dtypes.float32), cast(size, dtypes.float32), name=name)


def argmax(
    input: TensorLike, axis: Any = None, output_type: DTypeLike = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first maximum along `axis`, by default the first."""
    return ops.ArgMax(input, 0 if axis is None else axis, output_type=output_type, name=name)


def argmin(
    input: TensorLike, axis: Any = None, output_type: DTypeLike = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first minimum along `axis`, by default the first."""
    return ops.ArgMin(input, 0 if axis is None else axis, output_type=output_type, name=name)


def cumsum(
    x: TensorLike, axis: TensorLike = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Running sums."""
    if is_ragged(x):
        return ragged_rows.running_sums(ragged_or_dense(x), axis, exclusive=exclusive, reverse=reverse)
    return ops.Cumsum(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumprod(
    x: TensorLike, axis: TensorLike = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Running products."""
    return ops.Cumprod(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumulative_logsumexp(
    x: TensorLike, axis: TensorLike = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """`log(cumsum(exp(x)))`, without overflow."""
    return ops.CumulativeLogsumexp(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether no element is less than the one before."""
    flat = ops.Reshape(x, [-1])
    return reduce_all(flat[:-1] <= flat[1:], name=name)


def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element is greater than the one before."""
    flat = ops.Reshape(x, [-1])
    return reduce_all(flat[:-1] < flat[1:], name=name)


def segment_sum(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Sums the rows that share an id. The ids are sorted."""
    return ops.SegmentSum(data, segment_ids, name=name)


def segment_mean(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Averages the rows that share an id. The ids are sorted."""
    return ops.SegmentMean(data, segment_ids, name=name)


def segment_prod(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Multiplies the rows that share an id. The ids are sorted."""
    return ops.SegmentProd(data, segment_ids, name=name)


def segment_max(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """The maximum of the rows that share an id. The ids are sorted."""
    return ops.SegmentMax(data, segment_ids, name=name)


def segment_min(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """The minimum of the rows that share an id. The ids are sorted."""
    return ops.SegmentMin(data, segment_ids, name=name)


def _unsorted(op: str, data: TensorLike, ids: TensorLike, count: TensorLike, name: str | None) -> Tensor:
    if is_ragged(data) or is_ragged(ids):
        return ragged_rows.segments(op, data, ids, count)
    return getattr(ops, f"UnsortedSegment{op}")(data, ids, count, name=name)


def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Sums the rows that share an id."""
    return _unsorted("Sum", data, segment_ids, num_segments, name)


def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Multiplies the rows that share an id."""
    return _unsorted("Prod", data, segment_ids, num_segments, name)


def unsorted_segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """The maximum of the rows that share an id."""
    return _unsorted("Max", data, segment_ids, num_segments, name)


def unsorted_segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """The minimum of the rows that share an id."""
    return _unsorted("Min", data, segment_ids, num_segments, name)


def _sums_and_counts(data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike) -> tuple[Tensor, Tensor]:
    sums = unsorted_segment_sum(data, segment_ids, num_segments)
    if is_ragged(data):
        return sums, unsorted_segment_sum(map_values(data, ops.OnesLike), segment_ids, num_segments)
    counts = unsorted_segment_sum(cast(ops.OnesLike(segment_ids), sums.dtype), segment_ids, num_segments)
    return sums, ops.Reshape(ops.Maximum(counts, 1), ops.OneHot(0, rank_of(sums), -1, 1))


def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Averages the rows that share an id."""
    return truediv(*_sums_and_counts(data, segment_ids, num_segments), name)


def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Sums the rows that share an id, and divides by the root of their number."""
    sums, counts = _sums_and_counts(data, segment_ids, num_segments)
    return truediv(sums, unary("Sqrt", counts, None), name)


def bincount(
    arr: TensorLike,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: DTypeLike = dtypes.int32,
    name: str | None = None,
    axis: Any = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each integer occurs: in all, or with `axis=-1` in each row."""
    kind, rows, arr, weights = counted_parts(arr, weights, axis, binary_output)
    arr = arr if arr.dtype is dtypes.int64 else cast(arr, dtypes.int32)
    size = ops.Maximum(reduce_max(arr), -1) + 1
    size = size if minlength is None else ops.Maximum(size, cast(minlength, arr.dtype))
    size = size if maxlength is None else ops.Minimum(size, cast(maxlength, arr.dtype))
    weights = as_tensor([], dtype) if weights is None else weights
    return getattr(ops, f"{kind}Bincount")(
        *rows[:1], arr, *rows[1:], size, weights, binary_output=binary_output, name=name
    )


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: Any = None,
    weights: Any = None,
    dtype: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Counts each pair of a label (the row) and a prediction (the column)."""
    labels, predictions = cast(labels, dtypes.int64), cast(predictions, dtypes.int64)
    labels, predictions = squeezed_to(labels, rank_of(predictions)), squeezed_to(predictions, rank_of(labels))
    pairs = ops.Pack([labels, predictions], axis=-1)
    size = reduce_max(pairs) + 1 if num_classes is None else cast(num_classes, dtypes.int64)
    counts = ops.OnesLike(labels) if weights is None else as_tensor(weights)
    counts.shape.assert_is_compatible_with(predictions.shape)
    return ops.ScatterNd(pairs, cast(counts, dtype), [size, size], name=name)


def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: int = 100,
    dtype: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Counts the values in bins of equal width."""
    return ops.HistogramFixedWidth(values, value_range, nbins, dtype=dtype, name=name)


def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The int32 number of each value's bin in `histogram_fixed_width`."""
    x, nbins = as_tensor(values), as_tensor(nbins, dtypes.int32)
    ends = as_tensor(value_range, x.dtype)
    shares = (x - ends[0]) / (ends[1] - ends[0])
    count = cast(checked(nbins, nbins > 0, "nbins must be positive, not", nbins), shares.dtype)
    return cast(ops.Maximum(ops.Minimum(ops.Floor(count * shares), count - 1), 0), dtypes.int32, name)
