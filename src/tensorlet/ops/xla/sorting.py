"""XLA's sorts. All are stable here."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorlet.core.arrays import is_float, normal_axis
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import require_shape, scalar_item
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.rules import like_input
from tensorlet.ops.xla.combining import holds

Less = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes two matrices of positions within rows, and says where the first element must come before the second."""


def _ranked(keys: np.ndarray) -> np.ndarray:
    """Floats as integers in XLA's order, in which -0 is below 0, and a NaN is beyond the infinity of its sign."""
    if not is_float(keys.dtype):
        return keys
    bits = keys.view(f"i{keys.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@host_op("XlaSort", shape=like_input)
def sort(context: Context, keys: np.ndarray) -> np.ndarray:
    return sort_by_keys(context, keys, keys)[0]


@host_op("XlaKeyValueSort", shape=like_input)
def sort_by_keys(context: Context, keys: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    require_shape(values, keys.shape, "values")
    order = np.argsort(_ranked(keys), normal_axis(-1, keys.ndim), kind="stable")
    return [np.take_along_axis(x, order, -1) for x in (keys, values)]


def _is_sorted(less: Less, order: np.ndarray) -> bool:
    first, second = order[:, :-1], order[:, 1:]
    return bool(np.where(first < second, ~less(second, first), less(first, second)).all())


def _merge_sort(less: Less, rows: int, length: int) -> np.ndarray:
    """In each round, every element finds its place in the neighbouring run by bisection, all at the same time."""
    places = np.broadcast_to(np.arange(length), (rows, length))
    order, run = places, 1
    while run < length:
        is_right, base = places // run % 2 == 1, places - places % (2 * run)
        start = np.where(is_right, base, np.minimum(base + run, length))
        low, high = start, np.minimum(start + run, length)
        for _ in range(run.bit_length()):
            middle = (low + high) // 2
            other = np.take_along_axis(order, np.minimum(middle, length - 1), 1)
            follows = less(np.where(is_right, order, other), np.where(is_right, other, order)) != is_right
            low, high = np.where(follows & (low < high), middle + 1, low), np.where(follows, high, middle)
        order = np.take_along_axis(order, np.argsort(base + places % run + low - start, 1, kind="stable"), 1)
        run *= 2
    return order


@host_op("XlaVariadicSort", shape=like_input)
def sort_several(
    context: Context, inputs: list[np.ndarray], dimension: np.ndarray, *, comparator: Callee
) -> list[np.ndarray]:
    """Most comparators put the first input in rising order, so that order is tried first."""
    for x in inputs:
        require_shape(x, inputs[0].shape, "each input")
    axis = normal_axis(scalar_item(dimension, "dimension"), inputs[0].ndim)
    if inputs[0].size == 0:
        return inputs
    shape = np.moveaxis(inputs[0], axis, -1).shape
    tables = [np.moveaxis(x, axis, -1).reshape(-1, shape[-1]) for x in inputs]

    def less(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return holds(NUMPY, comparator, [np.take_along_axis(x, at, 1) for x in tables for at in (first, second)])

    if not _is_sorted(less, order := NUMPY.argsort(tables[0])):
        order = _merge_sort(less, *tables[0].shape)
    return [np.moveaxis(np.take_along_axis(x, order, 1).reshape(shape), -1, axis) for x in tables]
