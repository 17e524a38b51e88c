"""Ragged variants in compiled code, where each is a vector, packed into a string after the number of its type."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.routines import Result, packing, strings
from tensorlet.core.arrays import INT64, Array, NotKnown
from tensorlet.core.dtypes import DType
from tensorlet.ops.sparse import traced_rows


def pack(xp: Any, nested_splits: list[Array], values: Array, batched: bool, dtype: DType) -> Array:
    if values.ndim != 1 or len(nested_splits) != batched:
        raise NotKnown("only vectors, and the rows of a ragged matrix, have a routine")
    xp.pack_variants()
    splits = xp.cast(nested_splits[0], INT64) if batched else xp.extents([0, values.size], INT64)
    shape = traced_rows.lengths_of(xp, splits, values.size).shape if batched else ()
    size, head = values.dtype.itemsize, np.array(dtype.as_datatype_enum, INT64)
    scratch = Result([packing.HEAD + values.size * size], np.uint8, False)
    return packing.pack(xp, head, values, splits, size, scratch, Result(shape, object))[1]


def unpack(xp: Any, packed: Any, input_rank: int, output_rank: int, dtype: DType) -> tuple[list[Array], Array]:
    if not isinstance(packed, Traced) or input_rank > 0 or not output_rank == packed.ndim <= 1:
        raise NotKnown("only vectors, and the rows of a ragged matrix, have a routine")
    sizes, total = strings.sizes(xp, packed, Result(packed.shape, INT64))
    size, heads = dtype.storage.itemsize, xp.scalar(packing.HEAD * packed.size, INT64)
    room = Result([xp.one_int((total - heads) // size)], dtype.storage, False)
    found, values, _ = packing.unpack(xp, packed, Result(packed.shape, INT64, False), room)
    xp.check(found == dtype.as_datatype_enum, ValueError)  # before any number could be taken for a string
    return [traced_rows.splits_of(xp, (sizes - packing.HEAD) // size)] if packed.ndim else [], values
