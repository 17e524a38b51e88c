"""Convolutions that TensorFlow's optimisers have merged with their neighbours. The compiler fuses the parts again."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.array.padding import mirror_pad
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.image.resizing import Grid, interpolate, target_size
from tensorlet.ops.nn.activations import FUSED_ACTIVATIONS, fused_activation
from tensorlet.ops.nn.convolution import convolution_shape, correlate
from tensorlet.ops.nn.normalization import normalize, require_per_channel
from tensorlet.ops.nn.windows import Ints, Window, from_last, to_last
from tensorlet.ops.rules import dims

_OPERANDS = {("BiasAdd",): 1, ("BiasAdd", "Add"): 2, ("FusedBatchNorm",): 4}
_LIMITS = {
    "fused_ops": [*_OPERANDS, *((*steps, name) for steps in _OPERANDS for name in ("LeakyRelu", *FUSED_ACTIVATIONS))],
    "T": (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64),
    "data_format": ("NHWC", "NCHW", "NDHWC", "NCDHW"),
}


@op(
    "_FusedConv2D",
    "_FusedConv3D",
    "_FusedDepthwiseConv2dNative",
    shape=convolution_shape,
    ignores=["use_cudnn_on_gpu", "num_args"],
    limits=_LIMITS,
)
def fused_convolution(
    xp: Arrays,
    x: Array,
    filters: Array,
    args: list[Array],
    host_args: Sequence[Array] = (),
    *,
    op_name: str,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    fused_ops: tuple[str, ...],
    epsilon: float,
    leakyrelu_alpha: float,
    explicit_paddings: Ints = (),
) -> Array:
    steps = fused_ops if fused_ops in _OPERANDS else fused_ops[:-1]
    if len(args) != _OPERANDS[steps] or host_args:
        raise invalid(f"{list(fused_ops)} takes {_OPERANDS[steps]} extra inputs, got {len(args) + len(host_args)}")
    x = to_last(xp, x, data_format, len(data_format))
    require_rank(filters, x.ndim, "filter")
    window = Window.of(filters.shape[:-2], strides, padding, data_format, dilations, explicit_paddings)
    y = correlate(xp, xp.widen(x), xp.widen(filters), window, op_name)
    if steps == ("FusedBatchNorm",):
        scale, offset, mean, variance = args
        y = normalize(xp, y, scale, offset, mean, variance, epsilon)
    else:
        require_per_channel(y, bias=args[0])
        y = y + args[0]
    y = from_last(xp, y, data_format)
    if "Add" in steps:
        require_shape(args[1], y.shape, "the addend")
        y = y + args[1]
    return y if steps == fused_ops else fused_activation(xp, fused_ops[-1], y, leakyrelu_alpha)


def _padded_shape(c: ShapeContext) -> TensorShape:
    batch, *space, _ = dims(c.shapes[0], 4)
    *sizes, _, outputs = dims(c.shapes[-1], 4)
    if c.op == "FusedResizeAndPadConv2D":
        space = dims(c.as_shape(1), 2)
    if (paddings := c.value(len(c.shapes) - 2)) is None or paddings.shape != (4, 2):
        return TensorShape([batch, None, None, outputs])
    space = [None if extent is None else extent + int(pair.sum()) for extent, pair in zip(space, paddings[1:])]
    return TensorShape([batch, *Window.from_attrs(sizes, c.attrs).positions(space), outputs])


@op("FusedPadConv2D", "FusedResizeAndPadConv2D", shape=_padded_shape)
def pad_and_convolve(
    xp: Arrays, x: Array, *operands: Array, mode: str, strides: Ints, padding: str, resize_align_corners: bool = False
) -> Array:
    *size, paddings, filters = operands
    if size:
        x = interpolate(xp, xp.widen(x), target_size(xp, x, size[0]), Grid(resize_align_corners))
    require_rank(x, 4)
    require_rank(filters, 4, "filter")
    padded = mirror_pad(xp, x, paddings, mode=mode)
    if padded.shape[0] != x.shape[0] or padded.shape[3] != x.shape[3]:
        raise invalid("only the height and the width may be padded")
    return correlate(xp, padded, filters, Window.of(filters.shape[:2], strides, padding), "Conv2D")
