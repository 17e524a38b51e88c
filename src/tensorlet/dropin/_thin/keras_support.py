"""Small private functions that only tf-keras calls."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import tensorlet as tf
from tensorlet.core.dispatch import state
from tensorlet.core.type_specs import CompositeTensor


class KerasModeKeys:
    TRAIN, TEST, PREDICT = "train", "test", "predict"


class SourceKind:
    """For the classes of datasets that tf-keras lists, so as not to divide them among DTensor's workers."""


class _Connections(list[SimpleNamespace]):
    def add(self) -> SimpleNamespace:
        self.append(SimpleNamespace())
        return self[-1]


class CallableOptions:
    """The fields of the message that tf-keras fills in for `Session._make_callable_from_options`."""

    def __init__(self) -> None:
        self.feed: list[str] = []
        self.fetch: list[str] = []
        self.target: list[str] = []
        self.tensor_connection, self.run_options = _Connections(), tf.compat.v1.RunOptions()


def get_config() -> Any:
    """A session's default options, which leave the number of threads to `tf.config.threading`."""
    return tf.compat.v1.ConfigProto()


def get_device_name() -> str:
    """What `tf.device` has chosen for eager ops, if anything."""
    return "" if state.eager is None else tf.identity(0.0).device


def is_resource_variable(value: Any) -> bool:
    return isinstance(value, tf.Variable) and value.handle.dtype is tf.resource


def convert_to_tensor_or_composite(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    if not isinstance(value, CompositeTensor):
        return tf.convert_to_tensor(value, dtype, name=name)
    if dtype is not None and (own := getattr(value, "dtype", None)) != dtype:
        raise ValueError(f"Tensor conversion requested dtype {dtype} for a composite tensor with dtype {own}")
    return value


def broadcast_weights(weights: Any, values: Any) -> Any:
    """Weights of the values' shape, from a scalar or from weights of the same rank."""
    values = tf.convert_to_tensor(values)
    weights = tf.convert_to_tensor(weights, values.dtype)
    given, wanted = weights.shape, values.shape
    if given.is_fully_defined() and given == wanted:
        return weights
    if given.rank and wanted.rank is not None:
        sizes = zip(given, wanted)
        if given.rank != wanted.rank or any(b is not None and a not in (None, 1, b) for a, b in sizes):
            raise ValueError(f"weights can not be broadcast to values. values.shape={wanted}. weights.shape={given}.")
    return tf.broadcast_to(weights, tf.shape(values))


def assert_splits_match(nested_splits_lists: Any) -> list[Any]:
    first, *others = nested_splits_lists
    message = "Inputs must have identical ragged splits"
    if any(len(other) != len(first) for other in others):
        raise ValueError(message)
    return [tf.debugging.assert_equal(a, b, message=message) for other in others for a, b in zip(first, other)]


def map_ragged(fn: Any, elems: Any, dtype: Any = None) -> Any:
    return tf.map_fn(fn, elems, fn_output_signature=dtype)
