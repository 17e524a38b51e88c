"""Numbers the objects that a root leads to, and writes their state as a checkpoint, under TensorFlow's keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, to_array
from tensorlet.formats import messages
from tensorlet.formats.bundle_writer import write_bundle
from tensorlet.graph.v1.editing import reachable
from tensorlet.objects import tracking
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.sessions.session import get_default_session
from tensorlet.objects.tables import MutableHashTable
from tensorlet.objects.trackable import VARIABLE_VALUE, Trackable, undelegated
from tensorlet.objects.variables import Variable
from tensorlet.ops.state.table_storage import MutableTable, Table
from tensorlet.saving.restored import RestoredObject
from tensorlet.saving.version2 import OBJECT_GRAPH_KEY

TABLE_TENSORS = ("table-keys", "table-values")
Lister = Callable[[Any], dict[str, Any]]


class StateAccess(NamedTuple):
    """How to get and set what an object holds, as {name: tensor} or {name: {slice: tensor}}."""

    serialize: Callable[[], Mapping[str, Any]]
    restore: Callable[[Mapping[str, Any]], Any]


def table_of(item: Any) -> Table | None:
    """The table that an object owns, if it has made one."""
    handle = item._self_handle_if_made() if isinstance(item, tracking.TrackableResource) else None
    return (
        handle._value
        if handle is not None and not hasattr(handle, "graph") and isinstance(handle._value, Table)
        else None
    )


def is_variable(item: Any) -> bool:
    """A library's own kind of variable counts too, if it says so. Its `value` is a real one."""
    return isinstance(item, Variable) or getattr(type(item), "_should_act_as_resource_variable", None) is True


def state_of(item: Any) -> StateAccess | None:
    """For objects other than variables."""
    if not isinstance(item := undelegated(item), Trackable) or is_variable(item):
        return None
    if isinstance(item, RestoredObject):
        if item._self_loader.meta_graph.object_graph_def.nodes and item._self_saved().saveable_objects:
            return StateAccess(item._serialize_to_tensors, item._restore_from_tensors)
    elif getattr(item._serialize_to_tensors, "__func__", None) is not Trackable._serialize_to_tensors:
        return StateAccess(item._serialize_to_tensors, item._restore_from_tensors)
    elif saveables := item._gather_saveables_for_checkpoint():
        return _gathered(saveables)
    table: Any = item if isinstance(item, MutableHashTable) else table_of(item)
    if not isinstance(table, MutableHashTable | MutableTable) or not getattr(item, "_checkpoint", True):
        return None
    handle, types = item.resource_handle, {"Tkeys": table.key_dtype, "Tvalues": table.value_dtype}  # type: ignore[attr-defined]
    return StateAccess(
        lambda: dict(zip(TABLE_TENSORS, ops.LookupTableExportV2(handle, **types))),
        lambda tensors: ops.LookupTableImportV2(handle, *(tensors[name] for name in TABLE_TENSORS)),
    )


def _gathered(saveables: Mapping[str, Any]) -> StateAccess:
    """Each is a variable, or makes an object with `specs` and `restore`."""

    def serialize() -> dict[str, Any]:
        tensors = {name: item.read_value() for name, item in saveables.items() if not callable(item)}
        specs = [spec for name, item in saveables.items() if callable(item) for spec in item(name=name).specs]
        return tensors | {spec.name: spec.tensor for spec in specs}

    def restore(tensors: Mapping[str, Any]) -> None:
        for name, item in saveables.items():
            if callable(item):
                made = item(name=name)
                made.restore([tensors[spec.name] for spec in made.specs], None)
            else:
                item.assign(tensors[name])

    return StateAccess(serialize, restore)


def pieces(tensors: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """The name, slice and value of each of an object's tensors, in flattening order."""
    for name, value in sorted(tensors.items()):
        for part, tensor in sorted(value.items()) if isinstance(value, Mapping) else [("", value)]:
            yield name, part, tensor


def slot_of(optimizer: Any, variable: Any, name: str) -> Any:
    try:
        return optimizer.get_slot(variable, name)
    except (AttributeError, KeyError):
        return None


def _escape(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


class ObjectGraph:
    """The objects in breadth-first order, then optimizers' slots. `attached` are further children of the root."""

    def __init__(
        self,
        root: Any,
        attached: Mapping[str, Any] | None = None,
        children: Lister = tracking.children,
        slots: bool = True,
    ) -> None:
        self.objects: list[Any] = []
        self.paths: list[str] = []
        self.edges: list[dict[str, int]] = []
        self.slots: dict[int, list[tuple[int, str, int]]] = {}
        """For each optimizer: a variable, the name of a slot, and the slot."""
        self._numbers: dict[int, int] = {}
        self._add(root, "")
        for number, item in enumerate(self.objects):
            found = children(item) | ({} if number else dict(attached or {}))
            stem = self.paths[number] + "/" if number else ""
            self.edges[number] = {name: self._add(child, stem + _escape(name)) for name, child in found.items()}
        variables = [(number, item) for number, item in enumerate(self.objects) if slots and is_variable(item)]
        for number, item in enumerate(self.objects.copy()):
            for name in item.get_slot_names() if hasattr(type(item), "get_slot_names") else ():
                for owner, variable in variables:
                    if (slot := slot_of(item, variable, name)) is not None:
                        path = f"{self.paths[owner]}/.OPTIMIZER_SLOT/{self.paths[number]}/{_escape(name)}"
                        self.slots.setdefault(number, []).append((owner, name, self._add(slot, path)))

    def _add(self, item: Any, path: str) -> int:
        number = self._numbers.setdefault(id(item), len(self.objects))
        if number == len(self.objects):
            self.objects.append(item)
            self.paths.append(path)
            self.edges.append({})
        return number

    def key(self, number: int, name: str) -> str:
        return f"{self.paths[number]}/.ATTRIBUTES/{_escape(name)}"

    def link(self, number: int, node: Any) -> None:
        """Writes an object's edges into a node of a checkpoint's or a SavedModel's object graph."""
        for name, child in self.edges[number].items():
            node.children.add(node_id=child, local_name=name)
        for variable, name, slot in self.slots.get(number, ()):
            node.slot_variables.add(original_variable_node_id=variable, slot_name=name, slot_variable_node_id=slot)

    def snapshot(self, session: Any = None) -> list[tuple[str, str, np.ndarray, DType]]:
        """What `write_bundle` takes. The values of a graph's objects come from a session, by default the current."""
        entries = self.tensors()
        values = present_values([tensor for _, _, tensor in entries], session)
        return [(key, part, value, tensor.dtype) for (key, part, tensor), value in zip(entries, values)]

    def tensors(self) -> list[tuple[str, str, Tensor]]:
        """Each key and slice with its value, and last the description of the objects."""
        graph, entries = messages.TrackableObjectGraph(), []
        for number, item in enumerate(self.objects):
            self.link(number, node := graph.nodes.add())
            if is_variable(item):
                tensors: Mapping[str, Any] = {VARIABLE_VALUE: item._serialize_to_tensors()[VARIABLE_VALUE]}
            else:
                tensors = found.serialize() if (found := state_of(item)) else {}
            full_name = item.name.removesuffix(":0") if is_variable(item) else ""
            for name in ["table"] if tuple(sorted(tensors)) == TABLE_TENSORS else tensors:
                node.attributes.add(name=name, full_name=full_name, checkpoint_key=self.key(number, name))
            entries += [(self.key(number, name), part, as_tensor(value)) for name, part, value in pieces(tensors)]
        for number in leading_to_values(graph.nodes):
            graph.nodes[number].has_checkpoint_values.value = True
        for node in graph.nodes:
            node.has_checkpoint_values.SetInParent()
        return [*entries, (OBJECT_GRAPH_KEY, "", as_tensor(graph.SerializeToString()))]

    def write(self, prefix: str, session: Any = None) -> None:
        write_bundle(prefix, self.snapshot(session))


def present_values(tensors: Sequence[Tensor], session: Any = None) -> list[np.ndarray]:
    """Those of a graph's tensors come from a session, if one is given or current."""
    session, symbolic = session or get_default_session(), [x for x in tensors if isinstance(x, SymbolicTensor)]
    ran = dict(zip(map(id, symbolic), session.run(symbolic))) if session and symbolic else {}
    try:
        return [x._value if x.dtype is dtypes.variant else to_array(ran.get(id(x), x), x.dtype) for x in tensors]
    except NotImplementedError:
        raise ValueError("The objects are in a graph, so saving them needs a default session.") from None


def leading_to_values(nodes: Any) -> set[int]:
    """The nodes of a checkpoint's object graph that hold values or slots, and all that lead to those."""
    parents: dict[int, list[int]] = {}
    for number, node in enumerate(nodes):
        for child in node.children:
            parents.setdefault(child.node_id, []).append(number)
    holders = [number for number, node in enumerate(nodes) if node.attributes or node.slot_variables]
    return set(reachable(holders, lambda number: parents.get(number, ())))
