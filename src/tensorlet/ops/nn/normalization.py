"""Batch normalisation and local response normalisation, with their backward kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import converted, relay
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.nn.windows import channels_first, from_last, to_last
from tensorlet.ops.rules import UNKNOWN, like, like_input


def _channels_last(xp: Arrays, x: Array, data_format: str, name: str) -> Array:
    if x.ndim not in (4, 5):
        raise invalid(f"{name} must be 4- or 5-dimensional, got shape {list(x.shape)}")
    return xp.widen(to_last(xp, x, data_format, x.ndim))


def require_per_channel(x: Array, **vectors: Array) -> None:
    for name, vector in vectors.items():
        require_shape(vector, x.shape[-1:], name)


def _total(xp: Arrays, x: Array) -> Array:
    return xp.reduce("sum", x, range(x.ndim - 1))


def _count(xp: Arrays, x: Array) -> Array:
    return xp.scalar(math.prod(x.shape[:-1]), x.dtype)


def normalize(xp: Arrays, x: Array, scale: Array, offset: Array, mean: Array, variance: Array, epsilon: float) -> Array:
    """Inference, as one multiplication and one addition that the compiler can fold into a convolution."""
    require_per_channel(x, scale=scale, offset=offset, mean=mean, variance=variance)
    factor = xp.widen(scale) / xp.sqrt(xp.widen(variance) + epsilon)
    return xp.widen(x) * factor + (xp.widen(offset) - xp.widen(mean) * factor)


def _train(
    xp: Arrays, x: Array, scale: Array, offset: Array, mean: Array, variance: Array, epsilon: float, rate: float
) -> list[Array]:
    """The result, the running mean and variance moved by `rate`, and the batch's own."""
    require_per_channel(x, scale=scale, offset=offset)
    count = _count(xp, x)
    batch_mean = _total(xp, x) / count
    centred = x - batch_mean
    batch_variance = _total(xp, centred * centred) / count
    y = centred * (scale / xp.sqrt(batch_variance + epsilon)) + offset
    new_mean, new_variance = batch_mean, batch_variance * (count / xp.maximum(count - 1, 1))
    if rate != 1:
        require_per_channel(x, mean=mean, variance=variance)
        new_mean = mean * (1 - rate) + new_mean * rate
        new_variance = variance * (1 - rate) + new_variance * rate
    return [y, new_mean, new_variance, batch_mean, batch_variance]


def _per_channel_shape(c: ShapeContext, scale: int) -> TensorShape:
    x = c.shapes[0]
    channels = None if x.rank is None or x.rank < 2 else x[1 if channels_first(c.attrs["data_format"]) else -1]
    return c.shapes[scale].merge_with([channels])


def _batch_norm_shape(c: ShapeContext) -> list[TensorShape]:
    return [c.shapes[0], *[_per_channel_shape(c, 1)] * 4, UNKNOWN][: c.num_outputs]


@op("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", shape=_batch_norm_shape)
@op("_FusedBatchNormEx", shape=_batch_norm_shape, limits={"activation_mode": ("Identity", "Relu")})
def batch_norm(
    xp: Arrays,
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    side_inputs: Sequence[Array] = (),
    *,
    op_name: str,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
    activation_mode: str = "Identity",
) -> list[Array]:
    x = _channels_last(xp, x, data_format, "x")
    if is_training:
        y, *statistics = _train(xp, x, scale, offset, mean, variance, epsilon, exponential_avg_factor)
    else:
        y, statistics = normalize(xp, x, scale, offset, mean, variance, epsilon), [mean, variance, mean, variance]
    y = from_last(xp, y, data_format)
    for side_input in side_inputs:
        require_shape(side_input, y.shape, "side_input")
        y = y + side_input
    reserve = [xp.zeros((), FLOAT32)] if op_name.endswith(("V3", "Ex")) else []
    return [xp.maximum(y, 0) if activation_mode == "Relu" else y, *statistics, *reserve]


def _batch_norm_gradient_shape(c: ShapeContext) -> list[TensorShape]:
    return [c.shapes[0].merge_with(c.shapes[1]), *[_per_channel_shape(c, 2)] * 2, *[TensorShape([0])] * 2]


@op("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3", shape=_batch_norm_gradient_shape)
def batch_norm_gradient(
    xp: Arrays,
    grad: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    reserve: Array = None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Array]:
    require_shape(grad, x.shape, "y_backprop")
    grad, x = _channels_last(xp, grad, data_format, "y_backprop"), _channels_last(xp, x, data_format, "x")
    require_per_channel(x, scale=scale, reserve_space_1=mean, reserve_space_2=variance)
    if x.size == 0:  # its statistics are NaN
        variance = xp.full(variance.shape, 1, variance.dtype)
    inverse, centred = 1 / xp.sqrt(variance + epsilon), x - mean
    offset_grad, scale_grad = _total(xp, grad), _total(xp, grad * centred) * inverse
    if is_training:
        count = _count(xp, x)
        grad = grad - offset_grad / count - centred * (scale_grad * inverse / count)
    unused = xp.zeros((0,), FLOAT32)
    return [from_last(xp, grad * (scale * inverse), data_format), scale_grad, offset_grad, unused, unused]


@gradient("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", zeros=False)
def _batch_norm_backward(op: Applied, g: Tensor | None, *_: Tensor | None) -> Gradients:
    """Nothing flows through the statistics, in or out."""
    g = ops.ZerosLike(op.outputs[0]) if g is None else g
    statistics = op.outputs[3:5] if op.attrs["is_training"] else op.inputs[3:5]
    return relay(op, op.type.replace("Norm", "NormGrad"), g, *op.inputs[:2], *statistics, *op.outputs[5:])[:3]


@gradient("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _batch_norm_second_order(
    op: Applied, for_x: Tensor, for_scale: Tensor, for_offset: Tensor, *_: Tensor
) -> Gradients:
    """While training, the statistics count as functions of `x`."""
    dy, x, for_x = (converted(t, dtypes.float32) for t in (*op.inputs[:2], for_x))
    rank, first = x.shape.rank or len(op.attrs["data_format"]), channels_first(op.attrs["data_format"])
    axes = [0, *range(2, rank)] if first else [*range(rank - 1)]
    vectors = *op.inputs[2:5], for_scale, for_offset
    scale, mean, variance, for_scale, for_offset = (v[(..., *[None] * (rank - 2))] if first else v for v in vectors)

    def average(t: Tensor) -> Tensor:
        return ops.Mean(t, axes, keep_dims=True)

    if training := op.attrs["is_training"]:
        mean = average(x)
        variance = average(ops.Square(x - mean))
    inverse = ops.Rsqrt(variance + op.attrs["epsilon"])
    normal, gain = (x - mean) * inverse, scale * inverse

    def project(t: Tensor) -> Tensor:
        """The derivative of `normal`, over `inverse`. It is its own transpose."""
        return t - average(t) - normal * average(t * normal) if training else t

    paired, x_grad = for_x * project(dy), inverse * project(for_scale * dy)
    if training:
        crossed = for_x * average(dy * normal) + dy * average(for_x * normal)
        x_grad = x_grad - gain * inverse * (project(crossed) + normal * average(paired))
    dy_grad = gain * project(for_x) + for_scale * normal + for_offset
    return (
        converted(dy_grad, op.inputs[0].dtype),
        converted(x_grad, op.inputs[0].dtype),
        ops.Sum(paired * inverse, axes),
    )


@op("BatchNormWithGlobalNormalization", shape=like_input)
def global_batch_norm(
    xp: Arrays, x: Array, mean: Array, variance: Array, beta: Array, gamma: Array, *, variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:  # fmt: skip
    require_rank(x, 4)
    scale = gamma if scale_after_normalization else xp.full(x.shape[-1:], 1, x.dtype)
    return normalize(xp, x, scale, beta, mean, variance, variance_epsilon)


@op("BatchNormWithGlobalNormalizationGrad", shape=like(0, 1, 1, 1, 1))
def global_batch_norm_gradient(
    xp: Arrays, x: Array, mean: Array, variance: Array, gamma: Array, grad: Array, *, variance_epsilon: float,
    scale_after_normalization: bool,
) -> list[Array]:  # fmt: skip
    require_rank(x, 4)
    require_shape(grad, x.shape, "backprop")
    require_per_channel(x, m=mean, v=variance, gamma=gamma)
    x, mean, variance, gamma, grad = map(xp.widen, (x, mean, variance, gamma, grad))
    inverse = 1 / xp.sqrt(variance + variance_epsilon)
    factor = inverse * gamma if scale_after_normalization else inverse
    total, moment = _total(xp, grad), _total(xp, grad * (x - mean))
    gamma_grad = moment * inverse if scale_after_normalization else xp.zeros(gamma.shape, x.dtype)
    return [grad * factor, -total * factor, moment * factor * inverse * inverse * -0.5, total, gamma_grad]


@gradient("BatchNormWithGlobalNormalization")
def _global_batch_norm_backward(op: Applied, g: Tensor) -> Gradients:
    return relay(op, op.type + "Grad", *op.inputs[:3], op.inputs[4], g)


def _neighbour_sum(xp: Arrays, x: Array, radius: int) -> Array:
    """Adds to each channel those within `radius` of it."""
    require_rank(x, 4)
    if radius < 0:
        raise invalid(f"depth_radius must not be negative, got {radius}")
    channels = x.shape[-1]
    radius = min(radius, channels)
    padded = xp.pad(x, [(0, 0)] * 3 + [(radius, radius)])
    return sum((xp.narrow(padded, -1, start, channels) for start in range(1, 2 * radius + 1)), padded[..., :channels])


def _inverse_power(xp: Arrays, x: Array, beta: float) -> Array:
    """x ** -beta, by square roots for the usual exponents."""
    if beta == 0.5:
        return 1 / xp.sqrt(x)
    if beta == 0.75:
        root = xp.sqrt(x)
        return 1 / (root * xp.sqrt(root))
    return 1 / x if beta == 1 else xp.pow(x, -beta)


@op("LRN", shape=like_input)
def local_response_norm(xp: Arrays, x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Array:
    x = xp.widen(x)
    return x * _inverse_power(xp, _neighbour_sum(xp, x * x, depth_radius) * alpha + bias, beta)


@op("LRNGrad", shape=like_input)
def local_response_norm_gradient(
    xp: Arrays, grad: Array, x: Array, y: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    require_shape(x, grad.shape, "input_image")
    require_shape(y, grad.shape, "output_image")
    grad, x, y = map(xp.widen, (grad, x, y))
    norm = _neighbour_sum(xp, x * x, depth_radius) * alpha + bias
    shared = _neighbour_sum(xp, grad * y / norm, depth_radius)
    return grad * _inverse_power(xp, norm, beta) - x * shared * (2 * alpha * beta)


gradient("LRN")(lambda op, g: relay(op, "LRNGrad", g, op.inputs[0], op.outputs[0]))
