"""Routines that read serialized examples, in the encoding that protobuf libraries write. They decline any other.

`spans` has three words for each message: its record, and its start and end there. All are 0 for an absent message.
"""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Flags, Floats, Strings, Words, little_endian
from tensorlet.compiler.routines.lookups import place_of

_FIELD_1, _FIELD_2, _FIELD_3 = 0x0A, 0x12, 0x1A
"""The tags of length-delimited fields."""
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = _FIELD_1, _FIELD_2, _FIELD_3


def _varint(data: bytes, at: int, most_bits: int) -> tuple[int, int]:
    """A number, and where it ends."""
    value, shift = 0, 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        assert shift < most_bits
    return value | data[at] << shift, at + 1


def _field(data: bytes, at: int, tag: int) -> tuple[int, int]:
    """The start and end of the content of the field at `at`."""
    assert data[at] == tag
    size, start = _varint(data, at + 1, 32)
    assert start + size <= len(data)
    return start, start + size


def _only_field(message: bytes, tag: int) -> bytes:
    """The content of a message's one field; empty if it has none."""
    start = 0
    if len(message):
        start, stop = _field(message, 0, tag)
        assert stop == len(message)
    return message[start:]


def _message(records: Strings, spans: Words, index: int) -> bytes:
    return records[spans[3 * index]][spans[3 * index + 1] : spans[3 * index + 2]]


def _note(spans: Words, index: int, row: int, start: int, stop: int) -> None:
    spans[3 * index], spans[3 * index + 1], spans[3 * index + 2] = row, start, stop


@NativeRoutine
def locate(records: Strings, fields: int, wanted: int, keys: Strings, slots: Words, spans: Words) -> None:
    """Finds each key's value in each record, whose `fields` fields are maps, in the map numbered `wanted`."""
    for row in range(len(records)):
        record, end = records[row], 0
        for number in range(1, fields + 1):
            if end == len(record) or record[end] != number << 3 | 2:
                continue
            at, end = _field(record, end, number << 3 | 2)
            while at < end and number == wanted:
                entry, at = _field(record[:end], at, _FIELD_1)
                key, key_end = _field(record[:at], entry, _FIELD_1)
                value, value_end = _field(record[:at], key_end, _FIELD_2)
                assert value_end == at
                place = place_of(keys, slots, record[key:key_end])
                if place:
                    _note(spans, (place - 1) * len(records) + row, row, value, value_end)
        assert end == len(record)


@NativeRoutine
def list_steps(records: Strings, spans: Words, counts: Words, steps: Words) -> int:
    """Counts the features in feature lists, and notes their spans in `steps` unless that is empty."""
    total = 0
    for index in range(len(counts)):
        features, offset, at, before = _message(records, spans, index), spans[3 * index + 1], 0, total
        while at < len(features):
            start, at = _field(features, at, _FIELD_1)
            if len(steps):
                _note(steps, total, spans[3 * index], offset + start, offset + at)
            total += 1
        counts[index] = total - before
    return total


@NativeRoutine
def measure(records: Strings, spans: Words, kind: int, lengths: Words, missing: Flags) -> int:
    """Counts the values of features, whose lists have the field number `kind`."""
    total, tag = 0, kind << 3 | 2
    for index in range(len(lengths)):
        feature, count, at = _message(records, spans, index), 0, 0
        values = _only_field(feature, tag)
        if tag == _BYTES_LIST:
            while at < len(values):
                _, at = _field(values, at, _FIELD_1)
                count += 1
        elif tag == _FLOAT_LIST:
            count = len(_only_field(values, _FIELD_1)) >> 2
        else:
            packed = _only_field(values, _FIELD_1)
            for at in range(len(packed)):
                count += packed[at] < 0x80
        lengths[index], missing[index] = count, len(feature) == 0
        total += count
    return total


@NativeRoutine
def read_strings(records: Strings, spans: Words, values: Strings) -> None:
    count = 0
    for index in range(len(spans) // 3):
        items, at = _only_field(_message(records, spans, index), _BYTES_LIST), 0
        while at < len(items):
            start, at = _field(items, at, _FIELD_1)
            values[count] = items[start:at]
            count += 1


@NativeRoutine
def read_floats(records: Strings, spans: Words, values: Floats) -> None:
    count = 0
    for index in range(len(spans) // 3):
        packed = _only_field(_only_field(_message(records, spans, index), _FLOAT_LIST), _FIELD_1)
        for at in range(0, len(packed), 4):
            values[count] = little_endian(packed, at, 4)
            count += 1


@NativeRoutine
def read_integers(records: Strings, spans: Words, values: Words) -> None:
    count = 0
    for index in range(len(spans) // 3):
        packed, at = _only_field(_only_field(_message(records, spans, index), _INT64_LIST), _FIELD_1), 0
        while at < len(packed):
            values[count], at = _varint(packed, at, 64)
            count += 1


@NativeRoutine
def dense_places(lengths: Words, missing: Flags, size: int, places: Words) -> None:
    """For rows of `size`: each element's place in a vector of the default row and then the values."""
    taken = size
    for row in range(len(lengths)):
        present = missing[row] ^ 1
        assert lengths[row] == size * present
        for column in range(size):
            places[row * size + column] = taken * present + column
        taken += size * present
