"""`tf.ragged`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.ragged": (
        "boolean_mask constant map_flat_values range row_splits_to_segment_ids segment_ids_to_row_splits stack"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
