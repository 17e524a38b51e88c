"""A batch of strings as one run of bytes, and the routines that find parts of it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.compiler.routines import NativeRoutine, Result, strings
from tensorlet.compiler.routines.tokenizing import parts
from tensorlet.core.arrays import INT64, Array, Arrays
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, ShapeRule
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.sparse.partitions import lengths_of, splits_of
from tensorlet.ops.text.bytestrings import byte_lengths, cut, items

_BYTES_PER_ELEMENT = 16


def arrays_for(caller: Context | Arrays) -> Arrays:
    """For a host kernel that is also its own traced form."""
    return NUMPY if isinstance(caller, Context) else caller


def room(size: Any, dtype: Any = INT64) -> Result:
    return Result([size], dtype, is_cleared=False)


@dataclass
class TextRun:
    xp: Arrays
    data: Any
    """On NumPy, a `bytes`."""
    bounds: Array
    """Where each string starts, and the last ends."""

    @classmethod
    def of(cls, x: Array, xp: Arrays = NUMPY) -> TextRun:
        if xp is NUMPY:
            return cls(xp, b"".join(items(x)), splits_of(byte_lengths(x)))
        total = xp.one_int(strings.sizes(xp, x, room(x.size))[-1])
        data, bounds, _ = parts.join_all(xp, x, room(total, np.uint8), Result([x.size + 1], INT64))
        return cls(xp, data, bounds)

    def rewritten(self, data: Array, bounds: Array) -> TextRun:
        """Other strings, which a routine has written to the start of `data`."""
        return TextRun(self.xp, data[: bounds[-1]].tobytes() if self.xp is NUMPY else data, bounds)

    @property
    def size(self) -> Any:
        """No op makes more tokens than this."""
        return (len(self.data) if self.xp is NUMPY else self.data.size) + self.bounds.size

    @property
    def weight(self) -> Any:
        """Its size, as a routine counts it."""
        return self.size // _BYTES_PER_ELEMENT

    def new_splits(self) -> Result:
        return Result(self.bounds.shape, INT64)

    def call(self, routine: NativeRoutine, *arguments: Any) -> list[Array]:
        return routine(self.xp, self.data, self.bounds, *arguments, size=self.weight)

    def find(self, routine: NativeRoutine, *arguments: Any, columns: int = 2) -> list[Array]:
        """Runs a routine whose last parameters are `columns` of results and their splits, and gives all its results."""
        *results, splits, count = self.call(routine, *arguments, *[room(self.size)] * columns, self.new_splits())
        return [*(self.xp.narrow(column, 0, 0, self.xp.one_int(count)) for column in results), splits]

    def tokens(self, starts: Array, ends: Array, splits: Array) -> Array:
        """The parts of the strings between these offsets."""
        if self.xp is not NUMPY:
            return self.call(parts.cut_parts, starts, ends, splits, Result(starts.shape, object))[0]
        return self._cut(starts + self.bounds[:-1].repeat(splits[1:] - splits[:-1]), ends - starts)

    def pieces(self, spans: list[Array], is_later: Array, marker: bytes, is_unknown: Array, unknown: bytes) -> Array:
        """`tokens` as a vocabulary spells them."""
        out = room(self.size + is_later.size * (len(marker) + len(unknown)), np.uint8)
        cuts = Result([is_later.size + 1], INT64)
        data, bounds, _ = self.call(parts.spell_pieces, *spans, is_later, marker, is_unknown, unknown, out, cuts)
        return self.rewritten(data, bounds).texts()

    def texts(self) -> Array:
        return self._cut(self.bounds[:-1], self.bounds[1:] - self.bounds[:-1])

    def _cut(self, starts: Array, lengths: Array) -> Array:
        if self.xp is NUMPY:
            return np.fromiter(cut(self.data, starts, lengths), object, len(starts))
        return strings.cut(self.xp, self.data, starts, lengths, Result(starts.shape, object))[0]


def rows_of(values: list, splits: np.ndarray) -> list[list]:
    """The rows of a ragged tensor."""
    lengths_of(splits, len(values), "input_splits")
    return [values[start:stop] for start, stop in pairwise(splits.tolist())]


def vectors(splits: int, source: int = 0) -> ShapeRule:
    """All outputs are vectors. That numbered `splits` is longer by 1 than the input `source` has elements."""

    def rule(c: ShapeContext) -> list[TensorShape]:
        count = c.shapes[source].num_elements()
        return [TensorShape([count + 1 if n == splits and count is not None else None]) for n in range(c.num_outputs)]

    return rule
