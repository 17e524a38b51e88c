"""Shared objects, loaded from Python."""

import ctypes
import gc
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tf
from tensorlet import filesystem, plugins
from tensorlet.runtime.plugins import kernels, optimizers

v1 = tf.compat.v1
FAULTY, DEVICE = os.environ["PLUGIN_FAULTY"], os.environ["PLUGIN_DEVICE"]
ops = tf.load_op_library(os.environ["PLUGIN_OPS"])
plugins.load(DEVICE)


def counter(path, name, kind=ctypes.c_long):
    return kind.in_dll(ctypes.CDLL(path), name).value


def test_an_op_runs_everywhere(tmp_path):
    assert plugins.load(os.environ["PLUGIN_OPS"]) is ops
    module = tf.Module()
    module.f = tf.function(lambda x: ops.scale(ops.scale(x + 1), 5), input_signature=[tf.TensorSpec([None, 2])])
    tf.saved_model.save(module, str(tmp_path), module.f)
    assert module.f.get_concrete_function().structured_outputs.shape == [None, 2]
    for f in (module.f.python_function, module.f, tf.saved_model.load(str(tmp_path)).f):
        for x in (np.arange(4, dtype=np.float32).reshape(2, 2).T, np.zeros((0, 2), np.float32)):
            np.testing.assert_array_equal(f(tf.constant(x)), (x + 1) * 10)
    with tf.Graph().as_default(), v1.Session() as session:
        assert session.run(ops.scale(3.0, factor=3)) == 9
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"No kernel.*float64"):
            session.run(ops.scale(np.float64(3)))


def test_a_variable_is_updated_in_place_unless_it_is_shared():
    variable = tf.Variable(np.ones(1000, np.float32))
    read = tf.function(lambda: tf.reduce_sum(variable))

    def address():
        return variable.handle._value.value.ctypes.data

    assert read() == 1000
    ops.decay(variable.handle, 2)
    first = address()
    ops.decay(variable.handle, 2)
    assert address() == first
    snapshot = variable.read_value()[:3]
    tf.function(lambda: ops.decay(variable.handle, 2))()
    assert (snapshot.numpy().tolist(), read()) == ([4, 4, 4], 8000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda factor: ops.decay(variable.handle, factor), [2, 0.5] * 50))
    assert read() == 8000


def test_a_library_that_registers_itself():
    tf.load_library(os.environ["PLUGIN_STATIC"])
    pass_on = tf.load_op_library(os.environ["PLUGIN_STATIC"]).pass_on2d
    assert (pass_on(in_=[b"a\0" * 20]), pass_on(True), pass_on(tf.constant(1.5, tf.bfloat16))) == (
        b"a\0" * 20,
        True,
        1.5,
    )
    handle = tf.Variable(2.0).handle
    assert tf.raw_ops.ReadVariableOp(resource=pass_on(handle), dtype=tf.float32) == 2


def test_tensors_live_on_the_device():
    def counts():
        gc.collect()
        return np.array([counter(DEVICE, f"toy_{name}") for name in ("blocks", "copies", "launches")])

    assert tf.config.list_physical_devices("TOY") == [("/physical_device:TOY:0", "TOY")]
    start = counts()
    with tf.device("/device:TOY:0"):
        x = tf.constant([1.0, -2.0])
    y = tf.nn.relu(-x)
    assert (y.device[-5:], *(counts() - start)) == ("TOY:0", 2, 1, 2)
    z = tf.function(lambda x: tf.nn.relu(-tf.exp(tf.nn.relu(-x))) + 1)(x)
    assert (z.device[-5:], *(counts() - start)) == ("CPU:0", 2, 4, 6)
    assert (y.numpy().tolist(), z.numpy().tolist()) == ([0, 2], [1, 1])
    assert tf.function(lambda x: -x)(x).device == x.device
    del x, y
    assert (counts() - start)[0] == 0


def test_the_rest_is_placed_softly():
    variable = tf.Variable([1.0, 2.0])
    with tf.device("/device:TOY:0"), tf.GradientTape() as tape:
        y = tf.function(lambda: -(variable * variable))()
        assert ((-tf.constant(1)).device[-5:], tf.constant("a") + "b", (-tf.zeros([0, 3])).shape) == (
            "CPU:0",
            "ab",
            [0, 3],
        )
    assert (y.numpy().tolist(), tape.gradient(y, variable).numpy().tolist()) == ([-1, -4], [-2, -4])


def test_an_optimizer():
    def checked(x):
        return tf.raw_ops.CheckNumerics(tensor=1 / x, message="m" * 200) + 1

    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.function(checked)(tf.constant(0.0))
    plugins.load(os.environ["PLUGIN_OPTIMIZER"])
    assert tf.function(checked)(tf.constant(0.0)) == np.inf


FAULTS = {
    "device version": ("FailedPrecondition", "major version 7"),
    "device size": ("FailedPrecondition", "'struct_size' in SP_Platform "),
    "device entry": ("FailedPrecondition", "'create_device' in SP_PlatformFns"),
    "device copy": ("FailedPrecondition", "'memcpy_htod' in SP_StreamExecutor"),
    "device type": ("FailedPrecondition", "'Spare'"),
    "device taken": ("AlreadyExists", "CPU"),
    "device status": ("Unavailable", "no card"),
    "op spec": ("InvalidArgument", "x: flaot"),
    "op taken": ("AlreadyExists", "Neg"),
    "compute": ("InvalidArgument", "no compute"),
    "optimizer version": ("FailedPrecondition", "major version 7"),
    "optimizer device": ("FailedPrecondition", "device_type"),
    "optimizer entry": ("FailedPrecondition", "optimize_func"),
    "optimizer size": ("FailedPrecondition", "'struct_size' in TP_Optimizer "),
    "files abi": ("FailedPrecondition", "'own': TF_WritableFileOps has the ABI number 7"),
    "files init": ("FailedPrecondition", "'init'"),
    "files cleanup": ("FailedPrecondition", "'cleanup' in TF_RandomAccessFileOps"),
    "files length": ("FailedPrecondition", "'length'"),
    "files table": ("FailedPrecondition", "writable_file_ops is NULL"),
    "files allocator": ("FailedPrecondition", "plugin_memory_free"),
    "files scheme": ("InvalidArgument", "NULL"),
    "files taken": ("AlreadyExists", "ram"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_plugin_leaves_nothing(fault, monkeypatch):
    def registered():
        names = [*filesystem.schemes._registered], tf.config.list_physical_devices(), hasattr(tf.raw_ops, "SpareNeg")
        return names, len(optimizers._OPTIMIZERS), sum(map(len, kernels.KERNELS.values()))

    before = registered()
    monkeypatch.setenv("FAULT", fault)
    with pytest.raises(getattr(tf.errors, FAULTS[fault][0] + "Error"), match=FAULTS[fault][1]) as raised:
        plugins.load(FAULTY)
    assert FAULTY in str(raised.value) and registered() == before


def test_a_taken_scheme_does_not_stop_the_others(monkeypatch):
    monkeypatch.setenv("FAULT", "files taken")
    with pytest.raises(tf.errors.AlreadyExistsError):
        tf.experimental.register_filesystem_plugin(FAULTY)
    for scheme in ("short", "own"):
        filesystem.schemes.unregister(scheme)
    monkeypatch.delenv("FAULT")
    tf.experimental.register_filesystem_plugin(FAULTY)


def test_an_op_that_only_a_device_has_runs_there():
    assert plugins.load(FAULTY).spare_neg([1.0]) == -1


def test_a_stream_that_works_late_on_a_variable():
    """The device's stream does nothing until it is waited for, and its memory is at addresses that cannot be read."""
    late = plugins.load(os.environ["PLUGIN_LATE"])
    before = (variable := tf.Variable([1, 2])).read_value()
    with tf.device("/device:LATE:0"):
        total = tf.function(lambda: late.late_add(variable.handle, 10))()
    assert (total.device[-6:], total.numpy().tolist()) == ("LATE:0", [11, 12])
    assert (before.numpy().tolist(), variable.numpy().tolist()) == ([1, 2], [11, 12])


def test_tables_of_other_sizes(tmp_path):
    filesystem.write_file(f"old://host{tmp_path}/x/..//file", "text")
    files = filesystem.for_path(path := f"short://host{tmp_path}/file")
    assert files.read(path) == b"text"
    for absent in (files.stat, files.new_appendable_file):
        with pytest.raises(tf.errors.UnimplementedError, match=path):
            absent(path)


def test_deleting_a_tree_through_a_file(tmp_path):
    filesystem.write_file(path := f"old://{tmp_path}/file", "text")
    left = filesystem.for_path(path).delete_recursively(path + "/inner")
    assert left[:2] == (0, 1) and isinstance(left.error, tf.errors.FailedPreconditionError)


def test_a_plugins_own_operations_replace_the_defaults():
    files = filesystem.for_path("own://")
    assert (files.size("own://a/four"), files.isdir("own://d"), files.glob("own://*")) == (4, True, ["own://*"])
    assert files.delete_recursively("own://a")[:2] == (3, 4)
    for action in (lambda: files.makedirs("own://a/b"), lambda: files.copy("own://a", "own://b")):
        with pytest.raises(tf.errors.PermissionDeniedError, match=r"; b$"):
            action()
    files.flush_caches()
    region = files.new_memory_region("own://a")[1:]
    assert (region, counter(FAULTY, "spare_regions", ctypes.c_int)) == (b"apped", 1)
    del region
    assert [counter(FAULTY, f"spare_{name}", ctypes.c_int) for name in ("regions", "flushes")] == [0, 1]


def test_what_is_not_a_plugin(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    for path in (tmp_path / "absent.so", tmp_path / "text.so", "libm.so.6", ""):
        with pytest.raises(tf.errors.NotFoundError, match=f"plugin {path}"):
            plugins.load(path)
    with pytest.raises(FileNotFoundError):
        tf.load_library(tmp_path / "absent")


def test_a_model_file_loads_no_plugin(tmp_path):
    """Neither a library among a model's files, nor one that its graph names."""
    (tmp_path / "assets").mkdir()
    shutil.copy(FAULTY, tmp_path / "assets/plugin.so")
    graph_def = v1.GraphDef(node=[{"name": "y", "op": "Unheard", "device": str(tmp_path / "assets/plugin.so")}])
    (tmp_path / "graph.pb").write_bytes(graph_def.SerializeToString())
    with pytest.raises(tf.errors.OpError, match="Unheard"):
        tf.load(tmp_path / "graph.pb").run("y:0")
    with open("/proc/self/maps") as maps:
        assert str(tmp_path) + "/assets" not in maps.read()
