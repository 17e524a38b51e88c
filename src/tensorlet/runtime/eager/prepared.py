"""An op prepared for eager calls. For each set of shapes it runs on NumPy until that has cost what compiling does."""

from __future__ import annotations

import contextvars
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from tensorlet.base import cancellation, settings
from tensorlet.compiler import machine
from tensorlet.core import kernels, registry
from tensorlet.core.arrays import NotKnown
from tensorlet.core.context import Context, Environment
from tensorlet.core.dtypes import DType, float32, float64, int32, int64, string, uint64
from tensorlet.core.numpy_arrays import ELEMENTWISE, NUMPY
from tensorlet.core.raw import settle_attrs
from tensorlet.ops.array.identity import PASS_THROUGH
from tensorlet.ops.math.elementwise import BINARY_PRIMITIVES, UNARY_PRIMITIVES
from tensorlet.runtime.plan import blas
from tensorlet.runtime.plugins import extensions

MAX_SHAPES = 64
COMPILING_COST = 12_000_000
CALL_COST = 15_000
"""Estimates in nanoseconds. No clock is read, so runs repeat exactly."""
_TRACING_COST = 8 * CALL_COST
_HOST_PACE, _HOST_EFFORT = 3, 5
"""For a host op with a traced form: its time on NumPy, and the time to compile it, over those of a simple op."""
_TINY = 1 << 14
"""The elements of all its steps, up to which an op is compiled in haste."""
_LARGEST_REPLAYED = 1 << 14
_PRIMITIVES = UNARY_PRIMITIVES | BINARY_PRIMITIVES
_SMALL = 8
"""An integer operand of at most this many elements is taken for an axis or a shape, and compiled in."""


class _Quiet(threading.local):
    """`run` calls a function with NumPy's floating-point warnings off, at a twentieth of the cost of `np.errstate`."""

    def __init__(self) -> None:
        self.run = contextvars.Context().run
        self.run(np.seterr, all="ignore")


quiet = _Quiet()


@dataclass(slots=True)
class _Calls:
    """The calls of an op with one set of shapes."""

    cost: int
    """Of each: a guess from the sizes, until the kernel has been traced."""
    spent: int = 0
    budget: float = _TRACING_COST
    """What is to be spent before the next step: tracing, and then compiling."""
    is_traced: bool = False
    is_tiny: bool = False
    """Whether even unoptimised code would do it in a few microseconds."""
    replay: Callable[[Sequence[Any]], Sequence[Any]] | None = None


def ufunc_of(op: str, given: Sequence[DType], results: Sequence[DType]) -> np.ufunc | None:
    """The NumPy function that is the whole of the op's kernel for these types, if there is one."""
    if not given or given[0] not in (float32, float64, int32, int64):
        return None
    function = ELEMENTWISE.get("div" if op == "RealDiv" else _PRIMITIVES.get(op, ""))
    if not isinstance(function, np.ufunc):
        return None
    loop = "".join(dtype.storage.char for dtype in given) + "->" + results[0].storage.char
    return function if loop in function.types else None


class EagerOp:
    """An op bound to its attrs and input types."""

    def __init__(self, op: str, attrs: Mapping[str, Any], given: Sequence[DType], environment: Environment) -> None:
        blas.fit()
        facts, self.attrs = settle_attrs(op, attrs, given)
        self.op, self.dtypes, self._given, self._environment = op, facts.output_dtypes(self.attrs), given, environment
        self._kernel, host = extensions.bind(op, self.attrs)
        self._first: Any = Context(environment, "", (op, repr(self.attrs) if facts.stateful else "")) if host else NUMPY
        self.ufunc = None if host else ufunc_of(op, given, self.dtypes)
        plain = all(dtype.is_numpy_compatible for dtype in (*given, *self.dtypes))
        numeric = plain and string not in (*given, *self.dtypes)
        has_code = (
            plain and op in registry.TRACED and not extensions.is_plugged(op, self.attrs, "") if host else numeric
        )
        self._is_host, self._compilable = host, has_code and bool(given) and not (facts.stateful or op in PASS_THROUGH)
        self._integers = [position for position, dtype in enumerate(given) if dtype in (int32, int64)]
        self._uses: dict[Any, Any] = {}
        """For each set of shapes, its `_Calls` so far, or what runs it from now on."""
        if op in ("RandomUniform", "RandomStandardNormal", "RandomUniformInt"):
            from tensorlet.runtime.plan.draws import STATELESS, eager_draw

            types = [given[0], uint64, uint64, int32, *given[1:]]
            stateless = EagerOp(STATELESS[op], {"dtype": self.dtypes[0]}, types, environment)
            draw = eager_draw(cast(Context, self._first), self.attrs, stateless.run)
            self._kernel = lambda _, values: draw(values)

    def run(self, values: Sequence[Any]) -> Sequence[Any]:
        """From the inputs' `_value`s to the outputs'."""
        if not self._compilable:
            if self.op == "ReadVariableOp" and getattr(values[0], "dtype", None) is self.dtypes[0]:
                array = values[0].value
                return self._on_numpy(values) if array is None else (array,)
            return self._on_numpy(values)
        key = []
        for value in values:  # quicker than a comprehension
            key.append(value.shape)
        for position in self._integers:
            if values[position].size <= _SMALL:
                key.append(values[position].tobytes())
        use = self._uses.get(shapes := tuple(key))
        if use is None:
            use = self._first_use(shapes, values)
        elif type(use) is not _Calls:
            return use(values)
        use.spent += use.cost
        if use.spent >= use.budget and settings.compile:
            if not use.is_traced:
                self._trace(use, values)
            if use.spent >= use.budget:
                self._uses[shapes] = run = self._compiled(values)
                with machine.for_eager_op.entered(), machine.in_haste.entered() if use.is_tiny else nullcontext():
                    return run(values)
        if use.replay is not None:
            try:
                return quiet.run(use.replay, values)
            except kernels.KERNEL_FAULTS:
                pass  # the kernel words the error
        return self._on_numpy(values)

    def _first_use(self, shapes: Any, values: Sequence[Any]) -> _Calls:
        if len(self._uses) >= MAX_SHAPES:
            self._uses.pop(min(self._uses.copy().items(), key=lambda item: _worth(item[1]))[0], None)
        use = self._uses[shapes] = _Calls(CALL_COST + sum([x.size for x in values]) // 4)
        use.budget = min(use.budget, COMPILING_COST)
        if self._is_host:
            use.cost, use.budget, use.is_traced = use.cost * _HOST_PACE, COMPILING_COST * _HOST_EFFORT, True
        return use

    def _fixed(self, values: Sequence[Any]) -> dict[int, Any]:
        return {position: values[position].copy() for position in self._integers if values[position].size <= _SMALL}

    def _trace(self, use: _Calls, values: Sequence[Any]) -> None:
        from tensorlet.runtime.eager.replays import TracedOp

        use.is_traced, use.budget = True, COMPILING_COST
        try:
            replay = TracedOp(self._kernel, values, self._fixed(values))
            is_small = replay.largest <= _LARGEST_REPLAYED
            # The random stream has quicker ways on NumPy.
            if (is_small or replay.only_views) and not self.op.startswith("Stateless"):
                use.replay = replay.function()
        except (NotKnown, *kernels.KERNEL_FAULTS):
            return
        use.spent = use.cost = replay.cost
        use.is_tiny = replay.elements <= _TINY
        use.budget *= replay.effort
        # NumPy makes a view or a constant, which compiled code would have to copy.
        if replay.only_views or not (is_small or replay.size):
            use.budget = math.inf

    def _on_numpy(self, values: Sequence[Any]) -> Sequence[Any]:
        cancellation.poll()
        try:
            with np.errstate(all="ignore"):
                return self._kernel(self._first, values)
        except kernels.KERNEL_FAULTS as error:
            raise kernels.blame(error, self.op, "") from error

    def _compiled(self, values: Sequence[Any]) -> Callable[[Sequence[Any]], Sequence[Any]]:
        from tensorlet.runtime.plan.plans import plan_of_op

        fixed = self._fixed(values)
        free = [position for position in range(len(values)) if position not in fixed]
        run = plan_of_op(self.op, self.attrs, (self._given, self.dtypes), fixed, self._environment).run
        return (lambda values: run([values[position] for position in free])) if fixed else run


def _worth(use: Any) -> int:
    return min(use.spent, COMPILING_COST) if type(use) is _Calls else COMPILING_COST + 1
