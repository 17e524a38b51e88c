"""How far gradients reach, and where they are zeros rather than None, as one test for both libraries."""

import pytest

from tests.objects.support import traced


def values(tf, gradients):
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return [g if g is None else session.run(g).tolist() for g in gradients]


def true(tf):
    return tf.placeholder_with_default(True, [])


INSIDE = {
    "function": lambda tf, f: traced(tf, f)(),
    "branch in a function": lambda tf, f: traced(tf, lambda: tf.cond(tf.constant(True), f, f))(),
    "loop": lambda tf, f: tf.while_loop(lambda i, _: i < 1, lambda i, _: (i + 1, f()), [0, tf.zeros([5])])[1],
}


@pytest.mark.parametrize("inside", INSIDE.values(), ids=INSIDE)
def test_captured_tensors_are_followed(tf, inside):
    p, v = tf.constant(5.0), tf.Variable(2.0)
    q, chosen = p * p * v, tf.cond(true(tf), lambda: p * p, lambda: p)

    def slopes():
        found = tf.gradients(3 * q + p, [p, v]) + tf.gradients(3 * q + p, p, stop_gradients=[q])
        return tf.stack(found + tf.gradients(2 * chosen, p) + tf.hessians(q * p, p))

    assert values(tf, [inside(tf, slopes)]) == [[61, 75, 1, 20, 60]]


def loop(tf, body, x):
    return tf.while_loop(lambda x: x < 10, lambda x: [body(x)], [x])


@pytest.mark.parametrize(
    ("build", "first", "second"),
    [
        (lambda tf, x, y: loop(tf, lambda x: x * x + tf.stop_gradient(y), x), [6, 0], [2, 0]),
        (lambda tf, x, y: loop(tf, lambda x: x + y, x), [1, 4], [None, None]),
        (lambda tf, x, y: tf.cond(true(tf), lambda: x * y, lambda: 2.0), [2, 3], [0, 1]),
        (lambda tf, x, y: tf.cond(true(tf), lambda: x * tf.stop_gradient(y), lambda: x), [2, None], [0, None]),
        (lambda tf, x, y: tf.cond(true(tf), lambda: (x * x, y * y), lambda: (x, y))[0], [6, 0], [2, 0]),
        (lambda tf, x, y: traced(tf, lambda: x * y)(), [2, 3], [0, 1]),
    ],
)
def test_zeros_and_nones(tf, build, first, second):
    x, y = tf.constant(3.0), tf.constant(2.0)
    result = build(tf, x, y)
    assert values(tf, tf.gradients(result, [x, y])) == first
    assert values(tf, tf.gradients(tf.gradients(result, x), [x, y])) == second


def test_an_imported_graph_keeps_the_names_of_its_gradients(tf):
    x = tf.constant(0.25, name="x")
    with x.graph.gradient_override_map({"Round": "Identity", "Square": "NotRegistered"}):
        tf.round(x, name="rounded"), tf.square(x, name="squared")
    with tf.Graph().as_default():
        x, *ys = tf.import_graph_def(x.graph.as_graph_def(), return_elements=["x:0", "rounded:0", "squared:0"])
        assert values(tf, tf.gradients(ys[0], x)) == [1]
        with pytest.raises(LookupError):
            tf.gradients(ys[1], x)


def test_optimizers_apply_constraints(tf):
    w = tf.get_variable("w", initializer=1.0, constraint=lambda w: tf.maximum(w, 0.5))
    step, session = tf.train.MomentumOptimizer(1.0, 0.9).minimize(w * w), tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(step)
    assert session.run(w) == 0.5


def test_sparse_gradients_are_fetched_as_such(tf):
    x = tf.constant([1.0, 2.0])
    for y in tf.gather(x, [1]), tf.sparse.segment_sum(x, [1], [0], sparse_gradient=True):
        (found,) = tf.Session().run(tf.gradients(y, x))
        assert [part.tolist() for part in found] == [[1], [1], [2]]
