"""An eager context: devices, their resources, named functions and placement settings."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from tensorlet.base import errors
from tensorlet.base.cancellation import poll
from tensorlet.base.internals import cached_property
from tensorlet.core import dlpack, dtypes, registry
from tensorlet.core.conversion import as_tensor
from tensorlet.core.device_names import LOCAL_CPU, DeviceSpec
from tensorlet.core.dispatch import scoped, state
from tensorlet.core.raw import settle_attrs
from tensorlet.core.signatures import FuncRef
from tensorlet.core.tensors import Tensor
from tensorlet.graph.form import Function
from tensorlet.ops.control import collectives
from tensorlet.runtime.devices import placement, scopes
from tensorlet.runtime.devices.base import CustomDevice, Device, DeviceTensor, Op, alias, as_status
from tensorlet.runtime.devices.cancelling import CancellationManager
from tensorlet.runtime.devices.cpu import CpuDevice, host_memory_size
from tensorlet.runtime.devices.executor import Executor, PendingTensor, known_shapes, settled
from tensorlet.runtime.devices.placement import PackedTensor
from tensorlet.runtime.devices.table import DeviceTable
from tensorlet.runtime.eager.executor import EXECUTOR

if TYPE_CHECKING:
    from tensorlet.runtime.devices.definitions import Definitions

T = TypeVar("T")
_SYNCHRONOUS = Executor(is_async=False)
_PLAIN = frozenset({Tensor})
_DLPACK_CUDA, _DLPACK_ROCM = 2, 10
_SMALL = 256
"""A constant of at most this many elements stays known on the host, for the ops that take axes and sizes."""


class _Thread(threading.local):
    executor: Executor | None = None
    policy: str | None = None


class Context:
    """Devices and what is on them, apart from any other context's.

    `device_count` maps a type to how many devices of it there are: that many CPUs, at most that many of any other.
    With `is_async`, threads that set no executor of their own share an async one.
    """

    def __init__(
        self,
        device_count: Mapping[str, int] | None = None,
        *,
        soft_placement: bool = True,
        device_policy: str = "silent",
        is_async: bool = False,
    ) -> None:
        self.soft_placement, self.device_policy = soft_placement, placement.check_policy(device_policy)
        self.functions: dict[str, Function] = {}
        """The functions that an op's type or attr may name."""
        self.observers: set[Callable[[Op, Device], None]] = set()
        """These are told of each op that `execute` has placed."""
        self._collectives = CancellationManager()
        self._abortion: errors.OpError | None = None
        self._host = CpuDevice()
        self._table = DeviceTable(self, self._host, dict(device_count or {}))
        self._thread, self._executor = _Thread(), Executor() if is_async else _SYNCHRONOUS

    @cached_property
    def definitions(self) -> Definitions:
        """Functions given as FunctionDefs, which an op's attr may name too."""
        from tensorlet.runtime.devices.definitions import Definitions

        return vars(self).setdefault("definitions", Definitions())

    def as_default(self) -> AbstractContextManager[None]:
        """Makes this the context of the thread's ops and of `tf.device`."""
        return scopes.enter(self, "")

    def close(self) -> None:
        """Lets pending ops finish, and closes every device but the host."""
        for executor in (self.executor, self._executor):
            try:
                executor.wait()
            except errors.OpError:
                executor.clear_error()
        if self._table.cluster is not None:
            with suppress(errors.OpError):
                self._table.cluster.close()
        for device in reversed(self._table.loaded()):
            if device is not self._host and self._table.get(device.name) is device:
                self.remove_device(device.name)

    def clear_caches(self) -> None:
        """Drops prepared ops and the plans of `definitions`. Resources stay."""
        self.definitions.forget_plans()
        for device in self._table.loaded():
            if isinstance(device, CpuDevice):
                device.executor._prepared.clear()

    # Devices

    def list_devices(self) -> list[str]:
        """The full names of the devices, without the custom ones."""
        return [device.name for device in self._table.listed()]

    def add_device(self, name: str, device: Device) -> None:
        """Takes a device under its full name. If the name is partial or taken, the device is closed at once."""
        if not isinstance(device, Device):
            raise TypeError(f"Expected an instance of a subclass of CustomDevice, not {device!r}")
        if getattr(device, "context", None) is not None:
            raise errors.AlreadyExistsError(None, None, f"The device is already registered, as {device.name}")
        try:
            self._table.add(name, device)
        except errors.OpError:
            device.close()
            raise

    def remove_device(self, name: str) -> None:
        self._table.remove(name).close()

    def find_device(self, name: str) -> Device:
        """The custom device of this full name, or the first listed one that fits it."""
        if (device := self._table.get(name)) is not None:
            return device
        try:
            return self._table.matching(DeviceSpec.from_string(name))[0]
        except (ValueError, IndexError):
            raise self._table.unknown(name) from None

    # What each thread sets for itself

    @property
    def thread_policy(self) -> str:
        """The device policy in force in this thread. Setting None goes back to the context's."""
        return self._thread.policy or self.device_policy

    @thread_policy.setter
    def thread_policy(self, policy: str | None) -> None:
        self._thread.policy = None if policy is None else placement.check_policy(policy)

    @property
    def executor(self) -> Executor:
        """This thread's executor. Setting None goes back to the context's."""
        return self._thread.executor or self._executor

    @executor.setter
    def executor(self, executor: Executor | None) -> None:
        self._thread.executor = executor
        scopes.refresh()

    @contextmanager
    def using(self, executor: Executor) -> Iterator[None]:
        """Sets this thread's executor for a `with` block. Leaving it does not wait."""
        before, self.executor = self._thread.executor, executor
        try:
            yield
        finally:
            self.executor = before

    def wait(self) -> None:
        """Waits for this thread's executor and for the devices. An error is raised once, and then cleared."""
        failures = []
        for wait in (self.executor.wait, *(device.wait for device in self._table.loaded())):
            try:
                wait()
            except errors.OpError as error:
                failures.append(error)
        self.executor.clear_error()
        if failures:
            raise failures[0]

    # Ops

    def _handle(self, op: str, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None) -> Sequence[Any]:
        """The `dispatch.Handler` of this context's scopes and tensors."""
        for tensor in inputs:
            if not isinstance(tensor, DeviceTensor | PendingTensor | PackedTensor) and (handler := tensor._handler()):
                return handler(op, inputs, attrs, name)
        return self.execute(op, inputs, attrs, scopes.entered.device)

    def execute(
        self,
        op: str,
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        device: str = "",
        cancellation: CancellationManager | None = None,
    ) -> Sequence[Tensor]:
        """Runs an op, or one of `functions`, on flat inputs and canonical attrs. Scopes and tapes play no part."""
        if (function := self.functions.get(op)) is not None:
            types = {"Tin": tuple(x.dtype for x in function.inputs), "Tout": tuple(y.dtype for y in function.outputs)}
            op, attrs = "StatefulPartitionedCall", {"f": function, **types}
        attrs = {key: self._resolve(value) for key, value in attrs.items()} if attrs else {}
        nothing_to_place = device in ("", LOCAL_CPU) and _PLAIN.issuperset(map(type, inputs)) and not self.observers
        if nothing_to_place and not (cancellation or self.executor.is_async or op.startswith("Collective")):
            poll()
            return self._host.executor.execute(op, inputs, attrs, None)
        facts, attrs = settle_attrs(op, attrs, [tensor._dtype for tensor in inputs])
        return self._run(Op(self, op, inputs, attrs, facts.output_dtypes(attrs), device), cancellation)

    def _resolve(self, attr: Any) -> Any:
        if isinstance(attr, FuncRef):
            return self.functions.get(attr.name) or self.definitions.function(attr)
        return tuple(map(self._resolve, attr)) if isinstance(attr, tuple) and FuncRef in map(type, attr) else attr

    def _run(self, op: Op, cancellation: CancellationManager | None = None) -> Sequence[Tensor]:
        """Places an op whose attrs are settled, and runs or queues it. A custom device is always called at once."""
        if cancellation is not None:
            with cancellation.watching():
                return self._run(op)
        device, executor = placement.choose(op), self.executor
        for observer in tuple(self.observers):
            observer(op, device)
        if isinstance(device, CustomDevice):
            return self._outputs(device, op)
        inputs = [x.part_on(device.name) if isinstance(x, PackedTensor) else x for x in op.inputs]
        op = replace(op, inputs=inputs)
        placement.check_copies(op, device, self.thread_policy)
        if not executor.is_async or _names_a_resource(op):
            executor.check()
            return self._run_listed(device, op)
        op = replace(op, inputs=[self._off_custom(tensor, device) for tensor in inputs])
        work = partial(copy_context().run, self._run_listed, device, op)  # with what may cancel it
        return executor._submit(work, op.output_dtypes, known_shapes(op), device.name, self._handle)

    def _run_listed(self, device: Device, op: Op) -> Sequence[Tensor]:
        poll()
        inputs = [self._off_custom(settled(tensor), device) for tensor in op.inputs]
        inputs = [x if x._dtype is dtypes.resource else self._bring(x, device) for x in inputs]
        before, collectives.member.place = collectives.member.place, (self._table.rendezvous, device.name)
        try:
            run = self._collective if op.type.startswith("Collective") and not device.is_remote else self._outputs
            return run(device, replace(op, inputs=inputs))
        finally:
            collectives.member.place = before

    def _collective(self, device: Device, op: Op) -> Sequence[Tensor]:
        try:
            with self._collectives.watching():
                return self._outputs(device, op)
        except errors.CancelledError:
            if self._abortion is None:
                raise
            raise errors.reworded(self._abortion, self._abortion.message) from None

    def abort_collectives(self, reason: errors.OpError) -> None:
        """Ends this process's eager collective ops that are waiting with this error, and all later ones too."""
        self._abortion = self._abortion or reason
        self._collectives.cancel()

    def _outputs(self, device: Device, op: Op) -> Sequence[Tensor]:
        if type(device) is CpuDevice:
            return device.execute(op)
        outputs = self._call(device, device.execute, op)
        given = [getattr(y, "_dtype", y) for y in outputs] if isinstance(outputs, list | tuple) else outputs
        if not isinstance(given, list) or [*map(id, given)] != [*map(id, op.output_dtypes)]:
            message = f"{device.name} must give a list of tensors of {list(op.output_dtypes)} for {op.type}"
            raise errors.InternalError(None, None, f"{message}, but gave {given!r}")
        return [alias(settled(y)) if any(y is x for x in op.inputs) else y for y in outputs]

    def _call(self, device: Device, method: Callable[..., T], *arguments: Any) -> T:
        """Calls a device's own code, outside the thread's device scope and tapes. Its exceptions become statuses."""
        executor = self.executor if isinstance(device, CustomDevice) else _SYNCHRONOUS  # It may be serving that queue.
        try:
            with scoped(tapes=(), graph=None, handler=state.handler), scopes.enter(self, ""), self.using(executor):
                return method(*arguments)
        except errors.OpError:
            raise
        except Exception as error:
            raise as_status(error, device.name) from error

    # Tensors

    def copy(self, tensor: Any, device: str) -> Tensor:
        """The tensor on another device, whatever the policy. Between CPUs, and on one device, the buffer is shared."""
        with scopes.enter(self, ""):
            source = as_tensor(tensor)
        target, executor = self.find_device(device), self.executor
        moved = source if isinstance(target, CustomDevice) else self._off_custom(source, target)

        def work() -> list[Tensor]:
            ready = settled(moved)
            brought = self._bring(ready, target)
            return [alias(brought) if brought is ready else brought]

        if executor.is_async and not isinstance(target, CustomDevice):
            shapes = known_shapes(Op(self, "Identity", [moved], {}, [moved.dtype], device))
            outputs = executor._submit(work, [moved.dtype], shapes, target.name, self._handle)
        else:
            outputs = work()
        for tape in state.tapes:
            tape.record("Identity", [source], {}, outputs)
        return outputs[0]

    def _bring(self, tensor: Tensor, target: Device) -> Tensor:
        if (tensor._device if isinstance(tensor, DeviceTensor) else self._host) is target:
            return tensor
        if type(target) is CpuDevice:
            return target.copy_to_device(tensor)
        return self._copied(target, tensor, target.copy_to_device)

    def _copied(self, device: Device, tensor: Tensor, method: Callable[..., Tensor], *arguments: Any) -> Tensor:
        copy = self._call(device, method, tensor, *arguments)
        if not isinstance(copy, Tensor) or copy._dtype is not tensor._dtype:
            given = copy.dtype if isinstance(copy, Tensor) else type(copy)
            raise errors.InternalError(None, None, f"{device.name} gave a {given!r} as the copy of a {tensor.dtype!r}")
        return copy

    def _off_custom(self, tensor: Tensor, target: Device) -> Tensor:
        while isinstance(tensor, DeviceTensor) and isinstance(tensor._device, CustomDevice):
            tensor = self._off(tensor, target.name)
        return tensor

    def _off(self, tensor: DeviceTensor, target: str) -> Tensor:
        device = tensor._device
        copy = self._copied(device, tensor, device.copy_from_device, target)
        if isinstance(copy, DeviceTensor) and copy._device is device:
            raise errors.InternalError(None, None, f"{device.name} left on itself a tensor to be copied from it")
        return copy

    def to_host(self, tensor: Tensor) -> Tensor:
        """The plain tensor with the same value, once it is ready."""
        while isinstance(tensor := settled(tensor), DeviceTensor):
            device = tensor._device
            tensor = tensor.payload if type(device) is CpuDevice else device.context._off(tensor, LOCAL_CPU)
        return tensor

    def _constant(self, tensor: Tensor, device: str) -> Tensor:
        """Puts a converted value on a scope's device. If there is none of that name, the ops will say so."""
        found = self._table.get(device) or next(iter(self._table.matching(DeviceSpec.from_string(device))), None)
        if found is None or found is self._host:
            return tensor
        placed = self._copied(found, tensor, found.constant)
        if isinstance(placed, DeviceTensor) and (isinstance(found, CustomDevice) or tensor._value.size <= _SMALL):
            placed._constant = tensor._value
        return placed

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        """One tensor for several: a custom device's own if any of them is on one, or else a `PackedTensor`."""
        if (custom := placement.custom_home(tensors, "Packing")) is not None:
            return self._call(custom, custom.pack, tensors)
        if len({tensor.dtype for tensor in tensors}) != 1:
            given = [tensor.dtype.name for tensor in tensors]
            raise errors.InvalidArgumentError(None, None, f"Packing needs tensors of one dtype, but got {given}")
        return PackedTensor(tensors, self._handle)


def current_context() -> Context:
    """The context in which this thread's ops run."""
    return scopes.entered.context


def _names_a_resource(op: Op) -> bool:
    """Such an op need not wait its turn, and a handle that is never pending keeps functions on their fast path."""
    return not op.inputs and (found := registry.find(op.type)) is not None and found.constant


def memory_size(tensor: Tensor) -> int:
    """The bytes that a tensor takes on its device."""
    tensor = settled(tensor)
    return tensor._device.memory_size(tensor) if isinstance(tensor, DeviceTensor) else host_memory_size(tensor)


scopes.EnteredDevice.context = _default = Context()
_default._host.executor, _default._table.rendezvous = EXECUTOR, collectives.member.place[0]


def from_gpu_dlpack(source: Any) -> Tensor:
    from tensorlet.runtime.devices.gpu import from_dlpack

    return from_dlpack(source, current_context()._table)


dlpack.importers.update(dict.fromkeys([_DLPACK_CUDA, _DLPACK_ROCM], from_gpu_dlpack))


table_of: Callable[[Context], DeviceTable] = attrgetter("_table")
"""For other packages. `Context` itself is public."""
