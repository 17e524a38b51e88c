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


@record(
    "FIFOQueue", "PaddingFIFOQueue", "PaddingFIFOQueueV2", "PriorityQueue", "PriorityQueueV2", "RandomShuffleQueue",
    "RandomShuffleQueueV2", "QueueEnqueue", "QueueEnqueueMany", "QueueDequeue", "QueueDequeueMany", "QueueDequeueUpTo",
    "QueueClose", "QueueSize", "QueueIsClosed",
)  # fmt: skip
def _(g):
    version = "V2" * g.op.endswith("V2")
    kind, types = "FIFOQueue" if g.op.startswith("Queue") else g.op.removesuffix("V2"), [tf.int64, tf.string]
    attrs = {
        "PaddingFIFOQueue": {"shapes": [[], [None]]},
        "PriorityQueue": {"component_types": types[1:], "shapes": [[2]]},
        "RandomShuffleQueue": {"min_after_dequeue": 3, "seed": 5, "seed2": 6},
    }.get(kind, {})

    def steps():
        queue = getattr(tf.raw_ops, kind + version)(**{"component_types": types, "shapes": [[], [2]]} | attrs)

        def run(use, **arguments):
            return getattr(tf.raw_ops, f"Queue{use}{version}")(handle=queue, **arguments)

        one = run("Enqueue", components=[tf.constant(3, tf.int64), ["x", "y", "z"][: 2 + ("Padding" in kind)]])
        many = run("EnqueueMany", components=[g.rng.permutation(8) * 2, g.array((8, 2), object)])
        take, rest = (
            run("Dequeue", component_types=types),
            run("DequeueUpTo", n=4 if "Prio" in kind else 9, component_types=types),
        )
        several = run("DequeueMany", n=3, component_types=types)
        return [one, many, several, take, run("Size"), run("Close"), run("IsClosed"), take, rest, take]

    yield scenario(steps, fails=True)


test_op = suite(__name__)
