"""Reads FlatBuffers tables, by the numbers of their fields. Whatever lies outside the buffer is an IndexError."""

from __future__ import annotations

import numpy as np


class FlatTable:
    """By default, the buffer's root. A field that is absent reads as zero or empty."""

    def __init__(self, data: memoryview, at: int | None = None) -> None:
        self._data = data
        self._at = self._number(0, 4) if at is None else at
        layout = self._at - self._number(self._at, 4, signed=True)
        self._fields = self._bytes(layout + 4, self._number(layout, 2) - 4)

    def _bytes(self, at: int, size: int) -> memoryview:
        if at < 0 or size < 0 or at + size > len(self._data):
            raise IndexError(f"it has {len(self._data)} bytes, but refers to {size} at offset {at}")
        return self._data[at : at + size]

    def _number(self, at: int, size: int, signed: bool = False) -> int:
        return int.from_bytes(self._bytes(at, size), "little", signed=signed)

    def _place(self, field: int) -> int:
        offset = int.from_bytes(self._fields[2 * field : 2 * field + 2], "little")
        return offset and self._at + offset

    def _target(self, place: int) -> int:
        return place + self._number(place, 4)

    def _counted(self, place: int, itemsize: int) -> memoryview:
        at = self._target(place)
        return self._bytes(at + 4, self._number(at, 4) * itemsize)

    def integer(self, field: int, default: int = 0) -> int:
        """An int32."""
        return self._number(place, 4, signed=True) if (place := self._place(field)) else default

    def byte(self, field: int) -> int:
        return self._number(place, 1) if (place := self._place(field)) else 0

    def vector(self, field: int, dtype: type, width: int = 1) -> np.ndarray:
        """A view of numbers, or of structs of `width` numbers."""
        place = self._place(field)
        return np.frombuffer(self._counted(place, width * np.dtype(dtype).itemsize) if place else b"", dtype)

    def text(self, field: int) -> bytes:
        return bytes(self._counted(place, 1)) if (place := self._place(field)) else b""

    def texts(self, field: int, indices: list[int]) -> list[bytes]:
        """Some of a vector of strings. The caller checks the indices, against the length of its `vector`."""
        first = self._target(self._place(field)) + 4
        return [bytes(self._counted(first + 4 * index, 1)) for index in indices]

    def table(self, field: int) -> FlatTable | None:
        return FlatTable(self._data, self._target(place)) if (place := self._place(field)) else None
