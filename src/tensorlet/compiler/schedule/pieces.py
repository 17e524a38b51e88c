"""Cuts a kernel with static extents down to a range of its points, and finds the memory that a piece touches."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

from tensorlet.compiler.schedule.layout import Levels, View, merged
from tensorlet.compiler.schedule.terms import Loops, Product, Term, loads, view_of, walk

Cuttable: TypeAlias = Loops | Product


def _cut_levels(levels: Levels, start: int, stop: int) -> tuple[int, Levels] | None:
    offset = 0
    for depth, (_, stride) in enumerate(levels):
        inner = math.prod(extent for extent, _ in levels[depth + 1 :])
        first = start // inner
        if start % inner == 0 and stop % inner == 0:
            return offset + first * stride, (((stop - start) // inner, stride), *levels[depth + 1 :])
        if (stop - 1) // inner != first:
            return None
        offset, start, stop = offset + first * stride, start - first * inner, stop - first * inner
    return offset, ()


def cut(view: View, start: int, stop: int) -> View | None:
    """The elements from `start` to `stop`, if they form a view."""
    found = _cut_levels(view.levels, start, stop)
    return None if found is None else View(view.buffer, view.offset + found[0], merged(found[1]))


def span(view: View) -> tuple[int, int]:
    """The lowest offset, and one past the highest."""
    reaches = [(extent - 1) * stride for extent, stride in view.levels]
    return view.offset + sum(min(n, 0) for n in reaches), view.offset + sum(max(n, 0) for n in reaches) + 1


def rises(view: View) -> bool:
    """Whether each element lies beyond the one before it."""
    tails = [View(None, 0, view.levels[depth + 1 :]) for depth in range(len(view.levels))]
    return all(stride >= span(tail)[1] for (_, stride), tail in zip(view.levels, tails))


def count_below(view: View, offset: int) -> int:
    """How many elements of a rising view lie before `offset`."""
    count, rest, inner = 0, offset - view.offset, view.size
    for extent, stride in view.levels:
        inner //= extent
        if rest <= 0 or rest // stride >= extent:
            return count + (extent * inner if rest > 0 else 0)
        count, rest = count + rest // stride * inner, rest % stride
    return count + (rest > 0)


def _cut_views(kernel: Cuttable, start: int, stop: int) -> dict[View, View] | None:
    ranges = dict.fromkeys((kernel.out, *map(view_of, loads(kernel.term))), (start, stop))
    if isinstance(kernel, Loops):
        depth = math.prod(kernel.inner_shape)
        ranges.update(
            {view_of(leaf): (start * depth, stop * depth) for leaf in loads(kernel.inner)} if kernel.inner else {}
        )
        shape = kernel.shape
    else:
        if start % kernel.columns or stop % kernel.columns:
            return None
        first, last = start // kernel.columns, stop // kernel.columns
        each = kernel.b.size // kernel.batch
        ranges[kernel.a] = first * kernel.depth, last * kernel.depth
        ranges[kernel.b] = first // kernel.rows * each, -(-last // kernel.rows) * each
        shape = kernel.batch, kernel.rows, kernel.columns
    if _cut_levels(tuple((extent, 0) for extent in shape), start, stop) is None:
        return None
    views = {view: piece for view, bounds in ranges.items() if (piece := cut(view, *bounds)) is not None}
    return views if len(views) == len(ranges) else None


def covering(kernel: Cuttable, start: int, stop: int) -> dict[View, View] | None:
    """The kernel's views, cut to the smallest range of points that can be had around the one given."""
    points = kernel.out.size
    grains = {1, *([kernel.columns] if isinstance(kernel, Product) else [])}
    for view in (kernel.out, *kernel.reads()):
        sizes = (math.prod(extent for extent, _ in view.levels[depth:]) for depth in range(len(view.levels)))
        grains.update(size * points // view.size for size in sizes if size * points % view.size == 0)
    for grain in sorted(grain for grain in grains if points % grain == 0):
        if views := _cut_views(kernel, start // grain * grain, -(-stop // grain) * grain):
            return views
    return None


def piece(kernel: Cuttable, views: Mapping[View, View], retile: Callable[[Product], Product]) -> Cuttable:
    """The kernel on other views, which are a cut of its own."""

    def moved(term: Term) -> Term:
        copies: dict[Term, Term] = {}
        for part in walk(term):
            copies[part] = replace(
                part, args=tuple(map(copies.__getitem__, part.args)), view=part.view and views[part.view]
            )
        return copies[term]

    out = views[kernel.out]
    if isinstance(kernel, Loops):
        _, levels = _cut_levels(tuple((extent, 0) for extent in kernel.shape), 0, out.size) or (0, ())
        shape = [extent for extent, _ in levels if extent != 1]
        return replace(
            kernel, out=out, term=moved(kernel.term), shape=shape, inner=kernel.inner and moved(kernel.inner)
        )
    rows = out.size // kernel.columns
    sizes = {"batch": -(-rows // kernel.rows), "rows": min(rows, kernel.rows)}
    return retile(replace(kernel, out=out, term=moved(kernel.term), a=views[kernel.a], b=views[kernel.b], **sizes))
