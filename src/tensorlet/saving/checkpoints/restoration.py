"""Restores a checkpoint onto objects by the names that lead to them: now, and as further objects are attached."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.tensors import Tensor
from tensorlet.formats import messages
from tensorlet.formats.checkpoint import OpenCheckpoint
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.reading import parse_binary
from tensorlet.objects import nest, tracking
from tensorlet.objects.sessions.session import get_default_session
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.trackable import VARIABLE_VALUE, Trackable, watch
from tensorlet.objects.variables import Variable
from tensorlet.saving.checkpoints.object_graph import (
    ObjectGraph,
    StateAccess,
    is_variable,
    leading_to_values,
    slot_of,
    state_of,
)
from tensorlet.saving.version2 import OBJECT_GRAPH_KEY, key_for

_readings = itertools.count()


@dataclass(frozen=True)
class CheckpointPosition:
    """A slot's place in a checkpoint, as an optimizer's `_create_or_restore_slot_variable` is given it."""

    restoration: Restoration
    number: int

    @property
    def restore_uid(self) -> int:
        return self.restoration.uid

    def is_simple_variable(self) -> bool:
        return True

    def value(self) -> Tensor:
        return self.restoration.value(self.number)

    def value_shape(self) -> Any:
        return self.value().shape

    def restore(self, trackable: Any) -> None:
        self.restoration.walk(trackable, self.number)


@dataclass(frozen=True)
class CheckpointInitialValueCallable:
    """An initializer that gives a checkpoint's value."""

    checkpoint_position: CheckpointPosition

    def __call__(self, shape: Any = None, dtype: Any = None) -> Tensor:
        return self.checkpoint_position.value()


class Restoration:
    """One reading of a checkpoint. Objects that might yet get one of its values keep it alive, as their watcher."""

    def __init__(self, checkpoint: OpenCheckpoint, root: Any, attached: Mapping[str, Any], slots: bool) -> None:
        self._checkpoint, self._key, self.uid = checkpoint, id(root), next(_readings)
        self.matched: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """The objects that have been given their values, by identity."""
        self._bound: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """The variables and optimizers that have been found, by node."""
        self._taken: set[int] = set()
        """The nodes that have an object. One that replaces it gets nothing, unless it is a container."""
        self._slots: list[tuple[int, Any]] = []
        """Those that wait for their optimizer, whose node comes first, or for their variable."""
        self._nodes: Any = []
        self.unused: dict[int, str] = {}
        """The key of each node whose values no object has taken."""
        self.operations: list[Any] = []
        """What a session must run, for the objects that are in a graph."""
        if OBJECT_GRAPH_KEY not in checkpoint.names():
            self._restore_by_names(ObjectGraph(root, attached, slots=slots))
            return
        graph = parse_binary(checkpoint.path, checkpoint.read(OBJECT_GRAPH_KEY).item(), messages.TrackableObjectGraph)
        self._nodes = graph.nodes
        targets = [child.node_id for node in graph.nodes for child in node.children]
        targets += [slot.slot_variable_node_id for node in graph.nodes for slot in node.slot_variables]
        if not all(0 <= number < len(graph.nodes) for number in [0, *targets]):
            raise corrupt(checkpoint.path, "its object graph names objects that it does not hold")
        for node in () if slots else graph.nodes:
            for slot in node.slot_variables:
                graph.nodes[slot.slot_variable_node_id].ClearField("attributes")
            node.ClearField("slot_variables")
        for node in graph.nodes:  # Keras once added its layers' descriptions, which nothing reads.
            for attribute in [found for found in node.attributes if found.name == "OBJECT_CONFIG_JSON"]:
                node.attributes.remove(attribute)
        self._wanted = leading_to_values(graph.nodes)
        self.unused = {n: node.attributes[0].checkpoint_key for n, node in enumerate(graph.nodes) if node.attributes}
        self._slots = [(n, slot) for n, node in enumerate(graph.nodes) for slot in node.slot_variables]
        self.walk(root, 0, attached)

    def follow(self, holder: Trackable) -> None:
        """Takes what is attached to `holder` from now on for children of the root."""
        watch(holder, self._key, partial(self._changed, 0) if self.unused else None)

    def is_trivial(self) -> bool:
        """Whether nothing but the root has been found."""
        return not self.matched and self._taken <= {0}

    def has_child(self, name: str) -> bool:
        return bool(self._nodes) and any(edge.local_name == name for edge in self._nodes[0].children)

    def _restore_by_names(self, graph: ObjectGraph) -> None:
        """A version 1 checkpoint knows variables by their own names."""
        names = self._checkpoint.names()
        found = [(v, v.name.removesuffix(":0")) for v in graph.objects if is_variable(v)]
        for variable, step in [(v, self._assignment(v, name)) for v, name in found if name in names]:
            self._run(step)
            self.matched[id(variable)] = variable

    def _run(self, step: Callable[[], Any]) -> None:
        with init_scope():
            self.operations += [result for result in nest.flatten(step()) if hasattr(result, "graph")]

    def walk(self, start: Any, number: int, attached: Mapping[str, Any] | None = None) -> None:
        """Everything but slots is read and checked before anything is assigned."""
        queue, seen, found = [(start, number)], {number}, {}
        for item, number in queue:
            found[number] = item
            children = tracking.children(item) | (dict(attached or {}) if len(found) == 1 else {})
            for edge in self._nodes[number].children:
                name, place = edge.local_name, edge.node_id
                if name in children and place not in seen and place not in self._taken:
                    seen.add(place)
                    queue.append((self._awaiting(item, name, children[name], place), place))
        if savers := sorted({self._nodes[number].registered_saver.name for number in found} - {""}):
            message = f"Only the Python code of the registered saver {savers[0]} can restore {self._checkpoint.path}"
            raise errors.UnimplementedError(None, None, f"{message}. A SavedModel has that code as a graph, and loads.")
        steps = [(n, step) for n, item in found.items() if n in self.unused and (step := self._step(item, n))]
        for number, step in steps:
            self._run(step)
            del self.unused[number]
            self.matched[id(found[number])] = found[number]
        self._taken |= {n for n, item in found.items() if not isinstance(item, list | dict | tuple)}
        if self._slots:
            self._restore_slots(found)
        for number, item in found.items():
            if isinstance(item, Trackable) and not is_variable(item):
                watch(
                    item, self._key, partial(self._changed, number) if self.unused and number in self._wanted else None
                )

    def _awaiting(self, parent: Any, name: str, child: Any, number: int) -> Any:
        """A container that lacks some of what the checkpoint has for it must tell when it grows."""
        if not isinstance(child, list | dict):
            return child
        wanted = {edge.local_name for edge in self._nodes[number].children if edge.node_id in self._wanted}
        return child if wanted <= tracking.children(child).keys() else tracking.watchable(parent, name, child)

    def _changed(self, number: int, item: Any, name: str, child: Any) -> None:
        if not self.unused:
            watch(item, self._key, None)
            return
        for edge in self._nodes[number].children:
            if edge.local_name == name and edge.node_id not in self._taken:
                self.walk(self._awaiting(item, name, child, edge.node_id), edge.node_id)

    def _restore_slots(self, found: Mapping[int, Any]) -> None:
        """An optimizer may make a slot now, or keep its position and restore it when it is made."""
        self._bound.update({n: x for n, x in found.items() if is_variable(x) or hasattr(type(x), "get_slot_names")})
        pairs = [(self._bound.get(n), self._bound.get(slot.original_variable_node_id)) for n, slot in self._slots]
        ready = [(*pair, slot) for pair, (_, slot) in zip(pairs, self._slots) if all(x is not None for x in pair)]
        self._slots = [entry for pair, entry in zip(pairs, self._slots) if any(x is None for x in pair)]
        for optimizer, variable, saved in ready:
            position = CheckpointPosition(self, saved.slot_variable_node_id)
            if create := getattr(optimizer, "_create_or_restore_slot_variable", None):
                slot = create(slot_variable_position=position, variable=variable, slot_name=saved.slot_name)
            else:
                slot = slot_of(optimizer, variable, saved.slot_name)
            if slot is not None:
                position.restore(slot)

    def value(self, number: int) -> Tensor:
        return self._read(self._nodes[number].attributes[0].checkpoint_key)

    def _step(self, item: Any, number: int) -> Callable[[], Any] | None:
        keys = {attribute.name: attribute.checkpoint_key for attribute in self._nodes[number].attributes}
        if is_variable(item):
            return self._assignment(item, keys[VARIABLE_VALUE]) if VARIABLE_VALUE in keys else None
        state = state_of(item)
        return None if state is None else self._refill(state, keys)

    def _read(self, key: str, part: str = "") -> Tensor:
        return Tensor(np.array(self._checkpoint.read(key, part)), self._checkpoint.describe(key).dtype)

    def _assignment(self, variable: Variable, key: str) -> Callable[[], Any]:
        value = self._read(key)
        dtype = as_dtype(variable.dtype)
        if value.dtype is not dtype or not variable.shape.is_compatible_with(value.shape):
            raise ValueError(
                f"Received incompatible tensor with dtype {value.dtype.name} and shape {value.shape} when attempting "
                f"to restore variable {variable.name}, of dtype {dtype.name} and shape {variable.shape}, "
                f"from {key} in {self._checkpoint.path}."
            )
        return partial(variable._restore_from_tensors, {VARIABLE_VALUE: value})

    def _refill(self, state: StateAccess, keys: Mapping[str, str]) -> Callable[[], Any] | None:
        with init_scope():
            present = state.serialize()
        tensors: dict[str, Any] = {}
        for name, value in present.items():
            if (key := key_for(name, keys)) is None:
                return None
            sliced = isinstance(value, Mapping)
            tensors[name] = {part: self._read(key, part) for part in value} if sliced else self._read(key)
        return partial(state.restore, tensors)


class LoadStatus:
    """What `Checkpoint.restore` gives. Without a restoration, no checkpoint was named, and the assertions fail."""

    def __init__(self, restoration: Restoration | None, objects: Callable[[], ObjectGraph]) -> None:
        self._restoration, self._objects = restoration, objects

    def _checked(self) -> Restoration:
        if self._restoration is None:
            raise AssertionError("No checkpoint specified (save_path=None); nothing is being restored.")
        return self._restoration

    def assert_consumed(self) -> LoadStatus:
        """Asserts that every object was restored, and that every value in the checkpoint was used."""
        self.assert_existing_objects_matched()
        if unused := list(self._checked().unused.values()):
            raise AssertionError(f"Unresolved object in checkpoint: {len(unused)} value(s) not used, as {unused[:10]}")
        return self

    def assert_existing_objects_matched(self) -> LoadStatus:
        """Asserts that every variable and table that exists now was restored."""
        matched, graph = self._checked().matched, self._objects()
        left = [
            path
            for item, path in zip(graph.objects, graph.paths)
            if id(item) not in matched and (is_variable(item) or state_of(item))
        ]
        if left:
            raise AssertionError(f"Found {len(left)} Python objects not bound to checkpointed values, as {left[:10]}")
        return self

    def assert_nontrivial_match(self) -> LoadStatus:
        if self._checked().is_trivial():
            raise AssertionError("Nothing except the root object matched a checkpointed value.")
        return self

    def expect_partial(self) -> LoadStatus:
        """Has no effect: values that stay unused give no warning."""
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Restores the objects that are in a graph. Eager ones have their values already."""
        _run_in(session, self._restoration.operations if self._restoration else [])

    def initialize_or_restore(self, session: Any = None) -> None:
        """The same, after running the initializers of the variables that the checkpoint lacks."""
        matched = self._restoration.matched if self._restoration else ()
        lacking = [item for item in self._objects().objects if isinstance(item, Variable) and id(item) not in matched]
        _run_in(session, [step for variable in lacking if (step := getattr(variable, "initializer", None))])
        self.run_restore_ops(session)


def _run_in(session: Any, operations: list[Any]) -> None:
    if operations:
        if (session := session or get_default_session()) is None:
            raise ValueError("The objects are in a graph, so restoring them needs a session. Pass `session=`.")
        session.run(operations)
