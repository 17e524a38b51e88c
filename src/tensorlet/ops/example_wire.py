"""Reads features from a whole batch of serialized `tf.Example`s at once, with NumPy, building no messages.

It understands the encoding that protobuf libraries write. For anything else, valid or not, it raises `Irregular`, and
the caller asks protobuf itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.ops.bytestrings import cut, sizes, strings
from tensorlet.ops.partitions import largest, ranges, splits_of

_FIELD_1, _FIELD_2, _FIELD_3 = 0x0A, 0x12, 0x1A
"""The tags of length-delimited fields."""
_KINDS = {dtypes.string: _FIELD_1, dtypes.float32: _FIELD_2, dtypes.int64: _FIELD_3}
_LONGEST_KEY = 512


class Irregular(Exception):
    """The batch is not in the usual encoding, does not have the requested types, or is quicker to read otherwise."""


class Column(NamedTuple):
    """One feature of a batch. A row that does not have the feature has length 0 and is `missing`."""

    lengths: np.ndarray
    missing: np.ndarray
    values: np.ndarray


def _expect_equal(a: np.ndarray, b: np.ndarray) -> None:
    if a.tobytes() != b.tobytes():
        raise Irregular


class _Wire:
    """The batch in one buffer. Methods take and give arrays of positions in it."""

    def __init__(self, records: list[bytes], padding: int, max_steps: int) -> None:
        self.data = b"".join([*records, bytes(padding)])
        self.bytes = np.frombuffer(self.data, np.uint8)
        self._next_bytes = self.bytes[1:]
        self._max_steps = max_steps

    def windows(self, dtype: str) -> np.ndarray:
        """An array with an item that starts at every byte."""
        return np.ndarray(len(self.data) - np.dtype(dtype).itemsize + 1, dtype, self.data, strides=(1,))

    def _payload(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
        return self._payload(at)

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
        """For messages that hold only field 1: the owner, start and end of all first items, all second items, ..."""
        owners = np.arange(len(at))
        steps = [(owners[:0],) * 4]
        for _ in range(self._max_steps):
            alive = at < stops
            remaining = np.count_nonzero(alive)
            if remaining < len(at):
                if np.count_nonzero(at > stops):
                    break
                at, stops, owners = at[alive], stops[alive], owners[alive]
            if not remaining:
                heads, *found = map(np.concatenate, zip(*steps))
                self._expect_tag(heads, _FIELD_1)
                return found[0], found[1], found[2]
            start, end = self._payload(at)
            steps.append((at, owners, start, end))
            at = end
        raise Irregular

    def byte_lists(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owners, first, last = self.repeated(starts, stops)
        lengths = np.bincount(owners, minlength=len(starts))
        if largest(lengths) > 1:
            order = owners.argsort(kind="stable")
            first, last = first[order], last[order]
        return lengths, strings(cut(self.data, first, last - first))

    def float_lists(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = self.only_field(starts, stops, _FIELD_1)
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

    def int_lists(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = self.only_field(starts, stops, _FIELD_1)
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


class WireReader:
    """Reads one set of features; a key may be given only once."""

    def __init__(self, keys: Sequence[bytes], types: Sequence[DType]) -> None:
        self._width = max(map(len, keys), default=0) // 8 * 8 + 8
        if not keys or len(set(keys)) < len(keys) or self._width > _LONGEST_KEY:
            raise Irregular
        self._by_type = {dtype: [i for i, kind in enumerate(types) if kind is dtype] for dtype in dict.fromkeys(types)}
        self._masks = (np.tri(self._width + 1, self._width, -1, np.uint8) * np.uint8(0xFF)).view(np.uint64)
        self._factors = np.cumprod(np.full(self._width // 8, 0x9E3779B97F4A7C15, np.uint64))
        grouped = [keys[index] for group in self._by_type.values() for index in group]
        words = np.array(grouped, f"S{self._width}").view(np.uint64).reshape(len(keys), -1)
        hashes = self._hash(words, sizes(grouped))
        self._slots = hashes.argsort()
        self._hashes, self._words = hashes[self._slots], words[self._slots]

    def _hash(self, words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        result = lengths.astype(np.uint64)
        for column, factor in zip(words.T, self._factors):
            result += column * factor
        return result

    def _match(self, wire: _Wire, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
        """Which of the given keys are wanted, and the slot of each of those."""
        words = wire.windows(f"V{self._width}")[starts].view(np.uint64).reshape(len(starts), self._width // 8)
        words &= self._masks.take(lengths, 0, mode="clip")
        hashes = self._hash(words, lengths)
        places = self._hashes[:-1].searchsorted(hashes)
        wanted: np.ndarray | slice = slice(None)
        if np.count_nonzero(others := self._hashes.take(places) != hashes):
            wanted = (~others).nonzero()[0]
            words, places = words.take(wanted, 0), places[wanted]
        _expect_equal(words, self._words.take(places, 0))
        return wanted, self._slots.take(places)

    def read(self, records: list[bytes]) -> list[Column]:
        batch, count = len(records), len(self._slots)
        wire = _Wire(records, self._width + 8, max_steps=batch * count)
        bounds = splits_of(sizes(records))
        rows, entries, stops = wire.repeated(wire.only_field(bounds[:-1], bounds[1:], _FIELD_1), bounds[1:])
        key_starts, key_stops = wire.field(entries, _FIELD_1)
        if np.count_nonzero(key_stops > stops):
            raise Irregular
        wanted, slots = self._match(wire, key_starts, key_stops - key_starts)
        cells = slots * batch + rows[wanted]
        stops = stops[wanted]
        # Each feature of each row gets a range of bytes, empty if it is absent. A key's last entry counts.
        first, last = np.zeros((2, count * batch), np.int64)
        first[cells], last[cells] = wire.only_field(key_stops[wanted], stops, _FIELD_2), stops
        missing = (first == last).reshape(count, batch)
        columns: dict[int, Column] = {}
        for dtype, group in self._by_type.items():
            done = len(columns)
            part = slice(done * batch, (done + len(group)) * batch)
            read = {dtypes.string: wire.byte_lists, dtypes.float32: wire.float_lists, dtypes.int64: wire.int_lists}
            lengths, values = read[dtype](wire.only_field(first[part], last[part], _KINDS[dtype]), last[part])
            lengths = lengths.reshape(len(group), batch)
            ends = lengths.sum(1).cumsum().tolist()
            for index, row_lengths, absent, start, end in zip(group, lengths, missing[done:], [0, *ends], ends):
                columns[index] = Column(row_lengths, absent, values[start:end])
        return [columns[index] for index in range(count)]
