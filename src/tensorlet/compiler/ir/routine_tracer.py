"""The tracer of programs that call routines. It also takes strings, and extents that depend on data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler.ir import growing
from tensorlet.compiler.ir.extents import Extent, is_static, key, measured_in, same
from tensorlet.compiler.ir.planning_values import SMALL, objects, work_out
from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.tracer import Declined, Local, Tracer, is_text, parts_of
from tensorlet.compiler.ir.values import MOVES, Scope, Value
from tensorlet.compiler.routines import NativeRoutine, Result, strings
from tensorlet.core.arrays import BOOL, INT64, Array, NotKnown, Shape, invalid
from tensorlet.core.resources import Variable
from tensorlet.core.sizes import is_measured, smaller

_ARRAYS = Traced, np.ndarray, np.generic
_ON_STRINGS = frozenset({*MOVES, "concat", "pad", "gather", "where", "scatter"})
_HEAVY = frozenset({"dot", "conv", "windows", "fft", "philox"})
"""These wait for the next region, which knows their extents before it runs and so can plan for them.
In a loop whose shapes change there is no next region."""


class _FoundEqual(Exception):
    pass


class RoutineTracer(Tracer):
    """A measured extent is defined by an effect, `measure`, so whatever depends on it is ordered after that."""

    takes_routines = True

    def __init__(self, frozen: Collection[Variable] = ()) -> None:
        super().__init__(frozen)
        self._scopes: dict[int, Scope] = {}
        """Where each measured symbol is defined."""
        self._effects: dict[Any, Value] = {}
        self._loop: growing.GrowingLoop | None = None
        self.new_number = itertools.count().__next__

    def pack_variants(self) -> None:
        if not self.may_pack:
            super().pack_variants()
        self.has_packed = True

    def local(self, variable: Local, value: Any) -> Local:
        self.pack_variants()
        self.variables[variable] = value
        return variable

    @staticmethod
    def accepts(dtype: np.dtype) -> bool:
        return dtype.hasobject or Tracer.accepts(dtype)

    def value(self, x: Array) -> Value:
        if not isinstance(x, Traced) and np.asarray(x).dtype.hasobject and not is_text(np.asarray(x)):
            raise Declined("only tensors of numbers and strings are compiled")
        return super().value(x)

    def outermost(self, extents: Sequence[Any]) -> Scope:
        found = [self._scopes[number] for number in measured_in(*extents)]
        return max([self.scope.floor, *found], key=lambda scope: scope.depth)

    def run(self, operation: Callable[[Sequence[Any], Any], list[Any]], name: str, inputs: Sequence[Any]) -> list[Any]:
        """An op that fails on measured extents is tried again as if they could be 1, as they are in a batch of one."""
        symbols, inputs = self.symbols, self._simplified(inputs)
        checks, equal, outer = dict(symbols.checks), dict(symbols.equal), symbols.assumes_one
        is_unsure = any(is_measured(*getattr(part, "shape", ())) for value in inputs for part in parts_of(value))
        for symbols.assumes_one in (False, True):
            count = symbols.measured
            try:
                return self._simplified(self._run_on_simplest(operation, name, inputs))
            except (errors.OpError, NotKnown) as error:
                is_guess = is_unsure or symbols.measured > count or symbols.checks != checks
                symbols.checks, symbols.equal = dict(checks), dict(equal)
                if isinstance(error, NotKnown) or not is_guess:
                    raise
            finally:
                symbols.assumes_one = outer
        raise NotKnown("it does not take the sizes that were assumed for its inputs")

    def _run_on_simplest(self, operation: Callable[..., list[Any]], name: str, inputs: Sequence[Any]) -> list[Any]:
        """An op that finds extents of its inputs to be equal is traced again, with one symbol for them."""

        def attempt(inputs: Sequence[Any], xp: Any) -> list[Any]:
            results = operation(inputs, xp)
            if any(old is not new for old, new in zip(inputs, self._simplified(inputs))):
                raise _FoundEqual
            return results

        while True:
            try:
                return super().run(attempt, name, inputs)
            except _FoundEqual:
                inputs = self._simplified(inputs)

    def _simplified(self, values: Sequence[Any]) -> list[Any]:
        """Each measured extent that has been found equal to another extent gives way to it."""

        def simplified(x: Any) -> Any:
            if not isinstance(x, Traced) or same(x.shape, shape := tuple(map(self.symbols.simplified, x.shape))):
                return x
            if (store := growing.store_of(x)) and x.value is growing.content(self, store, x.shape).value:
                return growing.content(self, store, shape)  # a reshape would cut across its rows, and so copy it
            return self._reshaped(x, shape)

        return list(map(simplified, values)) if self.symbols.equal else list(values)

    def apply(self, primitive: str, operands: Sequence[Array], shape: Shape, dtype: np.dtype, **params: Any) -> Array:
        is_traced = any(isinstance(x, Traced) for x in operands)
        if is_traced and any(x.dtype.hasobject for x in operands):
            if primitive in ("eq", "ne"):
                equal = self._equal_strings(operands, shape)
                return equal if primitive == "eq" else self.map("not", equal)
            if primitive == "add":
                return self._joined_strings(operands, shape)
            if primitive not in _ON_STRINGS or params.get("kind", "set") != "set":
                raise Declined(f"there is no generated code for the {primitive} of strings")
        if primitive in _HEAVY and self._within_op:
            self._admit_heavy([*shape, *(extent for x in operands for extent in x.shape)])
        grown = self._loop.extended(operands, params["axis"], shape) if primitive == "concat" and self._loop else None
        if grown is not None:
            return grown
        if primitive == "gather" and is_measured(extent := operands[0].shape[params["axis"]]):
            assert extent - smaller(operands[1].size, 1) >= 0  # becomes a check that there is a row to clamp to
        return super().apply(primitive, operands, shape, dtype, **params)

    def _admit_heavy(self, extents: Sequence[Extent]) -> None:
        body = self._loop and self._loop.scope
        can_wait = (not body or self._scopes[number].depth < body.depth for number in measured_in(*extents))
        if not self.is_whole and any(can_wait):
            raise NotKnown("the size of its input depends on data")
        assert all(extent > 0 for extent in extents if is_measured(extent))  # each becomes a check

    def loop(self, proceed: Callable[..., Array], body: Callable[..., list[Array]], state: list[Array]) -> list[Array]:
        """Only in an outermost loop may shapes change, as a store's memory is not given back until the call ends."""
        if self._loop:
            return super().loop(proceed, body, state)
        self._loop = growing.GrowingLoop(self, proceed, body)
        try:
            return self._loop.results(state)
        finally:
            self._loop = None

    def _equal_strings(self, pair: Sequence[Array], shape: Shape) -> Array:
        a, b = (x if same(x.size, 1) else self.broadcast(x, shape) for x in pair)
        return strings.equal(self, a, b, Result(shape, BOOL))[0]

    def _joined_strings(self, pair: Sequence[Array], shape: Shape) -> Array:
        texts, size = self.stack([self.broadcast(x, shape) for x in pair]), math.prod(shape)
        return strings.join(self, texts, self.iota(size), 2, size, b"", strings.SCRATCH, Result(shape, object))[1]

    def case(self, index: Array, branches: Sequence[Callable[[], list[Array]]]) -> list[Array]:
        """In a whole program, a branch that fails on these shapes becomes a check that it is not taken."""
        failed, before, last = [], self.variables, len(branches) - 1

        def watched(number: int) -> list[Array]:
            try:
                return branches[number]()
            except errors.OpError:
                failed.append(number)
                raise

        try:
            return super().case(index, [partial(watched, number) for number in range(len(branches))])
        except errors.OpError:
            if not (self.is_whole and failed and last and isinstance(self._settled(index), Traced)):
                raise
        self.variables, (number,) = before, failed
        is_other = index != number if number < last else (index >= 0) & (index < last)
        self.check(is_other, lambda: invalid("its branch does not take these shapes"))
        others = [*branches[:number], *branches[number + 1 :]]
        return others[0]() if last == 1 else self.case(self.where(index > number, index - 1, index), others)

    def _once(self, identity: Any, make: Callable[[], Value]) -> Value:
        """An effect, unless an equal one has certainly run by now."""
        known, scope = self._effects.get(identity), self.scope
        while known and scope.depth > known.scope.depth and scope.parent:
            scope = scope.parent
        if known is None or known not in scope.effects:
            self._effects[identity] = known = make()
            self.scope.effects.append(known)
        return known

    def routine(self, routine: NativeRoutine, arguments: Sequence[Any], tasks: Extent, cycles: Extent) -> list[Array]:
        """See `NativeRoutine.__call__`."""
        if not routine.has_source:
            raise Declined("routines need Tensorlet's source files")
        self.count_steps(1)
        given = [np.frombuffer(x, np.uint8) if isinstance(x, bytes) else x for x in arguments]
        arrays = [self.value(x) for x in given if isinstance(x, _ARRAYS)]
        given = [None if isinstance(x, _ARRAYS) else int(x) if isinstance(x, bool) else x for x in given]
        params = {"routine": routine, "arguments": tuple(given), "tasks": tasks, "cycles": cycles}
        call = self._once(
            (routine, tuple(arrays), key(given)),
            lambda: Value("routine", tuple(arrays), (), INT64, params, self.scope, self.origin),
        )
        forms = [*((tuple(x.shape), np.dtype(x.dtype)) for x in given if isinstance(x, Result)), ((), INT64)]
        return [self._result(call, index, *form) for index, form in enumerate(forms)]

    def _result(self, call: Value, index: int, shape: Shape, dtype: np.dtype) -> Array:
        if same(math.prod(shape), 0):
            return self.zeros(shape, dtype)
        result = Value("result", (call,), shape, dtype, {"index": index}, call.scope, self.origin)
        return Traced(self, self._seen.setdefault((call, index), result))

    def ints(self, x: Array, measure: bool = True) -> list[int]:
        if not isinstance(x, Traced) or same(x.size, 0):
            return super().ints(x)
        if not measure or x.dtype.kind not in "iu" or not is_static(*x.shape) or x.size > SMALL:
            return work_out(x.value, self.pin).reshape(-1).tolist()
        return [self.symbols.simplified(n) for n in self._sizes(x.value).reshape(-1).tolist()]

    def _sizes(self, value: Value) -> np.ndarray:
        """Whatever part cannot be worked out is measured. So is arithmetic on inputs, which are likely to be data."""
        inner = value
        while inner.primitive in ("reshape", "cast") and inner.operands[0].dtype.kind == "i":
            inner = inner.operands[0]
        with suppress(NotKnown):
            return work_out(value, self.pin if _only_moves(value) else None)
        if inner.primitive == "concat":
            return np.concatenate([*map(self._sizes, inner.operands)], inner.params["axis"], dtype=object)
        words = self.value(self.cast(self.wrap(value), INT64))

        def measure() -> Value:
            first = self.symbols.measured
            self._scopes.update(dict.fromkeys(range(first, first + value.size), self.scope))
            params = {"symbols": [self.symbols.new_measured() for _ in range(value.size)]}
            return Value("measure", (words,), (), BOOL, params, self.scope, self.origin)

        return objects(self._once(words, measure).params["symbols"], value.shape)

    def _end(self, scope: Scope, results: Sequence[Any], model: Sequence[Any]) -> None:
        """No extent that was measured inside a scope may leave it, even in the shape of an empty array."""
        shapes = (getattr(part, "shape", ()) for value in model for part in parts_of(value))
        if any(self._scopes[number].depth >= scope.depth for shape in shapes for number in measured_in(*shape)):
            raise Declined("the shape of a branch's result depends on data")
        with self.inside(scope):
            pairs = zip(self._data(results), self._data(model), strict=True)
            scope.results = [self.value(self._reshaped(part, like.shape)) for part, like in pairs]

    def _reshaped(self, x: Array, shape: Shape) -> Array:
        if same(x.shape, shape):
            return x
        if any(same(new, 1) and not same(old, 1) for old, new in zip(x.shape, shape)):  # a view must lose that level
            return self.apply("slice", [x], shape, x.dtype, starts=(0,) * x.ndim, steps=(1,) * x.ndim)
        return self.apply("reshape", [x], shape, x.dtype)


def _only_moves(value: Value) -> bool:
    return value.primitive in ("input", "const", "extents", "cast", "concat", *MOVES) and all(
        map(_only_moves, value.operands)
    )
