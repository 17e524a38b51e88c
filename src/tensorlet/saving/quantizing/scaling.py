"""What calibration sees of a layer's input, and the ways to turn that input into small integers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensorlet.saving.quantizing.rounding import TOP

TINY = np.float32(1e-30)
_BLOCK = 1024
"""Rounding errors are passed on only within blocks of this many channels."""
_MOST_ROWS = 2048
"""Of one call, for the products of channels."""
_DEVIATIONS = 4
_UNEVEN = 64
"""No channel is taken to be more than this many times smaller than the largest."""


class Seen:
    def __init__(self, channels: int, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.low, self.high = np.full(channels, np.inf, np.float32), np.full(channels, -np.inf, np.float32)
        self.count, self.sample = 0, np.zeros((0, channels), np.float32)
        self._blocks = [slice(start, start + _BLOCK) for start in range(0, channels, _BLOCK)]
        self._origin, self._sums = np.zeros(channels, np.float32), np.zeros(channels)
        self._products = [np.zeros((len(self.low[block]),) * 2) for block in self._blocks]

    def add(self, rows: np.ndarray, sampled: int) -> None:
        self.low, self.high = np.minimum(self.low, rows.min(0)), np.maximum(self.high, rows.max(0))
        rows = rows[np.random.default_rng(self.count).permutation(len(rows))[:_MOST_ROWS]]
        self.sample = np.concatenate([self.sample, rows[:sampled]])
        if not self.count:
            self._origin = rows.mean(0)
        moved = (rows - self._origin).astype(np.float64)
        self.count, self._sums = self.count + len(rows), self._sums + moved.sum(0)
        for total, block in zip(self._products, self._blocks):
            total += moved[:, block].T @ moved[:, block]

    @property
    def mean(self) -> np.ndarray:
        return self._origin + self._sums / self.count

    def reach(self) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's likely ends. A few rows understate them, so they go some deviations out, as others did."""
        squares = np.concatenate([np.diag(total) for total in self._products]) / self.count
        margin = _DEVIATIONS * np.sqrt(np.maximum(squares - np.square(self._sums / self.count), 0))
        low, high = np.clip([self.mean - margin, self.mean + margin], self.low.min(), self.high.max())
        return np.minimum(low, self.low), np.maximum(high, self.high)

    def moments(self, steps: np.ndarray, centre: np.ndarray) -> Iterator[np.ndarray]:
        """The mean products of the channels, less `centre` and in units of `steps`."""
        for total, block in zip(self._products, self._blocks):
            moved, mean = self._sums[block] / self.count, self.mean[block] - centre[block]
            found = total / self.count - np.outer(moved, moved) + np.outer(mean, mean)
            yield found / np.outer(*[steps[block].astype(np.float64)] * 2)


@dataclass(eq=False)
class Scaling:
    """Each channel becomes `input / steps + zeros`, rounded. Each row may first be stretched to fill the range."""

    steps: np.ndarray
    zeros: np.ndarray
    centre: np.ndarray
    """The input that is to get its exact result, whatever rounding has done to the weights."""
    by_rows: bool = False
    widest: int = 0
    """For levels of up to 16 bits, the highest."""

    @property
    def ends(self) -> tuple[int, int]:
        return (-self.widest, self.widest) if self.widest else (-TOP, TOP) if self.by_rows else (0, 255)

    def kept(self, rows: np.ndarray) -> np.ndarray:
        """What the levels of `rows` stand for."""
        exact = rows / self.steps + self.zeros
        unit = np.maximum(np.abs(exact).max(1, keepdims=True), TINY) / self.ends[1] if self.by_rows else 1
        return (np.clip(np.rint(exact / unit), *self.ends) * unit - self.zeros) * self.steps


def _evened(sizes: np.ndarray, share: float) -> np.ndarray:
    """Between the largest size for all, and each channel's own."""
    largest = max(float(sizes.max()), 1e-20)
    return (largest * np.maximum(sizes / largest, 1 / _UNEVEN) ** share).astype(np.float32)


def for_padding(seen: Seen) -> Scaling:
    """Padding needs 0 to have the same level in all channels."""
    low, high = min(float(seen.low.min()), 0), max(float(seen.high.max()), 0)
    zero = min(math.ceil(255 * -low / max(high - low, 1e-20)), 254)
    steps = np.full_like(seen.low, max(high / (255 - zero), -low / max(zero, 1), 1e-20))
    return Scaling(steps, np.full_like(steps, zero), np.zeros_like(steps))


def fixed(seen: Seen, evening: float, kept: float) -> Scaling:
    """The range may cut off rare extremes."""
    lows, highs = seen.reach()
    low, high = min(float(lows.min()), 0), max(float(highs.max()), 0)
    spans = _evened(highs - (lows if low else 0), evening)
    starts = np.maximum(np.minimum((lows + highs - spans) / 2, high - spans), low)
    starts = seen.mean + (starts - seen.mean) * kept if low else starts
    steps = spans * np.float32(kept / 255)
    return Scaling(steps, np.rint(-starts / steps).astype(np.float32), seen.mean)


def by_rows(seen: Seen, evening: float, centre: np.ndarray) -> Scaling:
    steps = _evened(np.abs(seen.reach() - centre).max(0), evening)
    return Scaling(steps, (-centre / steps).astype(np.float32), centre, True)


def wide(seen: Seen, is_convolution: bool, widest: int) -> Scaling:
    """For a convolution it leaves room for inputs twice as large as any seen."""
    step = 2 * max(seen.high.max(), -seen.low.min(), 1e-20) / widest if is_convolution else 1
    zeros = np.zeros_like(seen.low)
    return Scaling(np.full_like(zeros, step), zeros, zeros, not is_convolution, widest)
