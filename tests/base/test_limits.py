"""The limits are what the manual says, and users can change some."""

import io
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from PIL import Image

import tensorlet as tf
from tensorlet.base import limits
from tensorlet.formats import messages

MANUAL = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()
STATED = {
    "Nodes in a graph or function, and in a request with its calls inlined": "base.limits.graph_nodes",
    "Bytes of a GraphDef or `saved_model.pb`": "formats.reading.MAX_MESSAGE_BYTES",
    "Bytes of a constant that repeats its last value": "formats.tensor_proto.MAX_FILLED_BYTES",
    "Rank of a tensor": "base.limits.MAX_RANK",
    "Tensors in one list argument": "core.signatures.MAX_LIST_LENGTH",
    "Nesting of loops, branches and recursive calls": "runtime.plan.inlining.MAX_CALL_DEPTH",
    "Nesting of calls in an `XlaCallModule`": "compiler.stablehlo.exported.MAX_CALL_DEPTH",
    "Entries in an archive": "filesystem.archives.MAX_ENTRIES",
    "Nesting of folders in an archive": "filesystem.archives.MAX_DEPTH",
    "Bytes of a key in a checkpoint's index": "formats.table._MAX_KEY_SIZE",
    "Bytes of a record in a compressed TFRecord file": "formats.records.MAX_INFLATED_RECORD_BYTES",
    "Bytes that one `DecodeCompressed` gives": "ops.io.decoding.MAX_DECOMPRESSED_BYTES",
    "Values in a decoded image": "formats.images.MAX_VALUES",
    "Width or precision in `AsString`": "ops.text.formatting.MAX_WIDTH",
    "Ops and primitives in one compiled region": "compiler.ir.tracer.MAX_STEPS",
    "What each branch or loop body adds to that count": "compiler.ir.tracer.STEPS_PER_FUNCTION",
    "Nodes that shape inference visits below one call": "graph.inference.MAX_VISITS",
}


def value(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"tensorlet.{module}"), name)


def parses(depth):
    message = root = messages.StructuredValue()
    for level in range(depth):
        message = message.values.add() if level % 2 else message.list_value
    message.SetInParent()
    try:
        return bool(messages.StructuredValue.FromString(root.SerializeToString()).ListFields())
    except messages.DecodeError:
        return False


def test_the_manual_states_the_limits():
    rows = {what: int(n.replace(",", "")) for what, n in re.findall(r"^\| (.+?) \| ([\d,]+) \|", MANUAL, re.MULTILINE)}
    nesting = rows.pop("Nesting of messages in a binary file")
    assert parses(nesting - 1) and not parses(nesting + 1)
    assert rows == {what: value(path) for what, path in STATED.items()}
    least, ratio = (value(f"filesystem.archives.{name}") for name in ("ALWAYS_ALLOWED_BYTES", "MAX_RATIO"))
    assert f"| {least / 2**30:g} GiB, or {ratio} times its size" in MANUAL


def test_setting_them(monkeypatch):
    before = tf.config.get_limits()
    monkeypatch.setattr(limits, "tensor_bytes", before["tensor_bytes"])
    tf.config.set_limits(tensor_bytes=1 << 20)
    assert tf.config.get_limits() == before | {"tensor_bytes": 1 << 20}
    assert tf.range(1 << 18).shape == [1 << 18]
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"1,048,580 bytes; the limit is 1,048,576.*set_limits"):
        tf.range((1 << 18) + 1)
    for wrong, error in ((0, ValueError), (1e9, TypeError)):
        with pytest.raises(error):
            tf.config.set_limits(tensor_bytes=5, graph_nodes=wrong)
    assert limits.tensor_bytes == 1 << 20


@pytest.mark.parametrize(("text", "said"), [("77", "'graph_nodes': 77"), ("2M", "must be a positive integer")])
def test_the_environment(text, said):
    command = [sys.executable, "-c", "import tensorlet; print(tensorlet.config.get_limits())"]
    done = subprocess.run(command, env=os.environ | {"TENSORLET_MAX_GRAPH_NODES": text}, capture_output=True, text=True)
    assert said in done.stdout + done.stderr


def test_an_image_that_its_decoder_finds_too_large(monkeypatch):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "WEBP")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(tf.errors.InvalidArgumentError, match="exceeds limit"):
        tf.raw_ops.DecodeImage(contents=file.getvalue())
