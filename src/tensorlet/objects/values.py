"""Making tensors from users' values."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core.dtypes import as_dtype
from tensorlet.core.tensors import Tensor, to_array


def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None) -> Tensor:
    """Converts a tensor, array, list or scalar. `dtype_hint` is used if `dtype` is not given and the value fits it."""
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(value, Tensor):
        if dtype is not None and dtype is not value.dtype:
            raise ValueError(f"Tensor conversion requested dtype {dtype.name} for Tensor with dtype {value.dtype.name}")
        return value
    if dtype is None and dtype_hint is not None:
        try:
            return convert_to_tensor(value, dtype_hint)
        except (TypeError, ValueError):
            pass
    array = to_array(value, dtype)
    if dtype is None:
        quantized = isinstance(value, np.ndarray) and value.dtype.names
        dtype = as_dtype(value.dtype if quantized else array.dtype)
    fresh = isinstance(value, list | tuple | int | float | str | bytes)
    return Tensor(array if fresh else array.copy(), dtype)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """Makes a tensor. With `shape`, the value is reshaped to it, or repeated if it has one element."""
    tensor = convert_to_tensor(value, dtype)
    if shape is None:
        return tensor
    array, extents = tensor._value, tuple(shape) if np.iterable(shape) else (shape,)
    if array.size == 1:
        return Tensor(np.broadcast_to(array.reshape(()), extents).copy(), tensor.dtype)
    if array.size != np.prod(extents):
        raise TypeError(f"A value of shape {array.shape} cannot fill a tensor of shape {extents}.")
    return Tensor(array.reshape(extents), tensor.dtype)
