"""TF_Tensors to and from the values that kernels take: arrays, or the objects behind resources and variants.

Numbers are not copied on the way in, and the array keeps the memory alive after the tensor is deleted. On the way out
only what is read-only or not contiguous is copied, and an array that came from a tensor gives that memory back.
Strings are always copied. The work is done in native/arrays.c.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tensorlet.capi.bridge import Pointer, ffi, invalid, lib, native
from tensorlet.core.dtypes import DType, as_dtype

native.configure(lambda number: as_dtype(number).storage, invalid)
_TENSOR = ffi.typeof("TF_Tensor*")

value: Callable[[Pointer], Any] = native.value
"""The value of one tensor."""

values: Callable[[Pointer, int, bytes | None], list[Any] | None] = native.values
"""The values of an array of tensors and its length, or None unless they have the given `type_codes`."""

store: Callable[[Pointer, Sequence[Any], bytes], None] = native.store
"""Fills an array with new tensors, all or none, for a list or tuple of values and their `type_codes`.

It copies small values, so that deleting their tensors does not call into Python, and those that others refer to.
"""

request_key: Callable[[Pointer, int, Pointer, int, Pointer, int], bytes] = native.request_key
"""A dict key for (inputs, ninputs, outputs, noutputs, targets, ntargets), as TF_SessionRun is given them."""


def type_codes(dtypes: Iterable[DType]) -> bytes:
    return bytes(dtype.as_datatype_enum for dtype in dtypes)


def dtype_of(tensor: Pointer) -> DType:
    return as_dtype(lib.TF_TensorType(tensor))


def new(content: Any, dtype: DType, copied_up_to: int = 0) -> Pointer:
    """A tensor for C to delete. With `copied_up_to` bytes, it copies as `store` does."""
    return ffi.cast(_TENSOR, native.new(content, dtype.as_datatype_enum, copied_up_to))


def borrowed(array: Any, dtype: DType) -> Pointer:
    """A tensor on the memory of a dense array, which it does not keep alive. NULL if memory runs out."""
    data = ffi.cast("void*", array.__array_interface__["data"][0])
    return lib.tl_foreign_tensor(dtype.as_datatype_enum, array.shape, array.ndim, data, array.nbytes, ffi.NULL)


def assign(tensor: Pointer, content: Any, dtype: DType) -> None:
    """Replaces the type, shape and memory of a tensor."""
    source = new(content, dtype)
    done = lib.tl_assign_tensor(tensor, source)
    lib.TF_DeleteTensor(source)
    if not done:
        raise MemoryError
