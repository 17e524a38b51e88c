"""The StableHLO text of a whole function. It needs no jaxlib."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import tensorlet.ops  # noqa: F401  (registers the kernels)
from tensorlet.base.locks import planning
from tensorlet.compiler.ir.values import Value
from tensorlet.compiler.stablehlo.rendering import StableHloTracer, render
from tensorlet.core.arrays import Array, Composite, NotKnown, invalid
from tensorlet.core.context import Environment
from tensorlet.core.resources import Variable
from tensorlet.graph.form import Function, Output
from tensorlet.runtime.plan.procedures import Procedure


def stablehlo_text(
    function: Function,
    arguments: Sequence[Any],
    bound: Mapping[Output, Any] | None = None,
    environment: Environment | None = None,
) -> str:
    """A module whose `main` computes `function`. `bound` fixes further tensors, as for a `Plan`.

    An argument is an array, a variable, or just a shape. An array's value is used only where an op needs it when
    planning (an axis, a size), and is then fixed in the text. `main` takes the other arguments than variables, and then
    each variable's value: those among the arguments, those in `bound`, those that the graph names. It gives the
    function's outputs, the new value of each variable that is assigned, and, if an op checks its data, a boolean that
    is false when a check has failed.
    """
    if len(arguments) != len(function.inputs):
        raise invalid(f"{function.name!r} takes {len(function.inputs)} argument(s), got {len(arguments)}")
    fixed = {position: value for position, value in enumerate(arguments) if isinstance(value, Variable)}
    fixed.update(enumerate((bound or {}).values(), len(arguments)))
    whole = replace(function, inputs=[*function.inputs, *(bound or ())])
    procedure = Procedure(whole, fixed, environment or Environment(), depth=1)  # only the top folds variables
    try:
        with planning, np.errstate(all="ignore"):
            return render(_trace(procedure.prepared(), arguments), standalone=True).text
    except NotKnown as reason:
        raise invalid(f"{function.name!r} cannot be written as StableHLO: {reason}") from None


def _trace(procedure: Procedure, arguments: Sequence[Any]) -> StableHloTracer:
    tracer = StableHloTracer()
    if procedure.dead_tokens is not None:
        raise NotKnown("it has version 1 control flow")
    if host := next((each for each in procedure.instructions if each.host), None):
        raise NotKnown(f"node {host.name!r} is the host op {host.op}")
    given: list[Any] = []

    def parameter(value: Any, dtype: np.dtype, what: str) -> Array:
        shape = value.shape if isinstance(value, np.ndarray) else value
        if not tracer.accepts(dtype):
            raise NotKnown(f"{what} is not numeric")
        if shape is None or getattr(shape, "rank", 0) is None or any(n is None or n < 0 for n in shape):
            raise NotKnown(f"the shape of {what} is not fully known")
        given.append(value)
        return tracer.input([int(n) for n in shape], dtype)

    def pin(value: Value) -> np.ndarray:
        if not isinstance(array := given[value.params["index"]], np.ndarray):
            raise NotKnown(f"node {tracer.origin!r} needs the value of an argument, and only its shape is given")
        return array

    tracer.pin = pin
    values = [
        procedure.bound[n] if n in procedure.bound else parameter(arguments[n], source.dtype.storage, f"argument {n}")
        for n, source in enumerate(procedure.function.inputs)
    ]
    for held in (*values, *procedure.constants.values()):
        if isinstance(held, Variable) and held not in tracer.variables:
            shape = held.shape if held.value is None else held.value.shape
            tracer.variables[held] = parameter(shape, held.dtype.storage, f"variable {held.name!r}")
    results = procedure(tracer, values)
    if any(isinstance(result, Variable | Composite) for result in results):
        raise NotKnown("it returns a resource or a list")
    results += [value for variable, value in tracer.variables.items() if variable in tracer.written]
    tracer.top.results = [tracer.value(result) for result in results]
    return tracer
