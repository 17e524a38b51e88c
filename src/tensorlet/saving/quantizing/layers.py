"""Has a product take its input as small integers too, and add in 32 bits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler.machine import Machine
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Output, new_node
from tensorlet.graph.v1.editing import become
from tensorlet.saving.quantizing.weights import TOP, Weights, constant, einsum_parts

_SHALLOWEST, _NARROWEST, _DEEPEST = 32, 16, 2**31 // (255 * TOP)
_TINY = np.float32(1e-30)


class Scaling(NamedTuple):
    """A layer's input is `step * (level - zero)`. With no step, each row gets its own in each call."""

    step: float = 0
    zero: int = 0
    is_wide: bool = False
    """Whether the levels have up to 16 bits, and not 8."""


@dataclass(eq=False)
class Layer:
    node: Node
    weights: Weights

    def __post_init__(self) -> None:
        self.is_convolution = self.node.op == "Conv2D"
        self.summed = len(parts[0]) if self.node.op == "Einsum" and (parts := einsum_parts(self.node)) else 1
        """How many of the input's last axes make a row."""
        self.widest = min(2**15 - 1, (2**31 - 1) // (TOP * self.weights.array.size // self.weights.scales.size))
        """The highest level of its input for which no sum can overflow."""

    def gains(self, machine: Machine) -> bool:
        """Whether it would be quicker in integers."""
        outputs, shape, attrs = self.weights.scales.size, self.weights.array.shape, self.node.attrs
        if outputs < _NARROWEST or not _SHALLOWEST <= math.prod(shape) // outputs <= _DEEPEST:
            return False
        if not self.is_convolution:
            return True
        is_winograd = shape[:2] == (3, 3) and set(attrs["strides"]) == set(attrs["dilations"]) == {1}
        return shape[-2] >= 8 and bool(machine.multiplied_bytes or not is_winograd)


def _takes_rows(node: Node, weights: Weights) -> bool:
    if "MatMul" in node.op:
        return weights.array.ndim == 2 and not (node.attrs.get("transpose_a") or node.attrs.get("adj_x"))
    return node.op == "Einsum" or (node.op == "Conv2D" and node.attrs["data_format"] == "NHWC")


def find(all_weights: list[Weights]) -> list[Layer]:
    """The products whose inputs can be watched, so not those in loops and branches."""
    return [
        Layer(consumer.node, weights)
        for weights in all_weights
        for consumer in weights.consumers
        if consumer.is_outermost and consumer.axes == weights.axes and _takes_rows(consumer.node, weights)
    ]


def multiply_in_integers(layer: Layer, scale: Scaling) -> None:
    node, scales = layer.node, layer.weights.scales

    def add(op: str, *inputs: Any, **attrs: Any) -> Output:
        taken = [x if isinstance(x, Output) else constant(f"{node.name}/{op}/given", x) for x in inputs]
        return Output(new_node(f"{node.name}/{op}", op, taken, **attrs), 0)

    x, factors = node.inputs[0], scales.reshape([scales.shape[axis] for axis in layer.weights.axes])
    top, kind = (layer.widest, dtypes.int16) if scale.is_wide else (TOP, dtypes.int8)
    if not scale.step:
        largest = add("Max", add("Abs", x), np.arange(-layer.summed, 0, dtype=np.int32), keep_dims=True)
        largest = add("Maximum", largest, _TINY)
        levels = add("Mul", x, add("RealDiv", np.float32(top), largest))
    else:
        low, high, kind = (-top, top, kind) if scale.is_wide else (0, 255, dtypes.uint8)
        levels = add("Mul", x, np.float32(1 / scale.step))
        levels = add("AddV2", levels, np.float32(scale.zero)) if scale.zero else levels
        levels = add("Minimum", add("Maximum", levels, np.float32(low)), np.float32(high))
    left = add("Cast", add("Cast", add("Rint", levels), DstT=kind), DstT=dtypes.int32)
    left = add("Sub", left, np.int32(scale.zero)) if scale.zero else left
    factors = factors * np.float32(scale.step or 1 / top)
    divisors = scales.ravel() if layer.weights.axes == (-1,) else scales
    right = add("Cast", add("Rint", add("RealDiv", node.inputs[1], divisors)), DstT=dtypes.int32)
    attrs = {name: value for name, value in node.attrs.items() if name not in ("T", "Ta", "Tb", "Tout")}
    sums = add(node.op.replace("V3", "V2"), left, right, **attrs)
    result = add("Cast", sums, DstT=dtypes.float32)
    if not scale.step:
        if layer.summed > 1:
            largest = add("Squeeze", largest, squeeze_dims=tuple(range(-layer.summed, -1)))
        for _ in range(factors.ndim - 1):
            largest = add("ExpandDims", largest, np.int32(-1))
        result = add("Mul", result, largest)
    become(node, "Mul", [result, constant(f"{node.name}/factors", factors)])


def fitted_scale(rows: np.ndarray, low: float, high: float) -> tuple[Scaling, float]:
    """The scale that keeps most of a sample, and the share that it loses. The range may cut off rare extremes."""

    def fitted(share: float) -> tuple[float, Scaling]:
        step = max((max(high, 0) - min(low, 0)) * share / 255, float(_TINY))
        zero = round(-min(low, 0) * share / step)
        kept = np.clip(np.rint(rows / step), -zero, 255 - zero) * step
        return _loss(kept, rows), Scaling(step, zero)

    loss, scale = min(map(fitted, (1.0, 0.85, 0.7, 0.55)))
    return scale, loss


def wide_scale(layer: Layer, low: float, high: float) -> Scaling:
    """For a convolution it leaves room for inputs twice as large as any seen."""
    return Scaling(2 * max(-low, high, float(_TINY)) / layer.widest if layer.is_convolution else 0, 0, True)


def loss_by_rows(rows: np.ndarray) -> float:
    steps = np.maximum(np.abs(rows).max(1, keepdims=True), _TINY) / TOP
    return _loss(np.rint(rows / steps) * steps, rows)


def _loss(kept: np.ndarray, rows: np.ndarray) -> float:
    """Against how much the rows differ from each other, as a part that they all share says nothing."""
    spread = (rows - rows.mean(0) if len(rows) > 1 else rows).astype(np.float64)
    return math.sqrt(np.square(kept - rows, dtype=np.float64).sum() / max(np.square(spread).sum(), 1e-300))
