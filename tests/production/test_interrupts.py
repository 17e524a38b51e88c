"""Ctrl-C stops a call wherever it is, and leaves the model usable from any thread."""

import signal
import sys
import threading
from contextlib import contextmanager
from functools import partial
from itertools import count

import numpy as np
import pytest

import tensorlet as tf
from tests.absences import needs_fork, needs_posix
from tests.production.support import Counter, check, in_child, in_thread, run


@contextmanager
def interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        yield


def in_an_endless_loop(path):
    model = tf.saved_model.load(path)
    model.signatures["spin"](x=-1.0)
    with interrupted():
        model.signatures["spin"](x=1.0)
    in_thread(lambda: check(model))
    assert model.signatures["spin"](x=-2.0)["output_0"].numpy() == -2


@needs_posix
@pytest.mark.parametrize("compiled", [0, 1])
def test_an_endless_loop(model_path, compiled):
    run(in_an_endless_loop, model_path, TENSORLET_COMPILE=compiled)


def at_a_queue():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        queue = tf.queue.FIFOQueue(1, tf.int32, shapes=[()])
        enqueue, one, two = queue.enqueue(7), queue.dequeue(), queue.dequeue_many(2)
        session.run(enqueue)
        for blocked in (enqueue, two):
            with interrupted():
                session.run(blocked)
        in_thread(lambda: np.testing.assert_equal(session.run([one, queue.size()])[0], 7))


@needs_posix
def test_a_full_queue_and_an_empty_one():
    run(at_a_queue)


def interrupt(work, moment, counts=lambda frame: True, number=signal.SIGINT):
    """Has a signal arrive at the given one of the moments at which Python looks for signals. False if there are fewer.

    Those are on entering a function and after calling a built-in. Python's own modules are left out, since it does not
    make them safe against signals either.
    """
    moments = count()

    def watch(frame, event, function):
        if getattr(function, "__name__", "") == "__enter__":  # here Python 3.14 itself would lose any lock
            return
        ours = frame.f_globals.get("__name__", "").startswith(("tensorlet", "llvmlite"))
        if event in ("call", "c_return") and ours and counts(frame) and next(moments) == moment:
            signal.raise_signal(number)

    signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = lambda _: None  # a signal that lands in a finaliser is lost
    sys.setprofile(watch)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(moments) > moment


def at_every_moment_of_an_update():
    counter, rows = Counter(), tf.Variable(np.zeros((4, 1 << 14), np.float32))
    ones = tf.IndexedSlices(tf.ones(rows.shape), tf.range(4))

    def step():
        counter.step()
        rows.scatter_add(ones)

    for _ in range(3):
        step()
    for moment in count():
        if not interrupt(step, moment):
            return moment
        in_thread(lambda: (counter.check(), step()))
        assert len(np.unique(rows.numpy())) == 1


def test_every_moment_of_an_update_in_place():
    assert run(at_every_moment_of_an_update) > 30


def training_step(form):
    """Gives a step, and what it counts in: small variables, one that is updated in place, and a table."""
    variables = [tf.Variable(np.zeros(size, np.float32)) for size in (1, 3, 1 << 13)]
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    key = tf.constant(0, tf.int64)

    def step(x):
        if form == "host ops":
            table.insert(key, table.lookup(key) + 1)
        for variable in variables:
            x = tf.sort(x + variable[0] * 0) if form == "host ops" else x
            variable.assign_add(tf.ones_like(variable) * x[0])

    def counts():
        found = [*np.concatenate([variable.numpy() for variable in variables])]
        return {*found, *[table.lookup(key).numpy()] * (form == "host ops")}

    if form == "eager SGD":
        update = partial(tf.optimizers.SGD(1.0).apply, [-tf.ones_like(variable) for variable in variables[:2]])
        variables.pop()
        return partial(update, variables), counts
    if form == "optimizer":  # this one eager op has two variables
        variables = [tf.Variable(np.zeros(2, np.float32)) for _ in range(2)]
        given = {"var": variables[0].handle, "accum": variables[1].handle, "lr": -1.0, "momentum": 1.0}
        update = partial(tf.raw_ops.ResourceApplyMomentum, grad=[1.0, 1.0], **given)
        return update, lambda: {variables[0].numpy()[0], sum(range(int(variables[1].numpy()[0]) + 1))}
    return partial(tf.function(step), tf.ones([2])), counts


def at_every_moment_of_a_step(form, name):
    step, counts = training_step(form)
    for _ in range(3):
        step()
    for moment in count():
        if not interrupt(step, moment, number=signal.Signals[name]):
            return moment
        assert len(counts()) == 1, moment
        assert signal.getsignal(signal.Signals[name]) is signal.default_int_handler


@pytest.mark.parametrize(
    ("form", "compiled", "name"),
    [
        ("one region", 1, "SIGINT"),
        ("host ops", 1, "SIGTERM"),
        ("host ops", 0, "SIGINT"),
        ("optimizer", 1, "SIGINT"),
        ("eager SGD", 1, "SIGINT"),
    ],
)
def test_a_step_is_applied_whole_or_not_at_all(form, compiled, name):
    assert run(at_every_moment_of_a_step, form, name, TENSORLET_COMPILE=compiled) > 30


def in_an_endless_loop_after_an_assignment():
    variable = tf.Variable(0.0)

    def press():
        signal.raise_signal(signal.SIGINT)
        presses.append(1)
        return True

    @tf.function
    def spin():
        variable.assign_add(1.0)
        tf.while_loop(lambda _: tf.numpy_function(press, [], tf.bool), lambda x: [x], [0])

    presses = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        spin()
    return len(presses)


def test_a_second_ctrl_c_does_not_wait():
    assert run(in_an_endless_loop_after_an_assignment) == 1


FIRST_CALL = {
    "anywhere": lambda frame: True,
    "in LLVM": lambda frame: frame.f_globals["__name__"].startswith("llvmlite"),
    "as ops register": lambda frame: frame.f_code.co_name == "register",
}


def in_a_first_call(path, where, moments):
    model = tf.saved_model.load(path)

    def attempt(moment):
        assert interrupt(lambda: check(model), moment, FIRST_CALL[where])
        in_thread(lambda: check(model))

    for moment in moments:
        in_child(lambda moment=moment: attempt(moment))


@needs_fork
@pytest.mark.parametrize(
    ("where", "moments"),
    [("anywhere", [30, 1000, 5000, 20_000]), ("in LLVM", [10, 1500]), ("as ops register", [3, 30])],
)
def test_a_compile(model_path, where, moments):
    run(in_a_first_call, model_path, where, moments, TENSORLET_CACHE_DIR="")
