"""Rounds a layer's weights to bytes so that its results move least, on inputs like those that were seen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlet.compiler.passes.narrowing import HALF_SUM, half_of, half_sums

TOP = 127
_AT_ONCE = 32
_MOST_ALIKE = 0.8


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


def rounded(
    exact: np.ndarray, moments: Sequence[np.ndarray], rows: int, likeness: np.ndarray, is_small: bool
) -> np.ndarray:
    """[height, width, channels, columns] as bytes. `moments` has the mean products of the channels, block by block.

    `likeness` is the correlation of a place in the window with the next one down, and across. If it falls off as a
    power of the distance, the same method passes a place's errors on only to its neighbours.
    """
    levels, start = np.empty(exact.shape, np.int8), 0
    down, across = np.clip(likeness, 0, _MOST_ALIKE).tolist()
    for block in moments:
        part, shares = slice(start, start := start + len(block)), _shares(block, rows)
        lost = np.zeros((exact.shape[0] + 1, exact.shape[1] + 1, len(block), exact.shape[3]), np.float32)
        for y, x in np.ndindex(exact.shape[:2]):  # The place's own errors are one down and one across in `lost`.
            wanted = exact[y, x, part] + down * lost[y, x + 1] + across * (lost[y + 1, x] - down * lost[y, x])
            _round_block(np.array(wanted, np.float32, order="C"), shares, levels[y, x, part], is_small)
            lost[y + 1, x + 1] = wanted - levels[y, x, part]
    return levels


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
