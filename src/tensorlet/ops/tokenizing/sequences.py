"""Trimming tokens to a budget, joining neighbours, and listing their bits."""

from __future__ import annotations

from functools import partial

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.tokenizing import characters, parts
from tensorlet.core.arrays import INT64, Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.rules import fixed
from tensorlet.ops.sparse import traced_rows
from tensorlet.ops.sparse.partitions import extent, lengths_of, ranges, splits_of
from tensorlet.ops.text.bytestrings import join
from tensorlet.ops.tokenizing.batches import TextRun


def _shares(xp: Arrays, budget: Array, values: list[Array], splits: list[Array]) -> tuple[Array, Array]:
    """The length of each segment's rows, and what they keep if the segments take one value each in turn."""
    require_rank(budget, 0, "max_sequence_length")
    for each in splits:
        require_shape(each, splits[0].shape, "input_row_splits")
    measure = partial(lengths_of, name="input_row_splits") if xp is NUMPY else partial(traced_rows.lengths_of, xp)
    lengths = xp.stack([measure(each, x.size) for x, each in zip(values, splits)], 0)
    given = xp.cast(budget, INT64)[None], lengths, lengths.shape[1], Result(lengths.shape, INT64, False)
    return lengths, parts.share_out(xp, *given, size=lengths.size)[0]


@host_op("TFText>RoundRobinTrim", shape=fixed([None]))
def trim(
    context: Context, budget: np.ndarray, values: list[np.ndarray], splits: list[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    _, kept = _shares(NUMPY, budget, values, splits)
    return [x.take(ranges(each[:-1], n)) for x, each, n in zip(values, splits, kept)], [*map(splits_of, kept)]


@traced("TFText>RoundRobinTrim")
def _(xp: Arrays, budget: Array, values: list[Array], splits: list[Array]) -> tuple[list[Array], list[Array]]:
    _, kept = _shares(xp, budget, values, splits)
    rows = [traced_rows.ranges(xp, each[:-1], kept[segment]) for segment, each in enumerate(splits)]
    trimmed = [xp.gather(xp.reshape(x, [x.size]), places) for x, (_, places) in zip(values, rows)]
    return trimmed, [each for each, _ in rows]


@host_op("TFText>RoundRobinGenerateMasks", shape=fixed([None]))
def trimming_masks(
    context: Context, budget: np.ndarray, values: list[np.ndarray], splits: list[np.ndarray]
) -> list[np.ndarray]:
    return [ranges(-kept, lengths) < 0 for lengths, kept in zip(*_shares(NUMPY, budget, values, splits))]


def _ngrams_shape(c: ShapeContext) -> list[TensorShape]:
    x, width = c.shapes[0], c.attrs["width"]
    if len(c.shapes) > 1:
        return [TensorShape([None]), *c.shapes[1:]]
    return [x[:-1].concatenate([None if x[-1] is None else max(x[-1] - width + 1, 0)]) if x.rank else x]


@host_op("TFText>NgramsStringJoin", shape=_ngrams_shape, limits={"axis": (-1,)})
def ngrams(
    context: Context, x: np.ndarray, splits: list[np.ndarray], *, width: int, string_separator: str
) -> tuple[np.ndarray, list[np.ndarray]]:
    if width < 1 or not x.ndim:
        raise invalid(f"width must be positive, and the input have an axis; got {width} and shape {list(x.shape)}")
    inner = splits[-1] if splits else np.arange(np.prod(x.shape[:-1], dtype=int) + 1) * x.shape[-1]
    counts = np.maximum(lengths_of(inner, x.size, "input_row_splits") - width + 1, 0)
    joined = join(x.ravel(), ranges(inner[:-1], counts), min(width, x.size), 1, as_bytes(string_separator))
    if splits:
        return joined, [*splits[:-1], splits_of(counts)]
    return joined.reshape(*x.shape[:-1], max(x.shape[-1] - width + 1, 0)), []


def _bits_shape(c: ShapeContext) -> TensorShape:
    return TensorShape([extent(c.shapes[0]), max(c.attrs["word_length"], 0) * max(c.attrs["bits_per_char"], 0)])


@host_op("TFText>Utf8Binarize", shape=_bits_shape)
def binarize(
    context: Context, x: np.ndarray, *, word_length: int, bits_per_char: int, replacement_char: int
) -> np.ndarray:
    require_rank(x, 1, "input_tokens")
    if min(word_length, bits_per_char) < 0:
        raise invalid(f"word_length and bits_per_char must not be negative, got {word_length} and {bits_per_char}")
    limits.check_shape([max(count, 1) for count in (len(x), word_length, bits_per_char)])
    results = Result([len(x) * word_length], INT64)
    codes, _ = TextRun.of(x).call(characters.first_characters, word_length, replacement_char, results)
    return (codes[:, None] >> np.arange(bits_per_char).clip(max=63) & 1).reshape(len(x), word_length * bits_per_char)
