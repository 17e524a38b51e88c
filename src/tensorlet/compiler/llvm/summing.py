"""Sums whose error does not grow with their length: short runs that each start from zero, added with compensation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tensorlet.compiler.ir.extents import Extent, ceil_div, is_static
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import KernelBuilder
from tensorlet.compiler.llvm.vectors import Vector

Box = Sequence[tuple[Int, Int]]
"""A start and a length on each axis."""
Terms = Callable[[Box, list[Vector]], list[Vector]]
"""Adds the terms in a box to some sums, one after another."""


def add_run(state: Sequence[Vector], sums: Sequence[Vector]) -> list[Vector]:
    """`state` has a total for each sum, and may go on with what rounding has added to each, as in Kahan's method."""
    if len(state) == len(sums):
        return [total + part for total, part in zip(state, sums)]
    totals, excesses = [], []
    for total, excess, part in zip(state, state[len(sums) :], sums):
        totals.append(total + (part - excess))
        excess = (totals[-1] - total) - (part - excess)
        excesses.append((abs(excess) < math.inf).choose(excess, 0))  # or an infinite total would become NaN
    return totals + excesses


def in_runs(
    b: KernelBuilder, shape: Sequence[Extent], zeros: list[Vector], terms: Terms, run: int, plain: int, unit: int = 1
) -> list[Vector]:
    """The sums over a shape, in runs of at most `run` additions. Up to `plain` runs are added without compensation.

    One addition to each sum takes in `unit` places of the last axis.
    """
    whole = [(0, b.number(extent)) for extent in shape]
    steps = [*shape[:-1], ceil_div(shape[-1], unit)]
    cut, inside = len(shape) - 1, 1
    while is_static(steps[cut]) and inside * steps[cut] <= run:
        if cut == 0:
            return terms(whole, zeros)
        cut, inside = cut - 1, inside * steps[cut]
    extent, length = whole[cut][1], run // inside
    if isinstance(extent, int):
        length = ceil_div(steps[cut], ceil_div(steps[cut], length))
        length = next((n for n in range(length, length // 2, -1) if steps[cut] % n == 0), run // inside)
    runs = math.prod(steps[:cut]) * ceil_div(steps[cut], length)
    length *= unit if cut == len(shape) - 1 else 1

    def over(outer: Box, state: list[Vector]) -> list[Vector]:
        def one(start: Int, count: Int, state: list[Vector]) -> list[Vector]:
            return add_run(state, terms([*outer, (start, count), *whole[cut + 1 :]], zeros))

        if len(outer) < cut:
            return b.fold(*whole[len(outer)], 1, state, lambda index, state: over([*outer, (index, 1)], state))
        if not isinstance(extent, int):
            return b.fold(0, extent, length, state, lambda at, state: one(at, b.smaller(extent - at, length), state))
        rest = extent % length
        state = b.fold(0, extent - rest, length, state, lambda at, state: one(at, length, state))
        return one(extent - rest, rest, state) if rest else state

    if is_static(runs):
        return over([], zeros if runs <= plain else zeros * 2)[: len(zeros)]
    is_long = b.index(b.op(f"zext i1 {b.compare('sgt', b.number(math.prod(steps)), run)} to i64"))
    short = b.fold(is_long, 1, 1, zeros, lambda *_: terms(whole, zeros))
    return b.fold(0, is_long, 1, short, lambda *_: over([], zeros * 2)[: len(zeros)])
