"""A context's devices by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorlet.base import errors, locks
from tensorlet.core.device_names import LOCAL_CPU, LOCAL_TASK, DeviceSpec, is_full, matches, parse_strictly
from tensorlet.ops.control.collectives import Rendezvous
from tensorlet.runtime.devices import platforms
from tensorlet.runtime.devices.base import CustomDevice, Device
from tensorlet.runtime.devices.cpu import CpuDevice

if TYPE_CHECKING:
    from tensorlet.runtime.devices.context import Context


class DeviceTable:
    """A platform's devices are added when its type is first asked for. Readers need no lock: the dict is replaced."""

    def __init__(self, context: Context, host: CpuDevice, counts: dict[str, int]) -> None:
        self._context, self.host, self._counts = context, host, counts
        self.rendezvous: Any = Rendezvous()
        self.cluster: Any = None
        """The `distributed.Cluster` that has given the context remote devices."""
        self._devices: dict[str, Device] = {}
        self._loaded: dict[str, dict[str, int]] = {}
        """For each type, the physical index of each device that its platform gave."""
        self._followed: set[platforms.Platform] = set()
        self._lock = locks.new()
        self.add(LOCAL_CPU, host)

    def add(self, name: str, device: Device) -> None:
        spec = parse_strictly(name)
        if not is_full(spec):
            example = f"{LOCAL_TASK}/device:CUSTOM:0"
            raise errors.InvalidArgumentError(None, None, f"A device needs a full name such as {example}, not {name!r}")
        name = spec.to_string()
        with self._lock:
            if name != LOCAL_CPU:
                self._load(spec.device_type)
            if name in self._devices:
                raise errors.AlreadyExistsError(None, None, f"There is already a device named {name}")
            device.name, device.context = name, self._context
            self._devices = {**self._devices, name: device}

    def remove(self, name: str) -> Device:
        with self._lock:
            if name not in self._devices:
                raise self.unknown(name)
            if name == LOCAL_CPU:
                raise errors.InvalidArgumentError(None, None, f"The host device {name} cannot be removed")
            remaining = dict(self._devices)
            device = remaining.pop(name)
            self._devices = remaining
        return device

    def get(self, name: str) -> Device | None:
        """The device of exactly that name, among those that are loaded."""
        return self._devices.get(name)

    def loaded(self) -> list[Device]:
        return list(self._devices.values())

    def listed(self, device_type: str | None = None) -> list[Device]:
        """The devices of one type or all, the host first, without the custom ones."""
        self._load(device_type)
        pattern = DeviceSpec(device_type=device_type)
        listed = [device for device in self._devices.values() if not isinstance(device, CustomDevice)]
        return [device for device in listed if matches(pattern, DeviceSpec.from_string(device.name))]

    def matching(self, pattern: DeviceSpec) -> list[Device]:
        """A pattern without a type means a CPU."""
        candidates = self.listed(pattern.device_type or "CPU")
        return [device for device in candidates if matches(pattern, DeviceSpec.from_string(device.name))]

    def known(self, wanted_type: str | None = None) -> str:
        """For a message: the devices, and how to come by one of the type that was asked for."""
        self._load(None)
        advice = [platform.advice() for platform in platforms.of_type(wanted_type or "")]
        return " ".join([f"The devices are [{', '.join(self._devices)}].", *filter(None, advice)])

    def unknown(self, name: str) -> errors.InvalidArgumentError:
        wanted_type = "GPU" if "GPU" in name.upper() else None
        return errors.InvalidArgumentError(None, None, f"Unknown device {name!r}. {self.known(wanted_type)}")

    def reload(self, platform: platforms.Platform) -> None:
        """Follows a change in a platform's configuration. Devices that it leaves as they were keep their state."""
        kind = platform.device_type
        with self._lock:
            count, physical = self._counts.get(kind), list(platform.logical())
            physical = physical[:1] * count if kind == "CPU" and count else physical[:count]
            wanted = {f"{LOCAL_TASK}/device:{kind}:{n}": index for n, index in enumerate(physical)}
            wanted.pop(LOCAL_CPU, None)
            before, self._loaded[kind] = self._loaded.get(kind, {}), wanted
            self._followed.add(platform)
            for name, index in before.items():
                if wanted.get(name) != index and name in self._devices:
                    self.remove(name).close()
            for name, index in wanted.items():
                if name not in self._devices:
                    self.add(name, platform.create(index))

    def _load(self, device_type: str | None) -> None:
        with self._lock:
            for platform in platforms.of_type(device_type):
                if platform not in self._followed:
                    self.reload(platform)
