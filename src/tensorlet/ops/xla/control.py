"""XLA's own loop, and its ops for extents that it knows only by a bound. Here those are ordinary."""

from __future__ import annotations

from tensorlet.core.arrays import Array, Arrays, invalid, normal_axis
from tensorlet.core.registry import op
from tensorlet.core.shapes import unknown_shape
from tensorlet.ops.checks import scalar_int
from tensorlet.ops.control import functional
from tensorlet.ops.rules import like_input, unknown

op("XlaWhile", shape=unknown)(functional.while_)


@op("XlaSetBound", shape=like_input)
def bounded(xp: Arrays, x: Array, bound: Array) -> Array:
    return x


@op("XlaSetDynamicDimensionSize", shape=lambda c: unknown_shape(c.shapes[0].rank))
def shortened(xp: Arrays, x: Array, dim_index: Array, size: Array) -> Array:
    axis, extent = normal_axis(scalar_int(xp, dim_index, "dim_index"), x.ndim), scalar_int(xp, size, "size")
    if not 0 <= extent <= x.shape[axis]:
        raise invalid(f"axis {axis} of shape {list(x.shape)} cannot have {extent} element(s)")
    return xp.narrow(x, axis, 0, extent)
