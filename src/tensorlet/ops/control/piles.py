"""A list that grows or shrinks in a compiled loop. Each item is packed into a string, after the address of the last."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.values import Scope
from tensorlet.compiler.routines import Result, packing, strings
from tensorlet.core.arrays import BOOL, INT64, Array, Composite, NotKnown
from tensorlet.core.dtypes import DType, variant
from tensorlet.core.sizes import is_empty, is_measured

_SMALL = 256


def _identity(item: Array) -> Hashable:
    """The same for an item that is certainly the same in every turn of a loop, and None for any other."""
    if isinstance(item, Traced):
        return item.value if item.value.scope.parent is None else None
    return (item.shape, item.tobytes()) if item.size <= _SMALL and not item.dtype.hasobject else None


@dataclass(frozen=True, eq=False)
class Pile(Composite):
    xp: Any
    element_dtype: DType
    declared: Any
    limit: int
    outline: Array
    """An empty array, whose other extents are an item's."""
    top: Array
    count: Array
    repeated: Array = None
    """The item, if all are one. Gradients keep shapes in lists, which must stay known when planning."""
    shape, ndim = (), 0

    @classmethod
    def empty(cls, xp: Any, like: Any, item: Array, may_repeat: bool) -> Pile:
        """For the items of the list `like`, of which one is given."""
        if like.element_dtype is variant or is_measured(*item.shape[1:]):
            raise NotKnown("a list that grows holds lists, or items whose rows' size depends on data")
        xp.pack_variants()
        if is_measured(*item.shape):
            return UnevenPile.reserving(xp, like, xp.zeros((0, *item.shape[1:]), BOOL))
        repeated = item if (may_repeat and _identity(item) is not None) or is_empty(item.size) else None
        start = xp.zeros((0, *item.shape), BOOL), xp.zeros((), object), xp.zeros((), np.int32)
        return cls(xp, like.element_dtype, like.declared, like.limit, *start, repeated)

    def emptied(self) -> Pile:
        return replace(self, top=self.xp.zeros((), object), count=self.xp.zeros((), np.int32))

    def whole(self) -> Pile:
        """The same list, which is checked to have no unset item."""
        return self

    def with_item(self, index: Array, item: Array, grows: bool) -> Pile:
        self.xp.check(self.xp.reshape(index, ()) == self.count, ValueError)  # any other index is left to NumPy
        return self.pushed(item)

    def pushed(self, item: Array) -> Pile:
        xp, top = self.xp, self.top
        if isinstance(item, Composite) or item is None or item.shape != self.outline.shape[1:]:
            raise NotKnown("the items of a list that grows differ in shape")
        xp.check(self.limit == -1 or self.count < self.limit, ValueError)
        if self.repeated is None:
            size = item.size * item.dtype.itemsize
            scratch = Result([packing.HEAD + size], np.uint8, False)
            _, top, _ = packing.pack(xp, top, item, np.arange(2), size, scratch, Result((), object))
        elif _identity(item) != _identity(self.repeated) and not is_empty(item.size):
            raise NotKnown("a list gets one item first, and others later")
        return replace(self, top=top, count=xp.map("add", self.count, 1))

    def popped(self) -> tuple[Pile, Array]:
        xp, top, item = self.xp, self.top, self.repeated
        xp.check(self.count > 0, ValueError)
        if item is None:
            room = Result(self.outline.shape[1:], self.element_dtype.storage, False)
            top, item, _ = packing.unpack(xp, top, Result((), object), room)
        return replace(self, top=top, count=xp.map("sub", self.count, 1)), item

    @property
    def _home(self) -> Scope:
        """Where it last changed."""
        return self.top.value.scope if isinstance(self.top, Traced) else self.xp.scope

    @property
    def is_changing(self) -> bool:
        """Whether each turn of the innermost loop that is being traced has another one."""
        scope = self.xp.scope
        while scope is not self._home and not scope.is_loop:
            scope = scope.parent
        return scope is self._home and scope.parent is not None

    def item(self, index: Array) -> Array:
        """It takes a step for each later item."""
        self.xp.check((index >= 0) & (index < self.count), ValueError)
        (found,) = self.xp.loop(lambda rest: rest[0].count - 1 > index, lambda rest: [rest[0].popped()[0]], [self])
        return found.popped()[1]

    def stacked(self) -> Array:
        """It is made where the list is, so not again in each turn of a loop that only reads it."""
        with self.xp.inside(self._home if self.repeated is None else self.xp.scope):
            return self._stacked()

    def _stacked(self) -> Array:
        xp, shape = self.xp, (self.xp.one_int(self.count), *self.outline.shape[1:])
        if self.repeated is not None or is_empty(math.prod(shape)):
            return (
                xp.zeros(shape, self.element_dtype.storage)
                if self.repeated is None
                else xp.broadcast(self.repeated, shape)
            )

        def step(state: list[Any]) -> list[Any]:
            rest, item = state[0].popped()
            return [rest, xp.scatter("set", state[1], xp.cast(rest.count, INT64), item)]

        return xp.loop(lambda state: state[0].count > 0, step, [self, xp.zeros(shape, self.element_dtype.storage)])[1]

    def parts(self) -> list[Array]:
        return [self.outline, self.top, self.count]

    def with_parts(self, parts: list[Array]) -> Pile:
        return replace(self, outline=parts[0], top=parts[1], count=parts[2])

    def form(self) -> Hashable:
        return "pile", self.element_dtype.name, self.limit, self.repeated is not None and _identity(self.repeated)

    def densified(self, xp: Any, like: Any) -> Pile:
        raise NotKnown("a list that grows changes its form")


@dataclass(frozen=True, eq=False)
class UnevenPile(Pile):
    """Its items differ in their numbers of rows. The other extents of its `outline` are a row's."""

    rows: Array = None
    """Of all the items."""
    reserved: Array = None
    """The list's length, while it has fewer items. They must be set in order, and all before it is read."""

    @classmethod
    def reserving(cls, xp: Any, unset: Any, outline: Array) -> UnevenPile:
        top, count, rows = (xp.zeros((), dtype) for dtype in (object, np.int32, INT64))
        reserved = xp.extents(unset.length, np.int32)
        return cls(xp, unset.element_dtype, unset.declared, unset.limit, outline, top, count, None, rows, reserved)

    def emptied(self) -> Pile:
        none = self.xp.zeros((), np.int32)
        return replace(self, top=self.xp.zeros((), object), count=none, rows=self.xp.zeros((), INT64), reserved=none)

    def with_item(self, index: Array, item: Array, grows: bool) -> Pile:
        self.xp.check(grows or self.count < self.reserved, ValueError)
        return super().with_item(index, item, grows)

    def whole(self) -> Pile:
        self.xp.check(self.count >= self.reserved, ValueError)
        return replace(self, reserved=self.xp.zeros((), np.int32))

    def pushed(self, item: Array) -> Pile:
        xp = self.xp
        if isinstance(item, Composite) or item is None or not item.ndim or item.shape[1:] != self.outline.shape[1:]:
            raise NotKnown("the rows of a list's items differ in shape")
        xp.check(self.limit == -1 or self.count < self.limit, ValueError)
        size, splits = item.dtype.itemsize, xp.extents([0, item.size], INT64)
        scratch = Result([packing.HEAD + item.size * size], np.uint8, False)
        _, top, _ = packing.pack(xp, self.top, item, splits, size, scratch, Result((), object))
        return replace(self, top=top, count=self.count + 1, rows=self.rows + xp.extents(item.shape[0], INT64))

    def popped(self) -> tuple[Pile, Array]:
        xp, row, dtype = self.xp, self.outline.shape[1:], self.element_dtype.storage
        if is_empty(math.prod(row)):
            raise NotKnown("the rows of a list's items are empty")
        xp.check(self.count > 0, ValueError)
        _, size = strings.sizes(xp, self.top, Result((), INT64))
        length = (size - packing.HEAD) // xp.extents(math.prod(row) * dtype.itemsize, INT64)
        room = Result([xp.one_int(length), *row], dtype, False)
        top, item, _ = packing.unpack(xp, self.top, Result((), object), room)
        return replace(self, top=top, count=self.count - 1, rows=self.rows - length), item

    def _stacked(self) -> Array:
        raise NotKnown("the items of a list differ in shape")

    def joined(self) -> tuple[Array, Array]:
        """All the rows, and how many each item has."""
        xp = self.xp

        def step(state: list[Any]) -> list[Any]:
            rest, item = state[0].popped()
            rows = xp.scatter("set", state[1], rest.rows + xp.iota(item.shape[0]), item)
            return [rest, rows, xp.scatter("set", state[2], rest.count, xp.extents(item.shape[0], INT64))]

        xp.check(self.count > 0, ValueError)  # or the shape of a row is not the items' to give
        rows = xp.zeros((xp.one_int(self.rows), *self.outline.shape[1:]), self.element_dtype.storage)
        start = [self.whole(), rows, xp.zeros((xp.one_int(self.count),), INT64)]
        _, rows, lengths = xp.loop(lambda state: state[0].count > 0, step, start)
        return rows, lengths

    def parts(self) -> list[Array]:
        return [*super().parts(), self.rows, self.reserved]

    def with_parts(self, parts: list[Array]) -> UnevenPile:
        return replace(self, outline=parts[0], top=parts[1], count=parts[2], rows=parts[3], reserved=parts[4])

    def form(self) -> Hashable:
        return "uneven", super().form()
