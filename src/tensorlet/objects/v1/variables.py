"""Variables in a session's graph: each session has its own values, which an initializer or a Saver gives them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorlet.core import dtypes, resources
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.formats import messages
from tensorlet.graph.v1.editing import reachable
from tensorlet.objects.graphs.graph_scopes import variable_keys
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.trackable import VARIABLE_VALUE
from tensorlet.objects.variables import SaveSliceInfo, Variable, VariableAggregation, VariableSynchronization

if TYPE_CHECKING:
    from tensorlet.objects.graphs.graph import Graph


class GraphVariable(Variable):
    """What `tf.Variable` becomes in a session's graph. It is equal only to itself."""

    handle: SymbolicTensor
    initializer: Operation | None
    initial_value: SymbolicTensor | None
    _snapshot: SymbolicTensor
    """What a session gives for the variable."""
    _save_slice_info: SaveSliceInfo | None = None

    @property
    def graph(self) -> Graph:
        return self.handle.graph

    @property
    def op(self) -> Operation:
        return self.handle.op

    def _as_graph_element(self) -> SymbolicTensor:
        return self._snapshot

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        """Saving adds no node to a session's graph."""
        return (
            super()._serialize_to_tensors()
            if getattr(state.graph, "building_function", False)
            else {VARIABLE_VALUE: self._snapshot}
        )

    def eval(self, session: Any = None) -> Any:
        return self._snapshot.eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Sets the value in a session, without adding a node."""
        if self.initializer is None:
            raise ValueError(f"Variable {self.name} has no initializer to load a value through.")
        self.initializer.run({self.initializer.inputs[1]: value}, session)

    def initialized_value(self) -> SymbolicTensor | None:
        return self.initial_value

    def to_proto(self, export_scope: str | None = None) -> Any:
        prefix = f"{export_scope}/" if export_scope else ""
        if not self.handle.name.startswith(prefix):
            return None
        return messages.VariableDef(
            variable_name=self.handle.name.removeprefix(prefix),
            initial_value_name=getattr(self.initial_value, "name", "").removeprefix(prefix),
            initializer_name=getattr(self.initializer, "name", "").removeprefix(prefix),
            snapshot_name=self._snapshot.name.removeprefix(prefix),
            save_slice_info_def=self._save_slice_info and self._save_slice_info.to_proto(export_scope),
            synchronization=getattr(self.synchronization, "value", None),
            aggregation=getattr(self.aggregation, "value", None),
            is_resource=self.handle.dtype is dtypes.resource,
            trainable=self.trainable,
        )

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    __hash__ = Variable.__hash__


class ReferenceVariable(GraphVariable):
    """An imported variable of the old kind, whose handle is a reference to its value."""

    def read_value(self) -> Tensor:
        return ops.Identity(self.handle, name="read")

    def _as_tensor(self) -> Tensor:
        return self._snapshot

    value = _as_tensor

    def is_initialized(self, name: str | None = None) -> Tensor:
        return ops.IsVariableInitialized(self.handle, name=name)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return ops.GatherV2(self._snapshot, indices, 0, name=name)

    def assign(self, value: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Any:
        return _result(ops.Assign(self.handle, value, name=name), read_value)

    def assign_add(self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Any:
        return _result(ops.AssignAdd(self.handle, delta, name=name), read_value)

    def assign_sub(self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Any:
        return _result(ops.AssignSub(self.handle, delta, name=name), read_value)

    def count_up_to(self, limit: int) -> Tensor:
        return ops.CountUpTo(self.handle, limit=limit)

    def _scatter(self, op: Any, delta: Any, name: str | None) -> Any:
        return self._scatter_nd(op, delta.indices, delta.values, name)

    def _scatter_nd(self, op: Any, indices: Any, updates: Any, name: str | None) -> Any:
        return getattr(ops, op.__name__.removeprefix("Resource"))(self.handle, indices, updates, name=name)


class UpdatedValue(SymbolicTensor):
    """What an update gives in a session's graph: a read after it, which can be updated further."""

    _variable: Variable
    _update: Operation

    def read_value(self) -> Tensor:
        return self

    value = read_value

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("assign", "scatter_", "batch_scatter", "sparse_read", "gather_nd")):
            return object.__getattribute__(self, name)

        def afterwards(*args: Any, **kwargs: Any) -> Any:
            with self.graph.control_dependencies([self]):
                return getattr(self._variable, name)(*args, **kwargs)

        return afterwards


def read_after(update: Operation, variable: Variable) -> Any:
    with update.graph.control_dependencies([update]):
        value: Any = ops.ReadVariableOp(variable.handle, dtype=variable.dtype)
    value.__class__, value._variable, value._update = UpdatedValue, variable, update
    return value


def part_of(variable: Any) -> SaveSliceInfo | None:
    return getattr(variable, "_save_slice_info", None)


def mark_as_part(variable: Any, info: SaveSliceInfo) -> None:
    variable._save_slice_info = info


def _result(assigned: SymbolicTensor, read_value: bool) -> Any:
    return assigned if read_value else assigned.op


def create_in_graph(graph: Graph, variable: Any, initial_value: Any, name: str, dtype: Any, shape: Any) -> None:
    with graph.control_dependencies(None), graph.name_scope(name) as scope:
        with graph.name_scope("Initializer"):
            value: Any = as_tensor(initial_value() if callable(initial_value) else initial_value, dtype)
            value = value if isinstance(value, SymbolicTensor) else graph._capture(value)
        shape = value.shape if shape is None else TensorShape(shape)
        if not shape.is_compatible_with(value.shape):
            raise ValueError(f"In this `tf.Variable` creation, the initial value's shape {value.shape} is not {shape}.")
        handle = ops.VarHandleOp(dtype=value.dtype, shape=shape, shared_name=scope[:-1], name=scope)
        if type(variable) is Variable:
            variable.__class__ = GraphVariable
        variable._attach(handle, handle.name, value.dtype, shape)
        variable.initial_value = _after_initializers(value)
        variable.initializer = ops.AssignVariableOp(handle, variable.initial_value, name="Assign")
        variable._snapshot = ops.ReadVariableOp(handle, dtype=value.dtype, name="Read/ReadVariableOp")
    graph.add_to_collections(variable_keys(variable.trainable), variable)
    graph.add_to_collection((GraphVariable,), variable)  # keeps it alive, whatever happens to the public collections


def _after_initializers(value: SymbolicTensor) -> SymbolicTensor:
    """An initial value that reads other variables is copied, to use their initial values, which may not be set yet."""
    graph, needed = value.graph, reachable([value.op], lambda op: [x.op for x in op.inputs])
    copies: dict[SymbolicTensor, Any] = {}
    if not any(op.type == "ReadVariableOp" for op in needed):
        return value
    for op in graph.get_operations():
        owner = resources.owners.get(id(op.inputs[0])) if op in needed and op.type == "ReadVariableOp" else None
        if getattr(owner, "initial_value", None) is not None:
            copies[op.outputs[0]] = owner.initial_value  # type: ignore[union-attr]
        elif op in needed and any(x in copies for x in op.inputs):
            copy = graph._create_op(op._node.op, [copies.get(x, x) for x in op.inputs], op._node.attrs, None)
            copies.update(zip(op.outputs, copy.outputs))
    return copies.get(value, value)


def from_proto(graph: Graph, definition: Any, prefix: str = "") -> GraphVariable:
    """The variable of an imported VariableDef. The graph must be current. KeyError if it lacks the node."""

    def find(name: str) -> Any:
        present = name and prefix + name.partition(":")[0] in graph._operations
        return graph.as_graph_element(prefix + name) if present else None

    handle = graph.get_tensor_by_name(prefix + definition.variable_name)
    if (known := resources.owners.get(id(handle))) is not None:
        return known
    resource = handle.dtype is dtypes.resource
    dtype, shape = (handle._held_dtype, handle._held_shape) if resource else (handle.dtype, handle.shape)
    kind, like = GraphVariable if resource else ReferenceVariable, TensorSpec(shape, dtype or handle.dtype)
    variable = kind._from_handle(handle, handle.name, like, definition.trainable)
    variable.initializer = find(definition.initializer_name)
    variable.initial_value = find(definition.initial_value_name)
    snapshot: Any = find(definition.snapshot_name)
    snapshot = variable.read_value() if snapshot is None else snapshot
    variable._snapshot = snapshot
    if definition.HasField("save_slice_info_def"):
        variable._save_slice_info = SaveSliceInfo(
            save_slice_info_def=definition.save_slice_info_def, import_scope=prefix[:-1]
        )
    variable.synchronization = VariableSynchronization(definition.synchronization)
    variable.aggregation = VariableAggregation(definition.aggregation)
    graph.add_to_collection((GraphVariable,), variable)
    return variable
