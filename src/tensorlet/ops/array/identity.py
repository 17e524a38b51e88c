"""Ops that make a constant or pass their inputs on."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.registry import host_op, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.rules import like_input, scalar

PASS_THROUGH = ("Identity", "StopGradient", "PreventGradient", "Snapshot", "DeepCopy", "GuaranteeConst")


@op("Const", "HostConst", shape=lambda c: TensorShape(c.attrs["value"].shape))
def const(xp: Arrays, *, value: np.ndarray) -> Array:
    return value


@op(*PASS_THROUGH, shape=like_input, ignores=["message"])
@op("PlaceholderWithDefault", shape=lambda c: c.attrs["shape"], ignores=["shape"])
@op("IdentityN", shape=lambda c: c.shapes)
def identity(xp: Arrays, x: Array | list[Array]) -> Array | list[Array]:
    return x


@gradient("Identity", "IdentityN", "PlaceholderWithDefault", zeros=False, sparse=True)
def pass_back(op: Applied, *given: Any) -> Gradients:
    return given


@gradient("PreventGradient")
def _prevented_gradient(op: Applied, g: Tensor) -> Gradients:
    raise LookupError(f"Gradient explicitly disabled. Reason: {op.attrs['message']}")


@op("NoOp", shape=scalar)
def no_op(xp: Arrays) -> None:
    pass


@host_op("Placeholder", "PlaceholderV2", shape=lambda c: c.attrs["shape"])
def placeholder(context: Context, *, dtype: DType, shape: TensorShape) -> None:
    raise invalid(f"You must feed a value for this placeholder, with dtype {dtype.name} and shape {shape}")


not_differentiable("Const", "StopGradient")
