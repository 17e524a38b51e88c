"""`tf.saved_model.save`: describes objects and their functions in a meta graph."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from tensorlet.base import errors
from tensorlet.core import dispatch, dtypes, resources
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.filesystem.paths import file_name
from tensorlet.formats import messages, tensor_proto
from tensorlet.formats.bundle_writer import write_bundle
from tensorlet.graph import versions
from tensorlet.graph.exporting import Names
from tensorlet.graph.form import Node, Output
from tensorlet.objects import nest, tracking
from tensorlet.objects.concrete import ConcreteFunction, input_specs_of, keywords_of, parameters_of, results_of
from tensorlet.objects.functions import Function, all_traces, jit_compile_of
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.structures import encode_structure
from tensorlet.objects.tracing.py_functions import eagerly
from tensorlet.objects.trackable import SAVED_MODEL, VARIABLE_VALUE
from tensorlet.objects.variables import Variable
from tensorlet.ops.state.table_storage import table_op
from tensorlet.saving.checkpoints.object_graph import (
    TABLE_TENSORS,
    ObjectGraph,
    StateAccess,
    is_variable,
    pieces,
    present_values,
    state_of,
    table_of,
)
from tensorlet.saving.checkpoints.training import require_no_trace
from tensorlet.saving.options import SaveOptions
from tensorlet.saving.restored import ALL_TENSORS, RestoredObject, RestoredResource
from tensorlet.saving.restored_functions import JIT_SETTINGS, encode_parameters
from tensorlet.saving.revived_types import describe
from tensorlet.saving.signature import Signature
from tensorlet.saving.version1 import GraphLoader
from tensorlet.saving.writing.folders import write_model
from tensorlet.saving.writing.function_library import Inner, LibraryWriter
from tensorlet.saving.writing.serving_graph import ServingGraph
from tensorlet.saving.writing.signature_traces import signature_traces


def save(obj: Any, export_dir: Any, signatures: Any = None, options: Any = None) -> None:
    """Writes an object, with the variables, tables, assets and traced functions that it leads to, as a SavedModel."""
    save_objects(obj, export_dir, signatures, options)


def save_objects(obj: Any, export_dir: Any, signatures: Any, options: Any) -> ObjectGraph:
    """The same, giving the objects as the model numbers them."""
    require_no_trace("`tf.saved_model.save`")
    if not isinstance(obj, tracking.Trackable):
        raise ValueError(f"Expected an object of type `Trackable`, such as `tf.Module`, to save. Got {obj!r}.")
    options = options or SaveOptions()
    errors.refuse_options(
        options, "experimental_debug_stripper", "experimental_image_format", "experimental_sharding_callback"
    )
    if isinstance(getattr(obj, "_self_loader", None), GraphLoader) and signatures is None:
        from tensorlet.saving.writing.graph_writing import save_loaded

        if added := sorted(tracking.children(obj, SAVED_MODEL).keys() - {"variables"}):
            message = f"Cannot save a version 1 model with the added attributes {added}. Put all in a tf.Module"
            raise errors.UnimplementedError(None, None, message)
        errors.refuse_options(options, "extra_tags", "function_aliases", "namespace_whitelist")
        save_loaded(obj._self_loader, export_dir)  # type: ignore[attr-defined]
        return ObjectGraph(obj)
    with eagerly() if dispatch.state.graph is not None else nullcontext():
        writer = _ObjectWriter(obj, signatures, options)
    write_model(export_dir, writer.meta_graph, writer.assets, lambda prefix: write_bundle(prefix, writer.tensors))
    return writer.graph


def _traced(python_function: Callable[..., Any], *specs: Any) -> Function:
    return Function(python_function, specs)


def _real_variable(variable: Any) -> Variable:
    """A library's wrapper is saved as the variable in it, so the two stay one if both are tracked."""
    return variable if type(variable) is Variable else resources.owners.get(id(variable.handle), variable)


def _traces(function: Any) -> list[ConcreteFunction]:
    if isinstance(function, Signature):
        return [function._origin[0].signature_trace(function._origin[1])]
    return all_traces(function) if isinstance(function, Function) else [function]


class _ObjectWriter:
    """An object is known by its number: first those that the root leads to, then what is appended here."""

    def __init__(self, root: Any, signatures: Any, options: SaveOptions) -> None:
        self.meta_graph = messages.MetaGraphDef(graph_def={"versions": {"producer": versions.CURRENT}})
        info = self.meta_graph.meta_info_def
        info.tags.extend(["serve", *(options.extra_tags or ())])
        info.tensorflow_version, info.tensorflow_git_version = versions.WRITER
        self.assets: dict[str, str] = {}
        self._library = LibraryWriter(options.experimental_custom_gradients is not False)
        self._top = ServingGraph(self.meta_graph)
        self._nodes = self.meta_graph.object_graph_def.nodes
        self._captured: dict[Any, int] = {}
        """By what identifies a captured value."""
        self._outputs: dict[int, Output] = {}
        """In the top-level graph: a handle, a constant, or the variable that holds an asset's path."""
        self._asset_steps: dict[int, Node] = {}
        self._saveables: dict[int, Sequence[int]] = {}
        """The functions that give and take an object's tensors."""
        self._first_traces: dict[int, ConcreteFunction] = {}
        self._cache: dict[Any, Any] = {}
        """What objects share while they list their children."""
        self._listed: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._signatures = signature_traces(root, self._children(root), signatures)
        self.graph = self._settled(root)
        self.tensors = self.graph.snapshot()
        self._write_objects()
        for alias, named in (options.function_aliases or {}).items():
            for function in named if isinstance(named, list | tuple) else [named]:
                names = [name for trace in _traces(function) if (name := self._library.added.get(trace))]
                info.function_aliases.update(dict.fromkeys(names, alias))
        self._write_traces()
        self._check_tables()
        self._write_saver()
        self._write_entry_points()
        self.meta_graph.graph_def.library.CopyFrom(self._library.finish())
        if options.namespace_whitelist is not None:
            self._check_namespaces(options.namespace_whitelist)

    def _check_namespaces(self, allowed: Sequence[str]) -> None:
        used = {node.op for function in self.meta_graph.graph_def.library.function for node in function.node_def}
        if others := sorted(op for op in used if ">" in op and op.partition(">")[0] not in allowed):
            raise ValueError(f"Attempted to save ops from non-whitelisted namespaces to SavedModel: {others}")

    def _children(self, item: Any) -> dict[str, Any]:
        """An object is asked once, as it may make new functions each time. Only what tracing has added comes later."""
        if not isinstance(item, tracking.Trackable) or isinstance(item, list | dict):
            found = tracking.children(item, SAVED_MODEL)
        else:
            if id(item) not in self._listed:
                self._listed[id(item)] = item, tracking.children(item, SAVED_MODEL, cache=self._cache)
            found = self._listed[id(item)][1]
            found = found | {name: child for name, child in tracking.children(item).items() if name not in found}
        return {name: _real_variable(child) if is_variable(child) else child for name, child in found.items()}

    def _settled(self, root: Any) -> ObjectGraph:
        """Tracing a function for its input signature may make variables, so objects are listed until none is new."""
        if "signatures" in self._children(root):
            raise ValueError("The attribute `signatures` of the saved object is reserved. Pass them to `save` instead.")
        count = 0
        while True:
            graph = ObjectGraph(root, {"signatures": self._signatures}, self._children)
            if len(graph.objects) == count:
                return graph
            count = len(graph.objects)
            for function in filter(tracking.is_function, graph.objects):
                _traces(function)

    # Objects

    def _write_objects(self) -> None:
        for number in range(len(self.graph.objects)):
            self.graph.link(number, self._nodes.add())
        for number, item in enumerate(self.graph.objects):
            self._write_object(number, item)
            if state := state_of(item):
                self._write_saveable(number, state)

    def _append(self, item: Any) -> int:
        self._nodes.add()
        self._write_object(number := len(self._nodes) - 1, item)
        return number

    def _write_object(self, number: int, item: Any) -> None:
        node = self._nodes[number]
        if isinstance(item, Variable):
            self._write_variable(number, item)
        elif tracking.is_function(item):
            self._write_function(number, item)
        elif isinstance(item, tracking.Asset):
            self._write_asset(number, item.asset_path)
        elif isinstance(item, tracking.TrackableResource):
            self._write_resource(number, item)
        elif isinstance(item, Tensor):
            self._captured[_identity(item)] = number
            self._outputs[number] = self._top.constant(present_values([item])[0], item.dtype)
            node.constant.operation = self._outputs[number].node.name
        elif isinstance(item, RestoredObject) and item._self_saved().HasField("user_object"):
            node.user_object.CopyFrom(item._self_saved().user_object)
        else:
            describe(item, node.user_object)

    def _write_variable(self, number: int, variable: Variable) -> None:
        saved = self._nodes[number].variable
        saved.name, saved.trainable = variable.name.removesuffix(":0"), variable.trainable
        saved.synchronization, saved.aggregation = variable.synchronization.value, variable.aggregation.value
        saved.dtype = variable.dtype.as_datatype_enum
        tensor_proto.write_shape(variable.shape, saved.shape)
        self._captured[_identity(variable.handle)] = number
        self._outputs[number] = self._top.variable(saved.name, variable.dtype, variable.shape)

    def _write_asset(self, number: int, tensor: Tensor) -> None:
        path = tensor.access.check(tensor.numpy()) if hasattr(tensor, "access") else os.fsdecode(tensor.numpy())
        name = next((name for name, known in self.assets.items() if known == path), None)
        name = name or Names(self.assets).unique(file_name(path.rstrip("/" + os.sep)).lstrip(".") or "asset")
        self.assets[name], self._captured[_identity(tensor)] = path, number
        self._nodes[number].asset.asset_file_def_index = len(self.meta_graph.asset_file_def)
        self._outputs[number], self._asset_steps[number] = self._top.asset(name)

    def _write_resource(self, number: int, item: tracking.TrackableResource) -> None:
        node = self._nodes[number]
        node.resource.SetInParent()
        own = not isinstance(item, RestoredResource)
        if (handle := item.resource_handle if own else item._self_handle_if_made()) is not None:
            self._captured[_identity(handle)] = number
        create, table = item._create_resource, table_of(item)
        if table is not None:
            op, reserved, attrs = table_op(table, self._top.unique(f"table_{number}"))
            create = lambda: getattr(ops, op)(*reserved, **attrs)  # noqa: E731
            inputs = [self._top.constant(key, table.key_dtype) for key in reserved]
            self._outputs[number] = self._top.add("table", op, inputs, **attrs).outputs[0]
        if own:
            steps = {"_initialize": item._initialize, "_destroy_resource": item._destroy_resource}
            for name, step in ({"_create_resource": create} | {n: _done(step) for n, step in steps.items()}).items():
                if self._child(number, name) is None:  # A revived one has those that it was saved with.
                    node.children.add(local_name=name, node_id=self._append(_traced(step)))
        node.dependencies.add(local_name="_create_resource", node_id=self._child(number, "_create_resource"))

    def _child(self, number: int, name: str) -> int | None:
        return next((child.node_id for child in self._nodes[number].children if child.local_name == name), None)

    def _write_saveable(self, number: int, state: StateAccess) -> None:
        serialize = _traced(lambda: dict(state.serialize())).get_concrete_function()
        specs = nest.map_structure(lambda spec: TensorSpec(None, spec.dtype), results_of(serialize))
        restore = _traced(lambda tensors: _done(state.restore)(tensors), specs).get_concrete_function()
        name, functions = ALL_TENSORS, [self._append(serialize), self._append(restore)]
        self._saveables[number] = functions
        if tuple(sorted(specs)) == TABLE_TENSORS:
            name, functions = "table", list(map(self._append, _table_functions(state, specs)))
        saveable = self._nodes[number].saveable_objects[name]
        saveable.save_function, saveable.restore_function = functions

    def _write_function(self, number: int, function: Any) -> None:
        node, traces = self._nodes[number], _traces(function)
        if not isinstance(function, Function):
            bare, (trace,) = node.bare_concrete_function, traces
            bare.concrete_function_name = self._library.add(trace)
            bare.argument_keywords.extend(_flat_inputs(trace))
            by_keyword = trace in self._signatures.traces.values() and len(keywords_of(trace)) > 1
            bare.allowed_positional_arguments = 0 if by_keyword else len(keywords_of(trace))
            if parameters_of(trace) is not None:
                encode_parameters(parameters_of(trace), None, bare.function_spec)
        else:
            try:
                encode_parameters(parameters_of(function), function.input_signature, node.function.function_spec)
            except TypeError as error:
                raise ValueError(f"Cannot save {function.__name__}, because of a default value: {error}") from None
            node.function.function_spec.jit_compile = JIT_SETTINGS.index(jit_compile_of(function))
            traces = [trace for trace in traces if _describable(function.__name__, trace)]
            node.function.concrete_functions.extend(map(self._library.add, traces))
        if traces:
            self._first_traces[number] = traces[0]

    def _write_traces(self) -> None:
        for name, described in self._library.described.items():
            saved = self.meta_graph.object_graph_def.concrete_functions[name]
            saved.bound_inputs.extend([self._capture(name, value) for value in described.captures])
            encode_structure(described.arguments, saved.canonicalized_input_signature)
            encode_structure(described.results, saved.output_signature)

    def _capture(self, function: str, value: Tensor | Inner) -> int:
        """The object that stands for a captured value. Constants and assets need not be tracked."""
        if isinstance(value, Inner):
            self._nodes.add(captured_tensor={"name": value.tensor, "concrete_function": value.function})
            return len(self._nodes) - 1
        if isinstance(value, SymbolicTensor) and value.graph.building_function:
            raise ValueError(f"Cannot save {function}, which captures {value!r} from another trace.")
        if _identity(value) in self._captured:
            return self._captured[_identity(value)]
        if isinstance(value, tracking.AssetPath):
            self._nodes.add()
            self._write_asset(len(self._nodes) - 1, value)
            return len(self._nodes) - 1
        if value.dtype.is_numpy_compatible:
            return self._append(value)
        if value.dtype is dtypes.variant:
            raise errors.UnimplementedError(None, None, f"Cannot save {function}, which captures a list or a dataset")
        owner = resources.owners.get(id(value))
        what = (
            f"the variable {owner.name} of shape {owner.shape}"
            if owner is not None
            else repr(getattr(value, "op", None) or value._value)
        )
        raise AssertionError(
            f"Tried to export a function which references an 'untracked' resource: {function} uses {what}. Every "
            "variable and table that a saved function uses must be an attribute of the saved object, or of an object, "
            "list or dict that is one."
        )

    def _check_tables(self) -> None:
        """A loaded function that finds a table by name is of no use without what filled the table."""
        owners = {item._self_loader.environment for item in self.graph.objects if isinstance(item, RestoredResource)}
        for environment, name in self._library.named_tables.items():
            if environment not in owners:
                message = f"Cannot save a function that uses the table {name!r} of a version 1 model"
                raise errors.UnimplementedError(None, None, f"{message}. Such a model can be saved only by itself.")

    # The top-level graph

    def _captures(self, trace: ConcreteFunction, initialising: bool = False) -> list[Output]:
        found = []
        for number in [self._captured[_identity(value)] for value in trace.captured_inputs]:
            if number not in self._outputs:  # a resource other than a table
                self._outputs[number] = self._call(self._child(number, "_create_resource")).outputs[0]
            if step := self._asset_steps.get(number):
                found.append(step.inputs[1] if initialising else self._top.read(self._outputs[number]))
            else:
                found.append(self._outputs[number])
        return found

    def _call(self, number: Any, *inputs: Output, initialising: bool = False) -> Node:
        trace = self._first_traces[number]
        results = [spec.dtype for spec in nest.tensor_specs(results_of(trace))]
        return self._top.call(self._library.add(trace), [*inputs, *self._captures(trace, initialising)], results)

    def _write_saver(self) -> None:
        entries, counts = [], {}
        for number, item in enumerate(self.graph.objects):
            if isinstance(item, Variable):
                tensors: Mapping[str, Any] = {VARIABLE_VALUE: self._top.read(self._outputs[number])}
            elif saveable := self._saveables.get(number):
                results = results_of(self._first_traces[saveable[0]])
                tensors = nest.pack_sequence_as(results, self._call(saveable[0]).outputs)
            else:
                continue
            found = [(self.graph.key(number, name), part, output) for name, part, output in pieces(tensors)]
            entries += found
            counts[number] = len(found)
        key, _, description, dtype = self.tensors[-1]
        restored, steps = iter(self._top.saver([*entries, (key, "", self._top.constant(description, dtype))])), []
        for number, count in counts.items():
            values = [next(restored) for _ in range(count)]
            if saveable := self._saveables.get(number):
                steps.append(self._call(saveable[1], *values, initialising=True))
            else:
                steps.append(self._top.assign(self._outputs[number], values[0]))
        self._top.finish_saver(steps)

    def _write_entry_points(self) -> None:
        steps = list(self._asset_steps.values())
        for number, item in enumerate(self.graph.objects):
            if (
                isinstance(item, tracking.TrackableResource)
                and self._child(number, "_initialize") in self._first_traces
            ):
                steps.append(self._call(self._child(number, "_initialize"), initialising=True))
        self._top.init_op(steps)
        for key, trace in self._signatures.traces.items():
            self._top.signature(
                key, self._library.add(trace), _flat_inputs(trace), self._captures(trace), results_of(trace)
            )


def _table_functions(state: StateAccess, specs: Mapping[str, TensorSpec]) -> list[ConcreteFunction]:
    """The older form, which TensorFlow's own tables expect when tf-keras loads into them."""

    def save(key: Tensor) -> list[dict[str, Any]]:
        tensors = state.serialize()
        return [
            {"name": key + name.removeprefix("table"), "tensor": tensors[name], "slice_spec": as_tensor("")}
            for name in TABLE_TENSORS
        ]

    restore = _done(lambda *tensors: state.restore(dict(zip(TABLE_TENSORS, tensors))))
    functions = _traced(save, TensorSpec([], dtypes.string)), _traced(restore, *map(specs.get, TABLE_TENSORS))
    return [function.get_concrete_function() for function in functions]


def _flat_inputs(trace: ConcreteFunction) -> dict[str, TensorSpec]:
    """By keyword, in the order in which the library's function takes them."""
    specs = dict(zip(keywords_of(trace), input_specs_of(trace)))
    return {keyword: specs[keyword] for keyword in getattr(trace, "_keywords", None) or specs}


def _identity(value: Tensor) -> int:
    """Several tensors may be handles of one resource."""
    return id(value._value if value.dtype is dtypes.resource and type(value) is Tensor else value)


def _done(step: Callable[..., Any]) -> Callable[..., int]:
    """TensorFlow expects a result of a function that is run for its effects."""

    def run(*args: Any) -> int:
        step(*args)
        return 1

    return run


def _describable(name: str, trace: ConcreteFunction) -> bool:
    try:
        encode_structure((trace.structured_input_signature, results_of(trace)), messages.StructuredValue())
    except TypeError as error:
        warnings.warn(f"One trace of {name} is not saved: {error}", stacklevel=2)
        return False
    return True
