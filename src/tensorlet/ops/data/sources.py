"""Datasets of tensors, numbers and what a function gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.base.cancellation import poll
from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import traced
from tensorlet.core.sizes import larger
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.data.indexed import Indexed, indexed, number, require, tensors
from tensorlet.ops.data.recipes import (
    INFINITE,
    UNKNOWN,
    Element,
    Pull,
    Recipe,
    bound,
    kept,
    listed,
    pull_of,
    recipe,
    stage,
)

_ENDLESS = 2**63 - 1
"""The stop of a range that counts as infinite."""


def row_count(components: Element) -> int:
    if any(x.ndim == 0 or len(x) != len(components[0]) for x in components):
        raise invalid(f"All components must have the same number of rows, got {[list(x.shape) for x in components]}")
    return len(components[0])


def rows(components: Element, types: Sequence[DType]) -> Iterator[Element]:
    """A scalar variant is the object itself, and any other scalar is an array."""
    count = row_count(components)
    columns = [
        map(x.__getitem__, zip(range(count), repeat(...))) if x.ndim == 1 and dtype is not dtypes.variant else iter(x)
        for x, dtype in zip(components, types, strict=True)
    ]
    return zip(*columns)


class SlicedArrays(Recipe):
    """The rows of whole arrays, from which a batch can be cut at once."""

    def __init__(self, whole: Element, types: Sequence[DType]) -> None:
        inner = [item for x, dtype in zip(whole, types) if dtype is dtypes.variant for item in np.ravel(x)]
        super().__init__(lambda: pull_of(rows(whole, types)), row_count(whole), *inner)
        self.whole = whole


@stage("TensorDataset")
def from_tensors(context: Context, components: Element) -> Recipe:
    return listed([kept(context, components)], *components)


@traced("TensorDataset")
def _(xp: Any, components: Element) -> Indexed:
    xp.pack_variants()
    return Indexed(1, lambda index: list(components))


@stage("TensorSliceDataset")
def from_tensor_slices(context: Context, components: Element, *, Toutput_types: Sequence[DType]) -> Recipe:
    return SlicedArrays(kept(context, components), Toutput_types)


@traced("TensorSliceDataset")
def _(xp: Any, components: Element) -> Indexed:
    xp.pack_variants()
    require(all(x.ndim and x.shape[0] == components[0].shape[0] for x in tensors(xp, components)))
    return Indexed(components[0].shape[0], lambda index: [xp.gather(x, index) for x in components], True)


@stage("RangeDataset")
def from_range(context: Context, *bounds: np.ndarray, output_types: Sequence[DType]) -> Recipe:
    first, stop, step = map(scalar_item, bounds, ("start", "stop", "step"))
    if not step:
        raise invalid("step must be a non-zero integer.")
    storage = output_types[0].storage

    def start() -> Pull:
        numbers = iter(range(first, stop, step))

        def pull() -> Element | None:
            poll()
            if (number := next(numbers, None)) is None:
                return None
            value = np.array(number, np.int64)
            return (value if value.dtype is storage else value.astype(storage),)

        return pull

    return Recipe(start, INFINITE if stop == _ENDLESS else min(max(-((first - stop) // step), 0), _ENDLESS))


@traced("RangeDataset")
def _(xp: Any, first: Array, stop: Array, step: Array, *, output_types: Sequence[DType]) -> Indexed:
    xp.pack_variants()
    require(stride := int(number(xp, step)))
    start, end = number(xp, first), number(xp, stop)
    count = larger((end - start + stride - 1) // stride if stride > 0 else (start - end - stride - 1) // -stride, 0)
    return Indexed(count, lambda index: [xp.cast(first + index * step, output_types[0].storage)], True)


@stage("GeneratorDataset", lacks="A pass that is dropped before its end does not call `finalize_func`.")
def generated(
    context: Context, *captured: Element, init_func: Callee, next_func: Callee, finalize_func: Callee
) -> Recipe:
    functions = init_func, next_func, finalize_func
    begin, advance, finish = (bound(f, kept(context, values)) for f, values in zip(functions, captured))

    def start() -> Pull:
        state: Element | None = None
        is_done = False

        def pull() -> Element | None:
            nonlocal state, is_done
            if is_done:
                return None
            if state is None:
                state = begin(())
            try:
                return advance(state)
            except errors.OutOfRangeError:
                is_done = True
            finish(state)
            return None

        return pull

    return Recipe(start, UNKNOWN, *functions)


@stage("ModelDataset", "OptionsDataset", "FinalizeDataset", "OptimizeDataset", "OptimizeDatasetV2")
@stage("MaxIntraOpParallelismDataset", "ExperimentalMaxIntraOpParallelismDataset", "RewriteDataset")
@stage("PrivateThreadPoolDataset", "ExperimentalPrivateThreadPoolDataset", "WrapDatasetVariant", "UnwrapDatasetVariant")
def tuned(context: Context, source: Any, *settings: np.ndarray) -> Recipe:
    return recipe(source)


@traced("ModelDataset", "OptionsDataset", "FinalizeDataset")
def _(xp: Any, source: Any) -> Indexed:
    return indexed(source)
