"""Restores the variables of a SavedModel that a registered saver stored in its own way.

The saver is Python code that is not in the file. But it was traced into the restore op of the graph for sessions.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tensorlet.core.resources import Variable
from tensorlet.core.signatures import as_bytes, as_text
from tensorlet.filesystem.access import saver_prefix
from tensorlet.graph.form import Function
from tensorlet.saving.model import Loader


def _handles(meta_graph: Any) -> dict[int, str]:
    """The graph's node for each variable: the one that a signature is given for it, or else the one of its name."""
    objects, nodes = meta_graph.object_graph_def, meta_graph.graph_def.node
    named = {as_text(node.attr["shared_name"].s): node.name for node in nodes if node.op == "VarHandleOp"}
    names = {number: saved.variable.name for number, saved in enumerate(objects.nodes) if saved.HasField("variable")}
    uses = Counter(names.values())
    found = {number: named[name] for number, name in names.items() if uses[name] == 1 and name in named}
    for node in nodes:
        if node.op == "StatefulPartitionedCall" and (callee := node.attr["f"].func.name) in objects.concrete_functions:
            inputs = [name for name in node.input if not name.startswith("^")]
            found.update(zip(reversed(objects.concrete_functions[callee].bound_inputs), reversed(inputs)))
    return found


def restore_by_graph(loader: Loader, variables: dict[int, Variable]) -> None:
    """`variables` are by their numbers in the object graph. Any that the graph does not restore are left empty."""
    saver, importer, handles = loader.meta_graph.saver_def, loader.importer, _handles(loader.meta_graph)
    if not saver.restore_op_name or not (numbers := [number for number in variables if number in handles]):
        return
    ends = [importer.output(handles[number]) for number in numbers], [importer.node(saver.restore_op_name)]
    function = Function("restore", importer.graph, [importer.output(saver.filename_tensor_name)], *ends)
    with saver_prefix(prefix := as_bytes(loader.checkpoint_prefix), write=False):
        restored = loader.run_once(function, {}, [np.array(prefix, object)], own_resources=True)
    for variable, other in zip(map(variables.get, numbers), restored):
        if variable and isinstance(other, Variable) and other.initialized and other.dtype is variable.dtype:
            variable.shape.assert_is_compatible_with(other.value.shape)
            variable.write(other.value)
