"""Values made of several dense tensors, sparse and ragged ones, and their specs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorlet.base import pickles
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects.ragged import RaggedTensor
from tensorlet.objects.sparse import SparseTensor


@pickles.stable
@dataclass(init=False, unsafe_hash=True)
class SparseTensorSpec:
    shape: TensorShape
    dtype: DType

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape, self.dtype = as_shape(shape), as_dtype(dtype)

    def _component_specs(self) -> list[TensorSpec]:
        rank = self.shape.rank
        return [
            TensorSpec([None, rank], dtypes.int64),
            TensorSpec([None], self.dtype),
            TensorSpec([rank], dtypes.int64),
        ]

    def _from_components(self, components: Sequence[Tensor]) -> SparseTensor:
        value = SparseTensor(*components)
        value._declared = self.shape
        return value


@pickles.stable
@dataclass(init=False, unsafe_hash=True)
class RaggedTensorSpec:
    shape: TensorShape
    dtype: DType
    ragged_rank: int
    row_splits_dtype: DType

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:
        self.shape, self.dtype, self.row_splits_dtype = as_shape(shape), as_dtype(dtype), as_dtype(row_splits_dtype)
        self.ragged_rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        if not 0 <= self.ragged_rank < (self.shape.rank or 64):
            raise ValueError(f"ragged_rank {self.ragged_rank} does not fit the shape {self.shape}")

    def _component_specs(self) -> list[TensorSpec]:
        values = TensorSpec([None] + self.shape[self.ragged_rank + 1 :], self.dtype)  # noqa: RUF005
        return [values, *[TensorSpec([None], self.row_splits_dtype)] * self.ragged_rank]

    def _from_components(self, components: Sequence[Tensor]) -> Any:
        return RaggedTensor.from_nested_row_splits(components[0], components[1:], validate=False)
