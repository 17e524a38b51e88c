"""Eager ops, variables, functions and models on remote tasks."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.formats import messages
from tensorlet.graph.importing import Importer
from tests.distributed.helpers import ONE, ZERO, actions, held, link, wait_for_group, watch

DIGITS = Path(__file__).parents[2] / "examples/digits"


def test_ops_and_variables_are_on_their_task(cluster, context):
    with tf.device(ONE):
        v = tf.Variable([1.0, 2.0])
        y = tf.square(v) + 1
    v.assign_add([1.0, 1.0])
    assert v.device == y.device == (y * 2).device == "/job:worker/replica:0/task:1/device:CPU:0"
    assert (v.numpy().tolist(), y.numpy().tolist()) == ([2, 3], [2, 5])
    assert context.list_devices()[-2:] == cluster.devices and "resource" in repr(v.handle)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no memory size"):
        tf.devices.memory_size(y)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no such device"), tf.device("/job:worker/task:2"):
        y + y


@pytest.mark.parametrize(
    "value",
    [
        np.array([b"a\0", b""], object),
        np.zeros((0, 3), np.int8),
        np.float64(2),
        np.arange(70_001, dtype=np.uint8)[1:],
        np.arange(300_000.0).reshape(500, 600).T,
        np.arange(40_000).astype(tf.bfloat16.as_numpy_dtype),
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_values_go_round_unchanged(cluster, value):
    back = tf.devices.copy(tf.devices.copy(value, ZERO), ONE).numpy()
    assert back.dtype == value.dtype and np.array_equal(back, value)


def test_an_array_may_be_changed_once_it_is_given(cluster):
    array = np.ones(100_000)
    x = tf.devices.copy(array, ZERO)
    array[:] = 0
    assert x.numpy().all()


def test_tensors_move_between_tasks_directly(cluster, monkeypatch):
    with tf.device(ZERO):
        x = tf.ones([300, 300])
    requests = watch(cluster, monkeypatch)
    for turn in range(20):
        with tf.device((ONE, ZERO)[turn % 2]):
            x = x + x
    assert float(tf.reduce_max(x)) == 2**20
    assert actions(requests).count("fetch") == 1 and "pull" in actions(requests)


def test_ops_are_pipelined_and_their_shapes_known(cluster, monkeypatch):
    double = tf.function(lambda x: tf.concat([x, x], 0))
    requests = watch(cluster, monkeypatch)
    with tf.device(ZERO):
        x = tf.Variable(tf.zeros([2, 3])) + wait_for_group()  # Nothing after this can have run.
        for _ in range(300):
            x = x + 1
        y = double(tf.reshape(x, [tf.shape(x)[1], -1]))
        assert (x.shape, y.shape) == ((2, 3), (6, 2))
    with tf.device(ONE):
        wait_for_group()
    assert (y.numpy() == 302).all() and len(requests) < 30
    with tf.device(ZERO):
        assert tf.where([True, False, True]).shape == (2, 1)


def test_what_a_task_holds_goes_with_its_handle(cluster):
    with tf.device(ZERO):
        v = tf.Variable(1.0)
        f = tf.function(lambda x: x * 2)
        results = [f(v + n) for n in range(20)]
    moved = tf.devices.copy(results[3], ONE)
    assert float(moved) == 8 and held(cluster) >= 22 and held(cluster, 1) == 1
    del v, f, results, moved
    gc.collect()
    assert (held(cluster), held(cluster, 1)) == (0, 0)


def test_a_failure_is_raised_once_and_stops_the_ops_behind_it(cluster, context):
    with tf.device(ZERO):
        v, one = tf.Variable([0.0, 0.0]), tf.ones([2])
        wait_for_group()
        v.assign_add(one)
        bad = tf.gather(one, [0, 5])
        v.assign_add(one)
    with tf.device(ONE):
        wait_for_group()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"task:0: .*5"):
        v.numpy()
    assert v.numpy().tolist() == [1, 1]
    for failed in (bad, tf.devices.copy(bad, ONE)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"task:0: .*5"):
            failed.numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"), tf.experimental.async_scope():
        v.assign_add([1.0, 2.0, 3.0])
    context.wait()


def test_gradients(cluster):
    with tf.device(ZERO):
        v = tf.Variable([1.0, 2.0])
    cube = tf.function(lambda x: x * v * v)
    with tf.GradientTape() as tape, tf.device(ONE):
        y = tf.reduce_sum(cube(v * 1))
    assert tape.gradient(y, v).numpy().tolist() == [3, 12]


def test_a_function_is_sent_once(cluster, monkeypatch):
    @tf.function
    def deep(x):
        for _ in range(1200):
            x = -x
        return tf.while_loop(lambda x: x < 100, lambda x: [tf.cond(x > 5, lambda: x * 2, lambda: x + 1)], [x])[0]

    requests = watch(cluster, monkeypatch)
    with tf.device(ONE):
        assert int(deep(tf.constant(0))) == 192
        requests.clear()
        assert int(deep(tf.constant(7))) == 112
    assert actions(requests) == ["put", "run", "fetch"]


def test_a_function_brings_those_that_it_names(cluster, context):
    """As the C API's functions do, which come from FunctionDefs."""
    import tensorflow

    @tensorflow.function
    def outer(x):
        return tensorflow.cond(x > 0, lambda: tensorflow.function(lambda y: y * 3)(x), lambda: -x)

    traced = outer.get_concrete_function(tensorflow.TensorSpec([]))
    graph_def = messages.GraphDef.FromString(traced.graph.as_graph_def().SerializeToString())
    graph_def.library.function.add().ParseFromString(traced.function_def.SerializeToString())
    context.functions["outer"] = Importer(graph_def).library[traced.function_def.signature.name]
    (result,) = context.execute("outer", [tf.constant(2.0)], {}, ONE)
    assert float(result) == 6 and "task:1" in result.device


def test_a_function_uses_variables_and_tables_from_anywhere(cluster, context, monkeypatch):
    mine, fixed = tf.Variable(1.0), tf.Variable(10.0)
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    with tf.device(ZERO):
        theirs = tf.Variable(2.0)

    @tf.function
    def step():
        mine.assign_add(theirs)
        theirs.assign_add(fixed + table.lookup(tf.constant("a")))
        table.insert(tf.constant("b"), mine)
        return mine + theirs

    with tf.device(ONE):
        assert float(result := step()) == 15 and "task:1" in result.device
    table.insert("a", 100.0)
    mine.assign(0.0)
    requests = watch(cluster, monkeypatch)
    with tf.device(ONE):
        step()
    context.wait()
    assert actions(requests).count("adopt") == 4  # `theirs` goes both ways, and `fixed` is not sent again
    assert (float(mine), float(theirs), float(table.lookup(tf.constant("b")))) == (12, 122, 12)


def test_a_failed_call_leaves_no_stale_value_on_another_task(cluster):
    with tf.device(ZERO):
        v = tf.Variable(0.0)
    step = tf.function(lambda index: v.assign_add(tf.gather([1.0], index), read_value=False))
    with pytest.raises(tf.errors.InvalidArgumentError, match="task:1"):
        with tf.device(ONE):
            step(tf.constant(3))
        v.numpy()
    with suppress(tf.errors.InvalidArgumentError):  # The other task may not have raised it yet.
        cluster.close()


def test_threads_lose_no_update(cluster, context):
    with tf.device(ZERO):
        v = tf.Variable(0)
    add = tf.function(lambda: v.assign_add(1)).get_concrete_function()

    def work():
        with context.as_default(), tf.device(ONE):
            for _ in range(20):
                int(add())

    threads = [threading.Thread(target=work) for _ in range(3)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert int(v) == 60


def test_a_loaded_model_runs_there_and_its_weights_go_once(cluster, monkeypatch):
    x, model = np.load(DIGITS / "sample.npy"), tf.load(DIGITS / "model")
    serve = model.signatures["serving_default"]
    expected = serve(x=x)["probabilities"].numpy()
    with tf.device(ONE):
        serve(x=x)["digit"].numpy()
        requests = watch(cluster, monkeypatch)
        result = serve(x=x)["probabilities"]
    assert "task:1" in result.device and result.shape == (4, 10)
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-6)
    assert actions(requests) == ["put", "run", "fetch"]
    with tf.device(ZERO):
        assert tf.load(DIGITS / "model").signatures["serving_default"](x=x)["digit"].numpy().tolist() == [7, 4, 6, 3]


def test_a_version_1_model_brings_its_named_variables_and_tables(cluster, tmp_path):
    import tensorflow

    v1 = tensorflow.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        words, calls = v1.placeholder(v1.string, [None]), v1.Variable(10, use_resource=False)
        table = v1.lookup.StaticHashTable(v1.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)
        y = table.lookup(words) + v1.assign_add(calls, 1)
        session.run(calls.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": words}, {"y": y}, v1.tables_initializer())
    serve = tf.load(tmp_path / "m").signatures["serving_default"]
    for device, expected in [(ONE, 13), ("CPU:0", 14), (ONE, 15), (ZERO, 16)]:
        with tf.device(device):
            assert serve(x=tf.constant(["b"]))["y"].numpy().tolist() == [expected]


def test_a_checkpoint_of_remote_variables_is_written_by_the_client(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The workers are in another folder.
    with tf.device(ONE):
        v = tf.Variable([1.0, 2.0])
        text = tf.strings.upper("text")
    path = tf.train.Checkpoint(v=v).save("saved")
    v.assign([0.0, 0.0])
    tf.train.Checkpoint(v=v).restore(path).assert_consumed()
    tf.io.write_file("written", text)
    assert v.numpy().tolist() == [1, 2] and (tmp_path / "written").read_text() == "TEXT"


def test_python_code_stays_on_the_client(cluster):
    f = tf.function(lambda x: tf.numpy_function(np.sqrt, [x], tf.float32))
    x = tf.devices.copy(4.0, ZERO)
    assert float(f(x)) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot run"), tf.device(ZERO):
        f(x)


def test_cancelling_stops_a_remote_loop(cluster):
    forever = tf.function(lambda x: tf.while_loop(lambda x: x >= 0, lambda x: [tf.abs(x)], [x]))
    manager = tf.devices.CancellationManager()
    with tf.device(ZERO):
        v = tf.Variable(1)
        forever.get_concrete_function(tf.constant(1))
        threading.Timer(0.5, manager.cancel).start()
        with pytest.raises(tf.errors.CancelledError), manager.watching():
            forever(tf.constant(1))
    assert int(v) == 1


def test_a_batch_whose_answer_is_lost_is_not_applied_twice(cluster, monkeypatch):
    import distributed.core

    send, sent = distributed.core.send_recv, []

    async def lossy(comm, **message):
        answer = await send(comm, **message)
        sent.append(message["op"])
        if message["op"] == "tensorlet" and sent.count("tensorlet") % 2:
            comm.abort()
            raise distributed.comm.CommClosedError
        return answer

    with tf.device(ZERO):
        v = tf.Variable(0)
    link(cluster).wait()
    monkeypatch.setattr(distributed.core, "send_recv", lossy)
    assert [int(v.assign_add(1)) for _ in range(5)] == [1, 2, 3, 4, 5] and len(sent) >= 10


def test_a_model_keeps_its_file_policy(cluster, tmp_path):
    read = tf.function(lambda text: {"y": tf.io.read_file(text)}, [tf.TensorSpec([], tf.string, "text")])
    tf.saved_model.save(tf.Module(), tmp_path / "model", read)
    (path := tmp_path / "secret").write_text("secret")
    signature = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]

    def call():
        with tf.device("/job:worker/task:0"):
            y = signature(text=str(path))["y"]
        assert "worker" in y.device
        return y.numpy()

    tf.config.set_allowed_paths([path])
    try:
        assert call() == b"secret"
    finally:
        tf.config.set_allowed_paths([])
    with pytest.raises(tf.errors.PermissionDeniedError):
        call()


@pytest.mark.parametrize("home", ["/job:localhost", "/job:worker/task:1"])
def test_a_call_elsewhere_loses_no_update(cluster, context, home):
    with tf.device(home):
        v = tf.Variable(0)
    add, done = tf.function(lambda: v.assign_add(1)), threading.Event()

    def add_at_home():
        count = 0
        with context.as_default():
            while not done.wait(0.0002):
                v.assign_add(1)
                count += 1
        return count

    with ThreadPoolExecutor(1) as pool:
        others = pool.submit(add_at_home)
        try:
            with tf.device("/job:worker/task:0"):
                for _ in range(100):
                    add()
        finally:
            done.set()
    assert int(v) == 100 + others.result()
