"""Lets stateful random ops be compiled: a host op moves the node's stream on, and a stateless op draws the numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorlet.core import dtypes, signatures
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op
from tensorlet.core.signatures import Arg, Attr, OpSignature
from tensorlet.graph.form import Function, new_node
from tensorlet.ops.array.shaping import sizes_of
from tensorlet.ops.random.distributions import PHILOX
from tensorlet.ops.random.philox import BLOCKS_PER_OUTPUT, reserve
from tensorlet.ops.rules import fixed

STATELESS = {"RandomUniform": "StatelessRandomUniformV2", "RandomStandardNormal": "StatelessRandomNormalV2"}
_RESERVE = "_ReserveRandomStream"
_ALGORITHM = np.array(PHILOX, np.int32)

signatures.declare(
    OpSignature(
        _RESERVE,
        [Arg("shape", type_attr="T")],
        [Arg("key", dtypes.uint64), Arg("counter", dtypes.uint64)],
        [Attr("T", "type"), Attr("seed", "int"), Attr("seed2", "int")],
        stateful=True,
    )
)


@host_op(_RESERVE, shape=fixed([1], [2]))
def _reserve(context: Context, shape: np.ndarray, *, seed: int, seed2: int) -> tuple[np.ndarray, np.ndarray]:
    key, *counter = reserve(context, seed, seed2, math.prod(sizes_of(NUMPY, shape)) * BLOCKS_PER_OUTPUT)
    return key, np.concatenate(counter)


def eager_draw(context: Context, attrs: Mapping[str, Any], stateless: Callable[..., Any]) -> Callable[..., Any]:
    """The same for an eager op, given what runs its stateless form."""
    seeds = {name: attrs[name] for name in ("seed", "seed2")}
    return lambda values: stateless([*values, *_reserve(context, *values, **seeds), _ALGORITHM])


def split_draws(function: Function) -> None:
    """Changes a pruned function's nodes in place. The numbers drawn stay the same."""
    algorithm = new_node("algorithm", "Const", value=_ALGORITHM, dtype=dtypes.int32).outputs[0]
    for node in [node for node in function.graph.nodes.values() if node.op in STATELESS]:
        seeds = {name: node.attrs[name] for name in ("seed", "seed2")}
        stream = new_node(node.name, _RESERVE, node.inputs, node.control, **seeds)
        draw = new_node("", STATELESS[node.op], [*node.inputs, *stream.outputs, algorithm], dtype=node.dtypes[0])
        node.op, node.inputs, node.attrs = draw.op, draw.inputs, draw.attrs
