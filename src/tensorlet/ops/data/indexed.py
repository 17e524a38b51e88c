"""A dataset in compiled code: a count, and a way to compute any element. Whatever reads it is a loop over those.

Only stages whose counts are known before a pass have this form. None of them leaves out an element that could fail.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.values import Scope, Value
from tensorlet.core.arrays import INT64, Array, NotKnown
from tensorlet.core.sizes import is_measured
from tensorlet.ops.control.functional import Callee

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Indexed:
    count: Any
    at: Callable[[Array], list[Any]]
    """From an int64 scalar to that element's components."""
    is_stored: bool = False
    """Whether `at` only looks elements up. Then it cannot fail, and it also takes a vector of indices."""
    shape, ndim, dtype = (), 0, np.dtype(object)
    """Those of a packed variant, which never leaves a region."""

    def moved(self, count: Any, first: Array, step: Array) -> Indexed:
        if not self.is_stored:
            raise NotKnown("a dataset leaves out elements that have to be computed")
        return Indexed(count, lambda index: self.at(first + index * step), True)


def indexed(value: Any) -> Indexed:
    if not isinstance(value, Indexed):
        raise NotKnown("its dataset was made outside compiled code")
    return value


def require(condition: Any) -> None:
    """The host op names the fault, or does what is unusual."""
    if not condition:
        raise NotKnown("it has no compiled form for these inputs")


def number(xp: Any, x: Array, least: int | None = None) -> Any:
    require(x.ndim == 0)
    value = xp.one_int(x)
    require(least is None or value >= least)
    return value


def flag(xp: Any, x: Array) -> bool:
    require(x.ndim == 0)
    return bool(xp.known(x))


def tensors(xp: Any, components: Sequence[Any]) -> list[Array]:
    require(all(map(xp.is_array, components)))
    return list(components)


def called(xp: Any, function: Callee, *arguments: Any) -> list[Any]:
    require(len(arguments) == len(function.function.inputs))
    return function(xp, arguments)


def applied(xp: Any, function: Callee, *arguments: Any) -> list[Any]:
    """For a stage, which may compute an element more than once."""
    before = dict(xp.variables)
    results = called(xp, function, *arguments)
    if any(xp.variables[variable] is not value for variable, value in before.items()):
        raise NotKnown("a dataset's function assigns a variable")
    return results


def each(xp: Any, count: Any, step: Callable[[Array, list[Any]], Sequence[Any]], state: Sequence[Any]) -> list[Any]:
    """The state, after a step for each index below `count`."""
    end = xp.extents(count, INT64)
    start = [xp.zeros((), INT64), *state]
    return xp.loop(lambda now: now[0] < end, lambda now: [now[0] + 1, *step(now[0], now[1:])], start)[1:]


def sample(xp: Any, at: Callable[[Array], T]) -> tuple[T, Callable[[Any], bool]]:
    """Any one element, traced in a loop that never runs, and a test of whether an extent of it differs by element."""
    scope = Scope(xp.scope, is_loop=True)
    with xp.inside(scope):
        element = at(Traced(xp, Value("carried", (), (), INT64, {}, scope)))
    return element, lambda extent: is_measured(extent) and xp.outermost([extent]).depth >= scope.depth


def stacked(
    xp: Any, source: Indexed, first: Array, count: Any, wanted: Sequence[Sequence[int]] = (), fills: Sequence[Any] = ()
) -> list[Array]:
    """`count` elements as one. With `fills`, they are padded to the shapes `wanted`, where -1 is the largest."""
    if source.is_stored and not fills:
        return tensors(xp, source.at(first + xp.iota(count)))

    def at(index: Array) -> list[Array]:
        return tensors(xp, source.at(first + index))

    models, varies = sample(xp, at)
    shapes = [list(x.shape) for x in models]
    require(not fills or [(len(a), b.dtype) for a, b in zip(wanted, fills)] == [(x.ndim, x.dtype) for x in models])
    fixed = {(n, axis): size for n, shape in enumerate(wanted) for axis, size in enumerate(shape) if size >= 0}
    places = [(n, axis) for n, shape in enumerate(shapes) for axis in range(len(shape))]
    uneven = [(n, axis) for n, axis in places if varies(shapes[n][axis]) and (n, axis) not in fixed]

    def widen(index: Array, largest: list[Array]) -> list[Array]:
        element = at(index)
        return [xp.maximum(most, xp.extents(element[n].shape[axis], INT64)) for most, (n, axis) in zip(largest, uneven)]

    if uneven:  # a pass that finds only the shapes
        fixed |= zip(uneven, map(xp.one_int, each(xp, count, widen, [xp.zeros((), INT64)] * len(uneven))))
    for (n, axis), size in fixed.items():
        shapes[n][axis] = size

    def fitted(x: Array, shape: list[Any], fill: Array) -> Array:
        require(all(want - have >= 0 if fills else have == want for have, want in zip(x.shape, shape)))
        return xp.pad(x, [(0, want - have) for have, want in zip(x.shape, shape)], fill) if fills else x

    def put(index: Array, batches: list[Array]) -> list[Array]:
        rows = map(fitted, at(index), shapes, fills or [None] * len(shapes))
        return [xp.scatter("set", batch, index, xp.reshape(x, shape)) for batch, x, shape in zip(batches, rows, shapes)]

    return each(xp, count, put, [xp.zeros((count, *shape), x.dtype) for x, shape in zip(models, shapes)])


def chained(xp: Any, outer: Indexed, inner_of: Callable[[list[Any]], Any]) -> tuple[Indexed, Any]:
    """The elements of a dataset for each of `outer`'s. Those must be equally long, and it also gives that length."""
    model, varies = sample(xp, lambda index: indexed(inner_of(outer.at(index))))
    length = xp.symbols.simplified(model.count)
    if varies(length) or not length > 0:
        raise NotKnown("its inner datasets may differ in length")

    def at(index: Array) -> list[Any]:
        size = xp.extents(length, INT64)
        inner = indexed(inner_of(outer.at(index // size)))
        require(inner.count == length)
        return inner.at(index % size)

    return Indexed(outer.count * length, at), length
