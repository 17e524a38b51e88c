"""The feature columns that give each example, or each step of it, a fixed count of numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.objects.sparse import SparseTensor
from tensorlet.saving.checkpoints.reader import load_variable
from tensorlet.tf_functions import sparse
from tensorlet.tf_functions.array.creation import one_hot
from tensorlet.tf_functions.columns.categorical import (
    CategoricalColumn,
    IdWeightPair,
    SequenceCategoricalColumn,
    present,
)
from tensorlet.tf_functions.columns.protocol import (
    BuiltInColumn,
    DenseColumn,
    FeatureTransformationCache,
    SequenceDenseColumn,
    as_tuples,
    require,
)
from tensorlet.tf_functions.examples import FixedLenFeature, VarLenFeature
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.nn.sequences import embedding_lookup_sparse, safe_embedding_lookup_sparse
from tensorlet.tf_functions.random.version1_initializers import truncated_normal


@dataclass(frozen=True)
class _NumbersColumn(BuiltInColumn):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: DType
    normalizer_fn: Any

    variable_shape = property(lambda self: TensorShape(self.shape))

    def __post_init__(self) -> None:
        require(isinstance(self.key, str), self.key, "the key must be a string")
        require(self.dtype.is_integer or self.dtype.is_floating, self.key, f"{self.dtype.name} is not a real number")
        if not callable(self.normalizer_fn or callable):
            raise TypeError(f"The `normalizer_fn` of {self.key!r} must be callable, not {self.normalizer_fn!r}.")

    def _normalized(self, x: Any, is_sparse: bool) -> Any:
        require(
            isinstance(x, SparseTensor) == is_sparse, self.key, f"the feature must {'not ' * (not is_sparse)}be sparse"
        )
        return x if self.normalizer_fn is None else self.normalizer_fn(x)


def _checked_shape(key: str, shape: Any) -> tuple[int, ...]:
    sizes = tuple(shape) if np.iterable(shape) else (shape,)
    if not all(isinstance(size, int) for size in sizes):
        raise TypeError(f"The shape of the feature column {key!r} must be integers, not {shape}.")
    require(min(sizes, default=1) > 0, key, f"the shape must be positive, not {shape}")
    return sizes


class NumericColumn(_NumbersColumn, DenseColumn):
    parse_example_spec = property(lambda self: {self.key: FixedLenFeature(self.shape, self.dtype, self.default_value)})

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        return cast(self._normalized(transformation_cache.get(self.key, state_manager), False), dtypes.float32)


def numeric_column(
    key: str, shape: Any = (1,), default_value: Any = None, dtype: DType = dtypes.float32, normalizer_fn: Any = None
) -> Any:
    """A feature's own numbers, as float32. `default_value` is for parsing examples that lack the feature."""
    shape = _checked_shape(key, shape)
    if default_value is not None:
        default = np.asarray(default_value)
        require(default.shape in ((), shape), key, f"`default_value` has the shape {default.shape}, not {shape}")
        if default.dtype.kind not in "biu" + "f" * dtype.is_floating:
            raise TypeError(f"The `default_value` of {key!r} must be {dtype.name}, not {default_value!r}.")
        default_value = as_tuples(np.broadcast_to(default, shape).tolist())
    return NumericColumn(key, shape, default_value, dtype, normalizer_fn)


def _with_lengths(steps: Any, values: SparseTensor, step_size: int = 1) -> Any:
    """A sequence ends with the last step that has a value."""
    last = ops.UnsortedSegmentMax(values.indices[:, 1], values.indices[:, 0], values.dense_shape[0])
    return SequenceDenseColumn.TensorSequenceLengthPair(steps, ops.Maximum(last, -1) // step_size + 1)


class SequenceNumericColumn(_NumbersColumn, SequenceDenseColumn):
    parse_example_spec = property(lambda self: {self.key: VarLenFeature(self.dtype)})

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        return self._normalized(transformation_cache.get(self.key, state_manager), True)

    def get_sequence_dense_tensor(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        x = transformation_cache.get(self, state_manager)
        dense = sparse.to_dense(x, self.default_value)
        steps = ops.Reshape(dense, [ops.Shape(dense)[0], -1, *self.shape])
        return _with_lengths(steps, x, math.prod(self.shape) if x.shape.rank == 2 else 1)


def sequence_numeric_column(
    key: str, shape: Any = (1,), default_value: Any = 0.0, dtype: DType = dtypes.float32, normalizer_fn: Any = None
) -> Any:
    """A sparse feature's own numbers, as steps of the given shape that are padded with `default_value`."""
    return SequenceNumericColumn(key, _checked_shape(key, shape), default_value, dtype, normalizer_fn)


@dataclass(frozen=True)
class BucketizedColumn(CategoricalColumn, DenseColumn):
    source_column: NumericColumn
    boundaries: tuple[float, ...]

    name = property(lambda self: f"{self.source_column.name}_bucketized")
    num_buckets = property(lambda self: self.variable_shape.num_elements())
    variable_shape = property(lambda self: TensorShape([*self.source_column.shape, len(self.boundaries) + 1]))

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        numbers = transformation_cache.get(self.source_column, state_manager)
        return ops.Bucketize(numbers, boundaries=[float(boundary) for boundary in self.boundaries])

    def get_dense_tensor(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        return one_hot(transformation_cache.get(self, state_manager), len(self.boundaries) + 1)

    def get_sparse_tensors(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> IdWeightPair:
        """Each of an example's numbers has ids of its own."""
        firsts = np.arange(0, self.num_buckets, len(self.boundaries) + 1, dtype=np.int32)
        buckets = ops.Reshape(transformation_cache.get(self, state_manager), [-1, len(firsts)])
        return IdWeightPair(present(buckets + firsts))


def bucketized_column(source_column: Any, boundaries: Any) -> Any:
    """Says between which boundaries each number of a numeric column is. A bucket includes its lower boundary."""
    fits = isinstance(source_column, NumericColumn) and len(source_column.shape) < 2
    require(fits, source_column, "only a numeric column with one axis can be bucketized")
    rising = len(boundaries) and all(low < high for low, high in pairwise(boundaries))
    require(rising, source_column.name, f"the boundaries must be a rising list, not {boundaries}")
    return BucketizedColumn(source_column, tuple(boundaries))


@dataclass(frozen=True)
class _EncodingColumn(BuiltInColumn, DenseColumn, SequenceDenseColumn):
    """Makes one vector of the ids along the last axis of a categorical column."""

    categorical_column: Any

    def __post_init__(self) -> None:
        fits = hasattr(self.categorical_column, "get_sparse_tensors")
        require(fits, self.categorical_column, "there are no ids, which only a categorical column has")

    def get_dense_tensor(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        fits = not isinstance(self.categorical_column, SequenceCategoricalColumn)
        require(fits, self.name, "the ids are sequences. Use SequenceFeatures, or a column that is not for sequences")
        return transformation_cache.get(self, state_manager)

    def get_sequence_dense_tensor(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        fits = isinstance(self.categorical_column, SequenceCategoricalColumn)
        require(fits, self.name, "the ids are not sequences. Use DenseFeatures, or a sequence_categorical_column")
        steps, ids = (transformation_cache.get(column, state_manager) for column in (self, self.categorical_column))
        return _with_lengths(steps, ids)


class IndicatorColumn(_EncodingColumn):
    name = property(lambda self: f"{self.categorical_column.name}_indicator")
    variable_shape = property(lambda self: TensorShape([1, self.categorical_column.num_buckets]))

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        ids, weights = self.categorical_column.get_sparse_tensors(transformation_cache, state_manager)
        values, size = cast(ids.values, dtypes.int64), self.categorical_column.num_buckets
        kept = (values >= 0) & (values < size)
        places = ops.ConcatV2([ids.indices[:, :-1], ops.SelectV2(kept, values, 0)[:, None]], 1)
        amounts = cast(kept, dtypes.float32) if weights is None else ops.SelectV2(kept, weights.values, 0)
        return ops.ScatterNd(places, amounts, ops.ConcatV2([ids.dense_shape[:-1], [size]], 0))


def indicator_column(categorical_column: Any) -> Any:
    """How often an example has each id, or the sum of the id's weights. Ids that are out of range are left out."""
    return IndicatorColumn(categorical_column)


@dataclass(frozen=True)
class EmbeddingColumn(_EncodingColumn):
    dimension: int
    combiner: str
    initializer: Any
    ckpt_to_load_from: str | None
    tensor_name_in_ckpt: str | None
    max_norm: float | None
    trainable: bool
    use_safe_embedding_lookup: bool = True

    name = property(lambda self: f"{self.categorical_column.name}_embedding")
    variable_shape = property(lambda self: TensorShape([self.dimension]))

    def create_state(self, state_manager: Any) -> None:
        def stored(*args: Any, **kwargs: Any) -> Any:
            return load_variable(self.ckpt_to_load_from, str(self.tensor_name_in_ckpt))

        shape = self.categorical_column.num_buckets, self.dimension
        first = self.initializer if self.ckpt_to_load_from is None else stored
        state_manager.create_variable(self, "embedding_weights", shape, dtypes.float32, self.trainable, True, first)

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        ids, weights = self.categorical_column.get_sparse_tensors(transformation_cache, state_manager)
        unsafe = not self.use_safe_embedding_lookup and ids.shape.rank == 2
        lookup: Any = embedding_lookup_sparse if unsafe else safe_embedding_lookup_sparse
        table = state_manager.get_variable(self, "embedding_weights")
        return lookup(table, ids, weights, self.combiner, max_norm=self.max_norm)


def embedding_column(
    categorical_column: Any,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
    use_safe_embedding_lookup: bool = True,
) -> Any:
    """Gives each id a trainable vector, and combines an example's as `tf.nn.safe_embedding_lookup_sparse` does."""
    name, source = getattr(categorical_column, "name", categorical_column), (ckpt_to_load_from, tensor_name_in_ckpt)
    require((dimension or 0) > 0, name, f"`dimension` must be positive, not {dimension}")
    require(source.count(None) != 1, name, "`ckpt_to_load_from` and `tensor_name_in_ckpt` need each other")
    initializer = truncated_normal(0.0, 1 / math.sqrt(dimension)) if initializer is None else initializer
    require(callable(initializer), name, f"`initializer` must be callable, not {initializer!r}")
    return EmbeddingColumn(
        categorical_column, dimension, combiner, initializer, *source, max_norm, trainable, use_safe_embedding_lookup
    )
