"""The three 64-bit string hashes that TensorFlow's ops use, each of a whole tensor, as a vector."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines import hashes as native
from tensorlet.ops.sparse.partitions import largest
from tensorlet.ops.text.bytestrings import items, sizes

U64 = np.uint64
_MURMUR = U64(0xC6A4A7935BD1E995)
_K0, _K1, _K2 = U64(0xC3A5C85C97CB3127), U64(0xB492B66FBE98F273), U64(0x9AE16A3B2F90404F)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(8)], U64)


class _Batch:
    """Strings in one buffer. `words[i]` is the little-endian word that starts at byte `i`."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        data = b"".join([*texts, bytes(8)])
        self.words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
        self.lengths = sizes(texts)
        self.starts = self.lengths.cumsum() - self.lengths

    def whole_words(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For the first, second, ... word: the strings that are long enough to have it, and that word of each."""
        rows = np.arange(len(self.lengths))
        for offset in range(0, largest(self.lengths) - 7, 8):
            rows = rows[self.lengths[rows] >= offset + 8]
            yield rows, self.words[self.starts[rows] + offset]

    def tails(self) -> np.ndarray:
        """The bytes after each string's last whole word."""
        return self.words[self.starts + (self.lengths & ~7)] & _LOW_BYTES[self.lengths & 7]


def _natively(routine: NativeRoutine, x: np.ndarray, *arguments: np.ndarray) -> np.ndarray | None:
    hashes = np.empty(x.size, np.int64)
    return None if routine.run(x.size, x.ravel(), hashes, *arguments) is None else hashes.view(U64)


def _shift_mix(x: np.ndarray) -> np.ndarray:
    return x ^ (x >> 47)


def _rotate_right(x: np.ndarray, count: int) -> np.ndarray:
    return (x >> count) | (x << 64 - count)


def murmur64(x: np.ndarray) -> np.ndarray:
    """MurmurHash64A with TensorFlow's seed."""
    if (hashes := _natively(native.murmur64, x)) is not None:
        return hashes
    batch = _Batch(items(x))
    state = batch.lengths.astype(U64) * _MURMUR ^ U64(0xDECAFCAFFE)
    for rows, word in batch.whole_words():
        state[rows] = (state[rows] ^ _shift_mix(word * _MURMUR) * _MURMUR) * _MURMUR
    state = np.where(batch.lengths & 7, (state ^ batch.tails()) * _MURMUR, state)
    return _shift_mix(_shift_mix(state) * _MURMUR)


def concatenate_fingerprints(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    mixed = (first ^ _MURMUR ^ _shift_mix(second * _MURMUR) * _MURMUR) * _MURMUR
    return _shift_mix(_shift_mix(mixed) * _MURMUR)


def _sip_rounds(state: Sequence[np.ndarray], count: int, word: np.ndarray | int = 0) -> list[np.ndarray]:
    a, b, c, d = state
    d = d ^ word
    for _ in range(count):
        a, c = a + b, c + d
        b, d = _rotate_right(b, 51) ^ a, _rotate_right(d, 48) ^ c
        a, c = _rotate_right(a, 32) + d, c + b
        b, d = _rotate_right(b, 47) ^ c, _rotate_right(d, 43) ^ a
        c = _rotate_right(c, 32)
    return [a ^ word, b, c, d]


def sip_hash(x: np.ndarray, key: Sequence[int]) -> np.ndarray:
    """SipHash-2-4 under a key of two words."""
    start = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8") ^ np.array([k % 2**64 for k in key] * 2, U64)
    if (hashes := _natively(native.sip_hash, x, start.view(np.int64))) is not None:
        return hashes
    batch, state = _Batch(items(x)), [np.full(x.size, word) for word in start]
    for rows, word in batch.whole_words():
        for lane, new in zip(state, _sip_rounds([lane[rows] for lane in state], 2, word)):
            lane[rows] = new
    a, b, c, d = _sip_rounds(state, 2, batch.tails() | batch.lengths.astype(U64) << 56)
    a, b, c, d = _sip_rounds([a, b, c ^ 0xFF, d], 4)
    return a ^ b ^ c ^ d


@cache
def _farmhash() -> Callable[[bytes], int] | None:
    try:
        from farmhash import fingerprint64
    except ImportError:
        return None
    return fingerprint64


def fingerprint64(x: np.ndarray) -> np.ndarray:
    """FarmHash's Fingerprint64."""
    if (hashes := _natively(native.fingerprint64, x)) is not None:
        return hashes
    binding = _farmhash()
    return portable_fingerprint64(items(x)) if binding is None else np.fromiter(map(binding, items(x)), U64, x.size)


def portable_fingerprint64(texts: Sequence[bytes]) -> np.ndarray:
    """`fingerprint64` for the platforms that the FarmHash binding has no wheel for."""
    batch = _Batch(texts)
    result = np.full(len(texts), _K2)
    bands = np.searchsorted([0, 3, 7, 16, 32, 64], batch.lengths)
    for band in set(bands.tolist()) - {0}:
        rows = np.flatnonzero(bands == band)
        start, length = batch.starts[rows], batch.lengths[rows]
        result[rows] = _farm_long(batch.words, start, length) if band == 6 else _farm(batch.words, start, length, band)
    return result


def _farm_pair(u: np.ndarray, v: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return _shift_mix((v ^ _shift_mix((u ^ v) * factor)) * factor) * factor


def _farm(words: np.ndarray, start: np.ndarray, length: np.ndarray, band: int) -> np.ndarray:
    """Strings of up to 3, 7, 16, 32 or 64 bytes, for bands 1 to 5."""
    end, size = start + length, length.astype(U64)
    factor = _K2 + size * 2
    if band == 1:
        first, middle, last = (words[at] & 0xFF for at in (start, start + length // 2, end - 1))
        return _shift_mix((first + (middle << 8)) * _K2 ^ (size + (last << 2)) * _K0) * _K2
    if band == 2:
        return _farm_pair(size + ((words[start] & 0xFFFFFFFF) << 3), words[end - 4] & 0xFFFFFFFF, factor)
    if band == 3:
        a, b = words[start] + _K2, words[end - 8]
        return _farm_pair(_rotate_right(b, 37) * factor + a, (_rotate_right(a, 25) + b) * factor, factor)
    a, b = words[start] * (_K1 if band == 4 else _K2), words[start + 8]
    c, d = words[end - 8] * factor, words[end - 16] * _K2
    y = _rotate_right(a + b, 43) + _rotate_right(c, 30) + d
    z = _farm_pair(y, a + _rotate_right(b + _K2, 18) + c, factor)
    if band == 4:
        return z
    e, f = words[start + 16] * factor, words[start + 24]
    g, h = (y + words[end - 32]) * factor, (z + words[end - 24]) * factor
    return _farm_pair(_rotate_right(e + f, 43) + _rotate_right(g, 30) + h, e + _rotate_right(f + a, 18) + g, factor)


def _farm_half_block(block: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a = a + block[0]
    total = a + block[1] + block[2]
    return total + block[3], _rotate_right(b + a + block[3], 21) + _rotate_right(total, 44) + a


def _farm_block(state: np.ndarray, block: np.ndarray, factor: np.ndarray | U64, weight: int) -> np.ndarray:
    x, y, z, v0, v1, w0, w1 = state
    x = _rotate_right(x + y + v0 + block[1], 37) * factor ^ w1 * weight
    y = _rotate_right(y + v1 + block[6], 42) * factor + v0 * weight + block[5]
    z = _rotate_right(z + w0, 33) * factor
    v, w = _farm_half_block(block[:4], v1 * factor, x + w0), _farm_half_block(block[4:], z + w1, y + block[2])
    return np.stack([z, y, x, *v, *w])


def _farm_long(words: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Strings of more than 64 bytes: whole blocks of 64, then the last 64 bytes."""
    within = np.arange(0, 64, 8)[:, None]
    seed = np.full(len(start), 81, U64)
    state = np.zeros((7, len(start)), U64)
    state[0], state[1] = seed * _K2 + words[start], seed * _K1 + 113
    state[2] = _shift_mix(state[1] * _K2 + 113) * _K2
    for offset in range(0, largest(length) - 64, 64):
        rows = np.flatnonzero(length > offset + 64)
        state[:, rows] = _farm_block(state[:, rows], words[start[rows] + offset + within], _K1, 1)
    factor = _K1 + ((state[2] & 0xFF) << 1)
    state[5] += ((length - 1) & 63).astype(U64)
    state[3] += state[5]
    state[5] += state[3]
    x, y, z, v0, v1, w0, w1 = _farm_block(state, words[start + length - 64 + within], factor, 9)
    return _farm_pair(_farm_pair(v0, w0, factor) + _shift_mix(y) * _K0 + z, _farm_pair(v1, w1, factor) + x, factor)
