"""A child works, whatever other threads were doing when it was forked."""

import importlib
import sys
import threading
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.base import locks
from tensorlet.filesystem.remote import block_cache
from tests.absences import needs_fork
from tests.production.support import Counter, check, in_child, in_thread, run

pytestmark = needs_fork


@contextmanager
def repeating(*works):
    """Each work is called with 0, 1, 2... on a thread of its own."""
    stop = threading.Event()

    def repeat(work):
        for number in count():
            if stop.is_set():
                break
            work(number)

    threads = [threading.Thread(target=repeat, args=[work], daemon=True) for work in works]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    for thread in threads:
        thread.join()


@contextmanager
def stuck(work):
    """Runs `work(pause)` on another thread, which is in `pause` for the length of the block."""
    reached, leave = threading.Event(), threading.Event()
    thread = threading.Thread(target=work, args=[lambda: (reached.set(), leave.wait())], daemon=True)
    thread.start()
    reached.wait()
    yield leave.set
    leave.set()
    thread.join()


def amid_calls_and_compiles(path):
    tf.config.threading.set_intra_op_parallelism_threads(2)
    model = tf.saved_model.load(path)
    check(model)
    with repeating(lambda n: check(model, 1 + n % 60), lambda n: check(tf.saved_model.load(path), 1 + n % 60)):
        for rows in (64, 33, 1, 5):
            in_child(lambda rows=rows: check(model, rows))


def amid_updates():
    counter, rows = Counter(), tf.Variable(np.zeros((4, 1 << 14), np.float32))
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    keys, ones = np.arange(500), tf.IndexedSlices(tf.ones(rows.shape), tf.range(4))
    works = [
        lambda _: counter.step(),
        lambda _: rows.scatter_add(ones),
        lambda n: (table.remove(keys), table.insert(keys, keys + n)),
        lambda _: tf.random.uniform([3]),
    ]

    def verify():
        assert counter.first.numpy()[0] == counter.second.numpy()[0]
        counter.check()
        assert len(np.unique(rows.numpy())) == 1
        assert (found := table.lookup(keys).numpy()).max() == -1 or len(np.unique(found - keys)) == 1
        for work in works:
            work(0)

    for work in works:
        work(0)
    with repeating(*works):
        for _ in range(6):
            in_child(verify)


def while_a_variable_is_taken():
    """The fork waits for the update. If that takes too long, the child gets an error, and never half an update."""
    storage = (variable := tf.Variable(np.zeros(4))).handle._value

    def update(pause):
        with storage.lock:
            array = storage.take()
            array[:2] += 1
            pause()
            array[2:] += 1
            storage.put_back(array)

    with stuck(update) as release:
        threading.Timer(0.05, release).start()
        in_child(lambda: np.testing.assert_array_equal(variable.assign_add(np.ones(4)), [2] * 4))
    locks.PATIENCE = 0.05
    with stuck(update):
        in_child(lambda: np.testing.assert_raises_regex(tf.errors.FailedPreconditionError, "forked", variable.numpy))
    np.testing.assert_array_equal(variable, [2] * 4)


def while_a_trace_waits_for_the_fork():
    locks.PATIENCE, pauses = 0.05, []
    function = tf.function(lambda x: (pauses and pauses.pop()(), x + 1)[1])
    with stuck(lambda pause: (pauses.append(pause), function(tf.constant(1)))):
        in_child(lambda: np.testing.assert_equal(function(tf.constant(1)).numpy(), 2))


def while_a_module_is_imported(folder):
    """Much of Tensorlet is imported on first use."""
    Path(folder, "slow.py").write_text("import sys\nvars(sys).pop('pause', int)()\nwhole = True")
    importlib.import_module("tensorlet.core").__path__.append(folder)

    def load(pause):
        sys.pause = pause
        importlib.import_module("tensorlet.core.slow")

    locks.PATIENCE = 0.05
    with stuck(load):
        in_child(lambda: importlib.import_module("tensorlet.core.slow").whole)


def while_a_run_waits_at_a_queue():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        queue = tf.queue.FIFOQueue(1, tf.int32)
        enqueue, dequeue = queue.enqueue(7), queue.dequeue()
        (waiter := threading.Thread(target=session.run, args=[dequeue], daemon=True)).start()
        while sys._current_frames()[waiter.ident].f_code.co_name != "wait":
            time.sleep(0.01)
        in_child(lambda: (session.run(enqueue), np.testing.assert_equal(session.run(dequeue), 7)))
        session.run(enqueue)
        waiter.join()


def while_async_ops_are_pending():
    queue = tf.queue.FIFOQueue(1, tf.int32)

    def verify():
        with pytest.raises(tf.errors.AbortedError):
            pending.numpy()
        tf.experimental.async_clear_error()
        assert (tf.constant(2) * 3).numpy() == 6

    with tf.experimental.async_scope():
        pending = tf.raw_ops.QueueDequeueV2(handle=queue.queue_ref, component_types=[tf.int32])[0]
        try:
            in_child(verify)
        finally:
            in_thread(lambda: queue.enqueue(2))
    assert pending.numpy() == 2


def while_a_block_is_fetched():
    def read(pause):
        return block_cache.shared.read("file", 0, 2, lambda *_: (pause(), b"data")[1])

    with stuck(read):
        in_child(lambda: in_thread(lambda: np.testing.assert_equal(read(int), b"da")))


def test_a_fork_amid_calls_loads_and_compiles(model_path, tmp_path):
    run(amid_calls_and_compiles, model_path, TENSORLET_CACHE_DIR=tmp_path)


def test_a_fork_while_a_module_is_imported(tmp_path):
    run(while_a_module_is_imported, tmp_path)


@pytest.mark.parametrize(
    "scenario",
    [
        amid_updates,
        while_a_variable_is_taken,
        while_a_trace_waits_for_the_fork,
        while_a_run_waits_at_a_queue,
        while_async_ops_are_pending,
        while_a_block_is_fetched,
    ],
)
def test_a_fork(scenario):
    run(scenario)


def draws_in_children(folder):
    """For each source of random numbers, how many different draws two children and their parent make."""
    noise, glimpse = np.arange(3600, dtype=np.float32).reshape(1, 60, 60, 1), {"size": [4, 4], "offsets": [[9.0, 9.0]]}
    root = tf.Module()
    root.draw = tf.function(lambda: tf.random.normal([4]), input_signature=[])
    tf.saved_model.save(root, folder)
    with tf.Graph().as_default():
        session, node = tf.compat.v1.Session(), tf.random.uniform([4])
    unpredictable, restored, reset = (tf.random.Generator.from_non_deterministic_state() for _ in range(3))
    seeded, (part,) = tf.random.Generator.from_seed(1), unpredictable.split()
    tf.train.Checkpoint(g=restored).read(tf.train.Checkpoint(g=seeded).write(folder + "/generator"))
    reset.reset(reset.state)
    sources = {
        "eager": lambda: tf.random.uniform([4]),
        "traced": root.draw,
        "loaded": tf.saved_model.load(folder).draw,
        "session": lambda: session.run(node),
        "shuffle": lambda: tf.random.shuffle(tf.range(30)),
        "gamma": lambda: tf.random.gamma([4], 2.0),
        "candidates": lambda: tf.random.uniform_candidate_sampler([[0]], 1, 8, True, 1000)[0],
        "glimpse": lambda: tf.raw_ops.ExtractGlimpseV2(input=noise, **glimpse),
        "pooling": lambda: tf.raw_ops.FractionalMaxPool(
            value=noise, pooling_ratio=[1, 1.5, 1.5, 1], deterministic=True
        )[0],
        "global generator": lambda: tf.random.get_global_generator().normal([4]),
        "generator": tf.function(lambda: unpredictable.normal([4])),
        "split generator": lambda: part.normal([4]),
        "seeded op": lambda: tf.random.uniform([4], seed=1),
        "seeded generator": lambda: seeded.normal([4]),
        "seeded by a checkpoint": lambda: restored.normal([4]),
        "seeded by reset": lambda: reset.normal([4]),
    }

    def draw(who):
        np.savez(f"{folder}/{who}", **{name: source() for name, source in sources.items()})

    draw("warm-up")
    in_child(lambda: draw(0))
    in_child(lambda: draw(1))
    draw(2)
    return {name: len({np.load(f"{folder}/{who}.npz")[name].tobytes() for who in range(3)}) for name in sources}


def test_children_share_only_seeded_random_numbers(tmp_path):
    counts = run(draws_in_children, tmp_path)
    assert counts == {name: 1 if name.startswith("seeded") else 3 for name in counts}
