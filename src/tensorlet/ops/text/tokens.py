"""Splitting strings into tokens, and joining tokens into n-grams."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines import strings as native
from tensorlet.compiler.routines.strings import SCRATCH
from tensorlet.compiler.routines.tokens import count_tokens, ngrams, split, split_bytes
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import require_rank, scalar_item
from tensorlet.ops.rules import dims, fixed
from tensorlet.ops.sparse import traced_rows
from tensorlet.ops.sparse.partitions import lengths_of, ranges, splits_of
from tensorlet.ops.sparse.rearranging import Sparse, sparse_rows
from tensorlet.ops.text.bytestrings import items, join, sizes, strings

_SINGLE_BYTES = strings([bytes([code]) for code in range(256)])
_WHITE_SPACE = b" \t\n\r\v\f"
_WIDEST = 64
_sparse_matrix = fixed([None, 2], [None], [2])


def _flatten(rows: list[list[bytes]]) -> tuple[np.ndarray, np.ndarray]:
    lengths = sizes(rows)
    return lengths, np.fromiter(chain.from_iterable(rows), object, lengths.sum())


def _is_mark(marks: bytes) -> bytes:
    flags = bytearray(256)
    for mark in marks:
        flags[mark] = 1
    return bytes(flags) + marks * (len(marks) == 1)


def _traced_split(xp: Arrays, x: Array, marks: bytes, keep_empty: bool) -> tuple:
    lengths, total = count_tokens(xp, x, _is_mark(marks), keep_empty, Result(x.shape, INT64))
    tokens, _ = split(xp, x, _is_mark(marks), keep_empty, Result([xp.one_int(total)], object))
    return traced_rows.sparse_rows(xp, lengths, tokens)


def _split_natively(x: np.ndarray, marks: bytes, keep_empty: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Splits at each of the bytes `marks`."""
    arguments, lengths = (x.ravel(), _is_mark(marks), keep_empty), np.empty(x.size, np.int64)
    total = count_tokens.run(x.size, *arguments, lengths)
    if total is None or split.run(x.size, *arguments, tokens := np.empty(total, object)) is None:
        return None
    return lengths, tokens


@host_op("StringSplit", shape=_sparse_matrix)
def string_split(context: Context, x: np.ndarray, delimiter: np.ndarray, *, skip_empty: bool) -> Sparse:
    """Each byte of `delimiter` is a delimiter; with none, each byte of the input is a token."""
    require_rank(x, 1, "input")
    texts, marks = items(x), scalar_item(delimiter, "delimiter")
    if not marks:
        return sparse_rows(sizes(texts), _SINGLE_BYTES.take(np.frombuffer(b"".join(texts), np.uint8)))
    if (skip_empty or all(texts)) and (split := _split_natively(x, marks, not skip_empty)):
        return sparse_rows(*split)
    if len(marks) > 1:
        texts = list(map(bytes.translate, texts, repeat(bytes.maketrans(marks, marks[:1] * len(marks)))))
    lengths, tokens = _flatten(list(map(bytes.split, texts, repeat(marks[:1]))))
    keep = tokens.astype(bool) if skip_empty else x.astype(bool).repeat(lengths)
    if keep.all():
        return sparse_rows(lengths, tokens)
    return sparse_rows(lengths - np.diff(np.flatnonzero(~keep).searchsorted(splits_of(lengths))), tokens[keep])


@traced("StringSplit")
def _(xp: Arrays, x: Array, delimiter: Array, *, skip_empty: bool) -> tuple:
    require_rank(x, 1, "input")
    if marks := scalar_item(xp.known(delimiter), "delimiter"):
        xp.check(skip_empty or x != b"", ValueError)  # an empty text has no token
        return _traced_split(xp, x, marks, not skip_empty)
    lengths, total = native.sizes(xp, x, Result(x.shape, INT64))
    tokens, _ = split_bytes(xp, x, _SINGLE_BYTES, Result([xp.one_int(total)], object))
    return traced_rows.sparse_rows(xp, lengths, tokens)


@host_op("StringSplitV2", shape=_sparse_matrix)
def string_split_v2(context: Context, x: np.ndarray, sep: np.ndarray, *, maxsplit: int) -> Sparse:
    require_rank(x, 1, "input")
    mark = scalar_item(sep, "sep")
    if maxsplit == 0:
        return sparse_rows(np.ones(len(x), np.int64), x)
    if maxsplit < 0 and len(mark) < 2 and (split := _split_natively(x, mark or _WHITE_SPACE, bool(mark))):
        return sparse_rows(*split)
    rows = list(map(bytes.split, items(x), repeat(mark or None), repeat(maxsplit)))
    if maxsplit > 0 and not mark:  # after the last split, TensorFlow keeps the rest even if it is empty
        rows = [[*row, b""] if len(row) == maxsplit else row for row in rows]
    return sparse_rows(*_flatten(rows))


@traced("StringSplitV2")
def _(xp: Arrays, x: Array, sep: Array, *, maxsplit: int) -> tuple:
    require_rank(x, 1, "input")
    if len(mark := scalar_item(xp.known(sep), "sep")) > 1 or maxsplit >= 0:
        raise NotKnown("only splitting at every one of a byte has a routine")
    return _traced_split(xp, x, mark or _WHITE_SPACE, bool(mark))


def _pads(widths: Sequence[int], pad_width: int) -> list[int]:
    return [width - 1 if pad_width < 0 else min(pad_width, width - 1) for width in widths]


@host_op("StringNGrams", shape=lambda c: [TensorShape([None]), TensorShape(dims(c.shapes[1], 1))])
def string_ngrams(
    context: Context,
    data: np.ndarray,
    splits: np.ndarray,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[np.ndarray, np.ndarray]:
    if any(width < 1 for width in ngram_widths):
        raise invalid(f"ngram_widths must contain positive values, got {list(ngram_widths)}")
    require_rank(data, 1, "data")
    if not splits.size:
        return data[:0], splits
    lengths = lengths_of(splits, len(data), "data_splits")
    if not data.size:
        return data, np.zeros_like(splits)
    glue, left, right = as_bytes(separator), as_bytes(left_pad), as_bytes(right_pad)
    pads = _pads(ngram_widths, pad_width)
    counts = [np.maximum(lengths + 2 * pad - width + 1, 0) for width, pad in zip(ngram_widths, pads)]
    totals = sum(counts, np.zeros_like(lengths))
    short = np.flatnonzero((totals == 0) & (lengths > 0) & preserve_short_sequences)
    totals[short] = 1
    result_splits = splits_of(totals)
    limits.check_shape([result_splits[-1], max(pads, default=0) + 1])
    result = np.empty(result_splits[-1], object)
    cursor = result_splits[:-1]
    for width, pad, count in zip(ngram_widths, pads, counts):
        if count.any():
            tokens, starts = _with_padding(data, lengths, pad, left, right)
            first = ranges(starts, count)
            result[ranges(cursor, count)] = tokens.take(first) if width == 1 else join(tokens, first, width, 1, glue)
            cursor = cursor + count
    if short.size and pad_width < 0:
        raise invalid(f"pad_width must not be negative when a short sequence is preserved, got {pad_width}")
    for row in short:
        row_tokens = items(data[splits[row] : splits[row + 1]])
        result[result_splits[row]] = glue.join([left] * pad_width + row_tokens + [right] * pad_width)
    return result, result_splits


@traced("StringNGrams")
def _(
    xp: Arrays, data: Array, splits: Array, *, separator: str, ngram_widths: tuple[int, ...], left_pad: str,
    right_pad: str, pad_width: int, preserve_short_sequences: bool,
) -> tuple[Array, Array]:  # fmt: skip
    require_rank(data, 1, "data")
    if not all(0 < n <= _WIDEST for n in (*ngram_widths, max(pad_width, 1))) or (
        preserve_short_sequences and pad_width < 0
    ):
        raise NotKnown("its widths are unusual")
    pairs = zip(ngram_widths, _pads(ngram_widths, pad_width))
    forms = np.array([*chain.from_iterable(pairs), pad_width if preserve_short_sequences else -1], INT64)
    marks = strings([*map(as_bytes, (separator, left_pad, right_pad))])
    given = data, traced_rows.lengths_of(xp, splits, data.shape[0]), forms, marks, SCRATCH, Result(splits.shape, INT64)
    count = xp.one_int(ngrams(xp, *given, Result([0], object))[-1])
    _, result_splits, grams, _ = ngrams(xp, *given, Result([count], object))
    return grams, result_splits


def _with_padding(
    data: np.ndarray, lengths: np.ndarray, pad: int, left: bytes, right: bytes
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens with `pad` markers on both sides of each row, and where each row then starts."""
    splits = splits_of(lengths + 2 * pad)
    starts = splits[:-1]
    if not pad:
        return data, starts
    tokens = np.empty(splits[-1], object)
    tokens.fill(right)
    tokens[starts[:, None] + np.arange(pad)] = strings([left])
    tokens[ranges(starts + pad, lengths)] = data
    return tokens, starts


not_differentiable("StringSplit")
