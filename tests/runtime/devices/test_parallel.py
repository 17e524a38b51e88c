import runpy
import threading
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf


@pytest.fixture
def parallel(context):
    return tf.devices.ParallelDevice(["CPU:0", "CPU:1"])


def values(parallel, tensor):
    return [part.numpy().tolist() for part in parallel.unpack(tensor)]


def test_pack_compute_and_unpack(parallel):
    x = parallel.pack([1.0, 2.0])
    with parallel:
        y = x * tf.constant(10.0, shape=[2]) + 1
        again = tf.raw_ops.TPUReplicatedInput(inputs=tf.raw_ops.TPUReplicatedOutput(input=y, num_replicas=2))
    assert values(parallel, again) == [[11, 11], [21, 21]] and values(parallel, parallel.device_ids) == [0, 1]
    assert tuple(part.device for part in parallel.unpack(y)) == parallel.components
    assert "CPU:1: [21. 21.]" in repr(y)


def test_misuse(parallel):
    x, plain = parallel.pack([1.0, 2.0]), tf.constant(1.0)
    for action, error in [
        (lambda: parallel.pack([plain]), tf.errors.InvalidArgumentError),
        (lambda: parallel.pack([x, x]), tf.errors.InvalidArgumentError),
        (lambda: parallel.pack([1.0, 1]), tf.errors.InternalError),
        (lambda: parallel.unpack(plain), tf.errors.InvalidArgumentError),
        (lambda: parallel.all_reduce(plain), tf.errors.InternalError),
        (lambda: tf.function(lambda x: parallel.all_reduce(x))(plain), tf.errors.InternalError),
        (lambda: x + x, tf.errors.InternalError),
        (x.numpy, tf.errors.UnimplementedError),
        (lambda: tf.devices.copy(plain, parallel.name), tf.errors.UnimplementedError),
        (lambda: tf.experimental.dlpack.to_dlpack(x), tf.errors.InvalidArgumentError),
    ]:
        with pytest.raises(error):
            action()
    for action in [lambda: x + plain, lambda: tf.raw_ops.TPUReplicatedOutput(input=x, num_replicas=3)]:
        with parallel, pytest.raises(tf.errors.InvalidArgumentError):
            action()
    assert tf.devices.ParallelDevice(["CPU:1"]).pack([5]).numpy() == 5


def test_shapes_may_differ(parallel):
    x = parallel.pack([np.ones((1, 3), np.float32), np.ones((2, 3), np.float32)])
    assert x.shape.as_list() == [None, 3]
    with parallel:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_mean(x * [1.0, 2.0, 3.0], axis=0)
        assert values(parallel, tape.gradient(y, x)) == [[[1, 2, 3]], [[0.5, 1, 1.5]] * 2]
        assert values(parallel, tf.function(lambda x: tf.reduce_sum(x))(x)) == [3, 6]
    ragged = parallel.pack([1, [2]])
    with pytest.raises(tf.errors.UnimplementedError, match="ranks differ"):
        ragged.shape.as_list()
    assert "<unknown>" in repr(ragged)


def test_components_run_at_the_same_time(context):
    names, barrier = [f"/job:localhost/replica:0/task:0/device:CUSTOM:{n}" for n in range(3)], threading.Barrier(3)
    for name in names:
        tf.devices.register(name, tf.devices.LoggingDevice(log=lambda line: barrier.wait(60)))
    with tf.devices.ParallelDevice(names) as parallel:
        y = -parallel.device_ids
    assert values(parallel, y) == [0, -1, -2]


def test_each_component_has_its_own_variables(parallel):
    with parallel:
        v = tf.Variable(1.0)
        v.assign_add(parallel.pack([1.0, 2.0]))
        square = tf.function(lambda: v * v)
        with tf.GradientTape() as tape:
            y = square() * v
        gradient = tape.gradient(y, v)
    assert [values(parallel, x) for x in (v, y, gradient)] == [[2, 3], [8, 27], [12, 27]]


@pytest.mark.parametrize("traced", [False, True])
def test_collectives(parallel, traced):
    def collect(x):
        reduced = [parallel.all_reduce(x, reduction) for reduction in ("sum", "mean", "prod", "min", "max")]
        return [*reduced, parallel.broadcast(x, 1), parallel.broadcast(x > 2)]

    with parallel:
        results = (tf.function(collect) if traced else collect)(parallel.pack([[1.0, 6.0], [3.0, 2.0]]))
    wanted = [[4, 8], [2, 4], [3, 12], [1, 2], [3, 6], [3, 2], [False, True]]
    assert [values(parallel, result) for result in results] == [[row, row] for row in wanted]


def test_gradients_flow_through_collectives(parallel):
    x, weights = parallel.pack([1.0, 2.0]), parallel.pack([10.0, 20.0])
    with parallel:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = parallel.all_reduce(x * x) * weights + parallel.broadcast(x, 1)
        assert values(parallel, tape.gradient(y, x)) == [60, 122]


def test_a_failure_cancels_the_other_components(parallel):
    @tf.function
    def total(index):
        return parallel.all_reduce(tf.gather([1.0, 2.0], index))

    with parallel:
        for indices in ([0, 7], [7, 0]):
            with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
                total(parallel.pack(indices))
        with pytest.raises(tf.errors.InvalidArgumentError, match="disagree"):
            parallel.all_reduce(parallel.pack([[1], [1, 2]]))
        assert values(parallel, total(parallel.pack([1, 1]))) == [4, 4]


def test_raw_gather_broadcast_and_timeout(parallel):
    keys = {"group_size": 2, "group_key": 1, "instance_key": 1}

    @tf.function
    def share(position):
        return tf.cond(
            position > 0,
            lambda: tf.raw_ops.CollectiveBcastSendV2(input=[7.0], **keys),
            lambda: tf.raw_ops.CollectiveBcastRecvV2(shape=[1], T=tf.float32, **keys),
        )

    with pytest.raises(tf.errors.DeadlineExceededError, match="1 of 2"):
        tf.raw_ops.CollectiveGatherV2(input=[9], **keys, ordering_token=[], timeout_seconds=0.01)
    with parallel:
        gathered = tf.raw_ops.CollectiveGatherV2(input=parallel.pack([[1], [2]]), **keys, ordering_token=[])
        assert values(parallel, gathered) == [[1, 2]] * 2 and values(parallel, share(parallel.device_ids)) == [[7]] * 2


def test_closing(context, parallel):
    with pytest.raises(tf.errors.AlreadyExistsError):
        tf.devices.ParallelDevice(["CPU:0"], parallel.name)
    assert context.find_device(parallel.name) is parallel
    parallel.close()
    with pytest.raises(tf.errors.InvalidArgumentError, match="Unknown device"):
        context.find_device(parallel.name)


def test_data_parallel_training_matches_one_device(context):
    example = runpy.run_path(Path(__file__).parents[3] / "examples/devices/data_parallel.py")
    losses, weights = example["train_alone"]()
    parallel_losses, parallel_weights = example["train_in_parallel"](["CPU:1", "CPU:2"])
    assert losses[-1] < losses[0] / 2
    for got, want in zip([parallel_losses, *parallel_weights], [losses, *weights], strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)
