"""Turns the primitive IR into steps: gives stored values their memory, and builds each kernel's terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.compiler.ir.extents import Extent, is_static, nominal, same
from tensorlet.compiler.ir.values import MOVES, Scope, Value, compact, literal
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.routines import Result
from tensorlet.compiler.schedule import layout, weights
from tensorlet.compiler.schedule.fusion import ANCHORS, Fusion
from tensorlet.compiler.schedule.layout import Buffer, View, merged, must, whole
from tensorlet.compiler.schedule.overwriting import update_in_place
from tensorlet.compiler.schedule.steps import Step
from tensorlet.compiler.schedule.terms import Fourier, Loops, Philox, Scan, Scatter, Term, loads, view_of, walk
from tensorlet.core.arrays import INT64
from tensorlet.core.sizes import is_empty, is_measured

_SHORT_ROW = 16


class _Unfoldable(Exception):
    """A move cannot be folded into the indexing of a load, so its operand needs dense memory."""

    def __init__(self, move: Value) -> None:
        self.move = move


def load(view: View, dtype: np.dtype) -> Term:
    return Term("load", dtype, view=view)


class Lowering:
    """Buffers that share memory are keys of `aliases`.

    A constant number is written into the code if `embeds` allows it, and otherwise loaded. `product` emits the kernel
    of a matrix product or a convolution.
    """

    def __init__(
        self, top: Scope, fusion: Fusion, machine: Machine, embeds: Callable[[Any], bool], product: Callable[..., None]
    ) -> None:
        self.top, self.fusion, self.machine, self._embeds, self._product = top, fusion, machine, embeds, product
        self.aliases: dict[Buffer, Buffer] = {}
        self.outputs = [Buffer("output", value.dtype, value.size, index) for index, value in enumerate(top.results)]
        self._blocks: dict[Scope, list[Step]] = {}
        self._homes: dict[Value, View] = {}
        self._dense: dict[Value, View] = {}
        self._results: dict[Any, list[Buffer]] = {top: self.outputs}
        self._scope, self._origin = top, ""

    def steps(self, order: Sequence[Value]) -> list[Step]:
        for value in order:
            if value in self.fusion.stored and value.primitive not in ("const", "input", "carried", "result", "held"):
                self._scope, self._origin = value.scope, value.origin
                getattr(self, f"_{value.primitive}_steps", self._computed_steps)(value)
        return self._finish(self.top)

    # Memory.

    def temporary(self, dtype: np.dtype, size: Extent) -> View:
        return whole(Buffer("arena", dtype, size))

    def constant(self, array: np.ndarray) -> View:
        return whole(Buffer("const", array.dtype, array.size, array=array))

    def _buffers(self, owner: Any, like: Sequence[Value]) -> list[Buffer]:
        if owner not in self._results:
            self._results[owner] = [Buffer("arena", value.dtype, value.size) for value in like]
        return self._results[owner]

    def _part(self, owner: Value | Scope, index: int) -> View:
        """Where a scope's result, or a part of a concatenation or padding, belongs."""
        if isinstance(owner, Scope):
            return whole(self._buffers(owner, owner.results)[index])
        starts = list(owner.params.get("before") or [0] * len(owner.shape))
        if owner.primitive == "concat":
            axis = owner.params["axis"]
            starts[axis] = sum(part.shape[axis] for part in owner.operands[:index])
        return must(layout.sliced(self.home(owner), owner.shape, starts, owner.operands[index].shape))

    def home(self, value: Value) -> View:
        if value not in self._homes:
            self._homes[value] = self._new_home(value)
        return self._homes[value]

    def _new_home(self, value: Value) -> View:
        if value.primitive == "const":
            array = compact(value.params["array"])
            return must(layout.spread(self.constant(weights.dense(array)), array.shape, value.shape))
        if value.primitive == "input":
            return whole(Buffer("input", value.dtype, value.size, value.params["index"]))
        if value.primitive == "held":
            return whole(Buffer("held", value.dtype, value.size, *value.params["address"]))
        if value.primitive == "result":
            owner = value.operands[0]
            if owner.primitive == "routine":
                return whole(self._results[owner][value.params["index"]])
            if owner.primitive == "loop":
                return self.home(owner.scopes[0].carried[value.params["index"]])
            return whole(self._buffers(owner, owner.scopes[0].results)[value.params["index"]])
        if value in self.fusion.places:
            return self._part(*self.fusion.places[value])
        return self.temporary(value.dtype, value.size)

    def memory(self, value: Value) -> View:
        """A view of the value's elements, which are put in memory if they are not there."""
        if value.primitive == "const":
            return self.home(value)
        term, _ = self.term(value)
        if term.primitive == "load" and view_of(term).buffer is not None:
            return view_of(term)
        return self.dense(value)

    def dense(self, value: Value) -> View:
        if value not in self._dense:
            view = self.temporary(value.dtype, value.size)
            scope, self._scope = self._scope, value.scope
            self.store(value, view)
            self._dense[value], self._scope = view, scope
        return self._dense[value]

    def dense_memory(self, value: Value) -> View:
        view = self.memory(value)
        return view if layout.is_dense(view.levels) else self.dense(value)

    def copied(self, term: Term, size: Extent) -> None:
        """Makes a load read a dense copy of what it reads now."""
        view = self.temporary(term.dtype, size)
        self.loops(view, replace(term), size)
        term.primitive, term.args, term.view = "load", (), view

    # Terms.

    def term(self, value: Value, compute: bool = False) -> tuple[Term, Value | None]:
        """The value as a term, and the anchor in it. With `compute`, the value is not simply loaded from its home."""
        while True:
            anchors: list[Value] = []
            try:
                return self._term(value, (), {}, anchors, compute), next(iter(anchors), None)
            except _Unfoldable as failure:
                self.dense(failure.move.operands[0])

    def _moved(self, view: View, moves: Sequence[Value]) -> View:
        for move in reversed(moves):
            result = layout.moved(view, move)
            if result is None:
                raise _Unfoldable(move)
            view = result
        return view

    def _term(self, value: Value, moves: tuple, seen: dict, anchors: list[Value], compute: bool = False) -> Term:
        while value.primitive in MOVES and value not in self._dense:
            value, moves = value.operands[0], (*moves, value)
        if (value, moves) in seen:
            return seen[value, moves]
        name = value.primitive
        if name == "const" and (number := literal(value)) is not None and self._embeds(number):
            term = Term("literal", value.dtype, data=number)
        elif value in self._dense:
            term = load(self._moved(self._dense[value], moves), value.dtype)
        elif value in self.fusion.stored and not compute:
            term = load(self._moved(self.home(value), moves), value.dtype)
        elif name in ANCHORS:
            anchors.append(value)
            term = Term("anchor", value.dtype)
        elif name == "iota":
            counter = load(self._moved(View(None, 0, merged([(value.size, 1)])), moves), INT64)
            term = counter if value.dtype == INT64 else Term("cast", value.dtype, (counter,))
        elif name == "gather":
            term = self._lookup(value, moves)
        else:
            args = tuple(self._term(x, moves, seen, anchors) for x in value.operands)
            term = Term(name, value.dtype, args, data=value.params.get("ends_product"))
        seen[value, moves] = term
        return term

    def _lookup(self, value: Value, moves: tuple) -> Term:
        (source, indices), axis = value.operands, value.params["axis"]
        shape = math.prod(source.shape[:axis]), source.shape[axis], math.prod(source.shape[axis + 1 :])
        view = self.memory(source)
        axes = layout.split(view.levels, shape)
        if axes is None or len(axes[1]) > 1:
            view = self.dense(source)
            axes = must(layout.split(view.levels, shape))
        data = replace(view, levels=merged([*axes[0], (indices.size, 0), *axes[2]]))
        numbers = self.memory(indices)
        numbers = replace(numbers, levels=merged([(shape[0], 0), *numbers.levels, (shape[2], 0)]))
        index = load(self._moved(numbers, moves), indices.dtype)
        return Term(
            "lookup", value.dtype, (index,), self._moved(data, moves), (shape[1], axes[1][0][1] if axes[1] else 0)
        )

    # Kernels.

    def emit(self, kernel: Any) -> None:
        self.add(Step("kernel", self._origin, kernel))

    def add(self, step: Step) -> None:
        self._blocks.setdefault(self._scope, []).append(step)

    def store(self, value: Value, out: View, compute: bool = False) -> None:
        """Emits the kernel that writes `value` to `out`, unless it is there."""
        term, anchor = self.term(value, compute)
        if anchor is None:
            if term.primitive != "load" or view_of(term).buffer is not out.buffer or not view_of(term).in_step(out):
                self.loops(out, term, value.size)
        elif anchor.primitive == "reduce":
            self._reduction(out, term, anchor)
        else:
            self._product(self, out, term, anchor)

    def _shared_shape(self, fixed: Sequence[layout.Levels], term: Term, size: Extent) -> list[Extent]:
        """A shape that suits `fixed` and the term's loads. Loads that cut across the others are copied first."""
        found = layout.common_shape([*fixed, *(view_of(leaf).levels for leaf in loads(term))], size)
        if found is not None:
            return found
        layouts = list(fixed)
        for leaf in reversed(loads(term)):  # a lookup comes before the load of its index
            if not any(leaf is other for other in walk(term)):
                continue
            mine = [view_of(part).levels for part in loads(leaf)]
            if layout.common_shape([*layouts, *mine], size) is not None:
                layouts += mine
            else:
                if layout.common_shape(mine, size) is None:
                    self.copied(leaf.args[0], size)
                self.copied(leaf, size)
        return layout.common_shape(layouts, size) or []

    def loops(self, out: View, term: Term, size: Extent, generic: bool = False) -> None:
        shape = self._shared_shape([out.levels], term, size)
        if len(shape) > 1 and is_static(*shape[-2:]) and shape[-1] < _SHORT_ROW and not generic:
            for leaf in loads(term):
                self._repeat_row(leaf, shape, math.gcd(shape[-2], _SHORT_ROW * 2))
            shape = self._shared_shape([out.levels], term, size)
        self.emit(Loops(out, term, shape, generic=generic))

    def _repeat_row(self, leaf: Term, shape: Sequence[Extent], times: int) -> None:
        """A constant with a number for each of a few channels is written out several times, so that rows can join."""
        view, rows = view_of(leaf), math.prod(shape[:-1])
        if leaf.primitive != "load" or view.buffer is None or view.buffer.kind != "const":
            return
        if same((view.offset, view.buffer.size, view.levels), (0, shape[-1], ((rows, 0), (shape[-1], 1)))):
            repeated = weights.dense(np.tile(view.buffer.array.ravel(), times))
            leaf.view = replace(self.constant(repeated), levels=merged([(rows // times, 0), (repeated.size, 1)]))

    def _reduction(self, out: View, term: Term, anchor: Value) -> None:
        (source,), axes = anchor.operands, anchor.params["axes"]
        order = [axis for axis in range(len(source.shape)) if axis not in axes] + list(axes)
        sizes = anchor.size, math.prod(source.shape[axis] for axis in axes)

        def arranged(inner: Term) -> tuple[list[layout.Levels], list[Extent]] | None:
            """Moves the reduced axes last in each load. Gives the layouts of the others, and the reduced shape."""
            outer, reduced = [], []
            for leaf in loads(inner):
                leaf.view = layout.permuted(view_of(leaf), source.shape, order)
                halves = leaf.view and layout.split(leaf.view.levels, sizes)
                if not halves:
                    return None
                outer.append(halves[0])
                reduced.append(halves[1])
            shape = layout.common_shape(reduced, sizes[1])
            return None if shape is None or layout.common_shape(outer, sizes[0]) is None else (outer, shape)

        inner, _ = self.term(source)
        found = arranged(inner)
        if found is None:
            inner = load(self.dense(source), source.dtype)
            found = must(arranged(inner))
        outer, inner_shape = found
        target = out
        if layout.common_shape([out.levels, *outer], anchor.size) is None:
            target = self.temporary(term.dtype, anchor.size)
        shape = self._shared_shape([target.levels, *outer], term, anchor.size)
        self.emit(Loops(target, term, shape, anchor.params["kind"], inner, inner_shape))
        if target is not out:
            self.loops(out, load(target, term.dtype), anchor.size)

    # The steps of each kind of stored value.

    def _computed_steps(self, value: Value) -> None:
        self.store(value, self.home(value), compute=True)

    def _extents_steps(self, value: Value) -> None:
        for position, extent in enumerate(value.params["values"]):
            out = must(layout.sliced(self.home(value), [value.size], [position], [1]))
            self.loops(out, load(View(None, extent, ()), INT64), 1, generic=True)

    def _concat_steps(self, value: Value) -> None:
        for index, part in enumerate(value.operands):
            self.store(part, self._part(value, index))

    def _pad_steps(self, value: Value) -> None:
        inside, fill = value.operands
        self.store(inside, self._part(value, 0))
        before = value.params["before"]
        for axis, (start, extent) in enumerate(zip(before, inside.shape)):
            after = value.shape[axis] - start - extent
            sides = [(0, start, 2)] if same(start, after) else [(0, start, 1), (start + extent, after, 1)]
            for first, width, count in sides:
                if not same(width, 0):  # a symbol may be 0 in some calls, and the kernel then has no tasks
                    starts = [*before[:axis], first, *[0] * (len(before) - axis - 1)]
                    sizes = [*inside.shape[:axis], width, *value.shape[axis + 1 :]]
                    out = must(layout.sliced(self.home(value), value.shape, starts, sizes))
                    starts[axis] = start + extent
                    far = must(layout.sliced(self.home(value), value.shape, starts, sizes))
                    levels = [(count, far.offset - out.offset), *out.levels]
                    out = replace(out, levels=merged(sorted(levels, key=lambda level: -nominal(level[1]))))
                    term, _ = self.term(fill)
                    for leaf in loads(term):
                        leaf.view = replace(view_of(leaf), levels=merged([(out.size, 0)]))
                    self.loops(out, term, out.size, generic=True)

    def _scatter_steps(self, value: Value) -> None:
        target, indices, updates = value.operands
        operands = self.dense_memory(indices), self.dense_memory(updates)
        self.store(target, self.home(value))
        self.emit(
            Scatter(self.home(value), *operands, value.params["kind"], value.shape[0], math.prod(value.shape[1:]))
        )

    def _fft_steps(self, value: Value) -> None:
        kind, length = value.params["kind"], value.params["length"]
        roots = np.exp((2j if kind.startswith("i") else -2j) * np.pi / length * np.arange(length)).round(15)
        table, source = (
            self.constant(roots.view(np.float64).astype(np.finfo(value.dtype).dtype)),
            self.dense_memory(value.operands[0]),
        )
        self.emit(Fourier(self.home(value), source, table, kind, math.prod(value.operands[0].shape[:-1]), length))

    def _philox_steps(self, value: Value) -> None:
        self.emit(Philox(self.home(value), self.dense_memory(value.operands[0]), value.shape[0]))

    def _scan_steps(self, value: Value) -> None:
        axis = value.params["axis"]
        shape = math.prod(value.shape[:axis]), value.shape[axis], math.prod(value.shape[axis + 1 :])
        self.emit(Scan(self.home(value), self.dense_memory(value.operands[0]), value.params["kind"], shape))

    def _check_steps(self, value: Value) -> None:
        self.add(Step(value.primitive, value.origin, flags=[self._flag(value.operands[0])]))

    _while_steps = _check_steps

    def _flag(self, value: Value) -> View:
        """A jump reads it from a fixed place."""
        view = self.memory(value)
        return self.dense(value) if is_measured(view.offset, must(view.buffer).size) else view

    def _measure_steps(self, value: Value) -> None:
        flags = [self.dense_memory(value.operands[0])]
        self.add(Step("measure", value.origin, flags=flags, call=value.params["symbols"]))

    def _routine_steps(self, value: Value) -> None:
        given = [self.temporary(x.dtype, 0) if same(x.size, 0) else self.dense_memory(x) for x in value.operands]
        made = [x for x in value.params["arguments"] if isinstance(x, Result)]
        results = [self.temporary(INT64 if x.is_text else np.dtype(x.dtype), math.prod(x.shape)) for x in made]
        results.append(self.temporary(INT64, 1))
        self._results[value] = [must(view.buffer) for view in results]
        self.add(Step("routine", value.origin, flags=given, results=results, call=value))

    def _finish(self, scope: Scope) -> list[Step]:
        """Ends a scope's block by putting its results in their places."""
        outer, self._scope = self._scope, scope
        for index, result in enumerate(scope.results):
            if not is_empty(result.size):
                self._origin = result.origin or self._origin
                self.store(result, self._part(scope, index))
        self._scope = outer
        return self._blocks.setdefault(scope, [])

    def _case_steps(self, value: Value) -> None:
        flags = [self._flag(flag) for flag in value.operands]
        for scope in value.scopes:
            self._results[scope] = self._buffers(value, value.scopes[0].results)
        self.add(Step("case", value.origin, flags=flags, blocks=[self._finish(scope) for scope in value.scopes]))

    def _loop_steps(self, value: Value) -> None:
        (scope,) = value.scopes
        for initial, carried in zip(value.operands, scope.carried):
            self.store(initial, self.home(carried))
        block = self._finish(scope)
        state = [must(self.home(carried).buffer) for carried in scope.carried]
        pending = []
        for new, old in zip(self._buffers(scope, scope.results), state):
            if not update_in_place(block, new, old, self.aliases):
                pending.append((new, old))
        outer, self._scope = self._scope, scope
        for new, old in pending:
            self.loops(whole(old), load(whole(new), new.dtype), new.size)
        self._scope = outer
        self.add(Step("loop", value.origin, blocks=[block]))
