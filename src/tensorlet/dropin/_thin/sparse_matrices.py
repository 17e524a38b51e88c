"""What Keras uses of `sparse_csr_matrix_ops`: the product of sparse matrices."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.sparse import SparseTensor
from tensorlet.tf_functions import sparse


class CSRSparseMatrixToSparseTensor(NamedTuple):
    indices: Tensor
    values: Tensor
    dense_shape: Tensor


def sparse_tensor_to_csr_sparse_matrix(indices: Any, values: Any, dense_shape: Any, name: str | None = None) -> Tensor:
    return ops.SparseTensorToCSRSparseMatrix(
        *sparse.parts_of(sparse.reorder(SparseTensor(indices, values, dense_shape))), name=name
    )


def csr_sparse_matrix_to_sparse_tensor(sparse_matrix: Tensor, type: Any, name: str | None = None) -> Any:
    return CSRSparseMatrixToSparseTensor(*ops.CSRSparseMatrixToSparseTensor(sparse_matrix, type=type, name=name))


def sparse_matrix_sparse_mat_mul(a: Tensor, b: Tensor, type: Any, *, name: str | None = None) -> Tensor:
    return ops.SparseMatrixSparseMatMul(a, b, type=type, name=name)
