"""Saving and restoring an iterator's place: how many elements it has given, and the seeds that ordered them.

TensorFlow stores each stage's buffers instead, in a form that follows its own rewriting of the pipeline.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.formats import messages
from tensorlet.formats.variants import StoredVariant
from tensorlet.ops.checks import of_kind
from tensorlet.ops.data.iterators import Cursor
from tensorlet.ops.rules import fixed, scalar

TYPE_NAME = "tensorlet::IteratorPlace"
_FOREIGN = (
    "This iterator was restored from a place that TensorFlow saved, which Tensorlet cannot resume. The rest of the "
    "checkpoint is restored. Make a new iterator, and `skip` what was already used."
)
_BY_REPEATING = "Only Tensorlet can resume the place, and it does so by reading the earlier elements again."


@host_op("SerializeIterator", shape=fixed([None]), ignores=["external_state_policy"], lacks=_BY_REPEATING)
def save_place(context: Context, cursor: Any) -> np.ndarray:
    if of_kind(cursor, Cursor, "an iterator").foreign is not None:
        return cursor.foreign
    stored = messages.VariantTensorDataProto(type_name=TYPE_NAME, metadata=json.dumps(cursor.place()).encode())
    return np.fromiter([StoredVariant(stored.SerializeToString())], object, 1)


@host_op("DeserializeIterator", shape=scalar, lacks=_BY_REPEATING)
def restore_place(context: Context, cursor: Any, state: Any) -> None:
    """TensorFlow's state is an error only if the iterator is then used, as a model that is served never does that."""
    of_kind(cursor, Cursor, "an iterator")
    items = [of_kind(item, StoredVariant, "an iterator's state") for item in np.ravel(state)]
    try:
        stored = messages.VariantTensorDataProto.FromString(items[0].data)
        if stored.type_name != TYPE_NAME:
            cursor.refuse(state, errors.UnimplementedError(None, None, _FOREIGN))
            return
        steps, failures, seeds = json.loads(stored.metadata)
        place = int(steps), int(failures), [(int(seed), int(seed2), int(passes)) for seed, seed2, passes in seeds]
    except (messages.DecodeError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise errors.DataLossError(None, None, f"An iterator's saved place is damaged: {error}") from None
    cursor.resume(*place)
