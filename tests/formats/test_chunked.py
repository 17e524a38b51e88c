"""TensorFlow's public builds cannot write a chunked model, so these files are made here, by its definition."""

import random
import struct

import brotli
import numpy as np
import pytest

import tensorlet as tf
from tensorlet.formats import messages
from tensorlet.formats.chunked import SIGNATURE
from tensorlet.formats.reading import read_message
from tensorlet.formats.varints import varint

WEIGHTS = np.random.default_rng(0).normal(size=40_000).astype(np.float32)
"""Enough to cross the edges of blocks."""


def riegeli(groups, pack):
    plain = struct.pack("<24xB15x", ord("s"))
    for records in groups:
        parts = b"".join(varint(len(record)) for record in records), b"".join(records)
        sizes, values = (varint(len(part)) + brotli.compress(part, quality=1) if pack else part for part in parts)
        data = (b"b" if pack else b"\0") + varint(len(sizes)) + sizes + values
        plain += struct.pack("<8xQ8xQQ", len(data), len(records) << 8 | ord("r"), len(parts[1])) + data
    room = (1 << 16) - 24
    return b"".join(SIGNATURE + bytes(16) + plain[start : start + room] for start in range(0, len(plain), room))


def in_chunks(saved, pack):
    """Cuts out the graph's last nodes, a constant's bytes inside a function, and two scalars."""
    graph, chunks, fields = saved.meta_graphs[0].graph_def, [], []

    def cut(chunk, *steps):
        chunks.append(chunk)
        fields.append({"field_tag": [dict([step]) for step in steps], "message": {"chunk_index": len(chunks)}})

    top = ("field", 2), ("index", 0), ("field", 2)
    for number, function in enumerate(graph.library.function):
        for place, node in enumerate(function.node_def):
            if "value" in node.attr and len((tensor := node.attr["value"].tensor).tensor_content) > 99:
                path = *top, ("field", 2), ("field", 1), ("index", number), ("field", 3), ("index", place), ("field", 5)
                cut(tensor.tensor_content, *path, ("map_key", {"s": "value"}), ("field", 8), ("field", 4))
                cut(b"DT_FLOAT", *path, ("map_key", {"s": "value"}), ("field", 8), ("field", 1))
                tensor.tensor_content, tensor.dtype = b"", 0
    cut(graph.node[-1].SerializeToString(), *top, ("field", 1), ("index", len(graph.node) - 1))
    cut(messages.GraphDef(node=graph.node[1:-1]).SerializeToString(), *top)
    cut(b"1", ("field", 1))
    del graph.node[1:]
    saved.saved_model_schema_version = 0
    chunks.insert(0, saved.SerializeToString())
    metadata = messages.ChunkMetadata(chunks=[{}] * len(chunks), message={"chunk_index": 0, "chunked_fields": fields})
    return riegeli([chunks[:2], [*chunks[2:], metadata.SerializeToString()]], pack)


def chunked_model(folder, weights, pack):
    root = tf.Module()
    root.scale = tf.Variable(2.0)
    root.run = tf.function(lambda x: {"y": x * root.scale * weights}, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(root, folder, root.run)
    whole = (folder / "saved_model.pb").read_bytes()
    (folder / "saved_model.pb").unlink()
    (folder / "saved_model.cpb").write_bytes(in_chunks(messages.SavedModel.FromString(whole), pack))
    return root, messages.SavedModel.FromString(whole)


@pytest.mark.parametrize("pack", [False, True])
def test_a_chunked_model_runs_and_can_be_replaced(tmp_path, pack):
    root, whole = chunked_model(tmp_path, WEIGHTS, pack)
    assert read_message(str(tmp_path / "saved_model.cpb"), messages.SavedModel) == whole
    for path in (tmp_path, tmp_path / "saved_model.cpb"):
        np.testing.assert_array_equal(tf.load(path).signatures["serving_default"](x=3.0)["y"], WEIGHTS * 6)
    tf.saved_model.save(root, tmp_path, root.run)
    assert not (tmp_path / "saved_model.cpb").exists()


@pytest.mark.parametrize("pack", [False, True])
def test_damage_names_the_file(tmp_path, pack):
    chunked_model(tmp_path, WEIGHTS[:50], pack)
    sound, rng = (path := tmp_path / "saved_model.cpb").read_bytes(), random.Random(0)
    path.write_bytes(sound[:-9])
    with pytest.raises(tf.errors.DataLossError, match=r"saved_model\.cpb"):
        tf.saved_model.load(tmp_path)
    for _ in range(400):
        damaged = bytearray(sound)
        damaged[rng.choice([*range(8, 130), *range(-300, 0)])] = rng.randrange(256)
        path.write_bytes(damaged)
        try:
            read_message(str(path), messages.SavedModel)
        except tf.errors.OpError as error:
            assert "saved_model.cpb" in error.message
