"""`tf.initializers`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.random.initializers": (
        "GlorotNormal GlorotUniform HeNormal HeUniform Ones VarianceScaling Zeros"
    )
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
