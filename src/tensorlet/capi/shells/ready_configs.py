"""Serialized options for programs that have no protobuf library."""

from __future__ import annotations

from typing import Any

from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import ffi
from tensorlet.formats import messages


@shell
def TF_CreateConfig(enable_xla: bool, allow_growth: bool, num_cpu_devices: int) -> Any:
    count = int(ffi.cast("int32_t", num_cpu_devices))
    config = messages.ConfigProto(device_count={"CPU": count}, inter_op_parallelism_threads=1)
    config.gpu_options.allow_growth = allow_growth
    config.graph_options.optimizer_options.global_jit_level = 1 if enable_xla else -1
    return config


@shell
def TF_CreateRunOptions(enable_full_trace: bool) -> Any:
    return messages.RunOptions(trace_level="FULL_TRACE" if enable_full_trace else "NO_TRACE")
