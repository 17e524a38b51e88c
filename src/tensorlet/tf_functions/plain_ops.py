"""The functions that are one op as it stands. Each takes the op's inputs, then its attrs, required ones first."""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from tensorlet.core.raw import ops
from tensorlet.core.signatures import signature

_OPS = {
    "approx_top_k": "ApproxTopK",
    "arg_max": "ArgMax",
    "arg_min": "ArgMin",
    "conv": "Conv",
    "conv3d_backprop_filter_v2": "Conv3DBackpropFilterV2",
    "decode_and_crop_jpeg": "DecodeAndCropJpeg",
    "decode_json_example": "DecodeJSONExample",
    "decode_webp": "DecodeWebP",
    "extract_volume_patches": "ExtractVolumePatches",
    "fake_quant_with_min_max_args_gradient": "FakeQuantWithMinMaxArgsGradient",
    "fake_quant_with_min_max_vars_gradient": "FakeQuantWithMinMaxVarsGradient",
    "fake_quant_with_min_max_vars_per_channel_gradient": "FakeQuantWithMinMaxVarsPerChannelGradient",
    "fractional_avg_pool": "FractionalAvgPool",
    "fractional_max_pool": "FractionalMaxPool",
    "guarantee_const": "GuaranteeConst",
    "quantized_avg_pool": "QuantizedAvgPool",
    "quantized_concat": "QuantizedConcat",
    "quantized_conv2d": "QuantizedConv2D",
    "quantized_max_pool": "QuantizedMaxPool",
    "ragged_fill_empty_rows": "RaggedFillEmptyRows",
    "ragged_fill_empty_rows_grad": "RaggedFillEmptyRowsGrad",
    "random_index_shuffle": "RandomIndexShuffle",
    "sparse_matmul": "SparseMatMul",
}


def _written(default: Any) -> Any:
    """A default as Python code would have it."""
    if isinstance(default, float):
        return literal_eval(f"{default:g}")
    return list(default) if isinstance(default, tuple) else default


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _OPS or (facts := signature(_OPS[name])) is None:
        raise AttributeError(name)
    inferred = {attr for arg in facts.inputs for attr in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    attrs = {key: attr for key, attr in facts.attrs.items() if key not in inferred}
    defaults: dict[str, Any] = dict.fromkeys([arg.name for arg in facts.inputs], Parameter.empty)
    defaults |= {key: Parameter.empty for key, attr in attrs.items() if not attr.has_default}
    defaults |= {key: _written(attr.default) for key, attr in attrs.items() if attr.has_default} | {"name": None}
    form = Signature([Parameter(key, Parameter.POSITIONAL_OR_KEYWORD, default=x) for key, x in defaults.items()])
    run, inputs = getattr(ops, facts.name), [arg.name for arg in facts.inputs]

    def function(*args: Any, **kwargs: Any) -> Any:
        given = form.bind(*args, **kwargs).arguments
        tensors = [given.pop(key) for key in inputs]
        return run(*tensors, **given)

    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__signature__ = f"The op `{facts.name}`.", form  # type: ignore[attr-defined]
    return globals().setdefault(name, function)
