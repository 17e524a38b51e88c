"""`tf.quantization`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.quantization": (
        "fake_quant_with_min_max_args fake_quant_with_min_max_vars fake_quant_with_min_max_vars_per_channel"
    )
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
