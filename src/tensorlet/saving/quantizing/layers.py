"""Has a product take its input as small integers too, and add in 32 bits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import winograd
from tensorlet.core import dtypes
from tensorlet.graph.form import Function, Node, Output, new_node
from tensorlet.graph.v1.editing import become, predecessors
from tensorlet.saving.quantizing.rounding import TOP, rounded, scales_for
from tensorlet.saving.quantizing.scaling import TINY, Scaling, Seen
from tensorlet.saving.quantizing.weights import ByteStore, Rounded, Weights, constant, einsum_parts

_SHALLOWEST, _NARROWEST, _DEEPEST = 16, 16, 2**31 // (255 * TOP)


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
        shape, attrs = self.weights.array.shape, self.node.attrs
        self.row_shape = shape[-2:-1] if self.is_convolution else shape[1:] if self.is_turned else shape[: self.summed]
        self.matrices = self.weights.as_matrices(math.prod(self.row_shape))
        self.is_padded = self.is_convolution and (len(self.matrices) > 1 or attrs["padding"] == "EXPLICIT")

    @property
    def is_turned(self) -> bool:
        return self.weights.axes == (-2,)

    def stored(self, seen: Seen, scaling: Scaling | None, machine: Machine) -> Rounded:
        """Its weights, rounded for an input that is scaled so, or that stays in floats."""
        steps = np.ones(len(seen.low), np.float32) if scaling is None else scaling.steps / scaling.steps.max()
        is_small = scaling is not None and not scaling.widest and machine.sums_bytes_in_halves
        scales = scales_for(evened := self.matrices * steps[:, None], is_small)
        centre = scaling.centre if scaling and len(self.weights.consumers) == 1 else np.zeros_like(steps)
        window = self.weights.array.shape[:2] if self.is_convolution else (1, 1)
        exact = (evened / scales).reshape(*window, *evened.shape[1:])
        likeness = seen.likeness ** (self.node.attrs["dilations"][1:3] if self.is_convolution else 1)
        levels = rounded(exact, [*seen.moments(steps, centre)], seen.count, likeness, is_small).reshape(evened.shape)
        divisors = steps.reshape(*self.row_shape, *[1] * (0 if self.is_turned else len(self.weights.axes)))
        levels, scales = self.weights.from_matrices(levels), scales.reshape(self.weights.scales.shape)
        return Rounded(levels, scales, None if (steps == 1).all() else divisors)

    def work(self, seen: Seen) -> float:
        """About how many multiplications a call takes."""
        rows = math.prod(seen.shape[: -self.summed]) / math.prod(self.node.attrs.get("strides", ()))
        return rows * self.weights.array.size

    def gains(self, seen: Seen, machine: Machine) -> bool:
        """Whether it would be quicker in integers."""
        outputs, shape, attrs = self.weights.scales.size, self.weights.array.shape, self.node.attrs
        if outputs < _NARROWEST or not _SHALLOWEST <= math.prod(shape) // outputs <= _DEEPEST:
            return False
        if not self.is_convolution:
            return True
        is_winograd = shape[:2] == (3, 3) and set(attrs["strides"]) == set(attrs["dilations"]) == {1}
        gain = 4 if machine.multiplied_bytes else 2.3 if machine.sums_bytes_in_halves else 1.5
        if is_winograd and winograd.choose(machine, (1, *seen.shape[1:3]), shape[2], outputs, True, gain):
            return False
        return shape[-2] >= 8


def _takes_rows(node: Node, weights: Weights) -> bool:
    if "MatMul" in node.op:
        return weights.array.ndim == 2 and not (node.attrs.get("transpose_a") or node.attrs.get("adj_x"))
    return node.op == "Einsum" or (node.op == "Conv2D" and node.attrs["data_format"] == "NHWC")


def find(function: Function, all_weights: list[Weights]) -> list[Layer]:
    """The products whose inputs can be watched, so not those in loops and branches, in the order that they run."""
    places = {node: place for place, node in enumerate(post_order(function.ends(), predecessors))}
    found = [
        Layer(consumer.node, weights)
        for weights in all_weights
        for consumer in weights.consumers
        if consumer.is_plain and consumer.axes == weights.axes and _takes_rows(consumer.node, weights)
    ]
    return sorted(found, key=lambda layer: places[layer.node])


def multiply_in_integers(layer: Layer, scaling: Scaling, store: ByteStore, shared: dict[Any, Output]) -> None:
    """Layers that take one input alike use the same constants, from `shared`, so that it is converted once."""
    node, (stored, weights) = layer.node, store.get(layer.weights)

    def add(op: str, *inputs: Any, **attrs: Any) -> Output:
        taken = [x if isinstance(x, Output) else constant(f"{node.name}/{op}/given", x) for x in inputs]
        return Output(new_node(f"{node.name}/{op}", op, taken, **attrs), 0)

    def for_channels(numbers: np.ndarray) -> Output:
        numbers = numbers[0] if (numbers == numbers[0]).all() else numbers.reshape(layer.row_shape)
        return shared.setdefault((numbers.shape, numbers.tobytes()), constant(f"{node.name}/channels", numbers))

    (low, high), result_shape = scaling.ends, [stored.scales.shape[axis] for axis in layer.weights.axes]
    levels = add("Mul", node.inputs[0], for_channels(1 / scaling.steps))
    levels = add("AddV2", levels, for_channels(scaling.zeros)) if scaling.zeros.any() else levels
    if scaling.by_rows:
        largest = add("Max", add("Abs", levels), np.arange(-layer.summed, 0, dtype=np.int32), keep_dims=True)
        largest = add("Maximum", largest, TINY)
        levels = add("Mul", levels, add("RealDiv", np.float32(high), largest))
    else:
        levels = add("Minimum", add("Maximum", levels, np.float32(low)), np.float32(high))
    kind = dtypes.int16 if scaling.widest else dtypes.int8 if low else dtypes.uint8
    left = add("Cast", add("Cast", add("Rint", levels), DstT=kind), DstT=dtypes.int32)
    left = add("Sub", left, np.int32(scaling.zeros[0])) if layer.is_padded and scaling.zeros.any() else left
    attrs = {name: value for name, value in node.attrs.items() if name not in ("T", "Ta", "Tb", "Tout")}
    sums = add(node.op.replace("V3", "V2"), left, add("Cast", weights, DstT=dtypes.int32), **attrs)
    result, factors = add("Cast", sums, DstT=dtypes.float32), stored.scales.ravel() * np.float64(scaling.steps.max())
    if scaling.by_rows:
        if layer.summed > 1:
            largest = add("Squeeze", largest, squeeze_dims=tuple(range(-layer.summed, -1)))
        for _ in result_shape[1:]:
            largest = add("ExpandDims", largest, np.int32(-1))
        result = add("Mul", result, largest)
    scales = constant(
        f"{node.name}/factors", np.float32(factors / (high if scaling.by_rows else 1)).reshape(result_shape)
    )
    if layer.is_padded or not (scaling.centre.any() or scaling.zeros.any()):
        become(node, "Mul", [result, scales])
        return
    whole = stored.levels.T if layer.is_turned else stored.levels.reshape(layer.matrices.shape[1:])
    offsets = scaling.centre @ layer.matrices[0] - (scaling.centre / scaling.steps + scaling.zeros) @ whole * factors
    become(
        node,
        "AddV2",
        [add("Mul", result, scales), constant(f"{node.name}/offsets", np.float32(offsets).reshape(result_shape))],
    )
