import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import REQUIRED, record, scenario

MOVED = {dtype.name: "they are only moved, by the ops that serialize sparse tensors" for dtype in REQUIRED}


@record("AddSparseToTensorsMap", "AddManySparseToTensorsMap", "TakeManySparseFromTensorsMap", untestable=MOVED)
def _(g):
    def steps(values):
        """As `tf.compat.v1.train.batch` builds it. The last step asks for a tensor that has been taken."""
        rows = tf.SparseTensor([[0, 1], [0, 2], [2, 0]], values, [3, 4])
        queued = tf.compat.v1.train.batch([rows], 4, enqueue_many=True)
        one = tf.compat.v1.train.batch([tf.SparseTensor([[1], [4], [5]], values, [9])], 2)
        fills = [runner.enqueue_ops[0] for runner in tf.compat.v1.get_collection("queue_runners")]
        again = tf.raw_ops.TakeManySparseFromTensorsMap(
            sparse_handles=[0], dtype=rows.dtype, shared_name=one.op.get_attr("shared_name")
        )
        return [fills, fills, [[x.indices, x.values, x.dense_shape] for x in (queued, one)], list(again)]

    for values in (np.float32([1, 2, 3]), ["a", "", "c"]):
        yield scenario(lambda values=values: steps(values), fails=True)


test_op = suite(__name__)
