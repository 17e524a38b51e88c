"""`tf.compat.v1.summary`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.formats.messages": "Event SessionLog Summary TaggedRunMetadata",
    "tensorlet.tf_functions.summaries.version1": (
        "FileWriter FileWriterCache audio histogram image merge merge_all scalar tensor_summary text"
    ),
    "tensorlet.tf_functions.summaries.writers": "all_v2_summary_ops",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
