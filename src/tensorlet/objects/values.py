"""Making tensors from users' values: eager ones, or while a graph is built, its constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core import conversion
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import dispatch, state
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor


def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None) -> Tensor:
    """Converts a tensor, array, list or scalar. `dtype_hint` is used if `dtype` is not given and the value fits it."""
    tensor = as_tensor(value, dtype, dtype_hint)
    return tensor if isinstance(value, AnyTensor) else _placed(tensor, name)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const") -> Tensor:
    """Makes a tensor. With `shape`, the value is reshaped to it, or repeated if it has one element."""
    tensor = as_tensor(value, dtype)
    if shape is not None:
        array = tensor._value if (known := tensor._static_value()) is None else known
        extents = tuple(map(int, shape)) if np.iterable(shape) else (shape,)
        if array.size != 1 and array.size != np.prod(extents):
            raise TypeError(f"A value of shape {array.shape} cannot fill a tensor of shape {extents}.")
        filled = np.broadcast_to(array.reshape(()), extents).copy() if array.size == 1 else array.reshape(extents)
        tensor = conversion.literal(filled, tensor.dtype)
    return _placed(tensor, name)


def checked(value: Tensor, condition: Any, *data: Any) -> Tensor:
    """`value`, once the condition is seen to hold. A session runs only the assertions that something waits for."""
    check = ops.Assert(condition, list(data))
    if check is None or check.graph.building_function:
        return value
    with check.graph.as_default(), check.graph.control_dependencies([check]):
        return ops.Identity(value)


def _placed(tensor: Tensor, name: str | None) -> Tensor:
    if state.graph is None or type(tensor) is not Tensor or not tensor.dtype.is_numpy_compatible:
        return tensor
    return dispatch("Const", (), {"value": tensor._value, "dtype": tensor.dtype}, name)[0]
