"""Ops that run functions. A plan hands each function attr to the kernel as a `Callee`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.form import Function
from tensorlet.ops.rules import UNKNOWN, scalar, unknown

PLAIN_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
CALLS = (*PLAIN_CALLS, "BatchFunction")
IFS, CASES = ("If", "StatelessIf"), ("Case", "StatelessCase")
LOOPS = ("While", "StatelessWhile")
FUNCTIONAL = (*CALLS, *IFS, *CASES, *LOOPS)
_BATCHING = (
    "allowed_batch_sizes", "batch_padding_policy", "batching_queue", "container",
    "enable_batching_task_lazy_cancellation", "enable_large_batch_splitting", "enable_priority_aware_batch_scheduler",
    "enable_priority_aware_batch_scheduler_resplit", "low_priority_allowed_batch_sizes",
    "low_priority_batch_timeout_micros", "low_priority_max_batch_size", "low_priority_max_enqueued_batches",
    "max_enqueued_batches", "mixed_priority_policy", "num_warmup_batch_threads", "per_criticality_batch_timeout_micros",
    "shared_name",
)  # fmt: skip


class Callee(Protocol):
    function: Function
    invariant: Collection[int]
    """The positions at which the function returns its own argument."""

    def __call__(self, xp: Arrays, arguments: Sequence[Array]) -> list[Array]: ...


def _declared(c: ShapeContext) -> TensorShape | Sequence[TensorShape]:
    shapes = c.attrs["output_shapes"]
    return shapes if len(shapes) == c.num_outputs else UNKNOWN


@op("ToBool", shape=scalar)
def to_bool(xp: Arrays, x: Array) -> Array:
    """A scalar is true unless it is zero or an empty string; any other tensor is true unless it is empty."""
    if x.ndim:
        return np.asarray(bool(x.size > 0))
    return x if x.dtype == bool else x != xp.zeros((), x.dtype)


@op(*PLAIN_CALLS, shape=unknown, ignores=["config", "config_proto", "executor_type"])
@op("BatchFunction", shape=unknown, ignores=_BATCHING, lacks="Each call runs at once, unpadded and on its own.")
def call(xp: Arrays, arguments: list[Array], captured: Sequence[Array] = (), *, f: Callee) -> list[Array]:
    return f(xp, [*arguments, *captured])


@op("FakeParam", shape=unknown)
def fake_parameter(xp: Arrays, *, dtype: DType, shape: TensorShape) -> Array:
    """Stands in one branch for a value that only the other computes. Nothing may depend on its content."""
    return xp.zeros(tuple(shape) if shape.is_fully_defined() else (0,) * (shape.rank or 0), dtype.storage)


@op("DeviceIndex", shape=scalar, constant=True)
def device_index(xp: Arrays, *, device_names: Sequence[str]) -> int:
    """Picks the branch of a Case that was written for the CPU, or else the last one."""
    return [*device_names, "CPU"].index("CPU")


@op(*IFS, shape=_declared, ignores=["output_shapes"])
def if_(
    xp: Arrays, condition: Array, arguments: list[Array], *, then_branch: Callee, else_branch: Callee
) -> list[Array]:
    branches = [lambda: else_branch(xp, arguments), lambda: then_branch(xp, arguments)]
    return xp.case(xp.cast(to_bool(xp, condition), np.int32), branches)


@op(*CASES, shape=_declared, ignores=["output_shapes"])
def case(xp: Arrays, index: Array, arguments: list[Array], *, branches: Sequence[Callee]) -> list[Array]:
    if index.ndim:
        raise invalid(f"branch_index must be a scalar, got shape {list(index.shape)}")
    return xp.case(index, [partial(branch, xp, arguments) for branch in branches])


@op(*LOOPS, shape=_declared, ignores=["output_shapes", "parallel_iterations"])
def while_(xp: Arrays, initial: list[Array], *, cond: Callee, body: Callee) -> list[Array]:
    varying = [position for position in range(len(initial)) if position not in body.invariant]

    def whole(state: list[Array]) -> list[Array]:
        values = list(initial)
        for position, value in zip(varying, state):
            values[position] = value
        return values

    def proceed(state: list[Array]) -> Array:
        (condition,) = cond(xp, whole(state))
        return to_bool(xp, condition)

    def step(state: list[Array]) -> list[Array]:
        values = body(xp, whole(state))
        return [values[position] for position in varying]

    return whole(xp.loop(proceed, step, [initial[position] for position in varying]))


not_differentiable("DeviceIndex", "FakeParam", "ToBool")
