"""`tf.config.experimental`: the device policy, async execution, and facts about devices."""

from __future__ import annotations

from typing import Any

from tensorlet.api import not_implemented
from tensorlet.base import errors
from tensorlet.runtime.devices import platforms
from tensorlet.runtime.devices.context import current_context
from tensorlet.runtime.devices.executor import Executor
from tensorlet.runtime.devices.platforms import PhysicalDevice

from ._devices import get_visible_devices, list_logical_devices, list_physical_devices, set_visible_devices

__all__ = [
    "get_device_details",
    "get_device_policy",
    "get_memory_growth",
    "get_memory_info",
    "get_synchronous_execution",
    "get_visible_devices",
    "list_logical_devices",
    "list_physical_devices",
    "set_device_policy",
    "set_memory_growth",
    "set_synchronous_execution",
    "set_visible_devices",
]
__getattr__ = not_implemented(__name__)


def get_device_policy() -> str:
    return current_context().thread_policy


def set_device_policy(device_policy: str | None) -> None:
    """Says for this thread what an input on another device gets: "silent", "warn", "explicit" or "silent_for_int32"."""
    current_context().thread_policy = device_policy


def get_synchronous_execution() -> bool:
    return not current_context().executor.is_async


def set_synchronous_execution(enable: bool | None) -> None:
    """With False, this thread's ops return at once and run in order. Switching back waits for them."""
    context, is_async = current_context(), enable is not None and not enable
    if context.executor.is_async != is_async:
        context.wait()
        context.executor = Executor(is_async)


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    platform, index = platforms.locate(device)
    return platform.details(index)


def get_memory_info(device: str) -> dict[str, int]:
    """The bytes in use on a device such as "GPU:0", as "current" and "peak"."""
    try:
        return current_context().find_device(device).memory_info()
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None


def get_memory_growth(device: PhysicalDevice) -> bool:
    """Always True: no device's memory is taken before it is needed."""
    platforms.locate(device)
    return True


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Changes nothing, since memory always grows as it is needed."""
    if platforms.locate(device)[0].device_type == "CPU":
        raise ValueError("Cannot set memory growth on non-GPU and non-Pluggable devices")
