"""`tf.config`, and the switches that are Tensorlet's own."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable

from tensorlet.api import lazy_names
from tensorlet.base import limits, settings
from tensorlet.filesystem import access

from . import optimizer, threading

__all__ = [
    "get_allowed_paths",
    "get_compiler_enabled",
    "get_limits",
    "get_precision",
    "get_weight_mapping",
    "optimizer",
    "set_allowed_paths",
    "set_compiler_enabled",
    "set_limits",
    "set_precision",
    "set_weight_mapping",
    "threading",
]
_NAMES = {
    __name__: "experimental",
    "tensorlet.config._devices": (
        "get_logical_device_configuration get_soft_device_placement get_visible_devices list_logical_devices "
        "list_physical_devices set_logical_device_configuration set_soft_device_placement set_visible_devices"
    ),
    "tensorlet.objects.functions": "functions_run_eagerly run_functions_eagerly",
    "tensorlet.runtime.devices.platforms": "LogicalDevice LogicalDeviceConfiguration PhysicalDevice",
}
__getattr__, _, _lazy = lazy_names(__name__, _NAMES)
__all__ += _lazy


def set_compiler_enabled(enabled: bool) -> None:
    """With False, every op runs on NumPy. Set it before loading a model."""
    settings.compile = bool(enabled)


def get_compiler_enabled() -> bool:
    return settings.compile


def set_precision(precision: str) -> None:
    """With "bfloat16", products with a model's float32 weights may be rounded to it, on a CPU where that is quicker."""
    settings.precision = settings.checked_precision(precision)


def get_precision() -> str:
    return settings.precision


def set_weight_mapping(enabled: bool) -> None:
    """With True, models loaded from now on use their weights where they lie, in files that must then stay unchanged."""
    settings.map_weights = bool(enabled)


def get_weight_mapping() -> bool:
    return settings.map_weights


def set_limits(*, tensor_bytes: int | None = None, graph_nodes: int | None = None) -> None:
    """Bounds the size of any tensor that an op makes, and the nodes of a graph. Set them before loading a model."""
    given = {"tensor_bytes": tensor_bytes, "graph_nodes": graph_nodes}
    chosen = {name: operator.index(value) for name, value in given.items() if value is not None}
    if min(chosen.values(), default=1) < 1:
        raise ValueError(f"A limit must be positive, got {chosen}")
    vars(limits).update(chosen)


def get_limits() -> dict[str, int]:
    return {"tensor_bytes": limits.tensor_bytes, "graph_nodes": limits.graph_nodes}


def set_allowed_paths(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Lets the ops of every model in this process read and write these files, and all inside these folders."""
    if isinstance(paths, str | bytes | os.PathLike):
        raise TypeError(f"Expected a list of paths, such as [{paths!r}]")
    access.allowed_paths[:] = [access.resolve(path) for path in paths]


def get_allowed_paths() -> list[str]:
    return list(access.allowed_paths)
