"""`tf.compat.v1.metrics`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.training.metrics": (
        "accuracy auc false_negatives false_negatives_at_thresholds false_positives false_positives_at_thresholds mean "
        "mean_absolute_error mean_cosine_distance mean_iou mean_per_class_accuracy mean_relative_error "
        "mean_squared_error mean_tensor percentage_below precision precision_at_thresholds recall recall_at_thresholds "
        "root_mean_squared_error true_negatives true_negatives_at_thresholds true_positives "
        "true_positives_at_thresholds"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
