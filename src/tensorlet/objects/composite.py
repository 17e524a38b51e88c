"""Sparse and ragged tensors: values made of several dense tensors, and their specs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects.values import convert_to_tensor


class SparseTensor:
    """The `values` at `indices` of a tensor of shape `dense_shape`."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices = convert_to_tensor(indices, dtypes.int64)
        self.values = convert_to_tensor(values)
        self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64)
        if (
            self.values.ndim != 1
            or self.dense_shape.ndim != 1
            or self.indices.shape != self.values.shape + self.dense_shape.shape
        ):
            shapes = ", ".join(str(part.shape) for part in self._components())
            raise ValueError(f"A SparseTensor's parts must have shapes (n, rank), (n,) and (rank,), not {shapes}")

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.dense_shape._value.tolist())

    def _components(self) -> list[Tensor]:
        return [self.indices, self.values, self.dense_shape]

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"


class RaggedTensor:
    """Rows of differing lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`. Made by `from_row_splits`."""

    def __init__(self, values: Tensor | RaggedTensor, row_splits: Tensor) -> None:
        self.values, self.row_splits = values, row_splits

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        values = values if isinstance(values, RaggedTensor) else convert_to_tensor(values)
        narrow = getattr(row_splits, "dtype", None) is not None and as_dtype(row_splits.dtype) is dtypes.int32
        row_splits = convert_to_tensor(row_splits, dtypes.int32 if narrow else dtypes.int64)
        splits = row_splits._value
        if validate and (
            splits.ndim != 1
            or not splits.size
            or splits[0]
            or (np.diff(splits) < 0).any()
            or [splits[-1]] != values.shape[:1]
        ):
            raise ValueError(f"row_splits must be a vector that rises from 0 to the number of values, not {splits}")
        return cls(values, row_splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        lengths = convert_to_tensor(row_lengths, dtype_hint=getattr(row_lengths, "dtype", dtypes.int64))._value
        return cls.from_row_splits(values, np.insert(lengths, 0, 0).cumsum(dtype=lengths.dtype), validate=validate)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        result = convert_to_tensor(flat_values)
        for row_splits in reversed(nested_row_splits):
            result = cls.from_row_splits(result, row_splits, validate=validate)  # type: ignore[assignment]
        return result

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        return [len(self.row_splits) - 1, None] + self.values.shape[1:]  # noqa: RUF005

    @property
    def flat_values(self) -> Tensor:
        return self.values.flat_values if isinstance(self.values, RaggedTensor) else self.values

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return (self.row_splits, *(self.values.nested_row_splits if isinstance(self.values, RaggedTensor) else ()))

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    def row_lengths(self) -> Tensor:
        return Tensor(np.diff(self.row_splits._value), self.row_splits.dtype)

    def to_list(self) -> list[Any]:
        values = self.values.to_list() if isinstance(self.values, RaggedTensor) else self.values._value.tolist()
        return [values[start:stop] for start, stop in pairwise(self.row_splits._value.tolist())]

    def numpy(self) -> np.ndarray:
        """A dense array if all rows are equally long, and otherwise an object array of rows."""
        values, splits = self.values.numpy(), self.row_splits._value
        lengths = np.diff(splits)
        if (lengths == lengths[:1]).all():
            return values.reshape(len(lengths), lengths[0] if len(lengths) else 0, *values.shape[1:])
        rows = np.empty(len(lengths), object)
        for index, (start, stop) in enumerate(pairwise(splits)):
            rows[index] = values[start:stop]
        return rows

    def _components(self) -> list[Tensor]:
        return [self.flat_values, *self.nested_row_splits]

    def __repr__(self) -> str:
        return f"<tf.RaggedTensor {self.to_list()}>"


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
        return SparseTensor(*components)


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
