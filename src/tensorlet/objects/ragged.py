"""`tf.RaggedTensor`. Its parts may be eager or symbolic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.base import errors, pickles
from tensorlet.base.moved import moved_names
from tensorlet.core import arithmetic, dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_indices, as_tensor, static_value
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.indexing import slice_operands
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.core.type_specs import CompositeTensor
from tensorlet.objects.ragged_values import RaggedTensorValue
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.values import checked, convert_to_tensor


class _BadSplits(errors.InvalidArgumentError, ValueError):
    """Callers catch either class."""


def ensure(value: Tensor, condition: Any, message: str, *data: Any) -> Tensor:
    """`value`, if the condition holds everywhere. That is checked now if it can be, and otherwise when a graph runs."""
    holds = as_tensor(condition)
    holds = holds if holds.shape.rank == 0 else ops.All(ops.Reshape(holds, [-1]), 0)
    if (answer := static_value(holds)) is None:
        return checked(value, holds, message, *data)
    if not answer:
        raise _BadSplits(None, None, " ".join([message, *map(format, data)]))
    return value


def equal_vectors(a: Tensor, b: Tensor) -> Any:
    """Whether two vectors of integers have the same length and elements."""
    if a is b:
        return True
    same = ops.Equal(a, cast(b, a.dtype), incompatible_shape_error=False)
    return ops.All(ops.Reshape(same, [-1]), 0) & ops.Equal(ops.Size(a), ops.Size(b))


def _operator(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda self, other: combine(function, self, other), lambda self, other: combine(function, other, self)


def _partition(value: Any, like: Any = None, rank: int = 1) -> Tensor:
    """Row splits, lengths or ids, or a count: int64, unless they or `like` are int32 already."""
    given = getattr(like if like is not None else value, "dtype", None)
    dtype = dtypes.int32 if given is not None and as_dtype(given) is dtypes.int32 else dtypes.int64
    tensor = as_tensor(value, None if isinstance(value, AnyTensor) else dtype)
    if not tensor.dtype.is_integer or tensor.shape.rank not in (rank, None):
        raise _BadSplits(None, None, f"Expected integers of rank {rank} to describe rows, not {tensor!r}")
    return convert_to_tensor(cast(tensor, dtype))


def _rows_like(partition: Any, values: Any) -> Any:
    """What sets the type of a partition: itself if it has one, and else the rows of the values."""
    return partition if isinstance(partition, AnyTensor | np.ndarray) else getattr(values, "row_splits", None)


def is_ragged(x: Any) -> bool:
    """Whether this is a ragged tensor, or the arrays of one."""
    return isinstance(x, RaggedTensor | RaggedTensorValue)


def ragged_or_dense(x: Any, dtype: Any = None) -> Any:
    """Converts to a `RaggedTensor` or a `Tensor`."""
    if isinstance(x, RaggedTensorValue):
        return RaggedTensor(ragged_or_dense(x.values, dtype), convert_to_tensor(x.row_splits))
    return x if isinstance(x, RaggedTensor) else convert_to_tensor(x, dtype)


def as_rows(x: Any, ragged_rank: int = 1, dtype: DType | None = None) -> RaggedTensor:
    """The same values with at least `ragged_rank` ragged axes, whose splits have `dtype` if that is given."""
    if not isinstance(x := ragged_or_dense(x), RaggedTensor):
        return RaggedTensor.from_tensor(x, ragged_rank=ragged_rank, row_splits_dtype=dtype or dtypes.int64)
    x = x if dtype is None else x.with_row_splits_dtype(dtype)
    if x.ragged_rank >= ragged_rank:
        return x
    return x.with_values(as_rows(x.values, ragged_rank - 1, x.row_splits.dtype))


def splits_dtype(*values: Any) -> DType:
    """The type in which the rows of several tensors are described together."""
    found = {x.row_splits.dtype for x in values if isinstance(x, RaggedTensor)}
    return found.pop() if len(found) == 1 else dtypes.int64


def _values(values: Any) -> Any:
    values = ragged_or_dense(values)
    if values.shape.rank == 0:
        raise _BadSplits(None, None, "The values of a ragged tensor cannot be a scalar")
    return values


def _levels(nested: Sequence[Any]) -> Sequence[Any]:
    if isinstance(nested, AnyTensor):
        raise TypeError("Expected a list with an item for each ragged axis, not a tensor.")
    return nested


def count_rows(x: Any, dtype: DType = dtypes.int64) -> Tensor:
    """The first extent of a dense or ragged tensor."""
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else ops.Shape(x, out_type=dtype)[0]


@pickles.stable
class RaggedTensor(CompositeTensor):
    """Rows of differing lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`. Made by `from_row_splits`."""

    _composite = True
    __array_priority__ = 100

    def __init__(self, values: Any, row_splits: Tensor, row_length: int | Tensor | None = None) -> None:
        """`row_length` is that of all rows, if they are known to have one."""
        self.values, self.row_splits, self._row_length = values, row_splits, row_length

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows that start and end at `row_splits`."""
        values = _values(values)
        row_splits = _partition(row_splits, _rows_like(row_splits, values))
        if isinstance(values, RaggedTensor) and values.row_splits.dtype is not row_splits.dtype:
            raise ValueError(f"The rows are described in {row_splits.dtype.name}, unlike those of the values.")
        message = "row_splits must be a vector that rises from 0 to the number of values, not"
        if row_splits.shape[0] == 0:
            raise _BadSplits(None, None, f"{message} []")
        if not validate:
            return cls(values, row_splits)
        splits, count = static_value(row_splits), values.shape[:1]
        if splits is not None and (
            splits[0] or (np.diff(splits) < 0).any() or not count.is_compatible_with(splits[-1:])
        ):
            raise _BadSplits(None, None, f"{message} {splits}")
        if splits is None or not count.is_fully_defined():
            ends = ops.Equal(row_splits[0], 0) & ops.Equal(row_splits[-1], count_rows(values, row_splits.dtype))
            row_splits = checked(row_splits, ends & ops.All(row_splits[:-1] <= row_splits[1:], 0), message, row_splits)
        return cls(values, row_splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows of the given lengths."""
        lengths = _partition(row_lengths, _rows_like(row_lengths, values))
        return cls.from_row_splits(values, ops.Pad(ops.Cumsum(lengths, 0), [[1, 0]]), validate=validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows that end at `row_limits`."""
        limits = _partition(row_limits, _rows_like(row_limits, values))
        return cls.from_row_splits(values, ops.Pad(limits, [[1, 0]]), validate=validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows that start at `row_starts`."""
        values, starts = _values(values), _partition(row_starts, _rows_like(row_starts, values))
        return cls.from_row_splits(
            values, ops.ConcatV2([starts, [count_rows(values, starts.dtype)]], 0), validate=validate
        )

    @classmethod
    def from_value_rowids(
        cls, values: Any, value_rowids: Any, nrows: Any = None, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Puts each value in the row that `value_rowids`, which are sorted, gives for it."""
        ids = _partition(value_rowids, _rows_like(value_rowids, values))
        least = ops.Maximum(ops.Max(ids, 0), -1) + 1
        nrows = least if nrows is None else _partition(nrows, ids, 0)
        if validate:
            nrows = ensure(nrows, nrows >= 0, "nrows must not be negative, but is", nrows)
            ids = ensure(ids, ops.Pad(ids, [[1, 0]])[:-1] <= ids, "value_rowids must rise from 0 or more, not", ids)
            nrows = ensure(nrows, nrows >= least, "nrows must exceed every row's number, but is", nrows)
        return cls.from_row_lengths(values, ops.UnsortedSegmentSum(ops.OnesLike(ids), ids, nrows), validate=validate)

    @classmethod
    def from_uniform_row_length(
        cls, values: Any, uniform_row_length: Any, nrows: Any = None, validate: bool = True, name: str | None = None
    ) -> RaggedTensor:
        """Rows that all have one length."""
        values = _values(values)
        length = _partition(uniform_row_length, getattr(values, "row_splits", None), 0)
        if nrows is None:
            nrows = count_rows(values, length.dtype) // ops.Maximum(length, 1)
        nrows = _partition(nrows, length, 0)
        if validate:
            length = ensure(length, length >= 0, "uniform_row_length must not be negative, but is", length)
        result = cls.from_row_splits(values, ops.Range(0, nrows + 1, 1) * length, validate=validate)
        result._row_length = length if (known := static_value(length)) is None else int(known)
        return result

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        """A ragged axis for each vector of splits, outermost first."""
        result = ragged_or_dense(flat_values)
        for row_splits in reversed(_levels(nested_row_splits)):
            result = cls.from_row_splits(result, row_splits, validate=validate)
        return result

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        """A ragged axis for each vector of lengths, outermost first."""
        splits = [ops.Pad(ops.Cumsum(_partition(lengths), 0), [[1, 0]]) for lengths in _levels(nested_row_lengths)]
        return cls.from_nested_row_splits(flat_values, splits, validate=validate)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Sequence[Any],
        nested_nrows: Sequence[Any] | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """A ragged axis for each vector of row numbers, outermost first."""
        result, levels = ragged_or_dense(flat_values), _levels(nested_value_rowids)
        counts = [None] * len(levels) if nested_nrows is None else _levels(nested_nrows)
        for rows, count in [*zip(levels, counts, strict=True)][::-1]:
            result = cls.from_value_rowids(result, rows, count, validate=validate)
        return result

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> RaggedTensor:
        """The rows of a dense tensor: whole, cut to `lengths`, or without the `padding` at their ends."""
        if lengths is not None and padding is not None:
            raise ValueError("Give `lengths` or `padding`, but not both.")
        if not isinstance(ragged_rank, int):
            raise TypeError(f"`ragged_rank` must be an int, not {ragged_rank!r}.")
        if ragged_rank < 1:
            raise ValueError(f"`ragged_rank` must be 1 or more, not {ragged_rank}.")
        if isinstance(lengths, list | tuple) and lengths and as_tensor(lengths[0]).shape.rank:  # some for each axis
            if ragged_rank not in (1, len(lengths)):
                raise ValueError(f"`ragged_rank` = {ragged_rank} does not match {len(lengths)} levels of `lengths`.")
            rows = cls.from_tensor(tensor, lengths[0], row_splits_dtype=row_splits_dtype)
            if len(lengths) == 1:
                return rows
            return rows.with_values(cls.from_tensor(rows.values, lengths[1:], row_splits_dtype=row_splits_dtype))
        tensor = as_tensor(tensor)
        tensor.shape.with_rank_at_least(ragged_rank + 1)
        sizes = ops.Shape(tensor, out_type=row_splits_dtype)
        count = sizes[:1] * sizes[1:2]
        flat: Any = ops.Reshape(tensor, ops.ConcatV2([count, sizes[2:]], 0))
        splits, length = ops.Range(0, sizes[0] + 1, 1) * sizes[1], tensor.shape[1]
        whole = cls(flat, splits, sizes[1] if length is None else length)
        if ragged_rank > 1:
            return whole.with_values(cls.from_tensor(flat, lengths, padding, ragged_rank - 1, name, row_splits_dtype))
        if padding is not None:
            padding = as_tensor(padding, tensor.dtype)
            if padding.shape.rank is not None and tensor.shape.rank is not None:
                padding.shape.assert_is_compatible_with(tensor.shape[2:])
            kept = ops.Any(ops.NotEqual(tensor, padding), ops.Range(2, ops.Rank(tensor), 1))
            lengths = ops.Max(cast(kept, sizes.dtype) * ops.Range(1, sizes[1] + 1, 1), 1)
        if lengths is None:
            return whole
        starts = whole.row_starts()
        return whole._ranges(starts, starts + ops.Minimum(ops.Maximum(_partition(lengths, sizes), 0), sizes[1]))

    @classmethod
    def from_sparse(cls, st_input: Any, name: str | None = None, row_splits_dtype: Any = dtypes.int64) -> RaggedTensor:
        """The rows of a sparse matrix whose values are packed to the left."""
        st_input = SparseTensor.from_value(st_input)
        st_input.shape.assert_has_rank(2)
        ids = cast(st_input.indices[:, 0], as_dtype(row_splits_dtype))
        result = cls.from_value_rowids(st_input.values, ids, st_input.dense_shape[0], validate=False)
        places = cast(ops.Pack([result.value_rowids(), result._columns()], axis=1), dtypes.int64)
        packed = ops.All(ops.Equal(places, st_input.indices), [0, 1])
        return cls(
            result.values, checked(result.row_splits, packed, "The SparseTensor's values are not packed to the left")
        )

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        splits, length = self.row_splits.shape[0], self._row_length
        return TensorShape([splits and splits - 1, length if isinstance(length, int) else None]) + self.values.shape[1:]

    @property
    def uniform_row_length(self) -> Tensor | None:
        """The length of every row, or None if the rows may differ."""
        return None if self._row_length is None else _partition(self._row_length, self.row_splits, 0)

    @property
    def flat_values(self) -> Tensor:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    def get_shape(self) -> TensorShape:
        return self.shape

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        return ops.Size(self.row_splits, out_type=out_type or self.row_splits.dtype) - 1

    def row_starts(self, name: str | None = None) -> Tensor:
        return self.row_splits[:-1]

    def row_limits(self, name: str | None = None) -> Tensor:
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """The length of each row along `axis`."""
        axis = self._axis(axis)
        if axis <= 1:
            return self.row_limits() - self.row_starts() if axis else self.nrows()
        if isinstance(self.values, RaggedTensor):
            return self.with_values(self.values.row_lengths(axis - 1))
        sizes = ops.Shape(self.values, out_type=self.row_splits.dtype)
        return self.with_values(ops.Fill(sizes[: axis - 1], sizes[axis - 1]))

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(splits[1:] - splits[:-1] for splits in self.nested_row_splits)

    def value_rowids(self, name: str | None = None) -> Tensor:
        """The row of each of the `values`."""
        positions = ops.Range(0, self.row_splits[-1], 1)
        return ops.UpperBound(self.row_splits[None, 1:], positions[None], out_type=self.row_splits.dtype)[0]

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(level.value_rowids() for level in levels(self))

    def _columns(self) -> Tensor:
        """Where each of the `values` is in its row."""
        return ops.Range(0, self.row_splits[-1], 1) - ops.GatherV2(self.row_splits, self.value_rowids(), 0)

    def bounding_shape(self, axis: Any = None, name: str | None = None, out_type: Any = None) -> Tensor:
        """The shape of the smallest dense tensor that holds this one."""
        longest = [
            ops.Maximum(ops.Max(level.row_lengths(), 0), 0) if level._row_length is None else level.uniform_row_length
            for level in levels(self)
        ]
        inner = ops.Shape(self.flat_values, out_type=self.row_splits.dtype)[1:]
        sizes = cast(ops.ConcatV2([[self.nrows(), *longest], inner], 0), as_dtype(out_type or inner.dtype))
        return sizes if axis is None else ops.GatherV2(sizes, axis, 0)

    def with_values(self, new_values: Any) -> RaggedTensor:
        values = _values(new_values)
        if isinstance(values, RaggedTensor) and values.row_splits.dtype is not self.row_splits.dtype:
            values = values.with_row_splits_dtype(self.row_splits.dtype)
        return RaggedTensor(values, self.row_splits, self._row_length)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        return self.with_values(self.values.with_flat_values(new_values) if self.ragged_rank > 1 else new_values)

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        if as_dtype(dtype) not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"Row splits must be int32 or int64, not {as_dtype(dtype).name}.")
        values = self.values.with_row_splits_dtype(dtype) if self.ragged_rank > 1 else self.values
        return RaggedTensor(values, cast(self.row_splits, as_dtype(dtype)), self._row_length)

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """Flattens the axes from `outer_axis` to `inner_axis` into one."""
        return merge(self, self._axis(outer_axis), self._axis(inner_axis))

    def to_tensor(self, default_value: Any = None, name: str | None = None, shape: Any = None) -> Tensor:
        """Pads the rows with `default_value`, and pads or cuts to those extents of `shape` that are not None."""
        if default_value is None:
            default_value = b"" if self.dtype is dtypes.string else np.zeros((), self.dtype.storage)
        if isinstance(shape, list | tuple | TensorShape):
            shape = None if getattr(shape, "rank", 0) is None else [-1 if size is None else size for size in shape]
        if (
            self.shape.rank is not None
            and isinstance(shape, list | None)
            and len(shape or self.shape) == self.shape.rank
        ):
            # Without rows, the op cannot tell how long they would be.
            wanted = zip(shape or [-1] * self.shape.rank, self.shape)
            shape = [own if own is not None and isinstance(size, int) and size < 0 else size for size, own in wanted]
        sizes, splits = cast(as_indices(-1 if shape is None else shape), dtypes.int64), self.nested_row_splits
        dense = ops.RaggedTensorToTensor(
            sizes, self.flat_values, default_value, splits, row_partition_types=["ROW_SPLITS"] * len(splits), name=name
        )
        if type(dense) is not Tensor and isinstance(shape, list):
            dense.set_shape([size if isinstance(size, int) and size >= 0 else None for size in shape])
        return dense

    def to_sparse(self, name: str | None = None) -> Any:
        return SparseTensor(*ops.RaggedTensorToSparse(self.nested_row_splits, self.flat_values, name=name))

    def _is_symbolic(self) -> bool:
        from tensorlet.objects.graphs.symbolic import SymbolicTensor

        return any(isinstance(part, SymbolicTensor) for part in self._components())

    def _arrays(self) -> RaggedTensorValue:
        if self._is_symbolic():
            raise ValueError("A ragged tensor has no value while its graph is built.")
        return RaggedTensorValue(
            self.values._arrays() if self.ragged_rank > 1 else self.values.numpy(), self.row_splits.numpy()
        )

    def to_list(self) -> list[Any]:
        return self._arrays().to_list()

    def numpy(self) -> np.ndarray:
        """A dense array if all rows are equally long, and otherwise an object array of rows."""
        splits, values = self._arrays().row_splits, self.values.numpy()
        lengths = np.diff(splits)
        if (lengths == lengths[:1]).all():
            return values.reshape(len(lengths), lengths[0] if len(lengths) else 0, *values.shape[1:])
        rows = np.empty(len(lengths), object)
        for index, (start, stop) in enumerate(pairwise(splits)):
            rows[index] = values[start:stop]
        return rows

    def __repr__(self) -> str:
        if self._is_symbolic():
            return f"tf.RaggedTensor(values={self.values}, row_splits={self.row_splits})"
        return f"<tf.RaggedTensor {self.to_list()}>"

    def __getitem__(self, key: Any) -> Any:
        return index(self, list(key) if isinstance(key, tuple) else [key])

    def __iter__(self) -> Any:
        return (self[row] for row in range(int(self.nrows())))

    __add__, __radd__ = _operator(arithmetic.add)
    __sub__, __rsub__ = _operator(arithmetic.subtract)
    __mul__, __rmul__ = _operator(arithmetic.multiply)
    __truediv__, __rtruediv__ = _operator(arithmetic.truediv)
    __floordiv__, __rfloordiv__ = _operator(arithmetic.floordiv)
    __mod__, __rmod__ = _operator(arithmetic.mod)
    __pow__, __rpow__ = _operator(arithmetic.power)
    __and__, __rand__ = _operator(arithmetic.and_)
    __or__, __ror__ = _operator(arithmetic.or_)
    __xor__, __rxor__ = _operator(arithmetic.xor)
    __lt__, __gt__ = _operator(arithmetic.less)
    __le__, __ge__ = _operator(arithmetic.less_equal)

    def __eq__(self, other: object) -> Any:
        return _compare(ops.Equal, self, other, False)

    def __ne__(self, other: object) -> Any:
        return _compare(ops.NotEqual, self, other, True)

    def __bool__(self) -> bool:
        raise TypeError("A RaggedTensor cannot be used as a boolean.")

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self) -> RaggedTensor:
        return self._map(arithmetic.negative)

    def __abs__(self) -> RaggedTensor:
        return self._map(arithmetic.absolute)

    def __invert__(self) -> RaggedTensor:
        return self._map(arithmetic.invert)

    def _components(self) -> list[Tensor]:
        return [self.flat_values, *self.nested_row_splits]

    def _axis(self, axis: int) -> int:
        if not isinstance(axis, int | np.integer):
            raise TypeError(f"`axis` must be an int, not {axis!r}.")
        if axis >= 0 and self.shape.rank is None:
            return axis
        rank = len(self.shape)
        if not -rank <= axis < rank:
            raise ValueError(f"`axis` = {axis} is out of range for the shape {self.shape}.")
        return axis % rank

    def _map(self, function: Callable[[Tensor], Any]) -> RaggedTensor:
        return self.with_flat_values(function(self.flat_values))

    def _gather(self, indices: Any) -> Any:
        indices = as_tensor(indices)
        added = len(indices.shape) - 1
        splits, values = ops.RaggedGather(
            self.nested_row_splits, self.flat_values, indices, OUTPUT_RAGGED_RANK=self.ragged_rank + added
        )
        lengths = [*indices.shape[1:], *(level._row_length for level in levels(self))][added < 0 :]
        for row_splits, length in zip(splits[::-1], lengths[::-1]):
            values = RaggedTensor(values, row_splits, length)
        return values

    def _ranges(self, starts: Tensor, limits: Tensor, step: Any = 1) -> RaggedTensor:
        """A row for each range of the `values`."""
        splits, positions = ops.RaggedRange(starts, limits, step, Tsplits=self.row_splits.dtype)
        return RaggedTensor(take(self.values, positions), splits)


# For other packages. `RaggedTensor` itself has only TensorFlow's names.
checked_axis, columns = RaggedTensor._axis, RaggedTensor._columns


def map_values(x: Any, function: Callable[[Tensor], Any]) -> Any:
    """A ragged or sparse tensor like `x`, with other values."""
    return (ragged_or_dense(x) if isinstance(x, RaggedTensorValue) else x)._map(function)


def levels(x: Any) -> list[RaggedTensor]:
    """`x`, its `values`, theirs and so on, for as long as they are ragged."""
    return [x, *levels(x.values)] if isinstance(x, RaggedTensor) else []


def aligned(like: RaggedTensor, x: RaggedTensor) -> Tensor:
    """The flat values of `x`, which must have the rows of `like`."""
    if x.ragged_rank != like.ragged_rank:
        raise ValueError(f"Ragged tensors of the ragged ranks {like.ragged_rank} and {x.ragged_rank} do not match.")
    flat = x.flat_values
    for mine, theirs in zip(like.nested_row_splits, x.nested_row_splits):
        flat = flat if mine is theirs else ensure(flat, equal_vectors(mine, theirs), "The ragged tensors' rows differ")
    return flat


def with_shared_rows(operands: Sequence[RaggedTensor], flat: Any) -> RaggedTensor:
    """`flat` in the rows that all the operands have. An axis is uniform if it is so in any of them."""
    for same in reversed([*zip(*map(levels, operands))]):
        flat = next((x for x in same if x._row_length is not None), same[0]).with_values(flat)
    return flat


def combine(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies an elementwise function of dense tensors to operands that may be ragged, and are broadcast together."""
    rows, flats = broadcast(*operands)
    return reduce(lambda values, level: level.with_values(values), rows[::-1], function(*flats))


def broadcast(*operands: Any) -> tuple[list[RaggedTensor], Sequence[Any]]:
    """The `levels` of the operands' common shape, and for each operand what broadcasts to its flat values."""
    if not any(map(is_ragged, operands)):
        return [], operands
    parts = [ragged_or_dense(x) if is_ragged(x) else x for x in operands]
    first = next(x for x in parts if isinstance(x, RaggedTensor))
    if all(_needs_no_rows(x, first) for x in parts):
        return levels(first), [getattr(x, "flat_values", x) for x in parts]
    ranks = [_rank(x) for x in parts]
    if None in ranks:
        raise ValueError("Operands can be broadcast with a ragged tensor only if their ranks are known.")
    rank, dtype = max(ranks), splits_dtype(*parts)
    depth = max(x.ragged_rank + rank - own for x, own in zip(parts, ranks) if isinstance(x, RaggedTensor))
    outer = [i for i, own in enumerate(ranks) if own >= rank - depth]  # the others broadcast with the flat values
    like = next((x.dtype for x in parts[::-1] if isinstance(x, RaggedTensor | AnyTensor)), None)
    for i in outer:
        x = parts[i] if isinstance(parts[i], RaggedTensor) else _operand(parts[i], like)
        parts[i] = as_rows(reduce(expand_dims, [0] * (rank - ranks[i]), x), depth, dtype)
    rows, flats = _broadcast_levels([parts[i] for i in outer])
    for i, flat in zip(outer, flats):
        parts[i] = flat
    return rows, parts


def _operand(x: Any, like: DType | None) -> Tensor:
    """As among dense operands, NumPy's numbers are cast to the type of the tensor beside them."""
    numbers = isinstance(x, np.ndarray) and x.dtype.kind in "iuf" and like is not None and like.is_numeric
    return as_tensor(x, like if numbers else None, like)


def _rank(x: Any) -> Any:
    return x.shape.rank if isinstance(x, RaggedTensor | Tensor) else as_tensor(x).shape.rank


def _needs_no_rows(x: Any, like: RaggedTensor) -> bool:
    """Whether `x`, or its flat values, can be broadcast with those of `like` as they are."""
    if isinstance(x, RaggedTensor):
        same = [*map(id, x.nested_row_splits)] == [*map(id, like.nested_row_splits)]
        return same and x.shape.rank == like.shape.rank
    rank = _rank(x)
    return rank == 0 or (rank is not None and rank < (like.flat_values.shape.rank or 0))


def _broadcast_levels(parts: list[Any]) -> tuple[list[RaggedTensor], list[Tensor]]:
    """For tensors of one ragged rank: the levels of their common shape, and each one's flat values in that shape.

    It goes inwards, keeping for each tensor which of its rows stand in the common rows. None means all, in order.
    """
    counts, result = [x.nrows() for x in parts], []
    count = _common_length(counts)
    picks = [None if _known_equal(own, count) else ops.Range(0, count, 1) % ops.Maximum(own, 1) for own in counts]
    while isinstance(parts[0], RaggedTensor):
        lengths = [x.row_lengths() if pick is None else take(x.row_lengths(), pick) for x, pick in zip(parts, picks)]
        lead = next((i for i, x in enumerate(parts) if x._row_length is None), None)
        if lead is None:
            length = _common_length([x.uniform_row_length for x in parts])
            level = RaggedTensor.from_uniform_row_length([], length, count, validate=False)
        elif picks[lead] is None:
            level, length = RaggedTensor(None, parts[lead].row_splits), lengths[lead]
        else:
            level, length = RaggedTensor.from_row_lengths([], lengths[lead], validate=False), lengths[lead]
        for i, (x, pick) in enumerate(zip(parts, picks)):
            stretched = x._row_length is not None and ops.Equal(x.uniform_row_length, 1)
            if i != lead:
                fits = ops.Equal(lengths[i], length) | stretched
                level.row_splits = ensure(level.row_splits, fits, "The operands' rows differ in length")
            if pick is not None or (answer := static_value(stretched)) is None or answer:
                starts = x.row_starts() if pick is None else take(x.row_splits, pick)
                picks[i] = take(starts, level.value_rowids()) + ops.SelectV2(stretched, 0, level._columns())
        result.append(level)
        parts, count = [x.values for x in parts], level.row_splits[-1]
    return result, [x if pick is None else take(x, pick) for x, pick in zip(parts, picks)]


def _common_length(lengths: list[Any]) -> Tensor:
    common = lengths[0]
    for length in lengths[1:]:
        if _known_equal(length, as_tensor(1)):
            continue
        fits = ops.Equal(common, length) | ops.Equal(common, 1) | ops.Equal(length, 1)
        common = ops.SelectV2(ops.Equal(common, 1), length, common)
        common = ensure(common, fits, "The operands' extents do not broadcast:", lengths[0], length)
    return common


def _known_equal(a: Tensor, b: Tensor) -> bool:
    return a is b or (static_value(a) is not None and static_value(a) == static_value(b))


def _compare(op: Callable[..., Tensor], x: RaggedTensor, other: Any, otherwise: bool) -> Any:
    """Operands that cannot be broadcast are simply unequal."""
    try:
        return otherwise if other is None else combine(op, x, other)
    except _BadSplits:
        return otherwise


def take(x: Any, indices: Any) -> Any:
    """The rows of a dense or ragged tensor at `indices`."""
    return x._gather(indices) if isinstance(x, RaggedTensor) else ops.GatherV2(x, indices, 0)


def index(x: Any, keys: list[Any]) -> Any:
    """`x[*keys]`."""
    if not keys or not isinstance(x, RaggedTensor):
        return x[tuple(keys)] if keys else x
    if dots := [i for i, key in enumerate(keys) if key is Ellipsis]:
        if len(dots) > 1:
            raise ValueError("An index can have only one ellipsis.")
        if (named := sum(key is not None for key in keys) - 1) > len(x.shape):
            raise IndexError(f"Too many indices for a tensor of shape {x.shape}.")
        return index(x, [*keys[: dots[0]], *[slice(None)] * (len(x.shape) - named), *keys[dots[0] + 1 :]])
    key, rest = keys[0], keys[1:]
    if key is None:
        return expand_dims(index(x, rest), 0)
    if isinstance(key, slice):
        whole = all(part is None for part in (key.start, key.stop, key.step))
        return _index_rows(x if whole else x._gather(ops.Range(0, x.nrows(), 1)[key]), rest)
    if isinstance(key, int) and (rows := x.shape[0]) is not None and not -rows <= key < rows:
        raise IndexError(f"Row {key} is out of range for {rows} rows.")
    return index(x.values[x.row_starts()[key] : x.row_limits()[key]], rest)


def _index_rows(x: RaggedTensor, keys: list[Any]) -> Any:
    if not keys:
        return x
    key = keys[0]
    if key is None:
        return expand_dims(_index_rows(x, keys[1:]), 1)
    if not isinstance(key, slice):
        if x._row_length is None:
            raise ValueError("Cannot index into an inner ragged dimension.")
        place = ops.Range(0, x.uniform_row_length, 1)[key]
        return index(take(x.values, x.row_starts() + place), [slice(None), *keys[1:]])
    if any(part is not None for part in (key.start, key.stop, key.step)):
        slice_operands(key)  # refuses bounds that are not integers
        lengths, uniform = x.row_lengths(), x.uniform_row_length
        step = cast(as_tensor(1 if key.step is None else key.step), lengths.dtype)
        back = cast(step < 0, lengths.dtype)

        def bound(part: Any, default: Tensor) -> Tensor:
            if part is None:
                return x.row_starts() + default
            part = cast(as_tensor(part), lengths.dtype)
            return x.row_starts() + ops.Minimum(
                ops.Maximum(ops.SelectV2(part < 0, part + lengths, part), -back), lengths - back
            )

        x = x._ranges(bound(key.start, back * (lengths - 1)), bound(key.stop, lengths - back * (lengths + 1)), step)
        if uniform is not None:
            length = ops.Size(ops.Range(0, uniform, 1)[key], out_type=uniform.dtype)
            x = RaggedTensor.from_uniform_row_length(x.values, length, x.nrows(), validate=False)
    return x.with_values(index(x.values, [slice(None), *keys[1:]])) if keys[1:] else x


def expand_dims(x: Any, axis: int) -> Any:
    if not is_ragged(x):
        return ops.ExpandDims(x, axis)
    x = ragged_or_dense(x)
    axis = axis + len(x.shape) + 1 if axis < 0 else axis
    if axis < 0 or (x.shape.rank is not None and axis > x.shape.rank):
        raise ValueError(f"`axis` is out of range for a new axis of the shape {x.shape}.")
    if axis > 1:
        return x.with_values(expand_dims(x.values, axis - 1))
    length, rows = (1, x.nrows()) if axis else (x.nrows(), 1)
    return RaggedTensor.from_uniform_row_length(x, length, rows, validate=False)


def merge(x: Any, outer: int, inner: int) -> Any:
    """Flattens the axes from `outer` to `inner`, which are not negative."""
    if outer > inner:
        raise ValueError(f"`outer_axis` = {outer} must not come after `inner_axis` = {inner}.")
    if outer == inner:
        return x
    if not isinstance(x, RaggedTensor):
        sizes = ops.Shape(x)
        return ops.Reshape(
            x, ops.ConcatV2([sizes[:outer], [ops.Prod(sizes[outer : inner + 1], 0)], sizes[inner + 1 :]], 0)
        )
    if outer != 1:
        return x.with_values(merge(x.values, outer - 1, inner - 1)) if outer else merge(x.values, 0, inner - 1)
    rows = as_rows(x.values, 1, x.row_splits.dtype)
    length = (x.shape[1:2] + rows.shape[1:2]).num_elements()
    return merge(RaggedTensor(rows.values, take(rows.row_splits, x.row_splits), length), 1, inner - 1)


__getattr__ = moved_names("tf_functions.row_partition", "DynamicRaggedShape")
