"""Parsing `tf.train.Example` and `SequenceExample`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor
from tensorlet.objects.sparse import SparseTensor
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.operands import TensorLike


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


class RaggedFeature(NamedTuple):
    """Any number of values, as a `RaggedTensor`. Further `partitions` are not implemented."""

    dtype: Any
    value_key: str | None = None
    partitions: Sequence[Any] = ()
    row_splits_dtype: Any = dtypes.int32
    validate: bool = False


class _Features:
    """Features sorted into the ops' three kinds."""

    def __init__(self, features: Mapping[str, Any] | None) -> None:
        self.sparse: dict[str, Any] = {}
        self.dense: dict[str, Any] = {}
        self.ragged: dict[str, Any] = {}
        kinds = {
            VarLenFeature: self.sparse,
            RaggedFeature: self.ragged,
            FixedLenFeature: self.dense,
            FixedLenSequenceFeature: self.dense,
        }
        for key, feature in sorted((features or {}).items()):
            if type(feature) not in kinds:
                raise ValueError(f"Feature {key!r} is described by {feature!r}, which is no kind of feature.")
            if getattr(feature, "partitions", ()):
                raise errors.UnimplementedError(None, None, f"Tensorlet does not parse the partitions of {key!r}")
            kinds[type(feature)][key] = feature

    def keys(self) -> list[Tensor]:
        ragged = [feature.value_key or key for key, feature in self.ragged.items()]
        return [as_tensor(list(keys), dtypes.string) for keys in (self.sparse, self.dense, ragged)]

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
                defaults.append(
                    as_tensor([], feature.dtype)
                    if value is None
                    else ops.Reshape(as_tensor(value, feature.dtype), as_shape(feature.shape).as_list())
                )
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
        return dict(zip([*self.sparse, *self.dense, *self.ragged], [*map(SparseTensor, *sparse), *dense, *rows]))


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
