import threading

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.runtime.devices.cpu import CpuDevice

GATE = "/job:localhost/replica:0/task:0/device:GATE:0"


class Gate(CpuDevice):
    """Its ops wait until it is opened, which holds up the queue behind them."""

    def __init__(self):
        super().__init__()
        self.opened = threading.Event()

    def execute(self, op):
        assert self.opened.wait(60)
        return super().execute(op)


@pytest.fixture
def executor(context):
    with context.using(executor := tf.devices.Executor()):
        yield executor


@pytest.fixture
def gate(context, executor):
    context.add_device(GATE, gate := Gate())
    with tf.device(GATE):
        tf.raw_ops.NoOp()
    yield gate.opened
    gate.opened.set()


def test_ops_return_at_once_with_their_shapes_and_run_in_order(gate):
    v, x = tf.Variable(1.0), tf.constant(np.ones((2, 3), np.float32))
    y = tf.raw_ops.Reshape(tensor=tf.raw_ops.MatMul(a=x, b=x, transpose_b=True), shape=[-1])
    for _ in range(3):
        v.assign(v * 2 + 1)
    assert (y.shape, y.dtype, y.device) == ([4], tf.float32, x.device)
    gate.set()
    assert (y.numpy().tolist(), v.numpy()) == ([3] * 4, 15)


def test_a_shape_that_depends_on_data_waits(executor):
    assert tf.raw_ops.Where(condition=[True, False, True]).shape == [2, 1]


def test_an_error_poisons_what_follows_until_it_is_cleared(gate, executor):
    x = tf.constant([[1.0, 2.0]])
    failed = x @ x
    dependent = -failed
    with pytest.raises(tf.errors.InvalidArgumentError, match="expected to be a float32"):
        x + tf.constant(1)
    gate.set()
    for action in [executor.wait, executor.wait, lambda: failed.shape, dependent.numpy, lambda: x + x]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
            action()
    tf.experimental.async_clear_error()
    assert (x + x).numpy().tolist() == [[2, 4]] and failed.dtype is tf.float32
    with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        (failed + 1).numpy()


def test_a_context_reports_an_error_once():
    context = tf.devices.Context(is_async=True)
    context.execute("MatMul", [tf.constant([1.0])] * 2, {})
    with pytest.raises(tf.errors.InvalidArgumentError):
        context.wait()
    context.wait()


def test_functions_tapes_and_copies(context):
    v = tf.Variable(3.0)
    square = tf.function(lambda: v * v)
    with tf.experimental.async_scope():
        v.assign_add(1.0)
        with tf.GradientTape() as tape:
            y = tf.devices.copy(square(), "CPU:1") * v
        gradient = tape.gradient(y, v)
    assert (y.numpy(), gradient.numpy()) == (64, 48)


def test_switching_execution_mode(context):
    tf.config.experimental.set_synchronous_execution(False)
    x = tf.constant(1.0) + 1
    assert not tf.config.experimental.get_synchronous_execution()
    tf.config.experimental.set_synchronous_execution(True)
    assert type(x + 1) is tf.Tensor and x.numpy() == 2


def test_a_bounded_queue(context):
    with context.using(tf.devices.Executor(max_pending=1)):
        total = sum(tf.constant(n) for n in range(20))
    assert total.numpy() == 190


def test_cancelling_queued_ops(gate):
    manager = tf.devices.CancellationManager()
    with manager.watching():
        y = tf.constant(1.0) + 1
    manager.cancel()
    gate.set()
    with pytest.raises(tf.errors.CancelledError):
        y.numpy()


@pytest.mark.parametrize("kind", ["collective", "loop"])
def test_cancelling_a_running_op(executor, kind):
    def collective():
        keys = {"group_size": 2, "group_key": 1, "instance_key": 1, "ordering_token": []}
        return tf.raw_ops.CollectiveReduceV2(input=1.0, **keys, merge_op="Add", final_op="Id")

    loop = tf.function(lambda: tf.while_loop(lambda x: x > 0, lambda x: [x * 0.5 + 1], [tf.constant(1.0)])[0])
    manager = tf.devices.CancellationManager()
    with manager.watching():
        y = collective() if kind == "collective" else loop()
    threading.Timer(0.3, manager.cancel).start()
    with pytest.raises(tf.errors.CancelledError):
        y.numpy()


def test_cancellation_callbacks():
    manager, calls = tf.devices.CancellationManager(), []
    kept, dropped = manager.register(lambda: calls.append("kept")), manager.register(lambda: calls.append("dropped"))
    assert manager.deregister(dropped) and not manager.is_cancelled
    manager.cancel()
    manager.cancel()
    assert manager.register(lambda: calls.append("late")) is None and not manager.deregister(kept)
    assert calls == ["kept"] and manager.is_cancelled
