"""`tf.bitwise`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.math.elementwise": "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
