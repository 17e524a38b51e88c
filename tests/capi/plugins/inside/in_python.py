"""Plugins that are written in Python."""

import re
import sys

import numpy as np
import pytest

import tensorlet as tf
from tensorlet import plugins
from tensorlet.base import settings
from tensorlet.runtime.plugins import optimizers

v1 = tf.compat.v1
cube = plugins.register_op(
    "Cube",
    ["x: T"],
    ["y: T"],
    ["T: {float, double}", "offset: float = 0"],
    kernel=lambda x, offset: x**3 + offset,
    shape=lambda x: x.with_rank_at_most(2),
    gradient=lambda op, g: 3 * op.inputs[0] ** 2 * g,
)


@pytest.fixture
def optimizer():
    yield plugins.register_optimizer
    optimizers._OPTIMIZERS.clear()


def test_an_op_runs_everywhere_with_its_gradient(tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda x: cube(x + 1, offset=1) * 2, input_signature=[tf.TensorSpec([None])])
    tf.saved_model.save(module, str(tmp_path), module.f)
    for f in (module.f.python_function, module.f, tf.saved_model.load(str(tmp_path)).f):
        with tf.GradientTape() as tape:
            tape.watch(x := tf.constant([0.0, 1.0]))
            y = f(x)
        assert (y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()) == ([4, 18], [6, 24])
    with tf.Graph().as_default(), v1.Session() as session:
        y = tf.raw_ops.Cube(x=(x := v1.placeholder(tf.float64, [None, 1])))
        assert (y.shape, session.run(y, {x: [[2]]})) == ([None, 1], 8)
        with pytest.raises(ValueError, match="Cube"):
            cube(tf.zeros([1, 1, 1]))


def test_lists_strings_and_several_outputs():
    def kernel(parts, extras, *, N):
        return [part + b"!" for part in parts], N + len(extras)

    shout = plugins.register_op(
        "Shout",
        ["parts: N * string", "extras: L"],
        ["loud: N * string", "count: int32"],
        ["N: int", "L: list(type)"],
        kernel=kernel,
    )
    loud, count = shout([["a"], ["b", "c"]], [1, 2.0, True])
    assert ([x.numpy().tolist() for x in loud], count.numpy()) == ([[b"a!"], [b"b!", b"c!"]], 5)


def test_choosing_a_kernel():
    which = plugins.register_op("Which", ["x: T"], ["y: int32"], ["T: type"])
    with pytest.raises(tf.errors.NotFoundError, match=r"Which.*No kernel"):
        which(1)
    plugins.register_kernel("Which", lambda x: 1)
    plugins.register_kernel("Which", lambda x: 2, types={"T": [tf.float32, tf.bool]}, priority=1)
    plugins.register_kernel("Which", lambda x: 3, types={"T": tf.bool}, priority=1)
    assert (which(1), which(1.0)) == (1, 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Multiple kernels"):
        which(True)


def test_kernels_for_tensorflows_ops():
    x = tf.constant([4.0])
    assert tf.sqrt(x) == 2
    plugins.register_kernel("Sqrt", lambda x: x * 10, types={"T": tf.float32})
    plugins.register_kernel("Square", lambda x: x * 10, priority=-1)
    assert (tf.sqrt(x), tf.function(lambda x: tf.sqrt(x))(x), tf.sqrt(np.float64(4)), tf.square(x)) == (40, 40, 2, 16)
    plugins.register_kernel("TPUOrdinalSelector", lambda: [3])
    assert tf.raw_ops.TPUOrdinalSelector() == [3]
    assert plugins.register_op("Simple", ["text: string"], ["size: int32"], kernel=np.size)("a") == 1


def test_kernels_cannot_change_what_others_hold():
    kept = np.zeros(2, np.float32)
    plugins.register_op("Scribble", ["x: float"], kernel=lambda x: x.fill(0))
    with pytest.raises(tf.errors.InvalidArgumentError, match="read-only"):
        tf.raw_ops.Scribble(x=[1.0])
    result = plugins.register_op("Kept", [], ["y: float"], kernel=lambda: kept)()
    kept += 1
    double = plugins.register_op("Double", ["v: resource"], kernel=lambda v: v.assign(v.read() * 2))
    before = (variable := tf.Variable([1.0])).read_value()
    tf.function(lambda: double(variable.handle))()
    assert (result.numpy().tolist(), before, variable.numpy()) == ([0, 0], 1, 2)


def test_faults():
    with pytest.raises(tf.errors.AlreadyExistsError):
        plugins.register_op("Cube")
    with pytest.raises(TypeError, match="Expected a function"):
        plugins.register_op("Faulty", kernel=3)
    faulty = plugins.register_op(
        "Faulty", ["x: int32"], ["y: int32"], kernel=lambda x: [None, np.float32(0.5)][x] if x < 2 else {}[0]
    )
    for x, error in enumerate([tf.errors.InternalError, tf.errors.InvalidArgumentError, tf.errors.UnknownError]):
        with pytest.raises(error, match="Faulty"):
            faulty(x)


def add_to_subtract(graph_def, item):
    for node in graph_def.node:
        node.op = "Sub" if node.op == "AddV2" else node.op
    return graph_def


def test_an_optimizer_sees_each_request_once(optimizer):
    items = []
    optimizer(lambda graph_def, item: items.append(item) or add_to_subtract(graph_def, item))
    optimizer(lambda graph_def, item: items.append("never"), "OTHER")
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [], "x")
        y, small = tf.identity(x * 3 + 1, "y"), x + x
        with v1.Session() as session:
            assert [session.run(y, {x: 2}), session.run(y, {x: 3}), session.run(small, {x: 1})] == [5, 8, 2]
        off = v1.ConfigProto(graph_options={"rewrite_options": {"use_plugin_optimizers": "OFF"}})
        assert v1.Session(config=off).run(y, {x: 2}) == 7
    assert items == [plugins.OptimizerItem(("y:0",), ("y", "x"))]


def test_an_optimizer_reaches_loops_variables_and_loaded_models(optimizer, tmp_path):
    module = tf.Module()
    module.v = tf.Variable(1.0)

    @tf.function(input_signature=[tf.TensorSpec([])])
    def f(x):
        return tf.while_loop(lambda x: x < 10, lambda x: [x * 3 + module.v], [x])[0]

    tf.saved_model.save(module, str(tmp_path), f)
    optimizer(add_to_subtract)
    assert (f(1.0), *tf.saved_model.load(str(tmp_path)).signatures["serving_default"](x=1.0).values()) == (14, 14)


def test_an_optimized_model_keeps_its_file_policy(optimizer, tmp_path):
    def rename(graph_def, item):
        for node in graph_def.node:
            node.name += "_new" if node.op == "ReadFile" else ""
            node.input[:] = [re.sub("ReadFile$", "ReadFile_new", name) for name in node.input]
        return graph_def

    module = tf.Module()
    module.f = tf.function(lambda x: tf.io.read_file(__file__) + x + x, input_signature=[tf.TensorSpec([], tf.string)])
    tf.saved_model.save(module, str(tmp_path))
    optimizer(rename)
    with pytest.raises(tf.errors.PermissionDeniedError, match="ReadFile_new"):
        tf.saved_model.load(str(tmp_path)).f(tf.constant(""))


@pytest.mark.parametrize("broken", [lambda g, item: 1 / 0, lambda g, item: None, lambda g, item: type(g)()])
def test_a_failed_optimizer_is_passed_over(optimizer, broken):
    optimizer(broken)
    with pytest.warns(RuntimeWarning, match="optimizer failed"):
        assert tf.function(lambda x: x * 2 + 1)(tf.constant(1)) == 3


def test_a_device():
    class Box:
        def __init__(self, array, index):
            self.array, self.shape, self.index = array, array.shape, index

    plugins.register_device("BOX", Box, lambda box: box.array, count=2)
    plugins.register_kernel(
        "Sum",
        lambda x, axes: Box(x.array.sum(axes.item()) + 100, x.index),
        device_type="BOX",
        host_memory=["reduction_indices"],
    )
    with tf.device("/device:BOX:1"):
        y = tf.reduce_sum(tf.constant([1, 2]), 0)
        assert (y, y.device[-5:], y.payload.data.index, (y + 1).device[-5:]) == (103, "BOX:1", 1, "CPU:0")
    with pytest.raises(tf.errors.AlreadyExistsError):
        plugins.register_device("BOX", Box, np.asarray)


def test_a_loop_in_a_function_on_a_device_stays_off_xla(monkeypatch):
    """The function is prepared for good, so it would go on using XLA once that is switched off, as after a fork."""
    plugins.register_device("TIN", lambda array, index: array, np.asarray)
    plugins.register_kernel("Neg", lambda x: 100 - x, device_type="TIN")
    monkeypatch.setattr(settings, "jit", True)
    monkeypatch.setitem(sys.modules, "tensorlet.runtime.xla.backend", None)
    function = tf.function(lambda x: -tf.while_loop(lambda x: x < 10, lambda x: [x * 2], [x])[0])
    with tf.device("/device:TIN:0"):
        assert function(tf.constant(1)).numpy() == 84


def test_none_of_this_needed_the_c_library():
    assert "_tensorlet_c" not in sys.modules
