"""Solving a system by nothing but products with its matrix."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.tracing.control_flow import while_loop
from tensorlet.tf_functions.math.numbers import conj, real
from tensorlet.tf_functions.math.products import norm
from tensorlet.tf_functions.operands import (
    TensorLike,
)
from tensorlet.tf_functions.operators.base import (
    LinearOperator,
)


class CGState(NamedTuple):
    """The number of steps, the solution, the residual, the direction, and the residual's preconditioned square."""

    i: Tensor
    x: Tensor
    r: Tensor
    p: Tensor
    gamma: Tensor


def conjugate_gradient(
    operator: LinearOperator,
    rhs: TensorLike,
    preconditioner: Any = None,
    x: Any = None,
    tol: TensorLike = 1e-5,
    max_iter: TensorLike = 20,
    name: str = "conjugate_gradient",
) -> CGState:
    """Solves for vectors, starting from `x`, until each residual is at most `tol` times as long as `rhs`."""
    if not (operator.is_self_adjoint and operator.is_positive_definite):
        raise ValueError("The operator must be self-adjoint and positive definite.")
    eased = ops.Identity if preconditioner is None else preconditioner.matvec
    rhs = as_tensor(rhs, operator.dtype)
    zeros = ops.ZerosLike(eased(operator.matvec(rhs)))
    start, enough = zeros if x is None else zeros + x, tol * real(norm(rhs, axis=-1))

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return ops.Sum(conj(a) * b, -1)

    def unfinished(now: CGState) -> Tensor:
        return (now.i < max_iter) & ops.Any(ops.Reshape(real(norm(now.r, axis=-1)) > enough, [-1]), 0)

    def step(now: CGState) -> list[CGState]:
        moved = operator.matvec(now.p)
        length = ops.DivNoNan(now.gamma, dot(now.p, moved))[..., None]
        residual = now.r - length * moved
        gamma = dot(residual, descent := eased(residual))
        direction = descent + ops.DivNoNan(gamma, now.gamma)[..., None] * now.p
        return [CGState(now.i + 1, now.x + length * now.p, residual, direction, gamma)]

    residual = rhs - operator.matvec(start)
    first = CGState(as_tensor(0), start, residual, eased(residual), dot(residual, eased(residual)))
    return while_loop(unfinished, step, [first], name=name)[0]
