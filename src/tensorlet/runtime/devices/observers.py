"""What can be added to `Context.observers`, to be told of each op and the device that was chosen for it."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from typing import Any

from tensorlet.base import listening
from tensorlet.formats import messages
from tensorlet.graph.exporting import export_graph
from tensorlet.graph.form import Function
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.devices.base import Device, Op

MAX_RECORDED = 100_000


def _name(op: Op) -> str:
    return op.attrs["f"].name if op.type in PLAIN_CALLS else op.type


def log_placement(op: Op, device: Device) -> None:
    line = f"Executing op {_name(op)} in device {device.name}\n"
    if not listening.tell(line):
        sys.stderr.write(line)


class Recorder:
    """Notes when and where the last `MAX_RECORDED` ops were started, and the functions that were called."""

    def __init__(self) -> None:
        self._ops: deque[tuple[str, str, int, int]] = deque(maxlen=MAX_RECORDED)
        self._functions: dict[Function, None] = {}

    def __call__(self, op: Op, device: Device) -> None:
        self._ops.append((_name(op), device.name, time.time_ns() // 1000, threading.get_native_id()))
        if op.type in PLAIN_CALLS:
            self._functions[op.attrs["f"]] = None

    def names(self) -> list[str]:
        return [name for name, *_ in self._ops.copy()]

    def export(self) -> Any:
        """A RunMetadata of what has been noted since the last one."""
        ops, self._ops = self._ops, deque(maxlen=MAX_RECORDED)
        functions, self._functions = self._functions, {}
        metadata, devices = messages.RunMetadata(), {}
        for name, device, start, thread in ops.copy():
            if device not in devices:
                devices[device] = metadata.step_stats.dev_stats.add(device=device)
            devices[device].node_stats.add(node_name=name, all_start_micros=start, thread_id=thread)
        for graph in [export_graph(function.graph) for function in list(functions)]:
            metadata.function_graphs.add(
                pre_optimization_graph=graph, post_optimization_graph=graph, partition_graphs=[graph]
            )
        return metadata
