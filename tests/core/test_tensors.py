import operator
import pickle

import numpy as np
import pytest
import tensorflow

import tensorlet as tf
from tensorlet.core.tensors import to_array

VALUES = [1, 2**40, 1.5, 1j, True, "naïve", b"a\0", [], [[]], [1, 2.0], [[1, 2], [3, 4]], ["a", b"b\0"], np.float64(1)]
VALUES += [
    np.array(["x", "é"]),
    np.array([b"y"]),
    np.ones((2, 0), np.uint8),
    [np.ones(2)] * 2,
    range(3),
    np.float16([1]),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_conversion_agrees_with_tensorflow(value):
    got, want = tf.constant(value), tensorflow.constant(value)
    assert (repr(got), str(got), type(got.numpy())) == (repr(want), str(want), type(want.numpy()))
    assert repr(pickle.loads(pickle.dumps(got))) == repr(want)


def test_any_layout_and_byte_order():
    want = np.arange(6, dtype=np.float32).reshape(2, 3)
    unaligned = np.frombuffer(b"\0" + want.tobytes(), np.float32, offset=1).reshape(2, 3)
    others = [want.astype(">f4"), want.astype(">f8"), want.astype(object), want.astype(int), np.ma.array(want)]
    for value in [np.asfortranarray(want), unaligned, want.tolist(), tf.constant(want), *others]:
        got = to_array(value, tf.float32)
        assert type(got) is np.ndarray and got.dtype.isnative and got.flags.aligned
        np.testing.assert_array_equal(got, want, strict=True)


def test_extreme_values_that_fit():
    assert to_array([1, 2**64 - 1], tf.uint64).tolist() == [1, 2**64 - 1]
    np.testing.assert_array_equal(to_array([np.inf, np.nan, 1e-60], tf.float32), [np.inf, np.nan, 0])


@pytest.mark.parametrize(
    ("value", "dtype", "error", "words"),
    [
        (1.5, tf.int32, TypeError, "float64 values to a tensor of dtype int32"),
        (1j, tf.float32, TypeError, "complex"),
        (1, tf.bool, TypeError, "bool"),
        ("1", tf.int32, TypeError, "strings"),
        (1, tf.string, TypeError, "string"),
        (300, tf.uint8, ValueError, "300 is out of range"),
        (np.int8(-1), tf.uint8, ValueError, "-1 is out of range"),
        (2**63, None, ValueError, "out of range"),
        (2**70, None, ValueError, "out-of-range"),
        (1e300, None, ValueError, "out of range"),
        ([[1], [1, 2]], None, ValueError, "non-rectangular"),
        ([["a"], ["a", "b"]], None, ValueError, "non-rectangular"),
        ([1, "a"], None, ValueError, "mix"),
        (["a", None], None, ValueError, "mix"),
        (None, None, ValueError, "NoneType"),
    ],
)
def test_lossy_conversions_are_refused(value, dtype, error, words):
    with pytest.raises(error, match=words):
        to_array(value, dtype)


def test_tensors_are_immutable():
    source = np.zeros(2)
    tensor = tf.constant(source)
    for array in (source, tensor.numpy(), np.asarray(tensor)):
        array[0] = 1
    assert tensor.numpy().tolist() == [0, 0]


def test_python_protocols():
    tensor = tf.constant([[1, 2], [3, 4]])
    assert [[int(item) for item in row] for row in tensor] == [[1, 2], [3, 4]]
    assert (len(tensor), tensor[:, 1].numpy().tolist(), "abc"[tensor[0, 0]]) == (2, [2, 4], "b")
    assert (tensor == [1, 4]).numpy().tolist() == [[True, False], [False, True]]
    assert not hasattr(np.ones(2) - tensor[0], "min")
    assert f"{tf.constant(0.5):.2f}" == "0.50"
    assert tf.constant(7, shape=[1, 2]).numpy().tolist() == [[7, 7]]
    with pytest.raises(TypeError, match="Scalar"):
        len(tensor[0, 0])


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "eq", "matmul"])
@pytest.mark.parametrize(("array", "dtype"), [([[1.5, -1e300]], "float32"), ([[3.5, 2.0]], "int32")])
@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_an_array_takes_the_dtype_of_the_other_operand(name, array, dtype):
    function, array, value = getattr(operator, name), np.array(array), np.array([[2, 1], [1, 3]], dtype)
    want = function(array, tensorflow.constant(value)).numpy()
    for operand in (tf.constant(value), tf.Variable(value)):
        for got in (function(array, operand), tf.function(lambda x: function(array, x))(operand)):
            assert isinstance(got, tf.Tensor)
            np.testing.assert_array_equal(got.numpy(), want, strict=True)
    if name != "matmul":
        ragged = function(array, tf.RaggedTensor.from_tensor(value))
        np.testing.assert_array_equal(ragged.numpy(), want, strict=True)


def test_an_array_that_overflows_stays_on_the_tape():
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        y = np.array([0, np.finfo(float).min]) + x * 3
    assert tape.gradient(y, x).numpy().tolist() == [3, 3]


def test_specs():
    spec = tf.TensorSpec([None, 2], name="x")
    assert repr(spec) == repr(tensorflow.TensorSpec([None, 2], name="x"))
    assert spec.is_compatible_with(tf.constant([[1.0, 2.0]])) and not spec.is_compatible_with(tf.constant([[1, 2]]))
    assert {spec} == {pickle.loads(pickle.dumps(spec))}
