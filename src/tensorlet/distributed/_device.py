"""The CPU of a remote task, as a device of the client's context."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors, locks
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Variable, locks_of
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tensorlet.distributed import _functions, _shapes
from tensorlet.distributed._lending import Lender, moved, named_resources
from tensorlet.distributed._link import Handle, Link
from tensorlet.distributed._session import arrived, portable
from tensorlet.graph.facts import UNKNOWN
from tensorlet.graph.form import Function, callees
from tensorlet.objects.tracing import effects
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.ops.state.table_storage import Table
from tensorlet.runtime.devices.base import Device, DeviceTensor, Op, device_of, set_known_value

_PYTHON = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_FILES = ("ReadFile", "WriteFile", "MatchingFiles")


class RemoteDevice(Device):
    """Its tensors' payloads are handles. Ops return before they have run, unless something may cancel them."""

    keeps_ops = is_remote = True

    def __init__(self, link: Link) -> None:
        self.link, self._lender = link, Lender(link)

    def supports(self, op: Op) -> bool:
        """Python code is the client's. So are files, printing and its own resources, unless a scope says otherwise."""
        if op.type in _PYTHON or any(effects.of_function(function).anything for function in callees(op.attrs)):
            return False
        if op.device:
            return True
        if op.type in PLAIN_CALLS:
            return all(tensor._dtype is not dtypes.resource for tensor in op.inputs)
        facts = signature(op.type)
        return facts is not None and not facts.stateful and op.type not in _FILES

    def execute(self, op: Op) -> Sequence[Tensor]:
        if functions := callees(op.attrs):
            return self._call(op, functions)
        for tensor in op.inputs:
            if not self._holds(tensor):
                _original(tensor)
                raise invalid(f"{op.type} runs on {self.name}, but takes a resource that is on {tensor.device}")
        handles = [tensor.payload for tensor in op.inputs]  # type: ignore[attr-defined]
        if op.type == "AssignVariableOp" and not handles[1].fact.shape.is_compatible_with(handles[0].fact.held):
            handles[0].fact = replace(handles[0].fact, held=UNKNOWN)
        if any(tensor._dtype is dtypes.resource for tensor in op.inputs):
            with self.link.updating:
                return self._run(op, dict(op.attrs), handles)
        return self._run(op, dict(op.attrs), handles)

    def _call(self, op: Op, functions: Sequence[Function]) -> Sequence[Tensor]:
        if not self.supports(replace(op, device=self.name)):
            message = f"{functions[0].name} calls Python code, so it cannot run on {self.name}"
            raise errors.UnimplementedError(None, None, message)
        lender, attrs = self._lender, _functions.sent_attrs(op.attrs, self._lender.function)
        for function in functions:
            lender.allow_paths(function)
        foreign = {n: _original(tensor) for n, tensor in enumerate(op.inputs) if not self._holds(tensor)}
        does = effects.of_function(functions[0])
        changed = [original for n, original in foreign.items() if n in does.writes or op.type not in PLAIN_CALLS]
        if does.visible or op.type not in PLAIN_CALLS:
            changed += [resource for function in functions for _, _, resource in named_resources(function)]
        changed = list(dict.fromkeys(changed))

        def call() -> Sequence[Tensor]:
            handles = [lender.lend(foreign[n]) if n in foreign else x.payload for n, x in enumerate(op.inputs)]  # type: ignore[attr-defined]
            for function in functions:
                lender.lend_named(function)
            lender.forget(changed)
            outputs = self._run(op, attrs, handles)
            lender.take_back(changed)
            return outputs

        return locks.holding(self._locks(changed), call)

    def _locks(self, lent: Sequence[Any]) -> list[Any]:
        """What a call changes is copied back over the original, so nothing else may update that in between."""
        links = {self.link, *(each.link for each in lent if isinstance(each, Handle))}
        tables = sorted((each for each in lent if isinstance(each, Table)), key=id)
        variables = locks_of(each for each in lent if isinstance(each, Variable))
        return [*(link.updating for link in sorted(links, key=id)), *variables, *(table.lock for table in tables)]

    def _run(self, op: Op, attrs: dict[str, Any], inputs: Sequence[Handle]) -> list[Tensor]:
        link = self.link
        results = [Handle(link, fact) for fact in _shapes.infer(op, [handle.fact for handle in inputs])]
        send = link.submit if cancellation.current.get() is None else link.ask
        send("run", op.type, attrs, [x._dtype for x in op.inputs], [x.number for x in inputs], results=results)
        return [*map(self._tensor, results, op.output_dtypes)]

    def _holds(self, tensor: Tensor) -> bool:
        return device_of(tensor) is self

    def _tensor(self, handle: Handle, dtype: DType) -> Tensor:
        shape = handle.fact.shape
        tensor = DeviceTensor(self, dtype, handle, shape if shape.is_fully_defined() else _asked_shape)
        set_known_value(tensor, handle.fact.constant)
        return tensor

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        if tensor._dtype is dtypes.resource:
            raise invalid(f"A resource on {tensor.device} cannot be copied to {self.name}")
        if isinstance(tensor, DeviceTensor) and isinstance(device_of(tensor), RemoteDevice):
            return self._tensor(moved(tensor.payload, self.link), tensor._dtype)
        value, size = tensor._value, 0
        if isinstance(value, np.ndarray):  # It leaves later, and may be an array that the program goes on to change.
            value, size = value.copy(), value.nbytes
        handle = Handle(self.link, _shapes.fact_of(value))
        self.link.submit("put", portable(value), results=[handle], size=size)
        return self._tensor(handle, tensor._dtype)

    def copy_from_device(self, tensor: DeviceTensor, target: str) -> Tensor:
        if tensor._dtype is dtypes.resource:
            self.link.check()
            raise invalid(f"A resource on {self.name} cannot be copied to {target}")
        return Tensor(arrived(self.link.ask("fetch", tensor.payload.number)[0]), tensor._dtype)

    def memory_size(self, tensor: DeviceTensor) -> int:
        raise invalid(f"A tensor on the remote device {self.name} has no memory size")

    def wait(self) -> None:
        self.link.wait()


def _original(tensor: Tensor) -> Any:
    """A resource that is elsewhere: the handle of another task's, or the client's own."""
    if isinstance(tensor, DeviceTensor) and isinstance(device_of(tensor), RemoteDevice):
        tensor.payload.link.check()
        return tensor.payload
    return tensor._value


def _asked_shape(handle: Handle) -> TensorShape:
    if not handle.fact.shape.is_fully_defined():
        handle.fact = replace(handle.fact, shape=TensorShape(handle.link.ask("shape", handle.number)[0]))
    return handle.fact.shape
