"""The XLA switch, and the StableHLO text of a function."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.base import settings
from tensorlet.compiler.stablehlo import pjrt
from tensorlet.core import dtypes
from tensorlet.core.context import Environment
from tensorlet.core.resources import Variable
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.runtime.plan.backends import Backend
from tensorlet.runtime.plan.plans import Plan
from tensorlet.runtime.xla.compiler_ir import stablehlo_text
from tests.absences import needs_fork, require

X = np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.fixture(autouse=True)
def switch_off():
    with mock.patch.multiple(settings, jit=False, compile=True):
        yield


def source(dtype):
    return Output(Node("in", "Placeholder", [], {}, (dtype,)), 0)


def node(op, *inputs, name="op", **attrs):
    attrs = signature(op).complete_attrs(attrs, [x.dtype for x in inputs])
    return Node(name, op, list(inputs), attrs, signature(op).output_dtypes(attrs))


def one_op(op, *types, **attrs):
    inputs = [source(dtype) for dtype in types]
    return Function("f", Graph(), inputs, node(op, *inputs, **attrs).outputs)


def accumulating():
    """Adds its argument to a variable, and returns the argument's negative."""
    x, handle = source(dtypes.float32), source(dtypes.resource)
    function = Function("f", Graph(), [x], node("Neg", x).outputs, [node("AssignAddVariableOp", handle, x)])
    return function, {handle: Variable("v", dtypes.float32, tf.TensorShape(X.shape), X.copy())}


def platforms(plan, values):
    with mock.patch("tensorlet.runtime.plan.profiling._SECONDS", 0):
        return [step.xla for step in plan.explain(values).steps]


def test_the_switches_move_a_plan_between_back_ends():
    environment = Environment()
    plan = Plan(one_op("Square", dtypes.float32), environment)
    for process, own, want in [(False, None, ""), (True, None, "CPU"), (True, False, ""), (False, True, "CPU")]:
        tf.config.optimizer.set_jit(process)
        environment.jit = own
        assert tf.config.optimizer.get_jit() == "autoclustering" * process
        assert platforms(plan, [X]) == [want]
        (result,) = plan.run([X])
        np.testing.assert_array_equal(result, X * X)
        assert result.flags.writeable


def test_bad_data_raises_the_ops_own_error():
    plan = Plan(one_op("Gather", dtypes.float32, dtypes.int32), Environment(jit=True))
    for _ in range(2):
        np.testing.assert_array_equal(plan.run([X, np.int32([1])])[0], X[1:])
        with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
            plan.run([X, np.int32([7])])


def test_variables_are_updated():
    function, bound = accumulating()
    plan = Plan(function, Environment(jit=True), bound)
    for _ in range(3):
        plan.run([X])
    np.testing.assert_array_equal(*(v.read() for v in bound.values()), 4 * X)
    assert platforms(plan, [X]) == ["CPU"]


def test_varying_shapes_keep_few_executables():
    plan = Plan(one_op("Neg", dtypes.float32), Environment(jit=True))
    with mock.patch.object(Backend, "max_regions", 3):
        for size in [*range(6), *[9] * 5]:
            assert plan.run([np.ones(size, np.float32)[::-1]])[0].tolist() == [-1] * size
    regions = plan._prepare().first_stage.regions
    assert [region.program.program.inputs[0][0] for region in regions] == [(1,), (2,), (9,)]


def test_a_missing_extra_names_the_install_command():
    with mock.patch.dict(sys.modules, jax=None):
        with pytest.raises(tf.errors.UnimplementedError, match=r"\[xla\].*pip install"):
            tf.config.optimizer.set_jit(True)
        assert tf.config.optimizer.get_jit() == ""
        assert "stablehlo.negate" in stablehlo_text(one_op("Neg", dtypes.float32), [(2, 3)])


def test_the_text_of_a_function_runs():
    function, bound = accumulating()
    text = stablehlo_text(function, [tf.TensorShape([2, 3])], bound)
    negative, updated = pjrt.device().compile(text)([X, 10 * X])
    np.testing.assert_array_equal([negative, updated], [-X, 11 * X])
    np.testing.assert_array_equal(*(v.read() for v in bound.values()), X)


def test_what_has_no_text_is_named():
    total = one_op("Sum", dtypes.float32, dtypes.int32)
    assert "-> (tensor<2xf32>)" in stablehlo_text(total, [X.shape, np.asarray(1, np.int32)])
    for function, arguments, words in [
        (one_op("Unique", dtypes.float32), [(3,)], "node 'f/op' is the host op Unique"),
        (total, [X.shape, ()], "needs the value of an argument"),
        (total, [(None, 3), ()], "argument 0 is not fully known"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            stablehlo_text(function, arguments)


FORKING = """
import os, sys
import numpy as np
import tensorlet as tf

run = tf.saved_model.load("examples/digits/model").signatures["serving_default"]
x = np.load("examples/digits/sample.npy")
name, want = run(x=x).popitem()
assert "jax" not in sys.modules and "jaxlib" not in sys.modules
tf.config.optimizer.set_jit(True)
np.testing.assert_allclose(run(x=x)[name], want, atol=1e-5)
if not os.fork():
    os._exit(int(not np.allclose(run(x=x)[name], want, atol=1e-5)))
sys.exit(os.wait()[1] != 0)
"""


@needs_fork
def test_jax_is_imported_only_when_needed_and_a_forked_child_does_without_it(request):
    require("jax")
    subprocess.run([sys.executable, "-c", FORKING], cwd=request.config.rootpath, check=True, timeout=120)
