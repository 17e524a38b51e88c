"""XLA's own ops: those that functions written for `jit_compile=True` hold, and the call of a module from JAX."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import INT64, Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import gradient
from tensorlet.core.registry import host_op, op
from tensorlet.ops.calculus import relay
from tensorlet.ops.nn.windows import along
from tensorlet.ops.rules import UNKNOWN, from_value, like_input

MAX_MODULES = 256
"""How many executables of XlaCallModule, one for each module and set of input shapes, a session or model keeps."""
_VERSIONS = range(4, 11)


def _corner(xp: Arrays, x: Array, starts: Array, sizes: Sequence[Any]) -> dict[int, Array]:
    """Where a block starts on each axis that it does not fill. A block that would stick out is moved back in."""
    if starts.shape != (x.ndim,) or len(sizes) != x.ndim or any(not 0 <= n <= m for n, m in zip(sizes, x.shape)):
        block = f"a block of size {list(sizes)} with indices of shape {list(starts.shape)}"
        raise invalid(f"{block} does not fit in shape {list(x.shape)}")
    return {
        axis: xp.clip(xp.cast(starts[axis], INT64), 0, xp.scalar(extent - size, INT64))
        for axis, (size, extent) in enumerate(zip(sizes, x.shape))
        if size != extent
    }


@op("XlaDynamicSlice", shape=from_value(2))
def dynamic_slice(xp: Arrays, x: Array, starts: Array, size_indices: Array) -> Array:
    sizes = xp.ints(size_indices)
    for axis, start in _corner(xp, x, starts, sizes).items():
        x = xp.gather(x, xp.iota(sizes[axis]) + start, axis)
    return x


@op("XlaDynamicUpdateSlice", shape=like_input)
def dynamic_update_slice(xp: Arrays, x: Array, update: Array, starts: Array) -> Array:
    corner, inside = _corner(xp, x, starts, update.shape), xp.scalar(True, bool)
    if update.size == 0:
        return x
    for axis, start in corner.items():
        places = xp.iota(x.shape[axis]) - start
        inside = inside & along((places >= 0) & (places < xp.scalar(update.shape[axis], INT64)), axis, x.ndim)
        if update.shape[axis] != 1:
            update = xp.gather(update, places, axis)
    return xp.where(inside, update, x)


@op("XlaSharding", shape=like_input, ignores=["sharding", "unspecified_dims"])
@op("XlaOptimizationBarrier", shape=lambda c: c.shapes)
def hint(xp: Arrays, operand: Any) -> Any:
    return operand


gradient("XlaSharding")(lambda op, g: relay(op, op.type, g))


@host_op(
    "XlaCallModule",
    shape=lambda c: c.attrs["Sout"] if len(c.attrs["Sout"]) == c.num_outputs else UNKNOWN,
    ignores=["has_token_input_output", "use_shardy_partitioner"],
    lacks="Needs the [xla] extra. A module that calls out to LAPACK, the host or another device is refused.",
)
def call_module(
    context: Context,
    arguments: list[np.ndarray],
    *,
    version: int,
    module: str,
    Tout: Sequence[DType],
    platforms: Sequence[str],
    disabled_checks: Sequence[str],
) -> list[np.ndarray]:
    if version not in _VERSIONS:
        raise invalid(f"version {version} is not supported: it must be from {_VERSIONS[0]} to {_VERSIONS[-1]}")
    if version >= 6 and not platforms:
        raise invalid(f"version {version} must have non-empty platforms")
    if not all(isinstance(x, np.ndarray) and x.dtype != object for x in arguments):
        raise errors.UnimplementedError(None, None, "a module takes only numbers, not strings or resources")
    from tensorlet.compiler.stablehlo import exported  # loads JAX

    checks = "platform" not in disabled_checks, version >= 7 and "shape_assertions" not in disabled_checks
    call = exported.ModuleCall(module, tuple(platforms), *checks, tuple((x.shape, x.dtype) for x in arguments))
    compiled = context.resources.get("XLA modules", lambda: lru_cache(MAX_MODULES)(exported.compile_call))
    results = compiled(call)(arguments)
    if [x.dtype for x in results] != [dtype.storage for dtype in Tout]:
        raise invalid(f"Tout is {[d.name for d in Tout]}, but the module gives {[x.dtype.name for x in results]}")
    return results
