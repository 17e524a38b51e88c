"""The methods of `Dataset` that put elements together into batches and windows, or take them apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects import nest
from tensorlet.objects.autograph.conversion import convert_unless_disabled
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec
from tensorlet.objects.data import padding
from tensorlet.objects.data.dataset_base import (
    UNKNOWN_CARDINALITY,
    DatasetSpec,
    Name,
    as_int64,
    assert_cardinality,
)
from tensorlet.objects.data.elements import ElementLayout

if TYPE_CHECKING:
    from tensorlet.objects.data.datasets import DatasetV2


def _batch_extent(batch_size: Any, drop_remainder: Any) -> int | None:
    size = static_value(batch_size) if static_value(drop_remainder) else None
    return None if size is None or size.ndim or size < 1 else int(size)


def batch(
    self: DatasetV2,
    batch_size: Any,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: Name = None,
) -> DatasetV2:
    size, drops = as_int64(batch_size), as_tensor(drop_remainder, dtypes.bool)
    return self._make("BatchDatasetV2", self._layout.batched(_batch_extent(size, drops)), self, size, drops)


def padded_batch(
    self: DatasetV2,
    batch_size: Any,
    padded_shapes: Any = None,
    padding_values: Any = None,
    drop_remainder: Any = False,
    name: Name = None,
) -> DatasetV2:
    """Batches whose elements are padded to `padded_shapes`, or where those are unknown, to the longest."""
    size, drops = as_int64(batch_size), as_tensor(drop_remainder, dtypes.bool)
    padded, shapes, fills = padding.padding(self._layout, padded_shapes, padding_values)
    layout = padded.batched(_batch_extent(size, drops))
    return self._make("PaddedBatchDatasetV2", layout, self, size, shapes, fills, drops)


def ragged_batch(
    self: DatasetV2,
    batch_size: Any,
    drop_remainder: Any = False,
    row_splits_dtype: Any = dtypes.int64,
    name: Name = None,
) -> DatasetV2:
    """Batches in which the tensors whose shapes are not fully known become ragged."""

    def loosened(spec: Any) -> Any:
        if not isinstance(spec, TensorSpec) or spec.shape.rank is None or spec.shape.is_fully_defined():
            return spec
        rank = max(axis for axis, extent in enumerate(spec.shape) if extent is None)
        return RaggedTensorSpec(spec.shape, spec.dtype, rank, row_splits_dtype)

    def encoded(*element: Any) -> Any:
        leaves = nest.flatten(element)
        for n, spec in enumerate(layout.leaves):
            if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank and isinstance(leaves[n], Tensor):
                leaves[n] = spec.value_type.from_tensor(  # type: ignore[attr-defined]
                    leaves[n], ragged_rank=spec.ragged_rank, row_splits_dtype=row_splits_dtype
                )
        return layout.encode(leaves)

    layout = self._layout.changed(loosened)
    return self._mapped(encoded)._read_as(layout).batch(batch_size, drop_remainder)


def sparse_batch(self: DatasetV2, batch_size: Any, row_shape: Any, name: Name = None) -> DatasetV2:
    """Batches of a dataset's one dense tensor, as sparse tensors whose rows have `row_shape`."""
    if not isinstance(self.element_spec, TensorSpec):
        raise TypeError(f"`sparse_batch` takes elements of one dense tensor, not {self.element_spec}.")
    shape = padding.shape_vector(row_shape)
    spec = SparseTensorSpec(TensorShape([None]) + padding.known_shape(shape), self.element_spec.dtype)
    return self._make("DenseToSparseBatchDataset", ElementLayout(spec), self, as_int64(batch_size), shape)


def bucket_by_sequence_length(
    self: DatasetV2,
    element_length_func: Callable[..., Any],
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
    name: Name = None,
) -> DatasetV2:
    """Padded batches of elements whose lengths lie between the same two boundaries."""
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError("`bucket_batch_sizes` must have one more entry than `bucket_boundaries`.")

    def size_of(bucket: Tensor) -> Tensor:
        return as_int64(list(bucket_batch_sizes))[bucket]

    def batches(bucket: Tensor, window: DatasetV2) -> DatasetV2:
        if no_padding:
            return window.batch(size_of(bucket), drop_remainder)
        shapes = padded_shapes
        if pad_to_bucket_boundary:
            shapes = padding.boundary_shapes(self._layout, shapes, bucket_boundaries, bucket)
        return window.padded_batch(size_of(bucket), shapes, padding_values, drop_remainder)

    bucket_of = padding.bucket_of(convert_unless_disabled(element_length_func), bucket_boundaries)
    return self.group_by_window(bucket_of, batches, window_size_func=size_of)


def _by_rows(dataset: DatasetV2) -> DatasetV2:
    """With flat tensors whose rows stand for the rows of the elements."""
    if dtypes.variant not in dataset._layout.types:
        return dataset
    return dataset._mapped(lambda *element: element, batched=True)


def _row_count(dataset: DatasetV2) -> int | None:
    shapes = [getattr(spec, "shape", TensorShape(None)) for spec in dataset._layout.leaves]
    counts = {shape[0] for shape in shapes if shape.rank} - {None}
    if len(counts) > 1:
        raise ValueError(f"The components have different numbers of rows: {dataset.element_spec}.")
    return counts.pop() if counts else None


def unbatch(self: DatasetV2, name: Name = None) -> DatasetV2:
    """The rows of each element."""
    layout, size = self._layout.unbatched(), _row_count(self)
    rows = self._make("UnbatchDataset", layout, _by_rows(self))
    count = int(self.cardinality()) if size and state.graph is None else UNKNOWN_CARDINALITY
    return assert_cardinality(count * size)(rows) if size and count >= 0 else rows


def rebatch(self: DatasetV2, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> DatasetV2:
    """As `unbatch` and then `batch`, but quicker."""
    rows, before, sizes = self._layout.unbatched(), _row_count(self), as_int64(batch_size)
    known = static_value(sizes)
    size = None if known is None or len(set(known.flat)) != 1 or known.flat[0] < 1 else int(known.flat[0])
    is_even = size and (static_value(drop_remainder) or (before is not None and before % size == 0))
    layout = rows.batched(size if is_even else None)
    return self._make("RebatchDatasetV2", layout, _by_rows(self), sizes, drop_remainder)


def window(
    self: DatasetV2, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False, name: Name = None
) -> DatasetV2:
    """Elements whose components are datasets of up to `size` values. Each starts `shift` after the last."""
    numbers = map(as_int64, (size, size if shift is None else shift, stride))
    layout = self._layout.changed(lambda spec: spec if spec.value_type is type(None) else DatasetSpec(spec))
    return self._make("WindowDataset", layout, self, *numbers, drop_remainder)


def batch_size_of(dataset: DatasetV2) -> int | None:
    """The size of a whole batch, if it is known."""
    size = None if dataset._batch_size is None else static_value(dataset._batch_size)
    return _row_count(dataset) or (None if size is None or size.ndim else int(size))
