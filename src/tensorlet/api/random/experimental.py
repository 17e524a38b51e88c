"""`tf.random.experimental`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.random.sampling": "index_shuffle stateless_fold_in stateless_shuffle stateless_split",
    "tensorlet.tf_functions.random.generators": (
        "Algorithm Generator create_rng_state get_global_generator set_global_generator"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
