"""Graph optimizers: each request, and each function that it calls, goes through them as a GraphDef."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tensorlet.base import errors
from tensorlet.base.walking import post_order
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Environment
from tensorlet.core.device_names import LOCAL_CPU
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import FuncRef
from tensorlet.formats import messages
from tensorlet.graph import versions
from tensorlet.graph.exporting import Exporter
from tensorlet.graph.form import Function, Node, Output, callees
from tensorlet.graph.importing import Importer
from tensorlet.graph.pruning import prune
from tensorlet.runtime.plan.inlining import MAX_CALL_DEPTH, functions_of
from tensorlet.runtime.plugins import extensions, transactions
from tensorlet.runtime.plugins.hardware import wanted_by

MIN_NODES = 4
"""Smaller graphs are left alone, unless a session's `min_graph_nodes` says otherwise."""
_OFF = 2


@dataclass(frozen=True)
class OptimizerItem:
    """What an optimizer must know of the request."""

    fetches: tuple[str, ...]
    """The tensors that are wanted, such as `y:0`, and the nodes that run for their effects."""
    nodes_to_preserve: tuple[str, ...]
    """The nodes of those and the fed placeholders, which must all keep their names."""


Optimizer = Callable[[Any, OptimizerItem], Any]
_OPTIMIZERS: list[tuple[str, Optimizer]] = []


def register_optimizer(optimize: Optimizer, device_type: str = "CPU") -> None:
    """Adds `optimize(graph_def, item)`, which returns a GraphDef, for the graphs with a node on that type of device."""
    if not callable(optimize):
        raise TypeError(f"An optimizer must be callable, unlike {optimize!r}")
    _OPTIMIZERS.append((device_type, optimize))
    extensions.optimize = _optimize
    transactions.record(lambda: _OPTIMIZERS.remove((device_type, optimize)))


def _optimize(function: Function, environment: Environment, device: str) -> Function:
    options = (environment.config or messages.ConfigProto()).graph_options.rewrite_options
    if not _OPTIMIZERS or options.disable_meta_optimizer or options.use_plugin_optimizers == _OFF:
        return function
    return _Optimizing(device or LOCAL_CPU, options.min_graph_nodes or MIN_NODES).run(function, 0)


class _Optimizing:
    def __init__(self, device: str, min_nodes: int) -> None:
        self._device, self._min_nodes = device, min_nodes
        self._done: dict[Function, Function] = {}

    def run(self, function: Function, depth: int) -> Function:
        if function not in self._done and depth <= MAX_CALL_DEPTH:
            self._done[function] = function  # stands while a recursive function is being worked on
            result = _private_copy(function)
            nodes = result.graph.nodes.values()
            kinds = {wanted_by(node.device or self._device).device_type or "CPU" for node in nodes}
            for device_type, optimizer in list(_OPTIMIZERS) if len(nodes) >= self._min_nodes else ():
                try:
                    result = _apply(optimizer, result, self._device) if device_type in kinds else result
                except Exception as error:
                    message = f"A graph optimizer failed on {function.name!r}, which runs without it: {error}"
                    warnings.warn(message, RuntimeWarning, stacklevel=1)
            for node in result.graph.nodes.values():
                _map_functions(node, lambda callee: self.run(callee, depth + 1))
            self._done[function] = result
        return self._done.get(function, function)


def _map_functions(node: Node, change: Callable[[Any], Any]) -> None:
    for name, value in node.attrs.items():
        if isinstance(value, Function | FuncRef):
            node.attrs[name] = change(value)
        elif isinstance(value, tuple) and value and isinstance(value[0], Function | FuncRef):
            node.attrs[name] = tuple(map(change, value))


def _private_copy(function: Function) -> Function:
    """Only the needed nodes, with placeholders for the inputs, and functions themselves in place of their names."""
    copy = prune(function)
    nodes = copy.graph.nodes
    for source, argument in zip(function.inputs, copy.inputs):
        original, node = source.node, argument.node
        shape = original.attrs["shape"] if original.op.startswith("Placeholder") else TensorShape(None)
        node.op, node.attrs = "Placeholder", {"dtype": source.dtype, "shape": shape}
        if original.name not in nodes:
            nodes[original.name] = nodes.pop(node.name)
            node.name = original.name
    for node in nodes.values():
        node.attrs.update(functions_of(node, copy.graph.library))
    return copy


def _apply(optimizer: Optimizer, function: Function, device: str) -> Function:
    before, exporter = function.graph.nodes, Exporter()
    graph_def = messages.GraphDef(versions={"producer": function.graph.producer or versions.CURRENT})
    for node in before.values():
        exporter.write_node(replace(node, device=node.device or device), graph_def.node.add(), function.graph.library)
    written = {function_def.signature.name: function_def for function_def in exporter.called()}
    graph_def.library.function.extend(written.values())
    fetched = dict.fromkeys([*(y.name for y in function.outputs), *(node.name for node in function.targets)])
    kept = dict.fromkeys(name.partition(":")[0] for name in (*fetched, *(x.name for x in function.inputs)))
    answer = optimizer(graph_def, OptimizerItem(tuple(fetched), tuple(kept)))
    if not hasattr(answer, "SerializeToString"):
        raise TypeError(f"it returned {answer!r} instead of a GraphDef")
    importer = Importer(messages.GraphDef.FromString(answer.SerializeToString()))

    def counterpart(source: Output) -> Output:
        if (found := importer.output(source.name)).dtype is not source.dtype:
            raise invalid(f"it changed {source.name} from {source.dtype.name} to {found.dtype.name}")
        return found

    ends = [*map(counterpart, function.inputs)], [*map(counterpart, function.outputs)]
    result = Function(function.name, importer.graph, *ends, [importer.node(node.name) for node in function.targets])
    called = {exporter.name_of(callee): callee for node in before.values() for callee in callees(node.attrs)}
    unchanged = all(importer.library.defs.get(name, found) == found for name, found in written.items())
    _restore(result, function, called if unchanged else {}, device)
    return result


def _restore(result: Function, original: Function, called: Mapping[str, Function], device: str) -> None:
    """Gives back what a GraphDef cannot hold. Above all, a model's nodes keep its resources and its file policy."""
    before = original.graph.nodes
    owners = {node.environment for function in _with_callees(original) for node in function.graph.nodes.values()}
    owners.discard(None)

    def inherited() -> Environment | None:
        if len(owners) > 1:
            raise errors.UnimplementedError(None, None, "it added nodes to a graph that joins several loaded models")
        return next(iter(owners), None)

    for node in result.graph.nodes.values():
        old = before.get(node.name)
        node.environment, node.origin = (old.environment, old.origin) if old else (inherited(), None)
        node.device = "" if node.device == device and not (old and old.device) else node.device
        _map_functions(node, lambda reference: called.get(reference.name, reference))
        node.attrs.update(functions_of(node, result.graph.library))
    for function in _with_callees(result)[:-1]:
        if function.graph.library is result.graph.library:
            for node in function.graph.nodes.values():
                node.environment = inherited()


def _with_callees(function: Function) -> list[Function]:
    def direct(caller: Function) -> list[Function]:
        return [f for node in caller.graph.nodes.values() for f in callees(functions_of(node, caller.graph.library))]

    return post_order([function], direct)
