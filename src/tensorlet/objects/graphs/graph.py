"""`tf.Graph`: the handler behind the dispatch point that adds nodes, and the default graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import device_names, resources
from tensorlet.core.arrays import invalid
from tensorlet.core.dispatch import State, scoped, state
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.raw import ops, settle_attrs
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_text, signature
from tensorlet.core.tensors import Tensor
from tensorlet.formats import messages
from tensorlet.graph import attr_values, form, versions
from tensorlet.graph.conversion import LAST_PRODUCER_OF_LOOSE_PLACEHOLDERS
from tensorlet.graph.exporting import Exporter
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import PLACEHOLDERS, Node, Output, no_such_node, no_such_op
from tensorlet.graph.importing import Importer
from tensorlet.graph.inference import Inference
from tensorlet.objects.graphs.graph_scopes import GraphScopes
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor, user_line
from tensorlet.runtime.eager import executor


def declared_shape(tensor: Output) -> TensorShape:
    """The shape that a value fed for `tensor` must have."""
    return tensor.node.attrs["shape"] if tensor.node.op in PLACEHOLDERS else TensorShape(None)


class Graph(GraphScopes):
    """Operations and the tensors between them. It only grows, and threads may build and run it at once."""

    building_function = False
    _orders_updates = False
    """Whether updates of variables run by themselves, in the program's order, as they do in a `tf.function`."""
    _scope_outside = ""
    """The name scope around a branch or a loop, if its nodes' names leave that out."""

    def __init__(self) -> None:
        super().__init__()
        self.seed: int | None = None
        self._versions = messages.VersionDef(producer=versions.CURRENT)
        self._importer = Importer(messages.GraphDef(versions=self._versions))
        self._form: form.Graph = self._importer.graph
        """The nodes that were built, and those of the imported ones that have been needed."""
        self._operations: dict[str, Operation | None] = {}
        """In order of creation. An imported node gets its `Operation` when it is first asked for."""
        self._facts: dict[Output, Fact] = {}
        self._inference = Inference()
        self._bound: dict[Output, Any] = {}
        """The placeholders that stand for eager resources and lists, with those values."""
        self._externals: dict[SymbolicTensor, Tensor] = {}
        self._unfeedable: set[Output] = set()
        self._unfetchable: set[str] = set()
        self._order: list[str] = []
        """The first names of `_operations`, as far as `_operation_at` has needed them."""
        self._described: set[str] = set()
        """The nodes with a NodeDef that the program itself built, rather than imported."""
        self._templates: set[str] = set()
        """The nodes with a `$placeholder` attr, which can only run as part of a function."""
        self._handle_data: dict[Output, Any] = {}
        self._requires_shape_rules = True
        self._forget_users()

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        with scoped(handler=self._handle, graph=self):
            yield self

    @property
    def version(self) -> int:
        return len(self._operations)

    @property
    def graph_def_versions(self) -> Any:
        return messages.VersionDef.FromString(self._versions.SerializeToString())

    # Building

    def _handle(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> Sequence[Any]:
        """The `dispatch.Handler`."""
        if not self.building_function:
            graphs = [x.graph for x in inputs if isinstance(x, SymbolicTensor)]
            if graphs and self not in graphs:  # an op on another graph's tensors is added there
                return graphs[0]._handle(op, inputs, attrs, name)
        operation = self._create_op(op, inputs, attrs, name)
        return operation._tensors.copy() or [operation]

    def _create_op(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> Operation:
        self._check_not_finalized()
        name, entered = self._claim(name or op.lstrip("_")), self._entered
        if any(getattr(x, "graph", None) is not self for x in inputs):
            outer, entered.prefix = entered.prefix, name + "/"
            try:
                inputs = [x if getattr(x, "graph", None) is self else self._capture(x) for x in inputs]
            finally:
                entered.prefix = outer
        try:
            facts, attrs = settle_attrs(op, attrs, [x._dtype for x in inputs])
        except errors.InvalidArgumentError as error:
            raise TypeError(f"Node {name!r}: {error.message}") from None
        if entered.container and attrs.get("container") == "":
            attrs["container"] = entered.container
        node = Node(name, op, [x._output for x in inputs], attrs, facts.output_dtypes(attrs), list(entered.control))
        node.origin = user_line()
        if len(attrs) > len(facts.attrs):
            node.hints = {key: attrs.pop(key) for key in [*attrs] if key not in facts.attrs and key[:1] == "_"}
        if op in entered.gradient_names:
            node.hints = (node.hints or {}) | {form.GRADIENT_ATTR: entered.gradient_names[op]}
        operation = self._adopt(node, [x._fact for x in inputs])
        if entered.devices or entered.colocated:
            self._place(operation)
        return operation

    def _adopt(self, node: Node, inputs: list[Fact]) -> Operation:
        """Adds a finished node, unless its inputs' shapes do not fit."""
        operation, outputs = Operation(self, node), node.outputs
        operation._tensors = [SymbolicTensor(operation, output) for output in outputs]
        with self._lock:
            if node.name in self._operations:
                raise ValueError(f"Duplicate node name in graph: {node.name!r}")
            self._facts.update(zip(outputs, self._inference.checked(node, inputs, self._form)))
            self._form.nodes[node.name], self._operations[node.name] = node, operation
        return operation

    def _place(self, operation: Operation) -> None:
        """Applies the device and colocation scopes, innermost first."""
        self._apply_device_functions(operation)
        device, colocated = operation.device, self._entered.colocated
        if colocated:
            groups = {as_text(group) for other in colocated for group in other.colocation_groups()}
            operation._set_attr("_class", tuple(sorted(groups)))
            operation._set_device(next((other.device for other in reversed(colocated) if other.device), device))

    def _apply_device_functions(self, op: Any) -> None:
        """tf-keras calls this too, with a mock operation, to learn the current device."""
        for scope in reversed(self._entered.devices):
            op._set_device(
                device_names.merge(scope, op.device or "") if isinstance(scope, str) else str(scope(op) or "")
            )

    def _create_op_from_tf_operation(self, operation: Any) -> Any:
        """For tf-keras, which passes what `create_c_op` has added already."""
        return operation

    def _get_control_flow_context(self) -> None:
        """For tf-keras. Branches and loops are always functions, so nothing is built inside a context."""

    def _capture(self, tensor: Tensor) -> SymbolicTensor:
        """The tensor of this graph that stands for one from outside it."""
        if isinstance(tensor, SymbolicTensor):
            raise ValueError(f"{tensor!r} must be from the same graph as the op's other inputs.")
        value, dtype = tensor._value, tensor._dtype
        if dtype.is_numpy_compatible:
            return self._create_op("Const", (), {"value": np.asarray(value), "dtype": dtype}, None)._tensors[0]
        with self.control_dependencies(None):
            (found,) = self._create_op("Placeholder", (), {"dtype": dtype, "shape": tensor.shape}, "eager")._tensors
        if isinstance(value, resources.Variable):
            found._hold(value.dtype, value.shape)
        self._bound[found._output], self._externals[found] = value, tensor
        return found

    def _links(self) -> dict[SymbolicTensor, Tensor]:
        """The tensor from outside that each placeholder or constant stands for."""
        return self._externals

    def _control_node(self, item: Any) -> Node | None:
        """The node to wait for in place of an operation, tensor or variable. An eager result needs no waiting."""
        if not isinstance(item, Tensor | Operation):
            item = getattr(item, "handle", getattr(item, "values", item))
        if item is None or (isinstance(item, Tensor) and not isinstance(item, SymbolicTensor)):
            return None
        if self.building_function and isinstance(item, int | float | np.ndarray | np.generic):
            return None
        if self.building_function and isinstance(item, SymbolicTensor) and item.graph is not self:
            item = self._capture(item)
        element = self.as_graph_element(item)
        return vars(element).get("_update", getattr(element, "op", element))._node

    _variable_creator_stack = ()
    """tf-keras's older optimizers make their slots as soon as a checkpoint has them, if this is empty."""

    def _create_variable(self, variable: Any, initial_value: Any, name: str, dtype: Any, shape: Any) -> None:
        from tensorlet.objects.v1.variables import create_in_graph

        create_in_graph(self, variable, initial_value, name, dtype, shape)

    def _variable_from(self, definition: Any, prefix: str) -> Any:
        from tensorlet.objects.v1.variables import from_proto

        return from_proto(self, definition, prefix)

    def _read_after(self, update: Operation, variable: Any) -> Any:
        from tensorlet.objects.v1.variables import read_after

        return read_after(update, variable)

    @property
    def _home(self) -> Graph:
        """The graph that keeps the variable scopes of this one."""
        return self

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Sequence[DType] | None = None,
        input_types: Any = None,
        name: str | None = None,
        attrs: Any = None,
        op_def: Any = None,
        compute_shapes: bool = True,
        compute_device: bool = True,
    ) -> Operation:
        """Adds a node from flat inputs and AttrValue messages. The outputs' types follow from those."""
        from tensorlet.objects.v1.descriptions import create_op

        return create_op(self, op_type, inputs, name, attrs or {}, compute_device)

    def prevent_feeding(self, tensor: SymbolicTensor) -> None:
        self._unfeedable.add(tensor._output)

    def is_feedable(self, tensor: SymbolicTensor) -> bool:
        return tensor._output not in self._unfeedable

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op.name)

    def is_fetchable(self, tensor_or_op: Any) -> bool:
        return getattr(tensor_or_op, "op", tensor_or_op).name not in self._unfetchable

    # GraphDefs

    def _add(self, graph_def: Any, check: Callable[[], None] = lambda: None) -> None:
        """Adopts a GraphDef whose node names are new. `check` can see them in the importer, and may refuse them."""
        self._check_not_finalized()
        if graph_def.versions.producer <= LAST_PRODUCER_OF_LOOSE_PLACEHOLDERS:
            for node in graph_def.node:
                if node.op == "Placeholder" and not node.attr["shape"].shape.dim:
                    node.attr["shape"].shape.unknown_rank = True
        names = [node.name for node in graph_def.node]
        with self._lock:
            with self._importer.extended(graph_def):
                check()
            versions.merge(self._versions, graph_def.versions, first=not self._operations)
            self._operations.update(dict.fromkeys(names))
            self._names_in_use.update({key: 1 for key in map(str.lower, names) if key not in self._names_in_use})

    def _check_nodes(self, graph_def: Any, strict: bool) -> None:
        """Converts the nodes, which checks attrs and types. What Tensorlet lacks matters only if a run needs it."""
        for node in graph_def.node if strict else ():
            if signature(node.op) is None and node.op not in self._form.library:
                raise no_such_op(node.op, node.name)
        try:
            self._importer.convert([node.name for node in graph_def.node])
        except errors.UnimplementedError:
            return
        if strict:
            nodes = [self._form.nodes[node.name] for node in graph_def.node]
            facts = self._inference.graph(self._form, nodes, self._facts, self._recorded)
            for node in nodes:
                try:
                    self._inference.checked(node, [facts[source] for source in node.inputs], self._form)
                except ValueError as error:
                    raise invalid(str(error)) from None
            self._facts.update(facts)

    def as_graph_def(self, from_version: Any = None, add_shapes: bool = False, use_pybind11_proto: bool = False) -> Any:
        graph_def, library = messages.GraphDef(versions=self._versions), self._importer.library
        exporter = Exporter(library)
        with self._lock:
            for operation in self.get_operations():
                operation._write(node_def := graph_def.node.add(), exporter)
                if add_shapes and operation.outputs:
                    node_def.attr["_output_shapes"].Clear()
                    attr_values.encode([tensor.shape for tensor in operation.outputs], node_def.attr["_output_shapes"])
            for function in (*library.defs.values(), *exporter.called()):
                graph_def.library.function.append(function)
            for name, gradient in library.gradients.items():
                graph_def.library.gradient.add(function_name=name, gradient_func=gradient)
        return graph_def

    # Looking things up

    def get_operations(self) -> list[Operation]:
        return [*map(self._operation, list(self._operations))]

    def get_operation_by_name(self, name: str) -> Operation:
        if not isinstance(name, str):
            raise TypeError(f"Operation names are strings (or similar), not {type(name).__name__}.")
        return self.as_graph_element(name, allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        if not isinstance(name, str):
            raise TypeError(f"Tensor names are strings (or similar), not {type(name).__name__}.")
        return self.as_graph_element(name, allow_operation=False)

    def as_graph_element(self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True) -> Any:
        """The tensor (`x:0`) or operation (`x`) of this graph that `obj` is or names."""
        obj = obj._as_graph_element() if hasattr(obj, "_as_graph_element") else obj
        if isinstance(obj, str | bytes):
            name = as_text(obj)
            if ":" in name and not allow_tensor:
                raise ValueError(f"Name {name!r} appears to refer to a Tensor, not an Operation.")
            if ":" not in name and not allow_operation:
                raise ValueError(f"The name {name!r} refers to an Operation, not a Tensor. Try '{name}:0'.")
            try:
                operation = self._operation(name.partition(":")[0])
                return find_tensor(self, name) if ":" in name else operation
            except errors.NotFoundError as error:
                raise KeyError(error.message) from None
        if not (isinstance(obj, SymbolicTensor) and allow_tensor) and not (
            isinstance(obj, Operation) and allow_operation
        ):
            kinds = " or ".join(["Tensor"] * allow_tensor + ["Operation"] * allow_operation)
            raise TypeError(f"Can not convert a {type(obj).__name__} into a {kinds}.")
        if obj.graph is not self:
            raise ValueError(f"{obj!r} is not an element of this graph.")
        return obj

    def _operation(self, name: str) -> Operation:
        found = self._operations.get(name)
        if found is None:
            with self._lock:
                if name not in self._operations:
                    raise no_such_node(name, self._operations)
                found = self._operations[name] or Operation(self, None, self._importer.node_defs[name])
                self._operations[name] = found
        return found

    def _operation_at(self, index: int) -> Operation:
        with self._lock:
            if index >= len(self._order):
                self._order += islice(self._operations, len(self._order), None)
        return self._operation(self._order[index])

    def _tensor(self, output: Output) -> SymbolicTensor:
        return self._operation(output.node.name).outputs[output.port]

    def _infer(self, output: Output) -> Fact:
        """Imported nodes get their facts when they, or nodes after them, are first asked."""
        with self._lock:
            self._facts.update(self._inference.graph(self._form, [output.node], self._facts, self._recorded))
        return self._facts[output]

    def _recorded(self, node: Node, facts: list[Fact]) -> list[Fact]:
        """Adds the shapes that an imported node was saved with."""
        node_def = self._importer.node_defs.get(node.name)
        if node_def is None or "_output_shapes" not in node_def.attr:
            return facts
        shapes = [*map(TensorShape, node_def.attr["_output_shapes"].list.shape)]
        if len(shapes) < len(facts):
            return facts
        return [f.narrowed(shape) if f.shape.is_compatible_with(shape) else f for f, shape in zip(facts, shapes)]

    def _evaluate(self, tensor: SymbolicTensor) -> np.ndarray | None:
        from tensorlet.objects.v1.constants import evaluate

        return evaluate(tensor)

    def _users(self, source: Output | Node) -> list[tuple[Operation, int]]:
        """The operations that take a tensor, each with the input's index; or that wait for a node, with -1."""
        with self._lock:
            for operation in map(self._operation, list(islice(self._operations, self._indexed, None))):
                for index, taken in enumerate(operation._node.inputs):
                    self._user_index[taken].append((operation, index))
                for awaited in operation._node.control:
                    self._user_index[awaited].append((operation, -1))
                self._indexed += 1
            return list(self._user_index.get(source, ()))

    def _forget_users(self) -> None:
        self._user_index: dict[Output | Node, list[tuple[Operation, int]]] = defaultdict(list)
        self._indexed = 0


# For other packages. `Graph` itself has only TensorFlow's names.
add_graph_def, find_operation, operation_at = Graph._add, Graph._operation, Graph._operation_at
importer_of: Callable[[Graph], Importer] = attrgetter("_importer")
operation_names: Callable[[Graph], Collection[str]] = attrgetter("_operations")


def find_tensor(graph: Graph, name: str) -> SymbolicTensor:
    return graph._tensor(graph._importer.output(name))


def require_shape_rules(graph: Graph, require: bool) -> None:
    graph._requires_shape_rules = require


def dismantle(graph: Graph) -> None:
    """Breaks the cycles of a graph that nothing will use again, so that its memory is freed at once."""
    for operation in filter(None, graph._operations.values()):
        operation._tensors.clear()
    graph._operations.clear()
    graph._collections = {}
    graph._forget_users()


_global_graph = Graph()


def get_default_graph() -> Graph:
    return state.graph or _global_graph


def reset_default_graph() -> None:
    global _global_graph
    if vars(state).get("graph") is not None:
        raise AssertionError("Do not use reset_default_graph() inside `with graph.as_default()`. Make a new graph.")
    _global_graph = Graph()
    if State.graph is not None:
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on, in every thread, ops are added to the default graph."""
    State.handler, State.graph = staticmethod(_global_graph._handle), _global_graph


def enable_eager_execution(config: Any = None, device_policy: Any = None, execution_mode: Any = None) -> None:
    State.handler, State.graph = staticmethod(executor.execute), None


@contextmanager
def building(inputs: Iterable[Any] = ()) -> Iterator[Graph]:
    """Makes current the graph of the symbolic `inputs`, or else the default graph, for a version 1 function."""
    graph = get_default_graph()
    if not graph.building_function:
        graph = next((x.graph for x in inputs if isinstance(getattr(x, "graph", None), Graph)), graph)
    if graph is state.graph:
        yield graph
    else:
        with graph.as_default():
            yield graph


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SymbolicTensor:
    """Adds a tensor that must be fed to the default graph."""
    with building():
        return ops.Placeholder(dtype=as_dtype(dtype), shape=TensorShape(shape), name=name)
