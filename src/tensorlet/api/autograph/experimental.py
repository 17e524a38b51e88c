"""`tf.autograph.experimental`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.objects.autograph.status": "Feature do_not_convert set_loop_options",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
