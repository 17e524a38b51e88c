"""What Keras uses of `sparse_csr_matrix_ops`: the product of sparse matrices. A CSR matrix is a sorted SparseTensor."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.values import checked
from tensorlet.tf_functions import sparse


class CSRSparseMatrixToSparseTensor(NamedTuple):
    indices: Tensor
    values: Tensor
    dense_shape: Tensor


def sparse_tensor_to_csr_sparse_matrix(indices: Any, values: Any, dense_shape: Any, name: str | None = None) -> Any:
    return sparse.reorder(SparseTensor(indices, values, dense_shape), name)


def csr_sparse_matrix_to_sparse_tensor(sparse_matrix: SparseTensor, type: Any, name: str | None = None) -> Any:
    return CSRSparseMatrixToSparseTensor(*sparse.parts_of(sparse_matrix))


def sparse_matrix_sparse_mat_mul(a: SparseTensor, b: SparseTensor, type: Any, *, name: str | None = None) -> Any:
    """Pairs each value of `a` with the row of `b` that its column names, and sums the products by place."""
    inner, batches = a.dense_shape[-1], [ops.Prod(x.dense_shape[:-2], 0) for x in (a, b)]
    fits = ops.Equal(inner, b.dense_shape[-2]) & ops.Equal(*batches) & (len(a.shape) == len(b.shape) <= 3)
    inner = checked(inner, fits, "Cannot multiply sparse matrices of the shapes", a.dense_shape, b.dense_shape)
    wanted, rows = (
        (ops.Sum(x.indices[:, :-2], 1) * inner + x.indices[:, axis])[None] for x, axis in ((a, -1), (b, -2))
    )
    starts, ends = (bound(rows, wanted, out_type=dtypes.int64)[0] for bound in (ops.LowerBound, ops.UpperBound))
    splits, of_b = ops.RaggedRange(starts, ends, 1)
    of_a = RaggedTensor.from_row_splits(of_b, splits, validate=False).value_rowids()
    places = ops.ConcatV2([ops.GatherV2(a.indices[:, :-1], of_a, 0), ops.GatherV2(b.indices[:, -1:], of_b, 0)], 1)
    indices, groups = ops.UniqueV2(places, [0])
    products = ops.GatherV2(a.values, of_a, 0) * ops.GatherV2(b.values, of_b, 0)
    sums = ops.UnsortedSegmentSum(products, groups, ops.Shape(indices)[0])
    return sparse.reorder(SparseTensor(indices, sums, ops.ConcatV2([a.dense_shape[:-1], b.dense_shape[-1:]], 0)), name)
