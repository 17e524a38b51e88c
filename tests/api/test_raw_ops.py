"""The same calls in Tensorlet and in TensorFlow."""

import inspect

import numpy as np
import pytest
import tensorflow

import tensorlet


def outcome(call, library):
    try:
        return repr(call(library))
    except Exception as error:
        return type(error).__name__


@pytest.mark.parametrize(
    "call",
    [
        lambda tf: tf.raw_ops.AddV2(x=1, y=tf.constant([1.5], tf.float64), name="sum"),
        lambda tf: tf.raw_ops.AddV2(x=np.int8([1]), y=2),
        lambda tf: tf.raw_ops.ConcatV2(values=[[1], tf.constant([2.0])], axis=0),
        lambda tf: tf.raw_ops.Split(axis=0, value=[1, 2], num_split=2),
        lambda tf: tf.raw_ops.Unique(x=[3, 3, 1], out_idx=tf.int64),
        lambda tf: tf.raw_ops.IdentityN(input=[1, "a"]),
        lambda tf: tf.raw_ops.Cast(x=[1.5], DstT=np.int32),
        lambda tf: tf.raw_ops.Sum(input=[[1, 2]], axis=1, keep_dims=None),
        lambda tf: tf.raw_ops.Fill(dims=[], value=1),
        lambda tf: tf.raw_ops.NoOp(),
        lambda tf: tf.raw_ops.AddV2(1, 2),
        lambda tf: tf.raw_ops.AddV2(x=1),
        lambda tf: tf.raw_ops.AddV2(x=1, y=2, z=3),
        lambda tf: tf.raw_ops.AddV2(x=tf.constant(1), y=tf.constant(1.0)),
        lambda tf: tf.raw_ops.AddV2(x=[1, 2], y=[1, 2, 3]),
        lambda tf: tf.raw_ops.Sqrt(x=tf.constant(1)),
        lambda tf: tf.raw_ops.AddN(inputs=1),
        lambda tf: tf.raw_ops.Assign(ref=1, value=1),
    ],
)
def test_agrees_with_tensorflow(call):
    assert outcome(call, tensorlet) == outcome(call, tensorflow)


def test_keywords_are_tensorflows():
    for name in set(dir(tensorlet.raw_ops)) & set(dir(tensorflow.raw_ops)):
        spelled = getattr(tensorlet.raw_ops, name).__doc__.partition("(*, ")[2].partition(")")[0]
        theirs = set(inspect.signature(getattr(tensorflow.raw_ops, name)).parameters) - {"name"}
        assert set(spelled.split(", ")) - {""} == theirs, name
