"""Loads a SavedModel through its object graph, which says what each function captures and where it is checkpointed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors, locks
from tensorlet.core import dtypes, resources
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes, as_text
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.formats import messages, tensor_proto
from tensorlet.formats.bundle import Bundle, index_path
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.reading import parse_binary
from tensorlet.graph.form import Function, Output
from tensorlet.objects import nest
from tensorlet.objects.structures import decode_structure
from tensorlet.objects.trackable import VARIABLE_VALUE
from tensorlet.objects.variables import Variable, VariableAggregation, VariableSynchronization, variable_of
from tensorlet.saving.model import Loader, reading, restore_variable, root_of
from tensorlet.saving.registered_savers import restore_by_graph
from tensorlet.saving.restored import ALL_TENSORS, restore_object
from tensorlet.saving.signature import Signature

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


class ObjectLoader(Loader):
    """Objects are known by their number in the object graph."""

    def __init__(
        self, path: str, folder: str, meta_graph: Any, carried: Mapping[str, Any] | None = None, restore: bool = True
    ) -> None:
        super().__init__(path, folder, meta_graph, carried)
        self._objects = list(meta_graph.object_graph_def.nodes)
        self._kinds = [saved.WhichOneof("kind") for saved in self._objects]
        self._values: dict[int, Any] = carried["values"] if carried else {}
        self._captures: dict[int, Tensor] = {}
        self._made: dict[int, Any] = {}
        """The objects that users have been given."""
        self._lock = locks.new()
        self._failures: dict[int, errors.OpError] = carried["failures"] if carried else {}
        """Resources that need an op which Tensorlet lacks. That matters only to signatures which use them."""
        registered = meta_graph.graph_def.library.registered_gradients
        self.registered_gradients = {entry.registered_op_type: entry.gradient_func for entry in registered}
        if registered:
            from tensorlet.saving.saved_gradients import attach_gradients

            self.importer.library.finish = partial(attach_gradients, self)
        ready = set(self._values)
        self._connect()
        if restore and not carried:
            self._restore()
        for number in self._of_kind("resource"):
            if number not in ready:
                self._attempt(number, self._initialise)

    def _connect(self) -> None:
        """For a subclass to put its own objects in place, before they get their values."""

    def carried(self) -> dict[str, Any]:
        values = {number: value for number, value in self._values.items() if getattr(value, "pickles", False)}
        return super().carried() | {"values": values, "failures": dict(self._failures)}

    def exposed(self) -> dict[str, Any]:
        """Functions, assets and constants have no state, and are made again."""
        kept = {n: item for n, item in self._made.items() if self._kinds[n] in ("variable", "user_object", "resource")}
        return super().exposed() | {"_made": kept}

    def saved_object(self, number: int) -> Any:
        return self._objects[number]

    def saved_trace(self, name: str) -> Any:
        traces = self.meta_graph.object_graph_def.concrete_functions
        if name not in traces:
            raise KeyError(name)
        return traces[name]

    def object(self, number: int) -> Any:
        """What users get for an object."""
        if number == 0:
            return root_of(self)
        with self._lock:
            if number not in self._made:
                try:
                    with reading(self.path):
                        made = self._make(number)
                except BaseException:
                    self._made.pop(number, None)
                    raise
                self._made[number] = made
            return self._made[number]

    def is_function(self, number: int) -> bool:
        return self._kinds[number] in ("function", "bare_concrete_function")

    def _make(self, number: int) -> Any:
        if self.is_function(number):
            from tensorlet.saving.restored_functions import restore_function

            return restore_function(self, self._objects[number])
        if self._kinds[number] != "variable":
            return restore_object(self, number, self._made)
        saved, storage = self._objects[number].variable, self._value(number)
        variable = variable_of(storage, f"{self.name_scope}{storage.name}:0", saved.trainable)
        variable.synchronization = VariableSynchronization(saved.synchronization)
        variable.aggregation = VariableAggregation(saved.aggregation)
        return variable

    def loaded_resources(self) -> frozenset[resources.Resource]:
        return super().loaded_resources() | resources.initialized(self._values.values())

    def captured(self, number: int) -> Tensor:
        """The tensor by which functions capture an object."""
        if number not in self._captures:
            with self._lock:
                value, saved = self._value(number), self._objects[number]
                if saved.HasField("constant"):
                    dtype = self.importer.node(saved.constant.operation).dtypes[0]
                elif saved.HasField("resource"):  # a dataset's is a variant
                    dtype = self._split(self.children(number)["_create_resource"])[0].outputs[0].dtype
                else:
                    dtype = dtypes.string if saved.HasField("asset") else dtypes.resource
                if saved.HasField("variable"):
                    self.object(number)
                self._captures.setdefault(number, self.as_captured(value, dtype))
        return self._captures[number]

    def value_if_made(self, number: int) -> Any:
        return self._values.get(number)

    def require(self, numbers: Iterable[int]) -> None:
        """Raises what kept one of these objects from being set up."""
        for failure in filter(None, map(self._failures.get, numbers)):
            raise errors.reworded(failure, f"The model could not be initialised. {failure.message}")

    def first_trace(self, number: int) -> Any:
        from tensorlet.objects.functions import all_traces

        function = self.object(number)
        return all_traces(function)[0] if self._kinds[number] == "function" else function

    def call_trace(self, number: int, tensors: Sequence[Tensor]) -> Any:
        from tensorlet.objects.concrete import call_flat

        return call_flat(self.first_trace(number), tensors)

    def signature_trace(self, name: str) -> Any:
        return self.first_trace(self._signature_objects()[name])

    def function_aliases(self) -> dict[str, Any]:
        """Each alias has the function with exactly its traces, or else a list of them."""
        from tensorlet.saving.restored_functions import RestoredTrace

        named: dict[str, set[str]] = {}
        for name, alias in self.meta_graph.meta_info_def.function_aliases.items():
            named.setdefault(alias, set()).add(name)
        whole = {frozenset(self._objects[n].function.concrete_functions): n for n in self._of_kind("function")}
        described = self.meta_graph.object_graph_def.concrete_functions
        return {
            alias: self.object(whole[frozenset(names)])
            if frozenset(names) in whole
            else [RestoredTrace(self, name) for name in sorted(names) if name in described]
            for alias, names in named.items()
        }

    def _of_kind(self, kind: str) -> list[int]:
        return [number for number, found in enumerate(self._kinds) if found == kind]

    def children(self, number: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._objects[number].children}

    def _attempt(self, number: int, step: Callable[..., None], *args: Any) -> None:
        try:
            step(number, *args)
        except errors.UnimplementedError as error:
            self._failures.setdefault(number, error.with_traceback(None))

    def _value(self, number: int) -> Any:
        """What a function gets when it captures an object."""
        if number not in self._values:
            self._values[number] = self._create(number)
        return self._values[number]

    def _create(self, number: int) -> Any:
        saved, kind = self._objects[number], self._kinds[number]
        if kind == "variable":
            found = saved.variable
            return resources.Variable(
                found.name or "Variable", tensor_proto.read_dtype(found.dtype), TensorShape(found.shape)
            )
        if kind == "constant":
            return self.importer.node(saved.constant.operation).attrs["value"]
        if kind == "asset":
            return self.asset(self.meta_graph.asset_file_def[saved.asset.asset_file_def_index].filename)
        if kind == "resource":
            # Unrelated tables often have equal node names, by which they must not find each other.
            return self._call(self.children(number)["_create_resource"], own_resources=True)[0]
        name = saved.registered_name or saved.user_object.identifier or kind
        raise errors.UnimplementedError(None, None, f"Tensorlet does not implement capturing an object of type {name}")

    def _concrete(self, number: int) -> tuple[str, Any]:
        """The name and description of a function object's first trace."""
        saved = self._objects[number]
        name = saved.bare_concrete_function.concrete_function_name or saved.function.concrete_functions[0]
        return name, self.saved_trace(name)

    def _split(self, number: int) -> tuple[Function, dict[Output, int]]:
        """A function with only its explicit inputs, and the object that each of the others captures."""
        name, trace = self._concrete(number)
        function = self.importer.library[name]
        count = len(function.inputs) - len(trace.bound_inputs)
        explicit = Function(name, function.graph, function.inputs[:count], function.outputs, function.targets)
        return explicit, dict(zip(function.inputs[count:], trace.bound_inputs, strict=True))

    def _call(self, number: int, values: Sequence[Any] = (), own_resources: bool = False) -> list[Any]:
        function, captures = self._split(number)
        if len(values) != len(function.inputs):
            raise ValueError(f"function {function.name} takes {len(function.inputs)} inputs, not {len(values)}")
        bound = {tensor: self._value(captured) for tensor, captured in captures.items()}
        return self.run_once(function, bound, values, own_resources)

    def _initialise(self, number: int) -> None:
        """A resource is created only when something captures it: some exist just to carry an initialiser."""
        if (initialiser := self.children(number).get("_initialize")) is not None:
            self._call(initialiser)

    def _restore(self) -> None:
        stateful = {
            n for n, saved in enumerate(self._objects) if self._kinds[n] == "variable" or saved.saveable_objects
        }
        if not stateful and not filesystem.for_path(self.folder).exists(index_path(self.checkpoint_prefix)):
            return
        bundle = Bundle(self.checkpoint_prefix)
        if OBJECT_GRAPH_KEY not in bundle.names():
            raise corrupt(bundle.path, "it has no object graph, so it is not this model's checkpoint")
        graph = parse_binary(bundle.path, bundle.read(OBJECT_GRAPH_KEY).item(), messages.TrackableObjectGraph)
        for number, saved in self._matches(graph.nodes):
            if number in stateful or saved.registered_saver.name:
                self._attempt(number, self._restore_object, saved, bundle)
        if savers := ", ".join(sorted({saved.registered_saver.name for saved in graph.nodes} - {""})):
            empty = {n: self._value(n) for n in self._of_kind("variable") if self._value(n).value is None}
            try:
                restore_by_graph(self, empty)
            except (errors.UnimplementedError, errors.NotFoundError) as error:
                message = f"The model's graph cannot stand in for the registered saver {savers}: {error.message}"
                self._failures |= dict.fromkeys(empty, errors.UnimplementedError(None, None, message))
        for number in self._of_kind("variable"):
            if self._value(number).value is None and number not in self._failures:
                message = (
                    f"{bundle.path} does not belong to this model: it lacks the variable {self._value(number).name}"
                )
                self._failures[number] = errors.NotFoundError(None, None, message)

    def _matches(self, checkpointed: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Pairs objects with the checkpoint's by the names that lead to them, so replaced weights load too."""
        places, queue = {0: 0}, [0]
        for number in queue:
            mine, theirs = self._objects[number], checkpointed[places[number]]
            yield number, theirs
            if mine.children:
                named = {child.local_name: child.node_id for child in theirs.children}
                for child in mine.children:
                    if child.node_id not in places and child.local_name in named:
                        places[child.node_id] = named[child.local_name]
                        queue.append(child.node_id)
        for number in queue:  # an optimizer's slots are found through the variables that they belong to
            if self._objects[number].slot_variables:
                slots = {
                    (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
                    for slot in checkpointed[places[number]].slot_variables
                }
                for slot in self._objects[number].slot_variables:
                    place = slots.get((places.get(slot.original_variable_node_id), slot.slot_name))
                    if place is not None and slot.slot_variable_node_id not in places:
                        yield slot.slot_variable_node_id, checkpointed[place]

    def _restore_object(self, number: int, saved: Any, bundle: Bundle) -> None:
        if saved.registered_saver.name and self._kinds[number] == "resource":
            message = f"Tensorlet does not implement the registered saver {saved.registered_saver.name} for a resource"
            raise errors.UnimplementedError(None, None, message)
        keys = {attribute.name: attribute.checkpoint_key for attribute in saved.attributes}
        if self._kinds[number] == "variable" and VARIABLE_VALUE in keys:
            restore_variable(self._value(number), bundle, keys[VARIABLE_VALUE])
            return
        for name, saveable in self._objects[number].saveable_objects.items():
            if name == ALL_TENSORS and keys:
                wanted = self._named_tensors(saveable.restore_function, keys)
            elif name in keys:
                wanted = self.listed_tensors(saveable.save_function, keys[name])
            else:
                continue
            self._call(saveable.restore_function, [bundle.read(key, spec) for key, spec in wanted])

    def _named_tensors(self, restorer: int, keys: Mapping[str, str]) -> list[tuple[str, str]]:
        """The checkpoint keys and slices for a function that takes {name: tensor} or {name: {slice: tensor}}."""
        (specs,), _ = decode_structure(self._concrete(restorer)[1].canonicalized_input_signature)
        wanted = []
        for name, spec in specs.items():
            if (key := key_for(name, keys)) is None:
                raise KeyError(name)
            wanted += [(key, part) for part in (spec if isinstance(spec, dict) else [""])]
        return wanted

    def listed_tensors(self, saver: int, key: str) -> list[tuple[str, str]]:
        """The same for the older form, in which only running the save function tells them."""
        arrays = self._call(saver, [np.array(as_bytes(key), object)])
        structure = decode_structure(self._concrete(saver)[1].output_signature)
        tensors = map(Tensor, arrays, [spec.dtype for spec in nest.tensor_specs(structure)])
        return [(_text(item["name"]), _text(item["slice_spec"])) for item in nest.fill_specs(structure, tensors)]

    def variables(self, trainable_only: bool) -> list[Variable]:
        numbers = self._of_kind("variable")
        return [self.object(n) for n in numbers if self._objects[n].variable.trainable or not trainable_only]

    def _signature_objects(self) -> dict[str, int]:
        number = self.children(0).get("signatures")
        return {} if number is None else self.children(number)

    def signature_names(self) -> list[str]:
        return list(self._signature_objects())

    def signature(self, name: str) -> Signature:
        number = self._signature_objects()[name]
        function, captures = self._split(number)
        trace = self._concrete(number)[1]
        parameters = _parameters(self._objects[number].bare_concrete_function.argument_keywords, trace, function)
        results = decode_structure(trace.output_signature)
        if not isinstance(results, dict) or len(nest.tensor_specs(results)) != len(function.outputs):
            raise ValueError(f"the outputs of signature {name!r} are not those of its function")
        for captured in captures.values():
            self._attempt(captured, self._value)
        bound = {tensor: self._values.get(captured) for tensor, captured in captures.items()}  # None where it failed
        failure = next((self._failures[captured] for captured in captures.values() if captured in self._failures), None)
        return Signature(name, function, parameters, results, self.environment, bound, failure)


def key_for(name: str, keys: Mapping[str, str]) -> str | None:
    """The checkpoint key of one of an object's tensors, from those of its attributes: "table" covers "table-keys"."""
    stem = max((stem for stem in keys if name.startswith(stem)), key=len, default=None)
    return None if stem is None else keys[stem] + name[len(stem) :]


def _parameters(keywords: Sequence[str], trace: Any, function: Function) -> dict[str, TensorSpec]:
    """A signature's inputs in its function's order. Newer files key them by names made fit for Python."""
    structure = decode_structure(trace.canonicalized_input_signature)
    specs = nest.tensor_specs(structure)
    if len(specs) != len(function.inputs):  # a function that was cut out of a version 1 graph may describe none
        specs = [TensorSpec(None)] * len(function.inputs)
    by_name = {spec.name: spec for spec in specs}
    if by_name.keys() == set(keywords):
        specs = [by_name[keyword] for keyword in keywords]
    keys = {spec.name: key for key, spec in structure[1].items() if isinstance(spec, TensorSpec)} if structure else {}
    return {
        keys.get(keyword, keyword): TensorSpec(spec.shape, tensor.dtype, keyword)
        for keyword, spec, tensor in zip(keywords, specs, function.inputs, strict=True)
    }


def _text(value: Tensor | str) -> str:
    return as_text(value.numpy()) if isinstance(value, Tensor) else value
