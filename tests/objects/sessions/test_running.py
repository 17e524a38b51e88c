"""Sessions and queues, as one test for both libraries."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from tensorlet.compat.v1.timeline import Timeline

import tensorlet


def test_sessions_share_a_growing_graph(tf):
    v = tf.Variable(1.0)
    w = tf.Variable(v.initial_value * 3)
    one, two = tf.Session(), tf.Session()
    with pytest.raises(tf.errors.FailedPreconditionError):
        one.run(v)
    one.run(v.initializer), two.run(tf.global_variables_initializer())
    assert one.run(tf.assign_add(v, 2)) == 3
    assert (one.run(v * 2), two.run({"w": w, "v": [v]})) == (6, {"w": 3, "v": [1]})


def test_threads(tf):
    x, v = tf.placeholder(tf.int32, [None]), tf.Variable(0)
    y, count, session = tf.reduce_sum(x * x), v.assign_add(1, read_value=False), tf.Session()
    session.run(v.initializer)
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda n: session.run([y, count], {x: np.full(3, n, np.int32)})[0], range(100))]
    assert (results, session.run(v)) == ([3 * n * n for n in range(100)], 100)


def test_composite_feeds_and_callables(tf):
    sparse, a, b = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.int32), tf.placeholder_with_default(5, [])
    session = tf.InteractiveSession()
    got = session.run(sparse, {sparse: tf.SparseTensorValue([[1, 2]], [7], [3, 4])})
    assert (got.values.tolist(), got.dense_shape.tolist()) == ([7], [3, 4])
    assert ((a + b).eval({a: 1}), session.run(a + b, {(a, b): (1, 2)})) == (6, 3)
    assert session.make_callable([a - b, tf.no_op()], [a, b])(5, 1) == [4, None]
    session.close()
    assert tf.get_default_session() is None


def test_devices(tf):
    with tf.device("/cpu:1"):
        x = tf.constant(1) + 1
    session = tf.Session(config=tf.ConfigProto(device_count={"CPU": 2, "GPU": 0}))
    assert [d.name for d in session.list_devices()] == [f"/job:localhost/replica:0/task:0/device:CPU:{n}" for n in "01"]
    assert session.run(x) == tf.Session(config=tf.ConfigProto(allow_soft_placement=True)).run(x) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a device"):
        tf.Session(config=tf.ConfigProto()).run(tf.constant(3))


def test_partial_runs(tf):
    a, b = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, [])
    noise = tf.random.uniform([]) + a
    first, second, session = noise * 1, noise * b, tf.Session()
    handle = session.partial_run_setup([first, second], [a, b])
    value = session.partial_run(handle, first, {a: 1})
    for fetch, feeds in [(first, {}), (second, {a: 1}), (second, {}), (noise, {})]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.partial_run(handle, fetch, feeds)
    assert session.partial_run(handle, second, {b: 2}) == 2 * value
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.partial_run(handle, second)


def test_step_statistics(tf):
    x = tf.placeholder(tf.float32, [2, 2])
    y, metadata = tf.matmul(x, x, name="product"), tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    assert tf.Session().run(y, {x: np.eye(2)}, options, metadata).tolist() == [[1, 0], [0, 1]]
    events = json.loads(Timeline(metadata.step_stats).generate_chrome_trace_format())["traceEvents"]
    (event,) = [event for event in events if event["args"]["name"] == "product"]
    assert (event["ph"], "MatMul" in event["name"], event["ts"] > 0) == ("X", True, True)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_loop_times_out(tf, dtype):
    start = tf.placeholder(dtype, [])
    (end,) = tf.nest.flatten(tf.while_loop(lambda x: tf.not_equal(x, 5), lambda x: [x * x], [start]))
    session = tf.Session()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(end, {start: 1}, tf.RunOptions(timeout_in_ms=300))
    assert session.run(end, {start: 5}) == 5


def test_a_queue_blocks_and_times_out(tf):
    queue, x = tf.queue.FIFOQueue(2, tf.int32, shapes=[[]]), tf.placeholder(tf.int32, [])
    put, take, session, brief = queue.enqueue(x), queue.dequeue(), tf.Session(), tf.RunOptions(timeout_in_ms=100)
    session.run(queue.enqueue_many([[1, 2]]))
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(put, {x: 9}, brief)
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(session.run, put, {x: 3})
        assert not wait([blocked], 0.1).done
        assert session.run(queue.dequeue_many(3)).tolist() == [1, 2, 3]
    with pytest.raises(tf.errors.DeadlineExceededError):
        tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=100)).run(take)
    session.run(put, {x: 4}), session.run(queue.close())
    with pytest.raises(tf.errors.CancelledError):
        session.run(put, {x: 5})
    assert session.run(queue.dequeue_up_to(5)).tolist() == [4]
    with pytest.raises(tf.errors.OutOfRangeError):
        session.run(take)


@pytest.mark.parametrize("closed", ["queue", "session"])
def test_closing_cancels_a_blocked_run(tf, closed):
    queue, session = tf.queue.FIFOQueue(1, [tf.string], names=["word"]), tf.Session()
    put, close = queue.enqueue({"word": "a"}), queue.close(cancel_pending_enqueues=True)
    session.run(put)
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(session.run, put)
        assert not wait([blocked], 0.3).done
        session.run(close) if closed == "queue" else session.close()
        with pytest.raises((tf.errors.CancelledError, RuntimeError)):  # the latter if the thread started late
            blocked.result(60)


def test_the_global_seed_leaves_a_session_alone(tf):
    drawn, run = tf.random.uniform([4], seed=1), tf.Session().run
    first = run(drawn)
    with ThreadPoolExecutor() as outside_the_graph:
        outside_the_graph.submit(tf.set_random_seed, None).result()
    assert (run(drawn) != first).any()


def test_composite_fetches(tf):
    run, splits = tf.Session().run, tf.placeholder_with_default(np.int64([0, 2, 3]), [None])
    ragged = tf.RaggedTensor.from_row_splits([1, 2, 3], splits)
    value = run({"nested": tf.RaggedTensor.from_row_splits(ragged, [0, 2])})["nested"]
    assert (value.to_list(), value.shape, isinstance(value, tuple)) == ([[[1, 2], [3]]], (1, None, None), False)
    assert run(ragged * 2, {ragged: run(ragged + 1)}).to_list() == [[4, 6], [8]]
    slices = tf.IndexedSlices(tf.ones([1]), tf.constant([0]))
    assert run(slices).dense_shape is None and run(slices.values, {slices: run(slices)}) == [1]


def test_operations_in_branches_give_the_choice(tf):
    v, flag, run = tf.Variable(0), tf.placeholder(tf.bool, []), tf.Session().run
    chosen = tf.cond(flag, lambda: v.assign_add(1, read_value=False), tf.no_op)
    run(v.initializer)
    assert [run(chosen, {flag: True}), run(chosen, {flag: False}), run(v)] == [True, False, 1]


def test_ragged_tensors_are_checked(tf):
    splits, build = tf.placeholder(tf.int64, [None]), tf.RaggedTensor.from_row_splits
    fed, run = build([1, 2], splits), tf.Session().run
    for fetch, given in (fed, [0, 2, 1, 2]), (build([1, 2], [0, 1, 2]) + fed, [0, 0, 2]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            run(fetch, {splits: given})


def test_a_graph_uses_an_eager_variable_when_it_runs():
    v, tf = tensorlet.Variable(1.0), tensorlet.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        square, step = v * v, v.assign_add(1.0)
        assert [v.numpy(), session.run(step), session.run(step), session.run(square)] == [1, 2, 3, 9]
        assert session.run(tf.gradients(square, v)) == [6]
