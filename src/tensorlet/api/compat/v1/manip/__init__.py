"""`tf.compat.v1.manip`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.compat.v1": "batch_to_space_nd gather_nd reshape reverse roll scatter_nd space_to_batch_nd tile",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
