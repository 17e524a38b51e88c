"""Products of matrices and tensors, and norms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorlet.base import errors
from tensorlet.core import arithmetic
from tensorlet.core.conversion import as_tensor, as_tensors
from tensorlet.core.dispatch import dispatch
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import checked
from tensorlet.tf_functions.array.shaping import transpose
from tensorlet.tf_functions.math.numbers import abs, cast, conj, real
from tensorlet.tf_functions.math.reductions import reduce_max, reduce_sum
from tensorlet.tf_functions.operands import (
    DTypeLike,
    TensorLike,
    axes_of,
    extents,
    integers,
    is_composite,
    known,
    known_rank,
    positive_axis,
)


def _ragged_product(a: Any, b: Tensor, multiply: Callable[[Tensor, Tensor], Tensor]) -> Any:
    """Multiplies one ragged matrix, or a batch of them. The rows of a matrix must be equally long."""
    if a.shape.rank != b.shape.rank:
        raise ValueError(f"A ragged operand needs another of the same rank, not the shapes {a.shape} and {b.shape}.")
    rows = a if a.shape.rank == 2 else a.values
    if is_composite(rows):
        even = ops.Equal(ops.Size(rows.values, out_type=rows.row_splits.dtype), ops.Prod(rows.bounding_shape(), 0))
        rows = checked(rows.to_tensor(), even, "The rows of a ragged matrix must be equally long")
    if a.shape.rank == 2:
        return multiply(rows, b)
    return a.with_values(multiply(rows[:, None], ops.GatherV2(b, a.value_rowids(), 0))[:, 0])


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: DTypeLike = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices, or of batches of them, which broadcast."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("An operand can be transposed or adjoint, but not both.")
    if is_composite(a):
        if transpose_a or adjoint_a or is_composite(b) or a.shape.rank > 3:
            message = "tf.matmul takes a ragged tensor only with up to 3 axes, untransposed, and before a dense one"
            raise errors.UnimplementedError(None, None, message)
        options = {"transpose_b": transpose_b, "adjoint_b": adjoint_b, "output_type": output_type, "name": name}
        return _ragged_product(a, as_tensor(b, a.dtype), lambda left, right: matmul(left, right, **options))
    a, b = arithmetic.pair_of(a, b)
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    widened = output_type is not None and not (a.dtype == output_type and b.dtype == output_type)
    batched = widened or arithmetic.is_batch(a) | arithmetic.is_batch(b)
    if a.dtype.is_complex:  # MatMul transposes, and the batched ops take the adjoint
        a = conj(a) if (transpose_a if batched else adjoint_a) else a
        b = conj(b) if (transpose_b if batched else adjoint_b) else b
    if widened:
        return ops.BatchMatMulV3(a, b, Tout=output_type, adj_x=flip_a, adj_y=flip_b, name=name or "MatMul")
    if batched:
        return dispatch("BatchMatMulV2", (a, b), {"adj_x": flip_a, "adj_y": flip_b}, name or "MatMul")[0]
    return dispatch("MatMul", (a, b), {"transpose_a": flip_a, "transpose_b": flip_b}, name)[0]


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of a matrix and a vector, or of batches of them."""
    a, b = as_tensors(a, b)
    return ops.Squeeze(matmul(a, ops.ExpandDims(b, -1), transpose_a, adjoint_a=adjoint_a), squeeze_dims=[-1], name=name)


def tensordot(a: TensorLike, b: TensorLike, axes: TensorLike, name: str | None = None) -> Tensor:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""
    a, b = as_tensors(a, b)
    sizes_a, sizes_b = extents(a, "tensordot"), extents(b, "tensordot")
    axes = axes if isinstance(axes, list | tuple) else known(axes)
    if isinstance(axes, int):
        if not 0 <= axes <= len(sizes_a):
            raise ValueError(f"`axes` = {axes} must be between 0 and the rank of `a`, {len(sizes_a)}.")
        axes = list(range(-axes, 0)), list(range(axes))
    summed_a, summed_b = (
        [positive_axis(i, len(sizes)) for i in integers(part, "axes")]
        for part, sizes in zip(axes, (sizes_a, sizes_b), strict=True)
    )
    if len(summed_a) != len(summed_b):
        raise ValueError(f"`axes` must name as many axes of `a` as of `b`, not {axes}.")
    free_a = [i for i in range(len(sizes_a)) if i not in summed_a]
    free_b = [i for i in range(len(sizes_b)) if i not in summed_b]
    product = ops.MatMul(_as_matrix(a, sizes_a, free_a, summed_a), _as_matrix(b, sizes_b, summed_b, free_b))
    return ops.Reshape(product, [sizes_a[i] for i in free_a] + [sizes_b[i] for i in free_b], name=name or "Tensordot")


def _as_matrix(x: Tensor, sizes: list[Any], rows: list[int], columns: list[int]) -> Tensor:
    if rows + columns != sorted(rows + columns):
        x = ops.Transpose(x, rows + columns)
    return ops.Reshape(x, [math.prod(sizes[i] for i in axes) for axes in (rows, columns)])


def einsum(equation: str, *inputs: Any, **kwargs: Any) -> Tensor:
    """Sums products over the indices that `equation` leaves out of the result. Operands are joined from the left."""
    name = kwargs.pop("name", None)
    if kwargs.keys() - {"optimize"}:
        raise TypeError(f"einsum takes the keywords `name` and `optimize`, not {sorted(kwargs)}.")
    left, arrow, result = equation.replace(" ", "").replace("...", "*").partition("->")
    labels, operands = left.split(","), as_tensors(*inputs)
    if len(labels) != len(operands):
        raise ValueError(f"The equation {equation!r} has {len(labels)} operands, but {len(operands)} were given.")
    if not arrow:
        result = "*" * ("*" in left) + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    while len(operands) > 2:
        needed = "".join(labels[2:]) + result
        kept = "".join(c for c in dict.fromkeys(labels[0] + labels[1]) if c in needed)
        operands[:2] = [ops.Einsum(operands[:2], equation=f"{labels[0]},{labels[1]}->{kept}".replace("*", "..."))]
        labels[:2] = [kept]
    return ops.Einsum(operands, equation=f"{','.join(labels)}->{result}".replace("*", "..."), name=name)


def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    """The cross product of vectors of length 3."""
    return ops.Cross(a, b, name=name)


def norm(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None, name: str | None = None
) -> Tensor:
    """A vector norm over one axis or all, or a matrix norm over two."""
    x, axes = as_tensor(tensor), None if axis is None else integers(axis, "axis")
    matrix = axes is not None and len(axes) == 2
    if axes is not None and (len(axes) not in (1, 2) or len(set(axes)) != len(axes)):
        raise ValueError(f"`axis` must be None, an integer or two different integers, not {axis}.")
    if ord != "euclidean" and (ord not in ("fro", 1, 2, math.inf) if matrix else isinstance(ord, str) or ord <= 0):
        raise ValueError(f"There is no {'matrix' if matrix else 'vector'} norm of order {ord!r}.")
    if axes and matrix and ord == 2:
        rank = known_rank(x, "norm")
        axes = [positive_axis(i, rank) for i in axes]
        moved = ops.Transpose(x, [i for i in range(rank) if i not in axes] + axes)
        result = reduce_max(abs(ops.Svd(moved, compute_uv=False)[0]), -1)
        for i in sorted(axes):
            result = ops.ExpandDims(result, i)
    elif ord in ("euclidean", "fro", 2):
        squares = reduce_sum(x * conj(x), axes, True)
        is_zero = ops.Equal(squares, 0)  # there the gradient is zero, not NaN
        result = ops.SelectV2(
            is_zero, ops.ZerosLike(squares), ops.Sqrt(ops.SelectV2(is_zero, ops.OnesLike(squares), squares))
        )
    elif axes and matrix:
        summed, other = axes if ord == 1 else axes[::-1]
        result = reduce_max(reduce_sum(abs(x), summed, True), other, True)
    elif ord in (1, math.inf):
        result = (reduce_sum if ord == 1 else reduce_max)(abs(x), axes, True)
    else:
        result = reduce_sum(abs(x) ** ord, axes, True) ** (1 / ord)
    return ops.Identity(result, name=name) if keepdims else ops.Squeeze(result, squeeze_dims=axes, name=name)


def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensor divided by its `norm`, and that norm."""
    x = as_tensor(tensor)
    length = cast(norm(x, ord, axis, True), x.dtype)
    return ops.RealDiv(x, length, name=name), length


def l2_normalize(
    x: TensorLike, axis: Any = None, epsilon: TensorLike = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """Divides by the L2 norm over `axis`, or by the root of `epsilon` if that is greater."""
    x = as_tensor(x)
    squares = real(x * conj(x)) if x.dtype.is_complex else ops.Square(x)
    scale = ops.Rsqrt(ops.Maximum(reduce_sum(squares, axis if dim is None else dim, True), epsilon))
    return ops.Mul(x, cast(scale, x.dtype), name=name)


def matrix_transpose(a: TensorLike, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """Swaps the last two axes."""
    a = as_tensor(a)
    rank = a.shape.rank
    if rank is None:
        axes = axes_of(a, None)
        return transpose(a, ops.ConcatV2([axes[:-2], axes[-1:], axes[-2:-1]], 0), conjugate, name)
    if rank < 2:
        raise ValueError(f"`a` must be a matrix or a batch of them, but has the shape {a.shape}.")
    return transpose(a, [*range(rank - 2), rank - 1, rank - 2], conjugate, name)


def adjoint(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The conjugate transpose of the last two axes."""
    return matrix_transpose(matrix, name, True)
