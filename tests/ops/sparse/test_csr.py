import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import record, scenario

raw = tf.raw_ops
TURNS = [{}, {"transpose_a": True, "adjoint_b": True}, {"adjoint_a": True, "transpose_b": True}]


@record(
    "SparseTensorToCSRSparseMatrix", "DenseToCSRSparseMatrix", "CSRSparseMatrixToSparseTensor",
    "CSRSparseMatrixToDense", "CSRSparseMatrixComponents", "SparseMatrixNNZ", "SparseMatrixTranspose",
    "SparseMatrixMatMul", "SparseMatrixSparseMatMul",
)  # fmt: skip
def _(g):
    def steps(shape, dtype):
        x, y = (g.array(shape, dtype) * (g.rng.random(shape) < 0.4) for _ in "xy")
        a = raw.DenseToCSRSparseMatrix(dense_input=x, indices=np.argwhere(x))
        b = raw.SparseTensorToCSRSparseMatrix(indices=np.argwhere(y), values=y[y != 0], dense_shape=shape)
        made = [b, tf.math.conj(a), raw.SparseMatrixTranspose(input=a, conjugate=True, type=dtype)]
        found = [raw.SparseMatrixNNZ(sparse_matrix=a), raw.CSRSparseMatrixToDense(sparse_input=a, type=dtype)]
        found += raw.CSRSparseMatrixComponents(csr_sparse_matrix=a, index=len(shape) - 2, type=dtype)
        for turns in TURNS:
            made.append(raw.SparseMatrixSparseMatMul(a=a, b=b, type=dtype, **turns))
            found.append(raw.SparseMatrixMatMul(a=a, b=y, **turns, transpose_output=bool(turns), conjugate_output=True))
        found += [part for each in made for part in raw.CSRSparseMatrixToSparseTensor(sparse_matrix=each, type=dtype)]
        return [found, raw.CSRSparseMatrixToDense(sparse_input=a, type=tf.complex128)]

    for shape, dtype in [((5, 5), np.float32), ((2, 4, 4), np.float64), ((2, 3, 3), np.complex64)]:
        yield scenario(lambda shape=shape, dtype=dtype: steps(shape, dtype), fails=True)


def positive_definite(g, shape, dtype):
    x = g.array(shape, dtype) * (g.rng.random(shape) < 0.2)
    x = (x @ x.conj().mT + np.eye(shape[-1])).astype(dtype)
    return x, raw.DenseToCSRSparseMatrix(dense_input=x, indices=np.argwhere(x))


@record("SparseMatrixSparseCholesky")
def _(g):
    def steps(shape, dtype):
        x, matrix = positive_definite(g, shape, dtype)
        order = np.argsort(g.rng.random(shape[:-1])).astype(np.int32)
        negative = raw.DenseToCSRSparseMatrix(dense_input=-x, indices=np.argwhere(x))
        found = [raw.SparseMatrixSparseCholesky(input=a, permutation=order, type=dtype) for a in (matrix, negative)]
        return [list(raw.CSRSparseMatrixToSparseTensor(sparse_matrix=factor, type=dtype)) for factor in found]

    for shape, dtype in [((9, 9), np.float32), ((2, 6, 6), np.float64), ((7, 7), np.complex128)]:
        yield scenario(lambda shape=shape, dtype=dtype: steps(shape, dtype), fails=True)


@record("SparseMatrixOrderingAMD")
def _(g):
    def steps():
        """The factor of an arrow is full, unless its first row goes near the end."""
        arrow = np.eye(8, dtype=np.float32) * 9
        arrow[0, 1:] = arrow[1:, 0] = 1
        matrix = raw.DenseToCSRSparseMatrix(dense_input=np.stack([arrow] * 2), indices=np.argwhere([arrow] * 2))
        order = raw.SparseMatrixOrderingAMD(input=matrix)
        factor = raw.SparseMatrixSparseCholesky(input=matrix, permutation=order, type=tf.float32)
        return [[tf.sort(order), raw.SparseMatrixNNZ(sparse_matrix=factor)]]

    yield scenario(steps)


test_op = suite(__name__)
