"""Splitting strings into tokens, and joining tokens into n-grams."""

from __future__ import annotations

from itertools import chain, repeat

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines.strings import count_tokens, split
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import require_rank, scalar_item
from tensorlet.ops.rules import dims, fixed
from tensorlet.ops.sparse.partitions import lengths_of, ranges, splits_of
from tensorlet.ops.sparse.rearranging import Sparse, sparse_rows
from tensorlet.ops.text.bytestrings import items, join, sizes, strings

_SINGLE_BYTES = strings([bytes([code]) for code in range(256)])
_WHITE_SPACE = b" \t\n\r\v\f"
_sparse_matrix = fixed([None, 2], [None], [2])


def _flatten(rows: list[list[bytes]]) -> tuple[np.ndarray, np.ndarray]:
    lengths = sizes(rows)
    return lengths, np.fromiter(chain.from_iterable(rows), object, lengths.sum())


def _split_natively(x: np.ndarray, marks: bytes, keep_empty: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Splits at each of the bytes `marks`."""
    texts, is_mark, lengths = x.ravel(), bytearray(256), np.empty(x.size, np.int64)
    for mark in marks:
        is_mark[mark] = 1
    arguments = texts, bytes(is_mark), keep_empty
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
    pads = [width - 1 if pad_width < 0 else min(pad_width, width - 1) for width in ngram_widths]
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
