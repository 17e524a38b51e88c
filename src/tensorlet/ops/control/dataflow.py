"""Version 1 control flow. In a graph these ops are raised to If and While, or run with dead tokens.

The kernels say what each op does on its own, when all its inputs are live.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.rules import SCALAR, like_input, scalar


@host_op("Switch", "RefSwitch", "_SwitchN", shape=like_input, ignores=["num_outs"])
def switch(context: Context, data: Any, choice: np.ndarray) -> None:
    raise invalid("only one output of a Switch has a value, so it can only run in a graph")


@gradient("Switch", "RefSwitch", zeros=False)
def _switch_gradient(op: Applied, *given: Any) -> Gradients:
    """A side that has no gradient gives zeros when it is taken."""
    data, choice = op.inputs
    if data.dtype is dtypes.resource:
        data = ops.ReadVariableOp(data, dtype=next(g.dtype for g in given if g is not None))
    return ops.Merge(
        [ops.Switch(ops.ZerosLike(data), choice)[side] if g is None else g for side, g in enumerate(given)]
    )[0]


def _any_of(shapes: Any) -> TensorShape:
    return reduce(TensorShape.most_specific_compatible_shape, shapes)


def _merge_shapes(c: ShapeContext) -> list[TensorShape]:
    return [_any_of(c.shapes), SCALAR]


@host_op("Merge", "RefMerge", shape=_merge_shapes)
def merge(context: Context, inputs: list[Any]) -> tuple[Any, int]:
    return inputs[0], 0


@gradient("Merge", "RefMerge")
def _merge_gradient(op: Applied, g: Tensor, _: None) -> Gradients:
    return [ops.Switch(g, ops.Equal(op.outputs[1], index))[1] if need else None for index, need in enumerate(op.needs)]


@host_op("Enter", "RefEnter", shape=like_input, ignores=["frame_name", "is_constant", "parallel_iterations"])
@host_op("Exit", "RefExit", "NextIteration", "RefNextIteration", "RefIdentity", "LoopCond", shape=like_input)
def pass_on(context: Context, data: Any) -> Any:
    return data


gradient("RefIdentity", sparse=True)(lambda op, g: g)
not_differentiable("LoopCond")


@gradient("Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration")
def _loop_gradient(op: Applied, g: Tensor) -> Gradients:
    message = "A version 1 loop is differentiated as a whole, by `tf.gradients`, and not by a tape."
    raise errors.UnimplementedError(None, None, message)


@host_op("ControlTrigger", shape=scalar)
def control_trigger(context: Context) -> None:
    pass


@host_op("RefSelect", shape=lambda c: _any_of(c.shapes[1:]))
def ref_select(context: Context, index: np.ndarray, inputs: list[Any]) -> Any:
    if index.ndim != 0 or not 0 <= index < len(inputs):
        raise invalid(f"Index must be a scalar in the range [0, {len(inputs)}) but got {index}")
    return inputs[int(index)]
