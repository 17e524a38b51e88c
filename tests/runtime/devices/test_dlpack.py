import ctypes
import gc
import os
import subprocess
import sys
import weakref
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from tensorlet.experimental.dlpack import from_dlpack, to_dlpack

import tensorlet as tf
from tensorlet.core import dlpack


def memory(tensor):
    return np.asarray(tensor, copy=False)


@pytest.mark.parametrize("name", sorted(dlpack._CODES))
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 1, 3)])
def test_every_dtype_goes_out_and_back(name, shape):
    x = tf.constant(np.ones(shape, tf.as_dtype(name).as_numpy_dtype))
    for y in (from_dlpack(to_dlpack(x)), from_dlpack(x)):
        assert (y.dtype, y.shape, y.numpy().tobytes()) == (x.dtype, x.shape, x.numpy().tobytes())
        assert 0 in shape or np.shares_memory(memory(x), memory(y))


def test_numpy_shares_and_keeps_alive():
    block = np.zeros(32)
    array = block[-block.ctypes.data % 64 // 8 :][:6]
    array[:] = range(6)
    alive, start = weakref.ref(array), array.ctypes.data
    out = np.from_dlpack(from_dlpack(array))
    del array
    gc.collect()
    assert alive() is not None and out.ctypes.data == start and out.tolist() == [*range(6)]
    del out
    gc.collect()
    assert alive() is None


def test_views_other_cpus_and_pending_tensors(context):
    with tf.device("CPU:1"), tf.experimental.async_scope():
        y = tf.raw_ops.Transpose(x=[[1, 2], [3, 4]], perm=[1, 0])
        assert from_dlpack(to_dlpack(y)).numpy().tolist() == [[1, 3], [2, 4]]
    assert np.shares_memory(np.from_dlpack(y), np.from_dlpack(y))


def test_updating_a_variable_changes_no_shared_buffer():
    source = np.ones(100_000, np.float32)
    v = tf.Variable(from_dlpack(source))
    v.assign_add(source)
    exported = np.from_dlpack(v.read_value())
    v.assign_add(source)
    assert (source == 1).all() and (exported == 2).all() and (v.numpy() == 3).all()


def described(capsule):
    return dlpack._described(capsule)


def overwrite(tensor):
    """As a consumer does that knows nothing of read-only memory."""
    capsule = to_dlpack(tensor)
    ctypes.memset(described(capsule).data, 0, tensor.numpy().nbytes)


def test_exports_are_aligned_for_tensorflow():
    import tensorflow

    v = tf.Variable(np.arange(50.0))
    tensors = [*(tf.range(n) + 1 for n in (0, 1, 3, 5, 100, 100_000)), tf.constant(2.0), v.read_value(), v[1:]]
    tensors += [from_dlpack(np.arange(50.0)[n:]) for n in range(3)]
    for x in tensors:
        for capsule in (x.__dlpack__(copy=True), x.__dlpack__(max_version=(1, 0)), to_dlpack(x)):
            assert described(capsule).data % 64 == 0
        theirs = tensorflow.experimental.dlpack.from_dlpack(capsule)
        np.testing.assert_array_equal((theirs + theirs).numpy(), x.numpy() * 2)
    with pytest.raises(BufferError, match="aligned"):
        from_dlpack(np.zeros(9, np.uint8)[1:]).__dlpack__(copy=False)


def test_a_consumer_that_writes_reaches_only_its_tensor():
    v, constant = tf.Variable(np.ones(1000, np.float32)), tf.ones(1000)
    function = tf.function(lambda: (constant * 2, v.read_value()))
    earlier = v.read_value()
    for tensor in (v.read_value(), tf.identity(constant), tf.reshape(constant, [10, 100]), *function(), *function()):
        overwrite(tensor)
        assert not tensor.numpy().any()
    assert [x.numpy().sum() for x in (v, earlier, constant, *function())] == [1000, 1000, 1000, 2000, 1000]


def test_a_producer_that_writes_changes_no_variable():
    source = np.ones(1000, np.float32)
    x = from_dlpack(source)
    made, assigned, traced = tf.Variable(x), tf.Variable(tf.zeros(1000)), tf.Variable(tf.zeros(1000))
    assigned.assign(x)
    assign = tf.function(lambda x: traced.assign(x))
    for _ in range(3):
        assign(x)
    source[:] = 0
    assert [v.numpy().sum() for v in (made, assigned, traced)] == [1000] * 3


def test_lanes_are_refused():
    capsule = np.ones(8, np.float32).__dlpack__()
    described(capsule).lanes = 4
    with pytest.raises(tf.errors.InvalidArgumentError, match="1 lane"):
        from_dlpack(capsule)


def test_bad_input():
    for tensor in [tf.constant("text"), tf.Variable(1.0).handle, tf.constant([1], tf.qint8)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=tensor.dtype.name):
            to_dlpack(tensor)
    with pytest.raises(tf.errors.InvalidArgumentError, match="row-major"):
        from_dlpack(np.ones((2, 3)).T)
    with pytest.raises(TypeError, match="list"):
        from_dlpack([1])


def test_export_to_c():
    x = tf.constant(np.ones((2, 3), bool))
    address, alive = dlpack.to_address(x), weakref.ref(x._value)
    described = dlpack.DLManagedTensor.from_address(address).tensor
    assert (described.code, described.bits, described.strides[:2]) == (6, 8, [3, 1])
    assert described.data == memory(x).ctypes.data
    del x
    assert alive() is not None
    dlpack.call_deleter(address)
    assert alive() is None


def test_import_from_c():
    calls, block = [], np.zeros(25, np.uint8)
    block[1:].view(np.float32)[:] = range(6)
    shape, strides = (ctypes.c_int64 * 3)(2, 1, 3), (ctypes.c_int64 * 3)(3, 99, 2)
    described = dlpack.DLTensor(block.ctypes.data + 1, 1, 0, 3, 2, 32, 1, shape, strides, 4)
    managed = dlpack.DLManagedTensor(described, None, dlpack.Deleter(calls.append))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(managed))  # a failure's traceback may keep the tensor past this frame
    with pytest.raises(tf.errors.InvalidArgumentError, match="byte_offset"):
        dlpack.from_address(ctypes.addressof(managed))
    managed.tensor.byte_offset = 0
    with pytest.raises(tf.errors.InvalidArgumentError, match="row-major"):
        dlpack.from_address(ctypes.addressof(managed))
    strides[2] = 1
    x = dlpack.from_address(ctypes.addressof(managed))
    assert np.shares_memory(memory(x), block) and (x + 1).numpy().tolist() == [[[1, 2, 3]], [[4, 5, 6]]]
    assert tf.function(lambda x: x * 2)(x).numpy().sum() == 30 and not calls
    del x
    gc.collect()
    assert calls == [ctypes.addressof(managed)]


def test_jax_and_pytorch():
    peers = [name for name in ("jax", "torch") if find_spec(name) or os.environ.get("CI") == "true"]
    command = [sys.executable, str(Path(__file__).with_name("dlpack_peers.py")), *peers]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300, env=environment)
    assert done.stdout.split() == peers
    if len(peers) < 2:
        pytest.skip(f"JAX or PyTorch is not installed; checked {peers}")
