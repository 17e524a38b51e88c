"""Caches of a dataset's elements: in memory, or in files of TensorFlow's format. Only a whole pass makes one."""

from __future__ import annotations

import secrets
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core.arrays import Array, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import traced
from tensorlet.core.shapes import TensorShape
from tensorlet.formats.bundle import Bundle, index_path
from tensorlet.formats.bundle_writer import delete_checkpoint, merge_bundles, write_bundle
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.data.indexed import Indexed, indexed, require
from tensorlet.ops.data.recipes import Element, Pull, Recipe, pull_of, recipe, stage

_PART_BYTES = 64 << 20
"""How much of a file cache waits in memory."""


def recording(source: Recipe, store: Any) -> Pull:
    """A pass that calls `store.append` for each element, and then `store.finish`."""
    inner, count = source.start(), 0

    def pull() -> Element | None:
        nonlocal store, count
        try:
            element = inner()
        except (KeyboardInterrupt, errors.CancelledError, errors.DeadlineExceededError):
            store = None  # an element may have been lost, which the next pass would have
            raise
        if store is not None:
            filling, store = store, None
            if element is not None:
                filling.append(element)
                count += 1
            if element is None or count == source.count:
                filling.finish()
            else:
                store = filling
        return element

    return pull


class _InMemory(list[Element]):
    def __init__(self, finished: list[list[Element]]) -> None:
        self._finished = finished

    def finish(self) -> None:
        self._finished[:] = self._finished or [self.copy()]


def _key(number: int, position: int, width: int) -> str:
    return f"{number:7}_{position:{len(str(width - 1))}}"


def _discard(parts: list[str]) -> None:
    for part in parts:
        with suppress(errors.OpError):
            delete_checkpoint(part)


class _InFiles:
    def __init__(self, prefix: str, types: Sequence[DType]) -> None:
        self._prefix, self._types = prefix, types
        self._waiting: list[tuple[str, str, np.ndarray, DType]] = []
        self._parts: list[str] = []
        self._count = self._bytes = 0
        weakref.finalize(self, _discard, self._parts)

    def append(self, element: Element) -> None:
        for position, (x, dtype) in enumerate(zip(element, self._types, strict=True)):
            self._waiting.append((_key(self._count, position, len(element)), "", x, dtype))
            self._bytes += 256 + (sum(map(len, x.flat)) if x.dtype.hasobject else x.nbytes)
        self._count += 1
        if self._bytes > _PART_BYTES:
            self._write_part()

    def _write_part(self) -> None:
        self._parts.append(f"{self._prefix}_{secrets.token_hex(8)}")
        write_bundle(self._parts[-1], self._waiting)
        self._waiting, self._bytes = [], 0

    def finish(self) -> None:
        if not self._parts:
            return write_bundle(self._prefix, self._waiting)
        self._write_part()
        merge_bundles(self._parts, self._prefix)
        return self._parts.clear()


def _read(prefix: str, types: Sequence[DType], shapes: Sequence[TensorShape]) -> Pull:
    bundle = Bundle(prefix)

    def element(number: int) -> Element:
        values = [bundle.read(_key(number, position, len(types))) for position in range(len(types))]
        for x, dtype, shape in zip(values, types, shapes):
            if x.dtype != dtype.storage or not shape.is_compatible_with(x.shape):
                found = f"{x.dtype} {list(x.shape)} in place of {dtype.name} {shape}"
                raise invalid(f"The cache {prefix} is another dataset's: it has {found}. Delete it, or name another.")
        return values

    if (names := bundle.names()) and _key(0, len(types), len(types)) in names:
        raise invalid(f"The cache {prefix} is another dataset's, with more components. Delete it, or name another.")
    return pull_of(map(element, range(-(-len(names) // len(types)))))


@stage("CacheDataset", "CacheDatasetV2", lacks="A cache in files holds only dense tensors.")
def cached(
    context: Context,
    source: Any,
    filename: np.ndarray,
    resource: Any = None,
    *,
    output_types: Sequence[DType],
    output_shapes: Sequence[TensorShape],
) -> Recipe:
    source, name = recipe(source), scalar_item(filename, "filename")
    finished: list[list[Element]] = []

    def from_memory() -> Pull:
        return pull_of(finished[0]) if finished else recording(source, _InMemory(finished))

    def from_files() -> Pull:
        if filesystem.for_path(prefix := files.check(name)).exists(index_path(prefix)):
            return _read(prefix, output_types, output_shapes)
        return recording(source, _InFiles(files.check(name, write=True), output_types))

    if name and not all(dtype.is_numpy_compatible for dtype in output_types):
        message = "Tensorlet does not implement a cache in files of sparse or ragged tensors, or of datasets"
        raise errors.UnimplementedError(None, None, message)
    files = context.files
    return Recipe(from_files if name else from_memory, source.count, source)


@traced("CacheDataset", "CacheDatasetV2")
def _(xp: Any, source: Any, filename: Array, resource: Any = None) -> Indexed:
    require(filename.ndim == 0 and xp.known(filename).item() == b"")

    def at(index: Array) -> list[Any]:
        require(not xp.written)  # or a second pass might compute other elements
        return source.at(index)

    return Indexed(indexed(source).count, at, source.is_stored)
