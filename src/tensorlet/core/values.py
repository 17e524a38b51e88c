"""The `Tensor` class, and the conversion of users' values to the arrays that kernels take.

Only the modules that operators are written with import this one. All else takes both from `tensors`.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.base import pickles
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.operators import Operators
from tensorlet.core.shapes import TensorShape


@pickles.stable
class Tensor(Operators):
    """An immutable value. The constructor adopts `value`, which nobody may change afterwards.

    `_value` is an ndarray, or for the dtypes `resource` and `variant` the Python object itself. A subclass stands for a
    value that is elsewhere: in a graph, on a device or still being computed. It overrides `_value` and `shape`.
    """

    __slots__ = ("__dict__", "__weakref__", "_dtype", "_value", "assign")  # Keras sets attributes, such as masks
    assign: Any
    """Only a slice of a variable has this."""
    __dlpack__: Any

    def __init__(self, value: Any, dtype: DType) -> None:
        self._value = value
        self._dtype = dtype

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._value.shape if isinstance(self._value, np.ndarray) else ())

    @property
    def ndim(self) -> int:
        return self.shape.rank  # type: ignore[return-value]

    @property
    def device(self) -> str:
        return "/job:localhost/replica:0/task:0/device:CPU:0"

    @property
    def backing_device(self) -> str:
        """The device whose memory holds the tensor, which need not be the one whose op made it."""
        return self.device

    def _as_tensor(self) -> Tensor:
        return self

    def _static_value(self) -> np.ndarray | None:
        return self._value if isinstance(self._value, np.ndarray) else None

    def _handler(self) -> Any:
        """The `dispatch.Handler` of an eager op that has this tensor as an input; None to run it on `_value`."""
        return None

    def set_shape(self, shape: Any) -> None:
        if not self.shape.is_compatible_with(shape):
            raise ValueError(f"Tensor's shape {self.shape} is not compatible with supplied shape {shape}.")

    def get_shape(self) -> TensorShape:
        return self.shape

    def numpy(self) -> Any:
        """A copy of the contents: an array, or for rank 0 a NumPy scalar or `bytes`."""
        value = self._value
        if type(value) is not np.ndarray:
            value = self._array()
        return value.copy() if value.ndim else value[()]

    _numpy = numpy

    def _array(self) -> np.ndarray:
        if not self._dtype.is_numpy_compatible:
            raise TypeError(f"A tensor of dtype {self._dtype.name} has no NumPy value.")
        return np.asarray(self._value, self._dtype.storage)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            view = np.asarray(self._array(), dtype, copy=False).view()
            view.flags.writeable = False
            return view
        return np.array(self._array(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("Scalar tensor has no `len()`")
        return self.shape[0]  # type: ignore[return-value]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("Cannot iterate over a scalar tensor.")
        return (self[index] for index in range(len(self)))

    def __hash__(self) -> int:
        raise TypeError("Tensor is unhashable. Instead, use tensor.ref() as the key.")

    def __bool__(self) -> bool:
        return bool(self._array())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def _item(self) -> Any:
        if (array := self._array()).size != 1:
            raise TypeError(
                f"Only a tensor with one element converts to a Python number, not one of shape {self.shape}."
            )
        return array.item()

    def __index__(self) -> int:
        return operator.index(self._array())

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if self._dtype.is_numpy_compatible else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._value, self._dtype)

    def _text(self, as_repr: bool) -> str:
        if not self._dtype.is_numpy_compatible:
            return f"<{type(self._value).__name__}>"
        array = self._array()
        text = (repr(array) if as_repr else str(array)) if array.ndim else str(array[()])
        return "\n" + text if "\n" in text else text

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self._dtype.name}, numpy={self._text(True)}>"

    def __str__(self) -> str:
        return f"tf.Tensor({self._text(False)}, shape={self.shape}, dtype={self._dtype.name})"


def to_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """An aligned, native-order array of `dtype.storage`. It may share memory with `value`.

    Without `dtype`, Python floats become float32 and ints int32 (int64 if they need it). Floats are rounded to a
    narrower float type; any other conversion that would change a value raises TypeError or ValueError.
    """
    from_python = False
    if isinstance(value, Tensor):
        array = value._array()
    elif isinstance(value, np.ndarray | np.generic) or hasattr(value, "__array__"):
        array = np.asarray(value, object if isinstance(value, bytes | str) else None)
    else:
        array, from_python = _from_python(value), True
    if array.dtype.names and len(array.dtype.names) == 1:  # NumPy's form of a quantized type
        array = array[array.dtype.names[0]]
    if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], bytes | str | bytearray):
        array, from_python = _from_python(array.tolist()), True
    if array.dtype.kind in "OSUT":
        if dtype is None or dtype is dtypes.string:
            return _strings(array)
        if array.size:
            raise TypeError(f"Cannot convert strings to a tensor of dtype {dtype.name}.")
    if dtype is None:
        dtype = _default_dtype(value, array) if from_python else as_dtype(array.dtype)
    if array.dtype != dtype.storage:
        array = _convert(array, dtype)
    return array if array.flags.aligned else array.copy()


def _first_leaf(value: Any) -> Any:
    for _ in range(64):  # NumPy's limit on rank; it also ends a list that contains itself
        if not (isinstance(value, list | tuple) and value):
            break
        value = value[0]
    return value


def _from_python(value: Any) -> np.ndarray:
    """An array for a scalar or nested sequence. Text goes to an object array, which keeps trailing zero bytes."""
    if isinstance(value, bytearray):
        value = bytes(value)
    leaf = _first_leaf(value)
    try:
        array = np.array(value, object if isinstance(leaf, bytes | str) else None)
    except ValueError:
        raise ValueError("Can't convert non-rectangular Python sequence to Tensor.") from None
    if array.dtype.kind in "SU" and not isinstance(leaf, np.ndarray):
        raise ValueError("Can't convert Python sequence with mixed types to Tensor.")
    if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], bytes | str):
        for item in array.flat:
            if isinstance(item, list | tuple):
                raise ValueError("Can't convert non-rectangular Python sequence to Tensor.")
            if not isinstance(item, int | float):
                raise ValueError(f"Cannot convert a value of type {type(item).__name__} to a Tensor.")
        raise ValueError("Can't convert Python sequence with out-of-range integer to Tensor.")
    if array.dtype == np.float64 and type(leaf) is int and array.size and array.max() >= 2**63:
        exact = np.array(value, object)  # NumPy makes floats of small ints mixed with ones that need uint64
        if all(type(item) is int and item >= 0 for item in exact.flat):
            return exact.astype(np.uint64)
    return array


def _default_dtype(value: Any, array: np.ndarray) -> DType:
    if hasattr(_first_leaf(value), "dtype"):
        return as_dtype(array.dtype)
    if array.dtype.kind == "f":
        return dtypes.float32
    if array.dtype.kind in "iu":
        return dtypes.int32 if not array.size or -(2**31) <= array.min() <= array.max() < 2**31 else dtypes.int64
    return as_dtype(array.dtype)


def _strings(array: np.ndarray) -> np.ndarray:
    items = array.ravel().tolist()
    if array.dtype.kind == "O" and set(map(type, items)) <= {bytes}:
        return array
    result = np.empty(len(items), object)
    result[:] = [item.encode("utf-8", "surrogateescape") if isinstance(item, str) else _bytes(item) for item in items]
    return result.reshape(array.shape)


def _bytes(item: Any) -> bytes:
    if isinstance(item, Tensor) and not item.ndim:
        item = item.numpy()
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    if isinstance(item, list | tuple | np.ndarray):
        raise ValueError("Can't convert non-rectangular Python sequence to Tensor.")
    raise ValueError(f"Can't convert a mix of strings and other values ({item!r}) to Tensor.")


def _convert(array: np.ndarray, dtype: DType) -> np.ndarray:
    if not array.size:
        return np.empty(array.shape, dtype.storage)
    source = as_dtype(array.dtype)
    inexact, source_inexact = dtype.is_floating or dtype.is_complex, source.is_floating or source.is_complex
    if dtype.storage.kind == "O" or (source.is_complex and not dtype.is_complex) or (source_inexact and not inexact):
        raise TypeError(f"Cannot convert {source.name} values to a tensor of dtype {dtype.name}.")
    if dtype.is_bool and not source.is_bool:
        raise TypeError(f"Cannot convert {source.name} values to a tensor of dtype bool.")
    with np.errstate(all="ignore"):
        result = array.astype(dtype.storage)
        if inexact:
            finite = np.isfinite(result)
            changed = None if finite.all() else np.isfinite(array) & ~finite
        else:
            changed = (result.astype(array.dtype) != array) | ((result < 0) != (array < 0))
    if changed is not None and changed.any():
        raise ValueError(f"The value {array[changed].flat[0]} is out of range for dtype {dtype.name}.")
    return result
