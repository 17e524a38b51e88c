import threading

import pytest
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import record, scenario


def increments(tf, count):
    """Nothing but the section orders them."""
    section, total = tf.CriticalSection(), tf.Variable(0)

    def increment():
        with tf.control_dependencies([total.assign(counted := total.read_value() + 1, read_value=False)]):
            return tf.identity(counted)

    return total, [section.execute(increment) for _ in range(count)]


@record("MutexV2", "MutexLock", "ConsumeMutexLock")
def _(g):
    def steps():
        total, results = increments(tf, 4)
        return [total.initializer, tf.sort(results), tf.sort(results)]

    yield scenario(steps)


def test_sections_in_a_session():
    with tensorlet.Graph().as_default(), tensorlet.compat.v1.Session() as session:
        total, results = increments(tensorlet, 4)
        session.run(total.initializer)
        assert sorted(session.run(results)) == [1, 2, 3, 4]


@pytest.mark.parametrize("wrap", [lambda f: f, tensorlet.function])
def test_threads_take_turns_and_an_error_unlocks(wrap):
    section, total = tensorlet.CriticalSection(), tensorlet.Variable(0)

    def add(step):
        seen = tensorlet.py_function(lambda x: (threading.Event().wait(0.002), x)[1], [total + 0], tensorlet.int32)
        return total.assign(tensorlet.reshape(seen, []) + 1 // step)

    run = wrap(lambda step: section.execute(lambda: add(step)))
    with pytest.raises(tensorlet.errors.InvalidArgumentError) as kept:  # its traceback holds the run's frames
        run(tensorlet.constant(0))
    threads = [threading.Thread(target=run, args=[tensorlet.constant(1)], daemon=True) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(20)
    assert (int(total), "division" in kept.value.message) == (6, True)


test_op = suite(__name__)
