"""Where `tensorlet.runtime.plugins` reaches into the runtime. All of this is empty until something is registered."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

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
