"""`tf.sets`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {"tensorlet.tf_functions.sets": "difference intersection size union"}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
