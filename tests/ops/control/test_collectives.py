"""Groups of one, which a single device can run. tests/runtime/devices has larger ones."""

import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects

_SENT = ["bool", "float16", "float32", "float64", "int32", "int64"]


def _keys(g, size=1):
    """TensorFlow remembers each group's size and each instance's shape, so no case shares its keys."""
    return {"group_size": size, "group_key": int(g.rng.integers(1 << 30)), "instance_key": int(g.rng.integers(1 << 30))}


@record("CollectiveReduceV2")
def _(g):
    for dtype in g.dtypes():
        for merge, final in [("Add", "Div"), ("Mul", "Id"), ("Max", "Id")]:
            yield case(input=g.array((2, 3), dtype), **_keys(g), ordering_token=[], merge_op=merge, final_op=final)
    yield rejects(input=np.float32(1), **_keys(g, [1]), ordering_token=[], merge_op="Add", final_op="Id")


@record("CollectiveGatherV2")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), **_keys(g), ordering_token=[])


@record("CollectiveBcastSendV2")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), **_keys(g))


@record("CollectiveReduce")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), **_keys(g), merge_op="Add", final_op="Div", subdiv_offsets=[0])


@record("CollectiveGather")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), shape=[2, 3], **_keys(g))


@record("CollectiveBcastSend")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), shape=[2, 3], **_keys(g))


# These come last, since TensorFlow aborts all later collectives once one has failed.


@record("CollectiveBcastRecvV2", untestable=dict.fromkeys(_SENT, "alone it has no sender, so it can only fail"))
def _(g):
    for dtype in g.dtypes():
        yield rejects(shape=[2], T=dtype, **_keys(g))


@record("CollectiveBcastRecv", untestable=dict.fromkeys(_SENT, "alone it has no sender, so it can only fail"))
def _(g):
    for dtype in g.dtypes():
        yield rejects(shape=[2], T=dtype, **_keys(g))


test_op = suite(__name__)
