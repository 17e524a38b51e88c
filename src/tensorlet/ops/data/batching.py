"""The stages that join elements into batches and windows, or take batches apart."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from tensorlet.base import errors, limits
from tensorlet.base.cancellation import poll
from tensorlet.core.arrays import INT64, Array, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import traced
from tensorlet.core.sizes import is_measured, larger, smaller
from tensorlet.ops.checks import require_rank, scalar_item
from tensorlet.ops.data.indexed import Indexed, flag, indexed, number, require, stacked, tensors
from tensorlet.ops.data.recipes import UNKNOWN, Element, Pull, Recipe, kept, listed, positive, pull_of, recipe, stage
from tensorlet.ops.data.sources import SlicedArrays, row_count, rows


def _batch_count(count: int, size: int, drops: bool) -> int:
    return count if count < 0 else count // size if drops else -(-count // size)


def _batches(source: Recipe, size: int, drops: bool, join: Callable[[list[Element]], Element]) -> Recipe:
    def start() -> Pull:
        inner = source.start()

        def pull() -> Element | None:
            poll()
            group: list[Any] = list(islice(iter(inner, None), size))
            return join(group) if len(group) >= (size if drops else 1) else None

        return pull

    return Recipe(start, _batch_count(source.count, size, drops), source)


def _stacked(number: int, values: Sequence[Any]) -> np.ndarray:
    first = values[0]
    if not isinstance(first, np.ndarray):  # variants
        return np.fromiter(values, object, len(values))
    if not first.dtype.hasobject:
        with suppress(ValueError):
            return np.array(values, first.dtype)
    for position, value in enumerate(values):
        if value.shape != first.shape:
            raise invalid(
                f"Cannot batch tensors with different shapes in component {number}. First element had shape "
                f"{list(first.shape)} and element {position} had shape {list(value.shape)}."
            )
    return np.stack(values) if first.ndim else np.fromiter(map(np.ndarray.item, values), object, len(values))


@stage("BatchDataset", "BatchDatasetV2", "ParallelBatchDataset")
def batched(context: Context, source: Any, batch_size: np.ndarray, *rest: np.ndarray) -> Recipe:
    """The last of `rest` says whether to drop the remainder."""
    size, drops = positive(batch_size, "Batch size"), bool(rest) and scalar_item(rest[-1], "drop_remainder")
    if isinstance(source, SlicedArrays):
        count = _batch_count(source.count, size, drops)

        def cut(number: int) -> Element:
            return [x[number * size : (number + 1) * size] for x in source.whole]

        return Recipe(lambda: pull_of(map(cut, range(count))), count, source)
    return _batches(recipe(source), size, drops, lambda group: [*map(_stacked, range(len(group[0])), zip(*group))])


def _indexed_batches(xp: Any, source: Indexed, batch_size: Array, drop_remainder: Array, *padding: Any) -> Indexed:
    size, count, drops = (
        number(xp, batch_size, 1),
        source.count,
        drop_remainder is not None and flag(xp, drop_remainder),
    )
    require(source.is_stored or not drops or count % size == 0)
    if not (drops or is_measured(count, size)) and count <= size:
        require(count > 0)
        return Indexed(1, lambda index: stacked(xp, source, xp.zeros((), INT64), count, *padding))

    def at(index: Array) -> list[Array]:
        first = index * xp.extents(size, INT64)
        return stacked(xp, source, first, size if drops else smaller(size, count - xp.one_int(first)), *padding)

    return Indexed(count // size if drops else (count + size - 1) // size, at)


@traced("BatchDataset", "BatchDatasetV2")
def _(xp: Any, source: Any, batch_size: Array, drop_remainder: Array = None) -> Indexed:
    return _indexed_batches(xp, indexed(source), batch_size, drop_remainder)


@traced("PaddedBatchDataset", "PaddedBatchDatasetV2")
def _(
    xp: Any, source: Any, batch_size: Array, shapes: Element, fills: Element, drop_remainder: Array = None
) -> Indexed:
    require(len(shapes) == len(fills) and all(a.ndim == 1 and b.ndim == 0 for a, b in zip(shapes, tensors(xp, fills))))
    return _indexed_batches(xp, indexed(source), batch_size, drop_remainder, [*map(xp.ints, shapes)], fills)


@stage("PaddedBatchDataset", "PaddedBatchDatasetV2")
def padded_batched(
    context: Context, source: Any, batch_size: np.ndarray, shapes: Element, fills: Element, drop_remainder: Any = False
) -> Recipe:
    for shape, fill in zip(shapes, fills, strict=True):
        require_rank(shape, 1, "A padded shape")
        require_rank(fill, 0, "A padding value")
    targets, fills = [shape.tolist() for shape in shapes], kept(context, fills)

    def padded(values: Sequence[Any], wanted: list[int], fill: np.ndarray) -> np.ndarray:
        if any(x.ndim != len(wanted) for x in values):
            raise invalid(f"All elements in a batch must have the rank of the padded shape {wanted}")
        largest = [max(extents) for extents in zip(*(x.shape for x in values))]
        if any(0 <= n < most for n, most in zip(wanted, largest)):
            raise errors.DataLossError(None, None, f"Attempted to pad shape {largest} to the smaller {wanted}")
        limits.check_shape(shape := [len(values), *map(max, wanted, largest)])
        batch = np.full(shape, fill, fill.dtype)
        for row, x in enumerate(values):
            corner: Any = (row, *map(slice, x.shape), ...)
            batch[corner] = x
        return batch

    size = positive(batch_size, "Batch size")
    return _batches(recipe(source), size, bool(drop_remainder), lambda g: [*map(padded, zip(*g), targets, fills)])


@stage("DenseToSparseBatchDataset", "ExperimentalDenseToSparseBatchDataset")
def sparse_batched(context: Context, source: Any, batch_size: np.ndarray, row_shape: np.ndarray) -> Recipe:
    require_rank(row_shape, 1, "row_shape")
    wanted = row_shape.tolist()
    if min(wanted, default=0) < -1:
        raise invalid(f"The extents of row_shape must be -1 or more, got {wanted}")

    def join(group: list[Element]) -> Element:
        values = [x for (x,) in group]
        for x in values:
            if x.ndim != len(wanted) or any(0 <= most < n for most, n in zip(wanted, x.shape)):
                raise errors.DataLossError(None, None, f"An element of shape {list(x.shape)} does not fit {wanted}")
        indices = [np.indices((1, *x.shape), np.int64).reshape(x.ndim + 1, x.size).T for x in values]
        for row, part in enumerate(indices):
            part[:, 0] = row
        shape = np.array([len(values), *map(max, zip(wanted, *(x.shape for x in values)))], np.int64)
        return [np.fromiter((np.concatenate(indices), np.concatenate([x.ravel() for x in values]), shape), object, 3)]

    return _batches(recipe(source), positive(batch_size, "Batch size"), False, join)


@stage(
    "UnbatchDataset", "ExperimentalUnbatchDataset", lacks="Its cardinality is unknown, unless its input's is infinite."
)
def unbatched(context: Context, source: Any, *, output_types: Sequence[DType]) -> Recipe:
    source = recipe(source)

    def start() -> Pull:
        inner = source.start()
        current: Iterator[Element] = iter(())

        def pull() -> Element | None:
            nonlocal current
            while (element := next(current, None)) is None and (batch := inner()) is not None:
                current = rows(batch, output_types)
            return element

        return pull

    return Recipe(start, source.count if source.count < 0 else UNKNOWN, source)


@stage("RebatchDatasetV2")
def rebatched(context: Context, source: Any, batch_sizes: np.ndarray, drop_remainder: np.ndarray) -> Recipe:
    source, sizes, drops = recipe(source), batch_sizes.ravel().tolist(), scalar_item(drop_remainder, "drop_remainder")
    if batch_sizes.ndim > 1 or min(sizes, default=-1) < 0 or not any(sizes):
        raise invalid(f"`batch_sizes` must be a size or a vector of sizes, got {batch_sizes.tolist()}")

    def start() -> Pull:
        inner, turn = source.start(), 0
        left: Element | None = None

        def pull() -> Element | None:
            nonlocal left, turn
            parts: list[Element] = []
            missing = sizes[turn]
            while missing or not parts:
                if left is None or (missing and not len(left[0])):
                    if (left := inner()) is None:
                        break
                    if row_count(left) == 0:
                        continue
                parts.append([x[:missing] for x in left])
                left, missing = [x[missing:] for x in left], missing - len(parts[-1][0])
            if not parts or (missing and drops):
                return None
            turn = (turn + 1) % len(sizes)
            return parts[0] if len(parts) == 1 else [*map(np.concatenate, zip(*parts))]

        return pull

    return Recipe(start, UNKNOWN, source)


@stage("WindowDataset")
def windowed(context: Context, source: Any, *settings: np.ndarray) -> Recipe:
    size, shift, stride = map(positive, settings, ("Window size", "Window shift", "Window stride"))
    source, drops, span = recipe(source), scalar_item(settings[3], "drop_remainder"), (size - 1) * stride + 1

    def start() -> Pull:
        inner = source.start()
        held: deque[Element | errors.OpError] = deque()
        gap = 0

        def pull() -> Element | None:
            """An error takes an element's place, and spoils each window that has it."""
            nonlocal gap
            while len(held) < span:
                try:
                    if (element := inner()) is None:
                        break
                    held.append(element)
                except errors.OpError as error:
                    poll()
                    held.append(error)
                if gap:
                    gap -= 1
                    held.pop()
            if len(held) < (span if drops else 1):
                return None
            window: list[Any] = list(islice(held, 0, None, stride))
            gap = max(shift - len(held), 0)
            for _ in range(shift - gap):
                held.popleft()
            for item in window:
                if isinstance(item, errors.OpError):
                    raise item
            return [listed([*zip(column)]) for column in zip(*window)]

        return pull

    count = source.count
    return Recipe(start, count if count < 0 else _batch_count(max(count - drops * (span - 1), 0), shift, False), source)


@traced("WindowDataset")
def _(xp: Any, source: Any, size: Array, shift: Array, stride: Array, drop_remainder: Array) -> Indexed:
    length, hop, step = (number(xp, x, 1) for x in (size, shift, stride))
    count, drops = indexed(source).count, flag(xp, drop_remainder)
    require(source.is_stored)
    width = len(source.at(xp.zeros((), INT64)))

    def at(index: Array) -> list[Indexed]:
        first = index * shift
        items = length if drops else smaller(length, (count - xp.one_int(first) + step - 1) // step)
        window = source.moved(items, first, stride)
        return [Indexed(items, lambda place, n=n: [window.at(place)[n]], True) for n in range(width)]  # type: ignore[misc]

    return Indexed((larger(count - drops * (length - 1) * step, 0) + hop - 1) // hop, at)
