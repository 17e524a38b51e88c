"""Eager ops on a GPU. Each numeric op is a plan of one node, which keeps an executable for each set of shapes."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from tensorlet.base.caches import Bounded
from tensorlet.core import dtypes, registry
from tensorlet.core.context import Environment
from tensorlet.core.residents import Resident
from tensorlet.core.resources import Variable, locks_of
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.form import callees
from tensorlet.ops.array.identity import PASS_THROUGH
from tensorlet.runtime.devices.base import Op
from tensorlet.runtime.eager import executor
from tensorlet.runtime.eager.calls import functional_op
from tensorlet.runtime.plan.plans import plan_of_op
from tensorlet.runtime.xla.gpu_backend import SMALL, GpuBackend, on_host


def is_host_op(op: str) -> bool:
    """An op that is unknown here is a plugin's, or an error that the host words."""
    found = registry.find(op)
    return found is None or found.host


def _is_shape(value: Any) -> bool:
    """Whether the host has the value, and it could be a shape, an axis or an index."""
    known = value.known if type(value) is Resident else None
    return known is not None and known.dtype.kind == "i" and known.ndim <= 1 and known.size <= SMALL


class _OnePlan:
    """A plan is tied to its variables. So that all of them can share this one, it has stand-ins to lend them to."""

    def __init__(self, op: Op, values: Sequence[Any], environment: Environment) -> None:
        self._stand_ins = {id(x): Variable("", x.dtype, TensorShape(None)) for x in values if type(x) is Variable}
        for stand_in in self._stand_ins.values():
            stand_in.thaw()
        fixed = {position: self._stand_ins[id(x)] for position, x in enumerate(values) if type(x) is Variable}
        types = [tensor._dtype for tensor in op.inputs], op.output_dtypes
        self._plan = plan_of_op(op.type, op.attrs, types, fixed, environment)
        self._gpu, self._lock = environment.gpu, threading.Lock()

    def run(self, values: Sequence[Any]) -> Sequence[Any]:
        if not self._stand_ins:
            return self._plan.run(values)
        variables = list(dict.fromkeys(x for x in values if type(x) is Variable))
        pairs = list(zip(variables, self._stand_ins.values(), strict=True))
        with ExitStack() as stack:
            for lock in (*locks_of(variables), self._lock):
                stack.enter_context(lock)
            lent = [self._gpu.content(variable) for variable in variables]
            for (variable, stand_in), value in zip(pairs, lent):
                stand_in.name, stand_in.shape = variable.name, variable.shape
                stand_in.write(value)
                stack.callback(stand_in.write, None)
            results = self._plan.run([x for x in values if type(x) is not Variable])
            for (variable, stand_in), value in zip(pairs, lent):
                if stand_in.held() is not value:
                    variable.write(stand_in.held())
        owners = {id(stand_in): variable for variable, stand_in in pairs}
        return [owners.get(id(result), result) for result in results]


class GpuExecutor:
    """Runs ops on the payloads of a GPU's tensors."""

    def __init__(self, gpu: GpuBackend, files: Any) -> None:
        self._gpu, self._environment = gpu, Environment(files=files, gpu=gpu, keeps_results=True)
        self._host = executor.OpRunner(Environment(self._environment.resources, files))
        self._plans: Bounded[Any, _OnePlan] = Bounded(executor.MAX_PREPARED)

    def run(self, op: Op, values: Sequence[Any]) -> Sequence[Any]:
        given = [tensor._dtype for tensor in op.inputs]
        if op.type in PASS_THROUGH or op.type == "IdentityN":
            return values
        if callees(op.attrs):
            return functional_op(op.type, op.attrs, given, self._environment).run(values)
        if values and type(values[0]) is Variable and (moved := self._move(op, *values)) is not None:
            return moved
        on_shapes = all(map(_is_shape, values)) and all(t.is_integer or t.is_bool for t in op.output_dtypes)
        foreign = any(t is dtypes.resource and type(x) is not Variable for t, x in zip(given, values))
        if on_shapes or foreign or not values or is_host_op(op.type):
            return self._host.prepare(op.type, op.attrs, given).run([*map(on_host, values)])
        return self._prepared(op, values).run(values)

    def _move(self, op: Op, variable: Variable, value: Any = None, *_: Any) -> Sequence[Any] | None:
        """Reads and plain assignments only pass a buffer on. None leaves the op, and any error, to its kernel."""
        if op.attrs.get("dtype") is not variable.dtype:
            return None
        if op.type == "ReadVariableOp" and variable.initialized:
            return [self._gpu.content(variable)]
        if op.type != "AssignVariableOp" or type(value) is not Resident:
            return None
        if op.attrs["validate_shape"] and variable.initialized and variable.held().shape != value.shape:
            return None
        variable.write(value)
        return []

    def _prepared(self, op: Op, values: Sequence[Any]) -> _OnePlan:
        variables = [x for x in values if type(x) is Variable]
        key = op.type, _hashable(op.attrs), *[(variables.index(x), x.dtype) for x in variables]
        return self._plans.get(key) or self._plans.add(key, _OnePlan(op, values, self._environment))


def _hashable(attrs: Mapping[str, Any]) -> tuple[Any, ...]:
    """Floats go by their text, which tells -0.0 from 0.0 and finds a NaN again."""

    def item(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype, value.tobytes()
        return repr(value) if isinstance(value, float | TensorShape | tuple) else value

    return tuple([(name, item(value)) for name, value in attrs.items()])
