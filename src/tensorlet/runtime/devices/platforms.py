"""The kinds of local hardware, and how each physical device is divided into the logical ones that contexts list."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorlet.base import errors
from tensorlet.runtime.devices import gpu_discovery
from tensorlet.runtime.devices.base import Device
from tensorlet.runtime.devices.cpu import CpuDevice


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


@dataclass(eq=False)
class Platform:
    """A type of device. `count` is called only when a program lists devices or names one of this type."""

    device_type: str
    count: Callable[[], int]
    create: Callable[[int], Device]
    """Makes a logical device on the physical one of that index."""
    details: Callable[[int], dict[str, Any]] = lambda index: {}
    advice: Callable[[], str] = lambda: ""
    """What to tell a user who asks for one that is not there."""
    hidden: set[int] = field(default_factory=set)
    divided: dict[int, list[LogicalDeviceConfiguration]] = field(default_factory=dict)

    def physical(self) -> list[PhysicalDevice]:
        kind = self.device_type
        return [PhysicalDevice(f"/physical_device:{kind}:{index}", kind) for index in range(self.count())]

    def logical(self) -> Iterator[int]:
        """For each logical device in turn, the index of its physical one."""
        for index in range(self.count()):
            if index not in self.hidden:
                yield from [index] * len(self.divided.get(index, [None]))


_XLA_GPUS = Platform(
    "GPU", lambda: len(gpu_discovery.gpus()), gpu_discovery.create, gpu_discovery.details, gpu_discovery.advice
)
PLATFORMS = {"CPU": Platform("CPU", lambda: 1, lambda index: CpuDevice()), "GPU": _XLA_GPUS}


def add_platform(platform: Platform) -> None:
    """Adds a type of device to all contexts, those that exist too. It may be "GPU" if XLA has none."""
    if platform.device_type == "GPU" and PLATFORMS.get("GPU") is _XLA_GPUS and not _XLA_GPUS.count():
        del PLATFORMS["GPU"]
    if PLATFORMS.setdefault(platform.device_type, platform) is not platform:
        raise errors.AlreadyExistsError(None, None, f"The device type {platform.device_type} is already registered")


def of_type(device_type: str | None) -> list[Platform]:
    return [platform for platform in list(PLATFORMS.values()) if device_type in (None, platform.device_type)]


def locate(device: PhysicalDevice) -> tuple[Platform, int]:
    """The platform of a physical device, and its index there."""
    for platform in of_type(getattr(device, "device_type", "")):
        if device in (known := platform.physical()):
            return platform, known.index(device)
    names = [known.name for platform in of_type(None) for known in platform.physical()]
    raise ValueError(f"Unrecognized device: {device!r}. The physical devices are {names}.")
