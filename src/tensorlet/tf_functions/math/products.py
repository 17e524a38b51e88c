"""Products of matrices and tensors, and norms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorlet.core import arithmetic, dtypes
from tensorlet.core.conversion import as_indices, as_tensor, as_tensors
from tensorlet.core.dispatch import dispatch
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.composite import RaggedTensorSpec
from tensorlet.objects.ragged import RaggedTensor, as_rows, ensure, equal_vectors, is_ragged, ragged_or_dense
from tensorlet.objects.tracing.mapping import map_fn
from tensorlet.objects.values import checked
from tensorlet.tf_functions.array.shaping import transpose
from tensorlet.tf_functions.math.numbers import abs, cast, conj, real
from tensorlet.tf_functions.math.reductions import reduce_max, reduce_sum
from tensorlet.tf_functions.operands import (
    DTypeLike,
    MatrixLike,
    TensorLike,
    axes_of,
    axis_of,
    integers,
    joined,
    known,
    or_method,
    positive_axis,
    product,
    rank_of,
    sizes_of,
    swapped_with_last,
)


def _even(x: Any) -> Tensor:
    """A matrix, whose rows must be equally long, as a dense one."""
    if not is_ragged(x):
        return x
    even = ops.Equal(ops.Size(x.values, out_type=x.row_splits.dtype), ops.Prod(x.bounding_shape(), 0))
    return checked(x.to_tensor(), even, "The rows of a ragged matrix must be equally long")


def _ragged_product(a: Any, b: Any, multiply: Callable[..., Tensor], flipped: bool, dtype: Any) -> Any:
    """Multiplies ragged matrices, or batches of them. `flipped` says whether `multiply` transposes `a`."""
    rank = a.shape.rank or b.shape.rank
    if a.dtype is not b.dtype or (rank or 0) < 2 or b.shape.rank not in (rank, None):
        raise ValueError(f"A ragged operand needs another of the same dtype and rank, not {a!r} and {b!r}.")
    if rank == 2:
        return multiply(_even(a), _even(b))
    if rank > 3:
        a, b = as_rows(a), as_rows(b)
        splits = ensure(a.row_splits, equal_vectors(a.row_splits, b.row_splits), "The operands' batches differ")
        return RaggedTensor(_ragged_product(a.values, b.values, multiply, flipped, dtype), splits)
    if not (is_ragged(a) or is_ragged(b)):
        return multiply(a, b)
    if is_ragged(a) and a.ragged_rank == 1 and not (flipped or is_ragged(b)):
        return a.with_values(multiply(a.values[:, None], ops.GatherV2(b, a.value_rowids(), 0))[:, 0])
    spec = RaggedTensorSpec([None, None], dtype or a.dtype)
    return map_fn(lambda pair: as_rows(multiply(*map(_even, pair))), (a, b), fn_output_signature=spec)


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
    if type(a) is not Tensor or type(b) is not Tensor:
        flags = transpose_a, transpose_b, adjoint_a, adjoint_b
        if is_ragged(a) or is_ragged(b):
            return _ragged_product(
                ragged_or_dense(a),
                ragged_or_dense(b),
                lambda left, right: matmul(left, right, *flags, output_type=output_type),
                transpose_a or adjoint_a,
                output_type,
            )
        if isinstance(a, MatrixLike):
            if transpose_a or transpose_b:
                raise ValueError("A linear operator can be adjoint, but not transposed.")
            return a.matmul(b, adjoint=adjoint_a, adjoint_arg=adjoint_b)
        if isinstance(b, MatrixLike):
            if transpose_a or transpose_b:
                raise ValueError("A linear operator can be adjoint, but not transposed.")
            product = b.matmul(a, adjoint=not adjoint_b, adjoint_arg=not adjoint_a)
            return ops.ConjugateTranspose(product, swapped_with_last(product, axis_of(product, -2)))
    a, b = arithmetic.pair_of(a, b)
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    widened = output_type is not None and not (a.dtype == output_type and b.dtype == output_type)
    batched = widened or arithmetic.is_batch(a) | arithmetic.is_batch(b)
    if a.dtype.is_complex:  # MatMul transposes, and the batched ops take the adjoint
        a = conj(a) if (transpose_a if batched else adjoint_a) else a
        b = conj(b) if (transpose_b if batched else adjoint_b) else b
    if not batched and a.dtype is not b.dtype and {a.dtype, b.dtype} == {dtypes.float32, dtypes.bfloat16}:
        return ops.SparseMatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=name)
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
    if isinstance(a, MatrixLike) and not transpose_a:
        return a.matvec(b, adjoint=adjoint_a)
    a, b = as_tensors(a, b)
    return ops.Squeeze(matmul(a, ops.ExpandDims(b, -1), transpose_a, adjoint_a=adjoint_a), squeeze_dims=[-1], name=name)


def tensordot(a: TensorLike, b: TensorLike, axes: TensorLike, name: str | None = None) -> Tensor:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""
    a, b = as_tensors(a, b)
    summed_a, summed_b = _summed_axes(a, axes)
    (left, kept_a), (right, kept_b) = _as_matrix(a, summed_a, True), _as_matrix(b, summed_b, False)
    return ops.Reshape(ops.MatMul(left, right), joined(kept_a, kept_b), name=name or "Tensordot")


def _summed_axes(a: Tensor, axes: TensorLike) -> list[Any]:
    """Those of each operand: a list, or a vector that the graph computes."""
    axes = axes if isinstance(axes, list | tuple) else known(axes)
    if isinstance(axes, int):
        if not 0 <= axes <= (axes if a.shape.rank is None else a.shape.rank):
            raise ValueError(f"`axes` = {axes} must be between 0 and the rank of `a`, whose shape is {a.shape}.")
        return [list(range(-axes, 0)), list(range(axes))]
    if not isinstance(axes, Tensor) and len(axes) != 2:
        raise ValueError(f"`axes` must be an int, or have an item for each operand, not {axes}.")
    pair = [known(ops.Reshape(as_indices(axes[i]), [-1])) for i in (0, 1)]
    if all(isinstance(part, list) for part in pair) and len(pair[0]) != len(pair[1]):
        raise ValueError(f"`axes` must name as many axes of `a` as of `b`, not {axes}.")
    return pair


def _as_matrix(x: Tensor, summed: Any, last: bool) -> tuple[Tensor, Any]:
    """`x` as a matrix, with the `summed` axes as its last axis or its first, and the sizes of the others."""
    if x.shape.rank is None or isinstance(summed, Tensor):
        summed = cast(as_indices(summed), dtypes.int32) % rank_of(x)
        free = ops.ListDiff(ops.Range(0, rank_of(x), 1), summed)[0]
        sizes = [ops.GatherV2(ops.Shape(x), part, 0) for part in (free, summed)]
    else:
        summed = [positive_axis(i, x.shape.rank) for i in summed]
        free, all_sizes = [i for i in range(x.shape.rank) if i not in summed], sizes_of(x)
        sizes = [[all_sizes[i] for i in part] for part in (free, summed)]
    step = 1 if last else -1
    order = joined(*[free, summed][::step])
    if isinstance(order, Tensor) or order != sorted(order):
        x = ops.Transpose(x, order)
    return ops.Reshape(x, [*map(product, sizes[::step])]), sizes[0]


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
        last = ops.OneHot([axis_of(x, i) for i in axes], rank_of(x), 1, 0)
        order = ops.TopKV2(-ops.Sum(last, 0), rank_of(x)).indices
        largest = reduce_max(abs(ops.Svd(ops.Transpose(x, order), compute_uv=False)[0]), -1)
        result = ops.Reshape(largest, ops.Shape(reduce_sum(x, axes, True)))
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


@or_method("adjoint")
def adjoint(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The conjugate transpose of the last two axes."""
    return matrix_transpose(matrix, name, True)
