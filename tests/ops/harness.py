"""Runs every record through TensorFlow, the NumPy kernel, the shape rule, the gradient and the compiler."""

import inspect
import random
from contextlib import contextmanager

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

import tensorlet.ops  # noqa: F401
from tensorlet.core import dtypes, registry
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import signature
from tests.ops.outcomes import TOLERANCES, Call, assert_same, environment, run_kernel  # noqa: F401
from tests.ops.records import RECORDS, REQUIRED, cpu_dtypes

COMPILED_SAMPLE = 6


def plain(value):
    """A TensorFlow result as kernels hold it."""
    value = value.numpy() if isinstance(value, tf.Tensor) else value
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.view(array.dtype[0]) if array.dtype.names else array


def as_call(op, case):
    facts, arguments = signature(op), dict(case.arguments)
    tensors, given = {}, {}
    for arg in facts.inputs:
        value = arguments.pop(arg.name)
        hint = tf.as_dtype(arg.type.name) if arg.type else None
        if arg.number_attr or arg.type_list_attr:
            group = tensors[arg.name] = [tf.convert_to_tensor(v, hint) for v in value]
        else:
            tensors[arg.name] = tf.convert_to_tensor(value, hint)
            group = [tensors[arg.name]]
        if arg.number_attr:
            given[arg.number_attr] = len(group)
        if arg.type_list_attr:
            given[arg.type_list_attr] = tuple(dtypes.as_dtype(t.dtype.name) for t in group)
        if arg.type_attr and group:
            given[arg.type_attr] = dtypes.as_dtype(group[0].dtype.name)
    for name, value in arguments.items():
        if facts.attrs[name].type == "type":
            value = tf.as_dtype(value).name
        elif facts.attrs[name].type == "list(type)":
            value = [tf.as_dtype(v).name for v in value]
        given[name] = facts.coerce_attr(name, value)
    flat = tf.nest.flatten(list(tensors.values()))
    call = Call(
        op, [plain(t) for t in flat], [dtypes.as_dtype(t.dtype.name) for t in flat], facts.complete_attrs(given)
    )
    return call, tensors | arguments


def runs_eagerly(op):
    return hasattr(tf.raw_ops, op) and not op_def_registry.get(op).deprecation.version


def call_tensorflow(op, arguments):
    """The flat outputs of an op that `runs_eagerly`."""
    function = getattr(tf.raw_ops, op)  # it takes the inputs first, but renames a few
    names = dict(zip((arg.name for arg in signature(op).inputs), inspect.signature(function).parameters))
    names["squeeze_dims"] = "axis"
    results = function(**{names.get(name, name): value for name, value in arguments.items()})
    return [t for t in tf.nest.flatten(results) if t is not None]


@contextmanager
def tensorflow_node(op, arguments):
    """A session, and a node in its graph, for an op that does not run eagerly."""
    values = tf.nest.map_structure(lambda v: v.numpy() if isinstance(v, tf.Tensor) else v, arguments)
    inferred = {name for arg in signature(op).inputs for name in (arg.type_attr, arg.number_attr)}
    defaults = [name for name, attr in signature(op).attrs.items() if attr.has_default and name not in inferred]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        if removed_in := op_def_registry.get(op).deprecation.version:  # such an op runs only in a graph of its own time
            tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": removed_in - 1}))
        yield session, op_def_library._apply_op_helper(op, "node", **dict.fromkeys(defaults) | values)[2]


def ask_tensorflow(op, arguments):
    tf.random.set_seed(None)  # empties the kernel cache, so that seeded ops start their streams afresh
    try:
        if runs_eagerly(op):
            return [plain(t) for t in call_tensorflow(op, arguments)]
        with tensorflow_node(op, arguments) as (session, node):
            return [plain(value) for value in session.run(node.outputs)]
    except tf.errors.OpError as error:
        return error


def answer_to(op, case, arguments):
    if case.successor:
        return [plain(t) for t in tf.nest.flatten(case.successor(**arguments))]
    return ask_tensorflow(op, arguments)


def check_shape_rule(call, results):
    """The rule must never contradict the result, however much of the inputs is hidden from it."""
    rng = random.Random(0)
    views = [
        lambda shape: shape,
        lambda shape: [rng.choice([extent, None]) for extent in shape],
        lambda shape: rng.choice([shape, None]),
        lambda shape: None,
    ]
    for view in views:
        for constant in (True, False) if view is views[0] else (False,):
            context = registry.ShapeContext(
                call.op,
                [TensorShape(view(x.shape)) for x in call.inputs],
                call.attrs,
                len(results),
                lambda i, constant=constant: call.inputs[i] if constant else None,
                lambda i, constant=constant: TensorShape(
                    [n if constant and n >= 0 else None for n in call.inputs[i].reshape(-1).tolist()]
                ),
            )
            shapes = registry.find(call.op).shape(context)
            shapes = [shapes] * len(results) if isinstance(shapes, TensorShape) else shapes
            for shape, result in zip(shapes, results, strict=True):
                assert shape.is_compatible_with(result.shape), f"{shape} from {context.shapes} for {call}"


def check_dtypes_covered(op, tried):
    limits, excused = registry.find(op).limits, RECORDS[op].untestable
    for name, attr in signature(op).attrs.items():
        if attr.type == "type":
            wanted = {dtype.name for dtype in cpu_dtypes(op, name) if dtype in REQUIRED}
            if name in limits:
                wanted &= {dtype.name for dtype in limits[name]}
            missing = wanted - {attrs[name].name for attrs in tried} - set(excused)
            assert not missing, f"the record of {op} never tries {name} in {sorted(missing)}"


def check_record(op, everything):
    cases, tried, checked = RECORDS[op].cases(), [], []
    assert cases, f"the record of {op} is empty"
    for case in cases:
        if case.check:
            case.check()
            continue
        if case.build:
            from tests.ops.scenarios import check_scenario

            first = case is next(other for other in cases if other.build)
            tried += check_scenario(op, case, on_xla=everything or (first and not registry.find(op).host))
            continue
        call, arguments = as_call(op, case)
        want = answer_to(op, case, arguments)
        assert isinstance(want, Exception) == case.fails, f"TensorFlow gives {want!r} for {call}"
        assert_same(run_kernel(call), want, case, str(call))
        if not case.fails:
            check_shape_rule(call, want)
            tried.append(call.attrs)
        checked.append((call, case, want))
    check_dtypes_covered(op, tried)
    from tests.ops.differentiation import check_gradients
    from tests.ops.measured import check_measured, check_traced_form

    check_gradients(op, checked, everything)
    if not registry.find(op).host:
        from tests.ops.compiled import check_compiled, check_replayed

        check_compiled(checked, None if everything else COMPILED_SAMPLE)
        check_replayed(checked)
        check_measured(checked, everything)
    elif op in registry.TRACED:
        check_traced_form(checked, everything)


def suite(module):
    """The test of all the records in a module: end the module with `test_op = suite(__name__)`."""

    @pytest.mark.parametrize("op", [op for op, record in RECORDS.items() if record.generate.__module__ == module])
    def test_op(op, request):
        check_record(op, request.config.getoption("--all-cases"))

    return test_op
