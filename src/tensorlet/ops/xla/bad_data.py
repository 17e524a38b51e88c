"""What XLA makes of data that TensorFlow's own kernels refuse. Compiled XLA code has no way to raise an error.

Each kernel mends its operands and calls the plain one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core.arrays import INT64, Array, Arrays, normal_axis
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.ops.array import gathering, scattering, slicing
from tensorlet.ops.checks import require_shape, scalar_int
from tensorlet.ops.linalg import diagonals
from tensorlet.ops.math import segments
from tensorlet.ops.math.elementwise import BINARY
from tensorlet.ops.nn.activations import sparse_cross_entropy
from tensorlet.ops.sparse.rearranging import sparse_to_dense
from tensorlet.ops.xla.variants import original, variant


def _clamped(xp: Arrays, indices: Array, last: Any) -> Array:
    """`last` is an extent, or a sequence of them for the last axis of the indices."""
    return xp.maximum(xp.minimum(xp.cast(indices, INT64), xp.extents(last, INT64)), 0)


@variant("Gather", "GatherV2")
def gather(xp: Arrays, x: Array, indices: Array, axis: Array = None, *, batch_dims: int = 0) -> Array:
    extent = x.shape[normal_axis(0 if axis is None else scalar_int(xp, axis, "axis"), x.ndim)]
    return gathering.gather(xp, x, _clamped(xp, indices, extent - 1), axis, batch_dims=batch_dims)


@variant("GatherNd")
def gather_nd(xp: Arrays, x: Array, indices: Array, *, bad_indices_policy: str) -> Array:
    if bad_indices_policy != "IGNORE" and indices.ndim and indices.shape[-1] <= x.ndim:
        indices = _clamped(xp, indices, [extent - 1 for extent in x.shape[: indices.shape[-1]]])
    return gathering.gather_nd(xp, x, indices, bad_indices_policy=bad_indices_policy)


@variant("Slice")
def slice_(xp: Arrays, x: Array, begin: Array, size: Array) -> Array:
    if begin.shape == size.shape == (x.ndim,):
        begin = _clamped(xp, begin, [extent - max(n, 0) for extent, n in zip(x.shape, xp.ints(size))])
    return slicing.slice_(xp, x, begin, size)


@variant("StridedSlice", "StridedSliceGrad")
def strided_slice(
    xp: Arrays, x: Array, begin: Array, *rest: Array, op_name: str,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Array:  # fmt: skip
    """A single index counts from the end if it is negative, and is then clamped."""
    masks = slicing.Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    is_gradient = original(op_name) == "StridedSliceGrad"
    shape = xp.ints(x) if is_gradient else x.shape
    require_shape(begin, [begin.size], "begin")
    entries = [begin[entry] for entry in range(begin.size)]
    axes = [(kind, entry) for kind, entry in masks.expand(begin.size, len(shape)) if kind != "new"]
    for extent, (kind, entry) in zip(shape, axes):
        if kind == "shrink":
            entries[entry] = xp.clip(entries[entry], *(xp.scalar(n, begin.dtype) for n in (-extent, extent - 1)))
    kernel: Any = slicing.strided_slice_grad if is_gradient else slicing.strided_slice
    return kernel(xp, x, xp.stack(entries), *rest, **masks._asdict())


def _as_rows(xp: Arrays, variable: Variable, indices: Array, updates: Array) -> tuple[Array, Array]:
    row = xp.read(variable).shape[1:]
    if updates.ndim:
        require_shape(updates, (*indices.shape, *row), "updates")
    updates = xp.broadcast(updates, (*indices.shape, *row))
    return xp.reshape(indices, (indices.size,)), xp.reshape(updates, (indices.size, *row))


@variant(*(f"ResourceScatter{ending}" for ending in ("Update", "Add", "Sub", "Mul", "Min", "Max")))
def scatter_rows(xp: Arrays, variable: Variable, indices: Array, updates: Array, *, op_name: str) -> None:
    rows = _as_rows(xp, variable, indices, updates)
    scattering.scatter_nd_into(xp, variable, *rows, op_name=original(op_name), bad_indices_policy="IGNORE")


@variant("ResourceScatterDiv", host=True)
def scatter_div(context: Context, variable: Variable, indices: np.ndarray, updates: np.ndarray) -> None:
    rows, updates = _as_rows(NUMPY, variable, indices, updates)
    inside = (rows >= 0) & (rows < len(variable.read()))
    scattering.scatter_div(context, variable, rows[inside], updates[inside], op_name="ResourceScatterDiv")


@variant(*(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Min", "Max")))
def unsorted_segments(xp: Arrays, data: Array, ids: Array, num_segments: Array, *, op_name: str) -> Array:
    ids = xp.cast(ids, INT64)
    ids = xp.where(ids < xp.scalar(scalar_int(xp, num_segments, "num_segments"), INT64), ids, -1)
    return segments.unsorted_segments(xp, data, ids, num_segments, op_name=original(op_name))


@variant("MatrixBandPart")
def band_part(xp: Arrays, x: Array, num_lower: Array, num_upper: Array) -> Array:
    """The band may be wider than the matrix, as a window of attention is for a short sequence."""
    if x.ndim >= 2:
        widths = zip((num_lower, num_upper), x.shape[-2:], ("num_lower", "num_upper"))
        num_lower, num_upper = (xp.scalar(min(scalar_int(xp, n, name), most), INT64) for n, most, name in widths)
    return diagonals.matrix_band_part(xp, x, num_lower, num_upper)


@variant("SparseToDense", host=True)
def sparse_as_dense(
    context: Context,
    indices: np.ndarray,
    shape: np.ndarray,
    values: np.ndarray,
    default: Array,
    *,
    validate_indices: bool,
) -> Array:
    points = indices if indices.ndim == 2 else indices.reshape(-1, 1)
    inside = ((points >= 0) & (points < shape)).all(1)
    values = values[inside] if values.ndim else values
    return sparse_to_dense(context, points[inside], shape, values, default, validate_indices=False)


@variant("SparseSoftmaxCrossEntropyWithLogits")
def cross_entropy(xp: Arrays, logits: Array, labels: Array) -> tuple[Array, Array]:
    """A bad label gives NaN."""
    known = _clamped(xp, labels, logits.shape[-1] - 1)
    loss, backprop = sparse_cross_entropy(xp, logits, known)
    inside = known == xp.cast(labels, INT64)
    return xp.where(inside, loss, np.nan), xp.where(inside[:, None], backprop, np.nan)


DIVISIONS = ("Div", "RealDiv", "TruncateDiv", "FloorDiv", "Mod", "TruncateMod", "FloorMod")


@variant(*DIVISIONS)
def divide(xp: Arrays, x: Array, y: Array, *, op_name: str) -> Array:
    """For integers. Dividing by zero gives a quotient with every bit set, and leaves the dividend as the remainder."""
    name, by_zero = original(op_name), x
    if name.endswith("Div"):
        by_zero = ~xp.zeros((), x.dtype)
        by_zero = xp.where(x < 0, by_zero - 1, by_zero) if name == "FloorDiv" and x.dtype.kind == "i" else by_zero
    return xp.where(y == 0, by_zero, BINARY[name](xp, x, xp.where(y == 0, 1, y)))


@variant("Pow")
def power(xp: Arrays, x: Array, y: Array) -> Array:
    """For signed integers. A negative power is rounded towards zero."""
    return xp.where((y < 0) & (x != 1) & (x != -1), 0, xp.pow(x, xp.where(y < 0, y & 1, y)))


@variant("LeftShift", "RightShift")
def shift(xp: Arrays, x: Array, y: Array, *, op_name: str) -> Array:
    """A count that is negative or too large shifts every bit out."""
    apply, width = BINARY[original(op_name)], 8 * x.dtype.itemsize
    emptied = apply(xp, apply(xp, x, xp.scalar(width - 1, y.dtype)), xp.scalar(1, y.dtype))
    return xp.where((y < 0) | (y >= width), emptied, apply(xp, x, y))


@variant("Cast")
def cast(xp: Arrays, x: Array, *, DstT: DType, Truncate: bool) -> Array:
    """From a float to an integer. It saturates, and NaN is 0. On the way to an unsigned type, negatives wrap."""
    x, target = xp.widen(x), DstT.storage
    low, high = np.iinfo(INT64 if target.kind == "u" else target).min, np.iinfo(target).max
    result = xp.cast(x, target)
    if target.kind == "u":
        result = xp.where(x < 0, xp.cast(xp.cast(x, INT64), target), result)
    result = xp.where(x >= float(high + 1), np.array(high, target), result)
    return xp.where(x != x, 0, xp.where(x <= float(low), np.array(low).astype(target), result))
