"""Asking how code is running and what a value is, and converting to and from `TensorProto`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import scoped, state
from tensorlet.formats import tensor_proto
from tensorlet.objects import nest
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.values import constant
from tensorlet.tf_functions.operands import DTypeLike, TensorLike


def executing_eagerly() -> bool:
    """Whether ops run at once, rather than being added to a graph."""
    return state.graph is None


def inside_function() -> bool:
    """Whether a `tf.function` is being traced."""
    return state.graph is not None and state.graph.building_function


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of a graph."""
    return isinstance(tensor, SymbolicTensor)


def type_spec_from_value(value: TensorLike) -> Any:
    """The spec of a dense or composite tensor."""
    return nest.spec_of(value if nest.kind_of(value) == "composite" else as_tensor(value))


def make_tensor_proto(
    values: TensorLike,
    dtype: DTypeLike = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A `TensorProto`. With `shape`, the values are reshaped to it, or repeated if there is only one."""
    tensor = as_tensor(values, dtype)
    if verify_shape and shape is not None and tensor.shape != shape:
        raise TypeError(f"Expected values of shape {tuple(shape)}, not {tensor.shape}.")
    with scoped(graph=None):
        return tensor_proto.from_array(np.asarray(constant(tensor, shape=shape)), tensor.dtype)


def make_ndarray(tensor: TensorLike) -> np.ndarray:
    """The values in a `TensorProto`."""
    return tensor_proto.to_array(tensor).copy()
