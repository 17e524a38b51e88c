"""A token means nothing outside its own library, so the calls themselves are compared in tests/objects/tracing."""

import pytest
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import record, scenario


@record("PyFunc", "PyFuncStateless", "EagerPyFunc")
def _(g):
    def build():
        x = tf.constant(2.0)
        getattr(tf.raw_ops, g.op)(input=[x], token="pyfunc_0", Tout=[tf.float32])
        return [x * x]

    yield scenario(build)


test_op = suite(__name__)


def test_a_named_function_is_refused():
    with pytest.raises(tensorlet.errors.UnimplementedError, match="PyFunc with token='pyfunc_0'"):
        tensorlet.raw_ops.PyFunc(input=[1.0], token="pyfunc_0", Tout=[tensorlet.float32])
