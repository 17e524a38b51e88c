"""A variable is updated in place on the strength of reference counts, which each Python takes in its own way."""

import numpy as np
import pytest

from tensorlet.compiler.schedule.weights import aligned
from tensorlet.core import dtypes
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tests.production.support import output_of, start_python

SHARERS = {
    "name": lambda array: array,
    "list": lambda array: [array],
    "view": lambda array: array[1:],
    "buffer": memoryview,
    "DLPack": lambda array: array.__dlpack__(),
}


def can_take(variable, _held_by_a_caller=None):
    with variable.lock:
        if (array := variable.take()) is not None:
            variable.put_back(array)
        return array is not None


@pytest.mark.parametrize("share", SHARERS)
@pytest.mark.parametrize("make", [np.empty, aligned])
def test_an_array_is_taken_only_while_nothing_shares_it(make, share):
    variable = Variable("v", dtypes.float32, TensorShape([4]), make((4,), np.dtype(np.float32)))
    for _ in range(100):  # until the interpreter has specialised the code
        assert can_take(variable)
        assert not can_take(variable, SHARERS[share](variable.value))
        sharer = SHARERS[share](variable.value)
        assert not can_take(variable)
        del sharer


UNDER_A_DEBUGGER = """
import sys

def tracer(frame, event, argument):
    frame.f_locals
    return tracer

sys.settrace(tracer if "{when}" != "later" else None)
import numpy as np, tensorlet as tf
variable = tf.Variable(np.zeros((4, 2), np.float32))
sys.settrace(tracer if "{when}" != "at import" else None)
for _ in range(3):
    before, expected = variable.read_value(), variable.numpy()
    variable.scatter_add(tf.IndexedSlices(tf.ones([1, 2]), [0]))
    assert (before.numpy() == expected).all()
"""


@pytest.mark.parametrize("when", ["at import", "later", "always"])
def test_a_read_stays_a_snapshot_under_a_debugger(when):
    output_of(start_python("-c", UNDER_A_DEBUGGER.format(when=when)))
