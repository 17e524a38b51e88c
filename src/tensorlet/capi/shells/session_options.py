"""Session options, and device lists. A TF_DeviceList is a list of `DeviceAttributes`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tensorlet.capi import values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer
from tensorlet.capi.shells import xla_flags
from tensorlet.formats import messages

if TYPE_CHECKING:
    from tensorlet.objects.sessions.runner import DeviceAttributes

deleters("TF_DeleteSessionOptions", "TF_DeleteDeviceList")


@dataclass
class SessionOptions:
    target: str = ""
    config: Any = field(default_factory=messages.ConfigProto)


forward("TF_NewSessionOptions", SessionOptions)


@shell
def TF_SetTarget(options: SessionOptions, target: str) -> None:
    options.target = target


@shell
def TF_SetConfig(options: SessionOptions, proto: Pointer, length: int) -> None:
    options.config = values.parse(messages.ConfigProto, values.data(proto, length))


@shell
def TF_EnableXLACompilation(options: SessionOptions, enable: bool) -> None:
    options.config.graph_options.optimizer_options.global_jit_level = 1 if enable else -1
    if enable:
        xla_flags.TF_SetTfXlaCpuGlobalJit(True)


@shell
def TF_DeviceListCount(devices: list[DeviceAttributes]) -> int:
    return len(devices)


@shell
def TF_DeviceListName(devices: list[DeviceAttributes], index: int) -> str:
    return values.at(devices, index, "devices").name


@shell
def TF_DeviceListType(devices: list[DeviceAttributes], index: int) -> str:
    return values.at(devices, index, "devices").device_type


@shell
def TF_DeviceListMemoryBytes(devices: list[DeviceAttributes], index: int) -> int:
    return values.at(devices, index, "devices").memory_limit_bytes


@shell
def TF_DeviceListIncarnation(devices: list[DeviceAttributes], index: int) -> int:
    return values.at(devices, index, "devices").incarnation
