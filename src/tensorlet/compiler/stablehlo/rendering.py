"""A trace as a StableHLO module: its scopes, constants and checks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.tracer import Tracer, compilable
from tensorlet.compiler.ir.values import POINTWISE, Scope, Value, compact, in_order, literal
from tensorlet.compiler.schedule import weights
from tensorlet.compiler.stablehlo import elementwise
from tensorlet.compiler.stablehlo.exactness import guarded
from tensorlet.compiler.stablehlo.structural import STRUCTURAL
from tensorlet.compiler.stablehlo.text import Block, Ref, Type
from tensorlet.core import dtypes
from tensorlet.core.arrays import BOOL, FLOAT32, Shape

_LARGEST_LITERAL = 256


class StableHloTracer(Tracer):
    """StableHLO has every primitive, for every numeric type. Its extents must be numbers."""

    accepts, is_native = staticmethod(compilable), False

    def generates(self, primitive: str, dtype: np.dtype, params: dict) -> bool:
        return True


@dataclass
class RenderedModule:
    """`main` takes the inputs and then `constants`. It gives the outputs and then, if `checked`, a boolean scalar."""

    text: str
    inputs: list[Type]
    constants: list[np.ndarray]
    outputs: list[Type]
    checked: bool
    """Whether the trace has checks. If the last result is false, one failed and the others mean nothing."""


def render(tracer: Tracer, standalone: bool = False) -> RenderedModule:
    """The module that computes `tracer.top.results`. Large constants are arguments, unless it is to stand alone."""
    top, main = tracer.top, _ModuleWriter(tracer.top)
    main.values = {value: [main.block.argument(value.shape, value.dtype)] for value in tracer.inputs}
    main.constants = None if standalone else []
    results = main.write(top.effects, top.results)
    text = main.block.as_module([*results, *([main.ok] if main.ok else [])])
    return RenderedModule(text, _types(tracer.inputs), main.constants or [], _types(top.results), main.ok is not None)


def round_weights(tracer: Tracer) -> None:
    """Gives float32 products their fixed weights in bfloat16. Their other operand is rounded as they are rendered."""
    for value in in_order(tracer.top):
        if value.primitive in ("dot", "conv") and value.dtype == FLOAT32:
            left, right = value.operands
            if right.primitive == "const" and right.size > _LARGEST_LITERAL and right.shape[-2] > 1:
                value.operands = left, tracer.value(_in_bfloat16(right.params["array"]))


def _in_bfloat16(array: np.ndarray) -> np.ndarray:
    return weights.derived(array, "bfloat16", lambda: array.astype(dtypes.bfloat16.storage))


def _types(values: Sequence[Value | Ref]) -> list[Type]:
    return [(value.shape, value.dtype) for value in values]


def _fused(value: Value) -> tuple[str, Sequence[Value], dict[str, Any]]:
    """The value's primitive, operands and parameters, after taking in what StableHLO has a single operation for."""
    if value.primitive == "reduce" and (windows := value.operands[0]).primitive == "windows":
        space = len(windows.params["strides"])
        if value.params["axes"] == tuple(range(space + 1, 2 * space + 1)):
            sizes = windows.shape[space + 1 : -1]
            return "pool", windows.operands, {"kind": value.params["kind"], "sizes": sizes, **windows.params}
    if value.primitive == "conv" and (padded := value.operands[0]).primitive == "pad":
        x, fill = padded.operands
        widths = [(start, total - n - start) for start, total, n in zip(padded.params["before"], padded.shape, x.shape)]
        if literal(fill) == 0 and widths[0] == widths[-1] == (0, 0):
            return "conv", [x, value.operands[1]], {**value.params, "widths": widths[1:-1]}
    return value.primitive, value.operands, value.params


def _has_checks(effects: Sequence[Value]) -> bool:
    return any(effect.primitive != "while" for effect in effects)


class _ModuleWriter:
    """Writes values of one scope into one block."""

    def __init__(self, scope: Scope, outer: _ModuleWriter | None = None, block: Block | None = None) -> None:
        self.scope, self.outer = scope, outer
        self.block: Block = block or Block(outer.block if outer else None)
        self.values: dict[Value, list[Ref]] = {}
        self.constants: list[np.ndarray] | None = None
        self.ok: Ref | None = outer.ok if outer else None
        """Whether every check so far has passed; None before the first."""

    def ref(self, value: Value, index: int = 0) -> Ref:
        writer = self
        while value not in writer.values and writer.outer:
            writer = writer.outer
        return replace(writer.values[value][index], block=self.block)

    def passed(self) -> Ref:
        return replace(self.ok, block=self.block) if self.ok else self.block.constant(np.asarray(True))

    def write(self, effects: Sequence[Value], results: Sequence[Value]) -> list[Ref]:
        """What floated out of the scope is already written, since its loop or branch needs it."""

        def needs(value: Value) -> Sequence[Value]:
            if value.scope.depth < self.scope.depth or value in self.values:
                return ()
            return value.needs() if value.scopes else _fused(value)[1]

        for value in post_order([*effects, *results], needs):
            if value.scope is self.scope and value not in self.values:
                self.values[value] = self._write(value)
        return [self.ref(value) for value in results]

    def _write(self, value: Value) -> list[Ref]:
        primitive, inputs, params = _fused(value)
        if primitive == "result":
            return [self.ref(inputs[0], params["index"])]
        if primitive == "const":
            return [self._constant(params["array"])]
        operands = [self.ref(operand) for operand in inputs]
        if primitive in ("loop", "case"):
            return (self._loop if primitive == "loop" else self._case)(operands, value.scopes)
        if primitive == "check":
            self.ok = self.passed() & operands[0] if self.ok else operands[0]
        if primitive in ("check", "while"):
            return []
        if primitive in POINTWISE:
            return [elementwise.apply(primitive, guarded(value, operands), value.dtype)]
        return [STRUCTURAL[primitive](value.shape, *operands, **params)]

    def _constant(self, array: np.ndarray) -> Ref:
        shape: Shape = array.shape
        array = compact(array)
        if self.constants is None or array.size <= _LARGEST_LITERAL:
            return self.block.constant(array).hidden().broadcast(shape)  # or x + 0 and (x + 1e8) - 1e8 would be x
        self.constants.append(array)
        return self.block.argument(array.shape, array.dtype).broadcast(shape)

    def _case(self, flags: Sequence[Ref], scopes: Sequence[Scope]) -> list[Ref]:
        index = self.block.constant(np.asarray(len(flags), np.int32))
        for number, flag in enumerate(flags):
            index = flag.choose(number, index)
        checked, branches = any(_has_checks(scope.effects) for scope in scopes), []
        for scope in scopes:
            branch = _ModuleWriter(scope, self)
            results = branch.write(scope.effects, scope.results)
            branches.append(branch.block.returning([*results, *([branch.passed()] if checked else [])]))
        outputs = self.block.ops("case", [index], _types(scopes[0].results) + [((), BOOL)] * checked, branches)
        if checked:
            self.ok = outputs.pop()
        return outputs

    def _loop(self, initial: Sequence[Ref], scopes: Sequence[Scope]) -> list[Ref]:
        """A failed check ends the loop, which might otherwise never end on the values that follow from it."""
        (scope,) = scopes
        test = next(number for number, effect in enumerate(scope.effects) if effect.primitive == "while")
        checked = _has_checks(scope.effects)
        state = [*initial, *([self.passed()] if checked else [])]

        def starting(block: Block, carried: Sequence[Ref] | None = None) -> _ModuleWriter:
            writer = _ModuleWriter(scope, self, block)
            carried = carried or [block.argument(x.shape, x.dtype) for x in state]
            writer.values = {value: [ref] for value, ref in zip(scope.carried, carried)}
            writer.ok = carried[-1] if checked else self.ok
            return writer

        head, body = starting(Block(self.block)), starting(Block(self.block))
        (proceed,) = head.write(scope.effects[:test], scope.effects[test].operands)
        head.block.returning([proceed & head.passed() if head.ok else proceed])
        following = body.write([effect for effect in scope.effects if effect.primitive != "while"], scope.results)
        body.block.returning([*following, *([body.passed()] if checked else [])])
        final = self.block.ops("while", state, _types(state), [head.block, body.block])
        if checked:  # a condition cannot hand anything on, so the checks of its last turn are made again
            last = starting(self.block, final)
            last.write(scope.effects[:test], [])
            self.ok = last.ok
        return final[: len(initial)]
