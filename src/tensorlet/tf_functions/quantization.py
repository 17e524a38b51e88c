"""`tf.quantization`: floats as integers in a range, and rounding them so for training."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, known_rank, positive_axis


def fake_quant_with_min_max_args(
    inputs: TensorLike,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Clips to a fixed range, and rounds to the nearest of `2 ** num_bits` levels in it."""
    return ops.FakeQuantWithMinMaxArgs(
        inputs, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


def fake_quant_with_min_max_vars(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """`fake_quant_with_min_max_args`, with a range that can be trained."""
    return ops.FakeQuantWithMinMaxVars(inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name)


def fake_quant_with_min_max_vars_per_channel(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """`fake_quant_with_min_max_vars`, with a range for each position in the last axis."""
    return ops.FakeQuantWithMinMaxVarsPerChannel(
        inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


def _axis(x: TensorLike, axis: int | None) -> int:
    """The ops count from the first axis, and take -1 for none."""
    if axis is None or axis >= 0:
        return -1 if axis is None else axis
    return positive_axis(axis, known_rank(as_tensor(x), "quantization"))


def quantize(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    T: DTypeLike,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    name: str | None = None,
    narrow_range: bool = False,
    axis: int | None = None,
    ensure_minimum_range: float = 0.01,
) -> Any:
    """Floats as the quantized type `T`, and the range that was used. With `axis`, each slice has its own."""
    attrs = {"mode": mode, "round_mode": round_mode, "narrow_range": narrow_range, "axis": _axis(input, axis)}
    return ops.QuantizeV2(
        input, min_range, max_range, T=T, ensure_minimum_range=ensure_minimum_range, name=name, **attrs
    )


def dequantize(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    axis: int | None = None,
    narrow_range: bool = False,
    dtype: DTypeLike = dtypes.float32,
) -> Tensor:
    """The inverse of `quantize`."""
    attrs = {"mode": mode, "narrow_range": narrow_range, "axis": _axis(input, axis), "dtype": dtype}
    return ops.Dequantize(input, min_range, max_range, name=name, **attrs)


def _there_and_back(op: str, title: str) -> Callable[..., Tensor]:
    def rounded(
        input: TensorLike,
        input_min: TensorLike,
        input_max: TensorLike,
        signed_input: bool = True,
        num_bits: int = 8,
        range_given: bool = False,
        round_mode: str = "HALF_TO_EVEN",
        name: str | None = None,
        narrow_range: bool = False,
        axis: int | None = None,
    ) -> Tensor:
        """Rounds to the floats that `num_bits` stand for. Only the second version has no gradient outside the range."""
        attrs = {"signed_input": signed_input, "num_bits": num_bits, "range_given": range_given}
        attrs |= {"narrow_range": narrow_range, "axis": _axis(input, axis)}
        return getattr(ops, op)(input, input_min, input_max, round_mode=round_mode, name=name, **attrs)

    rounded.__name__ = rounded.__qualname__ = title
    return rounded


quantize_and_dequantize = _there_and_back("QuantizeAndDequantizeV2", "quantize_and_dequantize")
quantize_and_dequantize_v2 = _there_and_back("QuantizeAndDequantizeV4", "quantize_and_dequantize_v2")
