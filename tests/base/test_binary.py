"""Each assumption about objects in memory holds for this Python and NumPy."""

import ctypes
import gc
import sysconfig
import threading
import weakref
from ctypes import c_int, c_ssize_t, c_void_p, py_object

import numpy as np
import pytest

from tensorlet.base import binary

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
needs_the_lock = pytest.mark.skipif(FREE_THREADED, reason="this Python can run without its global lock")


def test_the_layouts_are_as_assumed():
    assert binary.arrays_are_readable()
    assert binary.strings_are_readable() is not FREE_THREADED


@pytest.mark.parametrize("field", ["TYPE", "DATA", "DTYPE", "FLAGS", "BYTES_DATA", "KIND", "ITEMSIZE"])
def test_a_field_that_has_moved_is_noticed(monkeypatch, field):
    monkeypatch.setattr(binary, field, 2)
    assert not binary.strings_are_readable()


@needs_the_lock
def test_an_array_is_unshared_only_if_nothing_else_can_see_its_memory():
    box = [np.zeros(4)]
    assert binary.is_unshared(box) and binary.is_unshared([np.zeros(4).reshape(2, 2)])
    for share in (lambda x: x, lambda x: x[1:], memoryview):
        other = share(box[0])
        assert not binary.is_unshared(box)
        del other
    assert binary.is_unshared(box)
    for make in (lambda: box[0][:], lambda: np.frombuffer(bytearray(8)), lambda: np.zeros(4)[::2], lambda: 1.0):
        assert not binary.is_unshared([make()])


def test_what_is_kept_for_good_is_never_freed():
    reference = weakref.ref(binary.keep_for_good(np.zeros(1)))
    gc.collect()
    assert reference() is not None


def test_a_built_in_gets_its_self_and_its_arguments():
    code = ctypes.PYFUNCTYPE(py_object, py_object, ctypes.POINTER(py_object), c_ssize_t)(
        lambda self, arguments, count: (self, *arguments[:count])
    )
    function = binary.built_in("echo", binary.address_of(code), "self")
    gc.collect()
    assert (type(function), function.__name__, function(1, "b")) == (type(len), "echo", ("self", 1, "b"))


def test_cpythons_functions_are_found_by_name():
    assert ctypes.PYFUNCTYPE(py_object, ctypes.c_longlong)(binary.address_of("PyLong_FromLongLong"))(-7) == -7


def test_a_new_lock_is_held():
    assert binary.c_function("PyThread_acquire_lock", c_int, c_void_p, c_int)(binary.new_held_lock(), 0) == 0


def test_native_code_starts_on_its_own_thread():
    seen, done = [], threading.Event()
    code = ctypes.CFUNCTYPE(None, c_void_p)(lambda given: (seen.append((given, threading.get_ident())), done.set()))
    assert binary.start_thread(binary.address_of(binary.keep_for_good(code)), 7) != -1
    assert done.wait(60) and seen[0][0] == 7 and seen[0][1] != threading.get_ident()


def test_capsules_are_made_opened_and_renamed():
    first, second = b"first", b"second"
    capsule = binary.new_capsule(1234, first, None)
    assert (binary.capsule_name(capsule), binary.capsule_pointer(capsule, first)) == (first, 1234)
    binary.rename_capsule(capsule, second)
    with pytest.raises(ValueError, match="incorrect name"):
        binary.capsule_pointer(capsule, first)
