"""What runs on a GPU gives the CPU's answers, and only what must cross does."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.base import settings

pytestmark = [pytest.mark.usefixtures("context"), pytest.mark.filterwarnings("error:Tensorlet could not compile")]
GPU, CPU = (f"/job:localhost/replica:0/task:0/device:{kind}:0" for kind in ("GPU", "CPU"))
DIGITS = Path(__file__).parents[4] / "examples/digits"
FLAGS = 16
"""A region that checks its data fetches one byte."""


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_eager_ops_stay_on_the_gpu_and_follow_their_inputs(crossing):
    a = normal(32, 32)

    def compute(x):
        y = tf.reshape(tf.nn.relu(x @ x) * 2.0, [tf.shape(x)[0] * 2, -1])
        return tf.reduce_sum(tf.transpose(y)[1:] + tf.zeros_like(y)[0, 0], axis=1)

    with crossing() as first, tf.device("GPU:0"):
        x = tf.constant(a)
    compute(x)
    with crossing() as second:
        y = compute(x)
    assert (first.up, second.up, second.down, y.device, y.backing_device) == (a.nbytes, 0, 0, GPU, GPU)
    assert tf.devices.memory_size(x) == a.nbytes
    assert_close(y, compute(tf.constant(a)))


def test_a_tensor_shares_nothing_with_the_arrays_on_either_side():
    for array in (normal(4), normal(4096)):
        kept = array.copy()
        with tf.device("GPU:0"):
            x = tf.identity(array)
        array[:] = 0
        x.numpy()[:] = 0
        np.testing.assert_array_equal(x + 0, kept)


@pytest.mark.parametrize("dtype", ["float64", "int64", "uint8", "bfloat16", "complex128"])
def test_dtypes_keep_their_width(dtype):
    x = tf.cast(tf.constant([[2**40 + 1, 3]], tf.int64), dtype)
    with tf.device("GPU:0"):
        y, empty = x + x, x[:0] + x[:0]
    assert y.device == GPU and empty.numpy().shape == (0, 2)
    np.testing.assert_array_equal(y.numpy(), (x + x).numpy(), strict=True)


def test_many_shapes_of_one_op_never_fall_back_to_the_host(crossing):
    with tf.device("GPU:0"):
        x = tf.constant(normal(40, 16))
    with crossing() as moved:
        rows = [x[index] for index in range(30)]
    assert moved.down == 0
    np.testing.assert_array_equal(rows, normal(40, 16)[:30])


def test_host_ops_take_only_their_operands(context, crossing):
    @tf.function
    def function(x, text):
        y = x @ x
        label = tf.strings.join([text, tf.strings.as_string(tf.argmax(y[0]))])
        return y * tf.cast(tf.strings.length(label), tf.float32), label

    want = function(normal(32, 32), tf.constant("row "))
    with tf.device("GPU:0"):
        x, text = tf.constant(normal(32, 32)), tf.constant("row ")
        function(x, text)
        with crossing() as moved:
            y, label = function(x, text)
        assert (y.device, label.device, tf.strings.as_string(x).device) == (GPU, CPU, CPU)
        context.soft_placement = False
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot run AsString"):
            tf.strings.as_string(x)
    assert (moved.up, moved.down, label.numpy()) == (0, 8, want[1].numpy())
    assert_close(y, want[0])


def test_the_state_of_a_loop_with_a_host_op_stays(crossing):
    @tf.function
    def function(x):
        def body(n, x):
            x = tf.cond(n % 2 == 0, lambda: tf.tanh(x), lambda: x + tf.strings.to_number(tf.strings.as_string(n)))
            return n + 1, x

        return tf.while_loop(lambda n, x: n < 4, body, [tf.constant(0), x])[1]

    with tf.device("GPU:0"):
        x = tf.constant(normal(1024))
        with crossing() as moved:
            y = function(x)
    assert moved.up + moved.down < 100
    assert_close(y, function(normal(1024)))


def test_the_gradient_of_a_compiled_loop():
    @tf.function
    def function(x):
        return tf.scan(lambda total, row: tf.tanh(total * row + 1), x)

    def gradient(device):
        with tf.device(device), tf.GradientTape() as tape:
            tape.watch(x := tf.constant(normal(5, 300)))
            y = function(x)
        return tape.gradient(y, x)

    assert_close(gradient("GPU:0"), gradient("CPU:0"))


class Network(tf.Module):
    def __init__(self):
        self.table = tf.Variable(normal(50, 32, seed=1))
        self.kernel, self.bias = tf.Variable(normal(32, 32, seed=2) / 8), tf.Variable(tf.zeros([32]))

    def __call__(self, x):
        return tf.tanh((x + tf.gather(self.table, [1, 7] * 8)) @ self.kernel + self.bias)


def trainer(compiled):
    network, optimizer = Network(), tf.optimizers.Adam(0.01)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(network(x) - 0.5))
        optimizer.apply_gradients(zip(tape.gradient(loss, network.variables), network.variables))
        return loss

    return network, tf.function(step) if compiled else step


@pytest.mark.parametrize("compiled", [True, False])
def test_a_training_step_moves_only_its_batch_and_loss(compiled, crossing):
    batches = [normal(16, 32, seed=seed) for seed in range(3)]
    expected, step = trainer(compiled)
    wanted = [float(step(tf.constant(batch))) for batch in batches]
    with tf.device("GPU:0"):
        network, step = trainer(compiled)
        snapshot = network.kernel.read_value()
        losses = [float(step(tf.constant(batch))) for batch in batches[:2]]
        with crossing() as moved:
            losses.append(float(step(tf.constant(batches[2]))))
    assert moved.up == batches[2].nbytes and moved.down <= 4 + FLAGS + 16 * 4  # and the sparse update's indices
    assert network.kernel.device == GPU
    assert_close(losses, wanted)
    np.testing.assert_array_equal(snapshot, normal(32, 32, seed=2) / 8)
    for got, want in zip(network.variables, expected.variables, strict=True):
        assert_close(got, want)


def test_a_cpu_variable_is_uploaded_once_for_each_assignment(crossing):
    variable = tf.Variable(np.ones(1024, np.float32))
    double = tf.function(lambda: variable.assign(variable * 2))
    for value in (1, 5):
        variable.assign(np.full(1024, value, np.float32))
        with crossing() as moved, tf.device("GPU:0"):
            double()
            variable.assign_add(variable)
            double()
        assert moved.up < 2 * 4096 and moved.down == 0
        assert (variable.numpy() == 8 * value).all()
        double()
        variable.scatter_update(tf.IndexedSlices(tf.constant([0.0]), tf.constant([0])))
        with tf.device("GPU:0"):
            assert float(tf.reduce_sum(variable)) == 16 * value * 1023


def test_threads_lose_no_update(context):
    with tf.device("GPU:0"):
        variables = [tf.Variable(np.zeros(300, np.float32)) for _ in range(2)]
    ones = np.ones(300, np.float32)
    both = tf.function(lambda: [variable.assign_add(ones) for variable in variables])

    def work(number):
        with context.as_default():
            both()
            variables[number % 2].assign_add(ones)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert [set(variable.numpy()) for variable in variables] == [{60}, {60}]


def test_errors_are_the_ops_own_and_change_nothing():
    with tf.device("GPU:0"):
        variable = tf.Variable([1.0, 2.0], name="kept")
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"GatherV2.*5"):
            tf.gather(tf.constant([1.0, 2.0]), [5])
        with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
            tf.ones([2, 3]) @ tf.ones([2, 3])
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"variable kept has shape \[2\]"):
            variable.assign_add([1.0, 2.0, 3.0])
        with pytest.raises(tf.errors.InvalidArgumentError, match="9"):
            variable.scatter_add(tf.IndexedSlices(tf.ones([2]), tf.constant([0, 9])))
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="unset")
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized variable unset"):
            tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    assert variable.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(("loaded_on", "called_on"), [("GPU:0", "GPU:0"), ("CPU:0", "GPU:0"), ("GPU:0", None)])
def test_a_model_call_moves_only_its_inputs_and_outputs(loaded_on, called_on, crossing):
    x = np.tile(np.load(DIGITS / "sample.npy"), (8, 1, 1))
    want = tf.saved_model.load(str(DIGITS / "model")).signatures["serving_default"](x=x)
    with tf.device(loaded_on):
        model = tf.saved_model.load(str(DIGITS / "model"))
    with tf.device(called_on):
        model.signatures["serving_default"](x=x)
        with crossing() as moved:
            outputs = model.signatures["serving_default"](x=x)
            got = {name: y.numpy() for name, y in outputs.items()}
    assert {y.device for y in outputs.values()} == {GPU}
    assert moved.up == x.nbytes and 0 <= moved.down - sum(y.nbytes for y in got.values()) <= FLAGS
    copied = pickle.loads(pickle.dumps(model)).signatures["serving_default"](x=x)
    for name in want:
        assert_close(got[name], want[name])
        assert_close(copied[name], want[name])


def test_checkpoints_and_saved_models_hold_what_the_gpu_has(tmp_path):
    x = normal(16, 32)
    with tf.device("GPU:0"):
        network, step = trainer(compiled=True)
        step(tf.constant(x))
        want = network(x).numpy()
        path = tf.train.Checkpoint(network=network).save(str(tmp_path / "checkpoint"))
        network.serve = tf.function(network.__call__, input_signature=[tf.TensorSpec([16, 32])])
        tf.saved_model.save(network, str(tmp_path / "model"))
    for device in ("GPU:0", "CPU:0"):
        with tf.device(device):
            restored = Network()
            tf.train.Checkpoint(network=restored).restore(path).assert_consumed()
            assert_close(restored(x), want)
            assert_close(tf.saved_model.load(str(tmp_path / "model")).serve(x), want)


def test_the_precision_switch_rounds_the_operands_of_products_with_fixed_weights(monkeypatch):
    def rounded(x):
        return x.astype(tf.bfloat16.as_numpy_dtype).astype(np.float32)

    x, filters, matrix = normal(2, 5, 5, 32), normal(1, 1, 32, 16, seed=1), normal(32, 16, seed=2)
    layers = tf.function(lambda x, fed: [tf.nn.conv2d(x, filters, 1, "SAME"), x @ matrix, x @ fed])
    exact = [x @ filters[0, 0], x @ matrix, x @ matrix]
    narrow = [rounded(rounded(x) @ rounded(filters[0, 0])), rounded(x) @ rounded(matrix), exact[2]]
    for precision, wanted in ("bfloat16", narrow), ("float32", exact):
        monkeypatch.setattr(settings, "precision", precision)
        with tf.device("GPU:0"):
            got = layers(x, matrix)
        for y, want in zip(got, wanted, strict=True):
            assert np.isclose(y, want, rtol=0, atol=1e-4).mean() > 0.99  # a sum near a tie may round either way
