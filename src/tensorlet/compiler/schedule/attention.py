"""Lowers an `attend` value: the product of values with the softmax of scores, which may be scaled afterwards."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tensorlet.compiler.ir.extents import Extent, nominal, same
from tensorlet.compiler.ir.values import Value
from tensorlet.compiler.passes.attention import suits
from tensorlet.compiler.schedule import layout
from tensorlet.compiler.schedule.layout import View, must
from tensorlet.compiler.schedule.lowering import Lowering, load
from tensorlet.compiler.schedule.terms import Attention, Term, loads, view_of

_MANY_QUERIES = 192
_SPARE = 64
"""The kernel reads whole vectors of rows, so up to this many past the last."""


def _is_even(view: View | None, shape: Sequence[Extent]) -> bool:
    """Whether, as [batch, rows, columns], its rows are evenly spaced and so are its columns."""
    axes = None if view is None else layout.split(view.levels, shape)
    return axes is not None and all(len(axis) <= 1 for axis in axes[1:])


def _evened(lowering: Lowering, term: Term, shape: Sequence[Extent]) -> Term:
    for leaf in reversed(loads(term)):
        if not all(_is_even(view_of(part), shape) for part in loads(leaf)):
            lowering.copied(leaf, math.prod(shape))
    return term


def _with_rows_adjacent(lowering: Lowering, term: Term, shape: Sequence[Extent]) -> Term:
    """Masks and biases that differ between rows are transposed, once for all the heads that share them."""
    for leaf in reversed(loads(term)):
        if leaf.primitive == "lookup" and any(leaf is part for part in loads(term)):
            lowering.copied(leaf, math.prod(shape))
    for leaf in loads(_evened(lowering, term, shape)):
        view = view_of(leaf)
        batches, rows, columns = must(layout.split(view.levels, shape))
        if view.buffer is None or same(layout.footprint(rows), 1):
            continue
        order = [*batches, *columns, *rows]
        size = layout.footprint(order)
        copy = lowering.temporary(leaf.dtype, size + _SPARE)
        source = View(view.buffer, view.offset, layout.merged([level for level in order if not same(level[1], 0)]))
        lowering.loops(replace(copy, levels=layout.merged([(size, 1)])), load(source, leaf.dtype), size)
        *outer, inner = [
            (n, 0 if same(step, 0) else layout.footprint(order[at + 1 :])) for at, (n, step) in enumerate(order)
        ]
        leaf.view = replace(copy, levels=layout.merged([*outer[: len(batches)], inner, *outer[len(batches) :]]))
    return term


def _matrices(lowering: Lowering, operand: Value, product: Value, is_walked_down: bool = False) -> View:
    """Rows that are far apart evict each other from the caches. That is worth a copy if many queries walk down them."""
    batch, own = product.shape[:-2], operand.shape[-2:]
    view, shape = layout.spread(lowering.memory(operand), operand.shape, (*batch, *own)), (math.prod(batch), *own)
    if view is not None and _is_even(view, shape):
        apart = sum(nominal(step) for _, step in must(layout.split(view.levels, shape))[1])
        enough = _MANY_QUERIES // 4 if apart % 512 == 0 else _MANY_QUERIES
        if not is_walked_down or apart <= nominal(own[1]) or nominal(product.shape[-2]) < enough:
            return view
    return must(layout.spread(lowering.dense(operand), operand.shape, (*batch, *own)))


def lower_attention(lowering: Lowering, out: View, term: Term, anchor: Value) -> None:
    scores, values, *factors = anchor.operands
    counted = factors.pop() if factors and factors[-1].dtype.kind == "i" else None
    batch, (rows, length), width = math.prod(anchor.shape[:-2]), scores.shape[-2:], anchor.shape[-1]
    score, product = lowering.term(scores)
    if product is not None and not suits(product, scores):
        score, product = load(lowering.dense(scores), scores.dtype), None
    factor = _with_rows_adjacent(lowering, lowering.term(factors[0])[0], (batch, rows, length)) if factors else None
    queries, keys = (_matrices(lowering, x, product) for x in product.operands) if product else (None, None)
    target = out if _is_even(out, (batch, rows, width)) else lowering.temporary(term.dtype, anchor.size)
    terms = (
        _evened(lowering, term, (batch, rows, width)),
        _with_rows_adjacent(lowering, score, (batch, rows, length)),
        factor,
    )
    views = queries, keys, _matrices(lowering, values, anchor, True)
    counts = lowering.memory(counted) if counted else None
    counts = lowering.dense(counted) if counted and not _is_even(counts, (batch, rows, 1)) else counts
    depth = product.operands[0].shape[-1] if product else 0
    lowering.emit(Attention(target, *terms, *views, batch, rows, length, depth, width, counts))
    if target is not out:
        lowering.loops(out, load(target, term.dtype), anchor.size)
