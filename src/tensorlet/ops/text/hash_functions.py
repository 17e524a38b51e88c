"""The three 64-bit string hashes that TensorFlow's ops use, each of a whole tensor, as a vector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tensorlet.compiler.routines import NativeRoutine, hashes
from tensorlet.ops.text.bytestrings import items

U64 = np.uint64
_SIP_START = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8")
_FACTOR = U64(hashes.MURMUR)
_STRING_BYTES, _ELEMENT_BYTES = 16, 1024
"""A string costs Python as much as 16 more bytes would, and 1,024 bytes count as one element of a batch."""

_bytes_in_python: Counter[NativeRoutine] = Counter()


def _hash(routine: NativeRoutine, x: np.ndarray, *arguments: int) -> np.ndarray:
    """Python runs the routine's source for small batches, until they add up to what loading it would have cost."""
    result, size = np.empty(x.size, np.int64), x.size
    if not routine.ready(size):
        _bytes_in_python[routine] += sum(map(len, x.flat)) + size * _STRING_BYTES
        size = _bytes_in_python[routine] // _ELEMENT_BYTES
    if routine.run(size, x.ravel(), result, *arguments) is None:
        routine.source(items(x), result.view(U64), *arguments)
    return result.view(U64)


def fingerprint64(x: np.ndarray) -> np.ndarray:
    """FarmHash's Fingerprint64."""
    return _hash(hashes.fingerprint64, x)


def murmur64(x: np.ndarray) -> np.ndarray:
    """MurmurHash64A with TensorFlow's seed."""
    return _hash(hashes.murmur64, x)


def sip_start(key: Sequence[int]) -> list[int]:
    return (_SIP_START ^ np.array([k % 2**64 for k in key] * 2, U64)).view(np.int64).tolist()


def sip_hash(x: np.ndarray, key: Sequence[int]) -> np.ndarray:
    """SipHash-2-4 under a key of two words."""
    return _hash(hashes.sip_hash, x, *sip_start(key))


def concatenate_fingerprints(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    mixed = _scrambled((first ^ _FACTOR ^ _scrambled(second * _FACTOR)) * _FACTOR)
    return mixed ^ mixed >> 47


def _scrambled(x: np.ndarray) -> np.ndarray:
    return (x ^ x >> 47) * _FACTOR
