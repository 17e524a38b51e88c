"""Shortcuts in a process that is already Python. test_interface.py runs these where the library is loaded."""

import signal
import tempfile

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.base import binary, cancellation, errors, settings
from tensorlet.capi import handles, tensor_handles, tensors, values
from tensorlet.capi.bridge import ffi, lib
from tensorlet.capi.shells.eager.contexts import ContextOptions, EagerContext
from tensorlet.core import dtypes
from tensorlet.monitoring import reports


def _caller(library, function):
    """A call of the function, saved and loaded, by TL_SessionRunSignature."""

    def api(name, prototype):
        return ffi.cast(prototype, binary.address_of(library[name]))

    with tempfile.TemporaryDirectory() as folder:
        traced = tf.function(lambda x: {"y": function(x)}, input_signature=[tf.TensorSpec([], name="x")])
        tf.saved_model.save(tf.Module(), folder, traced)
        load = api("TF_LoadSessionFromSavedModel", "void*(*)(void*, void*, char*, char**, int, void*, void*, void*)")
        tags = [ffi.new("char[]", b"serve")]
        graph = api("TF_NewGraph", "void*(*)(void)")()
        session = values.call(load, ffi.NULL, ffi.NULL, folder.encode(), tags, 1, graph, ffi.NULL)
    names = [ffi.new("char[]", b"x")], [ffi.new("char[]", b"y")]

    def call(x):
        fed, result = [tensors.new(np.float32(x), dtypes.float32)], ffi.new("TF_Tensor*[1]")
        values.call(lib.TL_SessionRunSignature, session, ffi.NULL, names[0], fed, 1, names[1], result, 1)
        return float(tensors.value(result[0]))

    return call


def check_calls_are_counted_and_timed(library):
    call = _caller(library, lambda x: x * 3)
    calls, seconds = reports.CALLS.get_cell("session"), reports.CALL_SECONDS.get_cell("session")
    before = calls.value(), seconds.value().num
    assert [call(n) for n in range(2000)] == [3 * n for n in range(2000)]
    assert calls.value() - before[0] == 2000
    histogram = seconds.value()
    assert abs(histogram.num - before[1] - 2000) < 1000 and 0 < histogram.min < 1e-4


def check_a_setting_applies_at_once(library):
    call = _caller(library, tf.square)
    assert [call(1e-20) for _ in range(5)] == [0] * 5  # compiled code flushes denormals
    settings.compile = False
    assert all(call(1e-20) > 0 for _ in range(5))
    settings.compile = True


def check_an_endless_loop_can_be_stopped(library):
    call = _caller(library, lambda x: tf.while_loop(lambda x: x > 0, lambda x: [x - 1], [x])[0])
    assert [call(3) for _ in range(5)] == [0] * 5
    with pytest.raises(errors.DeadlineExceededError), cancellation.CancelToken(0.05).entered():
        call(1e30)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(errors.CancelledError):
        call(1e30)


def check_a_new_kernel_applies_at_once_and_tapes_play_no_part(library):
    context, x = handles.new(EagerContext(ContextOptions())), tf.constant(2.0)

    def negated():
        op, results = values.call(lib.TFE_NewOp, context, b"Neg"), ffi.new("TFE_TensorHandle*[1]")
        values.call(lib.TFE_OpAddInput, op, tensor_handles.new(x))
        values.call(lib.TFE_Execute, op, results, ffi.new("int*", 1))
        return tensor_handles.get(results[0])

    with tf.GradientTape() as tape:
        tape.watch(x)
        results = [negated() for _ in range(70)]
    assert [*map(float, results)] == [-2] * 70 and tape.gradient(results, x) is None
    tf.plugins.register_kernel("Neg", np.square, types={"T": tf.float32})
    assert [float(negated()) for _ in range(70)] == [4] * 70
