"""A batch of strings as one run of bytes, and the routines that find parts of it."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base.timeouts import interruptible
from tensorlet.compiler.routines import NativeRoutine, strings
from tensorlet.core.registry import ShapeContext, ShapeRule
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.sparse.partitions import lengths_of, splits_of
from tensorlet.ops.text.bytestrings import byte_lengths, items

_BYTES_PER_ELEMENT = 16
_work: Counter[NativeRoutine] = Counter()


def natively(routine: NativeRoutine, size: int, *arguments: Any) -> int | None:
    """Runs a routine on `size` bytes. Small batches add up, so one sentence at a time is soon native too."""
    _work[routine] += size
    return routine.run(_work[routine] // _BYTES_PER_ELEMENT, *arguments)


@interruptible
def always(routine: NativeRoutine, size: int, *arguments: Any) -> int:
    """Where the routine is not used or declines, Python runs its source, which then raises what stopped it."""
    if (result := natively(routine, size, *arguments)) is not None:
        return result
    views = (x.view(np.uint8).data.cast(x.dtype.char) if isinstance(x, np.ndarray) else x for x in arguments)
    return routine.source(*views) or 0


class TextRun(NamedTuple):
    data: bytes
    bounds: np.ndarray
    """Where each string starts, and the last ends."""

    @classmethod
    def of(cls, x: np.ndarray) -> TextRun:
        return cls(b"".join(items(x)), splits_of(byte_lengths(x)))

    @property
    def size(self) -> int:
        """No op makes more tokens than this."""
        return len(self.data) + len(self.bounds)

    def new_splits(self) -> np.ndarray:
        return np.zeros(len(self.bounds), np.int64)

    def find(self, routine: NativeRoutine, *arguments: Any, columns: int = 2) -> list[np.ndarray]:
        """Runs a routine whose last parameters are `columns` of results and their splits, and gives those."""
        results, splits = np.empty((columns, self.size), np.int64), self.new_splits()
        count = always(routine, self.size, *self, *arguments, *results, splits)
        return [*results[:, :count], splits]

    def tokens(self, starts: np.ndarray, ends: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The parts of the strings between these offsets."""
        return self._cut(starts + self.bounds[:-1].repeat(splits[1:] - splits[:-1]), ends - starts)

    def texts(self) -> np.ndarray:
        return self._cut(self.bounds[:-1], self.bounds[1:] - self.bounds[:-1])

    def _cut(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        pieces = np.empty(len(starts), object)
        if strings.cut.run(len(starts), self.data, starts, lengths, pieces) is None:
            pieces[:] = [self.data[start:stop] for start, stop in zip(starts.tolist(), (starts + lengths).tolist())]
        return pieces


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
