"""`tf.summary.experimental`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.summaries.writers": "get_step set_step summary_scope write_raw_pb",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
