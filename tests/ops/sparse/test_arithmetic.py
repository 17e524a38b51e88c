import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, gradient_departs, record, rejects
from tests.ops.texts import named, sparse, splits

A, B = "a_indices a_values a_shape", "b_indices b_values b_shape"
SP = "sp_indices sp_values sp_shape"
NO_KERNEL = dict.fromkeys(
    ["float16", "bfloat16", "uint8", "uint16", "uint32", "uint64"], "SparseAdd has no T to go with this Treal"
)


@record("SparseAdd", "SparseSparseMaximum", "SparseSparseMinimum", untestable=NO_KERNEL)
def _(g):
    def arguments(dtype, shape=(4, 5), density=0.6, threshold=0):
        parts = named(A, sparse(g, (4, 5), dtype)) | named(B, sparse(g, shape, dtype, density))
        return parts | ({"thresh": np.zeros((), dtype).real + threshold} if g.op == "SparseAdd" else {})

    for dtype in g.dtypes():
        yield case(**arguments(dtype))
        yield case(**arguments(dtype, threshold=2))
    yield case(**arguments(np.float32, density=0))
    yield rejects(**arguments(np.float32, shape=(4, 6)))


@record("SparseAddGrad")
def _(g):
    a, b = sparse(g, (4, 5))[0], sparse(g, (4, 5))[0]
    total = np.delete(np.unique(np.concatenate([a, b]), axis=0), 3, 0)
    for dtype in g.dtypes():
        yield case(backprop_val_grad=g.array(len(total), dtype), a_indices=a, b_indices=b, sum_indices=total)
    yield rejects(backprop_val_grad=g.array(1), a_indices=a, b_indices=b, sum_indices=total)


@record("SparseTensorDenseAdd")
def _(g):
    for dtype in g.dtypes():
        yield case(**named(A, sparse(g, (3, 2, 2), dtype, shuffled=True)), b=g.array((3, 2, 2), dtype))
    yield case(a_indices=np.int32([[1], [1]]), a_values=[1.0, 2.0], a_shape=np.int32([3]), b=g.array(3))
    yield case(**named(A, sparse(g, (0, 2))), b=g.array((0, 2)))
    yield rejects(**named(A, sparse(g, (3, 2))), b=g.array((1, 2)))
    yield rejects(a_indices=[[3]], a_values=[1.0], a_shape=[3], b=g.array(3))


@record("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv")
def _(g):
    for dtype in g.dtypes():
        yield case(**named(SP, sparse(g, (3, 4), dtype)), dense=g.array((3, 4), dtype, 1))
    for shape in ((), (4,), (3, 1), (1, 1, 1), (2, 1, 4)):
        yield case(**named(SP, sparse(g, (2, 3, 4), shuffled=True)), dense=g.array(shape))
    yield case(**named(SP, sparse(g, (3, 4), density=0)), dense=g.array(4))
    yield rejects(**named(SP, sparse(g, (1, 4))), dense=g.array((3, 4)))
    yield rejects(**named(SP, ([[4]], [1.0], [4])), dense=g.array(4))


@record("SparseTensorDenseMatMul")
def _(g):
    for dtype in g.dtypes():
        for adjoint_a, adjoint_b in ((False, False), (True, False), (False, True), (True, True)):
            a = sparse(g, (4, 6) if adjoint_a else (6, 4), dtype, 0.4, shuffled=True, low=0)
            b = g.array((3, 4) if adjoint_b else (4, 3), dtype, 0)
            yield case(**named(A, a), b=b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
    yield case(**named(A, (np.int32([[1, 0], [1, 0]]), [1.0, 2.0], [3, 2])), b=np.float32([[1], [np.inf]]))
    yield case(**named(A, sparse(g, (3, 2), density=0)), b=g.array((2, 40)))
    yield case(**named(A, sparse(g, (3, 0))), b=g.array((0, 2)))
    yield rejects(**named(A, sparse(g, (3, 2))), b=g.array((3, 2)))
    yield rejects(**named(A, ([[0, 2]], [1.0], [3, 2])), b=g.array((2, 2)))


@record("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse")
def _(g):
    names = "input_indices input_values input_shape"
    for dtype in g.dtypes():
        yield case(**named(names, sparse(g, (4, 3), dtype)), reduction_axes=[1])
    for axes in (0, [-1], [2, 0], [0, 1, 2], []):
        for keep_dims in (False, True):
            for density in (0, 0.3):
                parts = named(names, sparse(g, (3, 4, 2), density=density, shuffled=True))
                yield case(**parts, reduction_axes=np.int32(axes), keep_dims=keep_dims)
    yield rejects(**parts, reduction_axes=[3])


@record("SparseSoftmax")
def _(g):
    for dtype in g.dtypes():
        yield case(**named(SP, sparse(g, (3, 2, 4), dtype, shuffled=True)))
    yield case(**named(SP, ([[0, 0], [0, 1]], [1000.0, 999.0], [2, 2])))
    yield case(**named(SP, sparse(g, (3, 2), density=0)))
    yield rejects(**named(SP, sparse(g, (3,))))


@record("DenseCountSparseOutput", "SparseCountSparseOutput", "RaggedCountSparseOutput")
def _(g):
    def inputs(shape, dtype, low=0):
        if g.op.startswith("Sparse"):
            return named("indices values dense_shape", sparse(g, shape, dtype, 0.8, shuffled=True, low=low))
        if g.op.startswith("Ragged"):
            return {"splits": splits(shape[-1], 0, shape[-1] * 2), "values": g.array(shape[-1] * 3, dtype, low)}
        return {"values": g.array(shape, dtype, low)}

    for dtype in g.dtypes():
        for output in g.dtypes("output_type"):
            parts = inputs((3, 8), dtype)
            yield case(**parts, weights=g.array(parts["values"].shape, output), binary_output=False, maxlength=7)
    for shape in ((9,), (3, 8), (2, 0)):
        for options in ({}, {"minlength": 20}, {"maxlength": 4}, {"maxlength": 0}):
            for binary in (False, True):
                yield case(**inputs(shape, np.int64), weights=np.int64([]), binary_output=binary, **options)
    yield rejects(**inputs((3, 8), np.int32, -9), weights=np.int64([]), binary_output=False)
    yield rejects(**inputs((3, 8), np.int32), weights=np.int64([1]), binary_output=False)


gradient_departs(
    "SparseSoftmax",
    why="TensorFlow's gradient is wrong unless the indices are in row-major order",
    when=lambda call, index: call.inputs[0].tolist() != sorted(call.inputs[0].tolist()),
)

test_op = suite(__name__)
