"""The optimizers' apply ops. One rule serves up to four: dense or sparse, on reference or resource variables.

A rule takes the op's inputs under their names in its signature, with values in place of variables, and its attrs. It
returns the variables' new values, in the signature's order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op, op
from tensorlet.core.resources import Variable
from tensorlet.core.signatures import signature
from tensorlet.ops.array.gathering import checked_indices
from tensorlet.ops.array.scattering import rounds
from tensorlet.ops.checks import require_scalar
from tensorlet.ops.rules import like_input
from tensorlet.ops.state.variables import of_type

Values = tuple[Array, ...]
Rule = Callable[..., Values]


class UpdateInputs:
    """One node's inputs, sorted into variables, the gradient, its indices and the rule's other arguments."""

    def __init__(self, xp: Arrays, op_name: str, inputs: Sequence[Any], attrs: dict[str, bool | None]) -> None:
        facts = signature(op_name)
        assert facts is not None
        given = {arg.name: value for arg, value in zip(facts.inputs, inputs)}
        self.grad = given.pop("grad" if "grad" in given else "delta")
        self.indices = given.pop("indices", None)
        self.variables: list[Variable] = [
            of_type(given.pop(arg.name), dtypes.as_dtype(self.grad.dtype))
            for arg in facts.inputs
            if arg.is_ref or arg.type is dtypes.resource
        ]
        for name, value in given.items():
            require_scalar(value, name)
        self.arguments = {name: xp.widen(value) for name, value in given.items()}
        self.arguments.update((name, value) for name, value in attrs.items() if value is not None)
        self.output = self.variables[0] if facts.outputs else None

    def read(self, xp: Arrays) -> list[Array]:
        values = [xp.read(variable) for variable in self.variables]
        shape = values[0].shape
        for variable, value in zip(self.variables, values):
            if value.shape != shape:
                raise invalid(f"slot {variable.name} has shape {list(value.shape)}, but its variable {list(shape)}")
        if self.indices is not None:
            if self.indices.ndim != 1 or not shape:
                raise invalid(f"indices of shape {list(self.indices.shape)} cannot pick rows of shape {list(shape)}")
            shape = (*self.indices.shape, *shape[1:])
        if self.grad.shape != shape:
            raise invalid(f"the gradient must have shape {list(shape)}, got {list(self.grad.shape)}")
        return values


def _dense(
    rule: Rule, xp: Arrays, *inputs: Any, op_name: str,
    use_nesterov: bool | None = None, update_slots: bool | None = None, multiply_linear_by_lr: bool | None = None,
) -> Variable | None:  # fmt: skip
    attrs = {"use_nesterov": use_nesterov, "update_slots": update_slots, "by_lr": multiply_linear_by_lr}
    step = UpdateInputs(xp, op_name, inputs, attrs)

    def update() -> None:
        values = rule(xp, *map(xp.widen, step.read(xp)), grad=xp.widen(step.grad), **step.arguments)
        for variable, value in zip(step.variables, values, strict=True):
            xp.write(variable, xp.cast(value, step.grad.dtype))

    xp.exclusively(step.variables, update)
    return step.output


def _sparse(
    rule: Rule, context: Context, *inputs: Any, op_name: str,
    use_nesterov: bool | None = None, update_slots: bool | None = None, multiply_linear_by_lr: bool | None = None,
) -> Variable | None:  # fmt: skip
    """A row that is named twice takes two steps, one after the other."""
    attrs = {"use_nesterov": use_nesterov, "update_slots": update_slots, "by_lr": multiply_linear_by_lr}
    step = UpdateInputs(NUMPY, op_name, inputs, attrs)
    if rule is ftrl:
        _check_ftrl(NUMPY, **step.arguments)

    def stepped() -> tuple[np.ndarray, list[np.ndarray]]:
        """The rows that are named, and their new values in each variable."""
        tables, grad = step.read(NUMPY), NUMPY.widen(step.grad)
        named, groups = rounds(checked_indices(NUMPY, step.indices, len(tables[0])))
        parts = [table.take(named, 0) for table in tables]
        for group, places in groups:
            values = rule(NUMPY, *(NUMPY.widen(part[places]) for part in parts), grad=grad[group], **step.arguments)
            for part, value in zip(parts, values, strict=True):
                part[places] = value
        return named, parts

    def update() -> None:
        named, parts = stepped()
        for variable, part in zip(step.variables, parts):
            NUMPY.update(variable, partial(NUMPY.scatter, "set", indices=named, updates=part))

    NUMPY.exclusively(step.variables, update)
    return step.output


def optimizer(*names: str, sparse: bool = True, reference: bool = True) -> Callable[[Rule], Rule]:
    """Registers a rule as ResourceApply<name>, and as the sparse and reference forms where TensorFlow has them."""
    prefixes = ("Resource", "") if reference else ("Resource",)

    def register(rule: Rule) -> Rule:
        for form, declare, kernel in (("Apply", op, _dense), ("SparseApply", host_op, _sparse))[: 1 + sparse]:
            ops = [prefix + form + name for prefix in prefixes for name in names]
            declare(*ops, shape=like_input, ignores=["use_locking"])(partial(kernel, rule))
        return rule

    return register


def _require(xp: Arrays, ok: Array, message: str, value: Array) -> None:
    xp.check(ok, lambda: invalid(f"{message}, got {value}"))


def _require_penalties(xp: Arrays, **penalties: Array) -> None:
    for name, value in penalties.items():
        _require(xp, value >= 0, f"the {name} regularization strength must not be negative", value)


def _sign(xp: Arrays, x: Array) -> Array:
    return xp.where(x > 0, 1, xp.where(x < 0, -1, x))


def _shrink(xp: Arrays, x: Array, by: Array) -> Array:
    """Moves `x` towards zero, stopping there."""
    by = xp.maximum(by, 0)
    return x - xp.clip(x, -by, by)


@optimizer("GradientDescent", sparse=False)
def gradient_descent(xp: Arrays, var: Array, grad: Array, alpha: Array) -> Values:
    return (var - grad * alpha,)


@optimizer("ProximalGradientDescent")
def proximal_gradient_descent(xp: Arrays, var: Array, grad: Array, alpha: Array, l1: Array, l2: Array) -> Values:
    return (_shrink(xp, var - grad * alpha, alpha * l1) / (1 + l2 * alpha),)


@optimizer("Momentum")
def momentum_(
    xp: Arrays, var: Array, accum: Array, grad: Array, lr: Array, momentum: Array, use_nesterov: bool
) -> Values:
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if use_nesterov else accum * lr), accum


@optimizer("KerasMomentum", reference=False)
def keras_momentum(
    xp: Arrays, var: Array, accum: Array, grad: Array, lr: Array, momentum: Array, use_nesterov: bool
) -> Values:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@optimizer("Adam", sparse=False)
@optimizer("AdamWithAmsgrad", sparse=False, reference=False)
def adam(
    xp: Arrays, var: Array, m: Array, v: Array, peak: Array = None, *, grad: Array, beta1_power: Array,
    beta2_power: Array, lr: Array, beta1: Array, beta2: Array, epsilon: Array, use_nesterov: bool = False,
) -> Values:  # fmt: skip
    rate = lr * xp.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = m + (grad - m) * (1 - beta1), v + (grad * grad - v) * (1 - beta2)
    slots = (m, v) if peak is None else (m, v, xp.maximum(peak, v))
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - direction * rate / (xp.sqrt(slots[-1]) + epsilon), *slots


@optimizer("AdaMax", sparse=False)
def ada_max(
    xp: Arrays, var: Array, m: Array, v: Array, grad: Array, beta1_power: Array, lr: Array, beta1: Array, beta2: Array,
    epsilon: Array,
) -> Values:  # fmt: skip
    m, v = m + (grad - m) * (1 - beta1), xp.maximum(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@optimizer("Adagrad", "AdagradV2")
def adagrad(
    xp: Arrays, var: Array, accum: Array, grad: Array, lr: Array, update_slots: bool, epsilon: Array = 0
) -> Values:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (xp.sqrt(accum) + epsilon), accum


@optimizer("ProximalAdagrad")
def proximal_adagrad(xp: Arrays, var: Array, accum: Array, grad: Array, lr: Array, l1: Array, l2: Array) -> Values:
    _require(xp, lr > 0, "lr must be positive", lr)
    _require_penalties(xp, l1=l1, l2=l2)
    accum = accum + grad * grad
    return *proximal_gradient_descent(xp, var, grad, lr / xp.sqrt(accum), l1, l2), accum


@optimizer("AdagradDA")
def adagrad_dual_averaging(
    xp: Arrays, var: Array, total: Array, squares: Array, grad: Array, lr: Array, l1: Array, l2: Array,
    global_step: Array,
) -> Values:  # fmt: skip
    total, squares, steps = total + grad, squares + grad * grad, xp.cast(global_step, lr.dtype)
    return -lr * _shrink(xp, total, steps * l1) / (l2 * steps * lr + xp.sqrt(squares)), total, squares


@optimizer("Adadelta")
def adadelta(
    xp: Arrays, var: Array, accum: Array, moves: Array, grad: Array, lr: Array, rho: Array, epsilon: Array
) -> Values:
    accum = accum * rho + grad * grad * (1 - rho)
    move = xp.sqrt(moves + epsilon) / xp.sqrt(accum + epsilon) * grad
    return var - move * lr, accum, moves * rho + move * move * (1 - rho)


@optimizer("RMSProp")
def rms_prop(
    xp: Arrays, var: Array, ms: Array, mom: Array, grad: Array, lr: Array, rho: Array, momentum: Array, epsilon: Array
) -> Values:
    ms = ms + (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / xp.sqrt(ms + epsilon)
    return var - mom, ms, mom


@optimizer("CenteredRMSProp")
def centered_rms_prop(
    xp: Arrays, var: Array, mg: Array, ms: Array, mom: Array, grad: Array, lr: Array, rho: Array, momentum: Array,
    epsilon: Array,
) -> Values:  # fmt: skip
    mg, ms = mg + (grad - mg) * (1 - rho), ms + (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / xp.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


def _check_ftrl(xp: Arrays, lr: Array, lr_power: Array, by_lr: bool, **penalties: Array) -> None:
    """TensorFlow checks these in the sparse ops only."""
    _require(xp, lr >= 0 if by_lr else lr > 0, "lr must be positive", lr)
    _require(xp, lr_power <= 0, "lr_power must not be positive", lr_power)
    _require_penalties(xp, **penalties)


@optimizer("Ftrl", "FtrlV2")
def ftrl(
    xp: Arrays, var: Array, accum: Array, linear: Array, grad: Array, lr: Array, l1: Array, l2: Array, lr_power: Array,
    by_lr: bool, l2_shrinkage: Array = None,
) -> Values:  # fmt: skip
    """With `by_lr`, the linear slot is stored multiplied by the learning rate, which may then be zero."""
    pull = grad if l2_shrinkage is None else grad + 2 * l2_shrinkage * var
    grown = accum + grad * grad
    old, new = (xp.where(lr_power == -0.5, xp.sqrt(x), xp.pow(x, -lr_power)) for x in (accum, grown))
    if by_lr:
        linear, limit, curvature = linear + (pull * lr - (new - old) * var), l1 * lr, new + 2 * l2 * lr
    else:
        linear, limit, curvature = linear + (pull - (new - old) / lr * var), l1, new / lr + 2 * l2
    return xp.where(abs(linear) > limit, (limit * _sign(xp, linear) - linear) / curvature, 0), grown, linear


@optimizer("AddSign", sparse=False)
def add_sign(
    xp: Arrays, var: Array, m: Array, grad: Array, lr: Array, alpha: Array, sign_decay: Array, beta: Array
) -> Values:
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + sign_decay * _sign(xp, grad) * _sign(xp, m)) * grad, m


@optimizer("PowerSign", sparse=False)
def power_sign(
    xp: Arrays, var: Array, m: Array, grad: Array, lr: Array, logbase: Array, sign_decay: Array, beta: Array
) -> Values:
    m = m * beta + grad * (1 - beta)
    return var - lr * xp.exp(logbase * sign_decay * _sign(xp, grad) * _sign(xp, m)) * grad, m
