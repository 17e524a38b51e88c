"""Routines that keep an array of any type and size in a string, so that a loop can carry it as one element."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Bytes, Raw, Strings, Words

HEAD = 8
"""The bytes that come before the array's."""


@NativeRoutine
def pack(head: Raw, values: Raw, splits: Words, size: int, scratch: Bytes, packed: Strings) -> None:
    """Each row of `values`, whose elements have `size` bytes, after the one `head`."""
    scratch[:HEAD] = head
    for row in range(len(packed)):
        part = values[splits[row] * size : splits[row + 1] * size]
        scratch[HEAD : HEAD + len(part)] = part
        packed[row] = scratch[: HEAD + len(part)]


@NativeRoutine
def unpack(packed: Strings, heads: Raw, values: Raw) -> None:
    at = 0
    for row in range(len(packed)):
        part = packed[row][HEAD:]
        heads[row * HEAD : (row + 1) * HEAD] = packed[row][:HEAD]
        values[at : at + len(part)] = part
        at += len(part)
    assert at == len(values)
