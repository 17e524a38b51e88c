"""`tf.distribute.coordinator`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.distribute.unsupported": "ClusterCoordinator RemoteValue",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
