"""Reads a message that was too large for one protobuf and was stored in chunks, such as `saved_model.cpb`.

The file is in the Riegeli format. Its last record says where in the message each of the others belongs. The format's
hashes are not checked, as a `.pb` file has none either.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from tensorlet.base import cancellation, errors, extras, limits
from tensorlet.formats import messages
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.varints import read_varint

SIGNATURE = bytes.fromhex("83af70d10d884a3f")
_BLOCK, _BLOCK_HEADER = 1 << 16, 24
_HEADER = struct.Struct("<8xQ8xQ8x")
"""Of a group of records: the size of its data, and its kind in the low byte of their number."""
_NO_RECORDS = b"smp"
"""The kinds of the signature, of metadata and of padding."""
_JOIN_VERSION = 0


def read_chunked(path: str, data: bytes, message_type: Any) -> Any:
    try:
        *chunks, last = _records(path, data)
        metadata, message = messages.ChunkMetadata.FromString(last), message_type()
        if metadata.version.join_version > _JOIN_VERSION:
            raise errors.UnimplementedError(None, None, f"{path} has its chunks in a newer form than Tensorlet reads")
        if len(metadata.chunks) != len(chunks):
            raise ValueError(f"it lists {len(metadata.chunks)} chunks, and has {len(chunks)}")
        _merge(message, metadata.message, dict(enumerate(chunks)))
    except (ValueError, LookupError, TypeError, AttributeError, struct.error, messages.DecodeError) as error:
        raise corrupt(path, f"it does not hold a valid {message_type.DESCRIPTOR.name} in chunks ({error})") from None
    return message


def _records(path: str, data: bytes) -> Iterator[bytes]:
    """Each block of the file starts with a header that only helps to seek, and may interrupt anything."""
    view = memoryview(data)
    plain = b"".join(view[start + _BLOCK_HEADER : start + _BLOCK] for start in range(0, len(data), _BLOCK))
    position = total = 0
    while position < len(plain):
        cancellation.poll()
        size, tag = _HEADER.unpack_from(plain, position)
        kind, count, start = tag & 0xFF, tag >> 8, position + _HEADER.size
        if start + size > len(plain):
            raise ValueError("it ends early")
        if kind == ord("r"):
            length, at = read_varint(group := plain[start : start + size], 1)
            sizes, values = (
                _expanded(path, group[0], part, total) for part in (group[at : at + length], group[at + length :])
            )
            total += len(sizes) + len(values)
            yield from _split(values, sizes, count)
        elif kind not in _NO_RECORDS:
            raise errors.UnimplementedError(None, None, f"{path} has Riegeli records of the kind {chr(kind)!r}")
        position = max(start + size, position + count)


def _expanded(path: str, compression: int, data: bytes, before: int) -> bytes:
    if not compression:
        return data
    if compression != ord("b"):
        raise errors.UnimplementedError(None, None, f"{path} is compressed with {chr(compression)!r}, and not Brotli")
    size, start = read_varint(data, 0)
    limits.check_bytes(before + size, f"The content of {path}")
    try:
        brotli = extras.require("brotli", f"Reading {path}", "chunked")
    except ImportError as error:
        raise errors.UnimplementedError(None, None, str(error)) from None
    try:
        expanded = (decoder := brotli.Decompressor()).process(data[start:], output_buffer_limit=size + 1)
    except brotli.error as error:
        raise ValueError(error) from None
    if len(expanded) != size or not decoder.is_finished():
        raise ValueError("compressed data has the wrong length")
    return expanded


def _split(values: bytes, sizes: bytes, count: int) -> Iterator[bytes]:
    position = start = 0
    for _ in range(count):
        size, position = read_varint(sizes, position)
        yield values[start : (start := start + size)]
    if start != len(values):
        raise ValueError("its records do not have the sizes that it lists")


def _steps(field: Any) -> list[tuple[str, Any]]:
    def described(step: Any) -> tuple[str, Any]:
        if (kind := step.WhichOneof("kind")) == "map_key":
            return kind, getattr(step.map_key, step.map_key.WhichOneof("type"))
        return kind, getattr(step, kind)

    return [*map(described, field.field_tag)]


def _merge(message: Any, part: Any, chunks: dict[int, bytes]) -> None:
    """Each chunk is used up, so the message cannot be larger than they are."""
    if part.HasField("chunk_index"):
        message.MergeFromString(chunks.pop(part.chunk_index))
    for field in sorted(part.chunked_fields, key=lambda field: (_steps(field), field.message.chunk_index)):
        _place(message, _steps(field), field.message, chunks)


def _place(message: Any, steps: list[tuple[str, Any]], part: Any, chunks: dict[int, bytes]) -> None:
    """Follows field numbers, each with an index or key where it needs one. An index may be that of a new item."""
    while steps:
        field = message.DESCRIPTOR.fields_by_number[steps.pop(0)[1]]
        holder, key = getattr(message, field.name), steps.pop(0) if steps and steps[0][0] != "field" else None
        kind = field.message_type.fields_by_name["value"] if key and key[0] == "map_key" else field
        if kind.message_type is None:
            _set(message, field.name, key, _scalar(kind, chunks.pop(part.chunk_index)))
            return
        if key and key[0] == "index" and key[1] == len(holder):
            holder.add()
        message = holder[key[1]] if key else holder
    message.SetInParent()
    _merge(message, part, chunks)


def _set(message: Any, name: str, key: tuple[str, Any] | None, value: Any) -> None:
    if key is None:
        setattr(message, name, value)
    elif key == ("index", len(getattr(message, name))):
        getattr(message, name).append(value)
    else:
        getattr(message, name)[key[1]] = value


def _scalar(field: Any, chunk: bytes) -> Any:
    """Anything but bytes is stored as text."""
    if field.type == field.TYPE_BYTES:
        return chunk
    if field.enum_type is not None:
        return field.enum_type.values_by_name[chunk.decode()].number
    readers: dict[int, Any] = {field.CPPTYPE_STRING: str, field.CPPTYPE_BOOL: "true".__eq__}
    readers |= dict.fromkeys([field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE], float)
    return readers.get(field.cpp_type, int)(chunk.decode())
