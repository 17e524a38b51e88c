"""`tf.experimental.RowPartition`."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.operators import Operators
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor, columns


def _integers(value: Any, dtype: Any, hint: Any) -> Tensor:
    return as_tensor(
        value, dtype, None if isinstance(value, Operators) else hint or getattr(value, "dtype", dtypes.int64)
    )


def _nothing(count: Tensor) -> Tensor:
    """That many values, which take no memory."""
    return ops.Fill([count, 0], False)


class RowPartition:
    """A way to divide a sequence into rows: a ragged axis without its values."""

    def __init__(self, rows: RaggedTensor) -> None:
        self._rows = rows

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows that start and end at `row_splits`."""
        splits = _integers(row_splits, dtype, dtype_hint)
        return cls(RaggedTensor.from_row_splits(_nothing(splits[-1]), splits, validate=validate))

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows of the given lengths."""
        lengths = _integers(row_lengths, dtype, dtype_hint)
        return cls(RaggedTensor.from_row_lengths(_nothing(ops.Sum(lengths, 0)), lengths, validate=validate))

    @classmethod
    def from_value_rowids(
        cls, value_rowids: Any, nrows: Any = None, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows that hold the values with each of the sorted `value_rowids`."""
        ids = _integers(value_rowids, dtype, dtype_hint)
        return cls(RaggedTensor.from_value_rowids(_nothing(ops.Size(ids)), ids, nrows, validate=validate))

    @property
    def dtype(self) -> DType:
        return self._rows.row_splits.dtype

    def row_splits(self) -> Tensor:
        return self._rows.row_splits

    def row_starts(self) -> Tensor:
        return self._rows.row_starts()

    def row_limits(self) -> Tensor:
        return self._rows.row_limits()

    def row_lengths(self) -> Tensor:
        return self._rows.row_lengths()

    def value_rowids(self) -> Tensor:
        return self._rows.value_rowids()

    def offsets_in_rows(self) -> Tensor:
        return columns(self._rows)

    def nrows(self) -> Tensor:
        return self._rows.nrows()

    def nvals(self) -> Tensor:
        return self._rows.row_splits[-1]
