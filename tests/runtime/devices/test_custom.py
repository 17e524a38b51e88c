import gc
import runpy
from pathlib import Path

import pytest

import tensorlet as tf

NAME, OTHER = (f"/job:localhost/replica:0/task:0/device:CUSTOM:{n}" for n in range(2))


class Recorder(tf.devices.CustomDevice):
    def __init__(self):
        self.events, self.ops = [], []

    def execute(self, op):
        self.ops.append((op.type, op.device, [x.device == self.name for x in op.inputs]))
        inputs = [x.payload if x.device == self.name else x for x in op.inputs]
        return [self.wrap(y) for y in op.run_on("/device:CPU:0", inputs)]

    def copy_to_device(self, tensor):
        self.events.append("to")
        return self.wrap(tensor)

    def copy_from_device(self, tensor, target):
        self.events.append("from")
        return tensor.payload

    def close(self):
        self.events.append("close")

    def wrap(self, tensor):
        return tf.devices.DeviceTensor(self, tensor.dtype, tensor, lambda payload: payload.shape)


@pytest.fixture
def device(context):
    tf.devices.register(NAME, device := Recorder())
    return device


def test_registration(context, device):
    for name, error in [
        ("/device:CUSTOM:1", tf.errors.InvalidArgumentError),
        (NAME, tf.errors.AlreadyExistsError),
        (context.list_devices()[1], tf.errors.AlreadyExistsError),
    ]:
        with pytest.raises(error):
            tf.devices.register(name, refused := Recorder())
        assert refused.events == ["close"]
    assert NAME not in context.list_devices()
    with pytest.raises(tf.errors.InvalidArgumentError, match=NAME):
        tf.devices.copy(1.0, "/device:CUSTOM:0")
    context.close()
    assert device.events == ["close"]


def test_ops_follow_their_inputs_and_others_are_not_copied(device):
    y = tf.devices.copy(2.0, NAME) * tf.constant(3.0)
    assert (y.device, device.ops, device.events) == (NAME, [("Mul", "", [True, False])], ["to"])
    with tf.device("CPU:1"):
        assert (-y).device.endswith("CPU:1")
    assert y.numpy() == 6 and device.events == ["to", "from", "from"]


def test_two_custom_devices(context, device):
    tf.devices.register(OTHER, other := Recorder())
    x = tf.devices.copy(1.0, NAME)
    y = tf.devices.copy(x, OTHER)
    assert (device.events, other.events) == (["to"], ["to"])
    with tf.device(NAME), pytest.raises(tf.errors.InvalidArgumentError, match="different custom devices"):
        x + y
    with pytest.raises(tf.errors.UnimplementedError):
        context.pack([x, x])


def test_a_handle_is_lazy_and_released_once(device):
    shapes, released = [], []
    x = tf.devices.DeviceTensor(
        device, tf.int32, "data", lambda p: shapes.append(p) or [2, 3], summary=str.upper, release=released.append
    )
    shared = tf.devices.copy(x, NAME)
    assert not shapes and x.shape == x.shape == [2, 3] and shapes == ["data"] and "DATA" in repr(x)
    del x
    gc.collect()
    assert not released and shared.payload == "data"
    del shared
    gc.collect()
    assert released == ["data"]


def test_variables_functions_and_gradients(device):
    with tf.device(NAME):
        v = tf.Variable(3.0)
    cube = tf.function(lambda: v * v * v)
    with tf.GradientTape() as tape:
        y = cube() + v
    assert (v.device, y.device, y.numpy(), tape.gradient(y, v).numpy()) == (NAME, NAME, 30, 28)
    assert ("StatefulPartitionedCall", "", [True]) in device.ops


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda op: {}["key"], tf.errors.UnknownError),
        (lambda op: int("text"), tf.errors.InvalidArgumentError),
        (lambda op: op.run_on("/job:absent"), tf.errors.InvalidArgumentError),
        (lambda op: None, tf.errors.InternalError),
        (lambda op: [tf.constant(1)], tf.errors.InternalError),
    ],
)
def test_a_fault_is_a_status_and_the_context_goes_on(device, fault, error):
    with tf.device(NAME):
        device.execute = fault
        with pytest.raises(error):
            tf.raw_ops.Neg(x=1.0)
        del device.execute
        y = tf.raw_ops.Neg(x=1.0)
    assert (y.device, y.numpy()) == (NAME, -1)


def test_logging_device(context):
    lines = []
    tf.devices.register(NAME, tf.devices.LoggingDevice("CPU:1", lines.append))
    with tf.device(NAME), tf.experimental.async_scope():
        y = tf.constant([1.0, 2.0]) * 2
    assert (lines, y.numpy().tolist()) == (["Mul(float32[2], float32[]) -> float32[2]"], [2, 4])


def test_example(context, capsys):
    runpy.run_path(Path(__file__).parents[3] / "examples/devices/logging_device.py", run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3 and lines[1].startswith("AddV2") and lines[2].startswith("[[8.0, 11.0], [16.0, 23.0]] on")
