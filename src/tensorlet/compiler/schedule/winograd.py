"""Winograd's algorithm for 3x3 convolutions: its matrices, when it pays, and its transformed filters.

An m x m tile of outputs takes (m + 2)^2 multiplications for each pair of channels, instead of 9 m^2.

Its rounding errors are relative to the whole tile of inputs. So a tile in which some output's window is much weaker
than the rest, or which is not finite, is computed directly. Windows of zeros, and tiles with a NaN in each window, need
no such help.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler.ir.extents import Extent, ceil_div, is_static, nominal, same
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.compiler.ir.values import Value, in_order
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import tiling, weights
from tensorlet.core.arrays import Array, Arrays
from tensorlet.core.sizes import is_measured

_POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 0.5), 4: (0, 0.625, -0.625, 1.5, -1.5)}
"""Where the polynomials are evaluated, besides infinity. These keep the error near that of a direct sum."""
_MIN_CHANNELS = 16
_COARSE = 256
"""Weights that are all whole multiples of one over this give exact sums of small integers, if used as they are."""


class Choice(NamedTuple):
    size: int
    """The side of a tile of outputs."""
    tile: tuple[int, int]
    """The register tile of the products: tiles of outputs, and vectors of channels."""
    block: int
    """How many tiles a task transforms at once; a multiple of the register tile's."""
    groups: int
    """Among how many tasks a block's output channels are divided."""


@cache
def matrices(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms of the input, the filter and the output, by Toom-Cook interpolation."""
    points = _POINTS[size]

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(np.array(points, float), count, increasing=True), np.eye(count)[-1]])

    others = [[other for other in points if other != point] for point in points]
    data = np.array([*([*np.poly(roots)[::-1], 0] for roots in others), np.poly(points)[::-1]])
    scales = [math.prod(point - other for other in roots) for point, roots in zip(points, others)]
    return data, powers(3) / np.array([*scales, 1])[:, None], powers(size).T


def choose(
    machine: Machine, shape: tuple[Extent, ...], channels: int, outputs: int, fixed: bool, gain: float = 1.25
) -> Choice | None:
    """The fastest form for a result of `shape` [batch, height, width], if any is `gain` times as fast as a direct one.

    Filters that are not `fixed` are transformed on every call, into whole panels.
    """
    if min(channels, outputs) < _MIN_CHANNELS:
        return None
    lanes, threads = machine.lanes(4), machine.threads
    batch, height, width = map(nominal, shape)
    vectors, depth = ceil_div(outputs, lanes), ceil_div(channels, lanes)

    def cycles(choice: Choice) -> float:
        size, (rows, columns), block, groups = choice
        points, panels = (size + 2) ** 2, ceil_div(vectors, columns)
        blocks, each = ceil_div(batch * ceil_div(height, size) * ceil_div(width, size), block), ceil_div(panels, groups)
        products = (
            each
            * points
            * block
            // rows
            * (channels * tiling.step_cycles(machine, rows, columns) + rows * columns + 20)
        )
        filters, working = (
            4 * each * points * channels * columns * lanes,
            4 * points * block * (channels + columns * lanes),
        )
        rounds = ceil_div(blocks * groups, threads)
        resident = filters + working < 0.7 * machine.l2_bytes
        traffic = filters / (rounds if resident else 1) + max(0, working - 0.45 * machine.l2_bytes) * (each + 1)
        moving = traffic / tiling.MEMORY_BYTES_PER_CYCLE
        transforming = 0 if fixed else 8 * points * channels * outputs / tiling.MEMORY_BYTES_PER_CYCLE / threads
        return transforming + rounds * (
            max(products, moving) + 0.25 * min(products, moving) + block * points * 4 * (depth + each * columns)
        )

    choices = []
    for size in (size for size in _POINTS if size <= min(height, width)):
        tiles = batch * ceil_div(height, size) * ceil_div(width, size)
        for rows, columns in tiling.register_tiles(machine, tiles, min(vectors, 4)):
            most = min(ceil_div(tiles, rows), 64 // rows + 1)
            if 2 * rows * columns >= min(machine.registers - 6, tiles) and (fixed or outputs % (columns * lanes) == 0):
                panels = ceil_div(vectors, columns)
                splits = {1, min(panels, threads), min(panels, ceil_div(threads, 4))}
                choices += [
                    Choice(size, (rows, columns), rows * n, groups) for n in range(1, most + 1) for groups in splits
                ]
    best = min(choices, key=cycles, default=None)
    direct = (
        max(batch * height * width * vectors * 0.55, 4 * outputs / tiling.MEMORY_BYTES_PER_CYCLE)
        * 9
        * channels
        / threads
    )
    return best if best is not None and gain * cycles(best) < direct else None


def suits(conv: Value) -> bool:
    x, filters = conv.operands
    is_plain = conv.params["strides"] == conv.params["dilations"] == (1, 1) and x.dtype == np.float32
    is_known = not is_measured(*conv.extents) and is_static(*filters.shape)
    return is_plain and is_known and same(filters.shape[:3], (3, 3, x.shape[-1]))


def mark_convolutions(xp: Tracer, machine: Machine) -> None:
    """Gives each convolution that suits the algorithm its `choice`, and its `channel_weights` as a third operand."""
    chosen: dict[Any, Choice | None] = {}
    for value in (value for value in in_order(xp.top) if value.primitive == "conv"):
        x, filters = value.operands
        if not suits(value):
            continue
        problem = tuple(map(nominal, value.shape[:3])), filters.shape[2], filters.shape[3], filters.primitive == "const"
        if problem not in chosen:
            chosen[problem] = choose(machine, *problem)
        if (choice := chosen[problem]) is None or min(value.shape[1:3]) < choice.size:
            continue
        xp.origin = value.origin
        with xp.inside(value.scope):
            found = channel_weights(xp, xp.wrap(filters))
        if not isinstance(found, np.ndarray) or np.isfinite(found).all():
            value.operands, value.params["choice"] = (x, filters, xp.value(found)), choice


def channel_weights(xp: Arrays, filters: Array) -> Array:
    """How much the square of an input counts, in each channel. NaN if the filters need direct sums throughout."""
    scaled = filters * _COARSE
    kinds = xp.where(scaled == xp.rint(scaled), xp.cast(filters != 0, np.float32), 2)
    needs_exactness = xp.reduce("max", xp.reduce("max", kinds, [0, 1, 2]) == 1)
    return xp.where(needs_exactness, math.nan, xp.reduce("max", filters * filters, [0, 1, 3]))


def filter_transform(size: int) -> np.ndarray:
    """[points, 9]: both sides' transforms at once."""
    return np.kron(matrices(size)[1], matrices(size)[1])


def pack_filters(filters: np.ndarray, size: int, width: int) -> np.ndarray:
    """[3, 3, channels, outputs] transformed, as [panels, points, channels, width]."""
    both = filter_transform(size)
    channels = filters.shape[2]
    panels = weights.pack(filters.reshape(1, 9 * channels, -1), width)[0]
    result = weights.aligned((len(panels), len(both), channels, width), filters.dtype)
    for source, target in zip(panels.reshape(-1, 9, channels * width), result.reshape(-1, len(both), channels * width)):
        for start in range(0, channels * width, 512):  # in pieces too small for BLAS to start its threads on
            target[:, start : start + 512] = both @ source[:, start : start + 512]
    return result
