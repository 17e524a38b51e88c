"""`tf.lookup.experimental`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {"tensorlet.objects.tables": "DenseHashTable MutableHashTable"}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
