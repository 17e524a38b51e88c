"""Users' values as tensors. Python and NumPy values become eager tensors even while tracing: a graph captures them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import dispatch
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.shapes import TensorShape
from tensorlet.core.values import Tensor, to_array

_FRESH = (list, tuple, int, float, str, bytes)
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_EXACT_IN_FLOAT32 = 2**24
_INT = {int}
_converters: list[tuple[int, tuple[type, ...], Callable[..., Any]]] = []

literal: Callable[[np.ndarray, DType], Tensor] = Tensor
"""Makes the tensor for a converted value. While any thread is in a device scope, it is one that puts it there."""


def as_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None) -> Tensor:
    """Converts a tensor, variable, array, scalar or nested list of those.

    `dtype_hint` is used if `dtype` is not given and the value fits it.
    """
    if dtype is not None and type(dtype) is not DType:
        dtype = as_dtype(dtype)
    if isinstance(value, AnyTensor):
        tensor = value._as_tensor()
        if dtype is not None and dtype is not tensor.dtype:
            given = tensor.dtype.name
            raise ValueError(f"Tensor conversion requested dtype {dtype.name} for Tensor with dtype {given}")
        return tensor
    if type(value) is float and (dtype or dtype_hint or dtypes.float32) is dtypes.float32 and abs(value) < _FLOAT32_MAX:
        return literal(np.array(value, np.float32), dtypes.float32)
    wanted = dtype or dtype_hint
    if type(value) is int and wanted is dtypes.float32 and abs(value) < _EXACT_IN_FLOAT32:
        return literal(np.array(value, np.float32), wanted)
    if (wanted is None or wanted is dtypes.int32) and (small := small_integers(value)) is not None:
        return small
    if isinstance(value, list | tuple) and (first := first_tensor(value)) is not None:
        return _packed(value, dtype or as_dtype(first.dtype), casting=dtype is not None)
    if isinstance(value, TensorShape):
        value.assert_is_fully_defined()
        return as_tensor(value.as_list(), dtype or (None if value.rank else dtypes.int32), dtype_hint)
    if hasattr(value, "__tf_tensor__"):
        return as_tensor(value.__tf_tensor__(dtype, None), dtype)
    if _converters and (converted := _by_converter(value, dtype)) is not NotImplemented:
        return as_tensor(converted, dtype)
    if hasattr(value, "asset_path"):
        return as_tensor(value.asset_path, dtype)
    if dtype is None and dtype_hint is not None:
        try:
            dtype = as_dtype(dtype_hint)
            return literal(to_array(value, dtype).copy(), dtype)
        except (TypeError, ValueError):
            dtype = None
    try:
        array = to_array(value, dtype)
    except (TypeError, ValueError):
        if (forced := _forced(value, dtype)) is None:
            raise
        array = forced
    if dtype is None:
        quantized = isinstance(value, np.ndarray) and value.dtype.names
        dtype = as_dtype(value.dtype if quantized else array.dtype)
    return literal(array if isinstance(value, _FRESH) else array.copy(), dtype)


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Has `conversion_func(value, dtype=, name=, as_ref=)` convert a class. It may give NotImplemented to pass.

    Lower priorities are asked first. A class's own `__tf_tensor__` comes before them all.
    """
    classes = base_type if isinstance(base_type, tuple) else (base_type,)
    if not all(isinstance(one, type) for one in classes) or not callable(conversion_func):
        raise TypeError(f"Expected a type or a tuple of types, and a callable. Got {base_type!r}, {conversion_func!r}.")
    if any(issubclass(one, int | float | np.generic | np.ndarray) for one in classes):
        raise TypeError("Cannot register conversions for Python numeric types and NumPy scalars and arrays.")
    if not all(hasattr(one, "__tf_tensor__") for one in classes):
        _converters[:] = sorted([*_converters, (priority, classes, conversion_func)], key=lambda entry: entry[0])


def _by_converter(value: Any, dtype: DType | None) -> Any:
    for _, classes, convert in _converters:
        result = convert(value, dtype=dtype, name=None, as_ref=False) if isinstance(value, classes) else NotImplemented
        if result is not NotImplemented:
            return result
    return NotImplemented


def _packed(value: Any, dtype: DType, casting: bool) -> Tensor:
    """Stacks nested lists that hold tensors. Unlike a lone tensor, those are cast to a dtype that is asked for."""
    if isinstance(value, list | tuple) and first_tensor(value) is not None:
        return dispatch("Pack", [_packed(item, dtype, casting) for item in value], {"N": len(value)}, "packed")[0]
    if casting and isinstance(value, AnyTensor) and (tensor := value._as_tensor()).dtype is not dtype:
        return dispatch("Cast", (tensor,), {"DstT": dtype}, None)[0]
    return as_tensor(value, dtype)


def _forced(value: Any, dtype: DType | None) -> np.ndarray | None:
    """The lossy conversions that programs rely on: NumPy's numbers are cast, and a float overflows to infinity."""
    if dtype is None or dtype.storage.kind == "O":
        return None
    from_numpy = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    if not (from_numpy or (dtype.is_floating and isinstance(value, int | float))):
        return None
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(dtype.storage)


def small_integers(value: Any) -> Tensor | None:
    """The quick way for a Python integer, or a flat list of some, that int32 can hold. None for anything else."""
    kind = type(value)
    if kind is int or ((kind is list or kind is tuple) and set(map(type, value)) == _INT):
        try:
            return literal(np.array(value, np.int32), dtypes.int32)
        except OverflowError:
            pass
    return None


def as_indices(value: Any) -> Tensor:
    """Converts axes, extents or positions. Python's integers become int32 where they fit, and so does an empty list."""
    if (small := small_integers(value)) is not None:
        return small
    if isinstance(value, list | tuple) and (first := first_tensor(value)) is not None:
        return _packed(value, dtypes.int64 if first.dtype == dtypes.int64 else dtypes.int32, casting=True)
    return as_tensor(value, dtype_hint=None if hasattr(value, "dtype") else dtypes.int32)


def first_tensor(values: Any, depth: int = 0) -> Any:
    """The first tensor or variable in nested lists, or None."""
    kinds = set(map(type, values))
    if depth < 64 and any(issubclass(kind, AnyTensor | list | tuple) for kind in kinds):
        for item in values:
            found = first_tensor(item, depth + 1) if isinstance(item, list | tuple) else item
            if isinstance(found, AnyTensor):
                return found
    return None


def as_tensors(*values: Any, dtype_hint: Any = None) -> list[Tensor]:
    """Converts operands that should have one type: that of the first tensor among them, or else of the first value."""
    first = first_tensor(values)
    dtype = None if first is None else first.dtype
    tensors = []
    for value in values:
        tensors.append(as_tensor(value, None if isinstance(value, AnyTensor) else dtype, dtype_hint))
        dtype = dtype or tensors[0].dtype
    return tensors


def static_value(value: Any) -> np.ndarray | None:
    """The elements of a tensor if they are known without running a graph. The caller must not change them."""
    return as_tensor(value)._static_value()
