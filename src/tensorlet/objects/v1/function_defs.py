"""FunctionDefs cut out of a graph and put into one, by the rules of TensorFlow's C API."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tensorlet.core.arrays import invalid
from tensorlet.core.signatures import signature
from tensorlet.formats import messages
from tensorlet.graph.exporting import Exporter
from tensorlet.graph.form import Function, callees
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.v1.descriptions import op_signature


def graph_to_function(
    graph: Graph,
    name: str,
    inputs: Sequence[SymbolicTensor],
    outputs: Sequence[SymbolicTensor],
    operations: Sequence[Operation] | None = None,
    output_names: Sequence[str] | None = None,
    control_outputs: Sequence[Operation] = (),
    control_output_names: Sequence[str] | None = None,
    append_hash: bool = False,
    description: str = "",
) -> Any:
    """The FunctionDef whose body is `operations`, or for None all but those of the inputs."""
    for tensor in (*inputs, *outputs):
        if tensor.graph is not graph or tensor.op._node.is_ref(tensor.value_index):
            raise invalid(f"Function {name!r} cannot take or give {tensor.name}: it is a reference, or another graph's")
    if repeated := [x.name for x, count in Counter(inputs).items() if count > 1]:
        raise invalid(f"{repeated[0]} appears more than once in the input list of function {name!r}")
    for names, named in ((output_names, outputs), (control_output_names, control_outputs)):
        if names is not None and not len(set(names)) == len(names) == len(named):
            raise invalid(f"Function {name!r} needs {len(named)} different output names, not {list(names)}")
    if operations is None:
        if several := [x.op.name for x in inputs if len(x.op.outputs) > 1]:
            raise invalid(f"The input node {several[0]!r} of function {name!r} has several outputs, so name the body")
        given = {x.op for x in inputs}
        operations = [operation for operation in graph.get_operations() if operation not in given]
    sources, results = [x._output for x in inputs], [y._output for y in outputs]
    function = Function(name, graph._form, sources, results, [op._node for op in control_outputs])
    exporter, body = Exporter(graph._form.library), [op._node for op in operations]
    result = exporter.function_def(
        function, name, body, output_names, control_output_names, lambda node: graph._operation(node.name)._def
    )
    if exporter.called():
        raise invalid(f"Function {name!r} calls a traced function, which one FunctionDef cannot hold")
    for index, x in enumerate(inputs):
        for key, value in x.op.node_def.attr.items():
            if key.startswith("_"):
                result.arg_attr[index].attr[key].CopyFrom(value)
    _declare_placeholders(graph, result)
    result.signature.description = description
    if append_hash:
        result.signature.name += "_" + hashlib.sha256(result.SerializeToString(deterministic=True)).hexdigest()[:11]
    return result


def _declare_placeholders(graph: Graph, function_def: Any) -> None:
    """Each `$placeholder` in the body becomes an attr of the function."""
    declared = {}
    for node in function_def.node_def if graph._templates else ():
        facts = op_signature(graph, node.op)
        for key, value in node.attr.items():
            if facts is not None and value.placeholder and key in facts.attrs:
                declared[value.placeholder] = facts.attrs[key].type
    for name in sorted(declared):
        function_def.signature.attr.add(name=name, type=declared[name])


def copy_function(graph: Graph, function_def: Any, gradient_def: Any = None) -> None:
    """Lets the graph's nodes use the function's name as an op. The same function may be copied again."""
    if function_def is None:
        raise invalid("'func' argument to TF_GraphCopyFunction cannot be null")
    library = messages.FunctionDefLibrary(function=[function_def, *([gradient_def] if gradient_def else [])])
    for name in (function.signature.name for function in library.function):
        if signature(name) is not None:
            raise invalid(f"Cannot add function {name!r} because an op with the same name already exists.")
    if gradient_def is not None:
        library.gradient.add(function_name=function_def.signature.name, gradient_func=gradient_def.signature.name)
    with graph._lock, graph._importer.library.extended(library):
        graph._check_not_finalized()


def functions_in(graph: Graph) -> list[Any]:
    """The graph's FunctionDefs, which the caller must not change."""
    if any(callees(node.attrs) for node in list(graph._form.nodes.values())):  # gradients hold functions of their own
        return list(graph.as_graph_def().library.function)
    return list(graph._importer.library.defs.values())


def function_attr(function_def: Any, name: str) -> Any:
    if name not in function_def.attr:
        raise invalid(f"Function {function_def.signature.name!r} has no attr named {name!r}.")
    return function_def.attr[name]
