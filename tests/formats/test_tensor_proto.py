import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tensorlet.base import errors
from tensorlet.formats import messages
from tensorlet.formats.tensor_proto import from_array, to_array
from tests.formats.samples import SAVABLE, assert_same, sample


@pytest.mark.parametrize("dtype", SAVABLE, ids=repr)
def test_both_ways_against_tensorflow(dtype):
    rng, theirs = np.random.default_rng(0), tf.as_dtype(dtype.name)
    for shape in [(), (1,), (0, 2), (2, 3)]:
        array = sample(rng, dtype, shape)
        ours = from_array(array, dtype).SerializeToString()
        assert_same(tf.make_ndarray(TensorProto.FromString(ours)), array)
        packed = tf.io.serialize_tensor(tf.io.parse_tensor(ours, theirs)).numpy() if not dtype.is_quantized else ours
        listed = tf.make_tensor_proto(array, theirs).SerializeToString()
        for data in (packed, listed):
            assert_same(to_array(messages.TensorProto.FromString(data)), array)


def proto(shape, **fields):
    return messages.TensorProto(tensor_shape={"dim": [{"size": extent} for extent in shape]}, **fields)


def test_the_last_value_repeats():
    assert to_array(proto([4], dtype=3, int_val=[1, 2])).tolist() == [1, 2, 2, 2]
    assert to_array(proto([2], dtype=1)).tolist() == [0, 0]
    assert to_array(proto([2], dtype=7, string_val=[b"a\0"])).tolist() == [b"a\0"] * 2
    assert to_array(proto([2], dtype=7)).tolist() == [b""] * 2


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (proto([2**40], dtype=1, float_val=[1]), errors.ResourceExhaustedError),
        (proto([2**40], dtype=1, tensor_content=b"1234"), errors.InvalidArgumentError),
        (proto([2**40], dtype=7, tensor_content=b"\1a"), errors.InvalidArgumentError),
        (proto([1], dtype=7, tensor_content=b"\5a"), errors.InvalidArgumentError),
        (proto([2**62, 2**62, 0], dtype=1), errors.InvalidArgumentError),
        (proto([-1], dtype=1), errors.InvalidArgumentError),
        (proto([1] * 65, dtype=1), errors.InvalidArgumentError),
        (proto([], dtype=77), errors.InvalidArgumentError),
    ],
)
def test_sizes_are_checked_before_allocating(bad, error):
    with pytest.raises(error):
        to_array(bad)
