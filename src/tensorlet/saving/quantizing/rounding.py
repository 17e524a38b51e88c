"""Rounds a layer's weights to bytes so that its results move least, on inputs like those that were seen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlet.compiler.passes.narrowing import HALF_SUM, half_of, half_sums

TOP = 127
_AT_ONCE = 32


def scales_for(matrices: np.ndarray, is_small: bool) -> np.ndarray:
    """A step for each column of [taps, channels, columns]. Small levels keep their products' 16-bit sums exact."""
    scales = np.abs(matrices).max((0, 1)) / np.float32(TOP)
    if is_small:
        scales = np.maximum(scales, half_sums(matrices) / np.float32(HALF_SUM))
    return np.where(scales > 1e-32, scales, np.float32(1))


def _shares(moments: np.ndarray, rows: int) -> np.ndarray:
    """Row by row, how much of a channel's rounding error each later channel takes on.

    This is the method of GPTQ (Frantar and others, 2022). The fewer rows were seen, the less is made of them.
    """
    size = len(moments)
    damping = (0.05 + size / rows) * np.median(np.diag(moments)) + 1e-4 * np.trace(moments) / size
    upper = np.linalg.cholesky(np.linalg.inv(moments + (damping or 1) * np.eye(size)), upper=True)
    return (upper / np.diag(upper)[:, None]).astype(np.float32)


def rounded(exact: np.ndarray, moments: Sequence[np.ndarray], rows: int, is_small: bool) -> np.ndarray:
    """[taps, channels, columns] as bytes. `moments` has the mean products of the channels, block by block."""
    taps, channels, columns = exact.shape
    left = np.array(exact.swapaxes(0, 1), np.float32, order="C").reshape(channels, -1)
    levels, start = np.empty(left.shape, np.int8), 0
    for block in moments:
        part = slice(start, start := start + len(block))
        _round_block(left[part], _shares(block, rows), levels[part], is_small)
    return levels.reshape(channels, taps, columns).swapaxes(0, 1)


def _round_block(left: np.ndarray, shares: np.ndarray, levels: np.ndarray, is_small: bool) -> None:
    """Each row of `left` is replaced by its error."""
    for first in range(0, len(left), _AT_ONCE):
        left[first : first + _AT_ONCE] -= shares[:first, first : first + _AT_ONCE].T @ left[:first]
        for row in range(first, min(first + _AT_ONCE, len(left))):
            left[row] -= shares[first:row, row] @ left[first:row]
            low, high = -TOP, TOP
            if is_small:
                others = levels[[other for other in range(row - row % 8, row) if half_of(other) == half_of(row)]]
                low = np.maximum(low, -HALF_SUM - np.minimum(others, 0).sum(0, np.float32))
                high = np.minimum(high, HALF_SUM - np.maximum(others, 0).sum(0, np.float32))
            levels[row] = np.clip(np.rint(left[row]), low, high)
            left[row] -= levels[row]
