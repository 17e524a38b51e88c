"""Fractional pools, whose cells are cut at random, with their backward kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors, limits
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import relay, shape_vector
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.nn.pooling import add_at
from tensorlet.ops.random import philox
from tensorlet.ops.rules import dims, like


def _pooled_size(space: Sequence[Any], ratios: Sequence[float]) -> list[Any]:
    if len(ratios) != 4 or not all(ratio >= 1 for ratio in ratios):
        raise invalid(f"pooling_ratio must be 4 values of at least 1, got {list(ratios)}")
    if ratios[0] != 1 or ratios[3] != 1:
        raise errors.UnimplementedError(None, None, "cannot pool over the batch or the channels")
    sizes = [None if n is None else int(np.float32(n) / np.float32(ratio)) for n, ratio in zip(space, ratios[1:])]
    if 0 in sizes:
        raise invalid(f"pooling_ratio {list(ratios)} is larger than an input of size {list(space)}")
    return sizes


def _cuts(source: philox.StreamPlace, extent: int, cells: int, pseudo_random: bool) -> np.ndarray:
    """Where each cell starts, and the last ends. Cells differ in size by at most one."""
    least, larger = divmod(extent, cells)
    if pseudo_random:
        ratio = extent / cells
        shift = source.reserve(1).draw(NUMPY, philox.uniform, 1, philox.FLOAT64)[0]
        shift *= min((least + 2) / ratio - 1, (extent + 1 - least) / ratio - (cells - 1))
        return np.array([0, *(math.ceil(ratio * (cell + shift)) - 1 for cell in range(1, cells)), extent])
    sizes = [least + (cell < larger) for cell in range(cells)]
    words = source.reserve((cells + 3) // 4).draw(NUMPY, philox.bits, cells - 1, philox.UINT32)
    for cell, word in enumerate(words.tolist()):
        other = cell + word % (cells - cell)
        sizes[cell], sizes[other] = sizes[other], sizes[cell]
    return np.cumsum([0, *sizes])


def _members(extent: int, edges: np.ndarray, overlapping: bool) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis, the indices in each cell, [cells, places], and which of them are not repeats."""
    if edges.ndim != 1 or edges.size < 2 or edges[0] < 0 or edges[-1] > extent or (np.diff(edges) < 1).any():
        raise invalid(f"a pooling sequence must rise from 0 to at most {extent}, got {edges}")
    last = np.minimum(edges[1:, None] - (not overlapping), extent - 1)
    places = edges[:-1, None] + np.arange(np.diff(edges).max() + overlapping)
    return np.minimum(places, last), places <= last


def _cells(shape: Sequence[int], cuts: Sequence[np.ndarray], overlapping: bool) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices in each cell, [batch, rows, columns, channels, places], and which of them are not repeats."""
    members, real = zip(*(_members(extent, edges, overlapping) for extent, edges in zip(shape[1:3], cuts)))
    pixels = members[0][:, None, :, None] * shape[2] + members[1][:, None]
    pixels = (
        pixels.reshape(*pixels.shape[:2], 1, -1) + np.arange(shape[0]).reshape(-1, 1, 1, 1, 1) * shape[1] * shape[2]
    )
    counted = (real[0][:, None, :, None] & real[1][:, None]).reshape(pixels.shape[1:])
    return pixels * shape[3] + np.arange(shape[3])[:, None], counted


def _fractional_shape(c: ShapeContext) -> list[TensorShape]:
    batch, *space, channels = dims(c.shapes[0], 4)
    sizes = _pooled_size(space, c.attrs["pooling_ratio"])
    return [TensorShape([batch, *sizes, channels]), *(TensorShape([size and size + 1]) for size in sizes)]


@host_op("FractionalMaxPool", "FractionalAvgPool", shape=_fractional_shape)
def fractional_pool(
    context: Context,
    x: np.ndarray,
    *,
    op_name: str,
    pooling_ratio: Sequence[float],
    pseudo_random: bool,
    overlapping: bool,
    deterministic: bool,
    seed: int,
    seed2: int,
) -> list[np.ndarray]:
    require_rank(x, 4, "value")
    if (seed or seed2) and not deterministic:
        raise invalid("seed and seed2 must be 0 unless deterministic is set")
    if deterministic and not (seed or seed2):
        seed = int(philox.reserve(context, 0, 0, blocks=0).key[0])
    source, sizes = philox.StreamPlace(seed, seed2), _pooled_size(x.shape[1:3], pooling_ratio)
    cuts = [_cuts(source, extent, cells, pseudo_random) for extent, cells in zip(x.shape[1:3], sizes)]
    is_max, count = op_name == "FractionalMaxPool", 1
    for axis, edges in enumerate(cuts, 1):
        members, real = _members(x.shape[axis], edges, overlapping)
        spread, pooled = (slice(None), *[None] * (3 - axis)), x.take(members[:, 0], axis)
        pooled = pooled.astype(np.int64) if x.dtype.kind == "i" else pooled
        for places, counted in zip(members.T[1:], real.T[1:]):
            if is_max:
                np.fmax(pooled, x.take(places, axis), out=pooled)
            else:
                more = x.take(places, axis)
                more[(*[slice(None)] * axis, ~counted)] = 0
                pooled += more
        x, count = pooled, count * real.sum(1, pooled.dtype)[spread]
    return [x if is_max else x / count if x.dtype.kind == "f" else np.sign(x) * (abs(x) // count), *cuts]


@host_op("FractionalMaxPoolGrad", shape=like(0))
def fractional_max_gradient(
    context: Context, x: np.ndarray, y: np.ndarray, grad: np.ndarray, *cuts: np.ndarray, overlapping: bool
) -> np.ndarray:
    require_rank(x, 4, "orig_input")
    places, _ = _cells(x.shape, cuts, overlapping)
    require_shape(y, places.shape[:4], "orig_output")
    require_shape(grad, y.shape, "out_backprop")
    return add_at(NUMPY, x.shape, np.take_along_axis(places, x.take(places).argmax(-1)[..., None], -1)[..., 0], grad)


@host_op("FractionalAvgPoolGrad", shape=lambda c: TensorShape(dims(c.as_shape(0), 4)))
def fractional_average_gradient(
    context: Context, shape: np.ndarray, grad: np.ndarray, *cuts: np.ndarray, overlapping: bool
) -> np.ndarray:
    require_shape(shape, (4,), "orig_input_tensor_shape")
    limits.check_shape(np.maximum(shape, 1))
    places, counted = _cells(shape.tolist(), cuts, overlapping)
    require_shape(grad, places.shape[:4], "out_backprop")
    return add_at(NUMPY, shape.tolist(), places, np.where(counted, (grad / counted.sum(-1))[..., None], 0))


@gradient("FractionalMaxPool", "FractionalAvgPool")
def _fractional_pool_backward(op: Applied, g: Tensor, *_: None) -> Gradients:
    x, (y, *bounds) = op.inputs[0], op.outputs
    forward = (x, y) if op.type == "FractionalMaxPool" else (shape_vector(x, dtypes.int64),)
    return relay(op, op.type + "Grad", *forward, g, *bounds)
