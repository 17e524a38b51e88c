from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from tests.ops.harness import as_call, run_kernel, suite
from tests.ops.records import bfloat16, case, record, rejects

FLAGS = list(product([False, True], repeat=2))


def matrix(g, shape, flipped=False, dtype=np.float32):
    return g.array((*shape[:-2], *shape[:-3:-1]) if flipped else shape, dtype, -1, 2)


@record("MatMul")
def _(g):
    for dtype in g.dtypes():
        yield case(a=matrix(g, (3, 4), dtype=dtype), b=matrix(g, (4, 5), True, dtype), transpose_b=True)
    for left, right in FLAGS:
        yield case(a=matrix(g, (7, 19), left), b=matrix(g, (19, 35), right), transpose_a=left, transpose_b=right)
    for rows, depth, columns in [(0, 3, 2), (2, 0, 3), (2, 3, 0), (1, 9, 1), (1, 33, 17)]:
        yield case(a=g.array((rows, depth)), b=g.array((depth, columns)))
    yield case(a=np.float32([[0, 1], [np.nan, 1]]), b=np.float32([[np.inf, 1], [1, 1]]))
    yield case(a=np.int32([[2**30, 2**30]]), b=np.int32([[3], [4]]))
    yield rejects(a=g.array((2, 3)), b=g.array((2, 3)))
    yield rejects(a=g.array((3,)), b=g.array((3, 2)))


@record("SparseMatMul")
def _(g):
    for (left, right), (first, second) in zip(FLAGS, product([np.float32, bfloat16], repeat=2)):
        a, b = matrix(g, (3, 4), left, bfloat16).astype(first), matrix(g, (4, 5), right, bfloat16).astype(second)
        yield case(a=a, b=b, transpose_a=left, transpose_b=right, a_is_sparse=left)
    yield rejects(a=g.array((2, 3)), b=g.array((2, 3)))


@record("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _(g):
    def operands(x, y, left=False, right=False, dtype=np.float32):
        result = {"x": matrix(g, x, left, dtype), "y": matrix(g, y, right, dtype), "adj_x": left, "adj_y": right}
        return result | ({"Tout": dtype} if g.op == "BatchMatMulV3" else {})

    for dtype in g.dtypes("Tout" if g.op == "BatchMatMulV3" else "T"):
        yield case(**operands((2, 3, 4), (2, 4, 5), True, True, dtype))
    for flags in FLAGS:
        yield case(**operands((2, 3, 5, 9), (2, 3, 9, 18), *flags))
    for shapes in [((3, 4), (4, 5)), ((0, 3, 4), (0, 4, 5)), ((2, 3, 0), (2, 0, 5))]:
        yield case(**operands(*shapes))
    for shapes in [((2, 3, 4), (4, 5)), ((3, 4), (2, 4, 5)), ((2, 1, 3, 4), (3, 4, 5))]:
        yield (rejects if g.op == "BatchMatMul" else case)(**operands(*shapes))
    yield rejects(**operands((2, 3, 4), (3, 4, 5)))
    yield rejects(**operands((2, 3, 4), (2, 3, 5)))
    if g.op == "BatchMatMulV3":
        for first, second in product([np.int8, np.uint8], repeat=2):
            yield case(x=g.array((2, 3, 4), first, -99, 99), y=g.array((2, 4, 5), second, -99, 99), Tout=np.int32)


@record("_FusedMatMul")
def _(g):
    def fused(*names, dtype=np.float32, **attrs):
        a, b = matrix(g, (3, 4), dtype=dtype), matrix(g, (4, 5), attrs.get("transpose_b"), dtype)
        attrs = {"transpose_a": False, "transpose_b": False, "epsilon": 0.0, "leakyrelu_alpha": 0.2} | attrs
        return case(a=a, b=b, args=[g.array((5,), dtype)], fused_ops=["BiasAdd", *names], **attrs)

    for dtype in g.dtypes():
        yield fused(dtype=dtype)
    for name in ("Relu", "Relu6", "Elu", "Tanh", "Sigmoid"):
        yield fused(name)
    yield fused("LeakyRelu", leakyrelu_alpha=0.4, transpose_b=True)


@pytest.mark.parametrize("name", ["GeluExact", "GeluApproximate"])
def test_fusions_that_only_onednn_runs(name):
    a, b, bias, addend = (np.random.default_rng(n).normal(size=(4, 4)).astype(np.float32) for n in range(4))
    call, _ = as_call("_FusedMatMul", case(a=a, b=b, args=[bias[0], addend], fused_ops=["BiasAdd", "Add", name]))
    want = tf.nn.gelu(a @ b + bias[0] + addend, approximate=name == "GeluApproximate")
    np.testing.assert_allclose(run_kernel(call)[0], want, atol=1e-5)


test_op = suite(__name__)
