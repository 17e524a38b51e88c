import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects


@record("SobolSample")
def _(g):
    for dtype in (np.float32, np.float64):
        yield case(dim=5, num_results=700, skip=0, dtype=dtype)
    yield case(dim=1500, num_results=3, skip=1000).within(0, 0, "they are exact")
    for dim, count, skip in [(0, 1, 0), (1, 0, 0), (1, 1, -1), (21201, 1, 0), (1, 2**30, 2**30)]:
        yield rejects(dim=dim, num_results=count, skip=skip)


test_op = suite(__name__)
