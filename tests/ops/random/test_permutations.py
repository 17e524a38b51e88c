import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects


@record("RandomIndexShuffle")
def _(g):
    for dtype in np.int32, np.int64, np.uint32, np.uint64:
        yield case(index=np.arange(6, dtype=dtype), seed=np.array([1, 2, 3], dtype), max_index=dtype(5))
    seeds = np.array([[1, 2, 3], [-4, 5, 2**31 - 1]], np.int32)
    yield case(index=np.int64(7), seed=seeds, max_index=np.array([2**40 + 1, 70000]), rounds=6)
    yield case(index=np.int32(0), seed=seeds[0], max_index=np.int32(0))
    yield rejects(index=np.int32(4), seed=seeds[0], max_index=np.int32(3))


test_op = suite(__name__)
