"""How Python's values pass into and out of the graphs of branches and loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.core.type_specs import CompositeTensor
from tensorlet.objects import nest
from tensorlet.objects.graphs.symbolic import SymbolicTensor, located
from tensorlet.objects.tensor_array import TensorArray
from tensorlet.objects.variables import Variable

_PLAIN = (bool, int, float, complex, str, bytes, np.ndarray, np.generic)


def is_symbolic(value: Any) -> bool:
    """Whether it has no value until the graph that is being built runs."""
    return isinstance(value, SymbolicTensor | Variable) and state.graph is not None


def is_traced(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | Variable | CompositeTensor)


def can_be_traced(leaf: Any) -> bool:
    return is_traced(leaf) or isinstance(leaf, _PLAIN) or hasattr(type(leaf), "__tf_tensor__")


def traced(leaf: Any, like: Any = None) -> Any:
    """A tensor, dense or composite. A Python number takes the dtype of `like` if it fits."""
    if isinstance(leaf, CompositeTensor) and not isinstance(leaf, Variable):
        return leaf
    return as_tensor(leaf, dtype_hint=like.dtype if isinstance(like, Tensor | Variable) else None)


def condition(value: Any, construct: str) -> Tensor:
    tensor = as_tensor(value)
    if tensor.dtype is not dtypes.bool or any(extent not in (None, 1) for extent in tensor.shape or ()):
        raise ValueError(
            located(
                f"the condition of {construct} is expected to be a `tf.bool` scalar, but is {tensor.dtype.name} of "
                f"shape {tensor.shape}. Use tf.cast or tf.reduce_any, or to check for None, `is not None`."
            )
        )
    return tensor if tensor.shape.rank == 0 else ops.Reshape(tensor, as_tensor([], dtypes.int32))


def blank(leaf: Any) -> Any:
    """Something of the same type, for where a graph has to give a value that will not be used."""
    if isinstance(leaf, TensorArray):
        flow = TensorArray(leaf.dtype, 0, element_shape=leaf.element_shape).flow
        return nest.spec_of(leaf)._from_components([flow])
    if nest.kind_of(leaf) == "composite":
        return nest.rebuilt(leaf, [*map(blank, nest.components(leaf))])
    if not is_traced(leaf):
        return leaf
    if leaf.dtype is dtypes.variant:
        return ops.OptionalNone()
    if leaf.dtype is dtypes.resource:
        raise TypeError(located("a variable or an iterator cannot be chosen by a tensor in only one branch."))
    zero = as_tensor("" if leaf.dtype is dtypes.string else np.zeros((), leaf.dtype.as_numpy_dtype))
    return ops.Fill([extent or 0 for extent in leaf.shape], zero) if leaf.shape.rank else zero


def describe(leaf: Any) -> str:
    if isinstance(leaf, Tensor):
        return f"dtype {leaf.dtype.name}"
    return repr(nest.spec_of(leaf)) if is_traced(leaf) else "None" if leaf is None else f"a {type(leaf).__name__}"


def are_alike(a: Any, b: Any) -> bool:
    """Whether two tensors, dense or composite, differ at most in their shapes."""
    if isinstance(a, Tensor) != isinstance(b, Tensor) or type(nest.spec_of(a)) is not type(nest.spec_of(b)):
        return False
    first, second = ([getattr(x, "dtype", None), *(y.dtype for y in nest.flatten(x, True))] for x in (a, b))
    return first == second


def require_same_structure(a: Any, b: Any, complaint: str) -> None:
    try:
        nest.assert_same_structure(a, b)
    except (TypeError, ValueError) as error:
        raise TypeError(located(f"{complaint}. {error}")) from None
