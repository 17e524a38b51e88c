"""Each computation runs eagerly and traced, and is differentiated twice from inside and from outside a trace."""

import numpy as np
import pytest
import tensorflow

import tensorlet
from tensorlet.runtime.eager.calls import FunctionalOp
from tensorlet.runtime.eager.executor import ENVIRONMENT
from tests.objects.support import alike, assert_same, compare, failure, numbers, plain, traced


def branches(tf, x, w, n):
    inner = traced(tf, lambda: tf.cond(n > 2, lambda: tf.exp(x), lambda: x @ w))
    return tf.cond(n > 0, lambda: tf.tanh(inner() @ w), lambda: x * x)


def cases(tf, x, w, n):
    y = tf.switch_case(n, [lambda: tf.sin(x), lambda: x * (x @ w)], default=lambda: tf.ones_like(x))
    return tf.case([(n < 1, lambda: y * y), (n < 3, lambda: y @ w)], default=lambda: y + x * x)


def recurrence(tf, x, w, n):
    return tf.while_loop(lambda i, h: i < n, lambda i, h: (i + 1, tf.tanh(h @ w + x)), [0, x * x])[1]


def until_large(tf, x, w, n):
    def body(a, b):
        return [a * 1.5 + tf.cond(tf.reduce_sum(b) > 0, lambda: tf.sin(b), lambda: b * b), b @ w]

    return tf.add_n(tf.while_loop(lambda a, b: tf.reduce_max(tf.abs(a)) < 2, body, [x, x], maximum_iterations=n + 2))


def nested_loops(tf, x, w, n):
    return tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, recurrence(tf, h, w, n + i)), [0, x])[1]


def mapped(tf, x, w, n):
    rows = tf.map_fn(lambda row: tf.sin(row) * w[0], x)
    return tf.scan(lambda total, row: total * row + row, rows, reverse=True) * tf.foldl(lambda a, b: a * b, x)


def growing(tf, x, w, n):
    def body(i, rows, array):
        return i + 1, tf.concat([rows, rows[-1:] @ w], 0), array.write(i + 1, array.read(i) * rows[-1])

    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False).write(0, x[0])
    invariants = [tf.TensorShape([]), tf.TensorShape([None, 2]), tf.TensorShape(None)]
    _, rows, array = tf.while_loop(lambda i, *_: i < n, body, [0, x, array], invariants)
    return tf.concat([rows, array.stack()], 0)


def derivatives(tf, function, x, w, n):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = function(x, n)
            loss = tf.reduce_sum(y * y)
        first = inner.gradient(loss, [x, w], unconnected_gradients="zero")
        size = tf.reduce_sum(first[0] ** 2) + tf.reduce_sum(tf.convert_to_tensor(first[1]) ** 2)
    second = outer.gradient(size, [x, w], unconnected_gradients="zero")
    return y, [tf.convert_to_tensor(g) for g in (*first, *second)]


@pytest.mark.parametrize("computation", [branches, cases, recurrence, until_large, nested_loops, mapped, growing])
def test_values_and_two_derivatives(computation):
    def observe(tf, mode):
        x, w = tf.constant(numbers(3, 2)), tf.Variable(numbers(2, 2, seed=1))
        specs = [tf.TensorSpec([None, 2]), tf.TensorSpec([], tf.int32)]

        def function(x, n):
            return computation(tf, x, w, n)

        callee = traced(tf, function, input_signature=specs) if mode == "called" else function

        def whole(x, n):
            return derivatives(tf, callee, x, w, n)

        run = traced(tf, whole) if mode == "traced" else whole
        return plain([run(x, tf.constant(n)) for n in (0, 1, 3)])

    want = observe(tensorflow, "eager")
    assert_same(observe(tensorlet, "eager"), want, "eager")
    tensorlet.config.set_compiler_enabled(False)  # compiling second derivatives takes long; the next test compiles
    try:
        for mode in ("called", "traced"):
            assert_same(observe(tensorlet, mode), want, mode)
    finally:
        tensorlet.config.set_compiler_enabled(True)


@pytest.mark.parametrize("computation", [branches, recurrence, until_large, mapped])
def test_a_training_step_compiles_whole(computation):
    def step_of(tf):
        w = tf.Variable(numbers(2, 2, seed=1))

        def step(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                n = tf.cast(x[0, 0] > 0, tf.int32) if computation is branches else 3
                loss = tf.reduce_sum(computation(tf, x, w, n))
            dx, dw = tape.gradient(loss, [x, w])
            w.assign_sub(dw * 0.1)
            return loss, dx

        return traced(tf, step) if tf is tensorlet else step

    compare(lambda tf: [step(tf.constant(numbers(3, 2))) for step in [step_of(tf)] * 3])
    concrete = step_of(tensorlet).get_concrete_function(tensorlet.TensorSpec([3, 2]))
    function, captures = concrete._function, concrete.captured_inputs
    op = FunctionalOp("StatefulPartitionedCall", {"f": function}, [x.dtype for x in function.inputs], ENVIRONMENT)
    report = op.plan({n: x._value for n, x in enumerate(captures, 1)}).explain([numbers(3, 2)])
    assert [(step.kind, step.reason) for step in report.steps] == [("region", "")]


def test_a_loop_keeps_no_history_of_what_does_not_change():
    tf = tensorlet
    w = tf.Variable(numbers(5, 5))
    cell = tf.function(lambda h: tf.cond(h[0, 0] > 0, lambda: tf.tanh(h @ w), lambda: h))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            y = tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, cell(h) @ tf.transpose(w)), [0, x])[1]
        return tape.gradient(y, w)

    graph = step.get_concrete_function(tf.TensorSpec([1, 5])).graph
    kept = [op.outputs[0]._held_shape.as_list() for op in graph.get_operations() if op.type == "TensorListReserve"]
    assert [1, 5] in kept
    assert [5, 5] not in kept


@alike
def test_sparse_gradients_stay_sparse_but_for_loops(tf):
    table, rows = tf.Variable(numbers(5, 2)), tf.constant([0, 3, 3])

    def looked_up():
        return tf.gather(table, rows) ** 2

    def in_loop():
        return tf.foldl(lambda y, row: y * tf.gather(table, [row]), rows, tf.ones([1, 2]))

    for function in (looked_up, lambda: tf.cond(rows[0] < 1, looked_up, lambda: -looked_up()), in_loop):
        with tf.GradientTape() as tape:
            y = traced(tf, function)()
        yield tape.gradient(y, table)


@alike
def test_gradients_in_a_built_graph(tf):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x, n, w = tf.compat.v1.placeholder(tf.float32, [None, 2]), tf.compat.v1.placeholder(tf.int32, []), numbers(2, 2)
        y = traced(tf, lambda x: x * x)(branches(tf, recurrence(tf, x, w, n), w, n))
        feeds = {x: numbers(3, 2), n: 2}
        yield session.run(y, feeds)
    with y.graph.as_default(), tf.compat.v1.Session() as session:
        (first,) = tf.gradients(y, x)
        yield session.run([first, tf.gradients(first, x)[0]], feeds)


@alike
def test_bad_branches_and_loops(tf):
    x, yes = tf.ones([2]), tf.constant(True)
    for function in (
        lambda: tf.cond(yes, lambda: {"a": x}, lambda: {"b": x}),
        lambda: tf.cond(yes, lambda: x, lambda: tf.constant([1, 2])),
        lambda: tf.cond(yes, x, lambda: x),
        lambda: tf.while_loop(lambda x: yes, lambda x: [tf.concat([x, x], 0)], [x]),
        lambda: tf.while_loop(lambda x, y: yes, lambda x, y: [x], [x, x]),
        lambda: tf.switch_case(tf.constant(0), {1: lambda: x}),
        lambda: tf.map_fn(lambda x: x, tf.constant(1)),
        lambda: tf.TensorArray(tf.float32, 2).write(0, x).write(1, tf.ones([3])).stack(),
    ):
        yield failure(traced(tf, function))
    yield failure(tf.TensorArray(tf.float32, 2).write, 2, x), failure(tf.TensorArray(tf.float32, 2).read, 2)


def test_exclusive_cases():
    pick = tensorlet.function(lambda x: tensorlet.case([(x > 0, lambda: x), (x > 1, lambda: -x)], exclusive=True))
    assert int(pick(tensorlet.constant(1))) == 1
    for x, message in ((2, "more than one"), (0, "no condition")):
        with pytest.raises(tensorlet.errors.InvalidArgumentError, match=message):
            pick(tensorlet.constant(x))


@alike
def test_tensor_arrays(tf):
    def use(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)
            placed = tf.TensorArray(tf.float32, 5).scatter([4, 0], x[:2]).write(1, rows.read(3))
            parts = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x * x, [1, 3])
            results = rows.gather([2, 0]), placed.stack(), parts.concat()
            loss = tf.add_n([tf.reduce_sum(y**3) for y in results])
        return results, rows.size(), tape.gradient(loss, x), [y.shape.as_list() for y in results[:1]]

    yield use(tf.constant(numbers(4, 2))), traced(tf, use)(numbers(4, 2))


@alike
def test_mapping(tf):
    x, ragged = tf.constant(numbers(3, 2)), tf.RaggedTensor.from_row_splits([1, 2, 3], [0, 1, 1, 3])
    for wrap in (lambda f: f, lambda f: traced(tf, f)):
        yield wrap(lambda: tf.map_fn(lambda p: {"a": p[0] + p[1]}, (x, x), fn_output_signature={"a": tf.float32}))()
        yield wrap(lambda: tf.foldr(lambda a, b: a * 2 - b, x, x[0]))(), wrap(lambda: tf.scan(tf.add, x, x[1]))()
        yield wrap(lambda: tf.map_fn(lambda row: row * 2, ragged))()
        yield wrap(lambda: tf.map_fn(tf.range, tf.constant([2, 0, 3]), fn_output_signature=ragged_ints(tf)))()


def ragged_ints(tf):
    return tf.RaggedTensorSpec([None], tf.int32)


@alike
def test_python_functions(tf):
    calls, x = [], tf.constant([1.0, 2.0])

    def square(x):
        calls.append(x.numpy())
        return x * x

    @traced(tf)
    def f(x):
        tf.numpy_function(lambda x: calls.append(x + 1), [x], [])
        return tf.py_function(square, [x * 2], tf.float32), tf.numpy_function(np.cumsum, [x], [tf.float32])

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x)
    yield y, tape.gradient(y[0], x), calls
    for function in (lambda x: int("a"), lambda x: {}[1], lambda x: x.astype(np.float64)):
        yield failure(traced(tf, lambda x, function=function: tf.numpy_function(function, [x], tf.float32)), x)


@alike
def test_the_gradient_of_uneven_parts_of_which_a_loop_reads_one(tf):
    def slope(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            parts = tf.TensorArray(x.dtype, 2, infer_shape=False).split(x, [2, 1])
            total = tf.while_loop(
                lambda i, _: i < n, lambda i, y: (i + 1, y + tf.reshape(parts.read(i), [-1])[1]), [0, 0.0]
            )
        return tape.gradient(total[1], x)

    yield traced(tf, slope)(tf.constant([1.0, 2.0, 3.0]), tf.constant(1))
