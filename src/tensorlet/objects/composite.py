"""The specs of sparse and ragged tensors, and of `IndexedSlices`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.base import errors, pickles
from tensorlet.core import dtypes
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import TypeSpec, register
from tensorlet.objects.ragged import RaggedTensor
from tensorlet.objects.sparse import SparseTensor


@register("tf.SparseTensorSpec")
@pickles.stable
class SparseTensorSpec(TypeSpec):
    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape, self.dtype = as_shape(shape), as_dtype(dtype)

    @classmethod
    def from_value(cls, value: Any) -> SparseTensorSpec:
        return cls(value.shape, value.dtype)

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        rank = self.shape.rank
        return [
            TensorSpec([None, rank], dtypes.int64),
            TensorSpec([None], self.dtype),
            TensorSpec([rank], dtypes.int64),
        ]

    def _to_components(self, value: SparseTensor) -> list[Tensor]:
        return value._components()

    def _from_components(self, components: Sequence[Tensor]) -> SparseTensor:
        value = SparseTensor(*components)
        value._declared = self.shape
        return value

    def _batch(self, batch_size: int | None) -> SparseTensorSpec:
        return SparseTensorSpec(TensorShape([batch_size]) + self.shape, self.dtype)

    def _unbatch(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape.with_rank_at_least(1)[1:], self.dtype)


@register("tf.RaggedTensorSpec")
@pickles.stable
class RaggedTensorSpec(TypeSpec):
    """With a `ragged_rank` of 0 it describes a dense tensor, such as a row of a ragged matrix."""

    flat_values_spec = None

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: None = None,
    ) -> None:
        if flat_values_spec is not None:
            raise errors.UnimplementedError(None, None, "Tensorlet does not implement a flat_values_spec")
        self.shape, self.dtype, self.row_splits_dtype = as_shape(shape), as_dtype(dtype), as_dtype(row_splits_dtype)
        self.ragged_rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        if not 0 <= self.ragged_rank < (self.shape.rank or 64):
            raise ValueError(f"ragged_rank {self.ragged_rank} does not fit the shape {self.shape}")

    @classmethod
    def from_value(cls, value: Any) -> RaggedTensorSpec:
        return cls(value.shape, value.dtype, value.ragged_rank, value.row_splits.dtype)

    @property
    def value_type(self) -> type:
        return RaggedTensor if self.ragged_rank else Tensor

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        if not self.ragged_rank and isinstance(spec_or_value, Tensor | TensorSpec):
            return TensorSpec(self.shape, self.dtype).is_compatible_with(spec_or_value)
        return super().is_compatible_with(spec_or_value)

    @property
    def _component_specs(self) -> list[TensorSpec]:
        if not self.ragged_rank:
            return [TensorSpec(self.shape, self.dtype)]
        values = TensorSpec([None] + self.shape[self.ragged_rank + 1 :], self.dtype)  # noqa: RUF005
        return [values, *[TensorSpec([None], self.row_splits_dtype)] * self.ragged_rank]

    def _to_components(self, value: Any) -> list[Tensor]:
        return value._components() if isinstance(value, RaggedTensor) else [value]

    def _from_components(self, components: Sequence[Tensor]) -> Any:
        values: Any = components[0]
        for axis in range(len(components) - 1, 0, -1):
            values = RaggedTensor(values, components[axis], self.shape[axis])
        return values

    def _batch(self, batch_size: int | None) -> RaggedTensorSpec:
        shape = TensorShape([batch_size]) + self.shape
        return RaggedTensorSpec(shape, self.dtype, self.ragged_rank + 1, self.row_splits_dtype)

    def _unbatch(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self.shape[1:], self.dtype, self.ragged_rank - 1, self.row_splits_dtype)


@register("tf.IndexedSlicesSpec")
class IndexedSlicesSpec(TypeSpec):
    value_type = IndexedSlices

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        shape, count = as_shape(shape), as_shape(indices_shape).with_rank(1)
        extents = [] if dense_shape_dtype is None else [TensorSpec([shape.rank], dense_shape_dtype)]
        self.parts = TensorSpec(count + shape[1:], dtype), TensorSpec(count, indices_dtype), *extents

    @classmethod
    def from_value(cls, value: IndexedSlices) -> IndexedSlicesSpec:
        shape = TensorShape([None]) + value.values.shape[1:]
        return cls(shape, value.dtype, value.indices.dtype, getattr(value.dense_shape, "dtype", None))

    def _serialize(self) -> tuple[Any, ...]:
        values, indices, *extents = self.parts
        shape = TensorShape([None]) + values.shape[1:]
        return shape, values.dtype, indices.dtype, extents[0].dtype if extents else None, indices.shape

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return list(self.parts)

    def _to_components(self, value: IndexedSlices) -> list[Tensor]:
        return value._components()

    def _from_components(self, components: Sequence[Tensor]) -> IndexedSlices:
        return IndexedSlices(*components)


for _spec in (SparseTensorSpec, RaggedTensorSpec, IndexedSlicesSpec):
    _class: Any = RaggedTensor if _spec is RaggedTensorSpec else _spec.value_type
    _class._type_spec = property(_spec.from_value)
