"""The rules that choose an op's device, and that say whether its inputs may be copied there."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.device_names import parse_strictly
from tensorlet.core.tensors import Tensor
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.devices.base import CustomDevice, Device, DeviceTensor, Op
from tensorlet.runtime.devices.cpu import CpuDevice

POLICIES = ("explicit", "warn", "silent", "silent_for_int32")
"""In the order of the C API's enum."""
COMPOSITE = "/job:localhost/replica:0/task:0/device:COMPOSITE:0"
_COPIERS = ("Identity", "IdentityN", *PLAIN_CALLS)
"""These are how a program asks for a copy, so no policy applies to them."""


class PackedTensor(Tensor):
    """Tensors on several devices as one. An op that takes it gets the one on its own device."""

    __slots__ = ("_follow", "parts")

    def __init__(self, parts: Sequence[Tensor], handler: object) -> None:
        self.parts, self._dtype, self._follow = tuple(parts), parts[0].dtype, handler

    shape = property(lambda self: self.parts[0].shape)
    device = property(lambda self: COMPOSITE)

    @property
    def _value(self) -> object:
        raise errors.InvalidArgumentError(None, None, "A packed tensor has no single value")

    def _handler(self) -> object:
        return self._follow

    def part_on(self, device: str) -> Tensor:
        for part in self.parts:
            if part.device == device:
                return part
        places = [part.device for part in self.parts]
        raise errors.InvalidArgumentError(None, None, f"A packed tensor has parts on {places}, but none on {device}")


def check_policy(policy: str) -> str:
    if policy not in POLICIES:
        raise ValueError(f"Invalid device policy {policy!r}: expected one of {', '.join(POLICIES)}.")
    return policy


def custom_home(tensors: Sequence[Tensor], doing: str) -> CustomDevice | None:
    """The custom device that some of the tensors are on. There cannot be two."""
    homes = {t._device for t in tensors if isinstance(t, DeviceTensor) and isinstance(t._device, CustomDevice)}
    if len(homes) > 1:
        names = " and ".join(sorted(home.name for home in homes))
        raise errors.InvalidArgumentError(None, None, f"{doing} has inputs on different custom devices: {names}")
    return next(iter(homes), None)


def choose(op: Op) -> Device:
    """The device that runs `op`."""
    table, custom = op.context._table, custom_home(op.inputs, op.type)
    asked = table.get(op.device)
    if isinstance(asked, CustomDevice):
        return asked
    if custom is not None and custom.takes(op):
        return custom
    if asked is None and "GPU" in op.device:  # Its platform may not have been asked yet.
        asked = next(iter(table.matching(parse_strictly(op.device))), None)
    bound = [x for x in op.inputs if not (x._dtype is dtypes.resource and asked is not None and asked.reaches(x))]
    homes = [(tensor._dtype, home) for tensor in bound if (home := _listed_home(op, tensor)) is not None]
    borrows = asked is not None and asked.is_remote
    for dtype, home in homes:  # A resource cannot move, but a function on any device can reach one on a CPU.
        if dtype is dtypes.resource and not (op.type in PLAIN_CALLS and (borrows or isinstance(home, CpuDevice))):
            return home
    if not op.device:
        return next((home for _, home in homes if home.keeps_ops and home.supports(op)), op.context._host)
    if asked is not None and asked.supports(op):
        return asked
    pattern, soft = parse_strictly(op.device), op.context.soft_placement
    for wanted in [pattern, pattern.replace(device_type=None, device_index=None)] if soft else [pattern]:
        for device in table.matching(wanted):
            if device.supports(op):
                return device
    cause = f"it cannot run {op.type}" if table.matching(pattern) else "there is no such device"
    message = f"Could not satisfy device specification {op.device!r} for {op.type}: {cause}"
    message += f"{'' if soft else ', and soft placement is off'}. {table.known(pattern.device_type)}"
    raise errors.InvalidArgumentError(None, None, message)


def _listed_home(op: Op, tensor: Tensor) -> Device | None:
    """A tensor of a device that has been replaced counts as its successor's, which may then refuse it."""
    home = op.context._table.get(tensor.device)
    return None if isinstance(home, CustomDevice) else home


def check_copies(op: Op, device: Device, policy: str) -> None:
    """Raises or warns, as the policy says, for each input that is on another listed device."""
    if policy == "silent" or op.type in _COPIERS:
        return
    for index, tensor in enumerate(op.inputs):
        if _listed_home(op, tensor) in (None, device) or (
            policy == "silent_for_int32" and tensor.dtype is dtypes.int32
        ):
            continue
        conflict = f"input #{index} of {op.type} is on {tensor.device}, but the op runs on {device.name}"
        if policy != "warn":
            advice = "Copy it with `tf.identity` inside `tf.device`, or set the device policy to 'silent'."
            raise errors.InvalidArgumentError(None, None, f"Tensors on conflicting devices: {conflict}. {advice}")
        warnings.warn(f"Copying a tensor between devices: {conflict}", RuntimeWarning, stacklevel=2)
