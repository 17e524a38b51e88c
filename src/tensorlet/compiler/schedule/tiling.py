"""The cost model that picks register tiles and cache blocks for matrix products."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tensorlet.compiler.ir.extents import Extent, ceil_div, is_static, nominal, quotient, same
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule.layout import Levels, split

_LATENCY = 4
"""Cycles from one multiply-add to the next on a register; two start in each cycle, as do two loads."""
_L2_BYTES_PER_CYCLE = 24
MEMORY_BYTES_PER_CYCLE = 4
"""What one core gets from beyond its second-level cache."""
ROW_POINTERS = 8
"""How many rows can each have a general register."""


def in_line(levels: Levels, rows: int) -> bool:
    """Whether the rows of every tile are evenly spaced."""
    return len(levels) <= 1 or (is_static(levels[-1][0]) and levels[-1][0] % rows == 0)


def register_tiles(machine: Machine, rows: int, vectors: int, words: int = 1) -> list[tuple[int, int]]:
    """The tiles, up to the size given, that leave registers for so many `words` of their operands."""
    return [
        (height, width)
        for height in range(1, min(rows, 16) + 1)
        for width in range(1, min(vectors, 8) + 1)
        if height * width + words * (width + 1 if height > 1 else 2) + (machine.isa == "baseline") <= machine.registers
    ]


def step_cycles(machine: Machine, height: int, width: int, latency: int = _LATENCY) -> float:
    """The time for a tile to take in one step of the depth."""
    products, loads = height * width, height + width
    limits = (
        products / 2,
        loads / 2,
        latency,
        (products + loads + 2) / 4,
        width * machine.vector_bytes / _L2_BYTES_PER_CYCLE,
    )
    return max(limits) + 0.1 * loads + 0.5 * (width < 3 and machine.registers > 16)  # as measured, over the limits


def choose_tile(
    machine: Machine,
    itemsize: int,
    rows: Levels,
    shape: Sequence[Extent],
    depth: Extent,
    factors: Mapping[int, float] | None,
    left: np.dtype | None = None,
) -> tuple[int, int]:
    """The rows and vectors of columns to hold in registers, for a result of `shape` [batch, rows, columns].

    `rows` lays out the left operand's rows, and `left` is its type.
    `factors`, if given, has the widths allowed, with a factor on the cost of each.
    """
    batch, count, columns = shape
    size = itemsize if left is None else left.itemsize
    words = 2 if size == 1 and machine.sums_bytes_in_halves else 1
    adds_apart = words > 1 or (left is not None and left == np.int16)
    if adds_apart:  # products need registers until they are added
        machine = replace(machine, registers=machine.registers - words)
    lanes = machine.lanes(itemsize)
    m, n, k = nominal(count), ceil_div(nominal(columns), lanes), nominal(depth) * size // itemsize
    stride = rows[-1][1] if rows else 1
    sets = max(1, 4096 // (stride * size & -stride * size or 64)) if is_static(stride) else 64

    def cycles(tile: tuple[int, int]) -> float:
        height, width = tile
        products, step = height * width, step_cycles(machine, height, width, 1 if adds_apart else _LATENCY)
        even = is_static(count, stride) and in_line(rows, height)
        if not even and height > ROW_POINTERS:
            step += (height - ROW_POINTERS) / 2
        if ceil_div(height, sets) > 7:  # the rows would evict each other from the first-level cache
            step *= 1.5
        tiles = nominal(batch) * ceil_div(n, width) * (ceil_div(m, height) if is_static(count) else m / height + 0.5)
        share = ceil_div(int(tiles), machine.threads) if tiles < 8 * machine.threads else tiles / machine.threads
        return share * (k * step + 2 * products + 30 + (0 if even else 6 * height))

    tiles = [tile for tile in register_tiles(machine, m, n, words) if factors is None or tile[1] in factors]
    return min(tiles, key=lambda tile: cycles(tile) * (factors[tile[1]] if factors else 1))


def tiles_per_block(machine: Machine, tile_bytes: int, panel_bytes: int, tiles: Extent, panels: int, batch: int) -> int:
    """How many tiles of rows meet one panel of columns before the next panel's turn. A block and a panel are a task.

    With one, threads divide the rows and each reads all the weights. With more, the weights stream past the rows.
    """
    count, fit = nominal(tiles), max(1, machine.l2_bytes * 2 // 5 // tile_bytes)
    if panel_bytes * panels <= min(machine.l2_bytes // 3, max(machine.l1_bytes, 2 * count * tile_bytes)):
        return 1
    if not is_static(tiles) and batch * panels >= machine.threads:
        return fit

    def turns(block: int) -> float:
        """In tiles' time, of which fetching a panel takes about four."""
        return ceil_div(batch * panels * ceil_div(count, block), machine.threads) * (max(block, 4) + 1)

    fewest = ceil_div(count, fit)
    return min((ceil_div(count, blocks) for blocks in range(fewest, fewest + machine.threads)), key=turns)


def shallow_steps(machine: Machine, depth: Levels, width_bytes: int) -> int | None:
    """For a transposed left operand, as in a weight's gradient: how much of a long depth to take at a time.

    Each step of the depth is then another cache line, which the following tiles need too, so a block's tiles all
    take a few steps before any takes more. That much of the right operand stays in the first-level cache.
    """
    total, most = math.prod(extent for extent, _ in depth), machine.l1_bytes * 3 // 4 // max(width_bytes, 128)
    if not depth or same(depth[-1][1], 1) or nominal(total) <= 2 * most:
        return None
    for steps in range(most, most // 4, -1):
        if (chunks := quotient(total, steps)) is not None and split(depth, (chunks, steps)):
            return steps
    return None


def tiles_per_deep_block(machine: Machine, tile_bytes: int, tiles: int, others: int) -> int:
    """How many tiles' sums to keep between such steps. `others` counts the panels of all batches."""
    fewest = ceil_div(tiles, max(1, machine.l2_bytes // 16 // tile_bytes))
    sizes = [ceil_div(tiles, blocks) for blocks in range(fewest, fewest + machine.threads + 1)]
    return min(sizes, key=lambda size: ceil_div(others * ceil_div(tiles, size), machine.threads) * (size + 2))


def depth_chunks(machine: Machine, panel_bytes: int, extent: int) -> int:
    """Into how many equal parts to cut a depth's outermost level, so that two parts of a panel fit in the cache."""
    enough = ceil_div(panel_bytes, machine.l2_bytes // 6)
    return next((count for count in range(enough, 4 * enough) if extent % count == 0), extent if extent < enough else 1)
