"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core.arrays import FLOAT32, Array, Arrays, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import conj, converted, element_count, extent_at, reshaped, shape_vector, unbroadcast
from tensorlet.ops.math.elementwise import conjugate
from tensorlet.ops.nn.activations import FUSED_ACTIVATIONS, bias_add, fused_activation
from tensorlet.ops.rules import UNKNOWN, broadcast_partial, dims

_FUSIONS = [
    ("BiasAdd", *addend, *activation)
    for addend in ((), ("Add",))
    for activation in ((), ("LeakyRelu",), *zip(FUSED_ACTIVATIONS))
]


def _product_extents(a: Sequence[int | None], b: Sequence[int | None], flip_a: bool, flip_b: bool) -> list[int | None]:
    (rows, inner), (depth, columns) = a[::-1] if flip_a else a, b[::-1] if flip_b else b
    if None not in (inner, depth) and inner != depth:
        raise invalid(f"Matrix size-incompatible: {[rows, inner]} times {[depth, columns]}")
    return [rows, columns]


def matmul_shape(c: ShapeContext) -> TensorShape:
    a, b = dims(c.shapes[0], 2), dims(c.shapes[1], 2)
    return TensorShape(_product_extents(a, b, c.attrs["transpose_a"], c.attrs["transpose_b"]))


@op("MatMul", shape=matmul_shape, ignores=["grad_a", "grad_b"])
def matmul(xp: Arrays, a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    if a.ndim != 2 or b.ndim != 2:
        raise invalid(f"both operands must be matrices, got shapes {list(a.shape)} and {list(b.shape)}")
    return xp.dot(xp.transpose(a, (1, 0)) if transpose_a else a, xp.transpose(b, (1, 0)) if transpose_b else b)


@op("SparseMatMul", shape=matmul_shape, ignores=["a_is_sparse", "b_is_sparse"])
def sparse_matmul(xp: Arrays, a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    return matmul(xp, xp.cast(a, FLOAT32), xp.cast(b, FLOAT32), transpose_a=transpose_a, transpose_b=transpose_b)


def _product_gradients(
    op: Applied, g: Tensor, a: Tensor, b: Tensor, flip_a: bool, flip_b: bool, product: Callable[..., Tensor]
) -> list[Any]:
    """`product(left, right, flip_left, flip_right)` multiplies matrices, or their adjoints."""
    for_a = (b, g, flip_b, True) if flip_a else (g, b, False, not flip_b)
    for_b = (g, a, True, flip_a) if flip_b else (a, g, not flip_a, False)
    return [product(*operands) if need else None for operands, need in zip((for_a, for_b), op.needs)]


def _plain_product(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) -> Tensor:
    return ops.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b)


@gradient("MatMul", "SparseMatMul")
def _matmul_gradient(op: Applied, g: Tensor) -> Gradients:
    a, b = (conj(converted(x, g.dtype)) for x in op.inputs)
    results = _product_gradients(op, g, a, b, op.attrs["transpose_a"], op.attrs["transpose_b"], _plain_product)
    return [None if result is None else converted(result, x.dtype) for result, x in zip(results, op.inputs)]


@op("_FusedMatMul", shape=matmul_shape, ignores=["epsilon"], limits={"fused_ops": _FUSIONS})
def fused_matmul(
    xp: Arrays,
    a: Array,
    b: Array,
    args: list[Array],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: Sequence[str],
    leakyrelu_alpha: float,
) -> Array:
    if len(args) != 1 + ("Add" in fused_ops):
        raise invalid(f"fused_ops {list(fused_ops)} cannot take {len(args)} extra argument(s)")
    result = matmul(xp, xp.widen(a), xp.widen(b), transpose_a=transpose_a, transpose_b=transpose_b)
    result = bias_add(xp, result, xp.reshape(xp.widen(args[0]), (args[0].size,)))
    for name in fused_ops[1:]:
        result = result + xp.widen(args[1]) if name == "Add" else fused_activation(xp, name, result, leakyrelu_alpha)
    return result


def _batch_matmul_shape(c: ShapeContext) -> TensorShape:
    a, b = (shape.with_rank_at_least(2) for shape in c.shapes)
    if a.rank is None or b.rank is None:
        return UNKNOWN
    batch = a[:-2].merge_with(b[:-2]) if c.op == "BatchMatMul" else broadcast_partial(a[:-2], b[:-2])
    return batch.concatenate(_product_extents(list(a[-2:]), list(b[-2:]), c.attrs["adj_x"], c.attrs["adj_y"]))


@op("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", shape=_batch_matmul_shape, ignores=["grad_x", "grad_y"])
def batch_matmul(
    xp: Arrays, a: Array, b: Array, *, adj_x: bool, adj_y: bool, op_name: str, Tout: DType | None = None
) -> Array:
    if a.ndim < 2 or b.ndim < 2:
        raise invalid(f"both operands must have at least 2 dimensions, got shapes {list(a.shape)} and {list(b.shape)}")
    if op_name == "BatchMatMul" and a.shape[:-2] != b.shape[:-2]:
        raise invalid(f"both operands must have the same batch dimensions, got {list(a.shape)} and {list(b.shape)}")
    if Tout is not None:
        a, b = xp.cast(a, Tout.storage), xp.cast(b, Tout.storage)
    a, b = (conjugate(xp, xp.moveaxis(x, -1, -2)) if adjoint else x for x, adjoint in ((a, adj_x), (b, adj_y)))
    if b.ndim == 2 and a.ndim > 2:  # one tall product is faster than many short ones
        tall = xp.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return xp.reshape(xp.dot(tall, b), (*a.shape[:-1], b.shape[1]))
    return xp.dot(a, b)


def batch_product(a: Tensor, b: Tensor, adjoint_a: bool = False, adjoint_b: bool = False) -> Tensor:
    return ops.BatchMatMulV2(a, b, adj_x=adjoint_a, adj_y=adjoint_b)


def _summed_product(a: Tensor, b: Tensor) -> Tensor:
    """The sum over the batch of `adjoint(a) @ b`, as one product."""
    a, b = (reshaped(x, [element_count(shape_vector(x)[:-1]), extent_at(x, -1)]) for x in (a, b))
    return ops.MatMul(conj(a), b, transpose_a=True)


@gradient("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batch_matmul_gradient(op: Applied, g: Tensor) -> Gradients:
    a, b = (converted(x, g.dtype) for x in op.inputs)
    flip_a, flip_b = op.attrs["adj_x"], op.attrs["adj_y"]
    if b.shape.rank == 2 and not flip_a:  # a dense layer
        for_a = batch_product(g, b, False, not flip_b) if op.needs[0] else None
        results = [for_a, _summed_product(*((g, a) if flip_b else (a, g))) if op.needs[1] else None]
    else:
        results = _product_gradients(op, g, a, b, flip_a, flip_b, batch_product)
        results = [None if result is None else unbroadcast(result, x) for result, x in zip(results, op.inputs)]
    return [None if result is None else converted(result, x.dtype) for result, x in zip(results, op.inputs)]
