"""The grammar of op definitions, against the specs that TensorFlow's own ops are written with."""

import pytest

import tensorlet as tf
from tensorlet.core.signatures import signature
from tensorlet.runtime.plugins.definitions import snake_case
from tensorlet.runtime.plugins.specs import parse_op

OPS = {
    "ConcatV2": (
        ["values: N * T", "axis: Tidx"],
        ["output: T"],
        ["N: int >= 2", "T: type", "Tidx: {int32, int64} = DT_INT32"],
    ),
    "IdentityN": (["input: T"], ["output: T"], ["T: list(type)"]),
    "MergeSummary": (["inputs: N * string"], ["summary: string"], ["N: int"]),
    "AssignAdd": (
        ["ref: Ref(T)", "value: T"],
        ["output_ref: Ref( T )"],
        ["T: numbertype", "use_locking: bool = false"],
    ),
    "Squeeze": (["input: T"], ["output: T"], ["T: type", "squeeze_dims: list(int) >= 0 = []"]),
    "Placeholder": ([], ["output: dtype"], ["dtype: type", "shape: shape = { unknown_rank: true }"]),
    "BiasAddGrad": (
        ["out_backprop: T"],
        ["output: T"],
        ["T: numbertype", "data_format: { 'NHWC', \"NCHW\" } = 'NHWC'"],
    ),
    "ArgMax": (
        ["input: T", "dimension: Tidx"],
        ["output: output_type"],
        [
            "T: {realnumbertype, quantizedtype, bool}",
            "Tidx: {int16, int32, int64} = DT_INT32",
            "output_type: {int16, uint16, int32, int64} = DT_INT64",
        ],
    ),
    "ReadVariableOp": (["resource: resource"], ["value: dtype"], ["dtype: type"]),
}


@pytest.mark.parametrize("name", OPS)
def test_specs_give_tensorflows_signatures(name):
    def facts(op):
        attrs = [attr._replace(keyword="", allowed=attr.allowed and set(attr.allowed)) for attr in op.attrs.values()]
        return op.inputs, op.outputs, attrs, op.stateful

    assert facts(parse_op(name, *OPS[name], False)) == facts(signature(name))


def test_defaults():
    specs = ["a: float = 1e-1", "b: list({'x}', 'y'}) = ['x}']", "c: tensor = { dtype: DT_INT32 int_val: 5 }"]
    specs += ["d: list(shape) = [{dim {size: 2}}, {}]", "e: list({float, half}) = [DT_HALF]", "f: int >= -1 = -1"]
    found = parse_op("Op", [], [], specs, False).defaults
    assert found == {"a": pytest.approx(0.1), "b": ("x}",), "c": 5, "d": ([2], []), "e": (tf.half,), "f": -1}


@pytest.mark.parametrize(
    "spec",
    [
        *[
            "a",
            "a: integer",
            "a: {}",
            "a: {flaot}",
            "a: float >= 1",
            "a: int = x",
            "a: int >= 2 = 1",
            "a: list(int) = 1",
        ],
        *["a: {'x'} = 'y'", "a: list(int", "a: list(list(int))", "1a: int", "a: int = 1 s: 'x'"],
    ],
)
def test_a_malformed_attr_is_quoted(spec):
    with pytest.raises(tf.errors.InvalidArgumentError, match="of op Op is malformed") as raised:
        parse_op("Op", [], [], [spec], False)
    assert repr(spec) in str(raised.value)


@pytest.mark.parametrize("spec", ["X: float", "x: U", "x: n", "x: T * T", "x: n * L", "x: Ref(T", "n: float", "x: int"])
def test_a_malformed_input(spec):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"malformed|twice"):
        parse_op("Op", [spec], [], ["T: type", "n: int", "L: list(type)"], False)


def test_function_names():
    names = {"ZeroOut": "zero_out", "Conv2D": "conv2d", "LRNGrad": "lrn_grad", "Addons>Gelu": "addons_gelu"}
    assert {name: snake_case(name) for name in names} == names
