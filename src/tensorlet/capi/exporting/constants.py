"""The library's one block of data. It holds each weight once, however many programs read it in forms of their own.

Products read their weights as panels, whose width depends on the instruction set and the shapes. The form that is met
first is stored, and is read straight from the library's file. For any other there is a recipe, which the library
follows when a program first needs it.
"""

from __future__ import annotations

from typing import BinaryIO, NamedTuple

import numpy as np

from tensorlet.base.digests import digest
from tensorlet.capi.exporting.streams import ADDRESS, Word, counted, packed
from tensorlet.compiler.schedule import weights, winograd

PANELS, STRINGS = range(2)
"""The kinds of recipe."""
_SMALL_BYTES = 1024
_MOST_PADDING = 1 / 128


class _Matrices(NamedTuple):
    """The first fields of a recipe for panels."""

    start: int
    batch: int
    depth: int
    columns: int
    itemsize: int
    width: int
    is_transposed: int = 0
    """Whether what is stored, in panels of that width, is their transposes, as it may be for tied embeddings."""


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Constants:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._starts: dict[str, int] = {}
        self._matrices: dict[tuple, _Matrices] = {}
        self._known: dict[int, tuple[np.ndarray, Word]] = {}
        self.recipes: dict[int, int] = {}
        """Where each starts, and the number of the constant that it makes."""

    def store(self, data: bytes | memoryview, alignment: int = 1) -> int:
        """Gives where it starts."""
        if (name := f"{alignment} {digest(data, len(data))}") not in self._starts:
            self._file.write(bytes(-self._file.tell() % alignment))
            self._starts[name] = self._file.tell()
            self._file.write(data)
        return self._starts[name]

    def stream(self, words: list) -> int:
        return self.store(packed(counted(words)))

    def text(self, text: str) -> Word:
        return Word(ADDRESS, 0, self.store(text.replace("\0", " ").encode(errors="replace") + b"\0"))

    def address(self, array: np.ndarray) -> Word:
        if id(array) not in self._known:
            self._known[id(array)] = array, self._placed(array)
        return self._known[id(array)][1]

    def _placed(self, array: np.ndarray) -> Word:
        if array.dtype.hasobject:
            texts = array.ravel().tolist()
            return self._made(STRINGS, self.store(b"".join(texts)), len(texts), sum(map(len, texts)), *map(len, texts))
        if array.nbytes < _SMALL_BYTES or array.ndim < 2 or array.itemsize > 8:
            return Word(ADDRESS, 0, self.store(_bytes_of(array), weights.ALIGNMENT))
        source, recipe = weights.origin(array)
        if isinstance(recipe, tuple) and recipe[0] == "winograd":
            panels, points, _, width = array.shape
            stored = self._stored(source.reshape(1, 1, -1, source.shape[-1]))
            transform = self.store(_bytes_of(winograd.filter_transform(recipe[1])), weights.ALIGNMENT)
            return self._made(PANELS, *stored, panels, width, points, transform)
        is_packed = isinstance(recipe, tuple) and array.ndim == 4
        stored = self._stored(array := array if is_packed else array.reshape(1, 1, -1, array.shape[-1]))
        _, panels, _, width = array.shape
        if not stored.is_transposed and width == stored.width and panels == -(-stored.columns // width):
            return Word(ADDRESS, 0, stored.start)
        return self._made(PANELS, *stored, panels, width, 0, 0)

    def _made(self, *recipe: int) -> Word:
        return Word(ADDRESS, self.recipes.setdefault(self.store(packed(recipe)), len(self.recipes) + 1))

    def _stored(self, panels: np.ndarray) -> _Matrices:
        """Takes [batch, panels, depth, width]. The matrices are known by their content, less any last zero columns."""
        bits = np.ascontiguousarray(panels).view(f"u{panels.itemsize}")
        batch, _, depth, width = bits.shape
        matrices = bits.swapaxes(1, 2).reshape(batch, depth, -1)
        columns = int(np.flatnonzero(matrices.any((0, 1))).max(initial=0)) + 1
        content = _bytes_of(matrices[..., :columns])
        if (key := (digest(content, len(content)), batch, depth, columns)) in self._matrices:
            return self._matrices[key]
        if any(other[1:] == (batch, columns, depth) for other in self._matrices):
            turned = _bytes_of(matrices[..., :columns].swapaxes(1, 2))
            if found := self._matrices.get((digest(turned, len(turned)), batch, columns, depth)):
                return found._replace(depth=depth, columns=columns, is_transposed=1)
        is_tight = bits.nbytes <= len(content) * (1 + _MOST_PADDING) and matrices.shape[2] - columns < width
        start = self.store(_bytes_of(bits) if is_tight else content, weights.ALIGNMENT)
        self._matrices[key] = _Matrices(start, batch, depth, columns, bits.itemsize, width if is_tight else columns)
        return self._matrices[key]
