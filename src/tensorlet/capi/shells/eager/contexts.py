"""Eager contexts, their options and their functions."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from tensorlet.base import settings
from tensorlet.base.caches import Bounded
from tensorlet.capi import handles, shortcuts, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, invalid, lib
from tensorlet.core import device_names
from tensorlet.formats import messages
from tensorlet.objects.sessions.runner import MAX_DEVICES, DeviceAttributes
from tensorlet.runtime.devices import observers, placement
from tensorlet.runtime.devices.context import Context, table_of
from tensorlet.runtime.devices.cpu import CpuDevice
from tensorlet.runtime.devices.definitions import has_xla
from tensorlet.runtime.devices.executor import Executor


@dataclass
class ContextOptions:
    config: Any = field(default_factory=messages.ConfigProto)
    is_async: bool = False
    policy: str = "silent"


class EagerContext(Context):
    def __init__(self, options: ContextOptions) -> None:
        config = options.config
        if not 0 < (count := config.device_count.get("CPU", 1)) <= MAX_DEVICES:
            raise invalid(f"A context needs from 1 to {MAX_DEVICES} CPU devices, not {count}")
        counts = {"CPU": count, **config.device_count}
        super().__init__(
            counts, soft_placement=config.allow_soft_placement, device_policy=options.policy, is_async=options.is_async
        )
        settings.threads = settings.threads or max(config.intra_op_parallelism_threads, 0)
        self.recorder = observers.Recorder()
        self.offers = shortcuts.Offers(first_due=2)
        self.builders: Bounded[bytes, Any] = Bounded(shortcuts.MAX_KEYS)
        """What the journals of ops say, each with the `Changes.count` at which it was read."""
        self._is_async = options.is_async
        self.observe(observers.log_placement, config.log_device_placement)

    def observe(self, observer: Any, enable: bool) -> None:
        if enable != (observer in self.observers):
            (self.observers.add if enable else self.observers.discard)(observer)
            self._forget()

    @Context.executor.setter  # type: ignore[attr-defined]
    def executor(self, executor: Executor | None) -> None:
        """A context that is async by default gets no shortcuts at all."""
        was_async = self.executor.is_async
        Context.executor.fset(self, executor)  # type: ignore[attr-defined]
        if not self._is_async and self.executor.is_async != was_async:
            lib.tl_count_async(-1 if was_async else 1)

    def clear_caches(self) -> None:
        super().clear_caches()
        self._forget()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self.executor = None
            self._forget()

    def _forget(self) -> None:
        self.offers.clear()
        self.builders.clear()
        shortcuts.forget()


def _policy(number: int) -> str:
    return values.at(placement.POLICIES, number, "values of TFE_ContextDevicePlacementPolicy")


deleters("TFE_DeleteContextOptions")
forward("TFE_NewContextOptions", ContextOptions)
forward("TFE_NewContext", EagerContext)
forward("TFE_ContextClearCaches", EagerContext.clear_caches)


@shell
def TFE_ContextOptionsSetConfig(options: ContextOptions, proto: Pointer, length: int) -> None:
    options.config = values.parse(messages.ConfigProto, values.data(proto, length))


@shell
def TFE_ContextOptionsSetAsync(options: ContextOptions, enable: bool) -> None:
    options.is_async = enable


@shell
def TFE_ContextOptionsSetDevicePlacementPolicy(options: ContextOptions, policy: int) -> None:
    options.policy = _policy(policy)


@shell
def TFE_ContextOptionsSetTfrt(options: ContextOptions, enable: bool) -> None:
    """Chooses between two of TensorFlow's runtimes, which give the same answers."""


@shell
def TFE_DeleteContext(context: EagerContext) -> None:
    try:
        context.close()
    finally:
        handles.release(context)


@shell
def TFE_ContextListDevices(context: EagerContext) -> list[DeviceAttributes]:
    names = enumerate(context.list_devices(), 1)
    return [DeviceAttributes(name, device_names.parse_strictly(name).device_type, incarnation=n) for n, name in names]


@shell
def TFE_SetLogicalCpuDevices(context: EagerContext, count: int, prefix: str | None) -> None:
    if not 0 < count <= MAX_DEVICES:
        raise invalid(f"A context needs from 1 to {MAX_DEVICES} CPU devices, not {count}")
    present = context.list_devices()
    for name in (f"{prefix or device_names.LOCAL_TASK}/device:CPU:{n}" for n in range(count)):
        if name not in present:
            context.add_device(name, CpuDevice())


@shell
def TFE_HostAddressSpace(context: EagerContext, buffer: Pointer) -> None:
    values.write_buffer(buffer, device_names.LOCAL_TASK)


@shell
def TFE_ContextSetThreadLocalDevicePlacementPolicy(context: EagerContext, policy: int) -> None:
    context.thread_policy = _policy(policy)


@shell
def TFE_ContextGetDevicePlacementPolicy(context: EagerContext) -> int:
    return placement.POLICIES.index(context.thread_policy)


@shell
def TFE_ContextSetSoftDevicePlacement(context: EagerContext, enable: bool) -> None:
    context.soft_placement = enable


@shell
def TFE_ContextSetLogDevicePlacement(context: EagerContext, enable: bool) -> None:
    context.observe(observers.log_placement, enable)


@shell
def TFE_ContextSetRunEagerOpAsFunction(context: EagerContext, enable: bool) -> None:
    """An op becomes a compiled function by itself, once it has run often enough to repay that."""


@shell
def TFE_ContextSetJitCompileRewrite(context: EagerContext, enable: bool) -> None:
    table_of(context).host.executor.environment.jit = (enable and has_xla()) or None
    context.clear_caches()


@shell(name="TFE_ContextStartStep")
@shell(name="TFE_ContextEndStep")
def _mark_step(context: EagerContext) -> None:
    """A step bounds the life of stacks and tensor arrays. Here each goes with its last handle, step or no step."""


@shell(name="TFE_ContextEnableRunMetadata")
@shell(name="TFE_ContextEnableGraphCollection")
def _start_recording(context: EagerContext) -> None:
    context.observe(context.recorder, True)


@shell(name="TFE_ContextDisableRunMetadata")
@shell(name="TFE_ContextDisableGraphCollection")
def _stop_recording(context: EagerContext) -> None:
    context.observe(context.recorder, False)
    context.recorder = observers.Recorder()


@shell
def TFE_ContextExportRunMetadata(context: EagerContext, buffer: Pointer) -> None:
    context.executor.wait()
    values.write_buffer(buffer, b"" if buffer.data else context.recorder.export())  # a refusal loses nothing


@shell
def TFE_GetExecutedOpNames(context: EagerContext, buffer: Pointer) -> None:
    values.write_buffer(buffer, ", ".join(context.recorder.names()))


@shell
def TFE_ContextAddFunctionDef(context: EagerContext, serialized: Pointer, size: int) -> None:
    context.definitions.add(values.parse(messages.FunctionDef, values.data(serialized, size)))


@shell
def TFE_ContextAddFunction(context: EagerContext, function: Any) -> None:
    context.definitions.add(function)


@shell
def TFE_ContextRemoveFunction(context: EagerContext, name: str) -> None:
    context.definitions.remove(name)
    if name not in context.definitions:
        shortcuts.forget()


@shell
def TFE_ContextHasFunction(context: EagerContext, name: str) -> bool:
    return name in context.definitions


@shell
def TFE_ContextGetFunctionDef(context: EagerContext, name: str, buffer: Pointer) -> None:
    values.write_buffer(buffer, context.definitions.definition(name))


@shell
def TFE_ContextGetFunction(context: EagerContext, name: str) -> Any:
    return deepcopy(context.definitions.definition(name))


@shell
def TFE_ContextGetGraphDebugInfo(context: EagerContext, name: str, buffer: Pointer) -> None:
    """It holds Python stack traces, of which a FunctionDef has none."""
    context.definitions.definition(name)
    values.write_buffer(buffer, messages.GraphDebugInfo())
