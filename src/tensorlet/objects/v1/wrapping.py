"""`tf.compat.v1.wrap_function`: version 1 code as a function, from whose graph further functions can be cut."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.base.internals import cached_property
from tensorlet.core.context import Environment
from tensorlet.core.tensors import TensorSpec
from tensorlet.filesystem.access import FileAccess
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import Function, Node
from tensorlet.graph.pruning import prune
from tensorlet.objects import nest
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.sessions.saver_runs import PrunedFunction, saver_run
from tensorlet.objects.tracing.func_graph import FuncGraph
from tensorlet.objects.tracing.traces import returned, specs_of


class _WrappedGraph(FuncGraph):
    """As a session's graph does, it has its own collections and variable scopes."""

    @property
    def _home(self) -> FuncGraph:
        return self


class WrappedFunction(PrunedFunction):
    """Takes its tensors flat. The functions of one graph share the variables and tables of what it imported."""

    def __init__(
        self,
        graph: FuncGraph,
        name: str,
        feeds: Sequence[SymbolicTensor],
        results: Any,
        targets: Sequence[Node],
        environment: Environment | None,
    ) -> None:
        self._graph, self._feeds = graph, [*feeds, *graph.internal_captures]
        self._fetches = [leaf for leaf in nest.flatten(results, True) if leaf is not None]
        self._structure = results
        inputs, outputs = [x._output for x in self._feeds], [y._output for y in self._fetches]
        whole = Function(name, graph._form, inputs, outputs, list(targets))
        function, run = prune(whole), saver_run(graph, whole)
        if unfed := [node.name for node in function.graph.nodes.values() if node.op == "Placeholder"]:
            raise ValueError(f"The function depends on the placeholders {unfed}, which are not among its feeds.")
        specs = [TensorSpec(x.shape, x.dtype, x.op.name) for x in feeds]
        super().__init__(function, graph.external_captures, (specs, {}), specs_of(results), environment, saver_run=run)

    @cached_property
    def _arg_keywords(self) -> list[str]:
        return [x.op.name for x in self._feeds[: len(self._input_specs)]]

    def _completed(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        rest = self._arg_keywords[len(args) :]
        return ((*args, *map(kwargs.get, rest)), {}) if kwargs.keys() == set(rest) else (tuple(args), kwargs)

    @property
    def graph(self) -> FuncGraph:
        return self._graph

    @property
    def inputs(self) -> list[SymbolicTensor]:
        return self._feeds.copy()

    @property
    def outputs(self) -> list[SymbolicTensor]:
        return self._fetches.copy()

    @property
    def structured_outputs(self) -> Any:
        return self._structure

    def prune(self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None) -> WrappedFunction:
        """The function from any tensors of the graph to any others. A fetched operation runs, and gives None."""
        graph, targets = self._graph, []

        def fetch(item: Any) -> Any:
            found = item if getattr(item, "_composite", False) else graph.as_graph_element(item)
            if not isinstance(found, Operation):
                return found
            targets.append(found._node)
            return None

        fed = [graph.as_graph_element(feed) for feed in nest.flatten(feeds, True)]
        if not all(isinstance(feed, SymbolicTensor) for feed in fed):
            raise ValueError(f"All members of argument `feeds` must be tensors. Got {fed}.")
        results, captured = nest.map_structure(fetch, fetches), set(graph.internal_captures)
        fed = [feed for feed in fed if feed not in captured]
        return WrappedFunction(graph, name or "pruned", fed, results, targets, self._environment)


def wrap_function(fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None) -> WrappedFunction:
    """Calls `fn` once, with a placeholder for each spec in `signature`. As in a session, only what it returns runs."""
    graph = _WrappedGraph(f"wrapped_function_{name}" if name else "wrapped_function")

    def argument(spec: Any) -> Any:
        if not isinstance(spec, TensorSpec):
            return spec
        graph.inputs.append(graph.placeholder(spec.dtype, Fact(spec.shape), spec.name or f"args_{len(graph.inputs)}"))
        return graph.inputs[-1]

    with graph.tracing():
        results = returned(graph, fn(*nest.map_structure(argument, list(signature))))
    targets = list(graph._targets)
    graph.finish()
    environment = Environment(files=FileAccess()) if graph._importer.node_defs else None
    return WrappedFunction(graph, graph.name, graph.inputs, results, targets, environment)
