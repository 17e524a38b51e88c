"""The flow of data through a computation, without the weights, shape arithmetic and plumbing around it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tensorlet.base import limits
from tensorlet.base.walking import post_order
from tensorlet.core import dtypes
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.facts import NOTHING, Fact
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.inference import Inference
from tensorlet.ops.control.functional import LOOPS
from tensorlet.runtime.plan.inlining import first_argument, functions_of
from tensorlet.runtime.plan.listing import structured
from tensorlet.saving.requests import Computation, called, has_dead_tokens, inlined

_PLUMBING = frozenset({"Identity", "IdentityN", "StopGradient", "Snapshot", "Enter", "Exit", "ReadVariableOp"})
_MEASURES = frozenset({"Shape", "ShapeN", "Size", "Rank"})
_CONTROL = re.compile("(Stateless)?(While|If|Case)")
_MAX_NESTING = 8
_UPDATES = re.compile("Assign|Apply|ResourceScatter")


@dataclass(eq=False)
class FlowStep:
    """A node that works on the inputs, or an input or output itself."""

    name: str
    op: str
    role: str = "op"
    sources: list[tuple[FlowStep, str]] = field(default_factory=list)
    """The steps whose results it takes, each with the text of the result's shape."""
    weights: int = 0
    """The elements in the constants and variables that it is the first to use."""


def _shape_text(source: Output, fact: Fact) -> str:
    is_list = source.dtype is dtypes.variant
    shape = fact.held if is_list else fact.shape
    if shape.rank is None:
        return "list" if is_list else ""
    text = "\N{MULTIPLICATION SIGN}".join("?" if size is None else str(size) for size in shape.as_list()) or "scalar"
    return f"list of {text}" if is_list else text


def _bound_fact(value: object) -> Fact:
    if isinstance(value, Variable):
        return Fact(TensorShape([]), held=value.shape, held_dtype=value.dtype)
    return Fact(TensorShape(value.shape)) if isinstance(value, np.ndarray) else NOTHING


def _forward(node: Node) -> list[Node]:
    return [source.node for source in node.inputs if not source.node.op.endswith("NextIteration")]


def _origin(source: Output) -> Output:
    while source.node.op in ("Identity", "IdentityN"):
        source = source.node.inputs[source.port]
    return source


class _Walk:
    """Turns nodes into steps. The functions of loops and branches are walked in place, under their node's name."""

    def __init__(self) -> None:
        self.steps: list[FlowStep] = []
        self.made: dict[Output, FlowStep] = {}
        self.facts: dict[Output, Fact] = {}
        self._outer: dict[Output, Output] = {}
        """What is passed for each argument of a loop or branch."""
        self._claimed: set[Output] = set()
        self._visited = 0

    def add(self, name: str, op: str, role: str, inputs: Sequence[Output], outputs: Iterable[Output] = ()) -> None:
        sources = [(self.made[s], _shape_text(s, self.facts.get(s, NOTHING))) for s in inputs if s in self.made]
        self.steps.append(FlowStep(name, op, role, sources, self._weights(inputs)))
        self.made.update(dict.fromkeys(outputs, self.steps[-1]))

    def _weights(self, sources: Sequence[Output]) -> int:
        total, pending = 0, list(sources)
        while pending:
            source = pending.pop()
            if source in self._claimed or source in self.made or source.node.op.endswith("NextIteration"):
                continue
            self._claimed.add(source)
            node, fact = source.node, self.facts.get(source, NOTHING)
            if source in self._outer:
                pending.append(self._outer[source])
            elif node.inputs:
                pending += node.inputs[source.port :][:1] if node.op in _PLUMBING else node.inputs
            else:
                size = (fact.held if source.dtype is dtypes.resource else fact.shape).num_elements() or 0
                total += size if node.op != "Const" or size > (1 if source.dtype.is_floating else 16) else 0
        return total

    def function(self, function: Function, scope: str = "", depth: int = 0) -> None:
        """The facts of its inputs must be known."""
        self._visited += len(function.graph.nodes)
        limits.check_nodes(self._visited, "With its loops and branches opened, the graph")
        roots = [output.node for output in function.outputs]
        roots += [node for node in function.graph.nodes.values() if _UPDATES.search(node.op)]
        fed = {source: self.facts[source] for source in function.inputs}
        self.facts |= Inference().graph(function.graph, roots, fed)
        needed = post_order(roots, lambda node: [source.node for source in node.inputs])
        ends = set(() if depth else roots if self.made else needed)  # with no inputs to follow, every op is shown
        for node in post_order(needed, _forward):
            name = _within(scope, node.name)
            flows = any(source in self.made for source in node.inputs) and node.op not in _MEASURES
            if node.op in _PLUMBING:
                self.made |= {out: self.made[s] for out, s in zip(node.outputs, node.inputs) if s in self.made}
            elif _CONTROL.fullmatch(node.op) and depth < _MAX_NESTING and (flows or node in ends):
                self._control(node, name, function, depth + 1)
            elif flows or (node in ends and node.inputs):
                self.add(name, node.op, "op", node.inputs, node.outputs)

    def _control(self, node: Node, name: str, caller: Function, depth: int) -> None:
        """A loop starts at a step for its state. It ends, as branches do, at a step for the node itself."""
        is_loop, arguments = node.op in LOOPS, node.inputs[first_argument(node.op) :]
        results, library = node.inputs[: first_argument(node.op)], caller.graph.library
        for callee in [functions_of(node, library)["body"]] if is_loop else called(node, library):
            body, state = inlined(callee), {}
            for index, (inner, outer) in enumerate(zip(body.inputs, arguments)):
                varies = is_loop and _origin(body.outputs[index]) != inner
                self._outer[inner] = outer
                self.facts[inner] = self.facts.get(Output(node, index) if varies else outer, NOTHING)
                if varies and inner.dtype.is_floating:
                    state[inner] = outer
                elif outer in self.made:
                    self.made[inner] = self.made[outer]
            if state:
                self.add(f"{name}/state", "loop state", "op", list(state.values()), state)
            self.function(body, name, depth)
            results += [output for output in body.outputs if not is_loop or _origin(output) not in body.inputs]
        self.add(name, node.op, "op", results, node.outputs)


def _within(scope: str, name: str) -> str:
    """The nodes of a loop's or branch's function often repeat all or the end of its name."""
    parts = scope.split("/")
    if parts[1:] and name.startswith(f"{parts[0]}/"):
        return name
    repeated = ("/".join(parts[start:]) + "/" for start in range(len(parts)))
    return f"{scope}/{name.removeprefix(next(filter(name.startswith, repeated), ''))}" if scope else name


def steps_of(computation: Computation) -> list[FlowStep]:
    """Each step comes after its sources, so the edges that go back in loops are left out."""
    function, walk = inlined(computation.function), _Walk()
    if has_dead_tokens(function):
        function = inlined(structured(function) or function)
    walk.facts |= zip(function.inputs[::-1], map(_bound_fact, computation.bound[::-1]))
    for key, (position, spec) in computation.inputs.items():
        if (source := function.inputs[position]) not in walk.made:
            walk.facts[source] = Fact(spec.shape)
            walk.add(key, spec.dtype.name, "input", [], [source])
    walk.function(function)
    for key, output in zip(computation.outputs, function.outputs):
        walk.add(key, output.dtype.name, "output", [output])
    return _reaching(walk.steps)


def _reaching(steps: list[FlowStep]) -> list[FlowStep]:
    """Leaves out the steps whose results were only measured."""
    ends = [step for step in steps if step.role != "op" or _UPDATES.search(step.op) or step.op == "NextIteration"]
    kept = set(post_order(ends, lambda step: [source for source, _ in step.sources]))
    return [step for step in steps if step in kept]
