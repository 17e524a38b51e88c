"""`tf.experimental.numpy`, as far as Keras uses it."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {"tensorlet.tf_functions.array.numpy_style": "finfo select"}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
