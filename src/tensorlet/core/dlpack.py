"""Host tensors to and from DLPack.

NumPy makes and consumes the capsules, so deleters are native code that is safe on any thread and at exit. It sees only
unsigned integers: the real element type is written into, or read from, the DLTensor here.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tensorlet.base import locks
from tensorlet.base.binary import capsule_name, capsule_pointer, new_capsule, rename_capsule
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.values import Tensor

CPU = 1, 0
ALIGNMENT = 64
"""TensorFlow aborts on memory that is less aligned, and JAX copies it."""
_IS_COPIED = 2
_HOST_KINDS = (1, 3, 11)
"""DLPack's device types for ordinary and pinned memory."""
_VERSIONED = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
_PLAIN, _USED, _WITH_VERSION = b"dltensor", b"used_dltensor", b"dltensor_versioned"
_CODES = {
    **{f"{name}{bits}": (code, bits) for code, name in enumerate(["int", "uint"]) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{"bfloat16": (4, 16), "complex64": (5, 64), "complex128": (5, 128), "bool": (6, 8)},
    **{"float8_e4m3b11fnuz": (9, 8), "float8_e4m3fn": (10, 8), "float8_e4m3fnuz": (11, 8)},
    **{"float8_e5m2": (12, 8), "float8_e5m2fnuz": (13, 8)},
}
_NAMES = {code: name for name, code in _CODES.items()}

_moving = locks.new()

importers: dict[int, Callable[[Any], Tensor]] = {}
"""For a DLPack device type other than the host's, what takes a producer or a capsule of it."""


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class DLManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("manager", ctypes.c_void_p), ("deleter", Deleter))


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


def _described(capsule: Any) -> DLTensor:
    name = capsule_name(capsule)
    if name == _PLAIN:
        return DLManagedTensor.from_address(capsule_pointer(capsule, name)).tensor
    if name != _WITH_VERSION:
        raise invalid(f"Expected a capsule named 'dltensor', not {name!r}. A DLPack capsule can be used only once.")
    managed = _VersionedTensor.from_address(capsule_pointer(capsule, name))
    if managed.major != 1:
        raise invalid(f"DLPack version {managed.major} is not supported; version 1 is")
    return managed.tensor


def _compact(shape: Any) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class _Export:
    """Shows an array as unsigned integers, and holds it and its strides for as long as the consumer needs them."""

    def __init__(self, array: np.ndarray, read_only: bool) -> None:
        self.array, self.strides = array, (ctypes.c_int64 * array.ndim)(*_compact(array.shape))
        kind = np.dtype(f"{'c' if array.itemsize == 16 else 'u'}{array.itemsize}")
        data = array.ctypes.data, read_only
        self.__array_interface__ = {"version": 3, "shape": array.shape, "typestr": kind.str, "data": data}


class OutsideMemory:
    """Bytes that other code may see, which last as long as `owner`. No array owns them, so none updates them."""

    def __init__(self, owner: object, address: int, size: int) -> None:
        self._owner = owner
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, False)}


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    block = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    skip = -block.ctypes.data % ALIGNMENT
    memory = np.asarray(OutsideMemory(block, block.ctypes.data + skip, block.size - skip))
    copy = np.ndarray(array.shape, array.dtype, memory)
    copy[...] = array
    return copy


def _is_outside(array: Any) -> bool:
    """Whether the memory came from DLPack or from C, or has been shown to them."""
    while isinstance(array, np.ndarray):
        array = array.base
    return type(array) is OutsideMemory or type(array).__name__ == "PyCapsule"


def exposed(tensor: Tensor) -> np.ndarray:
    """A plain tensor's array, compact, for code that could write to it.

    It may be a variable's too, or a model's constant, or another tensor's. So the tensor first gets its own, once.
    """
    with _moving:
        array = np.asarray(tensor._value)
        if not (array.flags.c_contiguous and _is_outside(array)):
            array = tensor._value = _aligned_copy(array)
        return array


def export(tensor: Tensor, max_version: Any = None, dl_device: Any = None, copy: bool | None = None) -> Any:
    """A capsule for a plain tensor."""
    if tensor.dtype.name not in _CODES:
        raise invalid(f"DLPack has no type for a tensor of dtype {tensor.dtype.name}")
    if dl_device is not None and tuple(dl_device) != CPU:
        raise BufferError(f"The tensor is in host memory, and cannot be exported to the DLPack device {dl_device}")
    array = np.asarray(tensor._value) if copy else exposed(tensor)
    copied = copy or array.ctypes.data % ALIGNMENT
    if copied and copy is False:
        raise BufferError(f"The tensor's memory is not aligned to {ALIGNMENT} bytes, so exporting it needs a copy")
    versioned = _VERSIONED and max_version is not None and max_version[0] >= 1
    held = _Export(_aligned_copy(array) if copied else array, versioned and not copy)
    view = np.asarray(held)
    capsule = view.__dlpack__(max_version=(1, 0)) if versioned else view.__dlpack__()
    described = _described(capsule)
    described.code, described.bits = _CODES[tensor.dtype.name]
    described.strides = held.strides
    if copied and versioned:
        _VersionedTensor.from_address(capsule_pointer(capsule, _WITH_VERSION)).flags |= _IS_COPIED
    return capsule


def from_dlpack(dlcapsule: Any) -> Tensor:
    """A tensor on the memory of a capsule, or of an object with `__dlpack__`."""
    if hasattr(dlcapsule, "__dlpack__"):
        if (importer := importers.get(dlcapsule.__dlpack_device__()[0])) is not None:
            return importer(dlcapsule)
        try:
            dlcapsule = dlcapsule.__dlpack__(**{"max_version": (1, 0)} if _VERSIONED else {})
        except TypeError:  # a producer from before versions
            dlcapsule = dlcapsule.__dlpack__()
    if type(dlcapsule).__name__ != "PyCapsule":
        raise TypeError(f"Expected a DLPack capsule or an object with __dlpack__, not {type(dlcapsule).__name__}")
    described = _described(dlcapsule)
    if described.device_type in importers:
        return importers[described.device_type](dlcapsule)
    dtype, own = _checked_dtype(described), described.code
    described.code = 5 if described.bits == 128 else 1
    try:
        array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: dlcapsule))  # NumPy takes no bare capsule
    except (BufferError, RuntimeError, ValueError) as error:
        described.code = own
        raise invalid(f"Cannot take the DLPack tensor: {error}") from None
    described.code = own
    array.flags.writeable = False
    return Tensor(array.view(dtype.storage), dtype)


def describe(capsule: Any) -> tuple[dtypes.DType, int]:
    """For an importer: the dtype of a capsule that a tensor can share, and the number of its device."""
    described = _described(capsule)
    return _checked_dtype(described), described.device_id


def _checked_dtype(described: DLTensor) -> dtypes.DType:
    """Refuses what a tensor cannot share before the capsule is consumed, so that it stays its producer's."""
    if described.device_type not in (*_HOST_KINDS, *importers):
        raise invalid(f"DLPack device type {described.device_type} is not supported; host memory is")
    if (name := _NAMES.get((described.code, described.bits))) is None:
        raise invalid(f"DLPack type code {described.code} with {described.bits} bits is not supported")
    if described.lanes != 1:
        raise invalid(f"A DLPack tensor must have 1 lane in each element, not {described.lanes}")
    if not 0 <= described.ndim <= 64 or (described.ndim and not described.shape):
        raise invalid(f"A DLPack tensor needs a shape of at most 64 extents, but has rank {described.ndim}")
    shape = described.shape[: described.ndim]
    if any(extent < 0 for extent in shape) or not (described.data or 0 in shape):
        raise invalid(f"A DLPack tensor of shape {shape} has a negative extent or no data")
    if described.byte_offset:
        raise invalid(f"A DLPack tensor must have a byte_offset of 0, not {described.byte_offset}")
    if described.strides and 0 not in shape:
        strides = described.strides[: described.ndim]
        if any(extent != 1 and given != wanted for extent, given, wanted in zip(shape, strides, _compact(shape))):
            raise invalid(f"A DLPack tensor must be compact and row-major, but shape {shape} has strides {strides}")
    return dtypes.as_dtype(name)


def to_address(tensor: Tensor) -> int:
    """A `DLManagedTensor*` for C, whose deleter the caller must see to."""
    capsule = tensor.__dlpack__()
    address = capsule_pointer(capsule, _PLAIN)
    rename_capsule(capsule, _USED)
    return address


def from_address(address: int) -> Tensor:
    """Takes over a `DLManagedTensor*`. If that fails, it is still the caller's."""
    if not address:
        raise invalid("The DLManagedTensor is NULL")
    return from_dlpack(new_capsule(address, _PLAIN, None))


def call_deleter(address: int) -> None:
    if address and (deleter := DLManagedTensor.from_address(address).deleter):
        deleter(address)
