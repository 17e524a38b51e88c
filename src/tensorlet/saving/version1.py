"""Loads a meta graph as a session does: run its restore op, then its init op, and cut signatures out of its graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.internals import cached_property
from tensorlet.core import dtypes, resources
from tensorlet.core.context import Context
from tensorlet.core.kernels import bind
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.filesystem.access import saver_prefix
from tensorlet.formats import messages, tensor_proto
from tensorlet.formats.checkpoints import open_checkpoint
from tensorlet.formats.reading import parse_binary
from tensorlet.graph.form import Function, Node, Output, new_node
from tensorlet.graph.v1.editing import reachable
from tensorlet.objects import nest
from tensorlet.objects.composite import SparseTensorSpec
from tensorlet.objects.graphs.graph import Graph, add_graph_def, declared_shape
from tensorlet.objects.structures import decode_type_spec
from tensorlet.objects.variables import SaveSliceInfo, Variable, variable_of
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.model import Loader, restore_variable
from tensorlet.saving.setup import INIT_SIGNATURE, asset_defs, collection, init_nodes, restore_path
from tensorlet.saving.signature import Signature

_TRAIN_SIGNATURE = "__saved_model_train_op"
VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


class GraphLoader(Loader):
    def __init__(
        self, path: str, folder: str, meta_graph: Any, carried: Mapping[str, Any] | None = None, restore: bool = True
    ) -> None:
        super().__init__(path, folder, meta_graph, carried)
        assets = asset_defs(path, meta_graph)
        self.assets = {self.importer.output(a.tensor_info.name): self.asset(a.filename) for a in assets}
        self._failure: errors.OpError | None = carried["failure"] if carried else None
        for step in () if carried else (*[self._restore] * restore, self._initialise):
            try:
                step()
            except errors.UnimplementedError as error:
                self._failure = self._failure or error.with_traceback(None)

    def carried(self) -> dict[str, Any]:
        return super().carried() | {"failure": self._failure}

    def exposed(self) -> dict[str, Any]:
        return super().exposed() | {"_variables": self._variables}

    @cached_property
    def graph(self) -> Graph:
        """For looking tensors up."""
        graph = Graph()
        add_graph_def(graph, messages.GraphDef.FromString(self.meta_graph.graph_def.SerializeToString()))
        return graph

    def prune(self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None) -> Any:
        """A function from some tensors of the graph to others. Both may be nested, and may go by their names."""
        from tensorlet.saving.pruning import prune

        return prune(self, feeds, fetches, name)

    def _run_nodes(self, names: Sequence[str], feeds: Mapping[Output, np.ndarray]) -> None:
        targets = [self.importer.node(name.partition(":")[0]) for name in names]
        function = Function("setup", self.importer.graph, list(feeds), [], targets)
        self.run_once(function, self.assets, list(feeds.values()))

    def _restore(self) -> None:
        saver, index = self.meta_graph.saver_def, f"{self.checkpoint_prefix}.index"
        has_index = filesystem.for_path(self.folder).exists(index)
        if saver.restore_op_name and (has_index or self._variable_defs()):
            prefix = np.array(as_bytes(restore_path(saver, self.checkpoint_prefix)), object)
            with saver_prefix(prefix.item(), write=False):
                self._run_nodes([saver.restore_op_name], {self.importer.output(saver.filename_tensor_name): prefix})
        elif has_index:
            self._restore_without_saver()

    def _restore_without_saver(self) -> None:
        """TensorFlow Hub's modules have variables but no saver; each is stored under its own name."""
        checkpoint = open_checkpoint(self.checkpoint_prefix)
        found = {definition.variable_name: definition for definition in self._variable_defs()}
        names = [f"{name}:0" for name, node in self.importer.node_defs.items() if node.op in VARIABLE_OPS]
        for name in names:
            info = found[name].save_slice_info_def if name in found else messages.SaveSliceInfoDef()
            if (key := info.full_name or name.removesuffix(":0")) in checkpoint.names():
                restore_variable(self.storage(name), checkpoint, key, SaveSliceInfo(save_slice_info_def=info).spec)

    def _initialise(self) -> None:
        if not (names := init_nodes(self.meta_graph)):
            local = [found.initializer_name for found in self._variable_defs(["local_variables"])]
            names = [*collection(self.meta_graph, "table_initializer", "node_list"), *local]
            names = [name for name in names if name.partition(":")[0] in self.importer.node_defs]
        if names:
            self._run_nodes(names, {})

    def _variable_defs(self, collections: Sequence[str] = ("variables",)) -> list[Any]:
        listed = [item for name in collections for item in collection(self.meta_graph, name, "bytes_list")]
        found = [parse_binary(self.path, item, messages.VariableDef) for item in listed]
        nodes = [self.importer.node_defs.get(variable.variable_name.partition(":")[0]) for variable in found]
        # Tools that freeze or prune a graph leave its collections as they were.
        return [variable for variable, node in zip(found, nodes) if node is not None and node.op in VARIABLE_OPS]

    def storage(self, name: str) -> resources.Variable:
        """The variable that a variable node stands for, found as its kernel finds it."""
        node = self.importer.output(name).node
        return bind(node.op, node.attrs)(Context(self.environment, node.name, node), [])[0]

    @cached_property
    def _variables(self) -> list[Variable]:
        trainable = {found.variable_name for found in self._variable_defs(["trainable_variables"])}
        names = dict.fromkeys(found.variable_name for found in self._variable_defs(["variables", "local_variables"]))
        return [variable_of(self.storage(name), name, name in trainable) for name in names]

    def variables(self, trainable_only: bool) -> list[Variable]:
        return [variable for variable in self._variables if variable.trainable or not trainable_only]

    def signature_names(self) -> list[str]:
        return sorted(set(self.meta_graph.signature_def) - {INIT_SIGNATURE, _TRAIN_SIGNATURE})

    def signature(self, name: str) -> Signature:
        definition = self.meta_graph.signature_def[name]
        results, outputs = {}, []
        for key in sorted(definition.outputs):
            results[key], tensors = self._resolve(key, definition.outputs[key])
            outputs += tensors
        parameters, inputs = {}, []
        for key in sorted(definition.inputs):
            spec, tensors = self._resolve(key, definition.inputs[key])
            inputs += tensors
            # A session checks a feed against its placeholder. Signatures often state shapes that are not true.
            for keyword, tensor in zip(_keywords(key, spec), tensors):
                parameters[keyword] = TensorSpec(declared_shape(tensor), tensor.dtype, keyword)
        function = Function(name, self.importer.graph, inputs, outputs)
        bound = {tensor: path for tensor, path in self.assets.items() if tensor not in inputs}
        return GraphSignature(name, function, parameters, results, self.environment, bound, self._failure)

    def _resolve(self, key: str, info: Any) -> tuple[Any, list[Output]]:
        """The spec and the tensors that a TensorInfo describes."""
        encoding = info.WhichOneof("encoding")
        if encoding == "composite_tensor":
            parts = [self.importer.output(part.name) for part in info.composite_tensor.components]
            return decode_type_spec(info.composite_tensor.type_spec), parts
        shape = TensorShape(info.tensor_shape if info.HasField("tensor_shape") else None)
        if encoding == "coo_sparse":
            sparse = info.coo_sparse
            names = sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name
            parts = [self.importer.output(name) for name in names]
            return SparseTensorSpec(shape, parts[1].dtype), parts
        node = self.importer.node(info.name.partition(":")[0])
        if ":" not in info.name and not node.dtypes:  # an op to run, such as a training step
            done = new_node(f"{node.name}/done", "Const", control=[node], dtype=dtypes.bool, value=np.array(True))
            return TensorSpec([], dtypes.bool, key), done.outputs
        tensor = self.importer.output(info.name, tensor_proto.read_dtype(info.dtype) if info.dtype else None)
        return TensorSpec(shape, tensor.dtype, key), [tensor]


def _keywords(key: str, spec: Any) -> list[str]:
    if isinstance(spec, TensorSpec):
        return [key]
    if isinstance(spec, SparseTensorSpec):
        return [f"{key}_indices", f"{key}_values", f"{key}_dense_shape"]
    return [f"{key}_component_{index}" for index in range(len(nest.tensor_specs(spec)))]


class GraphSignature(Signature):
    """As in a session, inputs may be left out. The call then gives the outputs that do not depend on them."""

    @cached_property
    def _partial(self) -> dict[tuple[Output, ...], tuple[Plan, dict[str, Any], list[Output]]]:
        return {}

    def _call_partly(self, feeds: Mapping[Output, np.ndarray]) -> dict[str, Any]:
        fed = tuple(feeds)
        if fed not in self._partial:
            blocked, remaining = _needing_feeds(self._function.outputs, fed), iter(self._function.outputs)
            results, outputs = {}, []
            for key, spec in self._results.items():
                tensors = [next(remaining) for _ in nest.tensor_specs(spec)]
                if all(tensor in fed or tensor.node not in blocked for tensor in tensors):
                    results[key] = spec
                    outputs += tensors
            if not results:
                raise self._missing(feeds)
            function = Function(self.name, self._function.graph, list(fed), outputs)
            self._partial[fed] = Plan(function, self._environment, self._bound), results, outputs
        plan, results, outputs = self._partial[fed]
        tensors_out = map(Tensor, plan.run(list(feeds.values())), [output.dtype for output in outputs])
        packed = nest.fill_specs(results, tensors_out)
        if len(results) == len(self._results):
            return packed
        return _SomeOutputs(packed, self._results.keys() - results.keys(), str(self._missing(feeds)))


class _SomeOutputs(dict[str, Any]):
    """A call's outputs, which say why one that was left out is missing."""

    def __init__(self, outputs: Mapping[str, Any], absent: Collection[str], reason: str) -> None:
        super().__init__(outputs)
        self._absent, self._reason = absent, reason

    def __missing__(self, key: str) -> Any:
        raise KeyError(f"Output {key!r} was not computed. {self._reason}" if key in self._absent else key)


def _needing_feeds(outputs: Sequence[Output], fed: Collection[Output]) -> set[Node]:
    """The ancestors of `outputs` that depend on a placeholder which is not fed."""
    users: dict[Node, list[Node]] = defaultdict(list)
    fed_nodes = {tensor.node for tensor in fed}

    def needs(node: Node) -> set[Node]:
        sources = {*(t.node for t in node.inputs if t not in fed), *(set(node.control) - fed_nodes)}
        for source in sources:
            users[source].append(node)
        return sources

    ancestors = reachable([output.node for output in outputs if output not in fed], needs)
    return set(
        reachable([node for node in ancestors if node.op in ("Placeholder", "PlaceholderV2")], users.__getitem__)
    )
