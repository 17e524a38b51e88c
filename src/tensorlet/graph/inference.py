"""Static shape inference over the registry's shape rules.

Only `Inference.checked` fails. Elsewhere an unknown op, or a node whose inputs cannot fit, gives unknown shapes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorlet.base import cancellation, errors
from tensorlet.base.timeouts import interruptible
from tensorlet.base.walking import post_order
from tensorlet.core import kernels, registry
from tensorlet.core.signatures import FuncRef
from tensorlet.graph.facts import NOTHING, Fact, apply_rule
from tensorlet.graph.form import Function, Graph, Node, Output

_CONTROL_FLOW = frozenset(prefix + op for prefix in ("", "Stateless") for op in ("If", "Case", "While"))
_MAX_DEPTH = 40
"""Functions that nest deeper than this are not looked into."""
MAX_VISITS = 100_000
"""How many nodes are looked at below one call. Calls with other arguments at each level could double without end."""
_MAX_ROUNDS = 6
"""How often a loop's shapes may be relaxed before they are given up."""


def _is_back_edge(source: Output) -> bool:
    return source.node.op.endswith("NextIteration")


class Inference:
    """Remembers what each function gives for the arguments that it has seen."""

    def __init__(self) -> None:
        self.callers: list[Function] = []
        self.answers: dict[Any, list[Fact]] = {}
        self._visited = 0

    @interruptible
    def graph(
        self,
        graph: Graph,
        ends: Sequence[Node],
        fed: Mapping[Output, Fact],
        refine: Callable[[Node, list[Fact]], list[Fact]] | None = None,
    ) -> dict[Output, Fact]:
        """The facts of `ends` and their ancestors, up to those that are `fed`. `refine` may add to each node's.

        Version 1 loops start from the shapes that enter them, which are relaxed until the back edges agree.
        """
        needed = post_order(ends, lambda node: [source.node for source in node.inputs if source not in fed])
        back_edges = {source for node in needed for source in node.inputs if _is_back_edge(source)}
        order = post_order(needed, lambda n: [s.node for s in n.inputs if s not in fed and s not in back_edges])
        assumed: dict[Output, Fact] = {}
        for round_ in range(_MAX_ROUNDS + 1):
            if round_ == _MAX_ROUNDS:
                assumed = dict.fromkeys(back_edges, NOTHING)
            facts = {source: fed[source] for node in order for source in (*node.inputs, *node.outputs) if source in fed}
            for node in order:
                inputs = [facts.get(source, NOTHING) for source in node.inputs if source not in back_edges]
                if back_edges.intersection(node.inputs):
                    inputs = [fact.without_value() for fact in inputs]
                    inputs += [assumed[source] for source in node.inputs if source in assumed]
                results = self.node(node, inputs, graph)
                for output, fact in zip(node.outputs, refine(node, results) if refine else results):
                    facts.setdefault(output, fact)
            relaxed = {edge: facts[edge].either(assumed.get(edge, facts[edge])) for edge in back_edges}
            if all(edge in assumed and fact.key() == assumed[edge].key() for edge, fact in relaxed.items()):
                break
            assumed = relaxed
        return facts

    def node(self, node: Node, inputs: list[Fact], graph: Graph) -> list[Fact]:
        try:
            cancellation.poll()
            results = self.functional(node, inputs, graph.library)
            if results is None and (found := registry.find(node.op)) is not None:
                results = apply_rule(found, node, inputs)
        except kernels.KERNEL_FAULTS:
            cancellation.poll()
            results = None
        return results if results and len(results) == len(node.dtypes) else [NOTHING] * len(node.dtypes)

    def checked(self, node: Node, inputs: list[Fact], graph: Graph) -> list[Fact]:
        """As `node`, for one that is being built: inputs that cannot fit are a ValueError."""
        declared = node.attrs.get("output_shapes") if node.op in _CONTROL_FLOW else None
        if declared and len(declared) == len(node.dtypes):
            if all(dtype.is_numpy_compatible for dtype in node.dtypes):
                return [*map(Fact, declared)]
            inferred = self.node(node, inputs, graph)
            return [Fact(shape, held=f.held, held_dtype=f.held_dtype) for shape, f in zip(declared, inferred)]
        found = registry.find(node.op)
        if found is None or node.op in _CONTROL_FLOW or node.op.endswith("PartitionedCall"):
            return self.node(node, inputs, graph)
        try:
            results = apply_rule(found, node, inputs)
        except (errors.InvalidArgumentError, ValueError, IndexError) as error:
            shapes = ", ".join(str(fact.shape) for fact in inputs)
            raise ValueError(f"{error}, for {node.op} node {node.name!r} with input shapes: {shapes}") from None
        except kernels.KERNEL_FAULTS:
            results = []
        return results if len(results) == len(node.dtypes) else [NOTHING] * len(node.dtypes)

    def functional(self, node: Node, inputs: list[Fact], library: Mapping[str, Function]) -> list[Fact] | None:
        def call(callee: FuncRef | Function, arguments: list[Fact]) -> list[Fact]:
            return self.call(library[callee.name] if isinstance(callee, FuncRef) else callee, arguments)

        match node.op.removeprefix("Stateless").removeprefix("Stateful"):
            case "PartitionedCall":
                return call(node.attrs["f"], inputs)
            case "If" | "Case":
                branches = node.attrs.get("branches") or (node.attrs["then_branch"], node.attrs["else_branch"])
                results = call(branches[0], inputs[1:])
                for branch in branches[1:]:
                    results = [a.either(b) for a, b in zip(results, call(branch, inputs[1:]))]
                return results
            case "While":
                state = inputs
                for _ in range(_MAX_ROUNDS):
                    after = call(node.attrs["body"], state)
                    relaxed = [old if new.key() == old.key() else old.either(new) for old, new in zip(state, after)]
                    if [fact.key() for fact in relaxed] == [fact.key() for fact in state]:
                        return state
                    state = relaxed
                return []
        return None

    def call(self, function: Function, arguments: list[Fact]) -> list[Fact]:
        key = function, *(fact.key() for fact in arguments)
        if key not in self.answers:
            if (
                function in self.callers
                or len(self.callers) >= _MAX_DEPTH
                or (self.callers and self._visited > MAX_VISITS)
            ):
                return [NOTHING] * len(function.outputs)
            self._visited = self._visited + len(function.graph.nodes) if self.callers else 0
            self.callers.append(function)
            try:
                fed = dict(zip(function.inputs, arguments, strict=True))
                facts = self.graph(function.graph, [o.node for o in function.outputs if o not in fed], fed) | fed
            finally:
                self.callers.pop()
            self.answers[key] = [facts[output] for output in function.outputs]
        return self.answers[key]
