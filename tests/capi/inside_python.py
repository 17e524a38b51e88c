"""Checks of the shells' helpers. test_interface.py runs them in a Python process that has loaded the library."""

import ctypes
import gc
import weakref

import numpy as np
import pytest

from tensorlet.base import errors
from tensorlet.capi import binding, handles, tensors, values
from tensorlet.capi.bridge import ffi, lib
from tensorlet.core import dtypes


class Thing:
    pass


def check_every_dtype_goes_both_ways(library):
    for dtype in dtypes.ALL:
        if dtype.storage.kind != "O":
            for array in (
                np.ones((2, 3), dtype.storage).T,
                np.zeros((0, 2), dtype.storage),
                np.ones((), dtype.storage),
            ):
                tensor = tensors.new(array, dtype)
                back = tensors.value(tensor)
                assert tensors.dtype_of(tensor) is dtype and lib.TF_TensorByteSize(tensor) == array.size * dtype.size
                lib.TF_DeleteTensor(tensor)
                assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    words = np.array([[b"", b"a\0"], [b"x" * 22, b"y" * 23]], object).T
    assert tensors.value(tensors.new(words, dtypes.string)).tolist() == words.tolist()


def check_memory_is_shared_and_outlives_either_side(library):
    array = np.arange(4.0)
    tensor, alive = tensors.new(array, dtypes.float64), weakref.ref(array)
    view = tensors.value(tensor)
    assert np.shares_memory(view, array) and not lib.TF_TensorMaybeMove(tensor)
    again = tensors.new(view.reshape(2, 2), dtypes.float64)
    assert lib.TF_TensorData(again) == lib.TF_TensorData(tensor)
    del array
    lib.TF_DeleteTensor(tensor)
    lib.TF_DeleteTensor(again)
    assert alive() is not None
    del view
    assert alive() is None
    constant = np.frombuffer(bytes(8))
    assert not np.shares_memory(tensors.value(tensors.new(constant, dtypes.float64)), constant)


def check_resources_are_opaque(library):
    thing = Thing()
    tensor, alive = tensors.new(thing, dtypes.resource), weakref.ref(thing)
    assert tensors.value(tensor) is thing and lib.TF_NumDims(tensor) == 0
    del thing
    lib.TF_DeleteTensor(tensor)
    assert alive() is None
    for made_in_c in (lib.TF_RESOURCE, lib.TF_STRING, 99):
        with pytest.raises(errors.InvalidArgumentError):
            tensors.value(lib.TF_AllocateTensor(made_in_c, ffi.NULL, 0, 8))


def check_batches(library):
    slots, codes = ffi.new("TF_Tensor*[2]"), tensors.type_codes([dtypes.int32, dtypes.string])
    with pytest.raises(TypeError):
        tensors.store(slots, [np.int32(1), 2], codes)
    assert list(slots) == [ffi.NULL] * 2
    tensors.store(slots, (np.int32(1), b"a"), codes)
    assert [value.tolist() for value in tensors.values(slots, 2, codes)] == [1, b"a"]
    assert tensors.values(slots, 2, codes[::-1]) is None
    first, second = ffi.new("TF_Output[1]"), ffi.new("TF_Output[1]")
    ffi.buffer(second)[12:] = b"junk"
    key = tensors.request_key(first, 1, ffi.NULL, 0, ffi.NULL, 0)
    assert key == tensors.request_key(second, 1, ffi.NULL, 0, ffi.NULL, 0)
    assert key != tensors.request_key(ffi.NULL, 0, first, 1, ffi.NULL, 0)


def check_what_is_lent_lasts_as_long_as_its_owner(library):
    owner, part = Thing(), Thing()
    assert handles.new(owner) == handles.new(owner)
    pointer, text = handles.lend(part, owner), weakref.ref(handles.text(part, "name"))
    assert handles.lend(part, owner) == pointer and handles.text(part, b"name") is text()
    assert not handles.release(owner) and handles.get(pointer) is part
    assert handles.release(owner)
    gc.collect()
    assert text() is None
    with pytest.raises(errors.InvalidArgumentError, match="deleted"):
        handles.get(pointer)


def _replace(library, name, function, prototype):
    """Gives an export another shell, or with None leaves it without one."""
    binding.import_shells()
    binding.SHELLS.pop(name, None)
    if function:
        binding.shell(function, name=name)
    return ffi.cast(prototype, ctypes.cast(library[name], ctypes.c_void_p).value)


def check_failures_become_statuses(library):
    outcomes = [
        ValueError("v"),
        MemoryError(),
        FileNotFoundError(2, "f"),
        AttributeError("a"),
        SystemExit(),
        1 << 40,
        7,
    ]

    def misbehave(name: str):
        if isinstance(outcomes[0], BaseException):
            raise outcomes.pop(0)
        return outcomes.pop(0)

    status = lib.TF_NewStatus()
    assert _replace(library, "TF_OpIsStateful", None, "int(*)(char*, TF_Status*)")(b"", status) == -1
    assert lib.TF_GetCode(status) == errors.UNIMPLEMENTED
    function = _replace(library, "TF_OpIsStateful", misbehave, "int(*)(char*, TF_Status*)")
    seen = [(function(b"", status), lib.TF_GetCode(status)) for _ in list(outcomes)]
    assert seen == [(-1, 3), (-1, 8), (-1, 5), (-1, 13), (-1, 13), (0, 13), (7, 0)]


def check_structs_and_reasons(library):
    thing = Thing()
    prototype = "TF_Output(*)(TF_Input)"
    function = _replace(library, "TF_OperationInput", lambda given: (given.oper, given.index + 1), prototype)
    result = function((handles.new(thing), 4))
    assert (handles.get(result.oper), result.index) == (thing, 5)
    function = _replace(library, "TF_NewWhile", None, "TF_WhileParams(*)(void*, void*, int, TF_Status*)")
    binding.unimplemented("TF_NewWhile", "For a test.")
    with pytest.raises(errors.UnimplementedError, match="For a test"):
        values.call(function, ffi.NULL, ffi.NULL, 0)
