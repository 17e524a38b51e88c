"""Reads features from a whole batch of serialized examples at once, with NumPy, building no messages.

It understands the encoding that protobuf libraries write. For anything else, valid or not, it raises `Irregular`, and
the caller asks protobuf itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.ops.bytestrings import cut, sizes, strings
from tensorlet.ops.partitions import largest, ranges, row_ids, splits_of

_FIELD_1, _FIELD_2, _FIELD_3 = 0x0A, 0x12, 0x1A
"""The tags of length-delimited fields."""
_KINDS = {dtypes.string: _FIELD_1, dtypes.float32: _FIELD_2, dtypes.int64: _FIELD_3}
_LONGEST_KEY, _HASH_ATTEMPTS = 512, 200
_HEADER_SIZE, _HEADER_MASK = 6, (1 << 48) - 1


def _headers(kind: int) -> np.ndarray:
    """By its size, how an entry's value starts if it is short and its list has one field: three tags and lengths."""
    table = np.full(130, -1)
    for size in range(_HEADER_SIZE, 129):
        table[size] = int.from_bytes(bytes([_FIELD_2, size - 2, kind, size - 4, _FIELD_1, size - 6]), "little")
    return table


_HEADERS = {dtype: _headers(kind) for dtype, kind in _KINDS.items()}


Request = tuple[tuple[bytes, ...], tuple[DType, ...]]
"""The keys to read, and the type of each."""


class Irregular(Exception):
    """The batch is not in the usual encoding, does not have the requested types, or is quicker to read otherwise."""


class Column(NamedTuple):
    """One feature of a batch. A row that does not have the feature has length 0 and is `missing`."""

    lengths: np.ndarray
    missing: np.ndarray
    values: np.ndarray


class Steps(NamedTuple):
    """One feature list of a batch: each example's number of steps, and a column with a row for each step."""

    counts: np.ndarray
    missing: np.ndarray
    column: Column


def _expect_equal(a: np.ndarray, b: np.ndarray) -> None:
    if a.tobytes() != b.tobytes():
        raise Irregular


class _Wire:
    """The batch in one buffer. Methods take and give arrays of positions in it."""

    def __init__(self, records: list[bytes], keys: int) -> None:
        self.data = b"".join([*records, bytes(_LONGEST_KEY + 8)])
        bounds = splits_of(sizes(records))
        self.starts, self.stops = bounds[:-1], bounds[1:]
        self.bytes = np.frombuffer(self.data, np.uint8)
        self._next_bytes = self.bytes[1:]
        self._hops = np.minimum(self._next_bytes, np.full_like(self._next_bytes, 126))
        self._hops += 2  # the size of a field that starts here, or 128 if that takes more work to find
        self._max_steps = len(records) * keys + 64  # by then protobuf would have read the batch

    def windows(self, dtype: str) -> np.ndarray:
        """An array with an item that starts at every byte."""
        return np.ndarray(len(self.data) - np.dtype(dtype).itemsize + 1, dtype, self.data, strides=(1,))

    def payload(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The start and end of the content of the length-delimited fields at `at`."""
        first, start = self._next_bytes.take(at, mode="clip"), at + 2
        if first.tobytes().isascii():
            return start, start + first
        length = first.astype(np.int64)
        longer = (first > 0x7F).nonzero()[0]
        for shift in (7, 14, 21, 28):
            byte = self.bytes.take(start[longer], mode="clip")
            length[longer] += (byte.astype(np.int64) - 1) << shift  # the 1 is the previous byte's continuation bit
            start[longer] += 1
            if byte.tobytes().isascii():
                return start, start + length
            longer = longer[byte > 0x7F]
        raise Irregular

    def _expect_tag(self, at: np.ndarray, tag: int) -> None:
        if self.bytes.take(at, mode="clip").tobytes() != bytes([tag]) * len(at):
            raise Irregular

    def field(self, at: np.ndarray, tag: int) -> tuple[np.ndarray, np.ndarray]:
        self._expect_tag(at, tag)
        return self.payload(at)

    def only_field(self, starts: np.ndarray, stops: np.ndarray, tag: int) -> np.ndarray:
        """For messages that are empty or hold one field: where its content starts."""
        some = starts != stops
        if np.count_nonzero(some) < len(some):
            result = starts.copy()
            result[some] = self.only_field(starts[some], stops[some], tag)
            return result
        inner, ends = self.field(starts, tag)
        _expect_equal(ends, stops)
        return inner

    def repeated(self, at: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For messages that hold only field 1: the number of items in each, and the start and end of every item."""
        hops, arrived, trail, short = self._hops, bytes(len(at)), [at], True
        hops[stops] = 0  # a message that has reached its end waits there for the others
        while (signs := (hop := hops.take(at, mode="clip")).tobytes()) != arrived:
            if len(trail) > self._max_steps or len(trail) * len(at) > 4 * len(hops):
                raise Irregular
            following = at + hop
            if not signs.isascii():
                long, short = (hop > 0x7F).nonzero()[0], False
                following[long] = self.payload(at[long])[1]
            trail.append(at := following)
        _expect_equal(at, stops)
        places = np.array(trail).T
        heads, ends = places[:, :-1].ravel(), places[:, 1:].ravel()
        real = heads != ends
        counts = np.full(len(at), len(trail) - 1)
        if np.count_nonzero(real) < len(real):
            counts = real.reshape(len(at), -1).sum(1)
            heads, ends = heads[real], ends[real]
        self._expect_tag(heads, _FIELD_1)
        return counts, heads + 2 if short else self.payload(heads)[0], ends

    def lists(self, first: np.ndarray, last: np.ndarray, dtype: DType) -> Column:
        """Reads the `value` fields of map entries, each an empty range if the entry is absent."""
        size = last - first
        missing = size == 0
        simple = self.windows("<i8")[first] & _HEADER_MASK == _HEADERS[dtype].take(size, mode="clip")
        starts = np.minimum(first + _HEADER_SIZE, last)
        others = (simple == missing).nonzero()[0]
        if len(others):
            ends = last[others]
            features = self.only_field(first[others], ends, _FIELD_2)
            missing[others] = features == ends
            inner = self.only_field(features, ends, _KINDS[dtype])
            starts[others] = inner if dtype is dtypes.string else self.only_field(inner, ends, _FIELD_1)
        if dtype is dtypes.string:
            lengths, values = self._byte_lists(starts, last, simple, others)
        else:
            lengths, values = (self._float_lists if dtype is dtypes.float32 else self._int_lists)(starts, last)
        return Column(lengths, missing, values)

    def steps(self, first: np.ndarray, last: np.ndarray, dtype: DType) -> Steps:
        """Reads `value` fields that hold a list of features."""
        counts, features, ends = self.repeated(self.only_field(first, last, _FIELD_2), last)
        inner = self.only_field(features, ends, _KINDS[dtype])
        if dtype is dtypes.string:
            lengths, starts, stops = self.repeated(inner, ends)
            values = strings(cut(self.data, starts, stops - starts))
        else:
            read = self._float_lists if dtype is dtypes.float32 else self._int_lists
            lengths, values = read(self.only_field(inner, ends, _FIELD_1), ends)
        return Steps(counts, first == last, Column(lengths, features == ends, values))

    def _byte_lists(
        self, starts: np.ndarray, stops: np.ndarray, single: np.ndarray, others: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        lengths, first, last = single.astype(np.int64), starts[single], stops[single]
        if len(others):
            lengths[others], more_first, more_last = self.repeated(starts[others], stops[others])
            alone = single.repeat(lengths)
            merged = np.empty((2, len(alone)), np.int64)
            for row, ones, rest in zip(merged, (first, last), (more_first, more_last)):
                row[alone], row[~alone] = ones, rest
            first, last = merged
        return lengths, strings(cut(self.data, first, last - first))

    def _float_lists(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = stops - starts
        if np.count_nonzero(size & 3):
            raise Irregular
        lengths = size >> 2
        total = int(lengths.sum())
        if total > 32 * len(lengths):
            return lengths, np.frombuffer(b"".join(cut(self.data, starts, size)), "<f4")
        if total != len(lengths) or largest(lengths) > 1:
            starts = (stops - size.cumsum()).repeat(lengths) + np.arange(0, 4 * total, 4)
        return lengths, self.windows("<f4")[starts]

    def _int_lists(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = stops - starts
        packed = self.bytes.take(ranges(starts, size))
        if packed.tobytes().isascii():
            return size, packed.astype(np.int64)
        if not self.bytes.take(stops - 1).tobytes().isascii():
            raise Irregular
        is_last = packed < 0x80
        last = is_last.nonzero()[0]
        widths = last.copy()
        widths[1:] -= last[:-1]
        widths[0] += 1
        if largest(widths) > 10:
            raise Irregular
        values = packed.take(last).astype(np.int64)
        longer = (widths > 1).nonzero()[0]
        for back in range(1, largest(widths)):
            values[longer] = values[longer] << 7 | packed.take(last[longer] - back) & 0x7F
            longer = longer[widths[longer] > back + 1]
        splits = splits_of(is_last).take(splits_of(size))
        return splits[1:] - splits[:-1], values


class _Keys:
    """Finds the wanted entries of maps. It keeps the keys grouped by type, so that each type is read in one go."""

    def __init__(self, keys: Sequence[bytes], types: Sequence[DType]) -> None:
        self._width = max(map(len, keys), default=0) // 8 * 8 + 8
        self._usable = False
        if len(set(keys)) < len(keys) or self._width > _LONGEST_KEY:
            return
        self._by_type = {dtype: [i for i, kind in enumerate(types) if kind is dtype] for dtype in dict.fromkeys(types)}
        self._masks = (np.tri(self._width + 1, self._width, -1, np.uint8) * np.uint8(0xFF)).view(np.uint64)
        grouped = [keys[index] for group in self._by_type.values() for index in group]
        self._words = np.array(grouped, f"S{self._width}").view(np.uint64).reshape(len(keys), self._width // 8)
        # A perfect hash: try factors until the top bits tell all the keys apart.
        bits = min(2 * len(keys).bit_length() + 1, 22)
        self._shift, self._slots = 64 - bits, np.zeros(1 << bits, np.int32)
        for attempt in range(_HASH_ATTEMPTS):
            self._factors = np.frombuffer(Random(attempt).randbytes(self._width + 8), np.uint64) | 1
            self._hashes = self._hash(self._words, sizes(grouped))
            if len(set((self._hashes >> self._shift).tolist())) == len(keys):
                self._slots[self._hashes >> self._shift] = np.arange(len(keys))
                self._usable = True
                return

    def _hash(self, words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        result = lengths.view(np.uint64) * self._factors[-1]
        for column, factor in zip(words.T, self._factors):
            result += column * factor
        return result

    def _match(self, wire: _Wire, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
        """Which of the given keys are wanted, and the slot of each of those."""
        words = wire.windows(f"V{self._width}")[starts].view(np.uint64).reshape(len(starts), self._width // 8)
        words &= self._masks.take(lengths, 0, mode="clip")
        hashes = self._hash(words, lengths)
        slots = self._slots.take((hashes >> self._shift).view(np.int64)).astype(np.int64)
        wanted: np.ndarray | slice = slice(None)
        if np.count_nonzero(others := self._hashes.take(slots) != hashes):
            wanted = (~others).nonzero()[0]
            words, slots = words.take(wanted, 0), slots[wanted]
        _expect_equal(words, self._words.take(slots, 0))
        return wanted, slots

    def _locate(self, wire: _Wire, starts: np.ndarray, stops: np.ndarray) -> Iterator[tuple]:
        """For each type: its keys' numbers, and a range of bytes for each of those and each map, empty if absent."""
        if not self._usable:
            raise Irregular
        if not self._by_type:
            return
        counts, entries, ends = wire.repeated(starts, stops)
        key_starts, key_stops = wire.field(entries, _FIELD_1)
        if np.count_nonzero(key_stops >= ends):
            raise Irregular
        wanted, slots = self._match(wire, key_starts, key_stops - key_starts)
        cells = slots * len(starts) + row_ids(counts)[wanted]
        first, last = np.zeros((2, len(self._words), len(starts)), np.int64)
        first.ravel()[cells], last.ravel()[cells] = key_stops[wanted], ends[wanted]  # a key's last entry counts
        for dtype, group in self._by_type.items():
            yield dtype, group, first[: len(group)], last[: len(group)]
            first, last = first[len(group) :], last[len(group) :]

    def features(self, wire: _Wire, starts: np.ndarray, stops: np.ndarray) -> list[Column]:
        columns = {}
        for dtype, group, first, last in self._locate(wire, starts, stops):
            lengths, missing, values = wire.lists(first.ravel(), last.ravel(), dtype)
            lengths, missing = lengths.reshape(first.shape), missing.reshape(first.shape)
            ends = list(accumulate(lengths.sum(1).tolist(), initial=0))
            for place, index in enumerate(group):
                columns[index] = Column(lengths[place], missing[place], values[ends[place] : ends[place + 1]])
        return [columns[index] for index in range(len(columns))]

    def feature_lists(self, wire: _Wire, starts: np.ndarray, stops: np.ndarray) -> list[Steps]:
        lists: dict[int, Steps] = {}
        for dtype, group, first, last in self._locate(wire, starts, stops):
            lists.update(zip(group, map(wire.steps, first, last, [dtype] * len(group))))
        return [lists[index] for index in range(len(lists))]


_keys = lru_cache(64)(_Keys)


def scan_examples(records: list[bytes], wanted: Request) -> list[Column]:
    wire = _Wire(records, len(wanted[0]))
    return _keys(*wanted).features(wire, wire.only_field(wire.starts, wire.stops, _FIELD_1), wire.stops)


def scan_sequence_examples(records: list[bytes], context: Request, lists: Request) -> tuple[list[Column], list[Steps]]:
    wire = _Wire(records, len(context[0]) + len(lists[0]))
    has_context = (wire.starts < wire.stops) & (wire.bytes.take(wire.starts) == _FIELD_1)
    start, middle = wire.starts.copy(), wire.starts.copy()
    start[has_context], middle[has_context] = wire.payload(wire.starts[has_context])
    rest = wire.only_field(middle, wire.stops, _FIELD_2)
    return _keys(*context).features(wire, start, middle), _keys(*lists).feature_lists(wire, rest, wire.stops)
