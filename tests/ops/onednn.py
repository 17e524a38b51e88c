"""Asks TensorFlow's oneDNN kernels for answers, though the tests run with oneDNN switched off.

With it on, TensorFlow only renames a node and labels it, which is done here by hand.
"""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework.op_def_library import value_to_attr_value

from tensorlet.core.signatures import signature
from tests.ops.harness import as_call, plain
from tests.ops.records import case

AS_WRITTEN = tf.compat.v1.ConfigProto(
    graph_options={"optimizer_options": {"opt_level": "L0"}, "rewrite_options": {"disable_meta_optimizer": True}}
)


def ask_onednn(op, **arguments):
    call, _ = as_call(op, case(**arguments))
    renamed = f"_Mkl{op}" if op_def_registry.get(f"_Mkl{op}") else op
    attrs = {"_kernel": tf.compat.v1.AttrValue(s=b"QuantizedMklOp")} if renamed.startswith("_Mkl") else {}
    for attr in op_def_registry.get(renamed).attr:
        if (value := (call.attrs | {"is_filter_const": True}).get(attr.name)) is not None:
            if "type" in attr.type:
                value = tf.nest.map_structure(lambda dtype: tf.as_dtype(dtype.name), value)
            attrs[attr.name] = value_to_attr_value(value, attr.type, attr.name)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session(config=AS_WRITTEN) as session:
        # Copies, as a sum is written over its summand. Their shapes are hidden from the renamed ops' faulty rules.
        copies = [tf.raw_ops.DeepCopy(x=tf.compat.v1.placeholder_with_default(x, None)) for x in call.inputs]
        inputs = [tf.bitcast(x, dtype.name) for x, dtype in zip(copies, call.dtypes)]
        types = [tf.as_dtype(dtype.name) for dtype in signature(op).output_dtypes(call.attrs)]
        node = graph._create_op_internal(renamed, inputs, types, name="node", attrs=attrs)
        return [plain(value) for value in session.run(node.outputs)]


def by_onednn(op, **arguments):
    """A case that TensorFlow runs only with oneDNN."""
    return case(**arguments).answered_by(lambda **given: ask_onednn(op, **given))


def assert_same_but_for_ties(got, want):
    """oneDNN scales in float32, in an order that depends on the CPU, so a level may round the other way.

    Few bytes do. A 32-bit level is often near the limit of float32's digits.
    """
    for ours, theirs in zip(got, want, strict=True):
        assert ours.shape == theirs.shape
        if theirs.dtype.kind in "iu":
            distances = abs(ours.astype(np.int64) - theirs)
            assert distances.max() <= 1
            assert theirs.dtype == np.int32 or distances.sum() <= 1 + distances.size // 50
        else:
            limit = 1e-5 if theirs.dtype == np.float32 else 1e-2
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=limit, atol=limit)
