"""The primitives that move, combine or transform elements, in StableHLO. Each takes its result's shape first."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tensorlet.compiler.ir.values import COMBINERS
from tensorlet.compiler.stablehlo import elementwise
from tensorlet.compiler.stablehlo.text import Block, Ref, dense, i64s, listed, tensor
from tensorlet.core.arrays import BOOL, INT64, Shape, identity_of

Widths = Sequence[tuple[int, int]]
_FULL_PRECISION = "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"
"""Without it a GPU multiplies float32 in TF32."""
_FFT_AXES = 3
_MAX_TAPS = 49


def _combine(kind: str, old: Ref, new: Ref) -> Ref:
    return new if kind == "set" else elementwise.apply(COMBINERS[kind], [old, new], old.dtype)


def _combiner(kind: str, x: Ref) -> list[Block]:
    return [x.block.on_scalars([x.dtype] * 2, lambda old, new: _combine(kind, old, new))]


def _identity(kind: str, x: Ref) -> Ref:
    return x.block.constant(np.asarray(identity_of(kind, x.dtype), x.dtype))


def _padding(widths: Widths) -> str:
    return f"{dense(np.array(widths, INT64))} : {tensor((len(widths), 2), INT64)}"


def _slice(shape: Shape, x: Ref, starts: Shape, steps: Shape) -> Ref:
    ends = [(start, start + (size - 1) * step) for start, size, step in zip(starts, shape, steps)]
    if shape != x.shape:
        limits = i64s(max(pair) + 1 for pair in ends)
        x = x.moved(
            "slice", shape, start_indices=i64s(map(min, ends)), limit_indices=limits, strides=i64s(map(abs, steps))
        )
    backwards = [axis for axis, step in enumerate(steps) if step < 0]
    return x.moved("reverse", shape, dimensions=i64s(backwards)) if backwards else x


def _pad(shape: Shape, x: Ref, fill: Ref, before: Shape) -> Ref:
    """Also crops, where `shape` is the smaller."""
    after = [total - extent - start for total, extent, start in zip(shape, x.shape, before)]
    edges = {"edge_padding_low": i64s(before), "edge_padding_high": i64s(after)}
    return x.moved("pad", shape, fill, interior_padding=i64s([0] * len(shape)), **edges)


def _corner(x: Ref, index: Ref, axis: int) -> list[Ref]:
    zero = index.like(0)
    return [index if other == axis else zero for other in range(len(x.shape))]


def _gather(shape: Sequence[int], x: Ref, indices: Ref, axis: int) -> Ref:
    rank, sizes = len(indices.shape), [*x.shape[:axis], 1, *x.shape[axis + 1 :]]
    indices = indices.convert(INT64).map("maximum", 0).map("minimum", x.shape[axis] - 1)
    if math.prod(indices.shape) == 1:
        corner = _corner(x, indices.reshape(()), axis)
        return x.moved("dynamic_slice", sizes, *corner, slice_sizes=i64s(sizes)).reshape(shape)
    kept = listed([*range(axis), *range(axis + rank, len(shape))])
    numbers = f"offset_dims = {kept}, collapsed_slice_dims = [{axis}], start_index_map = [{axis}]"
    numbers = f"#stablehlo.gather<{numbers}, index_vector_dim = {rank}>"
    return x.moved("gather", shape, indices, dimension_numbers=numbers, slice_sizes=i64s(sizes))


def _scatter(shape: Shape, x: Ref, indices: Ref, updates: Ref, kind: str) -> Ref:
    count = math.prod(indices.shape)
    rows = indices.convert(INT64).reshape([count]).map("maximum", -1).map("minimum", shape[0])
    updates = updates.reshape([count, *shape[1:]])
    if count == 1:  # a loop writing its step's row, which XLA does in place
        row = rows.reshape(())
        old = _gather(updates.shape, x, row, 0)
        new = ((row >= 0) & (row < shape[0])).choose(_combine(kind, old, updates), old)
        return x.moved("dynamic_update_slice", shape, new, *_corner(x, row, 0))
    if kind == "set":  # XLA leaves the order of updates open, so all but the last for each row are dropped
        turns = x.block.iota([count], 0)
        last = _scatter(shape[:1], x.block.constant(np.asarray(-1, INT64), shape[:1]), rows, turns, "max")
        rows = _gather([count], last, rows, 0).equals(turns).choose(rows, -1)
    numbers = f"update_window_dims = {listed(range(1, len(shape)))}, inserted_window_dims = [0]"
    numbers = f"#stablehlo.scatter<{numbers}, scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"
    return x.moved("scatter", shape, rows, updates, regions=_combiner(kind, x), scatter_dimension_numbers=numbers)


def _windows(shape: Shape, x: Ref, strides: Shape, dilations: Shape) -> Ref:
    space = len(strides)
    for axis in range(space, 0, -1):
        pair = shape[axis], shape[axis + space]
        places = x.block.iota(pair, 0) * strides[axis - 1] + x.block.iota(pair, 1) * dilations[axis - 1]
        x = _gather([*x.shape[:axis], *pair, *x.shape[axis + 1 :]], x, places, axis)
    return x.transpose([0, *range(1, 2 * space, 2), *range(2, 2 * space + 1, 2), 2 * space + 1])


def _reduce(shape: Shape, x: Ref, kind: str, axes: Shape) -> Ref:
    if not axes:
        return x
    return x.moved("reduce", shape, _identity(kind, x), regions=_combiner(kind, x), dimensions=i64s(axes))


def _reduce_window(shape: Shape, x: Ref, kind: str, sizes: Sequence[int], **window: str) -> Ref:
    start, regions = _identity(kind, x), _combiner(kind, x)
    return x.moved("reduce_window", shape, start, regions=regions, window_dimensions=i64s(sizes), **window)


def _pool(shape: Shape, x: Ref, kind: str, sizes: Shape, strides: Shape, dilations: Shape) -> Ref:
    """A reduction of `windows` over the window's own axes."""
    steps = {"window_strides": i64s([1, *strides, 1]), "window_dilations": i64s([1, *dilations, 1])}
    return _reduce_window(shape, x, kind, [1, *sizes, 1], **steps)


def _scan(shape: Shape, x: Ref, kind: str, axis: int) -> Ref:
    """XLA recognises this window, and does not take quadratic time over it."""
    sizes = [extent if other == axis else 1 for other, extent in enumerate(shape)]
    return _reduce_window(shape, x, kind, sizes, padding=_padding([(size - 1, 0) for size in sizes]))


def _argsort(shape: Shape, x: Ref) -> Ref:
    def before(a: Ref, b: Ref, *_: Ref) -> Ref:
        less = elementwise.apply("lt", [a, b], BOOL)
        return less if a.dtype.kind in "biu" else less | (a.equals(a) & b.differs(b))

    block, axis = x.block, len(shape) - 1
    order = block.on_scalars([x.dtype, x.dtype, INT64, INT64], before)
    operands, types = [x, block.iota(shape, axis)], [(shape, x.dtype), (shape, INT64)]
    return block.ops("sort", operands, types, [order], dimension=axis, is_stable="true")[1]


def _dot(shape: Shape, a: Ref, b: Ref) -> Ref:
    if a.dtype == BOOL:
        return _dot(shape, a.convert(np.int32), b.convert(np.int32)).differs(0)
    if math.prod(b.shape[:-2]) == 1:
        batch, a, b = 0, a.reshape([*shape[:-1], a.shape[-1]]), b.reshape(b.shape[-2:])
    else:
        batch, a, b = len(shape) - 2, a.broadcast(shape[:-2] + a.shape[-2:]), b.broadcast(shape[:-2] + b.shape[-2:])
    shared = listed(range(batch))
    numbers = f"lhs_batching_dimensions = {shared}, rhs_batching_dimensions = {shared}"
    numbers += f", lhs_contracting_dimensions = [{len(shape) - 1}], rhs_contracting_dimensions = [{batch}]"
    numbers = f"#stablehlo.dot<{numbers}>"
    attributes = {"dot_dimension_numbers": numbers, "precision_config": _FULL_PRECISION}
    return a.block.op("dot_general", [a.convert(b.dtype), b], shape, a.dtype, **attributes)


def _depthwise(shape: Shape, x: Ref, filters: Ref, strides: Shape, dilations: Shape) -> Ref:
    """A sum over the taps, which XLA fuses into one loop. On a CPU its grouped convolution is many times slower."""
    terms, corner = [], (*[1] * (len(shape) - 1), shape[-1])
    for tap in np.ndindex(filters.shape[:-2]):
        starts = (0, *(offset * dilation for offset, dilation in zip(tap, dilations)), 0)
        weights = _slice(corner, filters, (*tap, 0, 0), (1,) * len(shape))
        terms.append(_slice(shape, x, starts, (1, *strides, 1)) * weights.broadcast(shape))
    return sum(terms[1:], terms[0])


def _conv(shape: Shape, x: Ref, filters: Ref, strides: Shape, dilations: Shape, widths: Widths = ()) -> Ref:
    if filters.dtype != x.dtype:  # A GPU's narrow convolutions give narrow results.
        return _conv(shape, x.convert(filters.dtype), filters, strides, dilations, widths).convert(x.dtype)
    if filters.shape[-2:] == (1, x.shape[-1]) and math.prod(filters.shape[:-2]) <= _MAX_TAPS:
        if widths:
            space = [before + extent + after for extent, (before, after) in zip(x.shape[1:], widths)]
            x = _pad((shape[0], *space, shape[-1]), x, _identity("sum", x), (0, *(pair[0] for pair in widths), 0))
        return _depthwise(shape, x, filters, strides, dilations)
    axes = "".join(f"{axis}, " for axis in range(len(strides)))
    return x.moved(
        "convolution",
        shape,
        filters,
        dimension_numbers=f"#stablehlo.conv<[b, {axes}f]x[{axes}i, o]->[b, {axes}f]>",
        window_strides=i64s(strides),
        rhs_dilation=i64s(dilations),
        padding=_padding(widths or [(0, 0)] * len(strides)),
        feature_group_count=x.shape[-1] // filters.shape[-2],
        batch_group_count=1,
        precision_config=_FULL_PRECISION,
    )


def _transform(x: Ref, kind: str, lengths: Shape, last: int, dtype: np.dtype) -> Ref:
    attributes = {"fft_type": f"#stablehlo<fft_type {kind.upper()}>", "fft_length": i64s(lengths)}
    return x.block.ops("fft", [x], [((*x.shape[:-1], last), dtype)], (), **attributes)[0]


def _transform_outer_axes(x: Ref, kind: str, lengths: Shape) -> Ref:
    """Those before the last three, which are as many as XLA takes at once."""
    for axis in range(-len(lengths), -_FFT_AXES):
        swap = list(range(len(x.shape)))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        x = _transform(x.transpose(swap), kind, (lengths[axis],), lengths[axis], x.dtype).transpose(swap)
    return x


def _fft(shape: Shape, x: Ref, kind: str, lengths: Shape) -> Ref:
    spectral = np.result_type(x.dtype, np.complex64)
    real = np.finfo(spectral).dtype
    x = elementwise.apply("cast", [x], real if kind == "rfft" else spectral)
    fitted = (*shape[:-1], lengths[-1] // 2 + 1 if kind == "irfft" else lengths[-1])
    if fitted != x.shape:
        x = _pad(fitted, x, _identity("sum", x), (0,) * len(shape))
    if kind.startswith("i"):
        x = _transform_outer_axes(x, "ifft", lengths)
    x = _transform(x, kind, lengths[-_FFT_AXES:], shape[-1], real if kind == "irfft" else spectral)
    return x if kind.startswith("i") else _transform_outer_axes(x, "fft", lengths)


STRUCTURAL: dict[str, Callable[..., Ref]] = {
    "broadcast": lambda shape, x: x.broadcast(shape),
    "reshape": lambda shape, x: x.reshape(shape),
    "transpose": lambda shape, x, order: x.transpose(order),
    "concat": lambda shape, first, *rest, axis: first.moved("concatenate", shape, *rest, dimension=axis),
    "slice": _slice,
    "pad": _pad,
    "windows": _windows,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "pool": _pool,
    "scan": _scan,
    "argsort": _argsort,
    "dot": _dot,
    "conv": _conv,
    "fft": _fft,
}
