"""Splitting strings at spaces, changes of script, labels and offsets."""

from __future__ import annotations

import numpy as np

from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.tokenizing import characters as native
from tensorlet.core.arrays import INT64, Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op, traced
from tensorlet.ops.checks import require_rank, require_shape, scalar_item
from tensorlet.ops.rules import fixed
from tensorlet.ops.sparse.partitions import lengths_of, ranges, row_ids
from tensorlet.ops.text.unicode_scripts import unicode_script
from tensorlet.ops.tokenizing.batches import TextRun, arrays_for, room, vectors
from tensorlet.ops.tokenizing.properties import SPACES, are_in, kinds_of

_SCRIPTS = "Follows the Unicode version of the installed RE2"


@traced("TFText>WhitespaceTokenizeWithOffsetsV2")
@host_op("TFText>WhitespaceTokenizeWithOffsetsV2", shape=vectors(1))
def split_at_spaces(caller: Context | Arrays, x: Array, spaces: Array) -> tuple[Array, ...]:
    require_rank(x, 1, "input_values")
    batch = TextRun.of(x, xp := arrays_for(caller))
    starts, ends, splits = batch.find(native.split_at_spaces, scalar_item(xp.known(spaces), "input_config"))
    return batch.tokens(starts, ends, splits), splits, starts, ends


def _runs(codes: np.ndarray, splits: np.ndarray, kinds: np.ndarray, is_kept: np.ndarray) -> tuple[np.ndarray, ...]:
    """A token is what is kept of a run of code points of one kind."""
    rows = row_ids(lengths_of(splits, len(codes), "input_splits"))
    runs = np.cumsum((np.diff(kinds, prepend=0) != 0) | (np.diff(rows, prepend=0) != 0))
    places = np.flatnonzero(is_kept)
    inner = np.append(np.flatnonzero(np.diff(runs[places], prepend=-1)), len(places))
    firsts, lasts = places[inner[:-1]], places[inner[1:] - 1]
    origins = splits[rows[firsts]]
    return codes[places], inner, firsts - origins, lasts + 1 - origins, firsts.searchsorted(splits)


@host_op("WhitespaceTokenizeWithOffsets", shape=fixed([None]))
def split_codes_at_spaces(context: Context, codes: np.ndarray, splits: np.ndarray) -> tuple[np.ndarray, ...]:
    is_space = are_in(SPACES, codes := codes.ravel())
    return _runs(codes, splits, is_space.view(np.int8), ~is_space)


@host_op("UnicodeScriptTokenizeWithOffsets", shape=fixed([None]), lacks=_SCRIPTS)
def split_by_script(
    context: Context, codes: np.ndarray, splits: np.ndarray, *, keep_whitespace: bool
) -> tuple[np.ndarray, ...]:
    is_space = are_in(SPACES, codes := codes.ravel())
    kinds = 2 * unicode_script(context, codes) + (is_space & keep_whitespace)
    return _runs(codes, splits, kinds, ~is_space | keep_whitespace)


def _by_labels(x: np.ndarray, opens: np.ndarray, label_splits: np.ndarray, at_spaces: bool) -> tuple[np.ndarray, ...]:
    require_rank(x, 1, "the strings")
    require_shape(label_splits, [len(x) + 1], "row_splits")
    lengths = lengths_of(label_splits, len(opens))
    batch = TextRun.of(x)
    labels = opens, label_splits.astype(np.int64), kinds_of(SPACES), int(at_spaces)
    results = room(batch.size, np.uint8), *[Result([batch.size], INT64)] * 3, batch.new_splits()
    kept, cuts, starts, ends, splits, count = batch.call(native.split_by_labels, *labels, *results)
    if count < 0:
        raise invalid(f"{lengths[-1 - count]} labels are too few for the characters of string {-1 - count}")
    return batch.rewritten(kept, cuts[: count + 1]).texts(), splits, starts[:count], ends[:count]


@host_op("SplitMergeTokenizeWithOffsets", shape=vectors(1))
def split_by_labels(
    context: Context, x: np.ndarray, labels: np.ndarray, splits: np.ndarray, *, force_split_at_break_character: bool
) -> tuple[np.ndarray, ...]:
    return _by_labels(x, labels.ravel() == 0, splits, force_split_at_break_character)


@host_op("TokenizerFromLogits", shape=vectors(1))
def split_by_logits(context: Context, x: np.ndarray, logits: np.ndarray, force: np.ndarray) -> tuple[np.ndarray, ...]:
    require_rank(logits, 3, "logits")
    require_shape(logits, [x.size, logits.shape[1], 2], "logits")
    opens, splits = (logits[..., 0] > logits[..., 1]).ravel(), np.arange(x.size + 1) * logits.shape[1]
    return _by_labels(x, opens, splits, scalar_item(force, "force_split_at_break_character"))


@host_op("TFText>ByteSplitWithOffsets", shape=vectors(1))
def split_bytes(context: Context, x: np.ndarray) -> tuple[np.ndarray, ...]:
    require_rank(x, 1, "input_values")
    batch = TextRun.of(x)
    starts = ranges(0, np.diff(batch.bounds))
    return np.frombuffer(batch.data, np.uint8), batch.bounds, starts, starts + 1


@host_op("TFText>ByteSplitByOffsets", shape=vectors(1))
def split_at_offsets(
    context: Context, x: np.ndarray, starts: np.ndarray, ends: np.ndarray, splits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    require_rank(x, 1, "input_values")
    require_shape(splits, [len(x) + 1], "input_row_splits")
    require_shape(starts, [ends.size], "input_start_offsets")
    batch, counts = TextRun.of(x), lengths_of(splits, len(starts), "input_row_splits")
    starts, ends = starts.astype(np.int64), ends.ravel().astype(np.int64)
    if (wrong := (starts < 0) | (starts > ends) | (ends > np.diff(batch.bounds).repeat(counts))).any():
        raise invalid(f"The offsets {starts[wrong][0]} to {ends[wrong][0]} are not a part of their string")
    return batch.tokens(starts, ends, splits), splits
