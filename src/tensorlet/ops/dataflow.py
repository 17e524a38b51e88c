"""Version 1 control flow. In a graph these ops are raised to If and While, or run with dead tokens.

The kernels say what each op does on its own, when all its inputs are live.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.rules import SCALAR, like_input, scalar


@host_op("Switch", "RefSwitch", "_SwitchN", shape=like_input, ignores=["num_outs"])
def switch(context: Context, data: Any, choice: np.ndarray) -> None:
    raise invalid("only one output of a Switch has a value, so it can only run in a graph")


def _any_of(shapes: Any) -> TensorShape:
    return reduce(TensorShape.most_specific_compatible_shape, shapes)


def _merge_shapes(c: ShapeContext) -> list[TensorShape]:
    return [_any_of(c.shapes), SCALAR]


@host_op("Merge", "RefMerge", shape=_merge_shapes)
def merge(context: Context, inputs: list[Any]) -> tuple[Any, int]:
    return inputs[0], 0


@host_op("Enter", "RefEnter", shape=like_input, ignores=["frame_name", "is_constant", "parallel_iterations"])
@host_op("Exit", "RefExit", "NextIteration", "RefNextIteration", "RefIdentity", "LoopCond", shape=like_input)
def pass_on(context: Context, data: Any) -> Any:
    return data


@host_op("ControlTrigger", shape=scalar)
def control_trigger(context: Context) -> None:
    pass


@host_op("RefSelect", shape=lambda c: _any_of(c.shapes[1:]))
def ref_select(context: Context, index: np.ndarray, inputs: list[Any]) -> Any:
    if index.ndim != 0 or not 0 <= index < len(inputs):
        raise invalid(f"Index must be a scalar in the range [0, {len(inputs)}) but got {index}")
    return inputs[int(index)]
