"""`model.prune`: a function cut out of a version 1 model's graph."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.pruning import copy_of
from tensorlet.graph.v1.editing import reachable
from tensorlet.objects import nest
from tensorlet.objects.concrete import ConcreteFunction
from tensorlet.objects.graphs.graph import declared_shape
from tensorlet.objects.sessions.saver_runs import PrunedFunction, note_meta_graph, saver_run
from tensorlet.objects.tracing.views import confined
from tensorlet.objects.variables import handle_of

if TYPE_CHECKING:
    from tensorlet.saving.version1 import GraphLoader


def prune(loader: GraphLoader, feeds: Any, fetches: Any, name: str | None = None) -> ConcreteFunction:
    """Tensors go by names such as `x:0`. A fetch without a port is an op to run, and gives None."""
    importer, graph = loader.importer, loader.graph

    def name_of(item: Any) -> str:
        return item if isinstance(item, str) else item.name

    def result(item: Any) -> TensorSpec | None:
        return TensorSpec.from_tensor(graph.get_tensor_by_name(name_of(item))) if ":" in name_of(item) else None

    fed = [importer.output(name_of(item)) for item in nest.flatten(feeds)]
    wanted = [*map(name_of, nest.flatten(fetches))]
    outputs = [importer.output(text) for text in wanted if ":" in text]
    targets = [importer.node(text) for text in wanted if ":" not in text]
    whole = Function(name or "pruned", importer.graph, fed, outputs, targets)
    captures: dict[Output, Tensor] = {}
    for node in _needed(whole):
        if node.op == "VarHandleOp":
            captures[node.outputs[0]] = handle_of(loader.storage(node.name))
        captures |= {y: loader.as_captured(loader.assets[y], y.dtype) for y in node.outputs if y in loader.assets}
    loader.expose_variables()
    specs = [TensorSpec(declared_shape(x), x.dtype, x.node.name) for x in fed]
    function = confined(_cut(replace(whole, inputs=[*fed, *captures])), loader.environment)
    results = nest.map_structure(result, fetches)
    note_meta_graph(graph, loader.meta_graph)
    run = saver_run(graph, whole)
    return PrunedFunction(function, list(captures.values()), (specs, {}), results, loader.environment, saver_run=run)


def _needed(function: Function) -> list[Node]:
    known, fed = set(function.inputs), {source.node for source in function.inputs}

    def needs(node: Node) -> list[Node]:
        return [x.node for x in node.inputs if x not in known] + [other for other in node.control if other not in fed]

    return list(reachable([*(y.node for y in function.outputs if y not in known), *function.targets], needs))


def _cut(function: Function) -> Function:
    """A copy of what the function needs, with arguments in place of its inputs."""
    arguments = {
        x: Node(x.name.removesuffix(":0"), "_Arg", [], {"T": x.dtype, "index": n}, (x.dtype,))
        for n, x in enumerate(function.inputs)
    }
    return copy_of(function, _needed(function), arguments)
