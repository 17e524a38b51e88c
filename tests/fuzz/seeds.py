"""What the fuzzer starts from: small, sound models, each with calls to make."""

from dataclasses import dataclass, field

import numpy as np

from tensorlet.formats import messages, tensor_proto
from tensorlet.graph import attr_values

EMBEDDED = "embedded"
"""The name of a constant that holds a tokenizer's model."""


@dataclass
class Seed:
    name: str
    kind: str
    """graph, saved_model, chunked, checkpoint, records, dataset, or add_on for a graph with data that an op parses."""
    files: dict[str, bytes]
    calls: list[tuple] = field(default_factory=list)
    """For a graph, pairs of fetches and feeds; for a SavedModel, pairs of a signature's name and its inputs."""
    tags: list[str] | None = None


def add_node(graph, name, op, inputs=(), **attrs):
    node = graph.node.add(name=name, op=op, input=inputs)
    for key, value in attrs.items():
        attr_values.encode(value, node.attr[key])
    return node


def add_constant(graph, name, array, dtype=None):
    node, proto = graph.node.add(name=name, op="Const"), tensor_proto.from_array(np.asarray(array), dtype)
    node.attr["value"].tensor.CopyFrom(proto)
    node.attr["dtype"].type = proto.dtype
    return node


def new_graph():
    return messages.GraphDef(versions={"producer": 2000})


def may_be_fed(array):
    """A model may use a path that it is fed, so no string is fed that could name a place outside the scratch folder."""
    array = np.asarray(array)
    texts = [
        item if isinstance(item, bytes) else str(item).encode() for item in array.flat if array.dtype.kind in "OSU"
    ]
    return not any(text.startswith((b"/", b"\\", b"~")) or b"://" in text or b".." in text for text in texts)
