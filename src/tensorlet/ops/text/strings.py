"""Joining, measuring, trimming, slicing and changing the case of strings."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines import strings as native
from tensorlet.compiler.routines.strings import SCRATCH
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, broadcast_shapes, invalid, normal_axis
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.rules import SCALAR, UNKNOWN, broadcast_partial, like_input
from tensorlet.ops.sparse.partitions import splits_of
from tensorlet.ops.text.bytestrings import byte_lengths, cut, items, join, sizes, strings


def _join_shape(c: ShapeContext) -> TensorShape:
    shaped = [shape for shape in c.shapes if shape.rank]
    if not shaped:
        return SCALAR if all(shape.rank == 0 for shape in c.shapes) else UNKNOWN
    return reduce(TensorShape.merge_with, shaped)


@host_op("StringJoin", shape=_join_shape)
def string_join(context: Context, inputs: list[np.ndarray], *, separator: str) -> np.ndarray:
    shapes = {x.shape for x in inputs} - {()}
    if len(shapes) > 1:
        raise invalid("Input shapes do not match: " + " vs. ".join(str(list(x.shape)) for x in inputs))
    shape = shapes.pop() if shapes else ()
    texts = np.empty((len(inputs), *shape), object)
    for place, x in enumerate(inputs):
        texts[place, ...] = x
    size = math.prod(shape)
    return join(texts.ravel(), np.arange(size), len(inputs), size, as_bytes(separator)).reshape(shape)


def _traced_join(xp: Arrays, texts: Array, firsts: Array, count: Any, step: Any, separator: str) -> Array:
    return native.join(xp, texts, firsts, count, step, as_bytes(separator), SCRATCH, Result(firsts.shape, object))[1]


@traced("StringJoin")
def _(xp: Arrays, inputs: list[Array], *, separator: str) -> Array:
    shape = max((x.shape for x in inputs), key=len)
    texts, size = xp.stack([x if x.ndim else xp.broadcast(x, shape) for x in inputs]), math.prod(shape)
    return _traced_join(xp, texts, xp.reshape(xp.iota(size), shape), len(inputs), size, separator)


def _reduce_join_shape(c: ShapeContext) -> TensorShape:
    shape, axes, keep_dims = c.shapes[0], c.value(1), c.attrs["keep_dims"]
    if shape.rank is None or axes is None:
        return unknown_shape(shape.rank if keep_dims else None)
    reduced = {normal_axis(axis, shape.rank) for axis in axes.ravel().tolist()}
    return TensorShape([1 if i in reduced else n for i, n in enumerate(shape) if keep_dims or i not in reduced])


def _joined_axes(x: Array, axes: np.ndarray, keep_dims: bool) -> tuple[list[int], Any, list[Any]]:
    """An order of the axes that puts each result's parts together, how many those are, and the result's shape."""
    if not all(-x.ndim <= axis < x.ndim for axis in axes.flat):
        raise errors.OutOfRangeError(None, None, f"Invalid reduction dimension in {axes} for input of rank {x.ndim}")
    reduced = (axes.ravel() % max(x.ndim, 1)).tolist()
    if len(set(reduced)) != len(reduced):
        raise invalid(f"Duplicate reduction dimension in {axes.tolist()}")
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    shape = [1 if axis in reduced else n for axis, n in enumerate(x.shape) if keep_dims or axis in kept]
    return kept + reduced[::-1], math.prod(x.shape[axis] for axis in reduced), shape


@host_op("ReduceJoin", shape=_reduce_join_shape)
def reduce_join(context: Context, x: np.ndarray, axes: np.ndarray, *, keep_dims: bool, separator: str) -> np.ndarray:
    order, count, shape = _joined_axes(x, axes, keep_dims)
    firsts = np.arange(math.prod(shape)) * count
    return join(x.transpose(order).ravel(), firsts, count, 1, as_bytes(separator)).reshape(shape)


@traced("ReduceJoin")
def _(xp: Arrays, x: Array, axes: Array, *, keep_dims: bool, separator: str) -> Array:
    order, count, shape = _joined_axes(x, xp.known(axes), keep_dims)
    firsts = xp.reshape(xp.iota(math.prod(shape)) * xp.scalar(count, INT64), shape)
    return _traced_join(xp, xp.transpose(x, order), firsts, count, 1, separator)


def _segment_join_shape(c: ShapeContext) -> TensorShape:
    data, ids, count = c.shapes[0], c.shapes[1], c.value(2)
    if data.rank is None or ids.rank is None:
        return UNKNOWN
    return TensorShape([None if count is None else count.item(), *data[ids.rank :]])


@host_op("UnsortedSegmentJoin", shape=_segment_join_shape)
def unsorted_segment_join(
    context: Context, x: np.ndarray, segment_ids: np.ndarray, num_segments: np.ndarray, *, separator: str
) -> np.ndarray:
    if num_segments.ndim or num_segments < 0:
        raise invalid(f"num_segments must be a scalar that is not negative, got {num_segments}")
    if not segment_ids.ndim or x.shape[: segment_ids.ndim] != segment_ids.shape:
        raise invalid(f"the shape {list(x.shape)} does not start with that of segment_ids, {list(segment_ids.shape)}")
    if segment_ids.size and not 0 <= segment_ids.min() <= segment_ids.max() < num_segments:
        raise invalid(f"segment_ids must lie in [0, {num_segments}), got {segment_ids.min()} to {segment_ids.max()}")
    shape = (int(num_segments), *x.shape[segment_ids.ndim :])
    inner = math.prod(shape[1:])
    targets = (segment_ids.reshape(-1, 1).astype(np.int64) * inner + np.arange(inner)).ravel()
    texts = items(x.ravel()[targets.argsort(kind="stable")])
    splits = splits_of(np.bincount(targets, minlength=math.prod(shape))).tolist()
    glue = as_bytes(separator)
    joined = []
    for start, stop in pairwise(splits):
        while start < stop and not texts[start]:  # TensorFlow puts no separator after a result that is still empty
            start += 1
        joined.append(glue.join(texts[start:stop]))
    return strings(joined, shape)


@host_op("StringStrip", shape=like_input)
def string_strip(context: Context, x: np.ndarray) -> np.ndarray:
    return strings(map(bytes.strip, items(x)), x.shape)


traced("StringStrip")(lambda xp, x: native.strip(xp, x, Result(x.shape, object))[0])


@host_op("StringLower", "StringUpper", shape=like_input)
def change_case(context: Context, x: np.ndarray, *, encoding: str, op_name: str) -> np.ndarray:
    if encoding not in ("", "utf-8"):
        raise invalid(f"only utf-8 or '' (no encoding) is supported, received {encoding!r}")
    texts, lower = items(x), op_name == "StringLower"
    if encoding:
        joined = b"\0".join(texts)
        if joined.count(0) >= len(texts):  # TensorFlow hands ICU a C string
            joined = b"\0".join(text.partition(b"\0")[0] for text in texts)
        change: Callable[[str], str] = str.lower if lower else str.upper
        return strings(change(joined.decode(errors="replace")).encode().split(b"\0"), x.shape)
    return strings(map(bytes.lower if lower else bytes.upper, texts), x.shape)


@traced("StringLower", "StringUpper")
def _(xp: Arrays, x: Array, *, encoding: str, op_name: str) -> Array:
    if encoding:
        raise NotKnown("only ASCII has a routine")
    first = ord("A" if op_name == "StringLower" else "a")
    _, total = native.sizes(xp, x, Result([x.size], INT64, False))
    words, _ = native.end_to_end(xp, x, Result([xp.one_int(total // 8 + 1)], np.uint64, False))
    low = words & 0x7F * native.ONES  # a sum then sets a byte's high bit if the byte has reached a bound
    letters = (low + (0x80 - first) * native.ONES ^ low + (0x80 - first - 26) * native.ONES) & ~words
    return native.cut_like(xp, x, words ^ (letters & native.HIGH_BITS) >> 2, Result(x.shape, object))[0]


def _starts_character(data: bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8) & 0xC0 != 0x80


@host_op("StringLength", shape=like_input)
def string_length(context: Context, x: np.ndarray, *, unit: str) -> np.ndarray:
    lengths = byte_lengths(x)
    if unit == "UTF8_CHAR" and not (data := b"".join(items(x))).isascii():
        lengths -= np.diff(np.flatnonzero(~_starts_character(data)).searchsorted(splits_of(lengths)))
    return lengths.reshape(x.shape)


@traced("StringLength")
def _(xp: Arrays, x: Array, *, unit: str) -> Array:
    if unit != "BYTE":
        raise NotKnown("only bytes have a routine")
    return native.sizes(xp, x, Result(x.shape, INT64))[0]


@traced("Substr")
def _(xp: Arrays, x: Array, pos: Array, length: Array, *, unit: str) -> Array:
    if unit != "BYTE" or pos.ndim or length.ndim:
        raise NotKnown("only one range of bytes has a routine")
    return native.substrings(xp, x, xp.cast(pos, INT64), xp.cast(length, INT64), Result(x.shape, object))[0]


@host_op("Substr", shape=lambda c: broadcast_partial(c.shapes[0], c.shapes[1].merge_with(c.shapes[2])))
def substr(context: Context, x: np.ndarray, pos: np.ndarray, length: np.ndarray, *, unit: str) -> np.ndarray:
    if pos.shape != length.shape:
        raise invalid(f"pos and len should have the same shape, got {list(pos.shape)} and {list(length.shape)}")
    shape = broadcast_shapes(x.shape, pos.shape)
    if pos.ndim and pos.shape != x.shape and len(shape) > 2:
        raise errors.UnimplementedError(None, None, f"Substr broadcast not implemented for {len(shape)} dimensions")
    if unit == "BYTE" and not pos.ndim:
        pieces = np.empty(x.size, object)
        if native.substrings.run(x.size, x.ravel(), int(pos), int(length), pieces) is not None:
            return pieces.reshape(shape)
    texts = items(x)
    data, splits = b"".join(texts), splits_of(sizes(texts))
    offsets = None
    if unit == "UTF8_CHAR":
        length = np.maximum(length, 0)
        if not data.isascii():
            boundaries = np.append(_starts_character(data), True)
            boundaries[splits] = True
            offsets = np.flatnonzero(boundaries)
            splits = offsets.searchsorted(splits)
    first, size = splits[:-1].reshape(x.shape), np.diff(splits).reshape(x.shape)
    start = np.where(pos < 0, pos + size, pos)
    outside = (start < 0) | (start > size)
    if outside.any():
        at = int(outside.argmax())
        raise invalid(f"pos {np.broadcast_to(pos, shape).flat[at]} out of range for string at index {at}")
    count = np.where(length < 0, size - start, np.minimum(length, size - start)).ravel()
    start = (start + first).ravel()
    if offsets is not None:
        start, count = offsets[start], offsets[start + count] - offsets[start]
    return strings(cut(data, start, count), shape)


not_differentiable("ReduceJoin", "StringJoin")
