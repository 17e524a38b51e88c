"""Loops in which tensors change shape run as one native program."""

import numpy as np
import pytest
import tensorflow as tf

from tests.runtime.plan.graphs import first_stage, plan_of
from tests.runtime.plan.test_whole_programs import assert_same, assert_whole

pytestmark = pytest.mark.usefixtures("compiler_on")

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(8, 8)).astype(np.float32) / 3
PROJECTIONS = RNG.normal(size=(2, 3, 8, 32)).astype(np.float32) / 3
SQUARES = RNG.normal(size=(2, 3, 3, 16, 16)).astype(np.float32) / 12
SPECS = [tf.TensorSpec([None, 8]), tf.TensorSpec([], tf.int32)]


def repeated(count, body, *state):
    loose = [tf.TensorShape([]), *(tf.TensorShape([None] * x.shape.rank) for x in state)]
    return tf.while_loop(lambda n, *_: n < count, lambda n, *xs: (n + 1, *body(*xs)), [0, *state], loose)[1:]


def decoder(x, count):
    def step(x, *caches):
        grown = []
        for weights, keys, values in zip(PROJECTIONS, caches[::2], caches[1::2]):
            query, key, value = (tf.reshape(x @ w, [-1, 2, 1, 16]) for w in weights)
            grown += [tf.concat([keys, key], 2), tf.concat([values, value], 2)]
            mixed = tf.nn.softmax(tf.matmul(query, grown[-2], transpose_b=True)) @ grown[-1]
            x = tf.tanh(x + tf.reshape(mixed, [-1, 32])[:, ::4])
        return x, *grown

    return repeated(count, step, x, *[tf.zeros([tf.shape(x)[0], 2, 0, 16])] * 4)


def whole_sequence(x, count):
    def step(rows):
        mixed = tf.nn.conv2d(tf.tanh(rows @ WEIGHTS)[None, None], PROJECTIONS[:1, ..., :8], 1, "SAME")[0, 0]
        return [tf.concat([rows, tf.reduce_mean(mixed, 0, True)], 0)]

    return repeated(count, step, x)


def pictures(x, count):
    square, across = SQUARES

    def step(image, counts):
        mixed = tf.nn.depthwise_conv2d(tf.nn.conv2d(image, square, 1, "SAME"), across[..., :1], [1] * 4, "SAME")
        row = tf.tanh(tf.reduce_mean(tf.nn.max_pool(mixed, 2, 1, "SAME"), 1, True))
        more = tf.matmul(counts, counts, transpose_a=True) % 5
        return tf.concat([image, row + mixed[:, -1:] @ across[0, 0, :, :1]], 1), tf.concat([counts, more], 0)

    return repeated(count, step, tf.tile(x[None, :, :, None], [1, 2, 2, 16]), tf.constant([[1, 2], [3, 4]]))


def beams(x, count):
    def step(x, past):
        past = tf.concat([past, x[:, None]], 1)
        return tf.sin(x + tf.reduce_sum(past, 1)), tf.reverse(past, [0])

    return repeated(count, step, x, x[:, None])


def forks_and_swaps(x, count):
    def step(a, b, c):
        one, other = tf.concat([a, b[:, :1]], 1), tf.concat([a, -c[:, -1:]], 1)
        return other, one, tf.concat([tf.concat([c, one[:, -1:]], 1), other[:, -1:], a[:, :1]], 1)

    return repeated(count, step, x, x * 2, x)


def two_axes(x, count):
    return repeated(count, lambda square: [tf.pad(square + 1, [[0, 1], [1, 1]])], x)


def shrinking(x, count):
    def step(left, taken):
        best = tf.reduce_max(left)
        return tf.boolean_mask(left, left < best - 0.3), tf.concat([taken, [best]], 0)

    state, loose = [tf.reshape(x, [-1]), tf.zeros([0])], [tf.TensorShape([None])] * 2
    return tf.while_loop(lambda left, taken: (tf.size(left) > 0) & (tf.size(taken) < count), step, state, loose)


def texts(x, count):
    def step(words):
        return [tf.concat([words, [tf.strings.join([tf.strings.as_string(tf.size(words)), words[0]])]], 0)]

    return repeated(count, step, tf.strings.as_string(tf.cast(x[0, :1], tf.int32)))


def around_a_loop(x, count):
    def step(rows):
        total = tf.while_loop(lambda n, _: n < 3, lambda n, t: (n + 1, tf.cos(t + tf.reduce_sum(rows, 0))), [0, x[0]])[
            1
        ]
        return [tf.concat([rows, tf.cond(total[0] > 0, lambda: total, lambda: -total)[None] / 9], 0)]

    return [tf.reduce_sum(rows := repeated(count, step, x)[0]), rows]


@pytest.mark.parametrize(
    "function", [decoder, whole_sequence, pictures, beams, forks_and_swaps, two_axes, shrinking, texts, around_a_loop]
)
def test_any_number_of_turns(function):
    sizes = [(3, 5), (3, 0), (3, 1), (3, 9), (2, 4), (5, 7), (1, 2)]
    assert_whole(function, SPECS, [[RNG.normal(size=(rows, 8)).astype("f"), np.array(n, "i")] for rows, n in sizes])


def test_a_cache_is_not_copied_as_it_grows():
    plan = assert_whole(decoder, SPECS, [[np.ones((3, 8), "f"), np.array(1500, "i")]])
    (region,) = first_stage(plan).regions
    names = [row.description for row in region.program.rows]
    assert (names.count("routine put"), names.count("routine extend")) == (4, 4)  # the first fill them before the loop
    copies = [name for name in names if name.startswith("map") and name.endswith(": copy") and "r[" in name]
    assert len(copies) == 4  # the results, after the loop


def test_a_loop_around_one_that_grows_runs_in_python():
    def function(x, count):
        return repeated(2, lambda x: [whole_sequence(x, count)[0][-3:] * 2], x)

    arrays = [RNG.normal(size=(3, 8)).astype("f"), np.array(4, "i")]
    assert_same(plan_of(function, *SPECS).run(arrays), tf.function(function)(*arrays))
