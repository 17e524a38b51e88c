"""Reads a protobuf message from a file, in the binary or the text format."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors, garbage
from tensorlet.base.timeouts import interruptible
from tensorlet.filesystem.base import ABSENT
from tensorlet.formats import chunked, messages
from tensorlet.formats.diagnosis import HEAD_SIZE, corrupt, refuse_foreign

MAX_MESSAGE_BYTES = 2**31 - 1
"""Protobuf's own limit."""

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
"""Text has none of these. A binary message has one within its first field or two, as a tag."""


def read_message(path: str, message_type: Any) -> Any:
    """Parses the file, whose content, not its name, tells binary from text. Damage is a DataLossError."""
    files, name = filesystem.for_path(path), message_type.DESCRIPTOR.name
    head = files.read(path, HEAD_SIZE)
    refuse_foreign(path, head)
    if not head:
        raise corrupt(path, "it is empty")
    if head.startswith(chunked.SIGNATURE):
        return chunked.read_chunked(path, files.read(path), message_type)
    if files.stat(path).length > MAX_MESSAGE_BYTES:
        raise errors.InvalidArgumentError(None, None, f"{path} is not a {name}: a protobuf is smaller than 2 GiB")
    garbage.loads.settle()
    data = files.read(path)
    garbage.loads.bytes += len(data)
    if data.startswith(_UTF16_MARKS) or not _CONTROL_BYTE.search(data, 0, 4096):
        return _parse_text(path, data, message_type)
    return parse_binary(path, data, message_type)


@contextmanager
def unchanged(path: str) -> Iterator[None]:
    """Refuses what the block read if the marker file `path` was replaced meanwhile: it could be of two models."""
    replaced = errors.AbortedError(None, None, f"{path} was replaced while it was being loaded. Load it again.")
    try:
        is_same = filesystem.for_path(path).watch(path)
    except errors.NotFoundError:
        raise replaced from None

    def check() -> None:
        with suppress(*ABSENT):
            if is_same():
                return
        raise replaced

    try:
        yield
    except (errors.NotFoundError, errors.DataLossError, errors.InvalidArgumentError):
        check()
        raise
    check()


def parse_binary(path: str, data: bytes, message_type: Any) -> Any:
    """Parses `data`, which came from the file `path`."""
    try:
        return message_type.FromString(data)
    except (messages.DecodeError, UnicodeDecodeError):
        raise corrupt(path, f"it does not hold a valid {message_type.DESCRIPTOR.name}") from None


@interruptible
def _parse_text(path: str, data: bytes, message_type: Any) -> Any:
    from google.protobuf import text_format

    try:
        text = data.decode("utf-16" if data.startswith(_UTF16_MARKS) else "utf-8-sig")
        return text_format.Merge(re.sub(r"\r\n?", "\n", text), message_type(), descriptor_pool=messages.POOL)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        reason = f"it is not a valid {message_type.DESCRIPTOR.name} in text format ({str(error)[:300]})"
        raise corrupt(path, reason) from None
