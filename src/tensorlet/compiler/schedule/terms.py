"""What a kernel computes at one point of its iteration space, and the kinds of kernel."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.extents import Extent, key
from tensorlet.compiler.schedule.layout import View
from tensorlet.compiler.schedule.winograd import Choice


@dataclass(eq=False)
class Term:
    """An elementwise primitive of `args`, or a leaf.

    The leaves are `load` (of `view`), `literal` (`data`), `anchor` (the result of the kernel's product or reduction)
    and `lookup`: a load from `view`, moved on by `args[0]` clamped below `data[0]`, times the stride `data[1]`.
    A `where` with `data` may give either choice where its condition is true.
    """

    primitive: str
    dtype: np.dtype
    args: tuple[Term, ...] = ()
    view: View | None = None
    data: Any = None
    settled_loads: list[Term] | None = field(default=None, init=False)


def walk(term: Term) -> list[Term]:
    return post_order([term], lambda term: term.args)


def loads(term: Term) -> list[Term]:
    return term.settled_loads or [found for found in walk(term) if found.view is not None]


def settle(term: Term) -> None:
    """Remembers the loads of a term that will not change again."""
    term.settled_loads = loads(term)


class Idling(NamedTuple):
    """Where flags in memory are true, a term comes to `idle`, which has no anchor. `busy` is right everywhere."""

    flags: View
    idle: Term
    busy: Term


def idling(term: Term) -> Idling | None:
    parts = walk(term)

    def chosen(choice: Term, branch: int) -> Term:
        new: dict[Term, Term] = {}
        for part in parts:
            args = tuple(new[arg] for arg in part.args)
            new[part] = args[branch] if part is choice else replace(part, args=args)
        return new[term]

    for choice in (part for part in parts if part.primitive == "where" and part.args[0].primitive == "load"):
        idle = chosen(choice, 1)
        if all(part.primitive != "anchor" for part in walk(idle)):
            return Idling(view_of(choice.args[0]), idle, chosen(choice, 2) if choice.data else term)
    return None


def view_of(term: Term) -> View:
    assert term.view is not None
    return term.view


def form_of(kernel: Any) -> tuple[Hashable, list[View]]:
    """All of a kernel but which buffers its views are of and where they start, and those views in order."""
    views: dict[View, int] = {}
    numbers: dict[Term, int] = {}

    def of(part: Any) -> Hashable:
        if isinstance(part, View):
            memory = part.buffer and (part.buffer.kind == "scratch", part.buffer.dtype, key(part.buffer.size))
            return views.setdefault(part, len(views)), key(part.levels), memory
        if isinstance(part, Term):
            found = [(numbers.setdefault(term, len(numbers)), term) for term in walk(part)]
            return tuple((n, t.primitive, t.dtype, of(t.view), of(t.data), *map(numbers.get, t.args)) for n, t in found)
        return part.tobytes() if isinstance(part, np.generic | np.ndarray) else key(part)

    return (type(kernel), *map(of, vars(kernel).values())), list(views)


@dataclass(eq=False)
class Loops:
    """`out = term` over `shape`. The anchor, if there is one, is the `kind` reduction of `inner` over `inner_shape`."""

    out: View
    term: Term
    shape: Sequence[Extent]
    kind: str = ""
    inner: Term | None = None
    inner_shape: Sequence[Extent] = ()
    generic: bool = False
    """Whether to take the extents at run time even where they are known, so that more kernels are equal."""
    unless_same: bool = False
    """Whether this is a copy that, in some calls, is onto itself."""
    in_place: bool = False
    """Whether `term` reads the memory of `out`, so that no element may be done twice."""

    def reads(self) -> list[View]:
        return [view_of(load) for term in (self.term, self.inner) if term for load in loads(term)]


@dataclass(eq=False)
class Product:
    """`out = term` over [batch, rows, columns], where the anchor is `a` [batch, rows, depth] times `b`."""

    out: View
    term: Term
    a: View
    b: View
    """[batch, depth, columns], or if `packed`, [batch, panels, depth, columns of a tile]."""
    batch: Extent
    rows: Extent
    columns: Extent
    depth: Extent
    dtype: np.dtype
    tile: tuple[int, int] = (1, 1)
    """The rows and vectors of columns that stay in registers."""
    packed: bool = False
    in_place: bool = False
    """Whether `term` reads the memory of `out`, so that no row may be finished twice."""
    strands: int = 1
    """The steps of the depth are dealt out in turn to this many sums, which are added at the end."""
    together: int = 1
    """How many places of the depth one step takes in. They are adjacent in `a`, and word by word in `b`."""

    def reads(self) -> list[View]:
        return [self.a, self.b, *map(view_of, loads(self.term))]


class SkippingProduct(Product):
    """One that leaves out the zeros of `a`. `b` is packed and finite, and a tile is one row of a wide panel."""


@dataclass(eq=False)
class Winograd:
    """`out = term` over `shape` [batch, height, width, outputs], where the anchor is a 3x3 convolution of `source`."""

    out: View
    term: Term
    source: View
    transformed: View
    filters: View
    """As they were given, and dense."""
    channel_weights: View
    shape: Sequence[Extent]
    channels: int
    choice: Choice

    def reads(self) -> list[View]:
        return [self.source, self.transformed, self.filters, self.channel_weights, *map(view_of, loads(self.term))]


@dataclass(eq=False)
class Attention:
    """`out = term` over [batch, rows, width], where the anchor is `softmax(score) * factor` times `values`.

    `score` and `factor` are over [batch, rows, length]. The anchor in `score` is `queries` times `keys`, over `depth`.
    """

    out: View
    term: Term
    score: Term
    factor: Term | None
    queries: View | None
    keys: View | None
    values: View
    batch: Extent
    rows: Extent
    length: Extent
    depth: int
    width: int
    counts: View | None
    """Over [batch, rows], how many keys to take, if the rest would change nothing."""

    def reads(self) -> list[View]:
        inner = [view_of(load) for term in (self.term, self.score, self.factor) if term for load in loads(term)]
        return [*filter(None, (self.queries, self.keys, self.counts)), self.values, *inner]


@dataclass(eq=False)
class Scatter:
    """Combines the rows of `updates` into the rows of `out` that `indices` name. All three are dense.

    The updates may be of a narrower float type.
    """

    out: View
    indices: View
    updates: View
    kind: str
    rows: Extent
    width: Extent

    def reads(self) -> list[View]:
        return [self.indices, self.updates]


@dataclass(eq=False)
class Scan:
    """The running `kind` along the middle axis of the dense `source`."""

    out: View
    source: View
    kind: str
    shape: tuple[Extent, Extent, Extent]

    def reads(self) -> list[View]:
        return [self.source]


@dataclass(eq=False)
class Fourier:
    """The transform of each row of the dense `source`. `roots` has the parts of the `length` roots of unity."""

    out: View
    source: View
    roots: View
    kind: str
    rows: Extent
    length: int

    def reads(self) -> list[View]:
        return [self.source, self.roots]


@dataclass(eq=False)
class Philox:
    """The first `rows` blocks of a random stream, given as its key and the halves of its counter."""

    out: View
    stream: View
    rows: Extent

    def reads(self) -> list[View]:
        return [self.stream]
