import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects


@record("_UnaryOpsComposition")
def _(g):
    for dtype in g.dtypes():
        yield case(x=g.array((3, 5), dtype), op_names=["Abs", "Sqrt", "Neg", "Tanh"])
    yield case(x=g.array((9,)), op_names=["Selu", "Relu6", "Log1p", "Sigmoid", "Inv"])
    yield case(x=g.array((0, 2)), op_names=["Exp"])
    yield rejects(x=g.array((2,)), op_names=["Softmax"])


@record("_TensorToHashBucketFast", untestable={f"uint{n}": "TensorFlow refuses it" for n in (8, 16, 32, 64)})
def _(g):
    for dtype in (np.int8, np.int16, np.int32, np.int64):
        yield case(input=g.array((3, 5), dtype), num_buckets=1000)
    yield case(input=np.int64(-(2**63)), num_buckets=2**40)


test_op = suite(__name__)
