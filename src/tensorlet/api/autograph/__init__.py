"""`tf.autograph`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    __name__: "experimental",
    "tensorlet.objects.autograph.conversion": "to_code to_graph",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
