"""A SavedModel's top-level graph, for loaders that run it in a session: its saver, its init op and its signatures."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import FuncRef, as_bytes
from tensorlet.core.tensors import TensorSpec
from tensorlet.formats import tensor_proto
from tensorlet.graph.exporting import Exporter, Names
from tensorlet.graph.form import Node, Output, new_node
from tensorlet.objects import nest
from tensorlet.objects.composite import SparseTensorSpec
from tensorlet.objects.structures import encode_type_spec
from tensorlet.saving.setup import INIT_SIGNATURE

Entry = tuple[str, str, Output]
"""A checkpoint key, a slice and the tensor that is saved under them."""


class ServingGraph:
    """Adds nodes to a MetaGraphDef."""

    def __init__(self, meta_graph: Any) -> None:
        self._meta_graph, self._exporter = meta_graph, Exporter()
        self._names = Names(node.name for node in meta_graph.graph_def.node)

    def unique(self, name: str) -> str:
        return self._names.unique(re.sub(r"[^\w./-]", "_", name, flags=re.ASCII).lstrip("_/-") or "node")

    def add(self, name: str, op: str, inputs: Sequence[Output] = (), after: Iterable[Node] = (), **attrs: Any) -> Node:
        node = new_node(self.unique(name), op, inputs, after, **attrs)
        if op == "VarHandleOp":
            node.attrs["shared_name"] = node.name
        self._exporter.write_node(node, self._meta_graph.graph_def.node.add(), {})
        return node

    def constant(self, value: np.ndarray, dtype: DType, name: str = "Const") -> Output:
        return self.add(name, "Const", value=value, dtype=dtype).outputs[0]

    def _texts(self, name: str, texts: Iterable[str]) -> Output:
        return self.constant(tensor_proto.object_array([*map(as_bytes, texts)]), dtypes.string, name)

    def variable(self, name: str, dtype: DType, shape: TensorShape) -> Output:
        return self.add(name, "VarHandleOp", dtype=dtype, shape=shape).outputs[0]

    def read(self, handle: Output, after: Iterable[Node] = ()) -> Output:
        dtype = handle.node.attrs["dtype"]
        return self.add(f"{handle.node.name}/Read", "ReadVariableOp", [handle], after, dtype=dtype).outputs[0]

    def assign(self, variable: Output, value: Output) -> Node:
        op = "AssignVariableOp" if variable.dtype is dtypes.resource else "Assign"
        return self.add(f"{variable.node.name}/Assign", op, [variable, value])

    def call(self, name: str, inputs: Sequence[Output], results: Sequence[DType], after: Iterable[Node] = ()) -> Node:
        op = "StatefulPartitionedCall"
        return self.add(op, op, inputs, after, f=FuncRef(name), Tout=tuple(results))

    def asset(self, filename: str) -> tuple[Output, Node]:
        """Loaders feed an asset's path to the init op only, which keeps it in a variable: that, and the assignment."""
        default, scalar = self.constant(np.array(as_bytes(filename), object), dtypes.string), TensorShape([])
        path = self.add("asset_path_initializer", "PlaceholderWithDefault", [default], shape=scalar).outputs[0]
        listed = self._meta_graph.asset_file_def.add(filename=filename, tensor_info={"name": path.name})
        packed = self._meta_graph.collection_def["saved_model_assets"].any_list.value.add()
        packed.type_url, packed.value = "type.googleapis.com/tensorflow.AssetFileDef", listed.SerializeToString()
        variable = self.variable("asset_path", dtypes.string, scalar)
        return variable, self.assign(variable, path)

    def saver(self, entries: Sequence[Entry]) -> list[Output]:
        """Adds the op that saves `entries`, and gives the tensors that read them back, for `finish_saver`."""
        prefix = self.add("saver_filename", "Placeholder", dtype=dtypes.string, shape=TensorShape([])).outputs[0]
        keys, parts, values = zip(*entries)
        operands = [prefix, self._texts("save/tensor_names", keys), self._texts("save/shape_and_slices", parts)]
        types = tuple(value.dtype for value in values)
        saved = self.add("save/SaveV2", "SaveV2", [*operands, *values], dtypes=types)
        saver = self._meta_graph.saver_def
        saver.filename_tensor_name, saver.version = prefix.name, saver.V2
        saver.save_tensor_name = self.add("save/done", "Identity", [prefix], [saved]).outputs[0].name
        return self.add("save/RestoreV2", "RestoreV2", operands, dtypes=types).outputs

    def finish_saver(self, assignments: Iterable[Node]) -> None:
        self._meta_graph.saver_def.restore_op_name = self.add("save/restore_all", "NoOp", (), assignments).name

    def init_op(self, steps: Iterable[Node]) -> None:
        name = self.add("init_all", "NoOp", (), steps).name
        info = self._meta_graph.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE]
        info.name, info.tensor_shape.unknown_rank = name, True
        self._meta_graph.collection_def["saved_model_main_op"].node_list.value.append(name)

    def signature(
        self, key: str, name: str, inputs: Mapping[str, TensorSpec], captures: Sequence[Output], results: Any
    ) -> None:
        definition, fed = self._meta_graph.signature_def[key], []
        definition.method_name = "tensorflow/serving/predict"
        for keyword, spec in inputs.items():
            fed += self.add(f"{key}_{keyword}", "Placeholder", dtype=spec.dtype, shape=spec.shape).outputs
            _describe(spec, iter(fed[-1:]), definition.inputs[keyword])
        outputs = iter(self.call(name, [*fed, *captures], [spec.dtype for spec in nest.tensor_specs(results)]).outputs)
        for keyword, spec in sorted(results.items()):
            if spec is not None:
                _describe(spec, outputs, definition.outputs[keyword])


def _describe(spec: Any, tensors: Iterator[Output], info: Any) -> None:
    """Fills in a TensorInfo, taking as many tensors as the spec stands for."""
    if isinstance(spec, TensorSpec):
        info.name = next(tensors).name
    elif isinstance(spec, SparseTensorSpec):
        sparse, names = info.coo_sparse, [next(tensors).name for _ in range(3)]
        sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name = names
    else:
        encode_type_spec(spec, info.composite_tensor.type_spec)
        for part in nest.tensor_specs(spec):
            _describe(part, tensors, info.composite_tensor.components.add())
        return
    info.dtype = spec.dtype.as_datatype_enum
    tensor_proto.write_shape(spec.shape, info.tensor_shape)
