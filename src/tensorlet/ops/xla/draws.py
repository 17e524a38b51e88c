"""The numbers that XLA draws for a seed. Its bits are Philox's or ThreeFry's, but it makes other numbers of them.

Ops that keep their own stream, such as RandomUniform, are not here: XLA ignores their seeds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, invalid
from tensorlet.core.dtypes import DType, finfo
from tensorlet.core.registry import op
from tensorlet.core.resources import Variable
from tensorlet.ops.array.shaping import sizes_of
from tensorlet.ops.checks import require_scalar, require_shape, scalar_count, scalar_int
from tensorlet.ops.math.special_functions import erfinv
from tensorlet.ops.random import philox
from tensorlet.ops.random.distributions import AUTO_SELECT, PHILOX, THREEFRY
from tensorlet.ops.random.philox import BLOCKS_PER_OUTPUT, UINT32, UINT64, Stream
from tensorlet.ops.state.variables import of_type
from tensorlet.ops.xla.variants import variant

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_THREEFRY_PARITY = 0x1BD11BDA


class _Pairs(NamedTuple):
    """How XLA fills a shape with numbers that come in twos: along its first even axis, or else its longest."""

    shape: Sequence[Any]
    axis: int
    paired: tuple[Any, ...]
    """The shape with that axis halved, and an axis of 2 after it."""

    @classmethod
    def of(cls, shape: Sequence[Any]) -> _Pairs:
        extents = list(shape) or [1]
        even = next((axis for axis, extent in enumerate(extents) if extent % 2 == 0), None)
        axis = max(range(len(extents)), key=extents.__getitem__) if even is None else even
        return cls(shape, axis, (*extents[:axis], (extents[axis] + 1) // 2, 2, *extents[axis + 1 :]))

    def joined(self, xp: Arrays, first: Array, second: Array) -> Array:
        before, (half, _, *after) = self.paired[: self.axis], self.paired[self.axis :]
        both = xp.concat([xp.reshape(x, (*before, half, 1, *after)) for x in (first, second)], self.axis + 1)
        both = xp.reshape(both, (*before, 2 * half, *after))
        return xp.reshape(xp.narrow(both, self.axis, 0, self.shape[self.axis] if self.shape else 1), self.shape)


class _Bits:
    """A key and a counter, as uint64 vectors. The counter has two elements for Philox, and one for ThreeFry."""

    def __init__(self, xp: Arrays, key: Array, counter: Array) -> None:
        self.xp, self.key, self.counter = xp, key, counter

    def skip(self, blocks: Any) -> None:
        xp, count = self.xp, self.xp.cast(self.xp.scalar(blocks, INT64), UINT64)[None]
        if self.counter.size == 1:
            self.counter = self.counter + count
        else:
            self.counter = xp.concat(Stream(self.key, self.counter[:1], self.counter[1:]).skip(xp, count)[1:], 0)

    def take(self, shape: Sequence[Any], width: int) -> Array:
        """The next unsigned integers of `width` bytes."""
        xp, count, wide = self.xp, math.prod(shape), UINT64 if width == 8 else UINT32
        if self.counter.size == 2:
            found = Stream(self.key, self.counter[:1], self.counter[1:]).draw(xp, philox.bits, count, wide)
            self.skip((count * wide.itemsize + 15) // 16)
        elif width == 8:
            low, high = self._threefry(count)
            found = xp.cast(low, UINT64) | xp.cast(high, UINT64) << 32
        else:
            pairs = _Pairs.of(shape)
            found = pairs.joined(xp, *self._threefry(math.prod(pairs.paired) // 2))
        return xp.cast(xp.reshape(found, shape), np.dtype(f"u{width}"))

    def _threefry(self, count: Any) -> tuple[Array, Array]:
        """ThreeFry 2x32, in 20 rounds."""
        xp, counters = self.xp, self.counter + self.xp.iota(count, UINT64)
        keys = [xp.cast(self.key, UINT32), xp.cast(self.key >> 32, UINT32)]
        keys.append(keys[0] ^ keys[1] ^ _THREEFRY_PARITY)
        a, b = xp.cast(counters, UINT32) + keys[0], xp.cast(counters >> 32, UINT32) + keys[1]
        for turn in range(1, 6):
            for distance in _ROTATIONS[(turn - 1) % 2]:
                a = a + b
                b = (b << distance | b >> 32 - distance) ^ a
            a, b = a + keys[turn % 3], b + keys[(turn + 1) % 3] + turn
        self.skip(count)
        return a, b


def _counter_size(xp: Arrays, algorithm: Array) -> int:
    if (number := scalar_int(xp, algorithm, "the algorithm")) not in (PHILOX, THREEFRY, AUTO_SELECT):
        raise invalid(f"Unsupported algorithm id: {number}")
    return 1 if number == THREEFRY else 2


def _seeded(xp: Arrays, seed: Array) -> _Bits:
    """Only the low 32 bits of each seed count."""
    stream = Stream.from_seed(xp, xp.cast(seed, INT64) & 0xFFFFFFFF)
    return _Bits(xp, stream.key, xp.concat([stream.low, stream.high], 0))


def _advancing(xp: Arrays, variable: Variable, algorithm: Array, use: Callable[[_Bits], Array]) -> Array:
    """Uses a generator's state, and moves it past what was taken."""

    def advance() -> Array:
        state, size = xp.bitcast(xp.read(variable), UINT64), _counter_size(xp, algorithm)
        if state.ndim != 1 or state.size <= size:
            raise invalid(f"a generator's state must be a vector of {size + 1} or more, got shape {list(state.shape)}")
        result = use(bits := _Bits(xp, state[size : size + 1], state[:size]))
        xp.write(variable, xp.bitcast(xp.concat([bits.counter, state[size:]], 0), INT64))
        return result

    return xp.exclusively([of_type(variable, dtypes.int64)], advance)


# Distributions. Each takes the bits, a shape, a NumPy type and the op's remaining inputs.


def _drawn_type(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if dtype.name == "bfloat16" else dtype


def _narrowed(xp: Arrays, x: Array, dtype: np.dtype) -> Array:
    """A bfloat16 is cut from a float32, not rounded."""
    return xp.bitcast(xp.bitcast(x, UINT32) & 0xFFFF0000, FLOAT32) if dtype.name == "bfloat16" else x


def _unit(bits: _Bits, shape: Sequence[Any], dtype: np.dtype) -> Array:
    """Floats in [0, 1), with the words' high bits as their mantissas. Halves take the low bits, and are left wide."""
    xp, dtype = bits.xp, _drawn_type(dtype)
    if dtype.kind != "f":
        raise invalid(f"real random numbers cannot be of type {dtype.name}")
    width, digits = max(dtype.itemsize, 4), finfo(dtype).nmant
    words = bits.take(shape, width)
    mantissas = words & (1 << digits) - 1 if dtype.itemsize == 2 else words >> 8 * width - digits
    return xp.cast(xp.bitcast(mantissas, f"i{width}"), f"f{width}") * 0.5**digits


def _uniform(bits: _Bits, shape: Sequence[Any], dtype: np.dtype) -> Array:
    return _narrowed(bits.xp, _unit(bits, shape, dtype), dtype)


def _normal(bits: _Bits, shape: Sequence[Any], dtype: np.dtype) -> Array:
    xp, pairs = bits.xp, _Pairs.of(shape)
    unit = _unit(bits, pairs.paired if shape else (2,), dtype)
    first, second = (xp.narrow(xp.reshape(unit, pairs.paired), pairs.axis + 1, place, 1) for place in (0, 1))
    radius, angle = xp.sqrt(xp.log(xp.maximum(first, float(np.float32(1e-7)))) * -2), second * math.tau
    return _narrowed(xp, pairs.joined(xp, xp.sin(angle) * radius, xp.cos(angle) * radius), dtype)


def _full_integers(bits: _Bits, shape: Sequence[Any], dtype: np.dtype) -> Array:
    return bits.xp.bitcast(bits.take(shape, dtype.itemsize), dtype)


def _integers(bits: _Bits, shape: Sequence[Any], dtype: np.dtype, low: Array, high: Array) -> Array:
    require_scalar(low, "minval")
    require_scalar(high, "maxval")
    xp, words = bits.xp, bits.take(shape, dtype.itemsize)
    start, stop = xp.bitcast(low, words.dtype), xp.bitcast(high, words.dtype)
    return xp.bitcast(start + xp.where(start == stop, words, words % (stop - start)), dtype)


def _truncated(bits: _Bits, shape: Sequence[Any], dtype: np.dtype, *parameters: Array) -> Array:
    """By the inverse of the distribution function."""
    xp, unit = bits.xp, _unit(bits, shape, dtype)
    mean, deviation, low, high = (xp.scalar(x, unit.dtype) for x in parameters or (0, 1, -2, 2))
    start, end = ((1 + xp.erf((x - mean) / deviation / math.sqrt(2))) / 2 for x in (low, high))
    limit = 1 - float(finfo(_drawn_type(dtype)).eps)
    share = xp.clip(2 * (start + (end - start) * unit) - 1, -limit, limit)
    found = xp.clip(mean + deviation * math.sqrt(2) * xp.cast(erfinv(xp, share), unit.dtype), low, high)
    return _narrowed(xp, xp.broadcast(found, shape), dtype)


# The three ways in which an op finds its bits.


def _from_seed(sample: Any, xp: Arrays, shape: Array, seed: Array, *rest: Array, dtype: DType) -> Array:
    return sample(_seeded(xp, seed), sizes_of(xp, shape), dtype.storage, *rest)


def _from_key(
    sample: Any, xp: Arrays, shape: Array, key: Array, counter: Array, algorithm: Array, *rest: Array, dtype: DType
) -> Array:
    size = _counter_size(xp, algorithm)
    require_shape(key, [1], "key")
    if counter.ndim != 1 or counter.size < size:
        raise invalid(f"counter must be a vector of at least {size} element(s), got shape {list(counter.shape)}")
    return sample(_Bits(xp, key, counter[:size]), sizes_of(xp, shape), dtype.storage, *rest)


def _from_generator(
    sample: Any, xp: Arrays, variable: Variable, algorithm: Array, shape: Array, *rest: Array, dtype: DType
) -> Array:
    return _advancing(xp, variable, algorithm, lambda bits: sample(bits, sizes_of(xp, shape), dtype.storage, *rest))


for _sample, _stateless, _stateful in [
    (_uniform, "StatelessRandomUniform", "StatefulUniform"),
    (_normal, "StatelessRandomNormal", "StatefulStandardNormalV2"),
    (_full_integers, "StatelessRandomUniformFullInt", "StatefulUniformFullInt"),
    (_integers, "StatelessRandomUniformInt", "StatefulUniformInt"),
    (_truncated, "StatelessTruncatedNormal", "StatefulTruncatedNormal"),
]:
    for _name, _kernel in ((_stateless, _from_seed), (f"{_stateless}V2", _from_key), (_stateful, _from_generator)):
        variant(_name)(partial(_kernel, _sample))
variant("StatelessParameterizedTruncatedNormal")(partial(_from_seed, _truncated))


@variant("StatelessMultinomial")
def multinomial(xp: Arrays, logits: Array, num_samples: Array, seed: Array) -> Array:
    """The class whose logit is highest with Gumbel noise added."""
    count = scalar_count(xp, num_samples, "num_samples")
    if logits.ndim != 2 or logits.shape[1] == 0:
        raise invalid(f"cannot draw samples from logits of shape {list(logits.shape)}")
    batch, classes = logits.shape
    unit = _unit(_seeded(xp, seed), (batch, count, classes), logits.dtype)
    noise = xp.cast(xp.log(-xp.log(unit + float(finfo(unit.dtype).tiny))), logits.dtype)
    scores = xp.widen(logits[:, None] - noise)
    is_lower = scores < xp.reduce("max", scores, [2], keepdims=True)
    return xp.reduce("min", xp.where(is_lower, xp.scalar(classes, np.int32), xp.iota(classes, np.int32)), [2])


@variant("StatelessRandomGetKeyCounter")
def key_and_counter(xp: Arrays, seed: Array) -> tuple[Array, Array]:
    bits = _seeded(xp, seed)
    return bits.key, bits.counter


@variant("StatelessRandomGetKeyCounterAlg")
def key_counter_and_algorithm(xp: Arrays, seed: Array) -> tuple[Array, Array, int]:
    key, counter = key_and_counter(xp, seed)
    return key, counter, PHILOX


@variant("RngReadAndSkip", "RngSkip")
def read_and_skip(xp: Arrays, variable: Variable, algorithm: Array, delta: Array, *, op_name: str) -> Array:
    def skip(bits: _Bits) -> Array:
        old = xp.concat([bits.counter, bits.key], 0)
        bits.skip(xp.cast(delta, INT64) * BLOCKS_PER_OUTPUT)
        return xp.bitcast(xp.pad(old, [(0, 3 - old.size)]), INT64)

    require_scalar(delta, "delta")
    state = _advancing(xp, variable, algorithm, skip)
    return state if "Read" in op_name else None


@op("XlaRngBitGenerator", shape=lambda c: [c.shapes[1], c.as_shape(2)])
def generate_bits(xp: Arrays, algorithm: Array, state: Array, shape: Array, *, dtype: DType) -> tuple[Array, Array]:
    """The state is a key and a counter. If that is too short for Philox, the key is its high half too."""
    size = _counter_size(xp, algorithm)
    if state.ndim != 1 or not 2 <= state.size <= size + 1:
        raise invalid(f"the state must be a key and a counter of at most {size}, got shape {list(state.shape)}")
    bits = _Bits(xp, state[:1], xp.concat([state[1:], state[:1]], 0)[:size])
    found = _full_integers(bits, sizes_of(xp, shape), dtype.storage)
    return xp.concat([bits.key, bits.counter], 0)[: state.size], found
