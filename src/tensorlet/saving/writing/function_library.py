"""The function library of a SavedModel that is being written.

Traces are exported from the graph form. A loaded model's functions are copied as its file had them, so that attrs
and ops which Tensorlet does not know survive.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from tensorlet.base import errors
from tensorlet.formats import messages, tensor_proto
from tensorlet.graph.exporting import Exporter
from tensorlet.graph.facts import NOTHING
from tensorlet.graph.form import GRADIENT_ATTR, UNSAVED_GRADIENT, Function, Node, new_node
from tensorlet.graph.pruning import needed_nodes
from tensorlet.objects.concrete import ConcreteFunction, form_of, results_of
from tensorlet.objects.graphs.graph import find_operation
from tensorlet.objects.graphs.symbolic import SymbolicTensor, fact_in_graph
from tensorlet.objects.structures import decode_structure
from tensorlet.objects.tracing.views import TraceView, view_of
from tensorlet.saving.restored_functions import RestoredTrace
from tensorlet.saving.saved_gradients import trace_gradient
from tensorlet.saving.version1 import VARIABLE_OPS
from tensorlet.saving.writing.counted_loops import count_loops


class Inner(NamedTuple):
    """A tensor inside a function of the library, which a gradient captures."""

    function: str
    tensor: str


class Described(NamedTuple):
    """What the object graph records of a function."""

    captures: list[Any]
    arguments: Any
    results: Any


class LibraryWriter(Exporter):
    def __init__(self, custom_gradients: bool) -> None:
        super().__init__()
        self._proto = messages.FunctionDefLibrary()
        self._exported: list[Any] = []
        self.described: dict[str, Described] = {}
        self.added: dict[ConcreteFunction, str] = {}
        self.named_tables: dict[Any, str] = {}
        """For each loaded model's environment in which a traced function finds tables by name, one of the names."""
        self._custom_gradients = custom_gradients
        self._copies: dict[tuple[Any, str], str] = {}
        self._numbers = itertools.count()

    def add(self, trace: ConcreteFunction) -> str:
        """Writes a function with all that it calls, and gives its name."""
        if isinstance(trace, RestoredTrace):
            name = self._copy(trace._loader, trace.name)
        else:
            name = self.name_of(form_of(trace))
            self._exported += self.called()
        self.added[trace] = name
        self.described[name] = Described(
            list(trace.captured_inputs), trace.structured_input_signature, results_of(trace)
        )
        return name

    def finish(self) -> Any:
        """The FunctionDefLibrary."""
        count_loops(self._exported)
        self._proto.function.extend(self._exported)
        return self._proto

    def _copy(self, loader: Any, name: str) -> str:
        if (loader, name) in self._copies:
            return self._copies[loader, name]
        library = loader.importer.library
        found = self._copies[loader, name] = self._taken.unique(name)
        function_def = self._proto.function.add()
        function_def.CopyFrom(library.defs[name])
        function_def.signature.name = found
        for node in function_def.node_def:
            if node.op in library.defs:
                node.op = self._copy(loader, node.op)
            for attr in node.attr.values():
                for reference in [attr.func] if attr.HasField("func") else attr.list.func:
                    if reference.name in library.defs:
                        reference.name = self._copy(loader, reference.name)
            if GRADIENT_ATTR in node.attr and node.op == "IdentityN":
                self._copy_gradient(loader, node)
        if name in library.gradients:
            self._proto.gradient.add(function_name=found, gradient_func=self._copy(loader, library.gradients[name]))
        return found

    def _copy_gradient(self, loader: Any, node: Any) -> None:
        name = loader.registered_gradients.get(node.attr[GRADIENT_ATTR].s.decode())
        if name is None or not self._custom_gradients:
            if name or node.attr[GRADIENT_ATTR].s.startswith(b"CustomGradient"):
                node.attr[GRADIENT_ATTR].s = UNSAVED_GRADIENT.encode()
            return
        saved, captures = loader.saved_trace(name), []
        for number in saved.bound_inputs:
            inner = loader.saved_object(number).captured_tensor
            found = Inner(self._copy(loader, inner.concrete_function), inner.name) if inner.name else None
            captures.append(found or loader.captured(number))
        structures = map(decode_structure, (saved.canonicalized_input_signature, saved.output_signature))
        self.described[copy := self._copy(loader, name)] = Described(captures, *structures)
        node.attr[GRADIENT_ATTR].s = self._register(copy).encode()

    def _register(self, gradient: str) -> str:
        kind = f"CustomGradient-{next(self._numbers)}"
        self._proto.registered_gradients.add(gradient_func=gradient, registered_op_type=kind)
        return kind

    def function_def(self, function: Function, name: str, *args: Any, **kwargs: Any) -> Any:
        body = needed_nodes(function)
        if named := next((node for node in body if node.op in VARIABLE_OPS and node.environment), None):
            message = f"Cannot save {function.name}: it uses the variable {named.name!r} of a version 1 model by name"
            raise errors.UnimplementedError(None, None, f"{message}. Such a model can be saved only by itself.")
        self.named_tables |= {
            node.environment: node.name for node in body if "HashTable" in node.op and node.environment
        }
        view = function.derived.get("view")
        if self._custom_gradients and any(node.gradient and node.op == "IdentityN" for node in body):
            function, body = self._with_gradients(view_of(function, lambda: [NOTHING] * len(function.inputs)), name)
        result = super().function_def(function, name, body)
        for index, tensor in enumerate(view.inputs if view else ()):
            _describe_input(tensor, result.signature.input_arg[index])
            result.arg_attr[index].attr["_user_specified_name"].s = tensor.op.name.encode()
        return result

    def _with_gradients(self, view: TraceView, name: str) -> tuple[Function, list[Node]]:
        """A copy of the function whose nodes name their gradients, and its body, which has all that those capture."""
        traces = {}
        for node in needed_nodes(view.function):
            if node.gradient and node.op == "IdentityN":
                traces[node.name] = _traced(view, node)
        inner = [x for trace in traces.values() for x in _captures(view, trace) if isinstance(x, SymbolicTensor)]
        whole, count = TraceView(view.graph, view.inputs, [*view.outputs, *inner]).function, len(view.outputs)
        marks = [new_node(f"saved_for_gradient/{n}", "Identity", [y]) for n, y in enumerate(whole.outputs[count:])]
        marked = {id(x): Inner(name, f"{mark.name}:0") for x, mark in zip(inner, marks)}
        for node_name, trace in traces.items():
            gradient = self.name_of(form_of(trace))
            captures = [marked.get(id(x), x) for x in _captures(view, trace)]
            self.described[gradient] = Described(captures, trace.structured_input_signature, results_of(trace))
            whole.graph.nodes[node_name].hints = {GRADIENT_ATTR: self._register(gradient)}
        function = Function(whole.name, whole.graph, whole.inputs, whole.outputs[:count], whole.targets)
        return function, [*needed_nodes(whole), *marks]


def _captures(view: TraceView, trace: ConcreteFunction) -> list[Any]:
    """What a gradient captures, with the view's own placeholders for the tensors of enclosing functions."""
    own = {id(outer): inner for outer, inner in view.graph.captures if isinstance(outer, SymbolicTensor)}
    return [own.get(id(x), x) for x in trace.captured_inputs]


def _traced(view: TraceView, node: Node) -> ConcreteFunction:
    try:
        trace = trace_gradient(find_operation(view.graph, node.name))
        if any(isinstance(x, SymbolicTensor) and x.graph is not view.graph for x in _captures(view, trace)):
            raise LookupError("it uses a tensor of an enclosing function")
    except Exception as error:  # the user's gradient function may raise anything
        raise ValueError(
            f"Cannot save the custom gradient of {node.name!r} in {view.graph.name}: {error}. To save the model "
            "without its custom gradients, pass tf.saved_model.SaveOptions(experimental_custom_gradients=False)."
        ) from error
    return trace


def _describe_input(tensor: SymbolicTensor, argument: Any) -> None:
    """TensorFlow needs to know what a handle holds in order to differentiate what reads it."""
    if (fact := fact_in_graph(tensor)).held_dtype is not None:
        held = argument.handle_data.add(dtype=fact.held_dtype.as_datatype_enum)
        tensor_proto.write_shape(fact.held, held.shape)
