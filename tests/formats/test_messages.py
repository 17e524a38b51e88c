import gc
import re
import weakref
from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf import descriptor_pool, text_format
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.core.framework import reader_base_pb2  # noqa: F401 - these add their messages to the default pool
from tensorflow.core.protobuf import composite_tensor_variant_pb2, snapshot_pb2, tensor_bundle_pb2  # noqa: F401
from tensorflow.core.util.quantization import uniform_quant_ops_attr_pb2  # noqa: F401

from tensorlet import errors
from tensorlet.formats import messages
from tensorlet.formats.reading import read_message

SOURCE = Path(messages.__file__).with_name("messages.proto").read_text()
NOT_IN_PYTHON = {"SavedTensorSlices", "SavedTensorSliceMeta", "SavedSliceMeta", "SavedSlice", "ChunkMetadata"}
ONLY_WRITTEN = {"Event", "OpInfo"}
"""These are never read, so they declare just the fields that are set."""


def facts(message):
    fields = {
        f.name: (f.number, f.type, getattr(f.message_type or f.enum_type, "full_name", None), bool(f.containing_oneof))
        for f in message.fields
    }
    enums = {f.name: {v.name: v.number for v in f.enum_type.values} for f in message.fields if f.enum_type}
    return fields, enums, {nested.name: facts(nested) for nested in message.nested_types}


def test_fields_are_tensorflows():
    for name in set(re.findall(r"^message ([A-Z]\w*)", SOURCE, re.MULTILINE)) - NOT_IN_PYTHON:
        package = xla_data_pb2.DESCRIPTOR.package if name.endswith("DimensionNumbers") else "tensorflow"
        package = snapshot_pb2.DESCRIPTOR.package if name.startswith("Snapshot") else package
        theirs = descriptor_pool.Default().FindMessageTypeByName(f"{package}.{name}")
        ours, theirs = facts(getattr(messages, name).DESCRIPTOR), facts(theirs)
        if name in ONLY_WRITTEN:
            theirs = tuple({key: whole.get(key) for key in part} for part, whole in zip(ours, theirs))
        assert ours == theirs, name


def test_unknown_fields_survive():
    data = messages.NodeDef(name="x").SerializeToString() + b"\xf8\x07\x2a"
    assert messages.NodeDef.FromString(data).SerializeToString() == data


@pytest.fixture(scope="module")
def graph_def():
    return tf.function(lambda: tf.strings.upper("naïve\0")).get_concrete_function().graph.as_graph_def()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_however_it_was_saved(tmp_path, graph_def, encoding, newline):
    path = tmp_path / "graph.pb"
    path.write_text("# a comment\n" + text_format.MessageToString(graph_def), encoding, newline=newline)
    assert read_message(str(path), messages.GraphDef) == messages.GraphDef.FromString(graph_def.SerializeToString())


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"node { name: 'x'",
        b"nodes {}",
        b"\n\x05\n\x09",
        b"\xff" * 9,
        b"node { experimental_type {" + b"args {" * 5000,
    ],
)
def test_damage_names_the_file(tmp_path, content):
    path = tmp_path / "graph.pb"
    path.write_bytes(content)
    with pytest.raises(errors.DataLossError, match=r"graph\.pb is truncated or corrupt"):
        read_message(str(path), messages.GraphDef)


def test_the_class_of_a_field_is_never_collected():
    kind = weakref.ref(type(messages.ConfigProto().graph_options.rewrite_options))
    gc.collect()
    assert kind() is not None
