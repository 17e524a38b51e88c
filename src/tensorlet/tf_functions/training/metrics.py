"""`tf.compat.v1.metrics`: sums in local variables. Each metric gives its value, and that value after one more batch."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.v1.basics import add_to_collections
from tensorlet.objects.v1.variable_scopes import make_variable, variable_scope
from tensorlet.objects.values import checked
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.math.reductions import reduce_sum

_KEYS = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
_SHARED = ("metrics_collections", "updates_collections", "name")
_OUTCOMES = {"true_positives": 3, "false_negatives": 2, "true_negatives": 0, "false_positives": 1}
"""Twice the label, plus the prediction."""


class Sums(NamedTuple):
    formula: Callable[..., Tensor]
    batch: dict[str, Tensor]
    """What one batch adds to each sum that the formula takes, by the name of its variable."""
    summary: Callable[[Tensor], Tensor] = as_tensor
    """From the formula's result to the metric's value. An update gives the former."""


def _metric(describe: Callable[..., Sums]) -> Callable[..., tuple[Tensor, Tensor]]:
    """Adds the parameters that all have, unless `describe` has given them their places."""
    own, kind = inspect.signature(describe).parameters, inspect.Parameter.POSITIONAL_OR_KEYWORD
    shared = [inspect.Parameter(name, kind, default=None) for name in _SHARED if name not in own]
    signature = inspect.Signature([*own.values(), *shared])

    @wraps(describe)
    def metric(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if state.graph is None:
            raise RuntimeError(f"The metric {metric.__name__} needs a graph. Eagerly, use Keras's metrics.")
        given = signature.bind(*args, **kwargs).arguments
        *collections, name = (given.pop(key, None) for key in _SHARED)
        with variable_scope(name, metric.__name__):
            formula, batch, summary = describe(**given)
            sums = [
                make_variable(partial(ops.Fill, x.shape, as_tensor(0, x.dtype)), False, _KEYS, name=key)
                for key, x in batch.items()
            ]
            value = ops.Identity(summary(formula(*map(as_tensor, sums))), name="value")
            update = ops.Identity(formula(*(v.assign_add(x) for v, x in zip(sums, batch.values()))), name="update_op")
        for keys, tensor in zip(collections, (value, update)):
            add_to_collections(keys or (), tensor)
        return value, update

    metric.__signature__ = signature  # type: ignore[attr-defined]
    return metric


def _real(x: Any) -> Tensor:
    return cast(x, dtypes.float32)


def _paired(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    """One may have a further last axis of length 1."""
    pair = [as_tensor(labels), as_tensor(predictions)]
    for one, other in (0, 1), (1, 0):
        if (
            pair[other].shape
            and pair[one].shape.rank == len(pair[other].shape) + 1
            and pair[one].shape[-1] in (1, None)
        ):
            pair[one] = ops.Squeeze(pair[one], squeeze_dims=[-1])
    pair[0].shape.assert_is_compatible_with(pair[1].shape)
    return pair[0], pair[1]


def _weights(weights: Any, values: Tensor, dtype: dtypes.DType = dtypes.float32) -> Tensor:
    """One for each value. They are a scalar, or have the values' rank give or take a last axis of length 1."""
    weights = cast(1 if weights is None else weights, dtype)
    if weights.shape.rank and values.shape:
        if len(weights.shape) == len(values.shape) + 1:
            weights = ops.Squeeze(weights, squeeze_dims=[-1])
        elif len(weights.shape) == len(values.shape) - 1:
            weights = ops.ExpandDims(weights, -1)
        weights.shape.assert_same_rank(values.shape)
    return ops.BroadcastTo(weights, ops.Shape(values))


def _average(values: Any, weights: Any, total: Callable[[Tensor], Tensor] = reduce_sum, suffix: str = "") -> Sums:
    weights = _weights(weights, values := _real(values))
    sums = {f"total{suffix}": total(values * weights), f"count{suffix}": total(weights)}
    return Sums(lambda total, count: ops.DivNoNan(total, ops.Maximum(count, 0)), sums)


@_metric
def mean(values: Any, weights: Any = None) -> Sums:
    return _average(values, weights)


@_metric
def mean_tensor(values: Any, weights: Any = None) -> Sums:
    """The mean of each element."""
    return _average(values, weights, ops.Identity, "_tensor")


@_metric
def percentage_below(values: Any, threshold: Any, weights: Any = None) -> Sums:
    """As a fraction."""
    return _average(as_tensor(values) < threshold, weights)


@_metric
def accuracy(labels: Any, predictions: Any, weights: Any = None) -> Sums:
    labels, predictions = _paired(labels, predictions)
    return _average(ops.Equal(labels, cast(predictions, labels.dtype)), weights)


@_metric
def mean_absolute_error(labels: Any, predictions: Any, weights: Any = None) -> Sums:
    return _average(abs(ops.Sub(*_paired(labels, predictions))), weights)


@_metric
def mean_squared_error(labels: Any, predictions: Any, weights: Any = None) -> Sums:
    return _average(ops.SquaredDifference(*_paired(labels, predictions)), weights)


@_metric
def root_mean_squared_error(labels: Any, predictions: Any, weights: Any = None) -> Sums:
    formula, sums, _ = _average(ops.SquaredDifference(*_paired(labels, predictions)), weights)
    return Sums(lambda *sums: ops.Sqrt(formula(*sums)), sums)


@_metric
def mean_relative_error(labels: Any, predictions: Any, normalizer: Any, weights: Any = None) -> Sums:
    """An error counts as 0 where its normalizer is 0."""
    return _average(ops.DivNoNan(*_paired(abs(ops.Sub(*_paired(labels, predictions))), normalizer)), weights)


@_metric
def mean_cosine_distance(labels: Any, predictions: Any, dim: int, weights: Any = None) -> Sums:
    """Of unit vectors along `dim`."""
    formula, sums, _ = _average(reduce_sum(ops.Mul(*_paired(labels, predictions)), dim, keepdims=True), weights)
    return Sums(lambda *sums: 1 - formula(*sums), sums)


def _outcomes(labels: Any, predictions: Any, weights: Any, names: Sequence[str], thresholds: Any = None) -> Any:
    """The weight of each of those outcomes: a scalar, or one for each threshold that a prediction may be above."""
    labels, predictions = _paired(labels, predictions)
    weights, labels = (ops.Reshape(x, [-1]) for x in (_weights(weights, predictions), cast(labels, dtypes.bool)))
    predictions = ops.Reshape(predictions, [-1])
    if thresholds is not None:
        fits = ops.All((_real(predictions) >= 0) & (_real(predictions) <= 1), 0)
        predictions = checked(_real(predictions), fits, "Each prediction must lie between 0 and 1")
        predictions = predictions > np.array(thresholds, np.float32)[:, None]
    kinds = 2 * _real(labels) + _real(cast(predictions, dtypes.bool))
    return {name: reduce_sum(_real(ops.Equal(kinds, _OUTCOMES[name])) * weights, -1) for name in names}


def _counting(name: str, formula: Callable[..., Tensor], *outcomes: str) -> tuple[Any, Any]:
    """The metric for predictions that are true or false, and that for thresholds."""

    def plain(labels: Any, predictions: Any, weights: Any = None) -> Sums:
        counts = _outcomes(labels, predictions, weights, outcomes)
        return Sums(formula, {f"{key}/count".removeprefix(f"{name}/"): count for key, count in counts.items()})

    def at_thresholds(labels: Any, predictions: Any, thresholds: Sequence[float], weights: Any = None) -> Sums:
        return Sums(formula, _outcomes(labels, predictions, weights, outcomes, thresholds))

    plain.__name__, at_thresholds.__name__ = name, f"{name}_at_thresholds"
    return _metric(plain), _metric(at_thresholds)


def _share(part: Tensor, rest: Tensor) -> Tensor:
    return ops.DivNoNan(part, part + rest)


true_positives, true_positives_at_thresholds = _counting("true_positives", ops.Identity, "true_positives")
true_negatives, true_negatives_at_thresholds = _counting("true_negatives", ops.Identity, "true_negatives")
false_positives, false_positives_at_thresholds = _counting("false_positives", ops.Identity, "false_positives")
false_negatives, false_negatives_at_thresholds = _counting("false_negatives", ops.Identity, "false_negatives")
precision, precision_at_thresholds = _counting("precision", _share, "true_positives", "false_positives")
recall, recall_at_thresholds = _counting("recall", _share, "true_positives", "false_negatives")


def _spread(count: int, inner: Sequence[float] | None = None) -> list[float]:
    """Thresholds from just below 0 to just above 1."""
    return [-1e-7, *(np.linspace(0, 1, count)[1:-1] if inner is None else sorted(inner)), 1 + 1e-7]


def _interpolated_area(hits: Tensor, misses: Tensor, alarms: Tensor) -> Tensor:
    """Under precision against recall, where hits grow in proportion to all positive predictions between thresholds."""
    called = hits + alarms
    gained = hits[:-1] - hits[1:]
    slope = ops.DivNoNan(gained, ops.Maximum(called[:-1] - called[1:], 0))
    growth = ops.SelectV2(called[1:] > 0, ops.DivNoNan(called[:-1], called[1:]), 1.0)
    pieces = slope * (gained + (hits[1:] - slope * called[1:]) * ops.Log(growth))
    return reduce_sum(ops.DivNoNan(pieces, (hits + misses)[1:]))


@_metric
def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Sums:
    """The area under the curve "ROC" or "PR", through the points of some thresholds."""
    heights = {"minoring": ops.Minimum, "majoring": ops.Maximum}
    heights |= dict.fromkeys(["trapezoidal", "careful_interpolation"], lambda a, b: (a + b) / 2)
    if curve not in ("ROC", "PR") or summation_method not in heights:
        raise ValueError(f"Expected 'ROC' or 'PR' and one of {list(heights)}, not {curve!r} and {summation_method!r}.")

    def area(hits: Tensor, misses: Tensor, rejections: Tensor, alarms: Tensor) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return _interpolated_area(hits, misses, alarms)
        found, exact = ((hits + 1e-6) / (hits + others + 1e-6) for others in (misses, alarms))
        x, y = (alarms / (alarms + rejections + 1e-6), found) if curve == "ROC" else (found, exact)
        return reduce_sum((x[:-1] - x[1:]) * heights[summation_method](y[:-1], y[1:]))

    return Sums(area, _outcomes(labels, predictions, weights, list(_OUTCOMES), _spread(num_thresholds, thresholds)))


def _classes(labels: Any, predictions: Any, count: int, weights: Any, dtype: dtypes.DType) -> list[Tensor]:
    """Flat labels, predictions and weights."""
    labels, predictions = (ops.Reshape(cast(x, dtypes.int64), [-1]) for x in (labels, predictions))
    labels.shape.assert_is_compatible_with(predictions.shape)
    labels = checked(labels, ops.All((labels >= 0) & (labels < count), 0), f"A label is not among {count} classes")
    return [labels, predictions, _weights(None if weights is None else ops.Reshape(weights, [-1]), labels, dtype)]


@_metric
def mean_per_class_accuracy(labels: Any, predictions: Any, num_classes: int, weights: Any = None) -> Sums:
    labels, predictions, weights = _classes(labels, predictions, num_classes, weights, dtypes.float32)
    sums = {"total": weights, "count": weights * _real(ops.Equal(labels, predictions))}
    sums = {key: ops.UnsortedSegmentSum(x, labels, num_classes) for key, x in sums.items()}
    return Sums(lambda total, count: ops.DivNoNan(count, total), sums, lambda each: ops.Mean(each, 0))


@_metric
def mean_iou(labels: Any, predictions: Any, num_classes: int, weights: Any = None) -> Sums:
    """Over the classes that occur. The update gives the confusion matrix."""
    labels, predictions, weights = _classes(labels, predictions, num_classes, weights, dtypes.float64)

    def overlap(matrix: Tensor) -> Tensor:
        both = _real(ops.DiagPart(matrix))
        either = _real(reduce_sum(matrix, 0) + reduce_sum(matrix, 1)) - both
        return ops.DivNoNan(reduce_sum(ops.DivNoNan(both, either)), reduce_sum(_real(either > 0)))

    cells = ops.ScatterNd(ops.Pack([labels, predictions], axis=1), weights, as_tensor([num_classes] * 2, dtypes.int64))
    return Sums(ops.Identity, {"total_confusion_matrix": cells}, overlap)
