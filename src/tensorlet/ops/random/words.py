"""A random stream read one number at a time, for the ops that draw until they are content."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from tensorlet.base import cancellation
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.ops.random import philox

_CHUNK = 64


def numbers(stream: philox.Stream, dtype: np.dtype) -> Iterator:
    """Uniform floats, or integers over their type's whole range."""
    convert = philox.uniform if dtype.kind == "f" else philox.bits
    for start in count(0, _CHUNK):
        cancellation.poll()
        blocks = stream.blocks(NUMPY, np.arange(start, start + _CHUNK, dtype=philox.UINT64))
        yield from convert(NUMPY, blocks, dtype).ravel().tolist()


class Words:
    """Each number takes the stream's next 32-bit words."""

    def __init__(self, stream: philox.Stream) -> None:
        self.next = numbers(stream, philox.UINT32).__next__

    def fraction(self) -> np.float32:
        return np.float32((self.next() & 0x7FFFFF) / 2**23)

    def below(self, limit: int) -> int:
        """The few words that would favour low numbers are passed over."""
        while (word := self.next()) < 2**32 % limit:
            pass
        return word % limit
