"""When it pays for a product to skip the zeros of its left operand, and how it is then divided into tasks."""

from __future__ import annotations

import math

from tensorlet.compiler.ir.extents import Extent, ceil_div, is_static, nominal, same
from tensorlet.compiler.ir.values import MOVES, Value, literal
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule.layout import Levels

STEPS = 64
"""The length of a chunk of the depth, which has a bit for each step in one word."""
_FEWEST_ROWS, _MOST_ROWS = 12, 128
_MANY_OPEN_ROWS = 1000
"""An open batch alone is nominally less, and may be a few rows. A batch of images or sequences is more."""
_MOST_PANELS = 8
_WORTH = 0.86
"""The share of the time of dense products, at their peak, that skipping must come under."""
_FETCH_ROWS, _SEARCH_PANELS = 6, 0.15
"""Fetching a panel takes as long as so many rows' work, and finding a row's zeros as long as so many panels'."""


def density(value: Value, reach: int = 8) -> float:
    """A guess at the share of elements that are not zero, from at most `reach` primitives back."""
    name, operands = value.primitive, value.operands
    numbers = [number for number in map(literal, operands) if number is not None]
    if name == "max" and numbers == [0]:
        return 0.5
    if not reach:
        return 1
    if name in MOVES or (name == "pad" and numbers == [0]):
        return density(operands[0], reach - 1)
    if name == "min" and numbers and numbers[0] > 0:
        return min(density(operand, reach - 1) for operand in operands)
    if name == "concat":
        return sum(density(part, reach // 2) * nominal(part.size) for part in operands) / max(1, nominal(value.size))
    if name == "reduce" and value.params["kind"] == "max" and nominal(operands[0].size) <= 4 * nominal(value.size):
        return density(operands[0], reach - 1)  # neighbours are much alike, but a larger pool leaves few zeros
    return 1


def _suits_rows(machine: Machine, rows: Extent, weight_bytes: int) -> bool:
    """One row gains by reading fewer weights. A few need nearly all between them, and tiles stream those better."""
    if not is_static(rows):
        return nominal(rows) >= _MANY_OPEN_ROWS or weight_bytes <= 16 * machine.l2_bytes
    return nominal(rows) >= _FEWEST_ROWS or (rows == 1 and weight_bytes >= 4 * machine.l1_bytes)


def choose_vectors(machine: Machine, left: Value, depth: Levels, rows: Extent, columns: int) -> int | None:
    """The vectors in a panel, if skipping zeros is likely to be faster than register tiles."""
    if machine.isa != "avx2" or not depth or not same(depth[-1][1], 1) or not is_static(run := depth[-1][0]):
        return None
    if run < STEPS // 2 or not _suits_rows(machine, rows, 4 * columns * math.prod(extent for extent, _ in depth)):
        return None
    needed, chunks, taken = ceil_div(columns, machine.lanes(4)), ceil_div(run, STEPS), run * density(left)

    def cycles(vectors: int) -> float:
        """For one row: two loads start in a cycle, and a chunk's sums come from the second-level cache."""
        return ceil_div(needed, vectors) * (taken * (vectors + 1) / 2 + chunks * 5 * vectors) + chunks * STEPS / 4

    best = min((8, 10, 12), key=lambda vectors: cycles(vectors) * (100 + vectors))  # wider ones crowd the cache
    if max(1, nominal(rows) // _FEWEST_ROWS) * ceil_div(needed, best) < machine.threads // 2:  # tiles are finer tasks
        return None
    return best if cycles(best) < _WORTH * run * needed / 2 else None


def task_size(machine: Machine, batch: Extent, rows: Extent, panels: int, width: int) -> tuple[int, int]:
    """The most rows and panels of a task. Open rows may be few, so their panels alone should fill the threads."""
    count, threads = nominal(rows) if is_static(rows) else _MOST_ROWS, machine.threads
    fewest = ceil_div(count, _MOST_ROWS)
    blocks = range(fewest, min(2 * (fewest + threads), count // _FEWEST_ROWS) + 1) if is_static(rows) else ()

    def time(size: tuple[int, int]) -> float:
        block, group = size
        tasks = nominal(batch) * ceil_div(count, block) * ceil_div(panels, group)
        turns = ceil_div(tasks, threads) + 0.1 * (threads > 1)  # small tasks end closer together
        return turns * (block * (group + _SEARCH_PANELS) + _FETCH_ROWS * group)

    heights = dict.fromkeys(ceil_div(count, n) for n in (fewest, *blocks))
    sizes = [(block, group) for block in heights for group in range(1, min(panels, _MOST_PANELS) + 1)]
    most_sums = machine.l2_bytes // 3 // (4 * width)
    return min(((block, group) for block, group in sizes if group == 1 or block * group <= most_sums), key=time)
