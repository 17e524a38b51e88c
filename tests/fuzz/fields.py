"""Changes descriptors and a forest's files field by field, which reaches further than changed bytes do."""

from importlib import import_module

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tensorlet.ops.forests.screening import blobs_in
from tests.fuzz import values


def _mutated(rng, kind, data):
    values.mutate_message(rng, message := kind.FromString(data))
    return message.SerializePartialToString(deterministic=True)


def _changed(rng, module, name, data):
    return _mutated(rng, getattr(import_module(f"yggdrasil_decision_forests.{module}_pb2"), name), data)


def mutate(rng, name, data):
    if name == "all.pb":
        return _mutated(rng, FileDescriptorSet, data)
    if name == "header.pb":
        return _changed(rng, "model.abstract_model", "AbstractModel", data)
    if name == "data_spec.pb":
        return _changed(rng, "dataset.data_spec", "DataSpecification", data)
    if (kind := name.removesuffix("_header.pb")) != name:
        return _changed(rng, f"model.{kind}.{kind}", "Header", data)
    nodes = list(blobs_in(name, data))
    for place in rng.sample(range(len(nodes)), 2):
        nodes[place] = _changed(rng, "model.decision_tree.decision_tree", "Node", nodes[place])
    return b"BS" + bytes(6) + b"".join(len(node).to_bytes(4, "little") + node for node in nodes)
