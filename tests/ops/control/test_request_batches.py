import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import REQUIRED, record, scenario


@record("Batch", "Unbatch", "UnbatchGrad", untestable={dtype.name: "rows are only moved" for dtype in REQUIRED})
def _(g):
    def steps(*counts):
        x = tf.compat.v1.placeholder(tf.float32, [None, 2])
        (batched,), index, number = tf.raw_ops.Batch(
            in_tensors=[x], num_batch_threads=1, max_batch_size=4, batch_timeout_micros=10, grad_timeout_micros=10**7,
            allowed_batch_sizes=[2, 4],
        )  # fmt: skip
        y = tf.raw_ops.Unbatch(batched_tensor=batched * 2, batch_index=index, id=number, timeout_micros=10**7)
        back = tf.raw_ops.UnbatchGrad(original_input=batched, batch_index=index, grad=y, id=number)
        return [([batched, index[:, 1:], y, back], {x: g.array((count, 2))}) for count in counts]

    yield scenario(lambda: steps(1, 3, 4, 5), fails=True)


test_op = suite(__name__)
