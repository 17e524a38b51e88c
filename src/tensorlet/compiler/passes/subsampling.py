"""Rules that compute only the part of a tensor that is used, as when a strided convolution skips most of its input."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.compiler.ir.extents import Extent, is_static, nominal_size, same
from tensorlet.compiler.ir.values import POINTWISE, Value, constant
from tensorlet.compiler.passes.rewrites import Match, rule
from tensorlet.core.arrays import Array

_MAX_DEPTH = 24


@rule("conv")
def stride_before_pointwise_convolution(m: Match) -> Array | None:
    (x, filters), strides = m.arrays, m.value.params["strides"]
    if all(same(n, 1) for n in strides) or not all(same(n, 1) for n in filters.shape[:-2]) or not is_static(*strides):
        return None
    used = m.xp.slice(x, [0] * x.ndim, (*m.value.shape[:-1], x.shape[-1]), (1, *strides, 1))
    return m.xp.conv(used, filters, [1] * len(strides), [1] * len(strides))


@rule("slice")
def slice_before_computing(m: Match) -> Array | None:
    (source,), params = m.value.operands, m.value.params
    if not _can_pass(m, source, m.value.shape, params["steps"]):
        return None
    if 4 * nominal_size(m.value.shape) > 3 * nominal_size(source.shape):
        return None
    return _part(m, source, params["starts"], m.value.shape, params["steps"], 0)


def _can_pass(m: Match, value: Value, sizes: Sequence[Extent], steps: Sequence[int]) -> bool:
    if m.uses.get(value) != 1 or value.scope is not m.value.scope or min(steps, default=0) < 1:
        return False
    if value.primitive in POINTWISE:
        return True
    all_channels = same(sizes[-1], value.shape[-1])
    return all_channels and (
        value.primitive == "conv" or (value.primitive == "dot" and len(value.operands[1].shape) == 2)
    )


def _part(
    m: Match, value: Value, starts: Sequence[Extent], sizes: Sequence[Extent], steps: Sequence[int], depth: int
) -> Array:
    """A slice of `value`, computed from slices of its operands wherever nothing else needs the whole."""
    xp = m.xp
    if (array := constant(value)) is not None:
        ranges = [(0, 1, 1) if extent == 1 else axis for extent, axis in zip(array.shape, zip(starts, sizes, steps))]
        return xp.broadcast(xp.slice(array, *zip(*ranges)), sizes)
    if depth > _MAX_DEPTH or not _can_pass(m, value, sizes, steps):
        return xp.slice(xp.wrap(value), starts, sizes, steps)
    if value.primitive in POINTWISE:
        operands = [_part(m, operand, starts, sizes, steps, depth + 1) for operand in value.operands]
        return xp.apply(value.primitive, operands, tuple(sizes), value.dtype)
    x, weights = value.operands
    if value.primitive == "dot":
        return xp.dot(_part(m, x, starts, (*sizes[:-1], x.shape[-1]), steps, depth + 1), xp.wrap(weights))
    strides = [stride * step for stride, step in zip(value.params["strides"], steps[1:])]
    firsts = [stride * start for stride, start in zip(value.params["strides"], starts[1:])]
    dilations = value.params["dilations"]
    spans = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(sizes[1:], strides, weights.shape, dilations)]
    used = _part(
        m, x, (starts[0], *firsts, 0), (sizes[0], *spans, x.shape[-1]), (steps[0], *[1] * (len(sizes) - 1)), depth + 1
    )
    return xp.conv(used, xp.wrap(weights), strides, dilations)
