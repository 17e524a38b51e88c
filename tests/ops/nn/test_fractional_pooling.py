import itertools

import numpy as np

from tests.ops.harness import suite
from tests.ops.layouts import ours
from tests.ops.records import case, record, rejects

SEEDED = {"pooling_ratio": [1, 1.44, 2.3, 1], "deterministic": True, "seed": 5, "seed2": 11}


@record("FractionalMaxPool", "FractionalAvgPool")
def _(g):
    for dtype, pseudo_random, overlapping in itertools.product(g.dtypes(), [False, True], [False, True]):
        yield case(value=g.array((2, 17, 13, 3), dtype), pseudo_random=pseudo_random, overlapping=overlapping, **SEEDED)
    x = g.array((1, 6, 4, 2))
    yield case(value=x, pooling_ratio=[1, 2, 4, 1])
    yield rejects(value=x, pooling_ratio=[1, 2, 5, 1])
    yield rejects(value=x, pooling_ratio=[1, 0.5, 2, 1])
    yield rejects(value=x, **SEEDED | {"deterministic": False})
    yield rejects(value=x[0], **SEEDED)


@record("FractionalMaxPoolGrad", "FractionalAvgPoolGrad")
def _(g):
    for dtype, overlapping in itertools.product(g.dtypes(), [False, True]):
        x = g.array((2, 17, 13, 3), dtype)
        y, rows, columns = ours(g.op.removesuffix("Grad"), value=x, overlapping=overlapping, **SEEDED)
        given = {"orig_input": x, "orig_output": y} if "Max" in g.op else {"orig_input_tensor_shape": np.int64(x.shape)}
        given |= {"row_pooling_sequence": rows, "col_pooling_sequence": columns, "overlapping": overlapping}
        yield case(out_backprop=g.array(y.shape, dtype), **given)
    if "Avg" in g.op:
        yield rejects(out_backprop=y[0], **given)


test_op = suite(__name__)
