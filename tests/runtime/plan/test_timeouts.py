"""A timeout stops a call, harms nothing, and splitting work for it changes no answer."""

import itertools
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tensorlet as tf
from tensorlet.base import cancellation, settings
from tensorlet.base.timeouts import interruptible
from tensorlet.cli.commands import app
from tensorlet.compiler import machine
from tensorlet.compiler.ir import tracer
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.running import pool, program
from tensorlet.core import numpy_arrays

Late = tf.errors.DeadlineExceededError
DIGITS = Path(__file__).parents[3] / "examples/digits"


@pytest.mark.parametrize("compiled", [False, True])
def test_an_endless_loop_stops_and_the_function_still_works(compiled, monkeypatch):
    monkeypatch.setattr(settings, "compile", compiled)
    count = tf.function(lambda end: tf.while_loop(lambda x: x != end, lambda x: [x + 1], [0.0])[0])
    assert count(tf.constant(3.0)) == 3
    with pytest.raises(Late), tf.timeout(1000), tf.timeout(0.05), tf.timeout(None), tf.timeout(1000):
        count(tf.constant(-1.0))
    assert count(tf.constant(4.0)) == 4


def test_a_wait_stops():
    with pytest.raises(Late), tf.timeout(0.05):
        tf.queue.FIFOQueue(1, tf.float32).dequeue()


def test_only_interruptible_code_is_interrupted_and_only_on_its_own_thread():
    done, spared = [], []

    @interruptible
    def spin(over):
        while not over():
            pass
        spared.append(True)

    other = threading.Thread(target=spin, args=[lambda: done])
    other.start()
    try:
        with tf.timeout(0):
            time.sleep(0.25)
            with pytest.raises(Late):
                spin(bool)
    finally:
        done.append(True)
        other.join()
    assert spared == [True]


@pytest.mark.parametrize("polls", [0, 3, 10, 30, 60, 100, 150, 200, 300])
def test_a_timeout_while_planning_leaves_no_trace(polls, monkeypatch):
    monkeypatch.setenv("TENSORLET_CACHE_DIR", "")
    x = np.load(DIGITS / "sample.npy")
    fresh, signature = (tf.saved_model.load(DIGITS / "model").signatures["serving_default"] for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(cancellation, "monotonic", itertools.count().__next__)
        with suppress(Late), cancellation.CancelToken(polls).entered():
            signature(x=x)
    for name, want in fresh(x=x).items():
        np.testing.assert_array_equal(signature(x=x)[name], want)
    assert signature._plan._top.shortcut is not None


@pytest.mark.parametrize("threads", [1, 3])
def test_kernels_in_parts_give_the_same_bits(threads, monkeypatch):
    monkeypatch.setattr(settings, "threads", threads)
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 61, 67, 24)).astype(np.float32), rng.normal(size=(5, 5, 24, 40)).astype(np.float32)

    def layers(x):
        return tf.nn.max_pool2d(tf.nn.conv2d(x, w, 1, "SAME"), 3, 1, "VALID")

    whole = tf.function(layers)(x)
    monkeypatch.setattr(program, "_SPLIT_CYCLES", 10_000)
    workers, statuses = pool.get(machine.current()), []
    call = workers.call
    monkeypatch.setattr(workers, "call", lambda *a: statuses.append(call(*a)) or statuses[-1])
    np.testing.assert_array_equal(tf.function(layers)(x), whole)
    assert driver.PAUSED in statuses


@pytest.mark.parametrize("shapes", [((37, 9), (9, 41)), ((5, 1, 3, 30), (7, 30, 2)), ((1, 500), (500, 1))])
def test_numpy_in_parts(shapes, monkeypatch):
    monkeypatch.setattr(numpy_arrays, "_STEP", 20)
    a, b = (np.random.default_rng(0).integers(9, size=shape) for shape in shapes)
    np.testing.assert_array_equal(numpy_arrays.NUMPY.dot(a, b), a @ b)
    for axis in range(b.ndim):
        np.testing.assert_array_equal(numpy_arrays.NUMPY.reduce("sum", b, [axis]), b.sum(axis))


def test_a_region_that_is_too_large_is_divided(monkeypatch):
    monkeypatch.setattr(tracer, "MAX_STEPS", 10)
    monkeypatch.setenv("TENSORLET_CACHE_DIR", "")
    launched, attempt = set(), program.Executable.attempt
    monkeypatch.setattr(program.Executable, "attempt", lambda self, *a: launched.add(self) or attempt(self, *a))

    def chain(x):
        for _ in range(6):
            x = x * x - 1
        return x

    np.testing.assert_array_equal(tf.function(chain)(np.int32([0, 1, -1])), chain(np.int32([0, 1, -1])))
    assert len(launched) > 1


@pytest.mark.parametrize(("seconds", "error"), [(-1, ValueError), (np.nan, ValueError), ("1", TypeError)])
def test_bad_timeouts(seconds, error):
    with pytest.raises(error), tf.timeout(seconds):
        pass


def test_the_command_line():
    arguments = ["run", str(DIGITS / "model"), "--input", f"x={DIGITS / 'sample.npy'}", "--timeout"]
    late, prompt = (CliRunner().invoke(app, [*arguments, seconds]) for seconds in ("0", "1000"))
    assert (late.exit_code, prompt.exit_code) == (2, 0)
    assert "Timed out" in late.output


def test_updates_in_place_are_never_left_half_done(monkeypatch):
    monkeypatch.setattr(program, "_SPLIT_CYCLES", 100)
    made, prepare = [], program.Executable.__init__
    monkeypatch.setattr(program.Executable, "__init__", lambda self, *a: made.append(self) or prepare(self, *a))
    first, second = (tf.Variable(np.ones((300, 300), np.float32)) for _ in range(2))

    @tf.function
    def step(x):
        change = tf.matmul(x, x)
        first.assign_add(change)
        second.assign_sub(change)

    for _ in range(3):
        step(np.eye(300, dtype=np.float32))
    np.testing.assert_array_equal(first + second, 2)
    rows, updated = made[-1].program.rows, dict(made[-1].program.updates)
    table = made[-1]._table[driver.HEADER :][: len(rows) * driver.ROW].reshape(-1, driver.ROW)
    writes = [any(place.kind == "output" and place.number in updated for place in row.places) for row in rows]
    last = table[writes.index(True) :]
    last = last[last[:, driver.KIND] == driver.RUN]
    assert len(updated) == 2 and not last[:, driver.COST].any()
    np.testing.assert_array_equal(last[:, driver.SPAN], last[:, driver.TASKS])
