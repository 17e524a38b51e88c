"""Device names such as `/job:worker/replica:0/task:1/device:GPU:0`, any part of which may be left out."""

from __future__ import annotations

import functools
import re
from typing import Any

from tensorlet.base import errors

LOCAL_TASK = "/job:localhost/replica:0/task:0"
LOCAL_CPU = f"{LOCAL_TASK}/device:CPU:0"

_FIELDS = ("job", "replica", "task", "device_type", "device_index")
_WORD, _NUMBER = r"(\*|[A-Za-z][A-Za-z0-9_]*)", r"(\*|[0-9]{1,9})"
_STRICT = re.compile(
    rf"/?|(?:/job:{_WORD}|/(?:replica|task|cpu|gpu|CPU|GPU):{_NUMBER}|/device:{_WORD}(?::{_NUMBER})?)+", re.ASCII
)


class DeviceSpec:
    """A parsed device name. A field that is None matches anything."""

    __slots__ = ("_fields",)

    def __init__(
        self,
        job: str | None = None,
        replica: int | str | None = None,
        task: int | str | None = None,
        device_type: str | None = None,
        device_index: int | str | None = None,
    ) -> None:
        replica, task, index = (None if n is None else int(n) for n in (replica, task, device_index))
        device_type = device_type.upper() if device_type in ("cpu", "gpu") else device_type
        self._fields: tuple[Any, ...] = (job if job is None else str(job), replica, task, device_type, index)

    job = property(lambda self: self._fields[0])
    replica = property(lambda self: self._fields[1])
    task = property(lambda self: self._fields[2])
    device_type = property(lambda self: self._fields[3])
    device_index = property(lambda self: self._fields[4])

    @classmethod
    def from_string(cls, spec: str | None) -> DeviceSpec:
        """Parses as TensorFlow's Python does, which takes `CPU:0` too. A malformed name is a ValueError."""
        return cls(**_parse(spec or ""))

    def parse_from_string(self, spec: str) -> DeviceSpec:
        return self.from_string(spec)

    def to_string(self) -> str:
        text = "".join(f"/{key}:{value}" for key, value in zip(_FIELDS[:3], self._fields) if value is not None)
        if self.device_type is None:
            return text
        return f"{text}/device:{self.device_type}:{'*' if self.device_index is None else self.device_index}"

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """This spec with the fields that `dev` has replaced by those."""
        return DeviceSpec(*(own if other is None else other for own, other in zip(self._fields, dev._fields)))

    def replace(self, **kwargs: Any) -> DeviceSpec:
        return DeviceSpec(**dict(zip(_FIELDS, self._fields)) | kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self.to_string() == other.to_string()

    def __hash__(self) -> int:
        return hash(self.to_string())

    def __repr__(self) -> str:
        return f"<DeviceSpec({', '.join(f'{key}={value}' for key, value in zip(_FIELDS, self._fields))})>"


@functools.lru_cache(1024)
def _parse(name: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for part in filter(None, name.split("/")):
        key, *rest = part.split(":")
        if key in _FIELDS[:3] and len(rest) == 1:
            fields = {key: rest[0]}
        elif key == "device" and len(rest) in (1, 2):
            fields = dict(zip(_FIELDS[3:], rest))
        elif key.upper() in ("CPU", "GPU", "TPU", "CUSTOM") and len(rest) < 2:
            fields = dict(zip(_FIELDS[3:], [key.upper(), *rest]))
        else:
            raise ValueError(f"Unknown attribute {key!r} is encountered while parsing the device spec: {name!r}.")
        if "device_type" in fields and "device_type" in found:
            raise ValueError(f"Multiple device types are not allowed while parsing the device spec: {name!r}.")
        for field, value in fields.items():
            if field not in ("job", "device_type") and not re.fullmatch(_NUMBER, value):
                raise ValueError(f"Expected a number for {field}, not {value!r}, in the device spec: {name!r}.")
            found[field] = None if value == "*" else value
    return found


def parse_strictly(name: str) -> DeviceSpec:
    """Parses a name in a graph or from C, where each part starts with a slash."""
    try:
        if _STRICT.fullmatch(name):
            return DeviceSpec.from_string(name)
    except ValueError:
        pass
    raise errors.InvalidArgumentError(None, None, f"Malformed device specification {name!r}")


@functools.lru_cache(1024)
def merge(outer: str, inner: str) -> str:
    """The canonical name in force when the scope `inner` is entered inside `outer`."""
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()


def is_full(spec: DeviceSpec) -> bool:
    return None not in spec._fields


def matches(pattern: DeviceSpec, device: DeviceSpec) -> bool:
    """Whether `device` has every field that `pattern` gives."""
    return all(wanted is None or wanted == given for wanted, given in zip(pattern._fields, device._fields))
