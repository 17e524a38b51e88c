"""`tf.compat.v1.losses`: losses that are weighted, reduced, and kept in a collection of the graph."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import name_scope
from tensorlet.objects.v1.basics import add_to_collection, get_collection
from tensorlet.objects.values import checked, constant
from tensorlet.tf_functions.math.numbers import add_n, cast
from tensorlet.tf_functions.math.reductions import reduce_sum
from tensorlet.tf_functions.nn import activations
from tensorlet.tf_functions.operands import TensorLike, extent, rank_of, squeezed_to


class Reduction:
    """What the weighted sum is divided by. With NONE the weighted losses are not summed."""

    NONE, SUM, MEAN = "none", "weighted_sum", "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, *[cls.SUM_BY_NONZERO_WEIGHTS] * 2

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"The reduction must be one of {cls.all()}, not {key!r}.")


_KEPT, _MEAN = "losses", Reduction.SUM_BY_NONZERO_WEIGHTS


def add_loss(loss: Tensor, loss_collection: str | None = _KEPT) -> None:
    """Eager losses are not kept."""
    if loss_collection and state.graph is not None:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _KEPT) -> list[Any]:
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    return add_n(get_regularization_losses(scope) or [constant(0.0)], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    return add_n(get_losses(scope) + get_regularization_losses(scope) * bool(add_regularization_losses), name)


def _weights(weights: TensorLike, losses: Tensor) -> Tensor:
    """One for each loss. They must be a scalar, or have the losses' rank."""
    weights, message = cast(weights, dtypes.float32), "The weights cannot be broadcast to the losses"
    ranks = weights.shape.rank, losses.shape.rank
    if ranks[0] and ranks[1] is not None:
        sizes = zip(weights.shape, losses.shape)
        if ranks[0] != ranks[1] or any(None not in pair and pair[0] not in (1, pair[1]) for pair in sizes):
            raise ValueError(f"{message}: the shapes are {weights.shape} and {losses.shape}.")
    elif ranks[0] != 0:
        weights = checked(
            weights, ops.Equal(ops.Rank(weights), 0) | ops.Equal(ops.Rank(weights), ops.Rank(losses)), message
        )
    return ops.BroadcastTo(weights, ops.Shape(losses))


def compute_weighted_loss(
    losses: TensorLike,
    weights: TensorLike = 1.0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    Reduction.validate(reduction)
    losses = as_tensor(losses)
    weights = _weights(weights, losses)
    loss = cast(losses, dtypes.float32) * weights
    loss = loss if reduction == Reduction.NONE else reduce_sum(loss)
    if reduction not in (Reduction.NONE, Reduction.SUM):
        counted = weights if reduction == Reduction.MEAN else ops.NotEqual(weights, 0) | (reduction != _MEAN)
        loss = ops.DivNoNan(loss, reduce_sum(cast(counted, dtypes.float32)))
    with name_scope(scope or "weighted_loss"):
        add_loss(loss := ops.Identity(cast(loss, losses.dtype), name="value"), loss_collection)
    return loss


def _pair(labels: TensorLike, predictions: TensorLike, dtype: Any = dtypes.float32) -> tuple[Tensor, Tensor]:
    if labels is None or predictions is None:
        raise ValueError("Both the labels and the predictions must be given.")
    predictions = as_tensor(predictions)
    labels, predictions = (cast(x, dtype or predictions.dtype) for x in (labels, predictions))
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    return compute_weighted_loss(
        abs(ops.Sub(*_pair(labels, predictions))), weights, scope or "absolute_difference", loss_collection, reduction
    )


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    losses = ops.SquaredDifference(*_pair(labels, predictions))
    return compute_weighted_loss(losses, weights, scope or "mean_squared_error", loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: Any = None,
    weights: Any = 1.0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
    dim: Any = None,
) -> Tensor:
    """The vectors must have the length 1 already."""
    if (axis is None) == (dim is None):
        raise ValueError("Give either `axis` or `dim`.")
    losses = 1 - reduce_sum(ops.Mul(*_pair(labels, predictions)), dim if axis is None else axis, True)
    return compute_weighted_loss(losses, weights, scope or "cosine_distance_loss", loss_collection, reduction)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    """The labels are 0 or 1."""
    labels, logits = _pair(labels, logits)
    return compute_weighted_loss(
        ops.Relu(1 - (2 * labels - 1) * logits), weights, scope or "hinge_loss", loss_collection, reduction
    )


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    """Half the squared error up to `delta`, and linear from there on."""
    error = abs(ops.Sub(*_pair(labels, predictions)))
    near = ops.Minimum(error, delta)
    return compute_weighted_loss(
        0.5 * near * near + (error - near) * delta, weights, scope or "huber_loss", loss_collection, reduction
    )


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    labels, chances = _pair(labels, predictions)
    losses = -labels * ops.Log(chances + epsilon) - (1 - labels) * ops.Log(1 - chances + epsilon)
    return compute_weighted_loss(losses, weights, scope or "log_loss", loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any, predictions: Any, weights: Any = 1.0, scope: Any = None, loss_collection: Any = _KEPT
) -> Tensor:
    """For each example, the mean over pairs of elements of the squared error in their difference."""
    errors = ops.Sub(*_pair(labels, predictions))
    axes, present = ops.Range(1, rank_of(errors), 1), ops.NotEqual(_weights(weights, errors), 0)
    count, total, squares = (reduce_sum(x, axes, True) for x in (cast(present, errors.dtype), errors, errors * errors))
    losses = 2 * ops.DivNoNan(squares - ops.DivNoNan(total * total, count), ops.Relu(count - 1))
    return compute_weighted_loss(
        losses * cast(weights, errors.dtype),
        1.0,
        scope or "mean_pairwise_squared_error",
        loss_collection,
        Reduction.SUM,
    )


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    labels, logits = _pair(multi_class_labels, logits, None)
    losses = activations.sigmoid_cross_entropy_with_logits(labels + (0.5 - labels) * label_smoothing, logits)
    return compute_weighted_loss(losses, weights, scope or "sigmoid_cross_entropy_loss", loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    labels, logits = _pair(onehot_labels, logits, None)
    labels += (1 / cast(extent(labels, -1), labels.dtype) - labels) * label_smoothing
    losses = activations.softmax_cross_entropy_with_logits(ops.StopGradient(labels), logits)
    return compute_weighted_loss(losses, weights, scope or "softmax_cross_entropy_loss", loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: Any = None,
    loss_collection: Any = _KEPT,
    reduction: str = _MEAN,
) -> Tensor:
    """The labels and the weights may have a last axis of length 1."""
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be given.")
    labels, logits, weights = as_tensor(labels), as_tensor(logits), as_tensor(weights)
    labels, weights = (squeezed_to(x, rank_of(logits) - 1) for x in (labels, weights))
    losses = activations.sparse_softmax_cross_entropy_with_logits(labels, logits)
    return compute_weighted_loss(
        losses, weights, scope or "sparse_softmax_cross_entropy_loss", loss_collection, reduction
    )
