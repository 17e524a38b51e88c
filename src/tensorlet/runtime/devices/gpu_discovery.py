"""Which GPUs there are. JAX is imported only if it has a plugin for some, or if they are to be simulated."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tensorlet.base import errors
from tensorlet.compiler.stablehlo import pjrt

if TYPE_CHECKING:
    from tensorlet.runtime.devices.base import Device

SWITCH = "TENSORLET_SIMULATED_GPUS"
MAX_SIMULATED = 16


def _simulated() -> int:
    text = os.environ.get(SWITCH, "").strip() or "0"
    if text not in map(str, range(MAX_SIMULATED + 1)):
        message = f"{SWITCH} must be a number from 0 to {MAX_SIMULATED}, not {text!r}"
        raise errors.InvalidArgumentError(None, None, message)
    return int(text)


def _has_plugin() -> bool:
    return find_spec("jax_plugins") is not None and find_spec("jax") is not None


def gpus() -> Sequence[pjrt.XlaDevice]:
    if count := _simulated():
        return pjrt.devices("cpu", count)
    return pjrt.devices("gpu") if _has_plugin() else ()


def create(index: int) -> Device:
    from tensorlet.runtime.devices.gpu import GpuDevice

    return GpuDevice(gpus()[index])


def details(index: int) -> dict[str, Any]:
    handle = gpus()[index].handle
    found: dict[str, Any] = {"device_name": "XLA's CPU client" if _simulated() else handle.device_kind}
    major, _, minor = str(getattr(handle, "compute_capability", "")).partition(".")
    if major.isdigit() and minor.isdigit():
        found["compute_capability"] = int(major), int(minor)
    return found


def advice() -> str:
    """Why there is no GPU at all, if that is so."""
    if gpus():
        return ""
    if _has_plugin():
        return f"JAX's plugin found no GPU: {pjrt.failures.get('gpu', 'it gave no reason')}"
    return "A GPU needs Tensorlet's [cuda] extra. Install it with: pip install 'jax[cuda13]>=0.10'"
