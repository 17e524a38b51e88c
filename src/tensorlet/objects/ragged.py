"""`tf.RaggedTensor`. Its parts may be eager or symbolic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.base import errors, pickles
from tensorlet.core import arithmetic, dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.core.type_specs import CompositeTensor
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.values import checked, convert_to_tensor


class _BadSplits(errors.InvalidArgumentError, ValueError):
    """Callers catch either class."""


def _operator(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return (
        lambda self, other: self._combine(function, other),
        lambda self, other: self._combine(lambda a, b: function(b, a), other),
    )


def _partition(value: Any, like: Any = None) -> Tensor:
    """Row splits, lengths or ids: int64, unless they or `like` are int32 already."""
    given = getattr(like if like is not None else value, "dtype", None)
    dtype = dtypes.int32 if given is not None and as_dtype(given) is dtypes.int32 else dtypes.int64
    return cast(as_tensor(value), dtype) if isinstance(value, AnyTensor) else convert_to_tensor(value, dtype)


def _values(values: Any) -> Any:
    return values if isinstance(values, RaggedTensor) else convert_to_tensor(values)


def count_rows(x: Any, dtype: DType = dtypes.int64) -> Tensor:
    """The first extent of a dense or ragged tensor."""
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else ops.Shape(x, out_type=dtype)[0]


@pickles.stable
class RaggedTensor(CompositeTensor):
    """Rows of differing lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`. Made by `from_row_splits`."""

    _composite = True
    __array_priority__ = 100

    def __init__(self, values: Any, row_splits: Tensor, row_length: int | None = None) -> None:
        self.values, self.row_splits, self._row_length = values, row_splits, row_length

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows that start and end at `row_splits`."""
        values, row_splits = _values(values), _partition(row_splits)
        if not validate:
            return cls(values, row_splits)
        message = "row_splits must be a vector that rises from 0 to the number of values, not"
        splits, count = static_value(row_splits), values.shape[:1]
        if splits is not None and (
            splits.ndim != 1
            or not splits.size
            or splits[0]
            or (np.diff(splits) < 0).any()
            or not count.is_compatible_with(splits[-1:])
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
        return cls.from_row_splits(values, ops.Pad(ops.Cumsum(_partition(row_lengths), 0), [[1, 0]]), validate=validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows that end at `row_limits`."""
        return cls.from_row_splits(values, ops.Pad(_partition(row_limits), [[1, 0]]), validate=validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows that start at `row_starts`."""
        values, starts = _values(values), _partition(row_starts)
        return cls.from_row_splits(
            values, ops.ConcatV2([starts, [count_rows(values, starts.dtype)]], 0), validate=validate
        )

    @classmethod
    def from_value_rowids(
        cls, values: Any, value_rowids: Any, nrows: Any = None, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Puts each value in the row that `value_rowids`, which are sorted, gives for it."""
        ids = _partition(value_rowids)
        if validate:
            ids = checked(ids, ops.All(ids[:-1] <= ids[1:], 0), "value_rowids must be sorted, not", ids)
        nrows = ops.Maximum(ops.Max(ids, 0), -1) + 1 if nrows is None else _partition(nrows, ids)
        return cls.from_row_lengths(values, ops.UnsortedSegmentSum(ops.OnesLike(ids), ids, nrows), validate=validate)

    @classmethod
    def from_uniform_row_length(
        cls, values: Any, uniform_row_length: Any, nrows: Any = None, validate: bool = True, name: str | None = None
    ) -> RaggedTensor:
        """Rows that all have one length."""
        values, length = _values(values), _partition(uniform_row_length)
        nrows = (
            count_rows(values, length.dtype) // ops.Maximum(length, 1) if nrows is None else _partition(nrows, length)
        )
        result = cls.from_row_splits(values, ops.Range(0, nrows + 1, 1) * length, validate=validate)
        result._row_length = None if (known := static_value(length)) is None else int(known)
        return result

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        """A ragged axis for each vector of splits, outermost first."""
        result = _values(flat_values)
        for row_splits in reversed(nested_row_splits):
            result = cls.from_row_splits(result, row_splits, validate=validate)
        return result

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        """A ragged axis for each vector of lengths, outermost first."""
        splits = [ops.Pad(ops.Cumsum(_partition(lengths), 0), [[1, 0]]) for lengths in nested_row_lengths]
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
        result = _values(flat_values)
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        for rows, count in [*zip(nested_value_rowids, counts, strict=True)][::-1]:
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
        if isinstance(lengths, list | tuple) and lengths and as_tensor(lengths[0]).shape.rank:  # some for each axis
            rows = cls.from_tensor(tensor, lengths[0], row_splits_dtype=row_splits_dtype)
            if len(lengths) == 1:
                return rows
            return rows.with_values(cls.from_tensor(rows.values, lengths[1:], row_splits_dtype=row_splits_dtype))
        tensor = as_tensor(tensor)
        tensor.shape.with_rank_at_least(ragged_rank + 1)
        sizes = ops.Shape(tensor, out_type=row_splits_dtype)
        flat: Any = ops.Reshape(tensor, ops.ConcatV2([sizes[:1] * sizes[1:2], sizes[2:]], 0))
        if ragged_rank > 1:
            flat, padding = cls.from_tensor(flat, None, padding, ragged_rank - 1, name, row_splits_dtype), None
        whole = cls(flat, ops.Range(0, sizes[0] + 1, 1) * sizes[1], tensor.shape[1])
        if padding is not None:
            kept = ops.Any(ops.NotEqual(tensor, padding), ops.Range(2, ops.Rank(tensor), 1))
            lengths = ops.Max(cast(kept, sizes.dtype) * ops.Range(1, sizes[1] + 1, 1), 1)
        if lengths is None:
            return whole
        starts = whole.row_starts()
        return whole._ranges(starts, starts + ops.Minimum(ops.Maximum(_partition(lengths, sizes), 0), sizes[1]))

    @classmethod
    def from_sparse(cls, st_input: Any, name: str | None = None, row_splits_dtype: Any = dtypes.int64) -> RaggedTensor:
        """The rows of a sparse matrix whose values are packed to the left."""
        st_input.shape.assert_has_rank(2)
        ids = cast(st_input.indices[:, 0], as_dtype(row_splits_dtype))
        result = cls.from_value_rowids(st_input.values, ids, st_input.dense_shape[0])
        packed = ops.All(ops.Equal(cast(result._columns(), dtypes.int64), st_input.indices[:, 1]), 0)
        return cls(
            result.values, checked(result.row_splits, packed, "The SparseTensor's values are not packed to the left")
        )

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        splits = self.row_splits.shape[0]
        return TensorShape([splits and splits - 1, self._row_length]) + self.values.shape[1:]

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

    def _columns(self) -> Tensor:
        """Where each of the `values` is in its row."""
        return ops.Range(0, self.row_splits[-1], 1) - ops.GatherV2(self.row_splits, self.value_rowids(), 0)

    def bounding_shape(self, axis: Any = None, name: str | None = None, out_type: Any = None) -> Tensor:
        """The shape of the smallest dense tensor that holds this one."""
        longest = [ops.Maximum(ops.Max(lengths, 0), 0) for lengths in self.nested_row_lengths()]
        inner = ops.Shape(self.flat_values, out_type=self.row_splits.dtype)[1:]
        sizes = cast(ops.ConcatV2([[self.nrows(), *longest], inner], 0), as_dtype(out_type or inner.dtype))
        return sizes if axis is None else ops.GatherV2(sizes, axis, 0)

    def with_values(self, new_values: Any) -> RaggedTensor:
        return RaggedTensor(_values(new_values), self.row_splits, self._row_length)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        return self.with_values(self.values.with_flat_values(new_values) if self.ragged_rank > 1 else new_values)

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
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
            shape = [-1 if size is None else size for size in shape]
        sizes, splits = cast(as_tensor(-1 if shape is None else shape), dtypes.int64), self.nested_row_splits
        dense = ops.RaggedTensorToTensor(
            sizes, self.flat_values, default_value, splits, row_partition_types=["ROW_SPLITS"] * len(splits), name=name
        )
        if type(dense) is not Tensor and (shape is None or isinstance(shape, list)) and self.shape.rank is not None:
            free = [True] * self.shape.rank if shape is None else [isinstance(n, int) and n < 0 for n in shape]
            dense.set_shape([size if own else None for size, own in zip(self.shape, free)])
        return dense

    def to_sparse(self, name: str | None = None) -> Any:
        return SparseTensor(*ops.RaggedTensorToSparse(self.nested_row_splits, self.flat_values, name=name))

    def to_list(self) -> list[Any]:
        values = self.values.to_list() if self.ragged_rank > 1 else self.values.numpy().tolist()
        return [values[start:stop] for start, stop in pairwise(self.row_splits.numpy().tolist())]

    def numpy(self) -> np.ndarray:
        """A dense array if all rows are equally long, and otherwise an object array of rows."""
        values, splits = self.values.numpy(), self.row_splits.numpy()
        lengths = np.diff(splits)
        if (lengths == lengths[:1]).all():
            return values.reshape(len(lengths), lengths[0] if len(lengths) else 0, *values.shape[1:])
        rows = np.empty(len(lengths), object)
        for index, (start, stop) in enumerate(pairwise(splits)):
            rows[index] = values[start:stop]
        return rows

    def __repr__(self) -> str:
        if any(static_value(part) is None for part in self._components()):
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
        return other is not None and self._combine(ops.Equal, other)

    def __ne__(self, other: object) -> Any:
        return other is None or self._combine(ops.NotEqual, other)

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
        rank = len(self.shape)
        if not -rank <= axis < rank:
            raise ValueError(f"`axis` = {axis} is out of range for the shape {self.shape}.")
        return axis % rank

    def _map(self, function: Callable[[Tensor], Any]) -> RaggedTensor:
        return self.with_flat_values(function(self.flat_values))

    def _combine(self, function: Callable[[Any, Any], Any], other: Any) -> RaggedTensor:
        return self.with_flat_values(function(self.flat_values, self._aligned(other)))

    def _aligned(self, other: Any) -> Any:
        """Another operand, in a form that broadcasts against the `flat_values`."""
        if isinstance(other, RaggedTensor):
            if other.row_splits is not self.row_splits:
                theirs = cast(other.row_splits, self.row_splits.dtype)
                same = ops.Equal(self.row_splits, theirs, incompatible_shape_error=False)
                same, message = ops.All(ops.Reshape(same, [-1]), 0), "The ragged operands' rows differ in length"
                other = other._map(lambda values: checked(values, same, message))
            if len(other.shape) != len(self.shape) or other.ragged_rank > self.ragged_rank:
                raise ValueError(f"Ragged operands of the shapes {self.shape} and {other.shape} do not fit.")
            other = other.values
        else:
            dtype = self.dtype if isinstance(other, np.ndarray) else None
            dense = as_tensor(other, dtype, None if isinstance(other, AnyTensor) else self.dtype)
            if len(dense.shape) < len(self.flat_values.shape):
                return other
            dense = dense[(None,) * (len(self.shape) - len(dense.shape))]
            rows = self.value_rowids()
            fits = ops.Any(ops.Equal(count_rows(dense), [self.nrows(dtypes.int64), 1]), 0)
            dense = checked(dense, fits, "The operands' numbers of rows differ")
            length = ops.Shape(dense, out_type=rows.dtype)[1]
            fits = ops.Equal(length, 1) | ops.All(ops.Equal(self.row_lengths(), length), 0)
            dense = checked(dense, fits, "The operands' rows differ in length")
            other = ops.GatherNd(
                dense, ops.Pack([rows, self._columns()], axis=1) % ops.Shape(dense, out_type=rows.dtype)[:2]
            )
        return self.values._aligned(other) if self.ragged_rank > 1 else other

    def _gather(self, indices: Any) -> Any:
        indices = as_tensor(indices)
        depth = self.ragged_rank + len(indices.shape) - 1
        splits, values = ops.RaggedGather(self.nested_row_splits, self.flat_values, indices, OUTPUT_RAGGED_RANK=depth)
        return RaggedTensor.from_nested_row_splits(values, splits, validate=False)

    def _ranges(self, starts: Tensor, limits: Tensor, step: Any = 1) -> RaggedTensor:
        """A row for each range of the `values`."""
        splits, positions = ops.RaggedRange(starts, limits, step, Tsplits=self.row_splits.dtype)
        return RaggedTensor(take(self.values, positions), splits)


# For other packages. `RaggedTensor` itself has only TensorFlow's names.
aligned, checked_axis, columns = RaggedTensor._aligned, RaggedTensor._axis, RaggedTensor._columns


def map_values(x: Any, function: Callable[[Tensor], Any]) -> Any:
    """A ragged or sparse tensor like `x`, with other values."""
    return x._map(function)


def combine(function: Callable[[Any, Any], Tensor], x: Any, y: Any) -> Any:
    """Applies an elementwise function of two dense tensors to operands that may be ragged."""
    if isinstance(x, RaggedTensor):
        return x._combine(function, y)
    return y._combine(lambda b, a: function(a, b), x) if isinstance(y, RaggedTensor) else function(x, y)


class DynamicRaggedShape:
    """What `tf.shape` gives for a ragged tensor."""

    def __init__(self, tensor: RaggedTensor, dtype: DType) -> None:
        self._tensor, self.dtype, self.rank = tensor, dtype, tensor.shape.rank

    def __getitem__(self, index: int) -> Tensor:
        if not isinstance(index, int):
            raise TypeError(f"The shape of a ragged tensor is indexed by an integer, not {index!r}.")
        if self.rank is not None and not -self.rank <= index < self.rank:
            raise IndexError(f"Index {index} is out of range for a shape of rank {self.rank}.")
        axis = self._tensor._axis(index)
        if 0 < axis <= self._tensor.ragged_rank and self._tensor.shape[axis] is None:
            raise ValueError(f"Index {axis} is not uniform")
        return self._tensor.bounding_shape(axis, out_type=self.dtype)


def take(x: Any, indices: Any) -> Any:
    """The rows of a dense or ragged tensor at `indices`."""
    return x._gather(indices) if isinstance(x, RaggedTensor) else ops.GatherV2(x, indices, 0)


def index(x: Any, keys: list[Any]) -> Any:
    """`x[*keys]`."""
    if not keys or not isinstance(x, RaggedTensor):
        return x[tuple(keys)] if keys else x
    if dots := [i for i, key in enumerate(keys) if key is Ellipsis]:
        named = sum(key is not None for key in keys) - 1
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
        raise ValueError("Cannot index into an inner ragged dimension.")
    if any(part is not None for part in (key.start, key.stop, key.step)):
        lengths = x.row_lengths()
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
    return x.with_values(index(x.values, [slice(None), *keys[1:]])) if keys[1:] else x


def expand_dims(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return ops.ExpandDims(x, axis)
    axis = axis + len(x.shape) + 1 if axis < 0 else axis
    if axis > 1:
        return x.with_values(expand_dims(x.values, axis - 1))
    length, rows = (1, x.nrows()) if axis else (x.nrows(), 1)
    return RaggedTensor.from_uniform_row_length(x, length, rows, validate=False).with_row_splits_dtype(
        x.row_splits.dtype
    )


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
    rows = x.values if x.ragged_rank > 1 else RaggedTensor.from_tensor(x.values, row_splits_dtype=x.row_splits.dtype)
    return merge(RaggedTensor(rows.values, take(rows.row_splits, x.row_splits)), 1, inner - 1)
