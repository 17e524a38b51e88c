"""The conversions around the layers of Intel's int8 graphs, as oneDNN does them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, Array, Arrays, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import op
from tensorlet.graph.form import Node
from tensorlet.ops.checks import require_rank
from tensorlet.ops.math.quantization import (
    BYTES,
    channel_ranges,
    saturated,
    scalars,
    symmetric_range,
    usable_range,
    with_range,
)
from tensorlet.ops.math.quantized_layers import CONVOLUTIONS, PRODUCTS, step_of, to_levels
from tensorlet.ops.rules import like_input, scalar

_ONLY_ONEDNN = frozenset({*CONVOLUTIONS, *PRODUCTS, "QuantizedConcatV2"})
_QUANTIZES = {("MIN_FIRST", "HALF_AWAY_FROM_ZERO", dtypes.quint8), *(("SCALED", "HALF_TO_EVEN", t) for t in BYTES)}


def give_onednn_meaning(nodes: Iterable[Node], graph: Iterable[Node]) -> None:
    """If TensorFlow can run `graph` only with oneDNN, swaps those of `nodes` that oneDNN rounds in another way."""
    if not any(
        n.op in _ONLY_ONEDNN or (n.op == "QuantizedConv2D" and n.attrs["Tfilter"] == dtypes.qint8) for n in graph
    ):
        return
    for node in nodes:
        attrs = node.attrs
        if node.op == "QuantizedAvgPool" or (
            node.op == "QuantizeV2"
            and (attrs["mode"], attrs["round_mode"], attrs["T"]) in _QUANTIZES
            and (attrs["axis"], attrs["narrow_range"]) == (-1, False)
            and node.inputs[0].node.op != "Const"
        ):
            node.op = f"_Mkl{node.op}"


@op(
    "_MklQuantizeV2",
    shape=with_range(like_input),
    limits={"T": BYTES, "mode": ("MIN_FIRST", "SCALED")},
    ignores=["round_mode"],
)
def quantize(
    xp: Arrays, x: Array, low: Array, high: Array, *, T: DType, mode: str, ensure_minimum_range: float
) -> list[Array]:
    low, high = scalars(xp, low, high)
    low, high = usable_range(xp, low, high, ensure_minimum_range)
    if mode == "MIN_FIRST":
        scale = 255 / (high - low)
        scaled = x * scale - low * scale
    else:
        low, high = symmetric_range(xp, low, high, T.storage)
        scaled = x * (255 / (high - low))
    return [saturated(xp, xp.rint(scaled), T.storage), low, high]


def _channel_steps(xp: Arrays, x: Array, low: Array, high: Array) -> Array:
    require_rank(x, 4)
    low, high = channel_ranges(xp, x, low, high, 3)
    return step_of(xp, low, high, x.dtype)


@op("RequantizationRangePerChannel", shape=scalar, limits={"T": (dtypes.qint32,)})
def used_range(xp: Arrays, x: Array, low: Array, high: Array, *, clip_value_max: float) -> list[Array]:
    if x.size == 0:
        raise invalid(f"input must not be empty, got shape {list(x.shape)}")
    reach = xp.reduce("max", abs(xp.cast(x, FLOAT32)) * _channel_steps(xp, x, low, high))
    reach = xp.minimum(xp.maximum(reach, float(np.finfo(FLOAT32).tiny)), clip_value_max)
    return [xp.where(xp.reduce("min", x) < 0, -reach, 0), reach]


@op("RequantizePerChannel", shape=with_range(like_input), limits={"T": (dtypes.qint32,), "out_type": BYTES})
def requantize(xp: Arrays, x: Array, low: Array, high: Array, *wanted: Array, out_type: DType) -> list[Array]:
    y = xp.cast(x, FLOAT32) * _channel_steps(xp, x, low, high)
    low, high = scalars(xp, *wanted)
    if out_type == dtypes.qint8:
        xp.check(low < 0, lambda: invalid(f"requested_output_min must be negative for qint8, got {low}"))
    return [to_levels(xp, y, step_of(xp, low, high, out_type.storage), out_type.storage), low, high]
