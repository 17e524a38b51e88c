"""`tf.py_function` and `tf.numpy_function`: Python code that runs whenever the graph does."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tensorlet.objects.gradients.functional_gradients  # noqa: F401  (registers them)
from tensorlet.autodiff.reverse import TapeStep, backpropagate, differentiable, filled_like
from tensorlet.autodiff.tape import Tape
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import dispatch, scoped
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied
from tensorlet.core.tensors import Tensor, TensorSpec, to_array
from tensorlet.core.type_specs import TypeSpec
from tensorlet.objects import nest
from tensorlet.objects.tracing.control_flow import runs_eagerly
from tensorlet.ops.control.callbacks import Token
from tensorlet.runtime.eager.executor import execute


@dataclass(eq=False)
class _Recording:
    """The last output of a `py_function`: what its gradient needs, so that the function is not called again."""

    steps: list[TapeStep]
    inputs: list[Tensor]
    outputs: list[Tensor]
    shape = ()
    ndim = 0


def _listed(result: Any, types: Sequence[Any]) -> list[Any]:
    if not types:
        return []
    several = isinstance(result, list | tuple) and (len(types) > 1 or len(result) == 1)
    values = list(result) if several else [result]
    if len(values) != len(types):
        raise ValueError(f"The Python function returned {len(values)} value(s), but `Tout` has {len(types)}.")
    return values


def _wrap(apply: Callable[..., Sequence[Any]], func: Any, inp: Any, declared: Any, nothing: Any) -> Any:
    """The forms that both functions have: a call, or without `inp`, a decorator.

    `nothing` is what an eager call without results gives.
    """
    if declared is None:
        raise TypeError("Missing required argument: `Tout`. For a function that returns nothing, pass `Tout=[]`.")
    if func is None:
        return lambda function: _wrap(apply, function, inp, declared, nothing)
    if not callable(func):
        raise ValueError(f"Expected `func` to be callable. Received {func!r}.")
    if inp is None:
        return functools.wraps(func)(lambda *args: _wrap(apply, func, args, declared, nothing))
    if not isinstance(inp, list | tuple):
        raise TypeError(f"Expected a list for `inp`, not {type(inp).__name__}.")
    several = isinstance(declared, list | tuple)
    specs = [x if isinstance(x, TypeSpec) else TensorSpec(None, x) for x in (declared if several else [declared])]
    values = [x if nest.kind_of(x) == "composite" else as_tensor(x) for x in inp]
    flat_specs = nest.tensor_specs(specs)
    if any(nest.kind_of(x) for x in (*values, *specs)):
        func = _on_flat_tensors(func, [*map(nest.spec_of, values)], specs)
    outputs = apply(func, nest.flatten(values, True), tuple(spec.dtype for spec in flat_specs))
    if not specs:
        return getattr(outputs[0], "op", outputs[0]) if outputs else nothing
    for output, spec in zip(outputs, flat_specs):
        output.set_shape(spec.shape)
    results = nest.fill_specs(specs, outputs)
    return results if several else results[0]


def _on_flat_tensors(func: Callable[..., Any], given: list[Any], wanted: list[Any]) -> Callable[..., Any]:
    """For a function that takes or gives composite tensors."""

    def flat(*tensors: Tensor) -> list[Any]:
        results = _listed(func(*nest.fill_specs(given, tensors)), wanted)
        for spec, result in zip(wanted, results):
            is_composite = nest.kind_of(spec) or nest.kind_of(result) == "composite"
            if is_composite and not spec.is_compatible_with(getattr(result, "_type_spec", result)):
                raise ValueError(f"The Python function returned {result!r}, but `Tout` says {spec!r}.")
        return [part for y in results for part in (nest.flatten(y, True) if nest.kind_of(y) == "composite" else [y])]

    return flat


def eagerly(tapes: tuple[Tape, ...] = ()) -> scoped:
    return scoped(handler=execute, eager=None, graph=None, tapes=tapes)


def numpy_function(
    func: Any = None, inp: Any = None, Tout: Any = None, stateful: bool = True, name: str | None = None
) -> Any:
    """Calls `func` with copies of the inputs as NumPy values. It has no gradient."""

    def apply(function: Callable[..., Any], inputs: list[Tensor], types: tuple[DType, ...]) -> Sequence[Any]:
        def run(values: Sequence[Any]) -> list[Any]:
            with eagerly():
                results = _listed(function(*[value.copy() if value.ndim else value[()] for value in values]), types)
            arrays = [to_array(np.array(y) if isinstance(y, int | float) else y).copy() for y in results]
            for array, dtype in zip(arrays, types):
                if array.dtype != dtype.storage:
                    raise TypeError(f"The Python function returned {array.dtype}, but `Tout` says {dtype.name}.")
            return arrays

        return dispatch(
            "PyFunc" if stateful else "PyFuncStateless", inputs, {"token": Token.of(run), "Tout": types}, name
        )

    return _wrap(apply, func, inp, Tout, None)


def py_function(func: Any = None, inp: Any = None, Tout: Any = None, name: str | None = None) -> Any:
    """Calls `func` with eager tensors. It is differentiable, once, for its inputs."""

    def apply(function: Callable[..., Any], inputs: list[Tensor], types: tuple[DType, ...]) -> Sequence[Any]:
        given = [x.dtype for x in inputs]

        def results(arguments: list[Tensor]) -> list[Tensor]:
            return [as_tensor(y, dtype) for y, dtype in zip(_listed(function(*arguments), types), types)]

        def run(values: Sequence[Any]) -> list[Any]:
            tape, arguments = Tape(watch_variables=False), [*map(Tensor, map(np.array, values), given)]
            for argument in arguments:
                tape.watch(argument)
            with eagerly((tape,)):
                outputs = results(arguments)
            return [*(y._value for y in outputs), _Recording(tape.steps, arguments, outputs)]

        if runs_eagerly(inputs):
            return results(inputs)
        token = Token.of(run)
        token.rule = _gradient
        return dispatch("EagerPyFunc", inputs, {"token": token, "Tout": (*types, dtypes.variant)}, name)

    return _wrap(apply, func, inp, Tout, [])


def _gradient(op: Applied, *given: Any) -> list[Any]:
    ports = [n for n, g in enumerate(given[:-1]) if g is not None]
    wanted = [n for n, x in enumerate(op.inputs) if op.needs[n] and differentiable(x.dtype)]

    def run(values: Sequence[Any]) -> list[Any]:
        forward, *seeds = values
        targets, sources = [forward.outputs[n] for n in ports], [forward.inputs[n] for n in wanted]
        with eagerly():
            found = backpropagate(forward.steps, targets, [Tensor(g, y.dtype) for g, y in zip(seeds, targets)], sources)
            return [(filled_like(x, 0) if g is None else g._as_tensor())._value for g, x in zip(found, sources)]

    attrs = {"token": Token.of(run), "Tout": tuple(op.inputs[n].dtype for n in wanted)}
    results = dict(zip(wanted, dispatch("EagerPyFunc", [op.outputs[-1], *(given[n] for n in ports)], attrs)))
    for n, g in results.items():
        g.set_shape(op.inputs[n].shape)
    return [*map(results.get, range(len(op.inputs)))]
