"""References, conditionals, loops and TensorArrays of version 1 graphs, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.core import dtypes
from tensorlet.graph.form import Function, Graph, Output
from tensorlet.graph.pruning import prune
from tensorlet.graph.v1.editing import add_node
from tensorlet.graph.v1.modernising import modernise
from tensorlet.graph.v1.raising import CONTROL_FLOW
from tests.version1 import check, imported, reference, request, v1

ROWS = np.arange(12, dtype=np.float32).reshape(4, 3) / 7


def both_ways(fetches, choice):
    return [(fetches, {choice: value}) for value in (True, False, True)]


def test_a_consumer_that_waits_for_an_assignment_sees_it():
    def build():
        v = reference([1.0, 2.0])
        before = v * 2
        with tf.control_dependencies([before]):
            step = v1.assign_add(v, [10.0, 10.0])
        with tf.control_dependencies([step]):
            after = v * 2
        return [v.initializer, [before, after], [after, before]]

    check(build)


def test_a_fetched_reference_has_its_last_value():
    def build():
        v = reference([1.0, 2.0])
        alias = tf.identity(v)
        with tf.control_dependencies([alias]):
            first = v1.assign_add(v, [1.0, 1.0])
        with tf.control_dependencies([first]):
            second = v1.assign_add(v, [1.0, 1.0])
        return [v.initializer, [first, second], [alias, second.op], v._ref()]

    check(build)


def test_a_fed_reference_is_a_plain_value():
    def build():
        v = reference([1.0, 2.0])
        return [([v * 2, v._ref() + 1], {v._ref(): [5.0, 6.0]})]

    assert "ReadVariableOp" not in check(build)


def test_an_uninitialised_variable_fails_only_where_it_is_read():
    def build():
        v = reference([1.0, 2.0])
        guarded = v.initialized_value()
        return [v * 2, guarded, v1.assign(v, [3.0, 4.0]), guarded]

    check(build)


def test_an_untouched_variable_is_read_once_with_nothing_to_wait_for():
    with tf.Graph().as_default() as built:
        v, count = reference([1.0, 2.0]), reference(0)
        with tf.control_dependencies([v1.assign_add(count, 1)]):
            result = v * v + v._ref()
    nodes = modernise(prune(request(imported(built), [result], {}))).graph.nodes.values()
    [read] = [node for node in nodes if node.op == "ReadVariableOp"]
    assert (read.inputs[0].node.name, read.control) == (v.op.name, [])


def test_a_training_step_reports_the_loss_before_it():
    def build():
        w = reference(ROWS)
        loss = tf.reduce_sum(tf.square(tf.matmul(ROWS.T, w)))
        step = v1.train.MomentumOptimizer(0.01, 0.5).minimize(loss)
        return [v1.global_variables_initializer(), [step, loss], [loss, step], loss]

    check(build)


def test_a_table_handle_is_not_read():
    def build():
        table, choice = tf.raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64), v1.placeholder(tf.bool, [])
        fill = tf.raw_ops.InitializeTable(table_handle=table, keys=["a"], values=np.int64([7]))

        def find():
            return tf.raw_ops.LookupTableFind(table_handle=table, keys=["a", "b"], default_value=np.int64(-1))

        return [fill, *both_ways(tf.cond(choice, find, lambda: np.int64([0, 0])), choice)]

    check(build)


@pytest.mark.parametrize("use_resource", [False, True])
def test_assignments_in_branches_and_loops(use_resource):
    def build():
        v, choice = v1.Variable(1.0, use_resource=use_resource), v1.placeholder(tf.bool, [])

        def body(i, total):
            with tf.control_dependencies([i, total]):
                step = tf.cond(choice, lambda: v1.assign_add(v, 2.0), lambda: v1.assign_sub(v, 1.0))
            with tf.control_dependencies([step]):
                return i + 1, total + v

        total = tf.while_loop(lambda i, _: i < 3, body, [0, 0.0], parallel_iterations=1)[1]
        only_effect = tf.cond(choice, lambda: tf.group(v1.assign(v, 5.0)), tf.no_op)
        return [v.initializer, *both_ways(only_effect, choice), v + 0, *both_ways(total, choice)]

    assert {"If", "While"} <= check(build)


def test_conditionals_on_one_predicate_may_feed_each_other():
    def build():
        choice, x = v1.placeholder(tf.bool, []), tf.constant(ROWS)
        for _ in range(3):
            x, y = tf.cond(choice, lambda x=x: (x * 2, x), lambda x=x: (tf.ones_like(x), x - 1))
            x = x + y
        return both_ways(x, choice)

    assert not check(build) & CONTROL_FLOW


def test_an_assertion_in_a_branch_fails_only_when_it_is_taken():
    def build():
        x = v1.placeholder(tf.float32, [])
        with tf.control_dependencies([tf.Assert(x > 0, [x])]):
            result = tf.case([(x > 5, lambda: x * 2), (x > 2, lambda: x * 3)], lambda: -x, exclusive=False)
        return [(result, {x: value}) for value in (6.0, -1.0, 3.0, 1.0)]

    check(build)


def test_a_target_in_a_branch_runs_if_it_is_live():
    def build():
        v, choice = reference(0), v1.placeholder(tf.bool, [])
        step = v1.assign_add(v, tf.raw_ops.Switch(data=1, pred=choice)[1]).op
        return [v.initializer, *both_ways(step, choice), v + 0, (step, {choice: False})]

    check(build)


def test_a_body_may_use_what_the_test_computed():
    def build():
        doubled = []

        def test(x):
            doubled.append(x * 2)
            return doubled[0] < 100

        return [tf.while_loop(test, lambda x: [doubled[0] + x], [1.0])]

    check(build)


def recurrent(x):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)

    def body(i, state, states):
        state = tf.tanh(state + rows.read(i))
        return i + 1, state, states.write(i, state)

    start = [0, tf.zeros([3]), tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=[3])]
    return tf.while_loop(lambda i, *_: i < tf.shape(x)[0], body, start)[2].stack()


@pytest.mark.parametrize(
    "compute",
    [
        recurrent,
        lambda x: tf.scan(lambda total, row: total * 0.5 + row, x, tf.ones([3])),
        lambda x: tf.map_fn(lambda row: tf.map_fn(lambda value: value * value + row[0], row), x),
        lambda x: tf.cond(tf.shape(x)[0] > 2, lambda: recurrent(x), lambda: x),
    ],
)
def test_tensor_arrays_in_loops_become_lists(compute):
    def build():
        x = v1.placeholder(tf.float32, [None, 3])
        result = compute(x)
        return [(result, {x: ROWS[:count]}) for count in (4, 2, 0, 3)]

    ops = check(build)
    assert {"TensorListFromTensor", "TensorListSetItem", "TensorListStack", "While"} <= ops
    assert not any(op.startswith("TensorArray") for op in ops)


def test_rows_that_do_not_fit_a_tensor_array_are_refused():
    def build():
        x = v1.placeholder(tf.float32, [None, 3])
        first = tf.TensorArray(tf.float32, 3).unstack(x).read(0)
        return [(first, {x: ROWS[:count]}) for count in (2, 4)]

    assert "TensorListResize" in check(build)


def test_a_tensor_array_whose_write_is_only_waited_for_stays_a_resource():
    def build():
        array = tf.TensorArray(tf.float32, 1, element_shape=[])
        with tf.control_dependencies([array.write(0, 5.0).flow]):
            return [array.read(0)]

    assert "TensorArrayV3" in check(build)


def test_long_graphs_are_raised_without_recursion():
    graph = Graph()
    x = value = Output(add_node(graph, "x", "_Arg", T=dtypes.float32, index=0), 0)
    choice = Output(add_node(graph, "choice", "_Arg", T=dtypes.bool, index=1), 0)
    for number, length in enumerate([20_000] + [1] * 2_000):
        switch = add_node(graph, f"switch{number}", "Switch", [value, choice])
        value = Output(switch, 1)
        for step in range(length):
            value = Output(add_node(graph, f"neg{number}/{step}", "Neg", [value]), 0)
        value = Output(add_node(graph, f"merge{number}", "Merge", [Output(switch, 0), value]), 0)
    raised = modernise(Function("long", graph, [x, choice], [value]))
    assert sum(node.op == "If" for node in raised.graph.nodes.values()) == 2_001
