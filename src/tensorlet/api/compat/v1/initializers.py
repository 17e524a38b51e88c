"""`tf.compat.v1.initializers`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.random.version1_initializers": (
        "constant glorot_normal glorot_uniform he_normal he_uniform identity lecun_normal lecun_uniform ones "
        "orthogonal random_normal random_uniform truncated_normal uniform_unit_scaling variance_scaling zeros"
    )
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
