"""A plan: one request, prepared once and then run many times."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

import tensorlet.ops  # noqa: F401  (registers the kernels)
from tensorlet.base import cancellation, errors, garbage, interrupts, settings
from tensorlet.base.locks import planning
from tensorlet.base.settings import Changes
from tensorlet.compiler.ir.tracer import CheckFailed
from tensorlet.core.context import Environment
from tensorlet.core.dtypes import DType
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.monitoring import reports
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.plan import blas
from tensorlet.runtime.plan.backends import Backend
from tensorlet.runtime.plan.procedures import Procedure
from tensorlet.runtime.plan.refolding import Refolding
from tensorlet.runtime.plugins import extensions

if TYPE_CHECKING:
    from tensorlet.runtime.plan.direct import DirectCall
    from tensorlet.runtime.plan.report import Report


def backend_for(environment: Environment) -> Backend:
    if environment.gpu is not None:
        return environment.gpu
    if not settings.compile:
        return Backend()
    if not (settings.jit if environment.jit is None else environment.jit):
        from tensorlet.runtime.plan.native import Native

        return Native()
    from tensorlet.runtime.xla.backend import Xla

    return Xla()


def _weight(procedure: Procedure) -> int:
    """The bytes on the host that a procedure keeps alive."""
    held = [*procedure.bound.values(), *procedure.constants.values()]
    arrays = [vars(value).get("value") if isinstance(value, Variable) else value for value in held]
    return sum({id(array): array.nbytes for array in arrays if isinstance(array, np.ndarray)}.values())


def _is_of(result: Any, arrays: Mapping[int, np.ndarray]) -> bool:
    """Whether it is one of the arrays, which go by their ids, or a view of one."""
    if not isinstance(result, np.ndarray) or result.base is None:
        return id(result) in arrays
    return any(map(np.may_share_memory, repeat(result), arrays.values()))


def plan_of_op(
    op: str,
    attrs: Mapping[str, Any],
    types: tuple[Sequence[DType], Sequence[DType]],
    fixed: Mapping[int, Any],
    environment: Environment,
    name: str = "",
) -> Plan:
    """For an eager op with inputs and outputs of these `types`. It takes the inputs whose positions are not `fixed`.

    Only an op that calls a function has a `name`, and is offered to plugins' optimizers.
    """
    inputs = [Output(Node(f"input_{n}", "_Arg", [], {"T": t, "index": n}, (t,)), 0) for n, t in enumerate(types[0])]
    node = Node(name, op, inputs, dict(attrs), tuple(types[1]))
    fed = [source for position, source in enumerate(inputs) if position not in fixed]
    function = Function(name or "eager", Graph({name: node}), fed, node.outputs, [node])
    declared = _declared(attrs["f"].inputs) if op in PLAIN_CALLS and isinstance(attrs["f"], Function) else []
    shapes = [shape for position, shape in enumerate(declared) if position not in fixed]
    return Plan(function, environment, {inputs[n]: value for n, value in fixed.items()}, bool(name), shapes)


def _declared(inputs: Sequence[Output]) -> list[Any]:
    return [source.node.attrs.get("shape") for source in inputs]


class Plan:
    """Computes `function`, whose inputs may be any tensors of its graph. `bound` fixes further tensors for good."""

    def __init__(
        self,
        function: Function,
        environment: Environment,
        bound: Mapping[Output, Any] | None = None,
        optimize: bool = True,
        shapes: Sequence[Any] | None = None,
        compiles_first: bool = False,
    ) -> None:
        """`shapes` are those that the inputs are declared to have, by default those of their placeholders.

        With `compiles_first`, even the first call gets its answer from compiled code.
        """
        self._shapes = _declared(function.inputs) if shapes is None else shapes
        self._optimize = optimize
        """Whether plugins' optimizers are yet to be offered the function."""
        self.bound = list((bound or {}).values())
        self.function = replace(function, inputs=[*function.inputs, *(bound or ())])
        self._environment = environment
        self._feeds = len(function.inputs)
        self._top: Any = None
        self._refolding: Refolding | None = None
        self._unfolded: Procedure | None = None
        """The procedure that takes the restless variables as inputs, kept for their next change."""
        self._switches: tuple[Any, ...] = ()
        self._valid = -1
        """The `Changes.count` at which the top procedure was last found to hold."""
        self._is_new = not compiles_first
        self.meter = reports.call_meter(function.name)
        self._turns = self.meter.always

    def run(self, values: Sequence[Any]) -> list[Any]:
        """Takes arrays of the inputs' types. No result shares memory with them."""
        if weight := next(self._turns):
            return self._run_timed(values, weight)
        if self._valid != Changes.count:
            self._refresh()
        try:
            if (shortcut := self._top.shortcut) and (results := shortcut(values)):
                return results
        except CheckFailed:
            pass
        return self._run_slowly(values)

    def _run_timed(self, values: Sequence[Any], weight: int) -> list[Any]:
        """Repeats the lines of `run`, which cannot afford to call a method for them."""
        cancellation.poll()
        start = perf_counter()
        try:
            if self._valid != Changes.count:
                self._refresh()
            try:
                if (shortcut := self._top.shortcut) and (results := shortcut(values)):
                    return results
            except CheckFailed:
                pass
            return self._run_slowly(values)
        finally:
            self._turns = self.meter.record(perf_counter() - start, weight)

    def _run_slowly(self, values: Sequence[Any]) -> list[Any]:
        top = self._top
        if top is self._unfolded and self._refolding and self._refolding.has_settled():
            with planning:
                top = self._prepare()
        try:
            with np.errstate(all="ignore"):
                results = self._first_answer(top, values) if self._is_new else None
                if results is None:
                    results = interrupts.all_or_nothing(top, NUMPY, [*values, *self.bound])
        except (MemoryError, RecursionError) as error:
            message = f"Running {self.function.name!r} needs too much memory, or nests too deeply: {error}"
            raise errors.ResourceExhaustedError(None, None, message) from None
        except (errors.OpError, KeyboardInterrupt) as error:
            traceback.clear_frames(error.__traceback__)  # or whoever keeps the error keeps the run's tensors and locks
            raise
        if top.first_stage is not None and not top.fetches:
            top.shortcut = top.first_stage.shortcut(values)
        arrays = {id(value): value for value in values if isinstance(value, np.ndarray)}
        return [result.copy() if _is_of(result, arrays) else result for result in results]

    def _first_answer(self, top: Procedure, values: Sequence[Any]) -> list[Any] | None:
        self._is_new = False
        if not (top.is_from_disk and top.first_stage and top.first_stage.tracer.takes_routines):
            return None
        from tensorlet.runtime.plan.shapes import first_call

        return first_call.answer(top, values, self.bound)

    def _current_switches(self) -> tuple[Any, ...]:
        return settings.compile, settings.isa, settings.precision, settings.threads, settings.jit, self._environment.jit

    def _refresh(self) -> None:
        """Most changes are to other models' variables, and then this one need not wait for their planning."""
        count, top = Changes.count, self._top
        holds = self._switches == self._current_switches() and top is not self._unfolded and not top.spoilt_by()
        if holds and top is self._top:
            self._valid = count
        else:
            with planning:
                self._prepare()

    def _prepare(self) -> Procedure:
        """Builds the top procedure, or builds it again if the variables that it should fold are not those it did."""
        count, top, refolding = Changes.count, self._top, self._refolding
        switches = self._current_switches()
        if self._switches != switches:
            top = self._unfolded = None
        elif changed := top.spoilt_by():
            refolding = self._refolding = refolding or Refolding()
            if self._unfolded and self._unfolded.spoilt_by():
                self._unfolded = None
            refolding.spoilt(changed, top.assigns)
            top = self._unfolded if refolding.calls_left else None
        elif refolding and top is self._unfolded and not refolding.calls_left:
            top = None
        if top is None:
            restless = refolding.restless if refolding and refolding.calls_left else set()
            with garbage.seldom_collected():
                top = self._built(restless)
            self._unfolded = top if restless else self._unfolded
        self._top, self._valid, self._switches = top, count, switches
        return top

    def _built(self, never_folded: set[Variable]) -> Procedure:
        if self._optimize and extensions.optimize:
            self.function, self._optimize = extensions.optimize(self.function, self._environment, ""), False
        blas.fit()
        garbage.plans.settle()
        bound = dict(enumerate(self.bound, self._feeds))
        top = Procedure(self.function, bound, self._environment, backend_for(self._environment))
        if missing := top.shortfalls():
            lacks = "; ".join(f"{lack} (node {nodes[0]!r})" for lack, nodes in missing.items())
            raise errors.UnimplementedError(None, None, f"Tensorlet does not implement {lacks}")
        top.never_folded = never_folded
        known = {slot: s for slot, s in enumerate(self._shapes) if isinstance(s, TensorShape) and s.rank}
        top.open_axes = {slot: [a for a, n in enumerate(s.as_list()) if n is None] for slot, s in known.items()}
        garbage.plans.bytes += _weight(top.prepared())
        return top

    def direct(self, values: Sequence[Any]) -> DirectCall | None:
        """How to make a call like this one without Python, if that can be done. It compiles what it must."""
        from tensorlet.runtime.plan.direct import direct_call

        if self._valid != Changes.count:
            self._refresh()
        with np.errstate(all="ignore"):
            return None if (top := self._top) is self._unfolded else direct_call(top, values, self.bound)

    def shortfalls(self) -> dict[str, list[str]]:
        """Each op, attr or dtype that the request needs and Tensorlet lacks, with the nodes that need it."""
        return Procedure(self.function, {}, self._environment).shortfalls()

    def rehearse(self, calls: Iterable[Sequence[Any]]) -> int:
        """Compiles for these arguments and for other shapes like theirs, and changes no state.

        Gives how many of the calls it could follow to the end.
        """
        from tensorlet.runtime.plan.shapes.rehearsing import rehearse

        with planning:
            top, self._is_new = self._prepare(), False
        with np.errstate(all="ignore"):
            arguments = [[*values, *self.bound] for values in calls]
            return rehearse(top, arguments) if top.first_stage else len(arguments)

    def explain(self, values: Sequence[Any]) -> Report:
        """Runs the request several times, and reports what ran where and for how long."""
        from tensorlet.runtime.plan.profiling import explain

        with planning:
            top, self._is_new = self._prepare(), False
        return explain(lambda: self.run(values), top, [*values, *self.bound])
