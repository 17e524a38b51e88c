"""TensorFlow's element types. Each is a singleton, so `is` compares them."""

from __future__ import annotations

import builtins
from importlib import import_module
from typing import Any

import numpy as np

from tensorlet.base import pickles

_REF_OFFSET = 100
"""In files, a reference type's number is its base type's plus this."""

_BY_ENUM: dict[int, DType] = {}


@pickles.stable
class DType:
    """The type of a tensor's elements. `storage` is the NumPy dtype of the arrays that kernels see."""

    __slots__ = (
        "as_datatype_enum",
        "is_bool",
        "is_complex",
        "is_floating",
        "is_integer",
        "is_quantized",
        "is_unsigned",
        "name",
        "storage",
    )
    as_datatype_enum: int
    name: str
    storage: np.dtype
    is_bool: builtins.bool
    is_complex: builtins.bool
    is_floating: builtins.bool
    is_integer: builtins.bool
    is_quantized: builtins.bool
    is_unsigned: builtins.bool

    def __new__(cls, type_enum: Any) -> DType:
        return as_dtype(type_enum)

    @property
    def as_numpy_dtype(self) -> Any:
        if self.is_quantized:
            return np.dtype([(self.name, self.storage)])
        return object if self.storage.kind == "O" else self.storage.type

    @property
    def base_dtype(self) -> DType:
        return self

    @property
    def real_dtype(self) -> DType:
        return float32 if self is complex64 else float64 if self is complex128 else self

    @property
    def is_numeric(self) -> builtins.bool:
        return self.storage.kind not in "Ob" and self.as_datatype_enum <= uint64.as_datatype_enum

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self is not resource and self is not variant

    @property
    def size(self) -> int:
        """Bytes per element, or 0 where that varies."""
        return 0 if self.storage.kind == "O" else self.storage.itemsize

    @property
    def min(self) -> Any:
        return self._info("minimum").min

    @property
    def max(self) -> Any:
        return self._info("maximum").max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities in this type."""
        if self.is_floating:
            return 0, 1
        return (False, True) if self.is_bool else (0, self.max)

    def _info(self, wanted: str) -> Any:
        if self.is_floating:
            return finfo(self.storage)
        if self.is_integer:
            return (import_module("ml_dtypes") if isinstance(self, _MlDType) else np).iinfo(self.storage)
        raise TypeError(f"Cannot find {wanted} value of {self}.")

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType) or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


class _MlDType(DType):
    """A type that NumPy gets from ml_dtypes, whose import is slower than NumPy's own and so waits until needed."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name != "storage":
            raise AttributeError(f"'DType' object has no attribute {name!r}")
        self.storage = np.dtype(getattr(import_module("ml_dtypes"), self.name))
        return self.storage


def _define(enum: int, name: str, storage: Any = None, kind: type[DType] = DType) -> DType:
    dtype = object.__new__(kind)
    dtype.as_datatype_enum, dtype.name = enum, name
    if kind is DType:
        dtype.storage = np.dtype(storage or name)
    dtype.is_bool = name == "bool"
    dtype.is_complex = name.startswith("complex")
    dtype.is_floating = "float" in name
    dtype.is_integer = name.startswith(("int", "uint"))
    dtype.is_quantized = name.startswith("q")
    dtype.is_unsigned = name.startswith("uint")
    _BY_ENUM[enum] = _BY_ENUM[enum + _REF_OFFSET] = dtype
    return dtype


float32 = _define(1, "float32")
float64 = double = _define(2, "float64")
int32 = _define(3, "int32")
uint8 = _define(4, "uint8")
int16 = _define(5, "int16")
int8 = _define(6, "int8")
string = _define(7, "string", object)
complex64 = _define(8, "complex64")
int64 = _define(9, "int64")
bool = _define(10, "bool")
qint8 = _define(11, "qint8", np.int8)
quint8 = _define(12, "quint8", np.uint8)
qint32 = _define(13, "qint32", np.int32)
bfloat16 = _define(14, "bfloat16", kind=_MlDType)
qint16 = _define(15, "qint16", np.int16)
quint16 = _define(16, "quint16", np.uint16)
uint16 = _define(17, "uint16")
complex128 = _define(18, "complex128")
float16 = half = _define(19, "float16")
resource = _define(20, "resource", object)
variant = _define(21, "variant", object)
uint32 = _define(22, "uint32")
uint64 = _define(23, "uint64")
float8_e5m2 = _define(24, "float8_e5m2", kind=_MlDType)
float8_e4m3fn = _define(25, "float8_e4m3fn", kind=_MlDType)
float8_e4m3fnuz = _define(26, "float8_e4m3fnuz", kind=_MlDType)
float8_e4m3b11fnuz = _define(27, "float8_e4m3b11fnuz", kind=_MlDType)
float8_e5m2fnuz = _define(28, "float8_e5m2fnuz", kind=_MlDType)
int4 = _define(29, "int4", kind=_MlDType)
uint4 = _define(30, "uint4", kind=_MlDType)
int2 = _define(31, "int2", kind=_MlDType)
uint2 = _define(32, "uint2", kind=_MlDType)
float4_e2m1fn = _define(33, "float4_e2m1fn", kind=_MlDType)

ALL = tuple(dtype for enum, dtype in _BY_ENUM.items() if enum < _REF_OFFSET)
QUANTIZED_DTYPES = frozenset(dtype for dtype in ALL if dtype.is_quantized)

_BY_NAME = {dtype.name: dtype for dtype in ALL} | {"half": half, "float": float32, "double": double}
_BY_NUMPY = {
    np.dtype(dtype.as_numpy_dtype): dtype for dtype in ALL if type(dtype) is DType and dtype.is_numpy_compatible
}
_BY_PYTHON = {float: float32, str: string, bytes: string}


def finfo(storage: np.dtype) -> Any:
    """`np.finfo`, for the extension types too."""
    return (import_module("ml_dtypes") if isinstance(as_dtype(storage), _MlDType) else np).finfo(storage)


def complex_of(dtype: DType) -> DType:
    """The complex type that has the precision of `dtype`."""
    return complex64 if dtype.real_dtype is float32 else complex128


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, a number from a file, a name, or a NumPy or Python type."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, np.dtype):
        found = _BY_NUMPY.get(type_value) or (string if type_value.kind in "SUT" else _BY_NAME.get(type_value.name))
    elif isinstance(type_value, int | np.integer):
        found = _BY_ENUM.get(int(type_value))
    elif isinstance(type_value, str):
        found = _BY_NAME.get(type_value.removesuffix("_ref"))
    elif isinstance(type_value, type):
        if type_value in _BY_PYTHON:
            return _BY_PYTHON[type_value]
        if type_value in (int, builtins.bool, complex, object) or issubclass(type_value, np.generic):
            return as_dtype(np.dtype(type_value))
    elif hasattr(type_value, "as_datatype_enum"):
        found = _BY_ENUM.get(type_value.as_datatype_enum)
    if found is None:
        raise TypeError(f"Cannot convert {type_value!r} to a TensorFlow DType.")
    return found
