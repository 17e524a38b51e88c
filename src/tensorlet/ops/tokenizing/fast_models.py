"""What the "fast" ops share. Each takes its model as a tensor of bytes, which is a FlatBuffers table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.formats.flat_tables import FlatTable


@contextmanager
def opened(model: np.ndarray, name: str) -> Iterator[FlatTable]:
    """Damage may show only while the model is used, so the block includes that."""
    try:
        yield FlatTable(model.ravel().data)
    except (IndexError, AssertionError, ValueError) as error:
        raise invalid(f"{name} is damaged: {str(error) or 'its links lead nowhere'}") from None


def trie_in(model: FlatTable, field: int) -> np.ndarray:
    """The units of a trie that has a table of its own."""
    table = model.table(field)
    return table.vector(0, np.int32) if table else np.empty(0, np.int32)


def spelled(model: FlatTable, field: int, ids: np.ndarray) -> list[bytes]:
    """The strings with these places in a vector of them."""
    distinct, places = np.unique(ids.ravel(), return_inverse=True)
    size = len(model.vector(field, np.int32))
    if len(wrong := distinct[(distinct < 0) | (distinct >= size)]):
        raise errors.OutOfRangeError(
            None, None, f"The id {wrong[0]} is not in the vocabulary, which has {size} entries"
        )
    return np.array(model.texts(field, distinct.tolist()), object)[places].tolist()


def require_detokenizing(model: FlatTable, field: int) -> None:
    if not model.byte(field):
        raise errors.FailedPreconditionError(None, None, "The model was built without support_detokenization=True")
