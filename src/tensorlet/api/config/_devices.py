"""The part of `tf.config` that lists and divides devices."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.core.device_names import LOCAL_TASK, DeviceSpec
from tensorlet.runtime.devices import platforms
from tensorlet.runtime.devices.context import current_context, table_of
from tensorlet.runtime.devices.platforms import LogicalDevice, LogicalDeviceConfiguration, PhysicalDevice


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [device for platform in platforms.of_type(device_type) for device in platform.physical()]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The current context's devices, without the custom ones."""
    names = [device.name for device in table_of(current_context()).listed(device_type)]
    return [LogicalDevice(name.removeprefix(LOCAL_TASK), DeviceSpec.from_string(name).device_type) for name in names]


def get_logical_device_configuration(device: PhysicalDevice) -> list[LogicalDeviceConfiguration] | None:
    platform, index = platforms.locate(device)
    return list(platform.divided[index]) if index in platform.divided else None


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Divides a physical device into logical ones. Unlike in TensorFlow, this can be done at any time."""
    platform, index = platforms.locate(device)
    if not logical_devices:
        raise ValueError(f"{device.name} needs at least one logical device.")
    if device.device_type == "CPU" and any(part != LogicalDeviceConfiguration() for part in logical_devices):
        raise ValueError("A logical CPU device takes no memory limit, priority or ordinal.")
    platform.divided[index] = list(logical_devices)
    table_of(current_context()).reload(platform)


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    chosen = platforms.of_type(device_type)
    return [device for one in chosen for index, device in enumerate(one.physical()) if index not in one.hidden]


def set_visible_devices(devices: PhysicalDevice | Sequence[PhysicalDevice], device_type: str | None = None) -> None:
    """Hides the other devices of that type, or of all types. The CPU stays in use whatever is said."""
    visible = [*map(platforms.locate, [devices] if isinstance(devices, PhysicalDevice) else devices)]
    for platform, _ in visible:
        if device_type not in (None, platform.device_type):
            raise ValueError(f"Expected devices of type {device_type}, but got one of type {platform.device_type}.")
    for platform in platforms.of_type(device_type):
        if platform.device_type != "CPU":
            platform.hidden = {index for index in range(platform.count()) if (platform, index) not in visible}
            table_of(current_context()).reload(platform)


def get_soft_device_placement() -> bool:
    return current_context().soft_placement


def set_soft_device_placement(enabled: bool) -> None:
    """With True, the default, an op runs on the CPU if its device is absent or cannot run it."""
    current_context().soft_placement = bool(enabled)
