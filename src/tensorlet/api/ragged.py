"""`tf.ragged`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.ragged": (
        "boolean_mask constant cross cross_hashed map_flat_values range row_splits_to_segment_ids "
        "segment_ids_to_row_splits stack stack_dynamic_partitions"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
