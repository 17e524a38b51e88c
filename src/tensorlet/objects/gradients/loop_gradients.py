"""The gradient of While: a second loop that goes through the iterations backwards.

The forward loop gains a counter, and a list (a history) for each residual that varies. The lists are reserved at the
trip count where that can be worked out, so that the state keeps its shape and both loops compile whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any

import numpy as np

from tensorlet.autodiff.reverse import total
from tensorlet.base.locks import planning
from tensorlet.base.walking import post_order
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import scoped
from tensorlet.core.gradients import Applied
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.graph.facts import Fact
from tensorlet.objects.gradients.backward import Backward, Rewrite, has_zeros, is_pure, source_of, zeros_for
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing.control_flow import emit_loop
from tensorlet.objects.tracing.func_graph import FuncGraph, fact_of
from tensorlet.objects.tracing.views import differentiated_through, position
from tensorlet.ops.control.list_gradients import element_shape

MAX_RESERVED = 1024
"""For a loop that may stop early. With a higher bound, or an unknown one, its histories grow from nothing."""


@dataclass
class _Additions:
    """What earlier gradients added to a loop."""

    counter: int | None = None
    histories: dict[SymbolicTensor, int] = field(default_factory=dict)


@contextmanager
def _adding_to(graph: Graph) -> Iterator[None]:
    with graph.as_default(), graph.control_dependencies(None), scoped(tapes=()):
        yield


class _Forward(Rewrite):
    """The forward loop, while it is being given what the backward one needs."""

    def __init__(self, op: Applied) -> None:
        super().__init__(op, lambda operation: [*map(_state_fact, operation.inputs, operation.outputs)])
        self.test, self.body = self.views
        self._additions: _Additions = vars(self.operation).setdefault("_additions", _Additions())
        pairs = enumerate(zip(self.body.inputs, self.body.outputs))
        self.invariant = {x: port for port, (x, y) in pairs if source_of(y) is x or x.dtype is dtypes.resource}
        self._constant = dict.fromkeys(self.invariant, True)
        self._capacity = cache(self._trip_count)

    def is_constant(self, tensor: SymbolicTensor) -> bool:
        """Whether every iteration has the same value, which can be computed from outside the loop."""
        known = self._constant
        for x in post_order([tensor], lambda x: () if x in known else x.op.inputs):
            if x not in known:
                pure = is_pure(x.op._node) and all(known[y] for y in x.op.inputs)
                known[x] = pure or self.unchanged_variable(x, self.body) is not None
        return known[tensor]

    def _outside(self, tensor: SymbolicTensor, inputs: Sequence[SymbolicTensor]) -> Tensor | None:
        """What an integer of the condition or the body is before the loop, if it never changes."""
        if (value := tensor._static_value()) is not None:
            return as_tensor(value)
        if (port := position(tensor, inputs)) is not None:
            return self.operation.inputs[port] if self.body.inputs[port] in self.invariant else None
        if tensor.op.type == "Placeholder" or not is_pure(node := tensor.op._node):
            return None
        given: list[Any] = [self._outside(x, inputs) for x in tensor.op.inputs]
        if any(x is None for x in given):
            return None
        return self.operation.graph._create_op(node.op, given, node.attrs, None).outputs[tensor.value_index]

    def _bounds(self, condition: SymbolicTensor) -> Iterator[Tensor | None]:
        """For each term of the condition, how many iterations it allows, or None unless it is `counter < limit`."""
        operation = source_of(condition).op
        if operation.type == "LogicalAnd":
            for term in operation.inputs:
                yield from self._bounds(term)
            return
        x = source_of(operation.inputs[0]) if operation.type in ("Less", "LessEqual") else None
        port = position(x, self.test.inputs)
        if port is None or not operation.inputs[1].dtype.is_integer or operation.inputs[1].shape.rank != 0:
            yield None
            return
        step, limit = source_of(self.body.outputs[port]).op, self._outside(operation.inputs[1], self.test.inputs)
        counts = step.type in ("Add", "AddV2") and source_of(step.inputs[0]) is self.body.inputs[port]
        stride = step.inputs[1]._static_value() if counts else None
        if limit is None or stride is None or not np.array_equal(stride, 1):
            yield None
        else:
            yield ops.Cast(limit - self.operation.inputs[port], DstT=dtypes.int64) + int(operation.type == "LessEqual")

    def _trip_count(self) -> tuple[Tensor, bool]:
        """How many items to reserve, and whether that is sure to be enough."""
        with _adding_to(self.operation.graph):
            bounds = list(self._bounds(self.test.outputs[0]))
            known = [bound for bound in bounds if bound is not None]
            exact = len(known) == len(bounds)
            if not exact:
                fixed = [int(n) for n in map(static_value, known) if n is not None and n <= MAX_RESERVED]
                return as_tensor(max(min(fixed, default=0), 0)), False
            most = reduce(ops.Minimum, known, as_tensor(2**31 - 1, "int64"))
            return ops.Cast(ops.Maximum(most, 0), DstT=dtypes.int32), True

    def _add_state(self, initial: Tensor, fact: Fact) -> int:
        """A new loop variable. The caller gives the body its result."""
        graph = self.operation.graph
        with _adding_to(graph):
            initial = ops.Identity(initial)
        self.node.inputs.append(initial._output)
        self.inputs.append(initial)
        for view in self.views:
            view.inputs.append(view.graph.placeholder(initial.dtype, fact))
        return self.add_output(initial.dtype, fact)

    def counter(self) -> int:
        if self._additions.counter is None:
            self._additions.counter = self._add_state(zero := as_tensor(0), fact_of(zero))
            with _adding_to(self.body.graph):
                self.body.outputs.append(ops.AddV2(self.body.inputs[-1], 1))
        return self._additions.counter

    def history(self, tensor: SymbolicTensor) -> SymbolicTensor:
        """The list of a tensor's values, by iteration."""
        if tensor not in self._additions.histories:
            index, (size, exact) = self.body.inputs[self.counter()], self._capacity()
            with _adding_to(self.operation.graph):
                blank = ops.TensorListReserve(element_shape(tensor.shape), size, element_dtype=tensor.dtype)
            self._additions.histories[tensor] = self._add_state(blank, fact_of(blank))
            with _adding_to(self.body.graph):
                items = ops.TensorListSetItem(
                    self.body.inputs[-1], index, tensor, resize_if_index_out_of_bounds=not exact
                )
            self.body.outputs.append(items)
        return self.output(self._additions.histories[tensor])

    def active(self, seeded: Sequence[int]) -> list[int]:
        """The ports that a gradient flows through, from the seeded outputs to the inputs that need one."""
        ports = {x: port for port, x in enumerate(self.body.inputs)}
        feeds = [{ports[x] for x in differentiated_through([y]) if x in ports} for y in self.body.outputs]
        reached, useful = {port for port, need in enumerate(self.needs) if need}, set(seeded)
        for _ in feeds:
            reached.update([port for port, sources in enumerate(feeds) if sources & reached])
            useful.update(*[feeds[port] for port in useful])
        return sorted(reached & useful)


def _state_fact(initial: SymbolicTensor, final: SymbolicTensor) -> Fact:
    return fact_of(initial if initial.dtype is dtypes.resource else final)


class _BackwardBody(Backward):
    """Its first input counts iterations upwards, and `index` is the forward iteration that is being undone."""

    def __init__(self, loop: _Forward, count: Tensor) -> None:
        super().__init__(loop.body, _BackwardBody._recalled)  # type: ignore[arg-type]
        self._loop, self.initial = loop, [as_tensor(0)]
        self.inputs = [self.placeholder(dtypes.int32, fact_of(self.initial[0]))]
        with self.tracing():
            self.index, self.outputs = count - 1 - self.inputs[0], [self.own(self.inputs[0] + 1)]

    def recomputes(self, tensor: SymbolicTensor) -> bool:
        return super().recomputes(tensor) or (
            tensor.op.type not in ("Placeholder", "ReadVariableOp") and self._loop.is_constant(tensor)
        )

    def _recalled(self, tensor: SymbolicTensor) -> Any:
        loop = self._loop
        if tensor is loop.body.inputs[loop.counter()]:
            return self.index
        if source_of(tensor) in loop.invariant:
            return self._take(loop.inputs[loop.invariant[source_of(tensor)]], tensor._fact)
        if (outer := loop.read_before(tensor, loop.body)) is not None:
            return self._take(outer, tensor._fact)
        shape = element_shape(tensor.shape)
        item = ops.TensorListGetItem(loop.history(tensor), self.index, shape, element_dtype=tensor.dtype)
        item._fact = fact_of(tensor)
        return item

    def carry(self, initial: Tensor, fact: Fact | None = None) -> SymbolicTensor:
        self.initial.append(initial)
        self.inputs.append(self.placeholder(initial.dtype, fact or fact_of(initial)))
        return self.inputs[-1]


def _added(so_far: Tensor, g: Any) -> Any:
    """As in TensorFlow, a loop's gradients are dense. A sparse part still costs only its own rows."""
    if isinstance(g, IndexedSlices):
        return ops.TensorScatterAdd(so_far, ops.ExpandDims(g.indices, -1), g.values)
    return total([so_far, g])


def loop_gradient(op: Applied, *given: Any) -> list[Any]:
    """As in TensorFlow, an input that nothing flows to gets zeros."""
    results = _loop_gradients(op, given)
    unreached = [n for n, need in enumerate(op.needs) if need and n not in results and has_zeros(op.inputs[n])]
    return [*map((results | {n: zeros_for(op.inputs[n]) for n in unreached}).get, range(len(op.inputs)))]


def _loop_gradients(op: Applied, given: Sequence[Any]) -> dict[int, Any]:
    with planning, _Forward(op) as loop:
        seeds, forward = loop.seeds(given), loop.body
        active = loop.active(list(seeds))
        if not active:
            return {}
        count = loop.output(loop.counter())
        body = _BackwardBody(loop, count)
        carried = [port for port in active if forward.inputs[port] not in loop.invariant]
        state = {}
        for port in carried:
            initial = seeds.pop(port) if port in seeds else zeros_for(loop.operation.outputs[port])
            state[port] = body.carry(initial, fact_of(forward.inputs[port]))
        with body.tracing():
            found = body.differentiate(state, [port in active for port in range(len(forward.inputs))])
            body.outputs += body.results(
                [zeros_for(forward.inputs[n]) if found[n] is None else found[n] for n in state]
            )
        summed = [port for port in active if port not in state and found[port] is not None]
        for port in summed:
            so_far = body.carry(seeds.pop(port) if port in seeds else zeros_for(loop.inputs[port]))
            with body.tracing():
                body.outputs += body.results([_added(so_far, found[port])])
        body.tie(x for x, need in zip(op.inputs, op.needs) if need)
    test = FuncGraph("loop_gradient_cond")
    test.inputs = [test.placeholder(x.dtype, fact_of(x)) for x in body.inputs]
    with test.tracing():
        test.outputs = [test.own(test.inputs[0] < count)]
    return seeds | dict(zip([*carried, *summed], emit_loop(test, body, body.initial, "loop_gradient")[1:]))
