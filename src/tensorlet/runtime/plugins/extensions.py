"""Where plugins reach into the runtime. These variables are empty until something is registered."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tensorlet.core import kernels, registry
from tensorlet.core.context import Environment
from tensorlet.core.kernels import Bound
from tensorlet.graph.form import Function

find_kernel: Callable[[str, Mapping[str, Any], str], Bound | None] | None = None
"""Given an op, its attrs and its node's device, a host kernel to run in place of the registry's."""

optimize: Callable[[Function, Environment, str], Function] | None = None
"""Rewrites a request before it is planned, given the device that it runs on, if that is not the host."""

device_types: list[str] = []
"""The platforms on whose devices a session's nodes may be placed, besides the CPU."""

shapeless: set[str] = set()
"""The ops that were defined without a shape function."""


def is_plugged(op: str, attrs: Mapping[str, Any], device: str) -> bool:
    return find_kernel is not None and find_kernel(op, attrs, device) is not None


def bind(op: str, attrs: Mapping[str, Any], name: str = "", device: str = "") -> tuple[Bound, bool]:
    """A plugin's kernel or else the registry's, and whether it is a host kernel."""
    try:
        plugged = find_kernel(op, attrs, device) if find_kernel else None
        return plugged or kernels.bind(op, attrs), plugged is not None or registry.OPS[op].host
    except kernels.KERNEL_FAULTS as error:
        raise kernels.blame(error, op, name) from error
