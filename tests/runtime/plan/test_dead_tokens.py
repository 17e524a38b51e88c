"""Version 1 control flow that cannot be raised, and random programs run both ways."""

import random

import numpy as np
import pytest
import tensorflow as tf

from tests.version1 import check, reference, v1

raw = tf.raw_ops


def test_a_fetch_inside_a_branch_has_a_value_only_if_it_is_taken():
    def build():
        choice = v1.placeholder(tf.bool, [])
        inside = raw.Switch(data=2.0, pred=choice)[1] * 3
        return [(inside, {choice: value}) for value in (True, False)]

    check(build, structured=False)


def test_merges_without_a_matching_switch():
    def build():
        a, b = v1.placeholder(tf.bool, []), v1.placeholder(tf.bool, [])
        merged = raw.Merge(inputs=[raw.Switch(data=1.0, pred=a)[1], raw.Switch(data=2.0, pred=b)[1]])
        fetches = [*merged, raw.Merge(inputs=[tf.constant(4.0)])[0]]
        return [(fetches, {a: x, b: y}) for x, y in ((True, False), (False, True), (False, False))]

    check(build, structured=False)


def test_a_loop_in_an_untaken_branch_gives_dead_exits():
    def build():
        choice = v1.placeholder(tf.bool, [])
        off, on = raw.Switch(data=1.0, pred=choice)
        [grown] = tf.while_loop(lambda x: x < 50, lambda x: [x * 3], [on])
        result = raw.Merge(inputs=[off, grown, raw.Switch(data=off, pred=choice)[1]])
        return [(list(result), {choice: value}) for value in (True, False)]

    check(build, structured=False)


def test_a_predicate_must_be_a_scalar():
    def build():
        choice = v1.placeholder(tf.bool)
        return [(raw.Switch(data=2.0, pred=choice)[1], {choice: [True, True]})]

    check(build, structured=False)


def test_training_through_a_loop_with_tensor_arrays():
    def build():
        x, w = v1.placeholder(tf.float32, [None, 1, 2]), reference(np.float32([[0.5, -0.2], [0.1, 0.3]]))

        def step(state, row):
            return tf.cond(row[0, 0] > 0, lambda: tf.tanh(tf.matmul(state + row, w)), lambda: state * row)

        loss = tf.reduce_sum(tf.scan(step, x, tf.ones([1, 2])))
        train = v1.train.GradientDescentOptimizer(0.1).minimize(loss)
        rows = np.random.default_rng(0).normal(size=(5, 1, 2))
        steps = [([loss, train], {x: rows[:count]}) for count in (5, 3)]
        return [w.initializer, *steps, w + 0, (tf.gradients(loss, [x, w]), {x: rows})]

    check(build, structured=None)


def test_the_gradient_of_nested_loops():
    def build():
        x = v1.placeholder(tf.float32, [])

        def outer(i, y):
            return i + 1, tf.while_loop(lambda j, _: j <= i, lambda j, z: (j + 1, tf.sin(z) * x), [0, y])[1]

        y = tf.while_loop(lambda i, _: i < 3, outer, [0, x])[1]
        return [([y, tf.gradients(y, x)], {x: value}) for value in (0.7, 1.5)]

    check(build, structured=None)


def program(rng, values, choices, depth):
    """A random expression over `values`, of conditionals and loops that capture whatever is in sight."""
    a, b = rng.choice(values), rng.choice(values)
    kind = rng.choice(["leaf", "math"] if depth == 0 else ["math", "cond", "cond", "loop", "loop", "wait", "sequence"])

    def inner(*more):
        return program(rng, [*values, *more, *more], choices, depth - 1)

    if kind == "leaf":
        return rng.choice([a, tf.constant(rng.uniform(-1, 1))])
    if kind == "math":
        return tf.sin(a * 2 + (inner() if depth else b))
    if kind == "sequence":
        return inner(inner())
    if kind == "wait":
        with tf.control_dependencies([inner()]):
            return inner() + 0.5
    if kind == "cond":
        choice = rng.choice([*choices, a > b + 0.01])
        results = tf.cond(choice, lambda: (inner(), inner()), lambda: (inner(), b))
        return rng.choice([results[0], results[0] - results[1]])
    rounds = rng.choice([0, 1, 3, tf.cast(tf.abs(a) * 2.7, tf.int32) % 4])
    results = tf.while_loop(
        lambda i, *_: i < rounds, lambda i, x, y: (i + 1, inner(x, y), rng.choice([x, y, a])), [0, a, b]
    )
    return rng.choice([results[1], results[1] + results[2]])


@pytest.mark.parametrize("seed", range(20))
def test_random_programs(seed):
    def build():
        rng = random.Random(seed)
        values = [v1.placeholder(tf.float32, []) for _ in range(2)]
        choices = [v1.placeholder(tf.bool, []) for _ in range(2)]
        results = [program(rng, values, choices, 3) for _ in range(2)]
        feeds = [{x: rng.uniform(-1, 1) for x in values} | {c: rng.random() < 0.5 for c in choices} for _ in range(4)]
        return [(results, feed) for feed in feeds]

    check(build)
