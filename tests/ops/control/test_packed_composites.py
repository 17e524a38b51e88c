import tensorflow as tf
from tensorflow.python.ops import composite_tensor_ops

from tests.ops.harness import suite
from tests.ops.records import record, scenario


@record("CompositeTensorVariantFromComponents", "CompositeTensorVariantToComponents")
def _(g):
    def steps(read_as=None):
        rows = tf.RaggedTensor.from_row_lengths(tf.constant(g.array((3, 2))), [2, 0, 1])
        packed = composite_tensor_ops.composite_tensor_to_variants(rows)
        back = composite_tensor_ops.composite_tensor_from_variant(packed, read_as or tf.type_spec_from_value(rows))
        return [[back.values, back.row_splits]]

    yield scenario(steps)
    yield scenario(lambda: steps(tf.RaggedTensorSpec([3, None, 2], tf.int32, 1)), fails=True)


test_op = suite(__name__)
