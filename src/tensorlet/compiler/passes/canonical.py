"""Rules for the convolutions, products and sums that their kernels do not suit as they stand."""

from __future__ import annotations

import math

import numpy as np

from tensorlet.compiler.ir.extents import ceil_div, is_static, nominal, nominal_size, same
from tensorlet.compiler.passes.rewrites import Match, rule
from tensorlet.compiler.schedule import winograd
from tensorlet.core.arrays import Array

_FEW_RESULTS, _LONG_REDUCTION = 64, 1 << 15
_FEW_ROWS, _SHORT_ROW = 4, 16


def _has_tiles(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == np.int32


@rule("conv")
def widen_narrow_convolution(m: Match) -> Array | None:
    """With too few output channels to fill a vector, neighbouring positions become further channels."""
    xp, (x, filters), lanes = m.xp, m.arrays, m.machine.lanes(m.value.dtype.itemsize)
    strides, dilations = m.value.params["strides"], m.value.params["dilations"]
    if not isinstance(filters, np.ndarray) or m.value.dtype.kind != "f" or m.value.scope is not xp.top or not strides:
        return None
    *window, taps, depth, outputs = filters.shape
    *outer, length, _ = m.value.shape
    if 2 * outputs > lanes or not same(depth, x.shape[-1]) or dilations[-1] != 1 or not is_static(strides[-1]):
        return None
    together = (2 if taps >= 4 * lanes // outputs * strides[-1] else 1) * lanes // outputs
    span = taps + (together - 1) * strides[-1]
    otherwise = 0.3 if outputs == 1 else 1.3 * outputs / lanes  # the share of useful work to beat
    if nominal(length) < 4 * together or taps / span < otherwise:
        return None
    wide = np.zeros((*window, span, depth, together, outputs), filters.dtype)
    for position in range(together):
        wide[..., position * strides[-1] : position * strides[-1] + taps, :, position, :] = filters
    count = ceil_div(length, together)
    missing = (count - 1) * together * strides[-1] + span - x.shape[-2]
    spare = max(missing, 0) if is_static(missing) else (together - 1) * strides[-1]
    padded = xp.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, spare), (0, 0)])
    result = xp.conv(padded, wide.reshape(*window, span, depth, -1), (*strides[:-1], together * strides[-1]), dilations)
    is_finite = xp.reduce("min", abs(result) < math.inf)  # or the added zeros may have spread a NaN or an infinity
    result = xp.narrow(xp.reshape(result, (*outer, result.shape[-2] * together, outputs)), -2, 0, length)
    return xp.case(xp.cast(is_finite, np.int64), [lambda: [xp.conv(x, filters, strides, dilations)], lambda: [result]])[
        0
    ]


@rule("conv")
def stack_planes_for_winograd(m: Match) -> Array | None:
    """A volume's convolution is that of its planes, with those that a window meets as further channels."""
    xp, (x, filters), strides, dilations = m.xp, m.arrays, m.value.params["strides"], m.value.params["dilations"]
    if len(strides) != 3 or (*strides[1:], *dilations[1:]) != (1,) * 4 or m.value.dtype != np.float32:
        return None
    (taps, *window, channels, outputs), (batch, planes, *plane, _) = filters.shape, m.value.shape
    if not is_static(*filters.shape) or not same((*window, channels), (3, 3, x.shape[-1])):
        return None
    if not winograd.choose(
        m.machine, (batch * planes, *plane), taps * channels, outputs, isinstance(filters, np.ndarray)
    ):
        return None
    met = xp.concat([xp.narrow(x, 1, tap * dilations[0], planes, strides[0]) for tap in range(taps)], 4)
    filters = xp.reshape(xp.transpose(filters, [1, 2, 0, 3, 4]), (3, 3, taps * channels, outputs))
    return xp.reshape(
        xp.conv(xp.reshape(met, (batch * planes, *met.shape[2:])), filters, (1, 1), (1, 1)), m.value.shape
    )


@rule("conv", takes_measured=True)
def spell_out_convolution(m: Match) -> Array | None:
    """Depthwise convolutions, those with a single output, and those of other types become sums of products."""
    xp, (x, filters) = m.xp, m.arrays
    *window, depth, outputs = filters.shape
    groups = x.shape[-1] // depth
    if _has_tiles(m.value.dtype) and not (same(depth, 1) and groups > 1) and not same(outputs, 1):
        return None
    patches = xp.windows(x, window, m.value.params["strides"], m.value.params["dilations"])
    patches = xp.reshape(patches, (*patches.shape[:-1], groups, depth, 1))
    weights = xp.reshape(filters, (*window, depth, groups, outputs // groups))
    products = patches * xp.moveaxis(weights, -3, -2)
    first = x.ndim - 1
    return xp.reshape(xp.reduce("sum", products, [*range(first, first + len(window)), -2]), m.value.shape)


@rule("dot", takes_measured=True)
def spell_out_product(m: Match) -> Array | None:
    """Products with a single column, and those of other types."""
    a, b = m.arrays
    if _has_tiles(m.value.dtype) and not same(b.shape[-1], 1):
        return None
    return m.xp.reduce("sum", a[..., None] * b[..., None, :, :], [-2])


@rule("dot", takes_measured=True)
def sum_along_transposed_rows(m: Match) -> Array | None:
    """For a few rows, as in attention on one new token, transposing the right operand would cost more than the sums."""
    (a, b), right = m.arrays, m.value.operands[1]
    if right.primitive != "transpose" or right.params["order"][-2] != b.ndim - 1 or nominal(a.shape[-1]) < _SHORT_ROW:
        return None
    if nominal_size(m.value.shape[:-1]) > _FEW_ROWS * nominal_size(b.shape[:-2]):
        return None
    return m.xp.reduce("sum", a[..., None, :] * m.xp.moveaxis(b, -1, -2)[..., None, :, :], [-1])


@rule("reduce")
def share_long_reduction(m: Match) -> Array | None:
    """Threads divide a kernel's results, so a few long sums become many partial ones. The shapes alone decide how."""
    (x,), kind, (first, *others) = m.arrays, m.value.params["kind"], m.value.params["axes"] or [0]
    if not is_static(*x.shape) or m.value.size >= _FEW_RESULTS or x.size < _LONG_REDUCTION * m.value.size:
        return None
    parts = max(n for n in range(1, _FEW_RESULTS + 1) if x.shape[first] % n == 0)
    if parts == 1:
        return None
    x = m.xp.reshape(x, (*x.shape[:first], parts, x.shape[first] // parts, *x.shape[first + 1 :]))
    return m.xp.reduce(kind, m.xp.reduce(kind, x, [axis + 1 for axis in (first, *others)]), [first])


@rule("scatter")
def widen_updates_as_they_are_added(m: Match) -> Array | None:
    updates = m.value.operands[2]
    if updates.primitive != "cast" or (updates.operands[0].dtype, updates.dtype) != (np.float32, np.float64):
        return None
    operands = *m.value.operands[:2], updates.operands[0]
    return m.xp.record("scatter", operands, m.value.shape, m.value.dtype, **m.value.params)
