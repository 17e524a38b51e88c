"""The feature columns that give each example some ids."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.filesystem.gfile import GFile
from tensorlet.objects import tables
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.values import checked
from tensorlet.tf_functions import sparse
from tensorlet.tf_functions.columns.protocol import BuiltInColumn, FeatureTransformationCache, require
from tensorlet.tf_functions.examples import VarLenFeature
from tensorlet.tf_functions.math.numbers import cast


class IdWeightPair(NamedTuple):
    id_tensor: Any
    weight_tensor: Any = None


class CategoricalColumn(BuiltInColumn):
    """Its ids are meant to be less than `num_buckets`. Those that are negative stand for nothing."""

    def get_sparse_tensors(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> IdWeightPair:
        return IdWeightPair(transformation_cache.get(self, state_manager))


def present(x: Any) -> SparseTensor:
    """In a dense tensor, a missing id is -1 or the empty string."""
    if isinstance(x, SparseTensor):
        return x
    if not x.dtype.is_integer:
        return sparse.from_dense(x)
    indices = ops.Where(ops.NotEqual(x, cast(-1, x.dtype)))
    return SparseTensor(indices, ops.GatherNd(x, indices), ops.Shape(x, out_type=dtypes.int64))


class _KeyedColumn(CategoricalColumn):
    """Gives an id for each string or integer of one feature."""

    key: str
    dtype: DType

    def __post_init__(self) -> None:
        require(isinstance(self.key, str), self.key, "the key must be a string")
        require(self.dtype is dtypes.string or self.dtype.is_integer, self.key, "the dtype must be string or integer")

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        x = present(transformation_cache.get(self.key, state_manager))
        fits = x.dtype.is_integer if self.dtype.is_integer else x.dtype is dtypes.string
        require(fits, self.key, f"the dtype is {self.dtype.name}, but the feature's is {x.dtype.name}")
        return x.with_values(self._ids(cast(x.values, dtypes.int64) if x.dtype.is_integer else x.values, state_manager))

    def _ids(self, values: Any, state_manager: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class HashedCategoricalColumn(_KeyedColumn):
    key: str
    hash_bucket_size: int
    dtype: DType

    num_buckets = property(lambda self: self.hash_bucket_size)

    def _ids(self, values: Any, state_manager: Any) -> Any:
        text = ops.AsString(values) if self.dtype.is_integer else values
        return ops.StringToHashBucketFast(text, num_buckets=self.hash_bucket_size)


def categorical_column_with_hash_bucket(key: str, hash_bucket_size: int, dtype: DType = dtypes.string) -> Any:
    """The id of a value is its hash."""
    require((hash_bucket_size or 0) > 0, key, f"`hash_bucket_size` must be positive, not {hash_bucket_size}")
    return HashedCategoricalColumn(key, hash_bucket_size, dtype)


@dataclass(frozen=True)
class IdentityCategoricalColumn(_KeyedColumn):
    key: str
    number_buckets: int
    default_value: int | None

    dtype = dtypes.int64
    num_buckets = property(lambda self: self.number_buckets)

    def _ids(self, values: Any, state_manager: Any) -> Any:
        if self.default_value is None:
            return values
        return ops.SelectV2((values >= 0) & (values < self.number_buckets), values, self.default_value)


def categorical_column_with_identity(key: str, num_buckets: int, default_value: int | None = None) -> Any:
    """The values are the ids. `default_value` replaces those that are out of range."""
    require(num_buckets > 0, key, f"`num_buckets` must be positive, not {num_buckets}")
    require(0 <= (default_value or 0) < num_buckets, key, f"`default_value` must be in [0, {num_buckets})")
    return IdentityCategoricalColumn(key, num_buckets, default_value)


class _VocabularyColumn(_KeyedColumn):
    num_oov_buckets: int
    default_value: int

    def __post_init__(self) -> None:
        super().__post_init__()
        buckets = self.num_oov_buckets
        require(buckets >= 0, self.key, f"`num_oov_buckets` must not be negative, but is {buckets}")
        require(not buckets or self.default_value == -1, self.key, "`num_oov_buckets` excludes `default_value`")

    def _ids(self, values: Any, state_manager: Any) -> Any:
        name = f"{self.key}_lookup"
        if state_manager is not None and state_manager.has_resource(self, name):
            return state_manager.get_resource(self, name).lookup(values)
        with init_scope():
            entries, buckets = self._entries(values.dtype), self.num_oov_buckets
            table: Any = (
                tables.StaticVocabularyTable(entries, buckets)
                if buckets
                else tables.StaticHashTable(entries, self.default_value)
            )
        if state_manager is not None:
            state_manager.add_resource(self, name, table)
        return table.lookup(values)

    def _entries(self, key_dtype: DType) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class VocabularyListCategoricalColumn(_VocabularyColumn):
    key: str
    vocabulary_list: tuple[Any, ...]
    dtype: DType
    default_value: int
    num_oov_buckets: int

    num_buckets = property(lambda self: len(self.vocabulary_list) + self.num_oov_buckets)

    def _entries(self, key_dtype: DType) -> Any:
        ids = np.arange(len(self.vocabulary_list))
        return tables.KeyValueTensorInitializer(self.vocabulary_list, ids, key_dtype, dtypes.int64)


def categorical_column_with_vocabulary_list(
    key: str, vocabulary_list: Any, dtype: DType | None = None, default_value: int = -1, num_oov_buckets: int = 0
) -> Any:
    """The id of a value is its place in the list. Others get `default_value`, or are hashed to the ids after those."""
    words = () if vocabulary_list is None else tuple(vocabulary_list)
    require(0 < len(words) == len(set(words)), key, "the vocabulary must not be empty, or have a value twice")
    found = dtypes.as_dtype(np.array(vocabulary_list).dtype)
    fits = (dtype or found).is_integer if found.is_integer else found == (dtype or found) == dtypes.string
    require(fits, key, f"the vocabulary's dtype is {found.name}, but must be string or integer, and agree with `dtype`")
    return VocabularyListCategoricalColumn(key, words, dtype or found, default_value, num_oov_buckets)


@dataclass(frozen=True)
class VocabularyFileCategoricalColumn(_VocabularyColumn):
    key: str
    vocabulary_file: str
    vocabulary_size: int
    num_oov_buckets: int
    dtype: DType
    default_value: int
    file_format: str | None = None

    num_buckets = property(lambda self: self.vocabulary_size + self.num_oov_buckets)

    def _entries(self, key_dtype: DType) -> Any:
        _refuse_records(self.key, self.file_format == "tfrecord_gzip")
        line, number = tables.TextFileIndex.WHOLE_LINE, tables.TextFileIndex.LINE_NUMBER
        return tables.TextFileInitializer(self.vocabulary_file, key_dtype, line, "int64", number, self.vocabulary_size)


def _refuse_records(key: str, asked: bool) -> None:
    if asked:
        message = f"Tensorlet does not read the vocabulary of {key!r} from TFRecords. Give a text file or a list"
        raise errors.UnimplementedError(None, None, message)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str,
    vocabulary_size: int | None = None,
    dtype: DType = dtypes.string,
    default_value: int | None = None,
    num_oov_buckets: int = 0,
    file_format: str | None = None,
) -> Any:
    """Like `categorical_column_with_vocabulary_list`, with the first `vocabulary_size` lines of a file."""
    require(vocabulary_file, key, "`vocabulary_file` is missing")
    _refuse_records(key, file_format == "tfrecord_gzip" or str(vocabulary_file).endswith("tfrecord.gz"))
    if vocabulary_size is None:
        try:
            with GFile(vocabulary_file, "rb") as lines:
                vocabulary_size = sum(1 for _ in lines)
        except errors.NotFoundError as error:
            raise ValueError(f"The vocabulary of the feature column {key!r} is missing: {error}") from None
    require(vocabulary_size > 0, key, f"the vocabulary's size must be positive, not {vocabulary_size}")
    default = -1 if default_value is None else default_value
    return VocabularyFileCategoricalColumn(
        key, vocabulary_file, vocabulary_size, num_oov_buckets or 0, dtype, default, file_format
    )


@dataclass(frozen=True)
class WeightedCategoricalColumn(CategoricalColumn):
    categorical_column: Any
    weight_feature_key: str
    dtype: DType

    name = property(lambda self: f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}")
    num_buckets = property(lambda self: self.categorical_column.num_buckets)

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec, key = self.categorical_column.parse_example_spec, self.weight_feature_key
        require(key not in spec, self.name, f"{key!r} is the key of both ids and weights")
        return spec | {key: VarLenFeature(self.dtype)}

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        ids, weights = (transformation_cache.get(parent, state_manager) for parent in self.parents)
        require(weights.dtype == self.dtype, self.name, f"the weights are {weights.dtype.name}, not {self.dtype.name}")
        ids, weights = present(ids), weights if isinstance(weights, SparseTensor) else sparse.from_dense(weights)
        paired = ops.Equal(ops.Size(ids.values), ops.Size(weights.values))
        values = checked(weights.values, paired, f"Each id of {self.name} needs a weight. A dense 0 counts as missing")
        return IdWeightPair(ids, weights.with_values(cast(values, dtypes.float32) if self.dtype.is_integer else values))

    def get_sparse_tensors(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> IdWeightPair:
        return transformation_cache.get(self, state_manager)


def weighted_categorical_column(categorical_column: Any, weight_feature_key: str, dtype: DType = dtypes.float32) -> Any:
    """Gives each id a weight, from another feature."""
    require(dtype and (dtype.is_integer or dtype.is_floating), weight_feature_key, "the weights must be real numbers")
    return WeightedCategoricalColumn(categorical_column, weight_feature_key, dtype)


@dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    keys: tuple[Any, ...]
    hash_bucket_size: int
    hash_key: int | None

    name = property(lambda self: "_X_".join(sorted(getattr(key, "name", key) for key in self._leaves())))
    num_buckets = property(lambda self: self.hash_bucket_size)
    parents = property(lambda self: list(self.keys))

    def _leaves(self) -> list[Any]:
        return [leaf for key in self.keys for leaf in (key._leaves() if isinstance(key, CrossedColumn) else [key])]

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        specs = [{x: VarLenFeature(dtypes.string)} if isinstance(x, str) else x.parse_example_spec for x in self.keys]
        return {key: feature for spec in specs for key, feature in spec.items()}

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        def values_of(key: Any) -> Any:
            if isinstance(key, str):
                return transformation_cache.get(key, state_manager)
            ids, weights = key.get_sparse_tensors(transformation_cache, state_manager)
            require(weights is None, self.name, f"{key.name} has weights, which cannot be crossed")
            return ids

        return sparse.cross_hashed([values_of(key) for key in self._leaves()], self.hash_bucket_size, self.hash_key)


def crossed_column(keys: Any, hash_bucket_size: int, hash_key: int | None = None) -> Any:
    """The ids are the hashes of all combinations of some features or categorical columns."""
    require((hash_bucket_size or 0) > 0, keys, f"`hash_bucket_size` must be positive, not {hash_bucket_size}")
    require(len(keys or ()) > 1, keys, "a cross needs at least two keys")
    for key in keys:
        fits = isinstance(key, str | CategoricalColumn) and not isinstance(key, HashedCategoricalColumn)
        require(fits, key, "only a feature's key, or a categorical column that is not hashed, can be crossed")
    return CrossedColumn(tuple(keys), hash_bucket_size, hash_key)


@dataclass(frozen=True)
class SequenceCategoricalColumn(CategoricalColumn):
    """Its ids have three axes: the example, the step, and the ids at that step."""

    categorical_column: Any

    num_buckets = property(lambda self: self.categorical_column.num_buckets)

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        return transformation_cache.get(self.categorical_column, state_manager)

    def get_sparse_tensors(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> IdWeightPair:
        ids = transformation_cache.get(self, state_manager)
        return IdWeightPair(
            sparse.reshape(ids, [*(ids.dense_shape[i] for i in (0, 1)), ops.Prod(ids.dense_shape[2:], 0)])
        )


def _for_sequences(make: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make, assigned=())
    def sequence_column(*args: Any, **kwargs: Any) -> Any:
        """The column of the same name, for a feature whose second axis is the steps of a sequence."""
        return SequenceCategoricalColumn(make(*args, **kwargs))

    return sequence_column


sequence_categorical_column_with_hash_bucket = _for_sequences(categorical_column_with_hash_bucket)
sequence_categorical_column_with_identity = _for_sequences(categorical_column_with_identity)
sequence_categorical_column_with_vocabulary_list = _for_sequences(categorical_column_with_vocabulary_list)


@_for_sequences
def sequence_categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: DType = dtypes.string,
) -> Any:
    return categorical_column_with_vocabulary_file(
        key, vocabulary_file, vocabulary_size, dtype, default_value, num_oov_buckets
    )
