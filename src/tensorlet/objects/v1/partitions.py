"""Variables that are kept in parts along one axis, and the functions that say how many parts there are to be."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor

Partitioner = Callable[..., list[int]]
"""Takes a variable's `shape` and `dtype`, and gives the number of parts along each axis."""


class PartitionedVariable(Sequence[Any]):
    """The parts, which convert to the whole value. A `Saver` saves them as slices of one tensor."""

    def __init__(self, name: str, shape: TensorShape, dtype: dtypes.DType, parts: Sequence[Any], axis: int) -> None:
        self.name, self.shape, self.dtype, self._parts, self._axis = name, shape, dtype, list(parts), axis

    def get_shape(self) -> TensorShape:
        return self.shape

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: Any) -> Any:
        return self._parts[index]

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return ops.ConcatV2(self._parts, self._axis) if len(self) > 1 else as_tensor(self[0])

    as_tensor = __tf_tensor__

    def _update(self, method: str, value: Any, read_value: bool) -> list[Any]:
        sizes = [part.shape[self._axis] for part in self._parts]
        if not isinstance(value, list | PartitionedVariable):
            value = ops.SplitV(as_tensor(value, self.dtype), sizes, self._axis, num_split=len(sizes))
        return [getattr(part, method)(x, read_value=read_value) for part, x in zip(self._parts, value, strict=True)]

    def assign(self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True) -> list[Any]:
        return self._update("assign", value, read_value)

    def assign_add(self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True) -> list[Any]:
        return self._update("assign_add", value, read_value)

    def assign_sub(self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True) -> list[Any]:
        return self._update("assign_sub", value, read_value)


def cuts(shape: TensorShape, counts: Sequence[int]) -> tuple[int, Iterator[tuple[list[int], list[int]]]]:
    """The axis, and each part's offset and shape. The first parts are the longer ones."""
    extents: list[Any] = shape.as_list()
    axes = [axis for axis, count in enumerate(counts) if count > 1]
    if len(counts) != len(extents) or min(counts, default=0) < 1 or len(axes) > 1:
        raise ValueError(f"A variable of shape {shape} cannot be cut into {counts} parts. It is cut along one axis.")
    axis = axes[0] if axes else 0
    if counts[axis] > extents[axis]:
        raise ValueError(f"A variable of shape {shape} is too small to be cut into {counts} parts.")
    size, longer = divmod(extents[axis], counts[axis])

    def part(n: int) -> tuple[list[int], list[int]]:
        offset = [n * size + min(n, longer) if other == axis else 0 for other in range(len(extents))]
        return offset, [*extents[:axis], size + (n < longer), *extents[axis + 1 :]]

    return axis, map(part, range(counts[axis]))


def _along(axis: int, count: Callable[[Any, int], int], string_bytes: int = 0) -> Partitioner:
    """`count` takes the extent, and the bytes of the whole."""

    def partitioner(shape: TensorShape, dtype: Any = dtypes.float32) -> list[int]:
        shape, dtype = TensorShape(shape), dtypes.as_dtype(dtype)
        if not shape.is_fully_defined() or not axis < len(shape):
            raise ValueError(f"Cannot partition a variable of shape {shape} along axis {axis}.")
        total = math.prod(shape) * (string_bytes if dtype is dtypes.string else dtype.size)  # type: ignore[arg-type]
        return [max(count(shape[axis], total), 1) if other == axis else 1 for other in range(len(shape))]

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return _along(axis, lambda extent, _: min(num_shards, extent))


def variable_axis_size_partitioner(
    max_shard_bytes: int, axis: int = 0, bytes_per_string_element: int = 16, max_shards: int | None = None
) -> Partitioner:
    """Parts of at most so many bytes, as far as `max_shards` and the size of one row allow."""
    if max_shard_bytes < 1 or (max_shards is not None and max_shards < 1):
        raise ValueError(f"max_shard_bytes and max_shards must be positive, not {max_shard_bytes} and {max_shards}.")

    def count(extent: int, total: int) -> int:
        return min(math.ceil(extent / max(max_shard_bytes * extent // max(total, 1), 1)), max_shards or extent)

    return _along(axis, count, bytes_per_string_element)


def min_max_variable_partitioner(
    max_partitions: int = 1, axis: int = 0, min_slice_size: int = 256 << 10, bytes_per_string_element: int = 16
) -> Partitioner:
    """As many parts as there may be of about `min_slice_size` bytes."""

    def count(extent: int, total: int) -> int:
        return min(extent, max_partitions, math.ceil(total / min_slice_size))

    return _along(axis, count, bytes_per_string_element)
