"""Parsing `tf.train.Example` and `SequenceExample`."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import ragged_rows
from tensorlet.objects.ragged import RaggedTensor, ensure, equal_vectors
from tensorlet.objects.sparse import SparseTensor
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.operands import TensorLike, joined, sizes_of
from tensorlet.tf_functions.sparse import merge


class FixedLenFeature(NamedTuple):
    """A dense feature, which is required unless it has a default."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of dense items, padded to the longest in the batch."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a `SparseTensor`."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A `SparseTensor` of the `size` given, whose values are one feature and whose indices are one or more others."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class RaggedFeature(namedtuple("RaggedFeature", "dtype value_key partitions row_splits_dtype validate")):
    """Any number of values, as a `RaggedTensor`. Each of the `partitions`, outermost first, adds an axis."""

    class RowSplits(NamedTuple):
        key: str

    class RowLengths(NamedTuple):
        key: str

    class RowStarts(NamedTuple):
        key: str

    class RowLimits(NamedTuple):
        key: str

    class ValueRowIds(NamedTuple):
        key: str

    class UniformRowLength(NamedTuple):
        length: int

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Sequence[Any] = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> RaggedFeature:
        dtype, row_splits_dtype = as_dtype(dtype), as_dtype(row_splits_dtype)
        if dtype.name not in ("int64", "float32", "string") or row_splits_dtype.name not in ("int32", "int64"):
            raise ValueError(f"There is no feature of {dtype.name} with row splits of {row_splits_dtype.name}.")
        if value_key is not None and not (value_key and isinstance(value_key, str)):
            raise ValueError(f"`value_key` must be a name, not {value_key!r}.")
        kinds = cls.RowSplits, cls.RowLengths, cls.RowStarts, cls.RowLimits, cls.ValueRowIds, cls.UniformRowLength
        if not isinstance(partitions, list | tuple) or not all(isinstance(one, kinds) for one in partitions):
            raise TypeError(f"`partitions` must be a list of RaggedFeature.RowSplits and the like, not {partitions!r}.")
        return super().__new__(cls, dtype, value_key, tuple(partitions), row_splits_dtype, validate)


def _lengths(kind: type, given: RaggedTensor, counts: Tensor) -> RaggedTensor:
    """The lengths of each example's rows, from how they are stored, and from each example's number of values."""
    if kind is RaggedFeature.RowLengths:
        return given
    if kind is RaggedFeature.ValueRowIds:
        rows = ops.Maximum(ragged_rows.reduce("Max", given, 1, False), -1) + 1
        ids = (given + ops.Cumsum(rows, 0, exclusive=True)[:, None]).values
        lengths = ops.UnsortedSegmentSum(ops.OnesLike(ids), ids, ops.Sum(rows, 0))
        return RaggedTensor.from_row_lengths(lengths, rows, validate=False)
    before = [ops.ZerosLike(counts)[:, None]] * (kind is RaggedFeature.RowLimits)
    splits = ragged_rows.concat([*before, given, *[counts[:, None]] * (kind is RaggedFeature.RowStarts)], 1)
    return splits[:, 1:] - splits[:, :-1]


def _partitioned(x: Any, partition: Any, parsed: dict[str, Any]) -> Any:
    """Divides the values of each example, which are the rows of `x`, further."""
    if isinstance(partition, RaggedFeature.UniformRowLength):
        length = partition.length
        splits = ensure(x.row_splits, ops.Equal(x.row_splits % length, 0), f"The values must come in rows of {length}")
        if x.ragged_rank > 1:
            return RaggedTensor(RaggedTensor.from_uniform_row_length(x.values, length), splits // length)
        return RaggedTensor(ops.Reshape(x.values, joined([-1, length], sizes_of(x.values)[1:])), splits // length)
    given = _by_example(parsed[partition.key], x.row_splits.dtype)
    lengths = _lengths(type(partition), given.with_values(cast(given.values, x.row_splits.dtype)), x.row_lengths())
    fits = equal_vectors(ragged_rows.reduce("Sum", lengths, 1, False), x.row_lengths())
    checked = ensure(lengths.values, fits, f"The rows in {partition.key!r} must hold each example's values")
    return lengths.with_values(RaggedTensor.from_row_lengths(x.values, checked, validate=True))


def _by_example(x: Any, dtype: Any) -> RaggedTensor:
    """A row for each example, or for each step of a feature list."""
    if not isinstance(x, RaggedTensor):
        return RaggedTensor.from_tensor(x[None], row_splits_dtype=dtype)
    return (x.values if x.ragged_rank > 1 else x).with_row_splits_dtype(dtype)


def _assembled(key: str, feature: Any, parsed: dict[str, Any]) -> Any:
    if isinstance(feature, SparseFeature):
        keys = feature.index_key
        ids = parsed[keys] if isinstance(keys, str) else [parsed[one] for one in keys]
        return merge(ids, parsed[feature.value_key], feature.size, already_sorted=feature.already_sorted)
    if not isinstance(feature, RaggedFeature):
        return parsed[key]
    whole = parsed[feature.value_key or key]
    if not feature.partitions:
        return whole
    x = _by_example(whole, feature.row_splits_dtype)
    for partition in reversed(feature.partitions):
        x = _partitioned(x, partition, parsed)
    if not isinstance(whole, RaggedTensor):
        return x.values
    return whole.with_values(x) if whole.ragged_rank > 1 else x


class _Features:
    """Features sorted into the ops' three kinds."""

    def __init__(self, features: Mapping[str, Any] | None) -> None:
        self.features = features or {}
        self.sparse: dict[str, Any] = {}
        self.dense: dict[str, Any] = {}
        self.ragged: dict[str, Any] = {}
        for key, feature in sorted(self.features.items()):
            self._add(key, feature)

    def _add(self, key: str, feature: Any) -> None:
        if not isinstance(
            feature, VarLenFeature | SparseFeature | RaggedFeature | FixedLenFeature | FixedLenSequenceFeature
        ):
            raise ValueError(f"Feature {key!r} is described by {feature!r}, which is no kind of feature.")
        if not feature.dtype:
            raise ValueError(f"Feature {key!r} has no dtype.")
        if isinstance(feature, SparseFeature):
            indices = [feature.index_key] if isinstance(feature.index_key, str) else feature.index_key
            if not (indices and all(indices) and feature.value_key and feature.size):
                raise ValueError(f"The SparseFeature {key!r} needs an `index_key`, a `value_key` and a `size`.")
            stored = [(one, VarLenFeature(dtypes.int64)) for one in indices]
            self._store(self.sparse, [*stored, (feature.value_key, VarLenFeature(feature.dtype))])
        elif isinstance(feature, RaggedFeature):
            rows = RaggedFeature(dtypes.int64, row_splits_dtype=feature.row_splits_dtype)
            partitions = [(one.key, rows) for one in feature.partitions if hasattr(one, "key")]
            self._store(self.ragged, [*partitions, (feature.value_key or key, feature)])
        elif isinstance(feature, VarLenFeature):
            self._store(self.sparse, [(key, feature)])
        elif feature.shape is None or not as_shape(feature.shape).is_fully_defined():
            raise ValueError(f"The shape of feature {key!r} must be known in full, but is {feature.shape}.")
        else:
            self.dense[key] = feature

    @staticmethod
    def _store(kind: dict[str, Any], stored: list[tuple[str, Any]]) -> None:
        for key, feature in stored:
            if kind.setdefault(key, feature).dtype != feature.dtype:
                raise ValueError(f"Feature {key!r} is asked for with two dtypes.")

    def keys(self) -> list[Tensor]:
        return [as_tensor(list(keys), dtypes.string) for keys in (self.sparse, self.dense, self.ragged)]

    def types(self, prefix: str = "") -> dict[str, Any]:
        return {
            f"{prefix}sparse_types": [feature.dtype for feature in self.sparse.values()],
            f"{prefix}ragged_value_types": [feature.dtype for feature in self.ragged.values()],
            f"{prefix}ragged_split_types": [feature.row_splits_dtype for feature in self.ragged.values()],
        }

    def shapes(self, open_ended: bool = True) -> list[TensorShape]:
        return [
            TensorShape([None] * (open_ended and type(feature) is FixedLenSequenceFeature)) + feature.shape
            for feature in self.dense.values()
        ]

    def defaults(self) -> list[Tensor]:
        defaults = []
        for key, feature in self.dense.items():
            value = feature.default_value
            if type(feature) is FixedLenFeature:
                default, shape = as_tensor([] if value is None else value, feature.dtype), as_shape(feature.shape)
                if value is not None and default.shape.num_elements() not in (None, shape.num_elements()):
                    raise ValueError(f"The default of {key!r} has the shape {default.shape}, which cannot be {shape}.")
                defaults.append(default if value is None else ops.Reshape(default, shape.as_list()))
            elif feature.allow_missing:
                defaults.append(creation.zeros([], feature.dtype) if value is None else as_tensor(value, feature.dtype))
            else:
                raise ValueError(f"The FixedLenSequenceFeature {key!r} of an Example needs allow_missing=True.")
        return defaults

    def results(
        self, sparse: Sequence[Any], dense: Sequence[Tensor], ragged: Sequence[Any], batched: bool
    ) -> dict[str, Any]:
        """`ragged` holds the values, and then each level of splits. A single example has no use for the outermost."""
        rows = [
            RaggedTensor.from_nested_row_splits(values, splits[not batched :], validate=False)
            for values, *splits in zip(*ragged)
        ]
        parsed = dict(zip([*self.sparse, *self.ragged], [*map(SparseTensor, *sparse), *rows]))
        others = {key: feature for key, feature in sorted(self.features.items()) if key not in self.dense}
        return dict(zip(self.dense, dense)) | {key: _assembled(key, one, parsed) for key, one in others.items()}


def _names(names: TensorLike) -> Tensor:
    return as_tensor([] if names is None else names, dtypes.string)


def parse_example(
    serialized: TensorLike, features: TensorLike, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """The features of one serialized `Example`, or of a vector of them."""
    if not features:
        raise ValueError("`features` must name at least one feature.")
    x, wanted = as_tensor(serialized, dtypes.string), _Features(features)
    parsed = ops.ParseExampleV2(
        x,
        _names(example_names),
        *wanted.keys(),
        wanted.defaults(),
        num_sparse=len(wanted.sparse),
        dense_shapes=wanted.shapes(),
        name=name,
        **wanted.types(),
    )
    return wanted.results(parsed[:3], parsed[3], parsed[4:], x.shape.rank != 0)


def _one(serialized: TensorLike) -> Tensor:
    x = as_tensor(serialized, dtypes.string)
    x.shape.assert_has_rank(0)
    return ops.EnsureShape(x, shape=[]) if x.shape.rank is None else x


def parse_single_example(
    serialized: TensorLike, features: TensorLike, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """The features of one serialized `Example`."""
    return parse_example(_one(serialized), features, example_names, name)


def parse_sequence_example(
    serialized: TensorLike,
    context_features: Any = None,
    sequence_features: Any = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], ...]:
    """The context features and the feature lists of serialized `SequenceExample`s, and the dense lists' lengths."""
    if not (context_features or sequence_features):
        raise ValueError("`context_features` or `sequence_features` must name at least one feature.")
    x, context, lists = as_tensor(serialized, dtypes.string), _Features(context_features), _Features(sequence_features)
    optional = as_tensor([feature.allow_missing for feature in lists.dense.values()], dtypes.bool)
    parsed = ops.ParseSequenceExampleV2(
        x,
        _names(example_names),
        *context.keys(),
        *lists.keys(),
        optional,
        context.defaults(),
        Ncontext_sparse=len(context.sparse),
        Nfeature_list_sparse=len(lists.sparse),
        Nfeature_list_dense=len(lists.dense),
        context_dense_shapes=context.shapes(),
        feature_list_dense_shapes=lists.shapes(False),
        feature_list_dense_types=[feature.dtype for feature in lists.dense.values()],
        name=name,
        **context.types("context_"),
        **lists.types("feature_list_"),
    )
    batched = x.shape.rank != 0
    return (
        context.results(parsed[:3], parsed[3], parsed[4:6], batched),
        lists.results(parsed[6:9], parsed[9], parsed[11:], batched),
        dict(zip(lists.dense, parsed[10])),
    )


def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Any = None,
    sequence_features: Any = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], ...]:
    """The context features and the feature lists of one serialized `SequenceExample`."""
    return parse_sequence_example(_one(serialized), context_features, sequence_features, example_name, name)[:2]
