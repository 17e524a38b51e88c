import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import REQUIRED, record, scenario


@record(
    "FIFOQueueV2", "QueueEnqueueV2", "QueueEnqueueManyV2", "QueueDequeueV2", "QueueDequeueManyV2",
    "QueueDequeueUpToV2", "QueueCloseV2", "QueueSizeV2", "QueueIsClosedV2",
)  # fmt: skip
def _(g):
    def steps(last=lambda queue: queue.size()):
        queue = tf.queue.FIFOQueue(9, REQUIRED, [[2]] * len(REQUIRED), shared_name="shared")
        rows = [g.array((4, 2), dtype.as_numpy_dtype) for dtype in REQUIRED]
        filling = [queue.enqueue_many(rows), queue.enqueue([row[0] for row in rows]), queue.size(), queue.is_closed()]
        taking = [queue.dequeue(), queue.dequeue_many(0), queue.dequeue_many(2), queue.close(), queue.is_closed()]
        return [*filling, *taking, queue.dequeue_up_to(5), last(queue)]

    def misshapen(_):
        value = tf.compat.v1.placeholder(tf.float32)
        return tf.queue.FIFOQueue(1, tf.float32, [[2]]).enqueue(value), {value: [1.0]}

    yield scenario(steps)
    for last in (
        lambda queue: queue.dequeue(),
        lambda queue: tf.queue.FIFOQueue(1, tf.float32).dequeue_many(1),
        lambda queue: tf.queue.FIFOQueue(1, tf.float32, shared_name="shared").size(),
        misshapen,
    ):
        yield scenario(lambda last=last: steps(last), fails=True)


test_op = suite(__name__)
