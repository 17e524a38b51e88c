"""The cost model that picks register tiles and cache blocks for matrix products."""

from __future__ import annotations

from tensorlet.compiler.extents import Extent, is_static, nominal
from tensorlet.compiler.layout import Levels
from tensorlet.compiler.machine import Machine

_LATENCY = 4
"""Cycles from one multiply-add to the next on the same register; two start in each cycle, as do two loads."""
_L2_BYTES_PER_CYCLE = 24
_ROW_POINTERS = 8
"""How many rows can each have a general register."""


def _up(a: int, b: int) -> int:
    return -(-a // b)


def in_line(levels: Levels, rows: int) -> bool:
    """Whether the rows of every tile are evenly spaced."""
    return len(levels) <= 1 or (is_static(levels[-1][0]) and levels[-1][0] % rows == 0)


def choose_tile(
    machine: Machine, itemsize: int, batch: Extent, rows: Levels, count: Extent, columns: Extent, depth: Extent
) -> tuple[int, int]:
    """The rows and vectors of columns to hold in registers. `rows` lays out the `count` rows of the left operand."""
    lanes = machine.lanes(itemsize)
    m, n, k = nominal(count), _up(nominal(columns), lanes), nominal(depth)
    stride = rows[-1][1] if rows else 1
    sets = max(1, 4096 // (stride * itemsize & -stride * itemsize or 64)) if is_static(stride) else 64

    def cycles(tile: tuple[int, int]) -> float:
        height, width = tile
        products, loads = height * width, height + width
        step = max(products / 2, loads / 2, _LATENCY, (products + loads + 2) / 4)
        step = max(step, width * machine.vector_bytes / _L2_BYTES_PER_CYCLE) + 0.05 * height + 0.25 * width
        even = is_static(count, stride) and in_line(rows, height)
        if not even and height > _ROW_POINTERS:
            step += (height - _ROW_POINTERS) / 2
        if _up(height, sets) > 7:  # the rows would evict each other from the first-level cache
            step *= 1.5
        tiles = nominal(batch) * _up(n, width) * (_up(m, height) if is_static(count) else m / height + 0.5)
        share = _up(int(tiles), machine.threads) if tiles < 8 * machine.threads else tiles / machine.threads
        return share * (k * step + 2 * products + 30 + (0 if even else 6 * height))

    tiles = [
        (height, width)
        for height in range(1, min(m, 16) + 1)
        for width in range(1, min(n, 8) + 1)
        if height * width + (width + 1 if height > 1 else 2) + (machine.isa == "baseline") <= machine.registers
    ]
    return min(tiles, key=cycles)


def tiles_per_block(machine: Machine, tile_bytes: int, weight_bytes: int, tiles: int) -> int:
    """How many tiles of rows meet one panel of columns before the next panel's turn."""
    if weight_bytes <= machine.l2_bytes // 3:
        return 1
    blocks = _up(tiles * tile_bytes, machine.l2_bytes // 2)
    return _up(tiles, blocks)
