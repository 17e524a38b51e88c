"""Where tracing, tapes, saving, sessions and the compiler meet."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import tensorlet
from tests.objects.support import alike, compare, failure, numbers, traced


def second_derivative(tf, f, x):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = tf.sin(f(x))
        slope = tf.sin(inner.gradient(y, x))
    return outer.gradient(slope, x)


@alike
def test_second_derivatives(tf):
    @tf.custom_gradient
    def log1pexp(x):
        e = tf.exp(x)
        return tf.math.log(1 + e), lambda g: g * (1 - 1 / (1 + e))

    x = tf.constant(numbers(2, 3))
    for f in log1pexp, lambda x: tf.nn.moments(x, [1])[1], tf.math.reduce_variance, tf.math.reduce_logsumexp:
        yield second_derivative(tf, f, x), traced(tf, partial(second_derivative, tf, f))(x)
    yield second_derivative(tf, tf.grad_pass_through(tf.round), x)
    yield traced(tf, lambda x: tf.hessians(tf.sin(x * x[::-1]), x))(x)
    yield tf.vectorized_map(lambda row: {"y": second_derivative(tf, lambda x: x * row[1], row[0])}, (x, x[:1]))


@pytest.mark.parametrize("order", [1, -1])
def test_a_variable_passed_twice(order, tmp_path):
    def program(tf):
        def slope(a, b):
            with tf.GradientTape() as tape:
                y = a * b * b
            return tape.gradient(y, a)

        module, v, w = tf.Module(), tf.Variable(2.0), tf.Variable(3.0)
        module.slope, calls = traced(tf, slope), [(v, v), (v, w), (w, w)][::order]
        yield [module.slope(*call) for call in calls]
        tensorlet.saved_model.save(module, tmp_path) if tf is tensorlet else None

    compare(program)
    loaded, v, w = tensorlet.saved_model.load(tmp_path), tensorlet.Variable(2.0), tensorlet.Variable(3.0)
    assert [float(loaded.slope(*call)) for call in [(v, v), (v, w)]] == [12, 9]
    with pytest.raises(TypeError, match="one variable"):
        loaded.slope.get_concrete_function(v, v)(v, w)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_variable_both_passed_and_captured(order, nested):
    tf = tensorlet
    own, other = tf.Variable(2.0), tf.Variable(3.0)
    wrap = tf.function if nested else lambda f: f

    @wrap
    def slope(v):
        with tf.GradientTape() as tape:
            y = tf.cond(v > 0, lambda: own * own * v, lambda: 0.0)
        return tape.gradient(y, v)

    f = tf.function(lambda v: slope(v))
    for v, want in [(own, 12), (other, 4)][::order] * 2:
        with tf.GradientTape() as tape:
            got = f(v)
        assert (float(got), float(tape.gradient(got, own))) == (want, want)
    assert f.experimental_get_tracing_count() == 2


@pytest.mark.parametrize("captured", [False, True])
def test_an_optimizer_knows_the_variables_that_are_passed(captured):
    def train(wrap, tf=tensorlet):
        weights, optimizer = [tf.Variable(numbers(3, seed=n)) for n in range(2)], tf.optimizers.Adam(0.1)

        def step(variables):
            with tf.GradientTape() as tape:
                loss = tf.reduce_prod(weights if captured else variables)
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))

        wrapped = wrap(step)
        wrapped(weights), step(weights), wrapped(weights[::-1])
        return weights

    np.testing.assert_allclose(train(tensorlet.function), train(lambda f: f), 1e-5)


def test_a_custom_gradient_in_a_branch_is_saved(tmp_path):
    tf, module = tensorlet, tensorlet.Module()
    odd = tf.custom_gradient(lambda x: (x * 2, lambda g: g * x))
    module.f = tf.function(lambda x: tf.cond(x > 0, lambda: odd(x), lambda: x), [tf.TensorSpec([])])
    tf.saved_model.save(module, tmp_path)
    x = tf.Variable(5.0)
    with tf.GradientTape() as tape:
        y = tf.saved_model.load(tmp_path).f(x)
    assert float(tape.gradient(y, x)) == 5


@pytest.mark.parametrize("op", ["TopKV2", "RFFT"])
@pytest.mark.parametrize("place", ["top", "call", "loop", "caller"])
def test_jit_compile_takes_ops_that_run_on_numpy(op, place):
    tf, x = tensorlet, tensorlet.constant(numbers(8))
    f = tf.sort if op == "TopKV2" else lambda x: tf.signal.irfft(tf.signal.rfft(x))
    shared = tf.function(f)

    def looped(x):
        return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, shared(x)), (0, x))

    strict = tf.function({"call": lambda x: shared(x) + 1, "loop": looped}.get(place, f), jit_compile=True)
    found = tf.nest.flatten((tf.function(lambda x: strict(x)) if place == "caller" else strict)(x))[-1]
    np.testing.assert_allclose(found, f(x) + (place == "call") * 1.0, atol=1e-5)


def test_jit_compile_allows_a_training_step():
    tf, w = tensorlet, tensorlet.Variable(numbers(4, 4))
    optimizer = tf.optimizers.Adam()

    @tf.function(jit_compile=True)
    def step(x, row):
        tf.debugging.assert_non_negative(row)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.scan(lambda h, x: tf.tanh(h @ w + x), tf.nn.dropout(x, 0.1))) + tf.gather(w, row)
        optimizer.apply_gradients([(tape.gradient(loss, w), w)])

    for size in (2, 3, 4):
        step(tf.ones([size, 2, 4]), tf.constant(1))
    assert int(optimizer.iterations) == 3
    step(tf.ones([2, 2, 4]), tf.constant(9))  # as under XLA, the row is clamped
    assert int(optimizer.iterations) == 4


def test_a_signature_lays_out_a_filled_tensor_once(tmp_path, monkeypatch):
    tf, module = tensorlet, tensorlet.Module()
    module.f = tf.function(lambda x: x * 2, [tf.TensorSpec([70, 70])])
    tf.saved_model.save(module, tmp_path)
    signature, x = tf.saved_model.load(tmp_path).signatures["serving_default"], tf.ones([70, 70])
    signature(x=x), signature(x=x)
    monkeypatch.setattr(signature._plan, "_run_slowly", None)
    assert (signature(x=x)["output_0"].numpy() == 2).all()


@alike
def test_arrays_as_arguments(tf):
    def filled(size):
        return tf.TensorArray(tf.float32, size).unstack(numbers(size, 2))

    mean = traced(tf, lambda array: tf.reduce_sum(array.stack()) / tf.cast(tf.shape(array.stack())[0], tf.float32))
    yield mean(filled(2)), mean(filled(3))
    spec = tf.TensorArraySpec([2])
    yield spec.is_compatible_with(filled(2)), spec == tf.TensorArraySpec([2], tf.float32)


@alike
def test_shapes_of_ragged_tensors(tf):
    x = tf.ragged.constant([[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1)
    yield tf.shape(x)[0], tf.shape(x)[-1], failure(lambda: tf.shape(x)[1]), traced(tf, lambda x: tf.shape(x)[0])(x)


def with_gradient(tf, f, *arrays):
    variables = [*map(tf.Variable, arrays)]
    with tf.GradientTape() as tape:
        y = f(*variables)
        loss = tf.sin(y)
    return y, tape.gradient(loss, variables)


@alike
def test_matrix_exponentials(tf):
    x = numbers(3, 3, 3).astype(np.float64) * [[[0.01]], [[1]], [[6]]]
    yield with_gradient(tf, tf.linalg.expm, x), tf.linalg.expm(numbers(2, 2)), tf.linalg.expm([[np.inf]])
    yield traced(tf, tf.linalg.expm, input_signature=[tf.TensorSpec([None, 3, 3], tf.float64)])(x)
    yield tf.math.imag(tf.linalg.expm(x * 1j))


@alike
def test_dilated_windows(tf):
    for kind in "MAX", "AVG":
        yield with_gradient(tf, lambda x, kind=kind: tf.nn.pool(x, [2, 3], kind, dilations=[3, 2]), numbers(2, 6, 7, 2))
    yield tf.nn.pool(numbers(1, 7, 2), [3], "MAX", dilations=[2])
    yield failure(tf.nn.pool, numbers(1, 7, 2), [3], "MAX", padding="SAME", dilations=[2])
    yield tf.nn.atrous_conv2d_transpose(numbers(1, 5, 5, 2), numbers(3, 3, 1, 2), [1, 5, 5, 1], 2, "SAME")


@alike
def test_sampled_losses(tf):
    labels = np.array([[0, 3], [1, 7], [2, 2]])
    for loss in tf.nn.sampled_softmax_loss, tf.nn.nce_loss:
        tf.random.set_seed(1)
        arrays = numbers(9, 4), numbers(9), numbers(3, 4, seed=1)
        yield with_gradient(tf, lambda w, b, x, loss=loss: loss(w, b, labels, x, 5, 9, 2), *arrays)
    yield tuple(tf.random.uniform_candidate_sampler(labels, 2, 4, True, 9, 3))
    yield tuple(tf.random.all_candidate_sampler(labels, 2, 9, True))
    tf.random.set_seed(None)


@pytest.mark.parametrize("tracing", [False, True])
def test_moving_averages(tracing):
    def program(tf):
        with tf.name_scope("model"):
            yield tf.get_current_name_scope()
            v = tf.Variable(numbers(3), name="v")
        averages = tf.train.ExponentialMovingAverage(0.9)
        averages.apply([v])

        def step():
            v.assign(v * 2)
            averages.apply([v])

        step = traced(tf, step) if tracing else step
        for _ in range(3):
            step()
            yield averages.average(v)

    with ThreadPoolExecutor(1) as fresh:  # other tests' errors spoil TensorFlow's variable scope on this thread
        fresh.submit(compare, program).result()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Adam", {}),
        ("Adagrad", {}),
        ("Momentum", {"momentum": 0.9}),
        ("Momentum", {"momentum": 0.9, "use_nesterov": True}),
        ("RMSProp", {"momentum": 0.5}),
        ("RMSProp", {"centered": True}),
    ],
)
def test_a_version_1_training_script(name, options, tmp_path):
    def program(tf):
        tf = tf.compat.v1
        with tf.Graph().as_default(), tf.Session() as session:
            ids, step = tf.placeholder(tf.int32, [None]), tf.train.get_or_create_global_step()
            with tf.variable_scope("model"):
                table, w = (tf.get_variable(key, initializer=numbers(n, 3)) for key, n in [("table", 5), ("w", 3)])
            loss = tf.reduce_mean(tf.square(tf.nn.embedding_lookup(table, ids) @ w - 1))
            rate = tf.train.exponential_decay(0.1, step, 2, 0.5, True) * tf.train.piecewise_constant(
                step, [1], [1.0, 0.5]
            )
            optimizer = getattr(tf.train, f"{name}Optimizer")(rate, **options)
            averages = tf.train.ExponentialMovingAverage(0.9, step)
            with tf.control_dependencies([optimizer.minimize(loss, step)]):
                train = averages.apply(tf.trainable_variables())
            session.run(tf.global_variables_initializer())
            for batch in [0, 1, 1], [2], [0, 4], [1, 2]:
                yield np.asarray(session.run([loss, train], {ids: batch})[0])
            found = session.run({v.name: v for v in tf.global_variables()})
            yield {key: np.asarray(value) for key, value in found.items()}
            yield optimizer.get_slot_names(), [v.name for v in optimizer.variables()]
            path = tf.train.Saver().save(session, str(tmp_path / "model"))
            tf.train.Saver(averages.variables_to_restore()).restore(session, path)
            yield session.run(w)

    compare(program)
