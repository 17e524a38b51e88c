"""TensorFlow's random stream, Philox 4x32-10, and the ways in which it turns the stream's words into numbers.

The stream is a function of a 64-bit key and a 128-bit counter, and gives a block of four 32-bit words for each value
of the counter. So any part of it can be computed at once, and on the array interface.
"""

from __future__ import annotations

import math
import os
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import cancellation, limits, locks
from tensorlet.compiler.ir.extents import now
from tensorlet.compiler.routines.random import block, philox_blocks
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Resources
from tensorlet.core.sizes import is_empty

UINT32, UINT64, FLOAT64 = np.dtype(np.uint32), np.dtype(np.uint64), np.dtype(np.float64)
SEED_MIXER = 0x02461E293EC8F720
"""The key with which a stateless op scrambles its seeds."""
BLOCKS_PER_OUTPUT = 256
"""How much of the stream TensorFlow sets aside for each number drawn."""

_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
_PIECE = 1 << 15
_FEW = 12
"""Up to so many blocks are quicker in Python's integers than in NumPy's."""


def _joined(xp: Arrays, low: Array, high: Array) -> Array:
    return xp.cast(low, UINT64) | xp.cast(high, UINT64) << 32


class Stream(NamedTuple):
    """A key and the two halves of a counter, each a uint64 vector of one element."""

    key: Array
    low: Array
    high: Array

    @classmethod
    def from_seed(cls, xp: Arrays, seed: Array) -> Stream:
        """The stream of a stateless op: its two seeds, scrambled by one block."""
        if seed.shape != (2,):
            raise invalid(f"seed must have shape [2], not {list(seed.shape)}")
        seed = xp.bitcast(xp.cast(seed, INT64), UINT64)
        mixer = cls(np.array([SEED_MIXER], UINT64), seed[:1], seed[1:])
        words = mixer.blocks(xp, np.zeros(1, UINT64))
        return cls(_joined(xp, words[:, 0], words[:, 1]), np.zeros(1, UINT64), _joined(xp, words[:, 2], words[:, 3]))

    def skip(self, xp: Arrays, blocks: Array) -> Stream:
        low = self.low + blocks
        return Stream(self.key, low, self.high + xp.cast(low < self.low, UINT64))

    def blocks(self, xp: Arrays, offsets: Array) -> Array:
        """The blocks at a uint64 vector of offsets from the counter, as the rows of a uint32 matrix."""
        if xp is not NUMPY:
            return self._word_by_word(xp, offsets)
        words, stream = np.empty((len(offsets), 2), UINT64), np.concatenate(self)
        arguments = (x.reshape(-1).view(INT64) for x in (stream, offsets, words))
        if philox_blocks.run(len(offsets) // 64, *arguments) is not None:
            return words.view(UINT32)
        if 0 < len(offsets) <= _FEW:
            key, low, high = stream.tolist()
            words[:] = [block(key, low + offset, high + (low + offset >> 64)) for offset in offsets.tolist()]
        else:
            words[:, 0], words[:, 1] = block(*self.skip(xp, offsets))
        return words.view(UINT32)

    def _word_by_word(self, xp: Arrays, offsets: Array) -> Array:
        """Computing each block four times over makes all the rounds one elementwise formula."""
        shape, columns = (offsets.shape[0], 4), np.arange(4, dtype=UINT64)
        front, back = block(*(xp.broadcast(x[:, None], shape) for x in self.skip(xp, offsets)))
        return xp.cast(xp.where(columns < 2, front, back) >> columns % 2 * 32, UINT32)

    def draw(self, xp: Any, convert: Any, count: Any, dtype: np.dtype) -> Array:
        """The first `count` numbers that `convert`, one of `bits`, `uniform` and `normal`, makes of the stream."""
        rows = (count + per_block(dtype) - 1) // per_block(dtype)
        if xp is NUMPY:
            numbers = self._in_pieces(convert, rows, dtype)
        elif xp.is_native and not is_empty(rows):
            limits.check_shape((now(rows), 4), 4)
            numbers = convert(xp, xp.record("philox", [xp.value(xp.concat(self, 0))], (rows, 4), UINT32), dtype)
        else:
            numbers = convert(xp, self.blocks(xp, xp.iota(rows, UINT64)), dtype)
        return xp.narrow(xp.reshape(numbers, (numbers.size,)), 0, 0, count)

    def _in_pieces(self, convert: Any, rows: int, dtype: np.dtype) -> np.ndarray:
        """A piece's words are converted while they are still in the cache."""

        def piece(start: int) -> np.ndarray:
            offsets = np.arange(start, min(start + _PIECE, rows), dtype=UINT64)
            return convert(NUMPY, self.blocks(NUMPY, offsets), dtype)

        first = piece(0)
        if rows <= _PIECE:
            return first
        limits.check_shape((rows, *first.shape[1:]), first.itemsize)
        numbers = np.empty((rows, *first.shape[1:]), first.dtype)
        for start in range(0, rows, _PIECE):
            cancellation.poll()
            numbers[start : start + _PIECE] = piece(start) if start else first
        return numbers


def per_block(dtype: np.dtype) -> int:
    return 2 if dtype.itemsize == 8 else 4


def bits(xp: Arrays, blocks: Array, dtype: np.dtype) -> Array:
    """Integers over their type's whole range, a row for each block."""
    return xp.bitcast(_joined(xp, blocks[:, ::2], blocks[:, 1::2]) if dtype.itemsize == 8 else blocks, dtype)


def uniform(xp: Arrays, blocks: Array, dtype: np.dtype) -> Array:
    """Floats in [0, 1), a row for each block. The low bits of the words become the mantissa."""
    if dtype.name not in _MANTISSA_BITS:
        raise invalid(f"real random numbers cannot be of type {dtype.name}")
    words, wide = (_joined(xp, blocks[:, 1::2], blocks[:, ::2]), FLOAT64) if dtype == FLOAT64 else (blocks, FLOAT32)
    scale = 1 << _MANTISSA_BITS[dtype.name]
    mantissas = xp.bitcast(words & (scale - 1), f"i{words.dtype.itemsize}")
    return xp.cast(xp.cast(mantissas, wide) * (1 / scale), dtype)


def normal(xp: Arrays, blocks: Array, dtype: np.dtype) -> Array:
    """Standard normal floats by the Box-Muller method, a row for each block. Halves are left as float32."""
    pairs = uniform(xp, blocks, FLOAT64 if dtype == FLOAT64 else FLOAT32)
    radius = xp.sqrt(xp.log(xp.maximum(pairs[:, ::2], 1e-7)) * -2)
    angle = xp.cast(xp.cast(pairs[:, 1::2], FLOAT64) * math.tau, pairs.dtype)
    return xp.reshape(xp.stack([xp.sin(angle) * radius, xp.cos(angle) * radius], 2), pairs.shape)


class StreamPlace:
    """A stateful node's place in its stream. Seeds of zero ask for an unpredictable one, which no fork shares."""

    restarts = forks = 0

    def __init__(self, seed: int, seed2: int, restartable: bool = False) -> None:
        self._seeds, self._restartable = (seed, seed2), restartable
        self.lock = locks.new()
        self._start()

    def _era(self) -> int:
        """The stream starts anew when this changes."""
        return StreamPlace.forks if self._seeds == (0, 0) else StreamPlace.restarts * self._restartable

    def _start(self) -> None:
        seed, seed2 = self._seeds if any(self._seeds) else np.frombuffer(os.urandom(16), UINT64).tolist()
        self.stream = Stream(*(np.array([part % (1 << 64)], UINT64) for part in (seed, 0, seed2)))
        self._started = self._era()

    def reserve(self, blocks: int) -> Stream:
        """Returns the stream as it stands, and moves past `blocks` of it."""
        with self.lock:
            if self._started != self._era():
                self._start()
            stream = self.stream
            carry, low = divmod(stream.low.item() + blocks, 1 << 64)
            self.stream = Stream(stream.key, np.array([low], UINT64), stream.high + 1 if carry else stream.high)
        return stream


def restart_streams() -> None:
    """Sends every stream that has a seed back to its start, except those of sessions."""
    StreamPlace.restarts += 1


def _count_fork() -> None:
    StreamPlace.forks += 1


locks.after_fork(_count_fork)


own_streams: ContextVar[Resources | None] = ContextVar("streams", default=None)
"""While an iterator works, the places of the random nodes in its dataset's functions."""


def place_of(context: Context, seed: int, seed2: int) -> StreamPlace:
    """What the running node keeps from call to call."""
    if (streams := own_streams.get()) is not None:
        return streams.get(context.identity, lambda: StreamPlace(seed, seed2))
    return context.state(lambda: StreamPlace(seed, seed2, context.environment.config is None))


def reserve(context: Context, seed: int, seed2: int, blocks: int) -> Stream:
    """The next `blocks` of the running node's stream."""
    return place_of(context, seed, seed2).reserve(blocks)
