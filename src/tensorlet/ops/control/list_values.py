"""What a tensor of dtype `variant` holds: tensor lists and optionals. Both are immutable, and both can be traced."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler.ir.traced import Traced
from tensorlet.core.arrays import BOOL, Array, Arrays, Composite, NotKnown, Shape, invalid
from tensorlet.core.dtypes import DType, variant
from tensorlet.ops.control.piles import Pile, UnevenPile

Partial: TypeAlias = tuple[Any, ...] | None
"""A shape that may lack extents or its rank. Unlike in a `TensorShape`, an extent may be a symbol."""

_PAGE = 128
"""Items are kept in pages of this many, so that setting one copies little of a long list."""
_LOOSE_PARTS = 8
"""A list with more separate items than this is stacked, if it can be, before it enters compiled code."""


def show(shape: Partial) -> str:
    return "<unknown>" if shape is None else str(list(shape))


def merge(a: Partial, b: Partial) -> Partial:
    """Everything that either shape knows."""
    if a is None or b is None:
        return b if a is None else a
    if len(a) != len(b) or any(m is not None and n is not None and m != n for m, n in zip(a, b)):
        raise invalid(f"the element shapes {show(a)} and {show(b)} are incompatible")
    return tuple(m if n is None else n for m, n in zip(a, b))


def is_full(shape: Partial) -> bool:
    return shape is not None and all(extent is not None for extent in shape)


def full(shape: Partial) -> Shape:
    if shape is None or not is_full(shape):
        raise invalid(f"no element is set, and the element shape {show(shape)} is not fully defined")
    return shape


def boxed(item: Any) -> Array:
    """An item as an array: a list inside a list is a bare object."""
    if not isinstance(item, Composite):
        return item
    box = np.empty((), object)
    box[()] = item
    return box


def unboxed(item: Array, dtype: DType) -> Any:
    return item[()] if dtype is variant and isinstance(item, np.ndarray) and item.ndim == 0 else item


def _flatten(values: Sequence[Any]) -> list[Array]:
    return [part for value in values for part in (value.parts() if isinstance(value, Composite) else [value])]


def _rebuild(values: Sequence[Any], parts: Iterator[Array]) -> list[Any]:
    return [
        value.with_parts([next(parts) for _ in value.parts()]) if isinstance(value, Composite) else next(parts)
        for value in values
    ]


def _forms(values: Sequence[Any]) -> tuple[Hashable, ...]:
    return tuple(value.form() if isinstance(value, Composite) else None for value in values)


class TensorList(Composite):
    """A list of tensors: the rows of `base`, if there is one, overlaid by separately held items. Others are unset.

    Code that knows an index overlays one item, which copies no array. Compiled code that does not know it stacks the
    list into `base`, with zeros for what is unset, and indexes that.
    """

    __slots__ = ("base", "declared", "element_dtype", "length", "limit", "outline", "pages")
    shape, ndim = (), 0

    def __init__(
        self,
        element_dtype: DType,
        declared: Partial,
        length: Any,
        outline: Array,
        base: Array = None,
        pages: Mapping[int, Mapping[int, Any]] | None = None,
        limit: int = -1,
    ) -> None:
        self.element_dtype, self.declared, self.length, self.limit = element_dtype, declared, length, limit
        self.outline = outline
        """An empty array whose shape spells out `length` and `declared`, so that symbols travel among the parts."""
        self.base = base
        """May have fewer rows than the list."""
        self.pages = pages or {}

    @classmethod
    def make(
        cls, xp: Arrays, dtype: DType, declared: Partial, length: Any, base: Array = None, limit: int = -1
    ) -> TensorList:
        extents = (0, length, *(extent for extent in declared or () if extent is not None))
        plain = all(type(extent) is int for extent in extents)
        outline = np.empty(extents, BOOL) if plain else xp.zeros(extents, BOOL)
        return cls(dtype, declared, length, outline, base, None, limit)

    def _holding(self, base: Array, pages: Mapping[int, Mapping[int, Any]] | None = None) -> TensorList:
        return TensorList(self.element_dtype, self.declared, self.length, self.outline, base, pages, self.limit)

    @property
    def is_unset(self) -> bool:
        return self.base is None and not self.pages

    def overlay(self) -> dict[int, Any]:
        """The separately held items, by rising index."""
        return {index: self.pages[page][index] for page in sorted(self.pages) for index in sorted(self.pages[page])}

    def item(self, xp: Arrays, index: int) -> Any:
        """The item at an index in range, or None if it is unset."""
        page = self.pages.get(index // _PAGE)
        if page is not None and index in page:
            return page[index]
        if self.base is not None and index < self.base.shape[0]:
            return unboxed(self.base[index, ...], self.element_dtype)
        return None

    def with_items(self, items: Mapping[int, Any]) -> TensorList:
        changed: dict[int, dict[int, Any]] = {}
        for index, item in items.items():
            page = index // _PAGE
            if page not in changed:
                changed[page] = dict(self.pages.get(page, ()))
            changed[page][index] = item
        return self._holding(self.base, {**self.pages, **changed})

    def with_rows(self, rows: Array) -> TensorList:
        """The list with its whole content replaced."""
        return self._holding(rows)

    def resized(self, xp: Arrays, length: Any) -> TensorList:
        if length == self.length:
            return self
        base, pages = self.base, self.pages
        if length < self.length:
            if base is not None and length < base.shape[0]:
                base = xp.narrow(base, 0, 0, length)
            if pages:
                last = int(length) // _PAGE
                tail = {index: item for index, item in pages.get(last, {}).items() if index < length}
                pages = {number: page for number, page in pages.items() if number < last}
                pages = {**pages, last: tail} if tail else pages
        return self.make(xp, self.element_dtype, self.declared, length, limit=self.limit)._holding(base, pages)

    def _base_shows(self) -> bool:
        """Whether any row of `base` is still an item."""
        if self.base is None or not self.pages:
            return self.base is not None
        rows = self.base.shape[0]
        return sum(index < rows for page in self.pages.values() for index in page) < rows

    def element_shape(self, hint: Partial = None) -> Partial:
        """The one shape that the declaration, `hint` and all the items agree on."""
        shape = merge(self.declared, hint)
        if self._base_shows():
            shape = merge(shape, self.base.shape[1:])
        for page in self.pages.values():
            for item in page.values():
                if shape is None or not is_full(shape) or item.shape != shape:
                    shape = merge(shape, item.shape)
        return shape

    def stacked(self, xp: Arrays, hint: Partial = None) -> Array:
        """All the items as one array, with zeros for those that are unset."""
        shape, overlay = full(self.element_shape(hint)), self.overlay()
        items = xp.stack([boxed(item) for item in overlay.values()]) if overlay else None
        if overlay and len(overlay) == self.length:
            return items
        if self._base_shows():
            rows = xp.pad(self.base, [(0, self.length - self.base.shape[0])] + [(0, 0)] * len(shape))
        else:
            rows = xp.zeros((self.length, *shape), self.element_dtype.storage)
        return xp.scatter("set", rows, np.array(list(overlay), np.int64), items) if overlay else rows

    def indexable(self, xp: Arrays, hint: Partial = None) -> Array:
        """`stacked`, for indices that only the compiled code will know."""
        if self.element_dtype is variant:
            if any(not isinstance(item, Traced) for item in self.overlay().values()):
                raise NotKnown("a list holds lists")
            xp.pack_variants()
        try:
            if is_full(self.element_shape(hint)):
                return self.stacked(xp, hint)
        except errors.InvalidArgumentError as error:
            raise NotKnown("the items of a list differ in shape") from error
        raise NotKnown("the shape of a list's items is not known")

    def _compact(self) -> TensorList:
        """An equal list with few parts, if there is one."""
        items = list(self.overlay().values())
        if (
            len(items) > _LOOSE_PARTS
            and all(isinstance(item, np.ndarray) and item.shape == items[0].shape for item in items)
            and len(items) == self.length
        ):
            return self.with_rows(np.stack(items))
        return self

    def parts(self) -> list[Array]:
        this = self._compact()
        return [this.outline, *([] if this.base is None else [this.base]), *_flatten(list(this.overlay().values()))]

    def with_parts(self, parts: list[Array]) -> TensorList:
        this, rest = self._compact(), iter(parts)
        outline = next(rest)
        length, *extents = outline.shape[1:]
        declared = this.declared and tuple(None if extent is None else extents.pop(0) for extent in this.declared)
        base, overlay = None if this.base is None else next(rest), this.overlay()
        result = TensorList(this.element_dtype, declared, length, outline, base, None, this.limit)
        return result.with_items(dict(zip(overlay, _rebuild(list(overlay.values()), rest))))

    def form(self) -> Hashable:
        this = self._compact()
        overlay = this.overlay()
        open_axes = this.declared and tuple(extent is None for extent in this.declared)
        layout = this.base is not None, tuple(overlay), _forms(list(overlay.values()))
        return "list", this.element_dtype.name, open_axes, this.limit, layout

    def densified(self, xp: Arrays, like: Any) -> Any:
        if isinstance(like, TensorList) and like.length > self.length:
            item = like.item(xp, int(like.length) - 1)
            like = Pile.empty(xp, self, boxed(item), may_repeat=like.length == 1) if item is not None else None
        if isinstance(like, UnevenPile) and self.is_unset:
            return UnevenPile.reserving(xp, self, like.outline)
        if isinstance(like, Pile):
            return reduce(Pile.pushed, (self.item(xp, index) for index in range(self.length)), like.emptied())
        if not isinstance(like, TensorList) or like.length != self.length:
            raise NotKnown("a list changes its length")
        if like.element_dtype is variant and (like.base is None or like.pages):
            raise NotKnown("a list holds lists")
        like = like._compact()
        result = self
        if like.base is not None:
            result = self.with_rows(self.indexable(xp, like.base.shape[1:]))
        items = {}
        for index, model in like.overlay().items():
            item = result.item(xp, index)
            items[index] = xp.zeros(model.shape, model.dtype) if item is None else item
        result = result.with_items(items)
        if result.form() != like.form():
            raise NotKnown("a list changes its form")
        return result

    def __repr__(self) -> str:
        return f"<TensorList of {self.length} {self.element_dtype.name} {show(self.declared)}>"


class Optional(Composite):
    """Some tensors, or nothing."""

    __slots__ = ("values",)
    shape, ndim = (), 0

    def __init__(self, values: Sequence[Any] | None) -> None:
        self.values = values

    def parts(self) -> list[Array]:
        return _flatten(self.values or ())

    def with_parts(self, parts: list[Array]) -> Optional:
        return self if self.values is None else Optional(_rebuild(self.values, iter(parts)))

    def form(self) -> Hashable:
        return "optional", None if self.values is None else _forms(self.values)

    def densified(self, xp: Arrays, like: Optional) -> Optional:
        if self.form() != like.form():
            raise NotKnown("whether an optional has a value depends on data")
        return self
