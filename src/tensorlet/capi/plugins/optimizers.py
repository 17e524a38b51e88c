"""Graph optimizer plugins."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorlet.capi import handles, values
from tensorlet.capi.bridge import Pointer, ffi, lib
from tensorlet.capi.plugins.tables import new_struct, require, require_version
from tensorlet.formats import messages
from tensorlet.runtime.plugins.optimizers import OptimizerItem, register_optimizer


@dataclass
class GrapplerItem:
    graph_def: Any
    request: OptimizerItem


def register(entry: Pointer) -> None:
    """The configs are checked and then ignored, as they switch TensorFlow's own passes."""
    optimizer, configs = new_struct("TP_Optimizer"), new_struct("TP_OptimizerConfigs")
    version = {"major_version": lib.GO_MAJOR, "minor_version": lib.GO_MINOR, "patch_version": lib.GO_PATCH}
    params = new_struct("TP_OptimizerRegistrationParams", optimizer=optimizer, optimizer_configs=configs, **version)
    values.call(ffi.cast("void(*)(TP_OptimizerRegistrationParams*, TF_Status*)", entry), params)
    require_version(params[0], lib.GO_MAJOR)
    require(params[0], "struct_size device_type")
    require(optimizer[0], "struct_size optimize_func")
    require(configs[0], "struct_size")
    register_optimizer(partial(_optimize, optimizer), values.string(params[0].device_type))


def _optimize(table: Pointer, graph_def: Any, request: OptimizerItem) -> Any:
    optimizer, item = table[0], GrapplerItem(graph_def, request)
    given, result = values.new_buffer(graph_def), lib.TF_NewBuffer()
    state = optimizer.create_func() if optimizer.create_func else ffi.NULL
    try:
        values.call(optimizer.optimize_func, state, given, handles.new(item), result)
        return values.read_buffer(result, messages.GraphDef)
    finally:
        handles.release(item)
        lib.TF_DeleteBuffer(result)
        lib.TF_DeleteBuffer(given)
        if optimizer.destroy_func:
            optimizer.destroy_func(state)
