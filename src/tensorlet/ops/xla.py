"""XLA's own ops, which functions written for `jit_compile=True` hold: decoders update their caches with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.core.arrays import INT64, Array, Arrays, invalid
from tensorlet.core.registry import op
from tensorlet.ops.rules import from_value, like_input
from tensorlet.ops.windows import along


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
