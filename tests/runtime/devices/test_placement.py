import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.core import conversion, device_names
from tensorlet.core.dispatch import state
from tensorlet.graph.form import Function, Graph, new_node
from tensorlet.runtime.devices import platforms
from tensorlet.runtime.devices.base import Device
from tests.absences import require

CPU = "/job:localhost/replica:0/task:0/device:CPU:"


def test_agrees_with_tensorflow():
    require("tensorflow")

    def observed(library):
        command = [sys.executable, str(Path(__file__).with_name("behaviours.py")), library]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=300).stdout)

    assert observed("tensorlet") == observed("tensorflow")


def test_strict_names():
    assert device_names.parse_strictly("/job:a/cpu:1").to_string() == "/job:a/device:CPU:1"
    for name in ["CPU:0", "/job:1", "/task:x", "/device:CPU:0/", "/cpu:0/gpu:0"]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="Malformed"):
            device_names.parse_strictly(name)


def test_leaving_scopes_restores_the_default_path():
    with tf.devices.Context({"CPU": 2}).as_default(), tf.device("CPU:1"), tf.experimental.async_scope():
        assert tf.constant(1.0).device == CPU + "1"
    assert not vars(state) and conversion.literal is tf.Tensor
    with tf.device("CPU:0"):
        assert "handler" not in vars(state) and conversion.literal is tf.Tensor


def test_contexts_and_their_devices_have_their_own_resources(context):
    def handle():
        return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="shared")

    tf.raw_ops.AssignVariableOp(resource=handle(), value=1.0)
    assert tf.raw_ops.VarIsInitializedOp(resource=handle())
    with tf.device("CPU:1"):
        assert not tf.raw_ops.VarIsInitializedOp(resource=handle())
    with tf.devices.Context().as_default():
        assert not tf.raw_ops.VarIsInitializedOp(resource=handle())
        assert len(tf.config.list_logical_devices("CPU")) == 1


def test_scopes_and_policies_belong_to_a_thread(context):
    seen = []

    def other():
        with context.as_default():
            seen.extend([(tf.constant(1.0) + 1).device, tf.config.experimental.get_device_policy()])

    tf.config.experimental.set_device_policy("explicit")
    with tf.device("CPU:1"):
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()
    assert seen == [CPU + "0", "silent"]


def test_policies(context):
    floats, ints = tf.devices.copy([1.0], "CPU:1"), tf.devices.copy([1], "CPU:1")
    context.thread_policy = "warn"
    with pytest.warns(RuntimeWarning, match="input #0 of Neg"):
        assert (-floats).numpy() == -1
    context.thread_policy = "silent_for_int32"
    assert (-ints).numpy() == -1
    for context.thread_policy, tensor in [("silent_for_int32", floats), ("explicit", ints)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="conflicting devices"):
            tf.raw_ops.Neg(x=tensor)


def test_copies_share_their_buffer_and_carry_gradients(context):
    x = tf.constant(np.ones((2, 3), np.float32))
    for index in "01":
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.devices.copy(x, f"CPU:{index}")
            z = y * 3
        assert y is not x and np.shares_memory(np.asarray(x, copy=False), np.asarray(y, copy=False))
        assert (y.device, y.backing_device, tf.devices.memory_size(y)) == (CPU + index, CPU + index, 24)
        assert (tape.gradient(z, x).numpy() == 3).all()


def test_an_unknown_device_lists_the_known_ones(context):
    context.soft_placement = False
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"CPU:9.*{CPU}0, {CPU}1, {CPU}2"):
        tf.devices.copy(1.0, "CPU:9")
    with tf.device("CPU:9"), pytest.raises(tf.errors.InvalidArgumentError, match=f"CPU:9.*{CPU}0, {CPU}1, {CPU}2"):
        tf.constant(1.0) + 1


def test_a_loaded_signature_follows_the_scope(context):
    digits = Path(__file__).parents[3] / "examples/digits"
    signature = tf.saved_model.load(digits / "model").signatures["serving_default"]
    with tf.device("CPU:2"):
        digit = signature(x=np.load(digits / "sample.npy"))["digit"]
    assert (digit.device, digit.numpy().tolist()) == (CPU + "2", [7, 4, 6, 3])


def test_functions_run_by_name(context):
    x = new_node("x", "Placeholder", dtype=tf.float32)
    y = new_node("y", "Neg", x.outputs)
    context.functions["negate"] = Function("negate", Graph({"x": x, "y": y}), x.outputs, y.outputs)
    (result,) = context.execute("negate", [tf.constant(2.0)], {}, "/device:CPU:1")
    assert (result.device, result.numpy()) == (CPU + "1", -2)
    del context.functions["negate"]
    with pytest.raises(tf.errors.NotFoundError):
        context.execute("negate", [tf.constant(2.0)], {})


def test_a_packed_tensor_gives_each_device_its_part(context):
    packed = context.pack([tf.devices.copy(float(n), f"CPU:{n}") for n in (1, 2)])
    with tf.device("CPU:2"):
        assert (-packed).numpy() == -2
    with pytest.raises(tf.errors.InvalidArgumentError, match="none on"):
        tf.raw_ops.Neg(x=packed)


class Card(Device):
    """Keeps lists as its memory, and can only negate."""

    keeps_ops = True

    def supports(self, op):
        return op.type == "Neg"

    def execute(self, op):
        return [tf.devices.DeviceTensor(self, x.dtype, [-n for n in x.payload], x.shape) for x in op.inputs]

    def copy_to_device(self, tensor):
        return tf.devices.DeviceTensor(self, tensor.dtype, tensor.numpy().tolist(), tensor.shape)

    def copy_from_device(self, tensor, target):
        return tf.constant(tensor.payload, tensor.dtype)


def test_a_new_type_of_device(context, monkeypatch):
    monkeypatch.setitem(platforms.PLATFORMS, "CARD", platforms.Platform("CARD", lambda: 2, lambda index: Card()))
    with tf.device("/device:CARD:1"):
        x = -tf.constant([1.0, 2.0])
        assert (x + x).device == CPU + "0"
        context.soft_placement = False
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot run AddV2"):
            x + x
    assert (x.payload, (-x).device, tf.devices.memory_size(x)) == ([-1, -2], x.device, 8)
    tf.config.set_visible_devices(tf.config.list_physical_devices("CARD")[1:], "CARD")
    assert [device.name for device in tf.config.list_logical_devices("CARD")] == ["/device:CARD:0"]


def test_devices_of_other_tasks_come_and_go(context):
    name = "/job:worker/replica:0/task:1/device:CPU:0"
    context.add_device(name, Card())
    with tf.device("/job:worker/task:1"):
        assert (-tf.constant([1.0])).device == name
        context.remove_device(name)
        with pytest.raises(tf.errors.InvalidArgumentError, match="no such device"):
            tf.raw_ops.Neg(x=[1.0])
