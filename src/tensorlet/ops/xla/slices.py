"""XLA's ops that cut, pad and relabel a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core.arrays import INT64, Array, Arrays, invalid
from tensorlet.core.dtypes import finfo
from tensorlet.core.gradients import gradient
from tensorlet.core.registry import op
from tensorlet.core.shapes import unknown_shape
from tensorlet.ops.calculus import relay
from tensorlet.ops.checks import require_scalar
from tensorlet.ops.nn.windows import along
from tensorlet.ops.rules import from_value, like_input, unknown
from tensorlet.ops.xla.dimensions import per_axis, spaced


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


@op("XlaPad", shape=lambda c: unknown_shape(c.shapes[0].rank))
def pad(xp: Arrays, x: Array, value: Array, low: Array, high: Array, interior: Array) -> Array:
    require_scalar(value, "padding_value")
    edges = zip(per_axis(xp, low, x.ndim, "padding_low"), per_axis(xp, high, x.ndim, "padding_high"))
    steps = [gap + 1 for gap in per_axis(xp, interior, x.ndim, "padding_interior")]
    return spaced(xp, x, steps, list(edges), value)


@op("XlaBroadcastHelper", shape=unknown)
def broadcast_helper(xp: Arrays, a: Array, b: Array, broadcast_dims: Array) -> list[Array]:
    """Gives the operand of lower rank axes of extent 1, so that its own are at `broadcast_dims`."""
    axes, rank = xp.ints(broadcast_dims), max(a.ndim, b.ndim)
    lower = a if a.ndim < b.ndim else b
    if not axes and lower.ndim in (0, rank):
        return [a, b]
    if len(axes) != lower.ndim or axes != sorted(set(axes) & set(range(rank))):
        raise invalid(f"broadcast_dims {axes} do not fit shapes {list(a.shape)} and {list(b.shape)}")
    extents = dict(zip(axes, lower.shape))
    raised = xp.reshape(lower, [extents.get(axis, 1) for axis in range(rank)])
    return [raised, b] if a.ndim < b.ndim else [a, raised]


@op("XlaReducePrecision", shape=like_input)
def reduce_precision(xp: Arrays, x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    """Rounds to a narrower float, to even, and without its denormals."""
    if exponent_bits < 1 or mantissa_bits < 0:
        raise invalid(f"a float cannot have {exponent_bits} bits of exponent and {mantissa_bits} of mantissa")
    facts, bits = finfo(x.dtype), xp.bitcast(x, np.dtype(f"u{x.dtype.itemsize}"))
    sign = 1 << (8 * x.dtype.itemsize - 1)
    if (spare := facts.nmant - mantissa_bits) > 0:
        bits = (bits + ((bits >> spare) & 1) + ((1 << spare - 1) - 1)) >> spare << spare
    if exponent_bits < facts.nexp:
        exponent, signed_zero = (bits & (sign - 1)) >> facts.nmant, bits & sign
        bias, reach = (1 << facts.nexp - 1) - 1, (1 << exponent_bits - 1) - 1
        bits = xp.where(exponent > bias + reach, signed_zero | (sign - (1 << facts.nmant)), bits)
        bits = xp.where(exponent <= bias - reach, signed_zero, bits)
    return xp.where(x != x, x, xp.bitcast(bits, x.dtype))
