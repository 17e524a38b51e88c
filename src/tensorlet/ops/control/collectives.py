"""Collectives: ops in which several devices, each running the same op, meet and combine their inputs."""

from __future__ import annotations

import functools
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.device_names import LOCAL_CPU, DeviceSpec
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.rules import from_value, like_input

_HINTS = ["communication_hint", "is_stateless", "max_subdivs_per_device"]
_MERGES = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}


@dataclass
class _Round:
    size: int
    arrivals: list[tuple[str, Any]] = field(default_factory=list)


class Rendezvous:
    """Where the devices of one process meet. A key is free again as soon as its round is complete."""

    def __init__(self) -> None:
        self._rounds: dict[Hashable, _Round] = {}
        self._changed = threading.Condition()

    def exchange(
        self, key: Hashable, size: int, device: str, value: Any, timeout: float, merge: np.ufunc | None = None
    ) -> list[tuple[str, Any]]:
        """Waits until `size` members have come, and gives each one's device and value. A timeout of 0 is none.

        A rendezvous that spans processes may instead give one value, having combined all with `merge` in `rank` order.
        """
        arrival, limit = (device, value), cancellation.CancelToken(timeout or None, cancellation.current.get())
        with self._changed, limit.entered():
            meeting = self._rounds.setdefault(key, _Round(size))
            if meeting.size != size:
                raise invalid(f"the group has size {meeting.size} for another member, but {size} for this one")
            meeting.arrivals.append(arrival)
            if len(meeting.arrivals) == size:
                del self._rounds[key]
                self._changed.notify_all()
            try:
                cancellation.wait(self._changed, lambda: len(meeting.arrivals) == size)
            except errors.DeadlineExceededError as error:
                raise errors.reworded(error, f"only {len(meeting.arrivals)} of {size} members came in time") from None
            finally:
                if len(meeting.arrivals) < size:  # One who gives up takes its value back, lest a later round count it.
                    meeting.arrivals = [other for other in meeting.arrivals if other is not arrival]
                    if not meeting.arrivals:
                        del self._rounds[key]
        return meeting.arrivals


class _Seat(threading.local):
    place: tuple[Rendezvous, str] = Rendezvous(), LOCAL_CPU
    """Where this thread's collectives meet, and the device that it is running an op for."""


member = _Seat()


def rank(arrival: tuple[str, Any]) -> tuple[Any, ...]:
    spec = DeviceSpec.from_string(arrival[0])
    return spec.job, spec.replica, spec.task, spec.device_type, spec.device_index


def _meet(
    kind: str, keys: tuple[np.ndarray, ...], value: Any, timeout: float, merge: np.ufunc | None = None
) -> list[Any]:
    """Every member's value, in the order of their devices' names, so that all of them compute the same bits."""
    if any(key.ndim for key in keys):
        raise invalid("the group size, group key and instance key must be scalars")
    size, group, instance = map(int, keys)
    if size < 1:
        raise invalid(f"group_size must be positive, but is {size}")
    rendezvous, device = member.place
    arrivals = sorted(rendezvous.exchange((group, instance), size, device, (kind, value), timeout, merge), key=rank)
    if len(kinds := {other for _, (other, _) in arrivals}) > 1:
        raise invalid(f"the members of instance {instance} disagree: {' and '.join(sorted(kinds))}")
    return [given for _, (_, given) in arrivals]


@host_op("CollectiveReduceV2", shape=like_input, ignores=_HINTS)
def collective_reduce(
    context: Context, x: np.ndarray, size: np.ndarray, group: np.ndarray, instance: np.ndarray, tokens: list[Any],
    *, merge_op: str, final_op: str, timeout_seconds: float,
) -> np.ndarray:  # fmt: skip
    kind, merge = f"{merge_op} of {x.dtype}{list(x.shape)}", _MERGES[merge_op]
    total = functools.reduce(merge, _meet(kind, (size, group, instance), x, timeout_seconds, merge))
    if final_op == "Id":
        return total
    count = x.dtype.type(int(size))
    return (total - np.fmod(total, count)) // count if x.dtype.kind == "i" else total / count


@gradient("CollectiveReduceV2")
def _reduce_gradient(op: Applied, g: Tensor) -> Gradients:
    """Each input reaches every member's output, so its gradient is the same reduction of all their gradients."""
    if op.attrs["merge_op"] != "Add":
        raise LookupError(f"CollectiveReduceV2 has a gradient for sums and means, not for {op.attrs['merge_op']}")
    kept = {name: op.attrs[name] for name in ("merge_op", "final_op", "timeout_seconds")}
    return ops.CollectiveReduceV2(g, *op.inputs[1:4], [], **kept)


def _gathered_shape(c: ShapeContext) -> TensorShape:
    return TensorShape([None]).concatenate(c.shapes[0][1:]) if c.shapes[0].rank else TensorShape(None)


@host_op("CollectiveGatherV2", shape=_gathered_shape, ignores=_HINTS)
def collective_gather(
    context: Context, x: np.ndarray, size: np.ndarray, group: np.ndarray, instance: np.ndarray, tokens: list[Any],
    *, timeout_seconds: float,
) -> np.ndarray:  # fmt: skip
    if not x.ndim:
        raise invalid("the input must have a rank of 1 or more")
    return np.concatenate(_meet(f"gather of {x.dtype}{list(x.shape)}", (size, group, instance), x, timeout_seconds))


def _broadcast(dtype: np.dtype, shape: Any, keys: tuple[np.ndarray, ...], value: Any, timeout: float) -> np.ndarray:
    sent = [x for x in _meet(f"broadcast of {dtype}{list(shape)}", keys, value, timeout) if x is not None]
    if len(sent) != 1:
        raise errors.InternalError(None, None, f"a broadcast needs one sender, but has {len(sent)}")
    return sent[0]


@host_op("CollectiveBcastSendV2", shape=like_input, ignores=_HINTS)
def collective_send(
    context: Context, x: np.ndarray, size: np.ndarray, group: np.ndarray, instance: np.ndarray,
    *, timeout_seconds: float,
) -> np.ndarray:  # fmt: skip
    return _broadcast(x.dtype, x.shape, (size, group, instance), x, timeout_seconds)


@host_op("CollectiveBcastRecvV2", shape=from_value(3), ignores=_HINTS)
def collective_receive(
    context: Context, size: np.ndarray, group: np.ndarray, instance: np.ndarray, shape: np.ndarray,
    *, T: DType, timeout_seconds: float,
) -> np.ndarray:  # fmt: skip
    return _broadcast(T.storage, shape.tolist(), (size, group, instance), None, timeout_seconds)


not_differentiable("CollectiveBcastRecvV2")


# The first versions have attrs for what the second take as inputs.


@host_op("CollectiveReduce", shape=like_input, ignores=[*_HINTS, "subdiv_offsets", "wait_for"])
def collective_reduce_v1(
    context: Context, x: np.ndarray,
    *, group_size: int, group_key: int, instance_key: int, merge_op: str, final_op: str, timeout_seconds: float,
) -> np.ndarray:  # fmt: skip
    keys = np.array(group_size), np.array(group_key), np.array(instance_key)
    return collective_reduce(
        context, x, *keys, [], merge_op=merge_op, final_op=final_op, timeout_seconds=timeout_seconds
    )


@host_op("CollectiveGather", shape=_gathered_shape, ignores=[*_HINTS, "shape"])
def collective_gather_v1(
    context: Context, x: np.ndarray, *, group_size: int, group_key: int, instance_key: int, timeout_seconds: float
) -> np.ndarray:
    keys = np.array(group_size), np.array(group_key), np.array(instance_key)
    return collective_gather(context, x, *keys, [], timeout_seconds=timeout_seconds)


@host_op("CollectiveBcastSend", "CollectiveBcastRecv", shape=lambda c: c.attrs["shape"], ignores=_HINTS)
def collective_broadcast_v1(
    context: Context, x: np.ndarray | None = None,
    *, T: DType, shape: TensorShape, group_size: int, group_key: int, instance_key: int, timeout_seconds: float,
) -> np.ndarray:  # fmt: skip
    if x is not None and shape != x.shape:
        raise errors.InternalError(None, None, f"the input has the shape {list(x.shape)}, not the declared {shape}")
    keys = np.array(group_size), np.array(group_key), np.array(instance_key)
    return _broadcast(T.storage, shape.as_list(), keys, x, timeout_seconds)
