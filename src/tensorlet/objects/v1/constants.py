"""The value of a symbolic tensor that depends on nothing but constants and eager resources."""

from __future__ import annotations

import numpy as np

from tensorlet.core.context import Environment
from tensorlet.core.signatures import signature
from tensorlet.filesystem.access import FileAccess
from tensorlet.graph.form import PLACEHOLDERS, Function
from tensorlet.graph.v1.editing import predecessors, reachable
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing import effects
from tensorlet.runtime.plan.plans import Plan


def evaluate(tensor: SymbolicTensor) -> np.ndarray | None:
    """None if a feed or a session's state could change it, or if computing it would change a resource."""
    if (value := tensor._static_value()) is not None:
        return value
    graph = tensor.graph
    for node in reachable([tensor.op._node], predecessors):
        if node.name in graph._templates or (node.op in PLACEHOLDERS and node.outputs[0] not in graph._bound):
            return None
        if getattr(signature(node.op), "stateful", True):
            found = effects.of_node(node, graph._form.library)
            if found.writes or found.anything or not any(source in graph._bound for source in node.inputs):
                return None
    function = Function("constant", graph._form, [], [tensor._output])
    return Plan(function, Environment(files=FileAccess()), dict(graph._bound), optimize=False).run([])[0]
