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
_ROOM = 20
"""Over the root of the number of rows seen, it is the share by which a detector's range is widened."""
_ONE_SIDED, _QUIET_SHARE = 4, 0.9
_UNEVEN = 64
"""No channel is taken to be more than this many times smaller than the largest."""


class Seen:
    def __init__(self, channels: int, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.low, self.high = np.full(channels, np.inf, np.float32), np.full(channels, -np.inf, np.float32)
        self.count, self.sample = 0, np.zeros((0, channels), np.float32)
        self.rows = 0
        """All that were seen. Only `count` of them are in the sums."""
        self._neighbours = np.zeros((2, 2))
        self._blocks = [slice(start, start + _BLOCK) for start in range(0, channels, _BLOCK)]
        self._origin, self._sums = np.zeros(channels, np.float32), np.zeros(channels)
        self._products = [np.zeros((len(self.low[block]),) * 2) for block in self._blocks]

    def add(self, rows: np.ndarray, sampled: int) -> None:
        self.low, self.high = np.minimum(self.low, rows.min(0)), np.maximum(self.high, rows.max(0))
        self.rows += len(rows)
        rows = rows[np.random.default_rng(self.count).permutation(len(rows))[:_MOST_ROWS]]
        self.sample = np.concatenate([self.sample, rows[:sampled]])
        if not self.count:
            self._origin = rows.mean(0)
        moved = (rows - self._origin).astype(np.float64)
        self.count, self._sums = self.count + len(rows), self._sums + moved.sum(0)
        for total, block in zip(self._products, self._blocks):
            total += moved[:, block].T @ moved[:, block]

    def add_picture(self, picture: np.ndarray) -> None:
        """It is [height, width, channels], and shows how alike neighbouring places are."""
        moved = picture - picture.mean((0, 1))
        self._neighbours += [[np.vdot(x[1:], x[:-1]), np.vdot(x, x)] for x in (moved, moved.swapaxes(0, 1))]

    @property
    def likeness(self) -> np.ndarray:
        """The correlation of a place with the next one down, and across."""
        return np.nan_to_num(self._neighbours[:, 0] / np.maximum(self._neighbours[:, 1], TINY))

    @property
    def is_one_sided(self) -> bool:
        """As after a ReLU or a GELU. A channel that these rows hardly stirred may then answer strongly to others."""
        return bool(-self.low.min() <= self.high.max() / _ONE_SIDED)

    @property
    def room(self) -> float:
        """How much larger than those seen other inputs may be. Where channels end alike, something limits them."""
        is_open = self.is_one_sided and np.count_nonzero(self.high == self.high.max()) == 1
        return 1 + min(_ROOM / math.sqrt(self.rows), 1) if is_open else 1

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
    low, high = min(float(seen.low.min()), 0) * seen.room, max(float(seen.high.max()), 0) * seen.room
    zero = min(math.ceil(255 * -low / max(high - low, 1e-20)), 254)
    steps = np.full_like(seen.low, max(high / (255 - zero), -low / max(zero, 1), 1e-20))
    return Scaling(steps, np.full_like(steps, zero), np.zeros_like(steps))


def fixed(seen: Seen, evening: float, kept: float) -> Scaling:
    """The range is `kept` times that of the inputs, so it may cut off rare extremes, or leave room."""
    lows, highs = seen.reach()
    low, high = min(float(lows.min()), 0), max(float(highs.max()), 0)
    spans = _evened(highs - (lows if low else 0), evening)
    starts = np.maximum(np.minimum((lows + highs - spans) / 2, high - spans), low)
    starts = seen.mean + (starts - seen.mean) * kept if low else starts
    steps = spans * np.float32(kept / 255)
    return Scaling(steps, np.rint(-starts / steps).astype(np.float32), seen.mean)


def by_rows(seen: Seen, evening: float, centre: np.ndarray) -> Scaling:
    """Of detectors, only the few loudest are evened out. The weights of a quiet one must not lose their detail."""
    sizes = np.abs(seen.reach() - centre).max(0)
    steps = _evened(np.maximum(sizes, np.quantile(sizes, _QUIET_SHARE)) if seen.is_one_sided else sizes, evening)
    return Scaling(steps, (-centre / steps).astype(np.float32), centre, True)


def wide(seen: Seen, is_convolution: bool, widest: int) -> Scaling:
    """For a convolution it leaves room for inputs twice as large as any seen."""
    step = 2 * max(seen.high.max(), -seen.low.min(), 1e-20) / widest if is_convolution else 1
    zeros = np.zeros_like(seen.low)
    return Scaling(np.full_like(zeros, step), zeros, zeros, not is_convolution, widest)
