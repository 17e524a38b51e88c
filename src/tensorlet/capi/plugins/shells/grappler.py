"""What a graph optimizer may ask about its graph."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.capi.plugins.optimizers import GrapplerItem
from tensorlet.capi.shells.op_lists import known_signature, op_def
from tensorlet.formats import messages, tensor_proto
from tensorlet.graph.facts import NOTHING, Fact
from tensorlet.graph.form import Output
from tensorlet.graph.importing import import_graph
from tensorlet.graph.inference import Inference

deleters("TF_DeleteGraphProperties", "TF_DeleteFunctionLibraryDefinition")


def _node_lists(sizer: str, getter: str, which: str) -> None:
    @shell(name=sizer)
    def measure(item: GrapplerItem, count: Pointer, size: Pointer) -> None:
        names = getattr(item.request, which)
        values.fill(count, 1, [len(names)])
        values.fill(size, 1, [sum(len(values.as_data(name)) for name in names)])

    @shell(name=getter)
    def get(item: GrapplerItem, starts: Pointer, lengths: Pointer, room: int, storage: Pointer, size: int) -> None:
        values.fill_strings(starts, lengths, room, storage, size, getattr(item.request, which))


_node_lists("TF_GetNodesToPreserveListSize", "TF_GetNodesToPreserveList", "nodes_to_preserve")
_node_lists("TF_GetFetchNodesListSize", "TF_GetFetchNodesList", "fetches")


@dataclass
class GraphProperties:
    item: GrapplerItem
    inputs: dict[str, list[Any]] = field(default_factory=dict)
    outputs: dict[str, list[Any]] = field(default_factory=dict)


forward("TF_NewGraphProperties", GraphProperties)


@shell
def TF_InferStatically(
    properties: GraphProperties, valid_feeds: bool, aggressive: bool, input_values: bool, output_values: bool
) -> None:
    """Unless feeds are assumed to be valid, a placeholder's shape says nothing of what is fed."""
    graph = import_graph(properties.item.graph_def)
    nodes = list(graph.nodes.values())
    fed = {} if valid_feeds else {node.outputs[0]: NOTHING for node in nodes if node.op == "Placeholder"}
    facts = Inference().graph(graph, nodes, fed)
    for node in nodes:
        properties.inputs[node.name] = [_described(x, facts[x], input_values) for x in node.inputs]
        properties.outputs[node.name] = [_described(y, facts[y], output_values) for y in node.outputs]


def _described(source: Output, fact: Fact, with_value: bool) -> Any:
    result = messages.OpInfo.TensorProperties(dtype=source.dtype.as_datatype_enum)
    tensor_proto.write_shape(fact.shape, result.shape)
    value = source.node.attrs["value"] if source.node.op == "Const" else fact.constant
    if with_value and value is not None:
        result.value.CopyFrom(tensor_proto.from_array(value, source.dtype))
    return result


def _property_lists(sizer: str, getter: str, which: str) -> None:
    @shell(name=sizer)
    def measure(properties: GraphProperties, name: str, count: Pointer) -> None:
        values.fill(count, 1, [len(getattr(properties, which).get(name, ()))])

    @shell(name=getter)
    def get(properties: GraphProperties, name: str, buffers: Pointer, room: int) -> None:
        found = getattr(properties, which).get(name, ())
        for buffer, described in zip(values.items(buffers, min(room, len(found))), found):
            if not buffer:
                raise invalid("A buffer is NULL")
            values.write_buffer(buffer, described)


_property_lists("TF_GetInputPropertiesListSize", "TF_GetInputPropertiesList", "inputs")
_property_lists("TF_GetOutputPropertiesListSize", "TF_GetOutputPropertiesList", "outputs")


@dataclass
class FunctionLibrary:
    op_defs: dict[str, Any]


@shell
def TF_NewFunctionLibraryDefinition(graph: Pointer) -> FunctionLibrary:
    functions = values.read_buffer(graph, messages.GraphDef).library.function
    return FunctionLibrary({function.signature.name: function.signature for function in functions})


@shell
def TF_LookUpOpDef(library: FunctionLibrary, name: str, buffer: Pointer) -> None:
    values.write_buffer(buffer, library.op_defs.get(name) or op_def(known_signature(name)))
