import numpy as np
import pytest
import tensorflow as tf

import tensorlet
from tensorlet.base import errors
from tensorlet.runtime.plan.backends import Backend
from tests.runtime.plan.graphs import first_stage, plan_of, save

pytestmark = pytest.mark.usefixtures("compiler_on")

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(8, 24)).astype(np.float32)


def noise(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def assert_agrees(plan, function, *arrays):
    for got, want in zip(plan.run(list(arrays)), tf.nest.flatten(function(*map(tf.constant, arrays))), strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def on_numpy(plan, *arrays):
    return [next(iter(step.ops)) for step in plan.explain(list(arrays)).steps if step.kind == "numpy"]


def attention(x):
    heads = tf.transpose(tf.reshape(tf.tensordot(x, WEIGHTS, 1), [tf.shape(x)[0], -1, 3, 8]), [0, 2, 1, 3])
    return tf.reduce_mean(tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True) / 8) @ heads, 2)


def test_varying_extents_do_not_compile_without_end():
    plan = plan_of(attention, tf.TensorSpec([None, None, 8]))
    for batch, length in RNG.integers(2, 40, (40, 2)):
        assert_agrees(plan, attention, noise(batch, length, 8))
    assert len(first_stage(plan).regions) <= 4
    assert_agrees(plan, attention, noise(1, 1, 8))
    assert_agrees(plan, attention, noise(2, 7, 8)[:, ::-2])
    assert on_numpy(plan, noise(3, 5, 8)) == []


def test_a_size_that_is_fed_becomes_a_symbol():
    def function(x, size):
        return tf.tile(x[:size], [2]) + tf.cast(tf.range(2 * size), tf.float32)

    plan = plan_of(function, tf.TensorSpec([50]), tf.TensorSpec([], tf.int32))
    for size in [3, 9, 0, 1, 20, 50, *range(21, 40)]:
        assert_agrees(plan, function, noise(50), np.array(size, np.int32))
    assert len(first_stage(plan).regions) <= 6


def test_shapes_that_defeat_symbols_stop_being_compiled(monkeypatch):
    def function(x, axis):
        return tf.reduce_sum(x, axis) * 2

    monkeypatch.setattr(Backend, "max_regions", 2)
    plan = plan_of(function, tf.TensorSpec([2, 3, 4]), tf.TensorSpec([], tf.int32))
    for axis in [0, 1, 2, -1, -2, -3] * 6:
        assert_agrees(plan, function, noise(2, 3, 4), np.array(axis, np.int32))
    assert len(first_stage(plan).regions) == 2


def test_a_product_of_a_measured_size_starts_a_region():
    def function(x):
        return tf.tanh(tf.boolean_mask(x, tf.reduce_sum(x, 1) > 0) @ WEIGHTS)

    plan = plan_of(function, tf.TensorSpec([None, 8]))
    for rows in (9, 30, 0, 1, 17):
        assert_agrees(plan, function, noise(rows, 8))
    assert [step.kind for step in plan.explain([noise(30, 8)]).steps] == ["region", "region"]


def test_a_recurrent_loop_compiles_whole_at_any_length():
    def function(x):
        return tf.scan(lambda state, step: tf.tanh(step @ WEIGHTS + state[:, ::-1]), x, tf.zeros([2, 24]))

    plan = plan_of(function, tf.TensorSpec([None, 2, 8]))
    for length in (5, 9, 1, 30):
        assert_agrees(plan, function, noise(length, 2, 8))
    assert on_numpy(plan, noise(12, 2, 8)) == []


def test_a_long_loop_pauses_and_resumes():
    def function(count):
        return tf.while_loop(lambda i, total: i < count, lambda i, total: (i + 1, total + i % 7), [count * 0] * 2)[1]

    count = 3_000_005
    (total,) = plan_of(function, tf.TensorSpec([], tf.int64)).run([np.array(count, np.int64)])
    assert total == (np.arange(count) % 7).sum()


def test_an_error_in_compiled_code_names_the_node_and_the_value():
    plan = plan_of(lambda i: tf.gather(WEIGHTS, i, name="rows") + 1, tf.TensorSpec([2], tf.int32))
    np.testing.assert_array_equal(plan.run([np.int32([7, 0])])[0], WEIGHTS[[7, 0]] + 1)
    with pytest.raises(errors.InvalidArgumentError, match=r"rows.*= 800000 is not in \[0, 8\)"):
        plan.run([np.int32([1, 800_000])])
    np.testing.assert_array_equal(plan.run([np.int32([1, 2])])[0], WEIGHTS[[1, 2]] + 1)


def test_results_never_share_memory_with_feeds():
    plan, x = plan_of(lambda x: [x, x[1:], x + 0], tf.TensorSpec([4])), noise(4)
    assert not any(np.shares_memory(result, x) for _ in range(2) for result in plan.run([x]))


def test_a_result_too_large_for_memory_is_an_error():
    plan = plan_of(lambda x, size: tf.fill([size, size], x), tf.TensorSpec([]), tf.TensorSpec([], tf.int32))
    with pytest.raises(errors.ResourceExhaustedError):
        plan.run([noise(), np.array(3_000_000, np.int32)])


def test_a_chain_of_thousands_of_nodes_needs_no_recursion():
    def function(x):
        for _ in range(1500):
            x = tf.raw_ops.Neg(x=x)
        return x

    np.testing.assert_array_equal(plan_of(function, tf.TensorSpec([2])).run([np.float32([1, 2])])[0], [1, 2])


def test_an_assignment_reaches_plans_that_had_folded_the_variable(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(WEIGHTS)
    predict = tf.function(lambda x: x @ module.weights, input_signature=[tf.TensorSpec([3, 8])])
    scale = tf.function(
        lambda by: module.weights.assign(module.weights * by)[0, 0], input_signature=[tf.TensorSpec([])]
    )
    signatures = tensorlet.saved_model.load(save(tmp_path, module, predict=predict, scale=scale)).signatures
    x = noise(3, 8)
    for factor in (1, 2, 4, 8):
        for _ in range(2):
            np.testing.assert_allclose(signatures["predict"](x=x)["output_0"], x @ WEIGHTS * factor, atol=1e-4)
        assert signatures["scale"](by=2.0)["output_0"].numpy() == WEIGHTS[0, 0] * factor * 2


def test_a_branch_that_finds_a_variable_by_name_is_seen_to_assign_it():
    def handle():
        return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="total")

    def start(x):
        with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle(), value=x)]):
            return tf.identity(x)

    def function(x):
        with tf.control_dependencies([tf.cond(x > 0, lambda: start(x), lambda: x)]):
            return tf.raw_ops.ReadVariableOp(resource=handle(), dtype=tf.float32)

    first, second = plan_of(start, tf.TensorSpec([])), plan_of(function, tf.TensorSpec([]))
    second._environment = first._environment
    first.run([np.array(1, np.float32)])
    assert second.run([np.array(5, np.float32)]) == [5]


def test_a_large_result_takes_the_memory_of_an_earlier_one_only_once_nothing_refers_to_that(compiler_on):
    plan = plan_of(lambda x: tf.fill([8 << 20], x), tf.TensorSpec([]))
    first, view = plan.run([np.array(1, np.float32)])[0], plan.run([np.array(2, np.float32)])[0][-3:]
    places = {plan.run([np.array(n, np.float32)])[0].ctypes.data for n in range(3, 9)}
    assert len(places) == 1
    assert (first == 1).all()
    assert view.tolist() == [2, 2, 2]
