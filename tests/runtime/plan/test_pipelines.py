"""A `tf.data` pipeline that lives within one request, and lists of uneven items, run as loops of one native program."""

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.base import errors
from tests.runtime.plan.graphs import plan_of
from tests.runtime.plan.test_whole_programs import assert_same, ops_on_numpy

pytestmark = pytest.mark.usefixtures("compiler_on")

Dataset = tf.data.Dataset
slices = Dataset.from_tensor_slices
ROWS = [tf.TensorSpec([None, 3])]
RNG = np.random.default_rng(0)


def calls(*lengths):
    return [[RNG.normal(size=(n, 3)).astype(np.float32)] for n in lengths]


def assert_loop(function, *lengths):
    """The first call also folds the functions' constants."""
    plan, reference = plan_of(function, *ROWS), tf.function(function, input_signature=ROWS)
    for number, arrays in enumerate(calls(*lengths)):
        with ops_on_numpy() as seen:
            got = plan.run(arrays)
        assert_same(got, reference(*arrays))
        assert not (number and seen)


def count(x):
    return tf.shape(x, tf.int64)[0]


def all_of(dataset):
    return dataset.batch(1000).get_single_element()


def in_order(dataset):
    """A number that depends on every element and on their order."""
    return dataset.reduce(0.0, lambda total, x: tf.sin(total) + tf.reduce_sum(x * tf.cast(tf.size(x), tf.float32)))


def positive(row):
    return tf.boolean_mask(row, row > 0)


WHOLE = {
    "map": lambda x: all_of(slices((x, x[:, 0])).map(lambda a, b: (a * b + x[0], b > 0), 2).prefetch(1)),
    "range": lambda x: all_of(Dataset.range(count(x) * 2, -3, -3, output_type=tf.int32).map(tf.square)),
    "endless range": lambda x: all_of(Dataset.zip(Dataset.range(5, 2**63 - 1), slices(x))),
    "skip and take": lambda x: all_of(slices(x).skip(2).map(tf.tanh).take(6).cache()),
    "short last batch": lambda x: in_order(slices(x).map(tf.exp).batch(4)),
    "dropped batch": lambda x: in_order(slices(x).batch(4, drop_remainder=True)),
    "batches of batches": lambda x: all_of(slices(x).batch(2, drop_remainder=True).map(tf.transpose)),
    "padded": lambda x: slices(x).map(positive).padded_batch(count(x), padding_values=7.0).get_single_element(),
    "padded to a shape": lambda x: in_order(slices(x).map(positive).padded_batch(3, [5], 0.5)),
    "windows": lambda x: all_of(slices(x).window(3, 2, 2, drop_remainder=True).flat_map(lambda w: w.batch(3))),
    "short windows": lambda x: in_order(slices(x).window(4, 3, 2).map(in_order)),
    "flat map": lambda x: in_order(slices(x).flat_map(slices)),
    "interleave": lambda x: in_order(slices(x).interleave(slices, 2, 3)),
    "strings": lambda x: all_of(slices(x).map(lambda row: tf.gather(["a", "bb", ""], tf.argmax(row)))),
}
ON_HOST = {
    "interleave": lambda x: in_order(slices(x).interleave(slices, 2, 2)),
    "uneven flat map": lambda x: in_order(slices(x).flat_map(lambda row: slices(positive(row)))),
    "filter": lambda x: in_order(slices(x).filter(lambda row: row[0] > 0)),
    "seeded": lambda x: all_of(slices(x).map(lambda row: row + tf.random.uniform([3], seed=1))),
    "empty": lambda x: in_order(slices(x).skip(100).batch(2)),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_pipeline_is_a_loop(name):
    assert_loop(WHOLE[name], 9, 12, 5, 14)


@pytest.mark.parametrize("name", ON_HOST)
def test_other_pipelines_give_the_same_answers(name):
    (arrays,) = calls(9)
    assert_same(plan_of(ON_HOST[name], *ROWS).run(arrays), tf.function(ON_HOST[name])(*arrays))


def checked(row):
    return tf.debugging.check_numerics(tf.sqrt(row), "a root")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: all_of(slices(x).map(positive)), "different shapes"),
        (lambda x: slices(x).map(tf.abs).batch(2).get_single_element(), "more than one"),
        (lambda x: in_order(slices(x).map(checked).batch(2, drop_remainder=True)), "a root"),
        (lambda x: in_order(slices(x[::-1]).map(checked).skip(1)), "a root"),
    ],
)
def test_errors_are_those_of_the_stages_even_in_elements_that_are_left_out(function, message):
    arrays = [np.float32([[1, 2, 3], [4, 5, 6], [1, -1, 1]])]
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.function(function)(*arrays)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        plan_of(function, *ROWS).run(arrays)


def filled(x, items, place=lambda n: n):
    def step(n, items):
        return n + 1, items.write(place(n), x[n // 2 : n] * 2)

    return tf.while_loop(lambda n, _: n < tf.shape(x)[0], step, [0, items])[1]


def uneven(size, grows=False):
    return tf.TensorArray(tf.float32, size, dynamic_size=grows, infer_shape=False, element_shape=[None, 3])


@pytest.mark.parametrize("make", [lambda n: uneven(n), lambda n: uneven(0, True), lambda n: uneven(2, True)])
def test_a_list_of_uneven_items_is_joined(make):
    def function(x):
        items = filled(x, make(tf.shape(x)[0]))
        return items.concat(), items.size()

    assert_loop(function, 5, 9, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: filled(x, uneven(tf.shape(x)[0]), lambda n: tf.shape(x)[0] - 1 - n).concat(),
        lambda x: filled(x, uneven(20)).size(),
        lambda x: filled(x, uneven(20)).read(3),
    ],
)
def test_uneven_items_may_be_set_in_any_order_or_not_at_all(function):
    for arrays in calls(5, 6):
        assert_same(plan_of(function, *ROWS).run(arrays), tf.function(function)(*arrays))


def test_lists_that_stay_within_a_request_compile_with_no_loop():
    def function(x, index):
        items = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(x).write(index, x[0] * 2)
        return items.stack(), items.read(index - 1)

    plan = plan_of(function, *ROWS, tf.TensorSpec([], tf.int32))
    for number, index in enumerate([2, 2, 4, 1]):
        with ops_on_numpy() as seen:
            got = plan.run(arrays := [*calls(4)[0], np.array(index, np.int32)])
        assert_same(got, function(*map(tf.constant, arrays)))
        assert not (number and seen)
