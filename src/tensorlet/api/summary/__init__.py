"""`tf.summary`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    __name__: "experimental",
    "tensorlet.tf_functions.summaries.graphs": "graph trace_export trace_off trace_on",
    "tensorlet.tf_functions.summaries.kinds": "audio histogram image scalar text",
    "tensorlet.tf_functions.summaries.writers": (
        "SummaryWriter create_file_writer create_noop_writer flush record_if should_record_summaries write"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
