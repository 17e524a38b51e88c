"""Strings that encode other things: CSV, raw numbers, base64, compressed data and serialized tensors."""

from __future__ import annotations

import binascii
import re
import string
import zlib
from contextlib import suppress
from functools import cache
from itertools import repeat

import numpy as np

from tensorlet.base import errors, limits
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.strings import pad_bytes, read_base64, split_csv, write_base64
from tensorlet.core.arrays import Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType, variant
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.io.tensor_messages import tensor_bytes, tensor_from_bytes
from tensorlet.ops.rules import like_input, scalar, unknown
from tensorlet.ops.sparse.partitions import filled, splits_of
from tensorlet.ops.text.bytestrings import (
    PLAIN_TYPES,
    cut,
    items,
    parse_numbers,
    scratch,
    scratch_for,
    sizes,
    strings,
)

MAX_DECOMPRESSED_BYTES = 1 << 30
"""The most that one DecodeCompressed node may produce in one run."""

_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_WEB_SAFE = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_").encode()
_TO_WEB_SAFE, _FROM_WEB_SAFE = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_+/=", b"+/!!!")


def _csv_fields(record: bytes, field: re.Pattern[bytes], delimiter: bytes, index: int) -> list[bytes]:
    fields: list[bytes] = []
    position, end = 0, len(record.rstrip(b"\r\n"))
    while position < end:
        match = field.match(record, position)
        if match is None:
            raise invalid(
                f"Field {len(fields)} in record {index} is malformed: an unquoted field cannot have quotes or line "
                "breaks inside, and a quoted one must double its quotes and end before a delimiter or the record's end"
            )
        fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        position = match.end()
    return [*fields, b""] if record.endswith(delimiter) else fields


def _csv_columns(records: list[bytes], delimiter: bytes, quoting: bool, count: int, chosen: tuple[int, ...]) -> list:
    special = b'"\r\n' if quoting else b"\r\n"
    if quoting and not chosen and delimiter not in special:
        table = np.empty((count, len(records)), object)
        arguments = strings(records), ord(delimiter), count, scratch(), table.ravel()
        if split_csv.run(len(records), *arguments) is not None:
            return table.tolist()
    joined = delimiter.join(records)
    if not any(byte in joined for byte in special) and all(records):
        widths = set(map(bytes.count, records, repeat(delimiter)))
        width = widths.pop() + 1 if len(widths) == 1 else 0
        if width > chosen[-1] if chosen else width == count:
            fields = joined.split(delimiter)
            return [fields[column::width] for column in chosen or range(count)]
    mark, quoted = re.escape(delimiter), rb'"((?:[^"]|"")*+)"' if quoting else rb"(?!)()"
    field = re.compile(rb"[\r\n]*+(?:%s|([^%s%s]*+))(?:%s|\Z)" % (quoted, special, mark, mark))
    rows = []
    for index, record in enumerate(records):
        plain = record and len(record.translate(None, special)) == len(record)
        row = record.split(delimiter) if plain else _csv_fields(record, field, delimiter, index)
        rows.append([row[column] for column in chosen if column < len(row)] if chosen else row)
        if len(rows[-1]) != count:
            raise invalid(f"Expect {count} fields but have {len(rows[-1])} in record {index}")
    return [[row[column] for row in rows] for column in range(count)]


@host_op("DecodeCSV", shape=like_input)
def decode_csv(
    context: Context,
    records: np.ndarray,
    defaults: list[np.ndarray],
    *,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: tuple[int, ...],
) -> list[np.ndarray]:
    delimiter, absent = as_bytes(field_delim), {b"", as_bytes(na_value)}
    if len(delimiter) != 1:
        raise invalid(f"field_delim should be only 1 char, got {field_delim!r}")
    if select_cols and (len(select_cols) != len(defaults) or np.diff([-1, *select_cols]).min() < 1):
        raise invalid(f"select_cols must be {len(defaults)} strictly increasing indices, got {list(select_cols)}")
    columns = _csv_columns(items(records), delimiter, use_quote_delim, len(defaults), select_cols)
    outputs = []
    for index, (texts, default) in enumerate(zip(columns, defaults)):
        if default.ndim > 1 or default.size > 1:
            raise invalid(f"There should only be 1 default per field but field {index} has shape {list(default.shape)}")
        present = None
        if not all(texts) or (na_value and not absent.isdisjoint(texts)):
            present = ~np.fromiter(map(absent.__contains__, texts), bool, len(texts))
            if not default.size:
                raise invalid(f"Field {index} is required but missing in record {present.argmin()}")
            texts = items(strings(texts)[present])
        try:
            values = strings(texts) if default.dtype.kind == "O" else parse_numbers(texts, default.dtype)
        except errors.InvalidArgumentError as error:
            raise invalid(f"Field {index}: {error.message}") from None
        if present is not None:
            found, values = values, filled(present.shape, default.dtype, default)
            values[present] = found
        outputs.append(values.reshape(records.shape))
    return outputs


def _numbers(data: bytes, shape: tuple[int, ...], size: int, dtype: np.dtype, little_endian: bool) -> np.ndarray:
    """Reads `size` bytes for each element of `shape`."""
    if size % dtype.itemsize:
        raise invalid(f"the length {size} is not a multiple of {dtype.itemsize}, the size of {dtype}")
    word = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    words = np.frombuffer(data, f"{'<' if little_endian else '>'}u{word}").astype(f"=u{word}", copy=False)
    return (words != 0 if dtype.kind == "b" else words.view(dtype)).reshape(*shape, size // dtype.itemsize)


@host_op("DecodeRaw", shape=lambda c: c.shapes[0].concatenate([None]))
def decode_raw(context: Context, x: np.ndarray, *, out_type: DType, little_endian: bool) -> np.ndarray:
    texts = items(x)
    lengths = set(map(len, texts))
    if len(lengths) > 1:
        raise invalid(f"DecodeRaw requires input strings to all be the same size, got {min(lengths)} to {max(lengths)}")
    return _numbers(b"".join(texts), x.shape, max(lengths, default=0), out_type.storage, little_endian)


def _padded_raw_shape(c: ShapeContext) -> TensorShape:
    length = c.value(1)
    return c.shapes[0].concatenate([None if length is None else max(length.item(), 0) // c.attrs["out_type"].size])


@host_op("DecodePaddedRaw", shape=_padded_raw_shape)
def decode_padded_raw(
    context: Context, x: np.ndarray, fixed_length: np.ndarray, *, out_type: DType, little_endian: bool
) -> np.ndarray:
    if scalar_item(fixed_length, "fixed_length") <= 0:
        raise invalid(f"fixed_length ({fixed_length}) must be greater than zero")
    limits.check_shape([max(x.size, 1), fixed_length], 1)
    data = x.astype(f"S{fixed_length}").tobytes()
    return _numbers(data, x.shape, int(fixed_length), out_type.storage, little_endian)


@traced("DecodePaddedRaw")
def _(xp: Arrays, x: Array, fixed_length: Array, *, out_type: DType) -> Array:
    if (width := scalar_item(xp.known(fixed_length), "fixed_length")) <= 0 or out_type.storage != np.uint8:
        raise NotKnown("only bytes have a routine")
    return pad_bytes(xp, x, width, Result((*x.shape, width), np.uint8))[0]


@host_op("EncodeBase64", shape=like_input)
def encode_base64(context: Context, x: np.ndarray, *, pad: bool) -> np.ndarray:
    with suppress(NotKnown):
        if write_base64.ready(x.size):
            return _encoded(NUMPY, x, pad=pad)
    lines = b"".join(map(binascii.b2a_base64, items(x))).translate(_TO_WEB_SAFE, b"" if pad else b"=")
    return strings(lines.split(b"\n"), x.shape)


@cache
def _character_pairs() -> np.ndarray:
    codes = np.frombuffer(_WEB_SAFE, np.uint8).astype(np.int32)
    return (codes[:, None] | codes << 8).ravel()


@traced("EncodeBase64")
def _encoded(xp: Arrays, x: Array, *, pad: bool) -> Array:
    return write_base64(xp, x, _character_pairs(), pad, scratch_for(xp, x, 2), Result(x.shape, object))[1]


@host_op("DecodeBase64", shape=like_input)
def decode_base64(context: Context, x: np.ndarray) -> np.ndarray:
    with suppress(NotKnown):
        if read_base64.ready(x.size):
            return _decoded(NUMPY, x)
    texts = items(x)
    bare = list(map(bytes.rstrip, texts, repeat(b"=")))
    given, lengths = sizes(texts), sizes(bare)
    lacking = -lengths % 4
    wrong = (lacking == 3) | ((given != lengths) & (given != lengths + lacking))
    if wrong.any():
        raise invalid(f"Invalid base64: string {wrong.argmax()} has the wrong length or padding")
    whole = b"".join(map(bytes.ljust, bare, (lengths + lacking).tolist(), repeat(b"A")))
    try:
        data = binascii.a2b_base64(whole.translate(_FROM_WEB_SAFE), strict_mode=True)
    except binascii.Error:
        raise invalid("Invalid character found in base64; it must be web-safe, with - and _ for + and /") from None
    return strings(cut(data, splits_of(lengths + lacking)[:-1] // 4 * 3, lengths * 3 // 4), x.shape)


@cache
def _character_bits() -> np.ndarray:
    table, shifts = np.full((4, 256), -1, np.int32), np.array([[26], [20], [14], [8]])
    table[:, [*_WEB_SAFE]] = (np.arange(64) << shifts).astype(np.uint32).byteswap()
    return table.ravel()


@traced("DecodeBase64")
def _decoded(xp: Arrays, x: Array) -> Array:
    return read_base64(xp, x, _character_bits(), scratch_for(xp, x), Result(x.shape, object))[1]


@host_op(
    "DecodeCompressed",
    shape=like_input,
    limits={"compression_type": ("", *_WINDOW_BITS)},
    lacks="Produces at most 1 GiB in one run",
)
def decode_compressed(context: Context, x: np.ndarray, *, compression_type: str) -> np.ndarray:
    if not compression_type:
        return x
    room, results = MAX_DECOMPRESSED_BYTES, []
    for index, data in enumerate(items(x)):
        members = []
        while data:  # a gzip file may have several members
            stream = zlib.decompressobj(_WINDOW_BITS[compression_type])
            try:
                members.append(stream.decompress(data, room + 1))
            except zlib.error as error:
                raise errors.DataLossError(None, None, f"string {index} is not {compression_type}: {error}") from None
            room -= len(members[-1])
            if room < 0:
                message = f"the decompressed data is larger than the limit of {MAX_DECOMPRESSED_BYTES} bytes"
                raise errors.ResourceExhaustedError(None, None, message)
            data = stream.unused_data if compression_type == "GZIP" else b""
        results.append(b"".join(members))
    return strings(results, x.shape)


@host_op("SerializeTensor", shape=scalar, limits={"T": (*PLAIN_TYPES, variant)})
def serialize_tensor(context: Context, x: np.ndarray, *, T: DType) -> np.ndarray:
    return strings([tensor_bytes(x, T)], ())


@host_op("ParseTensor", shape=unknown, limits={"out_type": (*PLAIN_TYPES, variant)})
def parse_tensor(context: Context, serialized: np.ndarray, *, out_type: DType) -> np.ndarray:
    return tensor_from_bytes(scalar_item(serialized, "serialized"), out_type)


not_differentiable("DecodeBase64", "DecodePaddedRaw", "DecodeRaw", "EncodeBase64", "ParseTensor", "SerializeTensor")
