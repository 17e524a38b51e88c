import pytest

import tensorlet as tf


@pytest.fixture
def context():
    """A context of three CPUs, as the thread's own, so that no test changes the default one."""
    context = tf.devices.Context({"CPU": 3})
    with context.as_default():
        yield context
    context.close()
