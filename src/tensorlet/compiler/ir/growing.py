"""Traces a loop in which tensors change shape. It carries each as a store (`routines/stores.py`) and its extents.

The body reads a store where it lies, and a concatenation onto its end writes only what is new.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tensorlet.compiler.ir.extents import same
from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.compiler.ir.values import Scope, Value
from tensorlet.compiler.routines import Result, stores
from tensorlet.core.arrays import INT64, Array, Shape
from tensorlet.core.sizes import is_measured

if TYPE_CHECKING:
    from tensorlet.compiler.ir.routine_tracer import RoutineTracer

_PLACE = Result([stores.WORDS], INT64, False)


class _MoreVaries(Exception):
    """The loop must be traced again, now that more is known to change."""


def store_of(x: Array) -> Value | None:
    """The store whose whole content it is, if any."""
    value = x.value if isinstance(x, Traced) else None
    while value is not None and value.primitive == "reshape":
        value = value.operands[0]
    return value.operands[0] if value and value.primitive == "slice" and value.operands[0].primitive == "held" else None


def content(xp: Tracer, store: Value, shape: Shape) -> Array:
    used = store.shape[0], math.prod(shape[store.params["axis"] :])
    rows = xp.apply("slice", [xp.wrap(store)], used, store.dtype, starts=(0, 0), steps=(1, 1))
    return xp.apply("reshape", [rows], shape, store.dtype)


class _Stretchy:
    """One tensor, in one trace of the loop. Its `axes` change."""

    def __init__(self, xp: RoutineTracer, first: Array, axes: Sequence[int]) -> None:
        self.xp, self.first, self.axes = xp, first, axes
        self._axis = axes[0] if len(axes) == 1 else 0
        """Where a row of the store begins."""
        self._rows = math.prod(first.shape[: self._axis])
        self._versions: list[tuple[Array, Array]] = []
        """The tensor as the iteration found it and after each concatenation, with the places."""

    def carried(self, x: Array, place: Array) -> list[Array]:
        return [place, self.xp.extents([x.shape[axis] for axis in self.axes], INT64)]

    def stored(self, x: Array, place: Array) -> list[Array]:
        owner = self.xp.new_number()
        return self.carried(x, stores.put(self.xp, place, x, self._rows, x.dtype.itemsize, owner, _PLACE)[0])

    def opened(self, place: Array, extents: Array) -> Array:
        found = dict(zip(self.axes, self.xp.ints(extents)))
        self._versions = []
        return self._view(place, tuple(found.get(axis, n) for axis, n in enumerate(self.first.shape)))

    def _view(self, place: Array, shape: Shape) -> Array:
        xp, dtype = self.xp, self.first.dtype
        high, low, room = xp.ints(xp.narrow(place, 0, 0, stores.ROOM + 1))
        address = (high * (1 << stores.LOW_BITS) + low,)
        whole = xp.record("held", [place.value], (self._rows, room), dtype, address=address, axis=self._axis)
        self._versions.append((content(xp, whole.value, shape), place))
        return self._versions[-1][0]

    def _latest(self) -> tuple[Array, Array]:
        """An op that fails takes its concatenations back with it."""
        while len(self._versions) > 1 and self._versions[-1][1].value.operands[0] not in self.xp.scope.effects:
            self._versions.pop()
        return self._versions[-1]

    def _is_latest(self, x: Array) -> bool:
        latest, simplified = self._latest()[0], self.xp.symbols.simplified
        is_there = store_of(x) is not None and store_of(x) is store_of(latest)
        return is_there and same([*map(simplified, x.shape)], [*map(simplified, latest.shape)])

    def extended(self, parts: Sequence[Array], axis: int, shape: Shape) -> Array | None:
        """Their concatenation, if it can be made in place."""
        if [axis] != self.axes or len(parts) < 2 or not self._is_latest(parts[0]):
            return None
        sizes = self._rows, self.first.dtype.itemsize, math.prod(parts[0].shape[axis:])
        place, _ = stores.extend(self.xp, self._latest()[1], self.xp.concat(parts[1:], axis), *sizes, _PLACE)
        return self._view(place, shape)

    def closed(self, x: Array) -> list[Array]:
        return (self.carried if self._is_latest(x) else self.stored)(x, self._latest()[1])


class GrowingLoop:
    def __init__(self, xp: RoutineTracer, proceed: Callable[..., Array], body: Callable[..., list[Array]]) -> None:
        self._xp, self._proceed, self._body = xp, proceed, body
        self._axes: dict[int, list[int]] = {}
        self._tensors: dict[int, _Stretchy] = {}
        self.scope: Scope | None = None
        """That of the body, if anything changes shape."""

    def results(self, state: list[Array]) -> list[Array]:
        while True:
            try:
                return Tracer.run(self._xp, self._trace, self._xp.origin, state)
            except _MoreVaries:
                continue

    def extended(self, parts: Sequence[Array], axis: int, shape: Shape) -> Array | None:
        tensors = self._tensors.values() if self._xp.scope is self.scope else ()
        return next((x for each in tensors if (x := each.extended(parts, axis, shape)) is not None), None)

    def _trace(self, state: Sequence[Array], xp: RoutineTracer) -> list[Array]:
        self._tensors = {number: _Stretchy(xp, state[number], axes) for number, axes in self._axes.items()}
        nowhere = np.zeros(stores.WORDS, INT64)
        own: list[Array] = []

        def packed(values: Sequence[Array], pack: Callable[[_Stretchy, Array], list[Array]]) -> list[Array]:
            kept = [x for number, x in enumerate(values) if number not in self._tensors]
            return kept + [part for number, each in self._tensors.items() for part in pack(each, values[number])]

        def unpacked(values: Sequence[Array]) -> list[Array]:
            rest = iter(values)
            found = {number: next(rest) for number in range(len(state)) if number not in self._tensors}
            found |= {number: each.opened(next(rest), next(rest)) for number, each in self._tensors.items()}
            return [found[number] for number in range(len(state))]

        def proceed(values: list[Array]) -> Array:
            self.scope, own[:] = xp.scope if self._tensors else None, unpacked(values)
            return self._proceed(own)

        def body(_: list[Array]) -> list[Array]:
            self._compare(own, following := self._body(own))
            return packed(following, _Stretchy.closed)

        return unpacked(Tracer.loop(xp, proceed, body, packed(state, lambda each, x: each.stored(x, nowhere))))

    def _compare(self, before: Sequence[Array], after: Sequence[Array]) -> None:
        known, simplified = dict(self._axes), self._xp.symbols.simplified
        for number, (old, new) in enumerate(zip(before, after, strict=True)):
            if all(map(self._xp.is_array, (old, new))) and (old.ndim, old.dtype) == (new.ndim, new.dtype):
                pairs = enumerate(zip(map(simplified, old.shape), map(simplified, new.shape)))
                axes = {axis for axis, (a, b) in pairs if not same(a, b) and (is_measured(a, b) or a != b)}
                if axes:
                    self._axes[number] = sorted(axes.union(known.get(number, ())))
            elif number in self._axes:
                raise self._xp.differs("iterations")
        if self._axes != known:
            raise _MoreVaries
