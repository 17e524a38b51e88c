"""Activations and their gradient kernels, biases, softmax and the losses built on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tensorlet.base import errors
from tensorlet.core.arrays import Array, Arrays, broadcast_shapes, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import masked, relay, shape_vector, unbroadcast
from tensorlet.ops.math.elementwise import merged, same_shapes
from tensorlet.ops.rules import broadcasting, dims, like_input, scalar

_SELU_SCALE = 1.0507009873554805
_SELU_LIMIT = 1.7580993408473768
"""How far below zero SELU reaches: its scale times its alpha."""

ACTIVATIONS: dict[str, Callable[[Arrays, Array], Array]] = {
    "Elu": lambda xp, x: xp.where(x < 0, xp.exp(x) - 1, x),
    "Relu": lambda xp, x: xp.maximum(x, 0),
    "Relu6": lambda xp, x: xp.clip(x, 0, 6),
    "Selu": lambda xp, x: xp.where(x < 0, (xp.exp(x) - 1) * _SELU_LIMIT, x * _SELU_SCALE),
    "Softplus": lambda xp, x: xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x))),
    "Softsign": lambda xp, x: x / (abs(x) + 1),
}

FUSED_ACTIVATIONS: dict[str, Callable[[Arrays, Array], Array]] = ACTIVATIONS | {
    "GeluApproximate": lambda xp, x: x * 0.5 * (xp.tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1),
    "GeluExact": lambda xp, x: x * 0.5 * (xp.erf(x * math.sqrt(0.5)) + 1),
    "Sigmoid": lambda xp, x: xp.sigmoid(x),
    "Tanh": lambda xp, x: xp.tanh(x),
}
"""What a `fused_ops` attr may name, besides LeakyRelu."""

BACKPROP: dict[str, Callable[[Arrays, Array, Array], Array]] = {
    "EluGrad": lambda xp, g, y: xp.where(y < 0, (y + 1) * g, g),
    "Relu6Grad": lambda xp, g, x: g * xp.cast((x > 0) & (x < 6), g.dtype),
    "ReluGrad": lambda xp, g, x: g * xp.cast(x > 0, g.dtype),
    "SeluGrad": lambda xp, g, y: g * xp.where(y >= 0, _SELU_SCALE, y + _SELU_LIMIT),
    "SoftplusGrad": lambda xp, g, x: g * xp.sigmoid(x),
    "SoftsignGrad": lambda xp, g, x: g / ((abs(x) + 1) * (abs(x) + 1)),
}
"""From the output's gradient, and the input `x` or the output `y`."""


def _widened(formula: Callable[..., Array], xp: Arrays, *operands: Array) -> Array:
    same_shapes(*operands)
    return formula(xp, *map(xp.widen, operands))


_TABLE: dict[str, Callable[..., Array]] = {**ACTIVATIONS, **BACKPROP}
for _name, _formula in _TABLE.items():
    op(_name, shape=merged)(partial(_widened, _formula))


@op("LeakyRelu", shape=like_input)
def leaky_relu(xp: Arrays, x: Array, *, alpha: float) -> Array:
    x = xp.widen(x)
    return xp.where(x > 0, x, x * alpha)


@op("LeakyReluGrad", shape=merged)
def leaky_relu_grad(xp: Arrays, gradients: Array, x: Array, *, alpha: float) -> Array:
    same_shapes(gradients, x)
    gradients = xp.widen(gradients)
    return xp.where(xp.widen(x) > 0, gradients, gradients * alpha)


_CURVATURES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "Elu": lambda g, dy, y: masked(y < 0, g * dy),
    "LeakyRelu": lambda g, dy, x: ops.ZerosLike(x),
    "Relu": lambda g, dy, x: ops.ZerosLike(x),
    "Relu6": lambda g, dy, x: ops.ZerosLike(x),
    "Selu": lambda g, dy, y: masked(y < 0, g * dy),
    "Softplus": lambda g, dy, x: g * dy * ops.Sigmoid(x) * ops.Sigmoid(-x),
    "Softsign": lambda g, dy, x: g * dy * ops.Sign(x) * -2 / (abs(x) + 1) ** 3,
}
"""The gradient of each activation's backward kernel for its second operand. It is linear in the first, `dy`."""


gradient("Relu", "Relu6")(lambda op, g: relay(op, op.type + "Grad", g, op.outputs[0]))
gradient("LeakyRelu", "Softplus", "Softsign")(lambda op, g: relay(op, op.type + "Grad", g, op.inputs[0]))


@gradient("Elu", "Selu")
def _exponential_unit_gradient(op: Applied, g: Tensor) -> Gradients:
    """From the input: the output, which the backward kernels take, has lost the slope far below zero and just below."""
    x = op.inputs[0]
    slope = ops.Exp(ops.Minimum(x, 0))
    return g * (slope if op.type == "Elu" else ops.SelectV2(x >= 0, _SELU_SCALE, slope * _SELU_LIMIT))


@gradient(*(name + "Grad" for name in _CURVATURES))
def _backward_kernel_gradient(op: Applied, g: Tensor) -> Gradients:
    dy, at = op.inputs
    return relay(op, op.type, g, at), _CURVATURES[op.type.removesuffix("Grad")](g, dy, at) if op.needs[1] else None


def fused_activation(xp: Arrays, name: str, x: Array, leakyrelu_alpha: float) -> Array:
    """Applies the activation that a `fused_ops` attr names. Half and bfloat16 come back as float32."""
    if name == "LeakyRelu":
        return leaky_relu(xp, x, alpha=leakyrelu_alpha)
    if name not in FUSED_ACTIVATIONS:
        raise errors.UnimplementedError(None, None, f"Tensorlet does not implement the fused activation {name!r}")
    return FUSED_ACTIVATIONS[name](xp, xp.widen(x))


def _channel_axis(x: Array, data_format: str) -> int:
    if x.ndim < 2:
        raise invalid(f"Input tensor must be at least 2D, got shape {list(x.shape)}")
    return 1 if data_format == "NCHW" else x.ndim - 1


def _bias_add_shape(c: ShapeContext) -> TensorShape:
    if c.shapes[0].rank is None:
        return c.shapes[0]
    extents = c.shapes[0].with_rank_at_least(2).as_list()
    axis = 1 if c.attrs.get("data_format") == "NCHW" else -1
    extents[axis] = c.shapes[1].merge_with([extents[axis]])[0]
    return TensorShape(extents)


@op("BiasAdd", "BiasAddV1", shape=_bias_add_shape)
def bias_add(xp: Arrays, x: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    axis = _channel_axis(x, data_format)
    if bias.shape != (x.shape[axis],):
        raise invalid(f"Must provide a bias for each channel of shape {list(x.shape)}, got shape {list(bias.shape)}")
    return x + (bias if axis == x.ndim - 1 else xp.reshape(bias, (*bias.shape, *[1] * (x.ndim - 2))))


def _bias_add_grad_shape(c: ShapeContext) -> TensorShape:
    return TensorShape([c.shapes[0].with_rank_at_least(2)[1 if c.attrs["data_format"] == "NCHW" else -1]])


@op("BiasAddGrad", shape=_bias_add_grad_shape)
def bias_add_grad(xp: Arrays, gradients: Array, *, data_format: str) -> Array:
    channels = _channel_axis(gradients, data_format)
    return xp.reduce("sum", gradients, [axis for axis in range(gradients.ndim) if axis != channels])


@gradient("BiasAdd", "BiasAddV1")
def _bias_add_gradient(op: Applied, g: Tensor) -> Gradients:
    return g, relay(op, "BiasAddGrad", g) if op.needs[1] else None


gradient("BiasAddGrad")(lambda op, g: relay(op, "BiasAdd", ops.ZerosLike(op.inputs[0]), g))


@op("L2Loss", shape=scalar)
def l2_loss(xp: Arrays, x: Array) -> Array:
    x = xp.widen(x)
    return xp.reduce("sum", x * x) * 0.5


gradient("L2Loss")(lambda op, g: op.inputs[0] * g)


def _softmax_terms(xp: Arrays, logits: Array) -> tuple[Array, Array, Array]:
    """The logits less their row's largest, the exponentials of those, and each row's sum of exponentials."""
    if logits.ndim == 0:
        raise invalid("logits must have at least 1 dimension, got a scalar")
    logits = xp.widen(logits)
    shifted = logits - xp.reduce("max", logits, [-1], keepdims=True)
    weights = xp.exp(shifted)
    return shifted, weights, xp.reduce("sum", weights, [-1], keepdims=True)


@op("Softmax", shape=like_input)
def softmax(xp: Arrays, logits: Array) -> Array:
    _, weights, total = _softmax_terms(xp, logits)
    return weights * (1 / total)


@op("LogSoftmax", shape=like_input)
def log_softmax(xp: Arrays, logits: Array) -> Array:
    shifted, _, total = _softmax_terms(xp, logits)
    return shifted - xp.log(total)


def _through_softmax(g: Tensor, y: Tensor) -> Tensor:
    return (g - ops.Sum(g * y, -1, keep_dims=True)) * y


gradient("Softmax")(lambda op, g: _through_softmax(g, op.outputs[0]))
gradient("LogSoftmax")(lambda op, g: g - ops.Sum(g, -1, keep_dims=True) * ops.Exp(op.outputs[0]))


def _cross_entropy_shapes(c: ShapeContext) -> list[TensorShape]:
    rows, classes = dims(broadcasting(c), 2)
    return [TensorShape([rows]), TensorShape([rows, classes])]


@op("SoftmaxCrossEntropyWithLogits", shape=_cross_entropy_shapes)
def cross_entropy(xp: Arrays, logits: Array, labels: Array) -> tuple[Array, Array]:
    shape = broadcast_shapes(logits.shape, labels.shape)
    if len(shape) != 2:
        raise invalid(f"logits and labels must broadcast to a matrix, got shape {list(shape)}")
    shifted, weights, total = _softmax_terms(xp, xp.broadcast(logits, shape))
    labels = xp.widen(labels)
    return xp.reduce("sum", labels * (xp.log(total) - shifted), [1]), weights / total - labels


def _sparse_cross_entropy_shapes(c: ShapeContext) -> list[TensorShape]:
    rows, classes = dims(c.shapes[0], 2)
    batch = c.shapes[1].merge_with([rows])
    return [batch, batch.concatenate([classes])]


@op("SparseSoftmaxCrossEntropyWithLogits", shape=_sparse_cross_entropy_shapes)
def sparse_cross_entropy(xp: Arrays, logits: Array, labels: Array) -> tuple[Array, Array]:
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or logits.shape[1] == 0:
        shapes = f"{list(logits.shape)} and {list(labels.shape)}"
        raise invalid(f"logits must be [batch, classes] with at least one class, and labels [batch], got {shapes}")
    classes = logits.shape[1]
    inside = (labels >= 0) & (labels < xp.scalar(classes, labels.dtype))
    xp.check(inside, lambda: invalid(f"The label {labels[~inside][0]} is outside the valid range of [0, {classes})"))
    shifted, weights, total = _softmax_terms(xp, logits)
    chosen = labels[:, None] == xp.iota(classes, labels.dtype)
    loss = xp.log(total[:, 0]) - xp.reduce("sum", xp.where(chosen, shifted, 0), [1])
    return loss, weights / total - xp.cast(chosen, weights.dtype)


@gradient("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits", zeros=False)
def _cross_entropy_gradient(op: Applied, g: Tensor | None, g_backprop: Tensor | None) -> Gradients:
    """The second output is the loss's gradient for the logits, so it has a gradient only at higher orders."""
    (logits, labels), (loss, backprop) = op.inputs, op.outputs
    dense = op.type == "SoftmaxCrossEntropyWithLogits"
    weights = ops.ExpandDims(ops.ZerosLike(loss) if g is None else g, -1)
    for_logits, for_labels = weights * backprop, None
    if op.needs[1] or g_backprop is not None:
        rows = ops.BroadcastTo(logits, shape_vector(backprop)) if dense else logits
        if op.needs[1]:
            for_labels = weights * ops.LogSoftmax(rows)
            for_labels = -unbroadcast(for_labels if g_backprop is None else for_labels + g_backprop, labels, logits)
        if g_backprop is not None:
            for_logits = for_logits + _through_softmax(g_backprop, ops.Softmax(rows))
    return unbroadcast(for_logits, logits, labels) if dense else for_logits, for_labels
