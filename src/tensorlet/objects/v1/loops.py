"""A version 1 while loop from a condition graph and a body graph, as `TF_NewWhile` and `TF_FinishWhile` build it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.formats import messages
from tensorlet.graph import attr_values, versions
from tensorlet.graph.exporting import spelled
from tensorlet.objects.graphs.graph import Graph, placeholder
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.v1.importing import CONTROL, has_scope, port_of


class WhileLoop:
    """Build in `cond_graph` and `body_graph`, set `name`, `cond_output` and `body_outputs`, then call `finish`."""

    def __init__(self, graph: Graph, inputs: Sequence[SymbolicTensor]) -> None:
        if not inputs:
            raise invalid("TF_NewWhile() must be passed at least one input")
        self.graph, self.inputs = graph, list(inputs)
        self.cond_graph, self.cond_inputs = self._inner_graph("cond_input")
        self.body_graph, self.body_inputs = self._inner_graph("body_input")
        self.name: str | None = None
        self.cond_output: SymbolicTensor | None = None
        self.body_outputs: list[SymbolicTensor | None] = [None] * len(inputs)

    def _inner_graph(self, stem: str) -> tuple[Graph, list[SymbolicTensor]]:
        with Graph().as_default() as graph:
            return graph, [placeholder(x.dtype, name=f"{stem}{index}") for index, x in enumerate(self.inputs)]

    def _checked(self) -> tuple[str, SymbolicTensor, list[SymbolicTensor]]:
        test, results = self.cond_output, [y for y in self.body_outputs if y is not None]
        absent = [f"body_outputs[{index}]" for index, y in enumerate(self.body_outputs) if y is None]
        if test is None or absent or not self.name:
            unset = "cond_output" if test is None else absent[0] if absent else "name"
            raise invalid(f"TF_WhileParams `{unset}` field isn't set")
        if test.graph is not self.cond_graph or any(y.graph is not self.body_graph for y in results):
            raise invalid(f"The results of loop {self.name!r} must be tensors of its own condition and body graphs")
        if test.dtype is not dtypes.bool or not test.shape.is_compatible_with([]):
            raise invalid(f"The condition of loop {self.name!r} must be a boolean scalar, not {test!r}")
        name, number = self.name, 0
        while has_scope(self.graph, name):
            number += 1
            name = f"{self.name}_{number}"
        return name, test, results

    def finish(self) -> list[SymbolicTensor]:
        """Adds the loop to the graph, and gives its results."""
        graph, graph_def = self.graph, messages.GraphDef(versions={"producer": versions.CURRENT})
        with graph._lock:
            name, test, results = self._checked()

            def names(op: str) -> list[str]:
                return [f"{name}/{op}_{n}" if n else f"{name}/{op}" for n in range(len(self.inputs))]

            def add(op: str, *inputs: Sequence[str], **attrs: Any) -> list[str]:
                for node_name, x, *sources in zip(names(op), self.inputs, *inputs):
                    node = graph_def.node.add(name=node_name, op=op, input=sources)
                    for key, value in (attrs if op == "LoopCond" else {"T": x.dtype, **attrs}).items():
                        attr_values.encode(value, node.attr[key])
                return names(op)

            enters = add("Enter", [spelled(x._output) for x in self.inputs], frame_name=name)
            merges = add("Merge", enters, names("NextIteration"), N=2)
            tested = _copy(self.cond_inputs, merges, [test], f"{name}/cond/", graph_def)
            switches = add("Switch", merges, add("LoopCond", tested)[:1] * len(merges))
            current = add("Identity", [f"{switch}:1" for switch in switches])
            add("NextIteration", _copy(self.body_inputs, current, results, f"{name}/body/", graph_def))
            exits = add("Exit", switches)
            graph._add(graph_def, lambda: graph._check_nodes(graph_def, strict=True))
        return [graph._operation(leave).outputs[0] for leave in exits]


def _copy(
    inputs: Sequence[SymbolicTensor], sources: list[str], outputs: Sequence[SymbolicTensor], prefix: str, graph_def: Any
) -> list[str]:
    """Copies the graph of `inputs` under a prefix. Nodes without inputs wait for a source, to be in the frame."""
    inner, replaced = inputs[0].graph.as_graph_def(), {x.op.name: source for x, source in zip(inputs, sources)}

    def renamed(text: str) -> str:
        name, index = port_of(text)
        name = replaced.get(name, prefix + name)
        return f"^{name}" if index == CONTROL else f"{name}:{index}" if index else name

    for node in inner.node:
        if node.name not in replaced:
            node.name, node.input[:] = prefix + node.name, [*map(renamed, node.input)] or [f"^{sources[0]}"]
            if "frame_name" in node.attr:
                node.attr["frame_name"].s = prefix.encode() + node.attr["frame_name"].s
            graph_def.node.append(node)
    graph_def.library.MergeFrom(inner.library)
    return [renamed(y.name) for y in outputs]
