"""The parallel device: each op runs on several devices at once. It uses only what any custom device may."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from operator import attrgetter
from typing import Any

from tensorlet.base import errors, locks
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.conversion import as_tensor
from tensorlet.core.device_names import LOCAL_TASK
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.runtime.devices.base import CustomDevice, DeviceTensor, Op
from tensorlet.runtime.devices.cancelling import CancellationManager
from tensorlet.runtime.devices.context import Context, current_context
from tensorlet.runtime.devices.device_scope import device
from tensorlet.runtime.devices.executor import Executor

_REDUCTIONS = {"sum": "Add", "mean": "Add", "prod": "Mul", "min": "Min", "max": "Max"}
_FIRST_GROUP = 1 << 30
"""Keeps the devices' group keys away from those that programs choose."""
_groups = itertools.count(_FIRST_GROUP)


class ParallelDevice(CustomDevice):
    """Holds one tensor on each of `components`. Inside `with`, each op runs on all of them at the same time.

    It registers itself in `context` (the current one by default), under `name` or a new one.
    """

    def __init__(self, components: Sequence[str], name: str | None = None, context: Context | None = None) -> None:
        if isinstance(components, str) or not components:
            raise ValueError(f"A parallel device needs a list of one or more device names, not {components!r}")
        context = context or current_context()
        self.components = tuple(context.find_device(component).name for component in components)
        self._group, self._instances = next(_groups), itertools.count()
        self._scopes, self._turn = threading.local(), locks.new()
        self._workers: list[ThreadPoolExecutor] = []
        self._process, self._at_once = 0, Executor(is_async=False)
        context.add_device(name or f"{LOCAL_TASK}/device:PARALLEL:{self._group - _FIRST_GROUP}", self)
        self.device_ids = self._constants(range(len(self.components)))
        """A parallel tensor in which each component holds its own position."""
        self._size = self._constants([len(self.components)] * len(self.components))
        """As a parallel tensor it keeps a collective from running on one device alone, where it would wait for ever."""

    def __enter__(self) -> ParallelDevice:
        scopes = self.context.as_default(), device(self.name)
        for scope in scopes:
            scope.__enter__()
        vars(self._scopes).setdefault("open", []).append(scopes)
        return self

    def __exit__(self, *_: object) -> None:
        for scope in reversed(self._scopes.open.pop()):
            scope.__exit__(None, None, None)

    def pack(self, tensors: Sequence[Any]) -> Tensor:
        """A parallel tensor from one value for each component. Their shapes may differ."""
        with self.context.as_default():
            parts = [as_tensor(tensor) for tensor in tensors]
        if len(parts) != len(self.components):
            raise invalid(f"Packing for {self.name} takes {len(self.components)} tensors, but got {len(parts)}")
        if any(part.device == self.name for part in parts):
            raise invalid(f"Packing for {self.name} takes plain tensors, but got one that is parallel already")
        return self._wrap([self.context.copy(part, name) for part, name in zip(parts, self.components)])

    def unpack(self, tensor: Any) -> list[Tensor]:
        """The components of a parallel tensor, or of a parallel variable's value."""
        with self if getattr(tensor, "device", None) == self.name else self.context.as_default():
            return list(self._parts(as_tensor(tensor), "Unpacking"))

    def all_reduce(self, tensor: Any, reduction: str = "sum") -> Tensor:
        """Gives each component the "sum", "mean", "prod", "min" or "max" of all. Use it in the scope or a function."""
        if reduction not in _REDUCTIONS:
            raise ValueError(f"Unknown reduction {reduction!r}: expected one of {', '.join(_REDUCTIONS)}.")
        keys = self._size, self._group, next(self._instances) % 2**31
        final = "Div" if reduction == "mean" else "Id"
        return ops.CollectiveReduceV2(tensor, *keys, [], merge_op=_REDUCTIONS[reduction], final_op=final)

    def broadcast(self, tensor: Any, source: int = 0) -> Tensor:
        """Gives each component the value that the one at position `source` has."""
        if not 0 <= source < len(self.components):
            raise ValueError(f"The source must be a position below {len(self.components)}, not {source}.")
        tensor = as_tensor(tensor)
        if tensor.dtype is dtypes.bool:
            return ops.Cast(self.broadcast(ops.Cast(tensor, DstT=dtypes.int32), source), DstT=dtypes.bool)
        nothing = as_tensor(-0.0 if tensor.dtype.is_floating else 0, tensor.dtype)  # x + -0.0 is x, even for a zero
        return self.all_reduce(ops.SelectV2(ops.Equal(self.device_ids, source), tensor, nothing))

    def constant(self, tensor: Tensor) -> Tensor:
        return self._constants([tensor] * len(self.components))

    def _constants(self, values: Sequence[Any]) -> Tensor:
        """A component that is parallel itself takes no copies, but does take a constant."""
        devices = map(self.context.find_device, self.components)
        with self.context.as_default():
            parts = [d.constant(as_tensor(x)) if isinstance(d, ParallelDevice) else x for d, x in zip(devices, values)]
        return self.pack(parts)

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        raise errors.UnimplementedError(None, None, f"Tensors cannot be copied to {self.name}: use its `pack`")

    def copy_from_device(self, tensor: DeviceTensor, target: str) -> Tensor:
        if len(self.components) > 1:
            raise errors.UnimplementedError(None, None, f"Tensors cannot be copied from {self.name}: use its `unpack`")
        return tensor.payload[0]

    def execute(self, op: Op) -> Sequence[Tensor]:
        if not op.device:
            message = f"{op.type} has an input on {self.name} but was not placed there: enter its scope, or `unpack`"
            raise errors.InternalError(None, None, message)
        if op.type == "TPUReplicatedInput":
            return [self.pack(op.inputs)]
        inputs = [self._parts(tensor, op.type) for tensor in op.inputs]
        if op.type == "TPUReplicatedOutput":
            if (count := len(op.output_dtypes)) != len(self.components):
                raise invalid(f"Unpacking for {self.name} gives {len(self.components)} tensors, not {count}")
            return [self.context.copy(part, name) for part, name in zip(inputs[0], self.components)]
        return [self._wrap(parts) for parts in zip(*self._run_everywhere(op, inputs))]

    def _run_everywhere(self, op: Op, inputs: list[Sequence[Tensor]]) -> list[Sequence[Tensor]]:
        """Raises the error that came first, not those of the components that were cancelled because of it."""
        cancellation, failures = CancellationManager(), []

        def run(position: int) -> Sequence[Tensor]:
            name = self.components[position]
            try:
                with self.context.using(self._at_once):
                    outputs = op.run_on(name, [parts[position] for parts in inputs], cancellation)
                self.context.find_device(name).wait()
                return outputs
            except Exception as error:
                failures.append(error)
                cancellation.cancel()
                return ()

        with self._turn:  # Components that took two ops in different orders could deadlock.
            if self._process != os.getpid():
                self._process = os.getpid()
                self._workers = [ThreadPoolExecutor(1, "tensorlet-parallel") for _ in self.components]
            futures = [worker.submit(copy_context().run, run, n) for n, worker in enumerate(self._workers)]
            try:
                wait(futures)
            except BaseException:
                cancellation.cancel()
                raise
        if failures:
            raise failures[0]
        return [future.result() for future in futures]

    def close(self) -> None:
        """Takes the device out of its context, and ends its threads."""
        with suppress(errors.InvalidArgumentError):  # it is out already
            if hasattr(self, "context") and self.context.find_device(self.name) is self:
                self.context.remove_device(self.name)
        for worker in self._workers:
            worker.shutdown(wait=False)

    def _parts(self, tensor: Tensor, doing: str) -> Sequence[Tensor]:
        if not isinstance(tensor, DeviceTensor) or tensor.device != self.name:
            raise invalid(f"{doing} on {self.name} got a tensor on {tensor.device}: `pack` one for each component")
        return tensor.payload

    def _wrap(self, parts: Sequence[Tensor]) -> Tensor:
        if any(part.dtype is not parts[0].dtype for part in parts):
            given = [part.dtype.name for part in parts]
            raise errors.InternalError(None, None, f"The components of a parallel tensor need one dtype, not {given}")
        return DeviceTensor(self, parts[0].dtype, tuple(parts), shape=_common_shape, summary=_summary)


def _common_shape(parts: Sequence[Tensor]) -> TensorShape:
    shapes = [part.shape for part in parts]
    if len({shape.rank for shape in shapes}) > 1:
        given = ", ".join(map(str, shapes))
        raise errors.UnimplementedError(None, None, f"A parallel tensor has no shape if its ranks differ: {given}")
    return TensorShape([extents[0] if len(set(extents)) == 1 else None for extents in zip(*shapes)])


def _summary(parts: Sequence[Tensor]) -> str:
    texts = [str(part.numpy()) if part.dtype.is_numpy_compatible else f"<{part.dtype.name}>" for part in parts]
    return "{" + ", ".join(f"{part.device.split('device:')[-1]}: {text}" for part, text in zip(parts, texts)) + "}"


group_of = attrgetter("_group")
