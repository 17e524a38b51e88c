"""A plan: one request, prepared once and then run many times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

import tensorlet.ops  # noqa: F401  (registers the kernels)
from tensorlet.base import cancellation, errors, garbage, interrupts, settings
from tensorlet.base.locks import planning
from tensorlet.base.settings import Changes
from tensorlet.core.context import Environment
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.graph.form import Function, Output
from tensorlet.monitoring import reports
from tensorlet.runtime.plan import blas
from tensorlet.runtime.plan.routine import Routine, Workshop, shortfalls
from tensorlet.runtime.plugins import extensions

if TYPE_CHECKING:
    from tensorlet.runtime.plan.report import Report
    from tensorlet.runtime.xla.backend import XlaBackend


def _weight(routine: Routine) -> int:
    """The bytes on the host that a routine keeps alive. Asking prepares its body."""
    held = [*routine.bound.values(), *(routine.body.constants.values() if routine.body else ())]
    arrays = [vars(value).get("value") if isinstance(value, Variable) else value for value in held]
    return sum({id(array): array.nbytes for array in arrays if isinstance(array, np.ndarray)}.values())


class Plan:
    """Computes `function`, whose inputs may be any tensors of its graph. `bound` fixes further tensors for good."""

    def __init__(
        self,
        function: Function,
        environment: Environment,
        bound: Mapping[Output, Any] | None = None,
        optimize: bool = True,
    ) -> None:
        self._optimize = optimize
        """Whether plugins' optimizers are yet to be offered the function."""
        self._bound = list((bound or {}).values())
        self._function = replace(function, inputs=[*function.inputs, *(bound or ())])
        self._environment = environment
        self._feeds = len(function.inputs)
        self._routine: Routine | None = None
        self._switches: tuple[Any, ...] = ()
        self._valid = -1
        """The `Changes.count` at which the routine was last found to hold."""
        self._meter = reports.call_meter(function.name)
        self._turns = self._meter.always

    def run(self, values: Sequence[Any]) -> list[Any]:
        """Takes arrays of the inputs' types. No result shares memory with them."""
        if weight := next(self._turns):
            return self._run_timed(values, weight)
        if self._valid != Changes.count:
            with planning:
                self._prepare()
        shortcut = self._routine.shortcut  # type: ignore[union-attr]
        return (shortcut and shortcut(values)) or self._run_slowly(values)

    def _run_timed(self, values: Sequence[Any], weight: int) -> list[Any]:
        """Repeats the lines of `run`, which cannot afford to call a method for them."""
        cancellation.poll()
        start = perf_counter()
        try:
            if self._valid != Changes.count:
                with planning:
                    self._prepare()
            shortcut = self._routine.shortcut  # type: ignore[union-attr]
            return (shortcut and shortcut(values)) or self._run_slowly(values)
        finally:
            self._turns = self._meter.record(perf_counter() - start, weight)

    def _run_slowly(self, values: Sequence[Any]) -> list[Any]:
        routine = self._routine
        assert routine is not None
        try:
            with np.errstate(all="ignore"):
                results = interrupts.all_or_nothing(routine, NUMPY, [*values, *self._bound])
        except (MemoryError, RecursionError) as error:
            message = f"Running {self._function.name!r} needs too much memory, or nests too deeply: {error}"
            raise errors.ResourceExhaustedError(None, None, message) from None
        if routine.body is not None and routine.body.stages is not None and not routine.fetches:
            routine.shortcut = routine.body.stages.shortcut(values)
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        return [
            result.copy()
            if isinstance(result, np.ndarray) and any(np.may_share_memory(result, array) for array in arrays)
            else result
            for result in results
        ]

    def _xla(self) -> XlaBackend | None:
        if self._environment.card is not None:
            return self._environment.card
        if not (settings.compile and (settings.jit if self._environment.jit is None else self._environment.jit)):
            return None
        from tensorlet.runtime.xla.backend import XlaBackend

        return XlaBackend()

    def _prepare(self) -> Routine:
        """Builds the routine, or builds it again if it holds a variable that has since been assigned."""
        count, routine = Changes.count, self._routine
        switches = settings.compile, settings.isa, settings.threads, settings.jit, self._environment.jit
        if routine is None or self._switches != switches or not all(v.frozen for v in routine.workshop.frozen):
            if self._optimize and extensions.optimize:
                self._function, self._optimize = extensions.optimize(self._function, self._environment, ""), False
            blas.fit()
            garbage.plans.settle()
            xla = self._xla()
            workshop = Workshop(self._environment, settings.compile or xla is not None, xla)
            if missing := shortfalls(self._function, workshop):
                lacks = "; ".join(f"{lack} (node {nodes[0]!r})" for lack, nodes in missing.items())
                raise errors.UnimplementedError(None, None, f"Tensorlet does not implement {lacks}")
            bound = dict(enumerate(self._bound, self._feeds))
            routine = Routine(self._function, bound, workshop, keeps=self._environment.keeps_results)
            garbage.plans.bytes += _weight(routine)
            self._routine = routine
        self._valid, self._switches = count, switches
        return routine

    def shortfalls(self) -> dict[str, list[str]]:
        """Each op, attr or dtype that the request needs and Tensorlet lacks, with the nodes that need it."""
        return shortfalls(self._function, Workshop(self._environment, False))

    def explain(self, values: Sequence[Any]) -> Report:
        """Runs the request several times, and reports what ran where and for how long."""
        from tensorlet.runtime.plan.profiling import explain

        with planning:
            routine = self._prepare()
        return explain(lambda: self.run(values), routine, [*values, *self._bound])
