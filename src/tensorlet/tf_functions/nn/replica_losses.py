"""Losses scaled for a distribution strategy, which here has one replica."""

from __future__ import annotations

from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.array.creation import shape
from tensorlet.tf_functions.debugging import Assert
from tensorlet.tf_functions.distribute.strategies import has_strategy, in_cross_replica_context
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.math.reductions import reduce_sum
from tensorlet.tf_functions.operands import TensorLike


def _require_replica_context(name: str) -> None:
    if has_strategy() and in_cross_replica_context():
        raise RuntimeError(f"You are calling `{name}` in cross replica context, but it is for replica context.")


def _weighted(losses: Tensor, weights: Tensor) -> Tensor:
    """Weights may have one more axis than the losses, or one fewer, of extent 1."""
    if losses.shape.rank is not None and weights.shape.rank:
        if weights.shape.rank == losses.shape.rank + 1:
            weights = ops.Squeeze(weights, squeeze_dims=[-1])
        elif weights.shape.rank == losses.shape.rank - 1:
            weights = weights[..., None]
    return cast(cast(losses, "float32") * cast(weights, "float32"), losses.dtype)


def compute_average_loss(
    per_example_loss: TensorLike, sample_weight: TensorLike | None = None, global_batch_size: TensorLike | None = None
) -> Tensor:
    """The sum of the weighted losses, divided by the batch size. It is 0 for an empty batch."""
    losses = as_tensor(per_example_loss)
    if sample_weight is not None:
        losses = _weighted(losses, as_tensor(sample_weight))
    if global_batch_size is None:
        _require_replica_context("compute_average_loss")
        size = shape(losses)[0]
    else:
        size = as_tensor(global_batch_size)
        if size.shape.rank:
            raise ValueError(f"global_batch_size must be scalar, but has shape {size.shape}.")
        if not size.dtype.is_integer:
            raise TypeError(f"global_batch_size must be an int, but is {size.dtype.name}.")
        Assert(size >= 0, ["global_batch_size must be non-negative."])
    return ops.DivNoNan(reduce_sum(losses), cast(size, losses.dtype))


def scale_regularization_loss(regularization_loss: TensorLike) -> Tensor:
    """The sum of the losses, divided by the number of replicas."""
    _require_replica_context("scale_regularization_loss")
    return reduce_sum(regularization_loss) / 1
