"""Lists of words, in the compact form that `native/constants.c` reads. Some words are only known when it runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

LITERAL, REGISTER, KERNEL, ADDRESS = range(4)


class Word(NamedTuple):
    """The content of a register, the address of a kernel, or an `offset` from that of a constant."""

    tag: int
    number: int
    offset: Any = 0

    def __add__(self, offset: Any) -> Word:
        return self._replace(offset=self.offset + offset)


def packed(words: Sequence[Any]) -> bytes:
    """Each number has its sign in the lowest bit, and two bits of tag below that. It is written seven bits a byte."""
    result = bytearray()

    def write(word: Any) -> None:
        tag, number, offset = getattr(word, "word", word) if not isinstance(word, int) else (LITERAL, word, 0)
        bits = (number << 1 ^ number >> 63) << 2 | tag
        while bits > 127:
            result.append(bits & 127 | 128)
            bits >>= 7
        result.append(bits)
        if tag == ADDRESS:
            write(offset)

    for word in words:
        write(word)
    return bytes(result)


def counted(words: Sequence[Any]) -> list[Any]:
    return [len(words), *words]
