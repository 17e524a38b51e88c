"""A loaded model's signatures with their weights as bytes, and the SavedModel that holds them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorlet.base import errors
from tensorlet.base.walking import post_order
from tensorlet.core.tensors import TensorSpec
from tensorlet.formats import messages
from tensorlet.graph.exporting import Names, export_graph
from tensorlet.graph.form import Function, Graph, Output
from tensorlet.graph.v1.editing import predecessors
from tensorlet.saving.quantizing import layers, weights
from tensorlet.saving.quantizing.choosing import Choices
from tensorlet.saving.targets import SignatureTarget, loader_of
from tensorlet.saving.writing.folders import write_model
from tensorlet.saving.writing.freezing import freeze


class QuantizedSignature:
    """It starts as a frozen copy in floats, which `apply` changes."""

    def __init__(self, target: SignatureTarget) -> None:
        self.target, self._outputs = target, target.signature.structured_outputs
        if others := [key for key, spec in self._outputs.items() if not isinstance(spec, TensorSpec)]:
            raise errors.UnimplementedError(None, None, f"Its output {others[0]!r} is sparse or ragged.")
        self.computation = target.computation(target.inputs)
        self.function = freeze(self.computation, loader_of(target.signature).asset_paths).function
        self.weights = weights.find(self.function)
        self.layers = layers.find(self.function, self.weights)

    def apply(self, choices: Choices, store: weights.ByteStore) -> QuantizedSignature:
        for each in self.weights:
            store.replace(each)
        shared: dict[Any, Output] = {}
        for layer in self.layers:
            if layer.node.name in choices:
                layers.multiply_in_integers(layer, choices[layer.node.name], store, shared)
        old, names = self.function, Names()
        nodes = post_order([*(source.node for source in old.inputs), *old.ends()], predecessors)
        graph = Graph({names.unique(node.name): node for node in nodes}, old.graph.library, old.graph.producer)
        for name, node in graph.nodes.items():
            node.name = name
        self.function = Function(old.name, graph, old.inputs, old.outputs)
        return self

    def describe(self, signature: Any) -> None:
        inputs = {key: (self.function.inputs[place], spec) for key, (place, spec) in self.computation.inputs.items()}
        outputs = {key: (x, self._outputs[key]) for key, x in zip(self.computation.outputs, self.function.outputs)}
        for infos, tensors in ((signature.inputs, inputs), (signature.outputs, outputs)):
            for key, (tensor, spec) in tensors.items():
                infos[key].name, infos[key].dtype = tensor.name, spec.dtype.as_datatype_enum
                infos[key].tensor_shape.MergeFromString(spec.shape.as_proto().SerializeToString())


def write(signatures: Mapping[str, QuantizedSignature], folder: str) -> None:
    names, first = Names(), next(iter(signatures.values()))
    original = loader_of(first.target.signature).meta_graph
    graph = Graph({}, first.function.graph.library, first.function.graph.producer)
    for node in dict.fromkeys(node for each in signatures.values() for node in each.function.graph.nodes.values()):
        node.name = names.unique(node.name)
        graph.nodes[node.name] = node
    meta_graph = messages.MetaGraphDef(graph_def=export_graph(graph))
    meta_graph.meta_info_def.tags.extend(original.meta_info_def.tags)
    for name, each in signatures.items():
        each.describe(meta_graph.signature_def[name])
        meta_graph.signature_def[name].method_name = original.signature_def[name].method_name
    write_model(folder, meta_graph, {}, lambda prefix: None)
