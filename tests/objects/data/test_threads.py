"""Pipelines that work ahead: when threads start and end, and how they meet timeouts, signals, forks and exits."""

import itertools
import os
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.ops.data import threads

Dataset = tf.data.Dataset
LONG = 60


def workers():
    return {thread for thread in threading.enumerate() if thread.name == "tf.data"}


@pytest.fixture
def all_slow(monkeypatch):
    monkeypatch.setattr(threads, "_SLOW", -1.0)


def in_python(function):
    return lambda n: tf.numpy_function(function, [n], tf.int64)


def run(program):
    code = "import os, signal, threading, time\nimport tensorlet as tf\n" + textwrap.dedent(program)
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code], capture_output=True, text=True, timeout=2 * LONG
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_parallel_map_overlaps_its_calls_and_keeps_the_order():
    meeting = threading.Barrier(3, timeout=LONG)
    dataset = Dataset.range(9).map(in_python(lambda n: n + 0 * meeting.wait()), 3)
    assert [*map(int, dataset)] == [*range(9)]


def test_a_parallel_interleave_overlaps_its_inputs():
    meeting = threading.Barrier(2, timeout=LONG)

    def items(n):
        meeting.wait()
        yield from (n, n + 10)

    dataset = Dataset.range(2).interleave(lambda n: Dataset.from_generator(items, tf.int64, args=[n]), 2, 1, 2)
    assert [*map(int, dataset)] == [0, 1, 10, 11]


def test_prefetch_fills_its_buffer_and_no_more_and_then_closes_the_generator():
    made, full, closed = [], threading.Event(), threading.Event()

    def items():
        try:
            for n in itertools.count():
                made.append(n)
                if n == 3:
                    full.set()
                yield n
        finally:
            closed.set()

    iterator = iter(Dataset.from_generator(items, tf.int64).prefetch(3))
    assert int(next(iterator)) == 0
    assert full.wait(LONG)
    time.sleep(0.05)
    assert made == [0, 1, 2, 3]
    del iterator
    assert closed.wait(LONG)


def test_a_short_pipeline_starts_no_thread_and_compiles_nothing(monkeypatch):
    monkeypatch.setattr("tensorlet.runtime.eager.pipelines.FunctionalOp", None)
    monkeypatch.setattr(threads, "_Crew", None)
    assert [*map(int, Dataset.range(1).map(lambda n: n + 1, 2).prefetch(1))] == [1]


def test_determinism_keeps_a_map_with_state_off_threads(monkeypatch, all_slow):
    monkeypatch.setattr("tensorlet.base.settings.deterministic", True)
    monkeypatch.setattr(threads, "_Crew", None)
    total = tf.Variable(np.int64(0))
    assert [*map(int, Dataset.range(6).map(lambda n: total.assign_add(n), 2))] == [0, 1, 3, 6, 10, 15]


def test_slow_elements_get_threads_which_end_with_the_iterator(all_slow):
    def pipeline(count):
        inner = lambda n: Dataset.range(n % 5).map(lambda m: 100 // (m - 3) + n)  # noqa: E731
        return Dataset.range(999).map(lambda n: n * 3, count).interleave(inner, 3, 2, count).ignore_errors()

    before = workers()
    iterator = iter(pipeline(2).prefetch(2))
    assert [int(next(iterator)) for _ in range(40)] == [*map(int, pipeline(None).take(40))]
    started = workers() - before
    assert len(started) >= 3
    del iterator
    for thread in started:
        thread.join(LONG)
        assert not thread.is_alive()


def test_threads_may_share_an_iterator(all_slow):
    iterator, seen = iter(Dataset.range(300).map(lambda n: n + 1, 2).prefetch(2)), []
    readers = [threading.Thread(target=lambda: seen.extend([*map(int, iterator)])) for _ in range(3)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join(LONG)
    assert sorted(seen) == [*range(1, 301)]


def test_a_timeout_stops_the_wait_and_loses_nothing():
    go = threading.Event()
    iterator = iter(Dataset.range(3).map(in_python(lambda n: n * go.wait(LONG))).prefetch(1).ignore_errors())
    with pytest.raises(tf.errors.DeadlineExceededError), tf.timeout(0.05):
        next(iterator)
    go.set()
    assert [*map(int, iterator)] == [0, 1, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.range(1).repeat().filter(lambda n: n > 0),
        lambda: Dataset.random().skip(2**60).ignore_errors().prefetch(1),
        lambda: Dataset.range(0).repeat(2**60),
    ],
)
def test_a_timeout_stops_an_endless_search(make):
    iterator = iter(make())
    with pytest.raises(tf.errors.DeadlineExceededError), tf.timeout(0.05):
        next(iterator)


def test_an_interrupted_pass_is_not_cached():
    def once(n, pending=[KeyboardInterrupt]):  # noqa: B006
        if n == 1 and pending:
            raise pending.pop()
        return n

    dataset = Dataset.range(3).map(in_python(once)).cache()
    iterator = iter(dataset)
    with pytest.raises(KeyboardInterrupt):
        list(iterator)
    list(iterator)
    assert [*map(int, dataset)] == [0, 1, 2]


def test_a_model_s_threads_read_only_its_folder(tmp_path, all_slow):
    (tmp_path / "secret").write_text("secret")
    model = tf.Module()
    model.read = tf.function(
        lambda paths: Dataset.from_tensor_slices(paths).map(tf.io.read_file, 2).prefetch(1).reduce("", tf.add),
        input_signature=[tf.TensorSpec([None], tf.string)],
    )
    tf.saved_model.save(model, str(tmp_path / "model"))
    (own := tmp_path / "model" / "own").write_text("a")
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    assert loaded.read([str(own)] * 6).numpy() == b"aaaaaa"
    with pytest.raises(tf.errors.PermissionDeniedError):
        loaded.read([str(own)] * 6 + [str(tmp_path / "secret")])
    with pytest.raises(tf.errors.PermissionDeniedError):  # also as a function of the program's own pipeline
        list(Dataset.from_tensors([str(tmp_path / "secret")]).map(loaded.read))


def test_warnings_of_numpy_stay_off(recwarn):
    make = tf.function(lambda: Dataset.range(2, output_type=tf.float32).map(lambda x: tf.strings.as_string(1 / x)))
    assert [*make().as_numpy_iterator()] == [b"inf", b"1.000000"]
    assert np.isinf(next(iter(Dataset.from_tensors(0.0).map(lambda x: 1 / x))))
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")
def test_forks_signals_and_exits():
    printed = run("""
        from tensorlet.ops.data import threads
        threads._SLOW = -1.0
        iterator = iter(tf.data.Dataset.range(400).map(lambda n: n + 1, 2).prefetch(100))
        first = [int(next(iterator)) for _ in range(9)]
        child = os.fork()
        print(first + [*map(int, iterator)] == [*range(1, 401)], flush=True)
        os.waitpid(child, 0) if child else os._exit(0)

        def stuck():
            yield 1
            entered.set()
            time.sleep(999)

        entered = threading.Event()
        iterator = iter(tf.data.Dataset.from_generator(stuck, tf.int32).prefetch(2).ignore_errors())
        next(iterator), entered.wait()
        if not (child := os.fork()):
            try:
                next(iterator)
            except tf.errors.FailedPreconditionError:
                print("refused", flush=True)
            os._exit(0)
        os.waitpid(child, 0)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            next(iterator)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert printed == ["True", "True", "refused", "interrupted"]
