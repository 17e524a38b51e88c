"""Spells out as sums of products the convolutions and products that the matrix kernel does not suit."""

from __future__ import annotations

from tensorlet.compiler.extents import same
from tensorlet.compiler.rewrites import Match, rule
from tensorlet.core.arrays import Array


@rule("conv")
def spell_out_convolution(m: Match) -> Array | None:
    """Depthwise convolutions, which have no inner product to speak of, and integer ones."""
    xp, (x, filters) = m.xp, m.arrays
    *window, depth, outputs = filters.shape
    groups = x.shape[-1] // depth
    if m.value.dtype.kind == "f" and not (same(depth, 1) and groups > 1):
        return None
    patches = xp.windows(x, window, m.value.params["strides"], m.value.params["dilations"])
    patches = xp.reshape(patches, (*patches.shape[:-1], groups, depth, 1))
    weights = xp.reshape(filters, (*window, depth, groups, outputs // groups))
    products = patches * xp.moveaxis(weights, -3, -2)
    first = x.ndim - 1
    return xp.reshape(xp.reduce("sum", products, [*range(first, first + len(window)), -2]), m.value.shape)


@rule("dot")
def spell_out_product(m: Match) -> Array | None:
    """Integer products, and those with a single column."""
    a, b = m.arrays
    if m.value.dtype.kind == "f" and not same(b.shape[-1], 1):
        return None
    return m.xp.reduce("sum", a[..., None] * b[..., None, :, :], [-2])
