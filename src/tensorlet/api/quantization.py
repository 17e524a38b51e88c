"""`tf.quantization`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.quantization": (
        "dequantize fake_quant_with_min_max_args fake_quant_with_min_max_vars "
        "fake_quant_with_min_max_vars_per_channel quantize quantize_and_dequantize quantize_and_dequantize_v2"
    ),
    "tensorlet.tf_functions.plain_ops": (
        "fake_quant_with_min_max_args_gradient fake_quant_with_min_max_vars_gradient "
        "fake_quant_with_min_max_vars_per_channel_gradient quantized_concat"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
