"""A plugin's physical devices, and values in their memory."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.device_names import DeviceSpec
from tensorlet.core.dtypes import DType

HOST_ONLY = (dtypes.string, dtypes.resource, dtypes.variant)
"""Values of these types never leave the host."""


def wanted_by(device: str) -> DeviceSpec:
    """What a node's device asks for. A malformed name, which a model may have, asks for nothing."""
    try:
        return DeviceSpec.from_string(device)
    except ValueError:
        return DeviceSpec()


class Hardware(ABC):
    """One physical device. What it keeps a value in is its own affair, but has a `shape`."""

    def __init__(self, device_type: str, index: int) -> None:
        self.device_type, self.index = device_type, index

    @abstractmethod
    def upload(self, array: np.ndarray, dtype: DType) -> Any: ...

    @abstractmethod
    def download(self, data: Any, dtype: DType) -> np.ndarray: ...

    def details(self) -> dict[str, Any]:
        """For `tf.config.experimental.get_device_details`."""
        return {}


class PluginArray(NamedTuple):
    """A value in a device's memory. A value on the host is a bare array or object."""

    hardware: Hardware
    data: Any
    dtype: DType


def on_host(value: Any) -> Any:
    return value.hardware.download(value.data, value.dtype) if isinstance(value, PluginArray) else value


def on_device(value: Any, dtype: DType, hardware: Hardware) -> PluginArray:
    if isinstance(value, PluginArray) and value.hardware is hardware:
        return value
    return PluginArray(hardware, hardware.upload(on_host(value), dtype), dtype)


@dataclass
class Family:
    """The physical devices of one type. Each is opened when it is first used, and all contexts share it."""

    count: int
    create: Callable[[int], Hardware]
    _opened: dict[int, Hardware] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def __getitem__(self, index: int) -> Hardware:
        with self._lock:
            if index not in self._opened:
                self._opened[index] = self.create(index)
            return self._opened[index]


FAMILIES: dict[str, Family] = {}
