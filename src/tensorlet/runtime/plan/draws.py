"""Lets stateful random ops be compiled: a host op moves the node's stream on, and a stateless op draws the numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes, signatures
from tensorlet.core.arrays import Array, NotKnown
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op, traced
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import Arg, Attr, OpSignature
from tensorlet.graph.form import Function, new_node
from tensorlet.ops.array.shaping import sizes_of
from tensorlet.ops.control.functional import LOOPS
from tensorlet.ops.random.distributions import PHILOX
from tensorlet.ops.random.philox import BLOCKS_PER_OUTPUT, Stream, place_of, reserve
from tensorlet.ops.rules import fixed
from tensorlet.runtime.plan.instructions import RESERVE, Instruction

STATELESS = {
    "RandomUniform": "StatelessRandomUniformV2",
    "RandomStandardNormal": "StatelessRandomNormalV2",
    "RandomUniformInt": "StatelessRandomUniformIntV2",
}
_STRETCH = 1 << 63
_DEEPEST = 12
_ALGORITHM = np.array(PHILOX, np.int32)

signatures.declare(
    OpSignature(
        RESERVE,
        [Arg("shape", type_attr="T")],
        [Arg("key", dtypes.uint64), Arg("counter", dtypes.uint64)],
        [Attr("T", "type"), Attr("seed", "int"), Attr("seed2", "int")],
        stateful=True,
    )
)


@host_op(RESERVE, shape=fixed([1], [2]))
def _reserve(context: Context, shape: np.ndarray, *, seed: int, seed2: int) -> tuple[np.ndarray, np.ndarray]:
    key, *counter = reserve(context, seed, seed2, math.prod(sizes_of(NUMPY, shape)) * BLOCKS_PER_OUTPUT)
    return key, np.concatenate(counter)


class StreamVariable(Variable):
    """A node's place in its stream, as compiled code reads and assigns it: the key, and the counter's two halves.

    Without a seed, each call gets a stretch of the stream to itself, and so waits for no other.
    """

    def __init__(self, context: Context, seeds: tuple[int, int]) -> None:
        self.name, self.dtype, self.shape, self.frozen = context.name, dtypes.uint64, TensorShape([3]), False
        self.identity, self._place, self.is_seeded = context.identity, partial(place_of, context, *seeds), any(seeds)
        self.lock: Any = self._place().lock if self.is_seeded else _NoLock()

    @property
    def value(self) -> np.ndarray:
        return np.concatenate(self._place().reserve(0 if self.is_seeded else _STRETCH))

    def write(self, value: Any) -> None:
        if self.is_seeded:
            self._place().stream = Stream(*np.split(value, 3))


class _NoLock:
    def acquire(self) -> bool:
        return False


@traced(RESERVE)
def _(xp: Any, shape: Array) -> tuple[Array, Array]:
    variable = next((each for each in xp.variables if vars(each).get("identity") == xp.context.identity), None)
    if variable is None:
        raise NotKnown("a stream is only compiled along with a loop")
    place, blocks = xp.read(variable), xp.extents([math.prod(sizes_of(xp, shape)) * BLOCKS_PER_OUTPUT], np.uint64)
    xp.write(variable, xp.concat(Stream(place[:1], place[1:2], place[2:]).skip(xp, blocks), 0))
    return place[:1], place[1:]


def streams_in_loops(instructions: Iterable[Instruction], is_inside: bool = False) -> list[Variable]:
    """Those of the nodes that these instructions run again and again."""
    found: list[Variable] = []
    for each in instructions:
        if each.op == RESERVE and is_inside:
            found.append(StreamVariable(each.first, (each.node.attrs["seed"], each.node.attrs["seed2"])))
        for one in () if each.host else each.procedures:
            if one.depth < _DEEPEST and any(inner.op == RESERVE for inner in one.nested([one.function])):
                found += streams_in_loops(one.prepared().instructions, is_inside or each.op in LOOPS)
    return list({vars(each)["identity"]: each for each in found}.values())


def eager_draw(context: Context, attrs: Mapping[str, Any], stateless: Callable[..., Any]) -> Callable[..., Any]:
    """The same for an eager op, given what runs its stateless form."""
    seeds = {name: attrs[name] for name in ("seed", "seed2")}
    return lambda values: stateless([values[0], *_reserve(context, values[0], **seeds), _ALGORITHM, *values[1:]])


def split_draws(function: Function) -> None:
    """Changes a pruned function's nodes in place. The numbers drawn stay the same."""
    algorithm = new_node("algorithm", "Const", value=_ALGORITHM, dtype=dtypes.int32).outputs[0]
    for node in [node for node in function.graph.nodes.values() if node.op in STATELESS]:
        seeds = {name: node.attrs[name] for name in ("seed", "seed2")}
        stream = new_node(node.name, RESERVE, node.inputs[:1], node.control, **seeds)
        inputs = [node.inputs[0], *stream.outputs, algorithm, *node.inputs[1:]]
        draw = new_node("", STATELESS[node.op], inputs, dtype=node.dtypes[0])
        node.op, node.inputs, node.attrs = draw.op, draw.inputs, draw.attrs
