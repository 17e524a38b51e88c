import numpy as np
import pytest
import tensorflow

import tensorlet
from tensorlet.core.gradients import GRADIENTS
from tests.objects.support import alike, compare, failure, numbers, traced


def both_ways(tf, function, *args):
    """The answers are those that TensorFlow gives eagerly."""
    return function(*args), (traced(tf, function) if tf is tensorlet else function)(*args)


@alike
def test_what_is_watched(tf):
    x, other, v, fixed = tf.constant(2.0), tf.constant(5.0), tf.Variable(3.0), tf.Variable(4.0, trainable=False)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = x * v + fixed * fixed + other * other + tf.stop_gradient(x * x)
        with tape.stop_recording():
            z = y * y
    yield tape.gradient(y, {"x": x, "rest": (v, fixed, other)}), tape.gradient(z, x), tape.watched_variables()
    yield tape.gradient(y, [other, fixed], unconnected_gradients="zero"), tape.gradient([y, x], x, [2.0, 3.0])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        y = v * v
    yield tape.gradient(y, v), failure(tape.gradient, y, v), failure(tf.GradientTape().watch, 1.0)
    with tf.GradientTape() as tape:
        y = v * other
    yield tape.gradient(y, other)


@alike
def test_calls_under_a_tape(tf):
    x, c, v = tf.constant([1.0, 2.0]), tf.constant(3.0), tf.Variable([2.0, 5.0])
    f = traced(tf, lambda a, b: (tf.exp(a) * c * v, b * b, a, tf.size(a)))
    g = traced(tf, lambda a: f(a, a)[0] * f(a * 2, a)[1])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, c])
        other = x + 1
        y, z = f(x, other), g(x)
        v.assign([7.0, 7.0])
        first = tape.gradient(z, x)
        second = tape.gradient(first, x)
    yield (
        tape.gradient(y[0], [x, c, v, other]),
        tape.gradient(y[:3], x),
        first,
        second,
        tape.gradient(second, [x, c, v]),
    )


def test_the_forward_pass_is_not_run_again():
    tf = tensorlet
    x, runs = tf.ones([64]), tf.Variable(0)

    def noisy(x):
        runs.assign_add(1)
        return x * tf.random.uniform([64])

    def forward(x):
        y = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, tf.function(noisy)(y)), [0, x])[1]
        return tf.cond(x[0] > 0, lambda: noisy(y), lambda: y)

    def step(function):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    for y, g in (step(tf.function(forward)), tf.function(step)(forward), tf.function(step)(tf.function(forward))):
        np.testing.assert_allclose(g.numpy(), y.numpy(), rtol=1e-6)
    assert int(runs) == 9


@alike
def test_a_loop_that_assigns_what_it_reads(tf):
    v, w, x = tf.Variable(2.0), tf.Variable(3.0), tf.constant(1.5)

    def body(i, y):
        y = y * v * w
        v.assign_add(1.0)
        return i + 1, y

    @traced(tf)
    def step():
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.while_loop(lambda i, y: i < 3, body, [0, x])[1]
        w.assign(100.0)
        return tape.gradient(y, [x, v, w])

    yield step()


@alike
def test_jacobians(tf):
    w = tf.Variable(numbers(2, 3))
    layer = traced(tf, lambda x: tf.tanh(x @ w))

    def jacobians(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y, unused = layer(x), x * 2
        options = {"experimental_use_pfor": False}
        return tape.jacobian(y, [x, w, unused], **options), tape.batch_jacobian(y, x, **options)

    def hessian(x):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = layer(x)
            g = inner.gradient(y, x)
        return outer.jacobian(g, x, experimental_use_pfor=False)

    x = tf.constant(numbers(2, 2))
    want = jacobians(x), hessian(x)
    yield want, (traced(tf, jacobians)(x), traced(tf, hessian)(x)) if tf is tensorlet else want


@alike
def test_custom_gradients(tf):
    v = tf.Variable(3.0)

    @tf.custom_gradient
    def soft(x):
        e = tf.exp(x)
        return tf.math.log(1 + e), lambda g: g * (2 - 1 / (1 + e))

    @tf.custom_gradient
    def scaled(x):
        return x * v, lambda g, variables: (g * 7, [tf.reduce_sum(g * x) * 2])

    def forward(x):
        return tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, soft(y)), [0, scaled(soft(x))])[1]

    def gradients(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, [x, v])

    x = tf.constant([0.5, -1.0])
    yield both_ways(tf, gradients, forward, x), gradients(traced(tf, forward) if tf is tensorlet else forward, x)
    recomputed = tf.recompute_grad if tf is tensorlet else lambda f: f
    yield both_ways(tf, gradients, recomputed(lambda x: tf.sin(x) * v), x)


@alike
def test_ragged_sources(tf):
    x = tf.RaggedTensor.from_row_splits([1.0, 2.0, 3.0], [0, 1, 3])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x.flat_values**2
    yield tape.gradient(y, x)


def test_registered_gradients():
    try:
        compare(overridden)
    finally:
        GRADIENTS.pop("TestsTimesTranspose", None)


def overridden(tf):
    tf.RegisterGradient("TestsTimesTranspose")(lambda op, g: [g * (5.0 if op.get_attr("transpose_a") else 1.0), None])

    @traced(tf)
    def f(x):
        with tf.compat.v1.get_default_graph().gradient_override_map({"MatMul": "TestsTimesTranspose"}):
            return tf.matmul(x, x, transpose_a=True)

    x = tf.ones([2, 2])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x)
    yield tape.gradient(y, x), failure(tf.RegisterGradient("MatMul"), lambda op, g: g)


@alike
def test_variables(tf):
    v = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="v")
    before = v.read_value()
    v.assign_add(tf.ones([2, 2])).assign_sub([[0.5, 0], [0, 0]])
    v[0, 1].assign(9.0)
    v.scatter_add(tf.IndexedSlices(tf.ones([2, 2]), tf.constant([1, 1])))
    v.scatter_nd_update([[0, 0]], [-1.0])
    yield before, v, v.name, v.sparse_read([1]), v.gather_nd([[1, 1]]), 2 * v @ v, v == before, [*v]
    yield failure(v.assign, [1.0]), failure(v.assign, tf.ones([2, 2], tf.int32)), failure(v.assign_add, [1.0])
    yield failure(tf.Variable), failure(tf.Variable, [1.0], shape=[2]), v.ref() == v.ref()
    yield (
        tf.Variable([1], shape=[None]).assign([1, 2]),
        tf.Variable(v),
        tf.Variable(1, dtype=tf.int64),
        tf.Variable("a"),
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    tf, folder = tensorflow, str(tmp_path_factory.mktemp("model"))
    module = tf.Module()
    module.w = tf.Variable(numbers(2, 2))

    def serve(x):
        rows = tf.scan(lambda h, row: tf.tanh(tf.linalg.matvec(module.w, h) + row), x, tf.zeros([2]))
        return {"y": tf.cond(x[0, 0] > 0, lambda: rows @ module.w, lambda: rows * rows)}

    concrete = traced(tf, serve).get_concrete_function(tf.TensorSpec([None, 2], name="x"))
    tf.saved_model.save(module, folder, signatures=concrete)
    return folder, serve, module.w


def test_gradients_of_a_loaded_signature(saved):
    def program(tf):
        folder, signature, w = saved
        if tf is tensorlet:
            model = tf.saved_model.load(folder)
            signature, w = model.signatures["serving_default"], model.variables[0]

        def step(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = signature(x=x)["y"]
            gradients = tape.gradient(y, [x, w])
            w.assign_sub(gradients[1] * 0.1)
            return y, gradients

        for x in (numbers(3, 2), -numbers(4, 2)):
            yield both_ways(tf, step, tf.constant(x)), signature(x=tf.constant(x))

    compare(program)


def test_gradients_of_a_version_1_model(tmp_path):
    v1, folder = tensorflow.compat.v1, str(tmp_path / "model")
    with tensorflow.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tensorflow.float32, [])
        y = x * v1.Variable(2.0, use_resource=False) * v1.Variable(5.0, use_resource=True)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, folder, {"x": x}, {"y": y})
    model = tensorlet.saved_model.load(folder)
    with tensorlet.GradientTape() as tape:
        y = model.signatures["serving_default"](x=3.0)["y"]
    assert [float(g) for g in tape.gradient(y, list(model.variables))] == [15, 6]


def test_a_loaded_function_keeps_its_file_policy_inside_a_trace(tmp_path):
    secret, folder = tmp_path / "secret.txt", str(tmp_path / "model")
    secret.write_text("private")
    read = traced(tensorflow, lambda: {"text": tensorflow.io.read_file(str(secret))})
    tensorflow.saved_model.save(tensorflow.Module(), folder, signatures=read.get_concrete_function())
    signature = tensorlet.saved_model.load(folder).signatures["serving_default"]
    assert [failure(call) for call in (signature, tensorlet.function(lambda: signature()))] == [
        "PermissionDeniedError"
    ] * 2


def slopes(tf, function, *values, seed=None):
    xs = [*map(tf.constant, values)]
    with tf.GradientTape() as tape:
        tape.watch(xs)
        y = function(*xs)
    found = [y, *tape.gradient(y, xs, seed and tf.constant(seed, y.dtype))]
    return [np.asarray(x, np.complex64).reshape(-1).view(np.float32) for x in found]


@alike
def test_gradients_at_poles_and_overflows(tf):
    yield slopes(tf, tf.sign, np.complex64([1 + 1j, 0, -2j]), seed=[1j, 1j, 2 - 1j])
    yield slopes(tf, lambda x, y: tf.pow(x, y)[0], np.float16([2, 6]), np.float16(6))
    for function in tf.sqrt, tf.math.rsqrt, tf.math.reciprocal:
        yield slopes(tf, lambda x, function=function: function(x)[1], np.float32([0, 4]))
    yield slopes(tf, lambda x: tf.norm(x, axis=1), np.float32([[0, 0], [3, 4]]))
    yield slopes(tf, tf.image.per_image_standardization, np.ones((2, 2, 1), np.float32))
    yield slopes(tf, tf.math.igamma, np.float32([1e-20, np.inf]), np.float32([0.5, 0.5]))[:2]
    yield slopes(tf, tf.linalg.logdet, np.float32([[1, 2], [2, 1]]))
    yield [tf.signal.inverse_stft_window_fn(step)(4, dtype=tf.float32) for step in (4, 8)]


@alike
def test_matrices_that_are_not_finite(tf):
    nan, inf = np.nan, np.inf
    x = np.float32([[[nan, 1], [1, 1]], [[inf, inf], [1, 1]], [[1, 0], [inf, 1]], [[1, 2], [inf, 1]], [[1, 2], [3, 5]]])
    yield tf.linalg.det(x), list(tf.linalg.slogdet(x)), tf.linalg.inv(np.float32([[inf, 1], [inf, 4]]))
    yield tf.linalg.sqrtm(np.float32([[4, 1], [nan, 4]]))[0, 0]


def test_decompositions_keep_what_is_not_finite():
    assert np.isnan(tensorlet.linalg.eigvalsh(np.float32([[4, 1], [1, np.nan]]))).all()
    x = numbers(2, 5, 3)
    x[0, 0, 0] = np.inf  # for which LAPACK never returns
    solved = tensorlet.linalg.lstsq(x, numbers(2, 5, 1), fast=False).numpy()
    assert np.isnan(solved[0]).all() and np.isfinite(solved[1]).all()
