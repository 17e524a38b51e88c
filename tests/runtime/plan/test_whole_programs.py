"""Requests with strings, tables, sizes from data, growing lists and random draws run as one native program."""

import json
import sys
import threading
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tensorlet
from tensorlet.base import errors
from tensorlet.runtime.plan.instructions import Instruction
from tests.runtime.plan.graphs import first_stage, plan_of
from tests.test_shared_models import ALL_CASES, check_answers, runner

pytestmark = pytest.mark.usefixtures("compiler_on")

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(8, 8)).astype(np.float32) / 3
WHOLE = ("tfx_taxi_estimator", "tfx_taxi_eval", "ml4ir_ranking", "guesslang", "ragged_map")


@contextmanager
def ops_on_numpy():
    seen, call = [], Instruction.__call__

    def watched(instruction, inputs, first=None):
        seen.extend([instruction.op] * (first is None))
        return call(instruction, inputs, first)

    with mock.patch.object(Instruction, "__call__", watched):
        yield seen


def assert_same(got, want):
    for a, b in zip(got, map(np.asarray, tf.nest.flatten(want)), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, 1e-4, 1e-5) if b.dtype.kind == "f" else np.testing.assert_array_equal(a, b)


def assert_whole(function, specs, calls):
    """All the calls give TensorFlow's answers, and none runs an op in Python."""
    plan, reference = plan_of(function, *specs), tf.function(function)
    first_stage(plan)
    for arrays in calls:
        with ops_on_numpy() as seen:
            got = plan.run(arrays)
        assert_same(got, reference(*map(tf.constant, arrays)))
        assert not seen
    return plan


@pytest.mark.parametrize("folder", [case for case in ALL_CASES if case.name in WHOLE], ids=lambda folder: folder.name)
def test_models_of_features_need_no_python(folder):
    case = json.loads((folder / "case.json").read_text())
    run = runner(folder, case)

    def twice(call, inputs):
        results = run(call, inputs)
        if folder.name != "tfx_taxi_eval" or call is case["calls"][-1]:  # whose metrics add up
            with ops_on_numpy() as seen:
                run(call, inputs)
            assert not seen
        return results

    check_answers(folder, case, twice)


def example(rng):
    def some(make):
        return [make() for _ in range(rng.choice([0, 0, 1, 2, 9]))]

    features = {
        "tags": tf.train.Feature(bytes_list={"value": some(lambda: rng.choice([b"", b"a", b"bb", b"\xff\0"]))}),
        "ids": tf.train.Feature(int64_list={"value": some(lambda: rng.integers(-1, 20))}),
        "price": tf.train.Feature(float_list={"value": [rng.random()]}),
    }
    kept = {key: feature for key, feature in features.items() if rng.random() < 0.8}
    return tf.train.Example(features={"feature": kept}).SerializeToString()


def features(records):
    wanted = {"tags": tf.io.VarLenFeature(tf.string), "ids": tf.io.VarLenFeature(tf.int64)}
    found = tf.io.parse_example(records, wanted | {"price": tf.io.FixedLenFeature([1], tf.float32, [-1.0])})
    tags = found["tags"].with_values(tf.strings.to_hash_bucket_fast(found["tags"].values, 8))
    ids = found["ids"].with_values(tf.minimum(found["ids"].values, 7))
    embedded = [
        tf.nn.safe_embedding_lookup_sparse(WEIGHTS, x, combiner=how) for x, how in [(tags, "mean"), (ids, "sqrtn")]
    ]
    return sum(embedded) @ WEIGHTS * found["price"], tf.sparse.to_dense(found["tags"]), tf.unique(ids.values)[0]


@pytest.mark.parametrize("batch", [1, 5])
def test_one_program_takes_records_with_any_number_of_values(batch):
    calls = [[np.array([example(RNG) for _ in range(batch)], object)] for _ in range(40)]
    assert len(first_stage(assert_whole(features, [tf.TensorSpec([batch], tf.string)], calls)).regions) == 1


def test_a_bad_record_is_named_and_costs_later_calls_nothing():
    good = np.array([example(RNG) for _ in range(3)], object)
    plan = assert_whole(features, [tf.TensorSpec([3], tf.string)], [[good]])
    for _ in range(10):
        with pytest.raises(errors.InvalidArgumentError, match="Could not parse example input 1"):
            plan.run([np.array([good[0], b"\x0a\x7f", good[2]], object)])
    with ops_on_numpy() as seen:
        plan.run([good])
    assert not seen


def test_a_program_that_keeps_declining_gives_way():
    def function(texts):
        return tf.strings.length(tf.strings.regex_replace(texts, r"\pL", "")) * 2

    plan, texts = plan_of(function, tf.TensorSpec([2], tf.string)), np.array(["été 1".encode(), b"a"], object)
    for _ in range(6):
        assert_same(plan.run([texts]), function(texts))
    with ops_on_numpy() as seen:
        plan.run([texts])
    assert "Mul" not in seen


def words(texts):
    tokens = tf.strings.split(tf.strings.strip(tf.strings.lower(texts)))
    distinct = tf.map_fn(
        lambda row: tf.unique(row)[0], tokens, fn_output_signature=tf.RaggedTensorSpec([None], tf.string)
    )
    return tf.strings.ngrams(distinct, [1, 2], pad_values="|").to_tensor(b"-")


def sentences(rng, count):
    return np.array([b" ".join(rng.choice([b"A", b"a", b"Bc", b""], rng.integers(6))) for _ in range(count)], object)


def test_a_map_over_ragged_rows_of_strings():
    assert_whole(words, [tf.TensorSpec([4], tf.string)], [[sentences(RNG, 4)] for _ in range(20)])


def test_threads_share_a_program():
    plan, calls = plan_of(words, tf.TensorSpec([9], tf.string)), [sentences(RNG, 9) for _ in range(6)]
    wanted, wrong = [plan.run([texts])[0].tolist() for texts in calls], []

    def work(number):
        wrong.extend(n for n in range(300) if plan.run([calls[number]])[0].tolist() != wanted[number])

    threads, interval = [threading.Thread(target=work, args=[n]) for n in range(6)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert not wrong


def recurrent_gradient(x):
    weights = tf.constant(WEIGHTS)
    with tf.GradientTape() as tape:
        tape.watch([x, weights])
        loss = tf.reduce_sum(tf.scan(lambda state, step: tf.tanh(state @ weights + step), x) ** 2)
    return tape.gradient(loss, [x, weights])


def test_tensorflows_loop_gradients():
    calls = [[RNG.normal(size=(*shape, 8)).astype(np.float32)] for shape in [(5, 3), (9, 2), (2000, 6), (2, 4)]]
    assert_whole(recurrent_gradient, [tf.TensorSpec([None, None, 8])], calls)


def steps(x, limit):
    def step(seen, x):
        return seen.write(seen.size(), x), x + 0.5

    start = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[8])
    return tf.while_loop(lambda _, x: tf.reduce_sum(x) < limit, step, [start, x])[0]


def test_an_array_that_grows():
    calls = [[np.zeros(8, np.float32), np.array(limit, np.float32)] for limit in (30, 0, 1, 9000)]
    assert_whole(lambda x, limit: steps(x, limit).stack(), [tf.TensorSpec([8]), tf.TensorSpec([])], calls)


def test_an_array_is_read_as_it_grows_and_afterwards():
    def function(x, count):
        def grow(n, seen):
            earlier = tf.cond(n > 2, lambda: seen.read(n - 3) + seen.read(0), lambda: x)
            return n + 1, seen.write(n, tf.sin(earlier + tf.cast(n, tf.float32)))

        start = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False, element_shape=[8])
        seen = tf.while_loop(lambda n, _: n < count, grow, [0, start])[1]
        return tf.while_loop(lambda n, _: n < count, lambda n, y: (n + 1, y / 2 + seen.read(n)), [0, x])

    calls = [[np.arange(8, dtype=np.float32), np.array(count, np.int32)] for count in (7, 1, 400)]
    assert_whole(function, [tf.TensorSpec([8]), tf.TensorSpec([], tf.int32)], calls)


def test_the_gradient_of_a_long_loop_that_may_stop_early():
    def function(x, count):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.while_loop(lambda y: y[0] < 1e9, lambda y: [y + tf.sin(y) / 2000], [x], maximum_iterations=count)
        return tape.gradient(y, x)

    calls = [[np.arange(8, dtype=np.float64), np.array(count, np.int32)] for count in (7, 1, 2500)]
    assert_whole(function, [tf.TensorSpec([8], tf.float64), tf.TensorSpec([], tf.int32)], calls)


def test_a_grown_list_that_a_host_op_needs_is_an_ordinary_one():
    def function(x, limit):
        seen = steps(x, limit)
        first = tf.strings.to_number(tf.strings.as_string(seen.stack()[1], precision=2))
        return seen.write(0, first).stack()

    given = [np.zeros(8, np.float32), np.array(20, np.float32)]
    assert_same(plan_of(function, tf.TensorSpec([8]), tf.TensorSpec([])).run(given), tf.function(function)(*given))


def walk(count, seed):
    def step(i, x):
        return i + 1, x / 2 + tf.raw_ops.RandomUniform(shape=[5], dtype=tf.float32, seed=seed, seed2=seed)

    return tf.while_loop(lambda i, _: i < count, step, [0, tf.zeros(5)], parallel_iterations=1)[1]


def test_seeded_draws_in_a_loop_go_on_from_call_to_call():
    assert_whole(
        lambda count: walk(count, 3), [tf.TensorSpec([], tf.int32)], [[np.array(n, np.int32)] for n in (4, 0, 7, 4)]
    )


def test_draws_without_a_seed_never_repeat():
    plan = plan_of(lambda count: walk(count, 0), tf.TensorSpec([], tf.int32))
    assert len({plan.run([np.array(3, np.int32)])[0].tobytes() for _ in range(20)}) == 20


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_version_1_loop_gradients():
    v1, graph = tf.compat.v1, tf.Graph()
    with graph.as_default(), mock.patch("tensorflow.python.ops.control_flow_util.ENABLE_CONTROL_FLOW_V2", False):
        x, weights = v1.placeholder(tf.float32, [None, None, 8], "x"), tf.constant(WEIGHTS)
        loss = tf.reduce_sum(tf.scan(lambda state, step: tf.tanh(state @ weights + step) * step, x) ** 2)
        names = [gradient.name for gradient in tf.gradients(loss, [x, weights])]
    assert "StackPopV2" in {op.type for op in graph.get_operations()}
    ours = tensorlet.Graph()
    with ours.as_default():
        tensorlet.import_graph_def(
            tensorlet.compat.v1.GraphDef.FromString(graph.as_graph_def().SerializeToString()), name=""
        )
    with v1.Session(graph=graph) as theirs, tensorlet.compat.v1.Session(graph=ours) as session:
        for shape in [(5, 3), (9, 2), (2, 4)]:
            feeds = {"x:0": RNG.normal(size=(*shape, 8)).astype(np.float32)}
            session.run(names, feeds)
            with ops_on_numpy() as seen:
                assert_same(session.run(names, feeds), theirs.run(names, feeds))
            assert not seen
