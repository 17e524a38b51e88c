"""`tf.experimental.RowPartition` and `DynamicRaggedShape`: the rows of ragged tensors, without their values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.operators import Operators
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor, columns, count_rows, ensure, levels, ragged_or_dense, splits_dtype
from tensorlet.objects.values import convert_to_tensor


def _integers(value: Any, dtype: Any, hint: Any, rank: int = 1) -> Tensor:
    hint = None if isinstance(value, Operators) else getattr(value, "dtype", hint or dtypes.int64)
    tensor = convert_to_tensor(value, dtype, hint)
    if tensor.dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"Rows are described in int32 or int64, not {tensor.dtype.name}.")
    tensor.shape.assert_has_rank(rank)
    return tensor


def _nothing(count: Any) -> Tensor:
    """That many values, which take no memory."""
    return ops.Fill(as_tensor([ops.Maximum(count, 0), 0]), False)


def _last(limits: Tensor) -> Tensor:
    return ops.Sum(limits[-1:], 0)


def _static(value: Tensor | None) -> int | None:
    known = None if value is None else static_value(value)
    return None if known is None else int(known)


class RowPartition:
    """A way to divide a sequence into rows: a ragged axis without its values."""

    def __init__(self, rows: RaggedTensor) -> None:
        if not isinstance(rows, RaggedTensor):
            raise ValueError("Make a RowPartition with `from_row_splits` or the like.")
        self._rows = rows

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows that start and end at `row_splits`."""
        splits = _integers(row_splits, dtype, dtype_hint)
        return cls(RaggedTensor.from_row_splits(_nothing(_last(splits)), splits, validate=validate))

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows of the given lengths."""
        lengths = _integers(row_lengths, dtype, dtype_hint)
        return cls(RaggedTensor.from_row_lengths(_nothing(ops.Sum(lengths, 0)), lengths, validate=validate))

    @classmethod
    def from_row_limits(
        cls, row_limits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows that end at `row_limits`."""
        limits = _integers(row_limits, dtype, dtype_hint)
        return cls(RaggedTensor.from_row_limits(_nothing(_last(limits)), limits, validate=validate))

    @classmethod
    def from_row_starts(
        cls, row_starts: Any, nvals: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows that start at `row_starts`, of which the last ends at `nvals`."""
        starts = _integers(row_starts, dtype, dtype_hint)
        return cls(RaggedTensor.from_row_starts(_nothing(nvals), starts, validate=validate))

    @classmethod
    def from_value_rowids(
        cls, value_rowids: Any, nrows: Any = None, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows that hold the values with each of the sorted `value_rowids`."""
        ids = _integers(value_rowids, dtype, dtype_hint)
        return cls(RaggedTensor.from_value_rowids(_nothing(ops.Size(ids)), ids, nrows, validate=validate))

    @classmethod
    def from_uniform_row_length(
        cls,
        uniform_row_length: Any,
        nvals: Any = None,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Rows of one length, given the number of values or of rows."""
        if nvals is None and nrows is None:
            raise ValueError("Give `nvals` or `nrows`.")
        given = [x.dtype for x in (nvals, nrows) if isinstance(x, Operators)]
        length = _integers(uniform_row_length, dtype, next(iter(given), dtype_hint), 0)
        values = _nothing(length * cast(as_tensor(nrows), length.dtype) if nvals is None else nvals)
        return cls(RaggedTensor.from_uniform_row_length(values, length, nrows, validate))

    @property
    def dtype(self) -> DType:
        return self._rows.row_splits.dtype

    @property
    def static_nrows(self) -> int | None:
        return self._rows.shape[0]

    @property
    def static_nvals(self) -> int | None:
        return self._rows.values.shape[0]

    @property
    def static_uniform_row_length(self) -> int | None:
        return self._rows.shape[1]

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

    def uniform_row_length(self) -> Tensor | None:
        return self._rows.uniform_row_length

    def is_uniform(self) -> bool:
        return self.uniform_row_length() is not None

    def with_dtype(self, dtype: Any) -> RowPartition:
        return RowPartition(self._rows.with_row_splits_dtype(dtype))

    def __repr__(self) -> str:
        if self.is_uniform():
            return f"tf.RowPartition(nrows={self.nrows()}, uniform_row_length={self.uniform_row_length()})"
        return f"tf.RowPartition(row_splits={self.row_splits()})"


class DynamicRaggedShape:
    """What `tf.shape` gives for a ragged tensor: its row partitions, outermost first, and its flat values' shape."""

    def __init__(
        self,
        row_partitions: Sequence[RowPartition],
        inner_shape: Any,
        dtype: Any = None,
        validate: bool = False,
        static_inner_shape: Any = None,
    ) -> None:
        if not all(isinstance(rows, RowPartition) for rows in row_partitions):
            raise TypeError(f"`row_partitions` must be a list of RowPartitions, not {row_partitions!r}.")
        given = {x.dtype for x in (*row_partitions, inner_shape) if isinstance(x, RowPartition | Operators)}
        self.dtype = as_dtype(dtype or (given.pop() if len(given) == 1 else dtypes.int64))
        self.row_partitions = tuple(rows.with_dtype(self.dtype) for rows in row_partitions)
        self.inner_shape = cast(_integers(inner_shape, None, self.dtype), self.dtype)
        counts = [*(rows.nrows() for rows in self.row_partitions[1:]), self.inner_shape[:1]]
        for rows, count in zip(self.row_partitions, counts):
            if validate or static_value(count) is not None:
                fits = ops.Equal(rows.nvals(), count)
                self.inner_shape = ensure(self.inner_shape, fits, "Each level needs a row for each value of the last")

    @classmethod
    def from_lengths(
        cls, lengths: Sequence[Any], num_row_partitions: int | None = None, dtype: Any = dtypes.int64
    ) -> DynamicRaggedShape:
        """From an int for each uniform axis, and a tuple of the rows' lengths for each ragged one."""
        if not isinstance(lengths, list) or not all(isinstance(length, int | tuple) for length in lengths):
            raise ValueError(f"`lengths` must be a list of ints and tuples of ints, not {lengths!r}.")
        ragged = max((axis for axis, length in enumerate(lengths) if isinstance(length, tuple)), default=0)
        depth = ragged if num_row_partitions is None else num_row_partitions
        if not isinstance(depth, int) or not ragged <= depth < max(len(lengths), 1):
            raise ValueError(f"The lengths {lengths} cannot have {depth!r} row partitions.")
        if not lengths:
            return cls([], [], dtype)
        count, partitions = lengths[0], []
        if isinstance(count, tuple):
            return cls.from_lengths([len(count), *lengths], num_row_partitions, dtype)
        for length in lengths[1 : depth + 1]:
            if isinstance(length, int):
                partitions.append(RowPartition.from_uniform_row_length(length, nrows=count))
            elif len(length) == count:
                partitions.append(RowPartition.from_row_lengths(length))
            else:
                raise ValueError(f"Expected the lengths of {count} rows, not {length}.")
            count = count * length if isinstance(length, int) else sum(length)
        return cls(partitions, [count, *lengths[depth + 1 :]], dtype)

    @classmethod
    def from_row_partitions(cls, row_partitions: Sequence[RowPartition], dtype: Any = None) -> DynamicRaggedShape:
        """The shape whose flat values are a vector."""
        if not row_partitions:
            raise ValueError("`row_partitions` must not be empty.")
        return cls(row_partitions, row_partitions[-1].nvals()[None], dtype)

    @classmethod
    def from_tensor(cls, t: Any, dtype: Any = None) -> DynamicRaggedShape:
        """The shape of a ragged or dense tensor."""
        x = ragged_or_dense(t)
        partitions = [RowPartition(level.with_values(_nothing(count_rows(level.values)))) for level in levels(x)]
        return cls(partitions, ops.Shape(getattr(x, "flat_values", x), out_type=splits_dtype(x)), dtype)

    @property
    def num_row_partitions(self) -> int:
        return len(self.row_partitions)

    @property
    def inner_rank(self) -> int | None:
        return self.inner_shape.shape[0]

    @property
    def rank(self) -> int | None:
        return None if self.inner_rank is None else self.inner_rank + self.num_row_partitions

    def with_dtype(self, dtype: Any) -> DynamicRaggedShape:
        return DynamicRaggedShape(self.row_partitions, self.inner_shape, dtype)

    def is_uniform(self, axis: int) -> bool:
        """Whether all slices along the axis are known to have one length."""
        if not isinstance(axis, int):
            raise TypeError(f"`axis` must be an int, not {axis!r}.")
        if axis < 0 or (self.rank is not None and axis >= self.rank):
            raise IndexError(f"Axis {axis} is out of range for a shape of rank {self.rank}.")
        return not 0 < axis <= self.num_row_partitions or self.row_partitions[axis - 1].is_uniform()

    def static_lengths(self, ragged_lengths: bool = True) -> list[Any]:
        """What `from_lengths` takes, with None for what is not known, and `...` for axes of unknown number."""
        found: list[Any] = []
        for axis in range(self.num_row_partitions + 1 if self.rank is None else self.rank):
            if self.is_uniform(axis):
                found.append(_static(self[axis]))
            else:
                lengths = static_value(self.row_partitions[axis - 1].row_lengths()) if ragged_lengths else None
                found.append(None if lengths is None else tuple(lengths.tolist()))
        return found if self.rank is not None else [*found, ...] if self.row_partitions else [...]

    def __getitem__(self, index: int | slice) -> Any:
        """The length of a uniform axis, or the shape made of some axes."""
        if isinstance(index, slice):
            return self._axes(index)
        if not isinstance(index, int):
            raise TypeError(f"The shape of a ragged tensor is indexed by an integer or a slice, not {index!r}.")
        if index < 0 and self.rank is None:
            raise ValueError("A negative index needs a shape whose rank is known.")
        axis = index + (self.rank or 0) if index < 0 else index
        if not self.is_uniform(axis):
            raise ValueError(f"Index {axis} is not uniform")
        if axis > self.num_row_partitions or not self.row_partitions:
            return self.inner_shape[axis - self.num_row_partitions]
        return self.row_partitions[axis - 1].uniform_row_length() if axis else self.row_partitions[0].nrows()

    def _axes(self, key: slice) -> DynamicRaggedShape:
        if key.step not in (None, 1):
            raise IndexError("A shape cannot be sliced with a step.")
        if self.rank is None and min(key.start or 0, key.stop or 0) < 0:
            raise ValueError("A negative index needs a shape whose rank is known.")
        start, stop, _ = key.indices(64 if self.rank is None else self.rank)
        depth = self.num_row_partitions
        if start >= stop or not depth:
            return DynamicRaggedShape([], self.inner_shape[start:stop], self.dtype)
        if start or stop == 1:
            outer = [self[axis] for axis in range(start, min(stop, depth + 1))]
            inner = self.inner_shape[max(start - depth, 1) : max(stop - depth, 0)]
            return DynamicRaggedShape([], ops.ConcatV2([as_tensor(outer, self.dtype), inner], 0))
        if stop <= depth:
            return DynamicRaggedShape.from_row_partitions(self.row_partitions[: stop - 1])
        return DynamicRaggedShape(self.row_partitions, self.inner_shape[: stop - depth])

    def __repr__(self) -> str:
        return f"<DynamicRaggedShape lengths={self.static_lengths()} num_row_partitions={self.num_row_partitions}>"


def in_rows(shape: DynamicRaggedShape, flat_values: Any) -> Any:
    """The tensor of a shape, from values of its `inner_shape`."""
    return reduce(lambda values, rows: rows._rows.with_values(values), shape.row_partitions[::-1], flat_values)


def blank(shape: Any) -> Any:
    """A tensor of a ragged or dense shape, whose values do not matter."""
    if isinstance(shape, DynamicRaggedShape):
        return in_rows(shape, ops.Fill(shape.inner_shape, False))
    return ops.Fill(shape, False)
