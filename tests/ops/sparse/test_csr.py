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
        made = [b, raw.SparseMatrixTranspose(input=a, conjugate=True, type=dtype)]
        found = [raw.SparseMatrixNNZ(sparse_matrix=a), raw.CSRSparseMatrixToDense(sparse_input=a, type=dtype)]
        found += raw.CSRSparseMatrixComponents(csr_sparse_matrix=a, index=len(shape) - 2, type=dtype)
        for turns in TURNS:
            made.append(raw.SparseMatrixSparseMatMul(a=a, b=b, type=dtype, **turns))
            found.append(raw.SparseMatrixMatMul(a=a, b=y, **turns, transpose_output=bool(turns), conjugate_output=True))
        found += [part for each in made for part in raw.CSRSparseMatrixToSparseTensor(sparse_matrix=each, type=dtype)]
        return [found, raw.CSRSparseMatrixToDense(sparse_input=a, type=tf.complex128)]

    for shape, dtype in [((5, 5), np.float32), ((2, 4, 4), np.float64), ((2, 3, 3), np.complex64)]:
        yield scenario(lambda shape=shape, dtype=dtype: steps(shape, dtype), fails=True)


test_op = suite(__name__)
