"""TFE_TensorHandles, which are C structs, to and from `Tensor`s. A TF_AbstractTensor is the same struct.

A handle either is a plain TF_Tensor, for which each shell gets a new `Tensor`, or holds one `Tensor` of any kind.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensorlet.capi import handles, tensors, values
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib
from tensorlet.core import dtypes
from tensorlet.core.resources import Resource
from tensorlet.core.tensors import Tensor

_HANDLE, _VOID = ffi.typeof("TFE_TensorHandle*"), ffi.typeof("void*")
_TYPES = {dtype.as_datatype_enum: dtype for dtype in dtypes.ALL}
_SMALL = 4096
"""Up to this many bytes, a result is copied, so that nothing that is done with its handle needs Python."""


class _HandleObject(NamedTuple):
    tensor: Tensor
    array: Any
    """What the handle's TF_Tensor is on. The `Tensor` may move to other memory."""


def checked(address: Any, label: str = "A handle") -> Pointer:
    """The struct behind a pointer or a number, as a void*."""
    if not (handle := ffi.cast(_HANDLE, address)) or handle.tag != lib.TL_HANDLE_TAG:
        raise invalid(f"{label} has been deleted" if handle else f"{label} is NULL")
    return ffi.cast(_VOID, handle)


def get(address: Any, label: str = "A handle") -> Tensor:
    if not (handle := ffi.cast(_HANDLE, address)) or handle.tag != lib.TL_HANDLE_TAG:
        checked(address, label)
    if handle.object:
        return handles.get(handle.object).tensor
    return Tensor(tensors.value(handle.tensor), _TYPES[handle.dtype])


def objects(array: Pointer, count: int) -> list[Tensor]:
    return [get(item) for item in values.items(array, count)]


def new(tensor: Tensor) -> Pointer:
    """A handle for C to delete, which holds this very object."""
    value: Any = tensor._value if type(tensor) is Tensor else None
    dtype, view = tensor._dtype, ffi.NULL
    if dtype is dtypes.resource and isinstance(value, Resource):
        view = tensors.new(value, dtype)
    elif _is_numbers(value, dtype) and value.flags.c_contiguous and value.flags.aligned:
        view = tensors.borrowed(value, dtype)
    return _made(dtype, view, _HandleObject(tensor, value))


def for_result(tensor: Tensor) -> Pointer:
    """Like `new`, for a tensor whose identity and memory matter to nobody."""
    if type(tensor) is Tensor and _is_numbers(value := tensor._value, tensor._dtype) and value.nbytes <= _SMALL:
        return _made(tensor._dtype, tensors.new(value, tensor._dtype, _SMALL), None)
    return new(tensor)


def spare(op: Pointer) -> int | None:
    """The position of a large input that only the op still holds, and whose memory the library allocated."""
    for position in range(op.input_count):
        handle = op.inputs[position]
        is_last = handle.references == 1 and not handle.object and lib.TF_TensorMaybeMove(handle.tensor)
        if is_last and lib.TF_TensorByteSize(handle.tensor) > _SMALL:
            return position
    return None


def _is_numbers(value: Any, dtype: dtypes.DType) -> bool:
    return type(value) is np.ndarray and value.dtype == dtype.storage and not value.dtype.hasobject


def _made(dtype: dtypes.DType, tensor: Pointer, held: _HandleObject | None) -> Pointer:
    if not (handle := lib.tl_new_handle(dtype.as_datatype_enum, tensor, handles.new(held) if held else ffi.NULL)):
        raise MemoryError
    return ffi.cast(_VOID, handle)


def delete(handle: Pointer) -> None:
    lib.TFE_DeleteTensorHandle(ffi.cast(_HANDLE, handle))


def note_move(address: Pointer) -> None:
    """Call it when a handle's memory is shown to C, for which its `Tensor` may have been given a copy."""
    handle = ffi.cast(_HANDLE, address)
    if handle.object and handle.is_readable and (held := handles.get(handle.object)).tensor._value is not held.array:
        handle.is_readable = False
