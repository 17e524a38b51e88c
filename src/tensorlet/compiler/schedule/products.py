"""Lowers matrix products and convolutions. A convolution is a product whose left operand is a view of windows."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet.compiler.ir.extents import Extent, is_static, nominal, same
from tensorlet.compiler.ir.values import Value
from tensorlet.compiler.schedule import layout, tiling, weights, winograd, zeros
from tensorlet.compiler.schedule.attention import lower_attention
from tensorlet.compiler.schedule.layout import View, must
from tensorlet.compiler.schedule.lowering import Lowering
from tensorlet.compiler.schedule.terms import Product, SkippingProduct, Term, Winograd, loads, view_of
from tensorlet.core.arrays import LONG_SUM

_STRANDS = 8
_MANY_COLUMNS = 512


def lower_product(
    lowering: Lowering, out: View, term: Term, anchor: Value, choose_tile: Callable[..., Any], skips_zeros: bool
) -> None:
    """Emits `out = term`, where the anchor in `term` is the `dot`, `conv` or `attend` value given.

    The tile is chosen here, as it depends on the left operand's layout and decides how the right one is packed.
    """
    if anchor.primitive == "attend":
        lower_attention(lowering, out, term, anchor)
        return
    left, right = anchor.operands[:2]
    if anchor.primitive == "conv":
        if "choice" in anchor.params and _lower_winograd(lowering, out, term, anchor):
            return
        groups = left.shape[-1] // right.shape[-2]
        shape = groups, math.prod(anchor.shape[:-1]), anchor.shape[-1] // groups
        depth = math.prod(right.shape[:-1])
        order = (1, 0, 2)
    else:
        shared = same(math.prod(right.shape[:-2]), 1)  # then the left operand's batch is just more rows
        batch = 1 if shared else math.prod(anchor.shape[:-2])
        shape = batch, math.prod(anchor.shape[:-1]) if shared else anchor.shape[-2], anchor.shape[-1]
        depth = left.shape[-1]
        order = (0, 1, 2)

    def arranged(view: View) -> View | None:
        """A view of the result's shape as [batch, rows, columns], with evenly spaced columns."""
        result = layout.permuted(view, [shape[axis] for axis in order], order)
        axes = result and layout.split(result.levels, shape)
        return result if axes and len(axes[2]) <= 1 else None

    for leaf in reversed(loads(term)):
        if any(arranged(view_of(part)) is None for part in loads(leaf)):
            lowering.copied(leaf, anchor.size)
    for leaf in loads(term):
        leaf.view = arranged(view_of(leaf))
    target = out if arranged(out) else lowering.temporary(term.dtype, anchor.size)

    machine, itemsize = lowering.machine, anchor.dtype.itemsize
    as_left = partial(_left, anchor, shape, depth, together := machine.places_per_step(left.dtype, anchor.dtype))
    a = as_left(lowering.memory(left)) or must(as_left(lowering.dense(left)))
    axes = must(layout.split(a.levels, (*shape[:2], depth)))
    if anchor.primitive == "dot" and _repays_transposing(axes[2], shape[2], itemsize):
        axes = must(layout.split((a := must(as_left(lowering.dense(left)))).levels, (*shape[:2], depth)))
    packed = right.primitive == "const" and is_static(shape[2], depth)
    factors = None
    if packed:  # a width that another plan has packed is worth a little time, as it saves a copy of the weights
        per_word = itemsize // left.dtype.itemsize
        recipes = {n: (anchor.primitive, shape[2], n * machine.lanes(itemsize), per_word) for n in range(1, 9)}
        factors = {n: 0.9 if weights.is_made(right.params["array"], recipe) else 1 for n, recipe in recipes.items()}
    elif _is_large(lowering, depth, shape[2], itemsize):  # part of a panel takes another kernel to pack
        factors = {n: 1.3 if shape[2] % (n * machine.lanes(itemsize)) else 1 for n in range(1, 9)}
    strands = _STRANDS if anchor.primitive == "conv" and _filters_a_signal(anchor, depth) else 1
    wide = _tile_without_zeros(lowering, anchor, shape, axes[2]) if skips_zeros and packed and strands == 1 else None
    tile = wide or choose_tile(machine, itemsize, axes[1], shape, depth, factors, left.dtype)
    b: View | None
    if packed:
        b = _packed(lowering, anchor, shape, tile[1] * machine.lanes(itemsize))
    elif (b := _packed_when_run(lowering, anchor, shape, depth, tile)) is not None:
        packed = True
    else:
        b = _right(lowering.memory(right), anchor, shape, depth) or _right(lowering.dense(right), anchor, shape, depth)
    kind, operands = SkippingProduct if wide else Product, (must(arranged(target)), term, a, must(b))
    lowering.emit(kind(*operands, *shape, depth, anchor.dtype, tile, packed, strands=strands, together=together))
    if target is not out:
        lowering.loops(out, Term("load", term.dtype, view=target), anchor.size)


def _tile_without_zeros(
    lowering: Lowering, anchor: Value, shape: tuple[Extent, ...], depth: layout.Levels
) -> tuple[int, int] | None:
    """The tile for skipping zeros, if that pays. Zero times a weight that is not finite is NaN, and must be kept."""
    if any(value.dtype != np.float32 for value in (anchor, *anchor.operands)):
        return None
    vectors = zeros.choose_vectors(lowering.machine, anchor.operands[0], depth, shape[1], nominal(shape[2]))
    if vectors is None:
        return None
    panels = must(_packed(lowering, anchor, shape, vectors * lowering.machine.lanes(4)).buffer).array
    return (1, vectors) if np.isfinite(panels).all() else None


def _repays_transposing(depth: layout.Levels, columns: Extent, itemsize: int) -> bool:
    """For a left operand with a step on each cache line. It does sooner if those all fall in a few of the sets."""
    if not depth or not is_static(step := depth[-1][1]) or step * itemsize < 64:
        return False
    return nominal(columns) >= (_MANY_COLUMNS // 2 if step * itemsize % 1024 == 0 else _MANY_COLUMNS)


def _filters_a_signal(conv: Value, depth: Extent) -> bool:
    """Whether it is a long filter along one axis, which gives at most one value for each that it steps over.

    Its large taps lie together, and in one sum each later tap would be rounded at their size. TensorFlow sums such a
    filter in the lanes of a vector.
    """
    filters, strides = conv.operands[1].shape, conv.params["strides"]
    if conv.operands[0].dtype.kind != "f" or not strides or not is_static(depth, *filters, strides[-1]):
        return False
    return depth == filters[-3] and 8 * _STRANDS <= depth <= _STRANDS * LONG_SUM and filters[-1] <= strides[-1]


def _lower_winograd(lowering: Lowering, out: View, term: Term, anchor: Value) -> bool:
    (left, right, channel_weights), choice = anchor.operands, anchor.params["choice"]
    machine, fixed = lowering.machine, right.primitive == "const"
    source = lowering.memory(left)
    views = [(source, left.shape), *((view, anchor.shape) for view in (out, *map(view_of, loads(term))))]
    if any(layout.strides(view.levels, shape) is None for view, shape in views):
        return False
    recipe = choice.size, choice.tile[1] * machine.lanes(4)
    if fixed:
        filters = right.params["array"]
        made = weights.derived(filters, ("winograd", *recipe), lambda: winograd.pack_filters(filters, *recipe))
    packed = lowering.constant(made) if fixed else _transformed_when_run(lowering, right, *recipe)
    as_given = lowering.dense_memory(right), lowering.dense_memory(channel_weights)
    lowering.emit(Winograd(out, term, source, packed, *as_given, anchor.shape, right.shape[2], choice))
    return True


def _transformed_when_run(lowering: Lowering, filters: Value, size: int, width: int) -> View:
    """`winograd.pack_filters` as a product: for each panel and channel, a constant [points, 9] times [9, width]."""
    channels, outputs = filters.shape[2:]
    matrix = winograd.filter_transform(size).astype(filters.dtype)
    points, panels, machine = len(matrix), outputs // width, lowering.machine
    shape = panels * channels, points, width
    packed = lowering.temporary(filters.dtype, math.prod(shape))
    a = layout.spread(lowering.constant(matrix), matrix.shape, (shape[0], *matrix.shape))
    b = layout.permuted(lowering.dense_memory(filters), (9, channels, panels, width), (2, 1, 0, 3))
    out = layout.permuted(packed, (panels, points, channels, width), (0, 2, 1, 3))
    tile = tiling.choose_tile(machine, 4, ((points, 9),), shape, 9, None)
    lowering.emit(Product(must(out), Term("anchor", filters.dtype), must(a), must(b), *shape, 9, filters.dtype, tile))
    return packed


def _batched(view: View, operand: Value, anchor: Value) -> View | None:
    return layout.spread(view, operand.shape, (*anchor.shape[:-2], *operand.shape[-2:]))


def _left(anchor: Value, shape: tuple[Extent, ...], depth: Extent, together: int, view: View) -> View | None:
    """The left operand as [batch, rows, depth]."""
    left, right = anchor.operands[:2]
    if anchor.primitive == "dot":
        result = _batched(view, left, anchor)
    else:
        *window, channels, _ = right.shape
        steps = layout.strides(view.levels, left.shape)
        if steps is None:
            return None
        image, *space, channel = steps
        strides, dilations = ([a * b for a, b in zip(space, anchor.params[name])] for name in ("strides", "dilations"))
        extents = shape[0], *anchor.shape[:-1], *window, channels
        levels = zip(extents, (channels * channel, image, *strides, *dilations, channel))
        result = View(view.buffer, view.offset, layout.merged(list(levels)))
    axes = result and layout.split(result.levels, (*shape[:2], depth))
    if axes and together > 1:
        words = layout.split(axes[2], (depth // together, together))
        return result if words and layout.is_dense(words[1]) else None
    return result if axes else None


def _as_matrices(view: View, anchor: Value, shape: tuple[Extent, ...], depth: Extent) -> View | None:
    """The right operand as [batch, depth, columns]."""
    if anchor.primitive == "conv":
        return layout.permuted(view, (depth, shape[0], shape[2]), (1, 0, 2))
    return view if same(shape[0], 1) else _batched(view, anchor.operands[1], anchor)


def _right(view: View, anchor: Value, shape: tuple[Extent, ...], depth: Extent) -> View | None:
    """That, if its columns are adjacent and its rows evenly spaced."""
    (batch, _, columns), result = shape, _as_matrices(view, anchor, shape, depth)
    axes = result and layout.split(result.levels, (batch, depth, columns))
    return result if axes and len(axes[1]) <= 1 and layout.is_dense(axes[2]) else None


def _is_large(lowering: Lowering, depth: Extent, columns: Extent, itemsize: int) -> bool:
    return is_static(depth, columns) and depth * columns * itemsize >= lowering.machine.l2_bytes // 4


def _packed_when_run(
    lowering: Lowering, anchor: Value, shape: tuple[Extent, ...], depth: Extent, tile: tuple[int, int]
) -> View | None:
    """A packed copy of a right operand that is not constant, if enough rows will use it to repay the copying.

    It pays for a large one, and for one that ends in part of a panel, whose every load would otherwise need a mask.
    """
    (batch, rows, columns), right, machine = shape, anchor.operands[1], lowering.machine
    width = tile[1] * machine.lanes(anchor.dtype.itemsize)
    if not is_static(depth, columns) or columns <= width or nominal(rows) < 8 * tile[0]:
        return None
    whole, rest = divmod(nominal(columns), width)
    masks_are_slow = rest and machine.isa != "avx512" and nominal(rows) >= 32 * tile[0]
    if not (masks_are_slow or _is_large(lowering, depth, columns, anchor.dtype.itemsize)):
        return None
    view = _as_matrices(lowering.memory(right), anchor, shape, depth)
    axes = view and layout.split(view.levels, (batch, depth, columns))
    if not view or not axes:
        return None
    size = (whole + bool(rest)) * depth * width
    if not rest:
        if (panels := layout.permuted(view, (batch, depth, whole, width), (0, 2, 1, 3))) is None:
            return None
        packed = lowering.temporary(anchor.dtype, batch * size)
        lowering.loops(packed, Term("load", anchor.dtype, view=panels), batch * size)
        return packed
    if len(axes[2]) != 1:
        return None
    packed, step = lowering.temporary(anchor.dtype, batch * size), axes[2][0][1]
    for first, count, used in ((0, whole, width), (whole, 1, rest)):  # the lanes that are left over reach no result
        levels = layout.merged([*axes[0], (count, width * step), *axes[1], (used, step)])
        source = Term("load", anchor.dtype, view=View(view.buffer, view.offset + first * width * step, levels))
        levels = layout.merged([(batch, size), (count * depth, width), (used, 1)])
        target = View(packed.buffer, packed.offset + first * depth * width, levels)
        lowering.loops(target, source, batch * count * depth * used)
    return packed


def _packed(lowering: Lowering, anchor: Value, shape: tuple[Extent, ...], width: int) -> View:
    source: np.ndarray = anchor.operands[1].params["array"]
    is_conv, columns = anchor.primitive == "conv", shape[2]
    form = width, anchor.dtype.itemsize // anchor.operands[0].dtype.itemsize

    def make() -> np.ndarray:
        if is_conv:
            return weights.pack(source.reshape(-1, source.shape[-1] // columns, columns).transpose(1, 0, 2), *form)
        return weights.pack(source.reshape(-1, *source.shape[-2:]), *form)

    array = weights.derived(source, (anchor.primitive, columns, *form), make)
    view = lowering.constant(array)
    if is_conv or same(shape[0], 1):
        return view
    size = array[0].size
    return must(layout.spread(view, (*source.shape[:-2], size), (*anchor.shape[:-2], size)))
