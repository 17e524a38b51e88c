"""Activations, normalization, embeddings and losses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor, as_tensors
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.ragged import combine
from tensorlet.objects.values import convert_to_tensor
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.math.reductions import reduce_max, reduce_mean, reduce_sum
from tensorlet.tf_functions.operands import (
    TensorLike,
    also_ragged,
    axis_of,
    extent,
    integers,
    is_composite,
    known,
    known_rank,
    positive_axis,
    swapped_with_last,
    unary,
)


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """`maximum(features, 0)`."""
    return unary("Relu", features, name)


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """Clips to the range from 0 to 6."""
    return unary("Relu6", features, name)


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """`exp(features) - 1` where negative."""
    return unary("Elu", features, name)


def selu(features: TensorLike, name: str | None = None) -> Tensor:
    """The scaled `elu` of self-normalizing networks."""
    return unary("Selu", features, name)


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """`log(exp(features) + 1)`."""
    return unary("Softplus", features, name)


def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """`features / (abs(features) + 1)`."""
    return unary("Softsign", features, name)


def crelu(features: TensorLike, axis: TensorLike = -1, name: str | None = None) -> Tensor:
    """The `relu` of the features and of their negation, side by side."""
    return relu(ops.ConcatV2([as_tensor(features), ops.Neg(features)], axis), name)


@also_ragged
def leaky_relu(features: TensorLike, alpha: TensorLike = 0.2, name: str | None = None) -> Tensor:
    """`alpha * features` where negative."""
    x = as_tensor(features)
    return ops.LeakyRelu(cast(x, dtypes.float32) if x.dtype.is_integer else x, alpha=alpha, name=name)


@also_ragged
def gelu(features: TensorLike, approximate: bool = False, name: str | None = None) -> Tensor:
    """Weights the features by the normal distribution function, or by its approximation with `tanh`."""
    x = as_tensor(features)
    if not x.dtype.is_floating:
        raise ValueError(f"`features` must be floats, not {x.dtype.name}.")
    if approximate:
        return ops.Mul(0.5 * x, 1.0 + ops.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)), name=name)
    return ops.Mul(0.5 * x, ops.Erfc(-x * math.sqrt(0.5)), name=name)


@also_ragged
def silu(features: TensorLike, beta: TensorLike = 1.0) -> Tensor:
    """`features * sigmoid(beta * features)`."""
    x = as_tensor(features)
    return x * ops.Sigmoid(x if isinstance(beta, float) and beta == 1 else cast(beta, x.dtype) * x)


swish = silu


def _along(function: Callable[[Tensor], Any], x: Tensor, axis: TensorLike) -> Any:
    """Applies a function of the last axis, which gives a tensor or several, to another axis."""
    if axis is None:
        return function(x)
    axis, rank = known(axis), x.shape.rank
    if isinstance(axis, int) and axis in (-1, (rank or 0) - 1):
        return function(x)
    if isinstance(axis, int) and rank is not None and not -rank <= axis < rank:
        raise errors.InvalidArgumentError(None, None, f"`axis` = {axis} is out of range for the shape {x.shape}")
    order = swapped_with_last(x, axis_of(x, axis))
    results = nest.map_structure(lambda y: ops.Transpose(y, order), function(ops.Transpose(x, order)))
    for result in nest.flatten(results):
        result.set_shape(x.shape)
    return results


def softmax(logits: TensorLike, axis: Any = None, name: str | None = None) -> Tensor:
    """Exponentials that sum to 1 along `axis`, by default the last."""
    if is_composite(logits):
        axis = -1 if axis is None else axis
        powers = unary("Exp", logits - reduce_max(logits, axis, True), None)
        return powers / reduce_sum(powers, axis, True)
    return _along(lambda x: unary("Softmax", x, name), as_tensor(logits), axis)


def log_softmax(logits: TensorLike, axis: Any = None, name: str | None = None) -> Tensor:
    """`log(softmax(logits))`, without underflow."""
    if is_composite(logits):
        axis = -1 if axis is None else axis
        shifted = logits - reduce_max(logits, axis, True)
        return shifted - unary("Log", reduce_sum(unary("Exp", shifted, None), axis, True), None)
    return _along(lambda x: unary("LogSoftmax", x, name), as_tensor(logits), axis)


def isotonic_regression(inputs: TensorLike, decreasing: bool = True, axis: TensorLike = -1) -> tuple[Tensor, Tensor]:
    """The nearest values that fall, or rise, along `axis`, and the number of the level that each belongs to."""
    x = as_tensor(inputs)
    dtype = x.dtype if x.dtype.is_floating else dtypes.float32 if x.dtype.name in ("int8", "int16") else dtypes.float64

    def fit(rows: Tensor) -> tuple[Tensor, Tensor]:
        matrix, shape = cast(ops.Reshape(rows, [-1, extent(rows, -1)]), dtype), ops.Shape(rows)
        values, levels = ops.IsotonicRegression(matrix if decreasing else -matrix, output_dtype=dtype)
        return ops.Reshape(values if decreasing else -values, shape), ops.Reshape(levels, shape)

    return _along(fit, x, axis)


def bias_add(value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None) -> Tensor:
    """Adds a vector along the channels."""
    if data_format is not None and "NC" not in (data_format[:2], data_format[:1] + data_format[-1:]):
        raise ValueError(f"`data_format` must be of the form N...C or NC..., not {data_format!r}.")
    return ops.BiasAdd(value, bias, data_format="NCHW" if (data_format or "").startswith("NC") else None, name=name)


def moments(
    x: TensorLike, axes: TensorLike, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`."""
    x = as_tensor(x)
    wide = cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    mean = reduce_mean(wide, axes, True)
    variance = reduce_mean(ops.SquaredDifference(wide, mean), axes, keepdims, name)
    mean = mean if keepdims else ops.Squeeze(mean, squeeze_dims=None if axes is None else integers(axes, "axes"))
    return cast(mean, x.dtype), cast(variance, x.dtype)


def weighted_moments(
    x: TensorLike, axes: TensorLike, frequency_weights: TensorLike, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`moments`, with each element counted as often as its weight says. Both are 0 where the weights' sum is."""
    x = as_tensor(x)
    wide = cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    weights = ops.BroadcastTo(cast(frequency_weights, wide.dtype), ops.Shape(x))
    shares = ops.DivNoNan(weights, reduce_sum(weights, axes, True))
    mean = reduce_sum(shares * wide, axes, True)
    variance = reduce_sum(shares * ops.SquaredDifference(wide, mean), axes, keepdims, name)
    return cast(mean if keepdims else reduce_sum(mean, axes), x.dtype), cast(variance, x.dtype)


def sufficient_statistics(
    x: TensorLike, axes: TensorLike, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Any]:
    """The count, the sum and the sum of the squares over `axes` of `x - shift`, and the `shift`."""
    x, axes = as_tensor(x), sorted(set(integers(axes, "axes")))
    shift = None if shift is None else convert_to_tensor(shift, x.dtype)
    count = cast(as_indices(math.prod(extent(x, axis) for axis in axes)), x.dtype)
    moved = x if shift is None else x - shift
    return count, reduce_sum(moved, axes, keepdims), reduce_sum(ops.Square(moved), axes, keepdims, name), shift


def normalize_moments(
    counts: TensorLike, mean_ss: TensorLike, variance_ss: TensorLike, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from `sufficient_statistics`."""
    mean, squares = ops.RealDiv(mean_ss, counts), ops.RealDiv(variance_ss, counts)
    return mean if shift is None else mean + shift, ops.Sub(squares, ops.Square(mean), name=name)


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`. The last two may be None."""
    x, factor = as_tensor(x), ops.Rsqrt(as_tensor(variance) + variance_epsilon)
    factor = factor if scale is None else factor * scale
    shift = -(factor * mean) if offset is None else ops.Sub(offset, factor * mean)
    return ops.AddV2(x * cast(factor, x.dtype), cast(shift, x.dtype), name=name)


def batch_norm_with_global_normalization(
    input: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    beta: TensorLike,
    gamma: TensorLike,
    variance_epsilon: TensorLike,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """An old form of `batch_normalization`."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(input, mean, variance, beta, scale, variance_epsilon, name)


def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: TensorLike = 1,
    alpha: TensorLike = 1,
    beta: TensorLike = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divides by a power of the squares of nearby channels."""
    return ops.LRN(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name)


lrn = local_response_normalization


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return ops.L2Loss(t, name=name)


def _matching(labels: TensorLike, logits: TensorLike) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be given.")
    logits, labels = as_tensors(logits, labels)
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(f"`logits` and `labels` must have the same shape, not {logits.shape} and {labels.shape}.")
    return labels, logits


def sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    """The loss of each of several independent yes-or-no predictions."""
    if is_composite(labels) or is_composite(logits):
        return combine(lambda a, b: sigmoid_cross_entropy_with_logits(a, b, name), labels, logits)
    labels, logits = _matching(labels, logits)
    positive = logits >= 0  # selecting, unlike `relu` and `abs`, has the right gradient at 0
    tail = ops.Log1p(ops.Exp(ops.SelectV2(positive, -logits, logits)))
    return ops.AddV2(ops.SelectV2(positive, logits, 0) - logits * labels, tail, name=name or "logistic_loss")


def weighted_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, pos_weight: TensorLike, name: str | None = None
) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with positive labels weighted by `pos_weight`."""
    labels, logits = _matching(labels, logits)
    weight = 1 + (as_tensor(pos_weight, logits.dtype) - 1) * labels
    return ops.AddV2((1 - labels) * logits, weight * ops.Softplus(-logits), name=name)


def log_poisson_loss(
    targets: TensorLike, log_input: TensorLike, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """The negative log likelihood of counts. The full loss includes Stirling's term for their factorial."""
    targets, log_input = _matching(targets, log_input)
    loss = ops.Sub(ops.Exp(log_input), log_input * targets, name=name)
    if not compute_full_loss:
        return loss
    stirling = targets * ops.Log(targets) - targets + 0.5 * ops.Log(2 * math.pi * targets)
    return ops.AddV2(loss, ops.SelectV2((targets >= 0) & (targets <= 1), 0, stirling), name=name)


def _row_losses(op: str, logits: Tensor, labels: Tensor, name: str | None) -> Tensor:
    """Applies a loss op for matrices to logits of any rank. Halves are computed in single precision."""
    wide = cast(logits, dtypes.float32) if logits.dtype in (dtypes.float16, dtypes.bfloat16) else logits
    sparse = op.startswith("Sparse")
    labels = labels if sparse else cast(labels, wide.dtype)
    if logits.shape.rank == 2:
        return cast(getattr(ops, op)(wide, labels, name=name)[0], logits.dtype)
    rows = ops.Reshape(wide, [-1, extent(wide, -1)])
    losses = getattr(ops, op)(rows, ops.Reshape(labels, [-1] if sparse else [-1, extent(labels, -1)]))[0]
    return cast(ops.Reshape(losses, ops.Shape(logits)[:-1], name=name), logits.dtype)


def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: TensorLike = -1, name: str | None = None
) -> Tensor:
    """The cross entropy between distributions `labels` and the `softmax` of `logits`."""
    logits, labels = as_tensor(logits), as_tensor(labels)
    if axis != -1:
        rank = known_rank(logits, "nn.softmax_cross_entropy_with_logits")
        order = sorted(range(rank), key=lambda i: i == positive_axis(axis, rank))
        logits, labels = ops.Transpose(logits, order), ops.Transpose(labels, order)
    return _row_losses("SoftmaxCrossEntropyWithLogits", logits, labels, name)


def sparse_softmax_cross_entropy_with_logits(labels: TensorLike, logits: TensorLike, name: str | None = None) -> Tensor:
    """The cross entropy between class numbers `labels` and the `softmax` of `logits`."""
    logits, labels = as_tensor(logits), as_tensor(labels)
    if logits.shape.rank == 0 or not labels.shape.is_compatible_with(logits.shape[:-1]):
        raise ValueError(f"`labels` {labels.shape} must have the shape of `logits` {logits.shape} less its last axis.")
    return _row_losses("SparseSoftmaxCrossEntropyWithLogits", logits, labels, name)
