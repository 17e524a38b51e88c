"""What all feature columns share. A column holds no state: a `state_manager` keeps its variables and tables."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, Self

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.raw import ops
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.values import convert_to_tensor
from tensorlet.tf_functions import sparse
from tensorlet.tf_functions.random import version1_initializers


class FeatureColumn:
    """A column has a `name`, a `parse_example_spec`, and `parents`, which are other columns or keys of features."""

    def transform_feature(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        raise NotImplementedError

    def create_state(self, state_manager: Any) -> None:
        """Makes the column's variables."""


class DenseColumn(FeatureColumn):
    """Gives each example numbers of the shape `variable_shape`."""

    def get_dense_tensor(self, transformation_cache: FeatureTransformationCache, state_manager: Any) -> Any:
        return transformation_cache.get(self, state_manager)


class SequenceDenseColumn(FeatureColumn):
    """Its `get_sequence_dense_tensor` gives each step of each example numbers of the shape `variable_shape`."""

    class TensorSequenceLengthPair(NamedTuple):
        dense_tensor: Any
        sequence_length: Any


class FeatureTransformationCache:
    """One batch of features, and what columns have made of them."""

    def __init__(self, features: Mapping[Any, Any]) -> None:
        self._features = dict(features)
        self._made: dict[Any, Any] = {}

    def get(self, key: Any, state_manager: Any, training: Any = None) -> Any:
        """The feature with this key, or what this column gives."""
        if key in self._made:
            return self._made[key]
        if key in self._features:
            made = _with_two_axes(key, self._features[key])
        elif not isinstance(key, FeatureColumn):
            raise ValueError(f"There is no feature {key!r} among {list(self._features)}.")
        else:
            wanted = "training" in inspect.signature(key.transform_feature).parameters
            made = key.transform_feature(self, state_manager, **({"training": training} if wanted else {}))
        return self._made.setdefault(key, made)


def _with_two_axes(key: Any, feature: Any) -> Any:
    """A vector has one value for each example."""
    x = feature if isinstance(feature, SparseTensor) else convert_to_tensor(feature)
    require(x.shape.rank != 0, key, "the feature is a scalar, but needs an axis for the batch")
    if isinstance(x, SparseTensor):
        return sparse.expand_dims(x) if x.shape.rank == 1 else x
    if x.shape.rank is None:
        return ops.Reshape(x, ops.ConcatV2([ops.Shape(x), [1]], 0)[: ops.Maximum(ops.Rank(x), 2)])
    return ops.ExpandDims(x, -1) if x.shape.rank == 1 else x


def require(holds: Any, name: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"In the feature column {name!r}, {fault}.")


class BuiltInColumn(FeatureColumn):
    """A frozen dataclass, whose name and fields are those that TensorFlow writes in a config."""

    @property
    def parents(self) -> list[Any]:
        return [getattr(self, field) for field in _PARENTS if hasattr(self, field)]

    @property
    def name(self) -> str:
        return getattr(self.parents[0], "name", self.parents[0])

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.parents[0].parse_example_spec

    def __init_subclass__(cls) -> None:
        _CLASSES[cls.__name__] = cls

    def get_config(self) -> dict[str, Any]:
        return {field: _written(field, value) for field, value in vars(self).items()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None, columns_by_name: Any = None) -> Self:
        return cls(**{field: _read(field, value, custom_objects) for field, value in config.items()})


_PARENTS = ("key", "source_column", "categorical_column", "weight_feature_key")
_CLASSES: dict[str, Any] = {}
_INITIALIZERS = {cls.__name__: cls for cls in vars(version1_initializers).values() if hasattr(cls, "_make")}


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


def _written(field: str, value: Any) -> Any:
    if field == "keys":
        return tuple(map(serialize_feature_column, value))
    if hasattr(value, "get_config"):
        return serialize_feature_column(value)
    if callable(value):
        if not hasattr(value, "__name__"):
            raise ValueError(f"The `{field}` {value!r} cannot be saved, as it has no `get_config` and no name.")
        return value.__name__
    return value.name if field == "dtype" else value


def _read(field: str, value: Any, custom_objects: Any) -> Any:
    if field == "keys":
        return tuple(deserialize_feature_column(key, custom_objects) for key in value)
    if field in _PARENTS:
        return deserialize_feature_column(value, custom_objects)
    if field in ("initializer", "normalizer_fn") and isinstance(value, str | Mapping):
        if isinstance(value, str):
            return _named(value, {}, custom_objects)
        return _named(value["class_name"], _INITIALIZERS, custom_objects).from_config(value["config"])
    return dtypes.as_dtype(value) if field == "dtype" else as_tuples(value)


def _named(name: str, known: Mapping[str, Any], custom_objects: Any) -> Any:
    if (found := (custom_objects or {}).get(name, known.get(name))) is None:
        raise ValueError(f"A feature column's config names {name!r}, which is unknown. Pass it in `custom_objects`.")
    return found


def serialize_feature_column(fc: Any) -> Any:
    return fc if isinstance(fc, str) else {"class_name": type(fc).__name__, "config": fc.get_config()}


def deserialize_feature_column(config: Any, custom_objects: Any = None, columns_by_name: Any = None) -> Any:
    """Equal columns share their results and state, so `columns_by_name` is only passed on, for users' own classes."""
    if isinstance(config, str):
        return config
    cls = _named(config["class_name"], _CLASSES, custom_objects)
    return cls.from_config(config["config"], custom_objects=custom_objects, columns_by_name=columns_by_name)


def make_parse_example_spec(feature_columns: Iterable[Any]) -> dict[str, Any]:
    """The `features` with which `tf.io.parse_example` gives what these columns read."""
    spec: dict[str, Any] = {}
    for column in feature_columns:
        require(isinstance(column, FeatureColumn), column, f"a {type(column).__name__} is given for a column")
        for key, feature in column.parse_example_spec.items():
            require(spec.setdefault(key, feature) == feature, column.name, f"{key!r} is {feature}, not {spec[key]}")
    return spec


def _refused(name: str, instead: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        message = f"Tensorlet does not implement feature_column.{name}, which is for Estimators. Use {instead}"
        raise errors.UnimplementedError(None, None, message)

    return refuse


shared_embeddings = _refused("shared_embeddings", "one Keras Embedding layer on each of the features")
input_layer = _refused("input_layer", "tf-keras's DenseFeatures layer")
linear_model = _refused("linear_model", "tf-keras's DenseFeatures layer and its LinearModel")
