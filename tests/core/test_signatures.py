import pytest
import tensorflow_text  # noqa: F401  (registers its ops)

from tensorlet.base import errors
from tensorlet.core import dtypes, signatures
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes, signature
from tools.generate_signatures import registered_ops


def test_the_data_is_tensorflows():
    theirs = {op.name: op for op in registered_ops()}
    for name in (*signatures.names(), *(name for name in signatures.add_on_names() if "SimpleML" not in name)):
        mine, op = signature(name), theirs[name]
        assert [arg.name for arg in (*mine.inputs, *mine.outputs)] == [a.name for a in (*op.input_arg, *op.output_arg)]
        assert [(attr.name, attr.type, attr.has_default) for attr in mine.attrs.values()] == [
            (attr.name, attr.type, attr.HasField("default_value")) for attr in op.attr
        ]
        assert mine.stateful == op.is_stateful
    assert signature("NoSuchOp") is None


def test_attrs_follow_from_input_types():
    f, i = dtypes.float32, dtypes.int64
    assert signature("ConcatV2").complete_attrs({}, [f, f, f, i]) == {"N": 3, "T": f, "Tidx": i}
    assert signature("DynamicStitch").complete_attrs({}, [dtypes.int32] * 2 + [f] * 2) == {"N": 2, "T": f}
    attrs = signature("IdentityN").complete_attrs({}, [f, i])
    assert (signature("IdentityN").output_dtypes(attrs), signature("IdentityN").output_counts(attrs)) == ((f, i), [2])
    assert "Tdense" not in signature("ParseExample").complete_attrs({}, [dtypes.string] * 5)  # ambiguous


def test_coercion():
    assert signature("Conv2D").coerce_attr("strides", [1, 2, 2, 1]) == (1, 2, 2, 1)
    assert signature("Placeholder").coerce_attr("shape", [-1, 2]) == TensorShape([None, 2])
    assert as_bytes(signature("StringJoin").coerce_attr("separator", b"\xff")) == b"\xff"
    with pytest.raises(errors.InvalidArgumentError, match="allowed values: 'SAME'"):
        signature("Conv2D").coerce_attr("padding", "same")
    with pytest.raises(errors.InvalidArgumentError, match="at least minimum 1"):
        signature("Split").coerce_attr("num_split", 0)
    with pytest.raises(TypeError, match="Expected int"):
        signature("Split").coerce_attr("num_split", 1.5)
    with pytest.raises(errors.InvalidArgumentError, match="outside"):
        signature("Split").output_dtypes({"num_split": 2**40, "T": dtypes.float32})
