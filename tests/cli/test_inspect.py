"""`tensorlet show`, `check`, `explain` and `bench`, and what all the commands say of files that are not models."""

import shutil
import sys
from pathlib import Path

import pytest

from tensorlet.compiler import machine


@pytest.mark.parametrize("command", ["run", "show", "check", "explain", "bench"])
def test_files_that_are_not_models(cli, digits, command):
    shutil.copytree(digits / "model", "cut")
    Path("cut/saved_model.pb").write_bytes(Path("cut/saved_model.pb").read_bytes()[:5000])
    Path("pointer.pb").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    Path("model.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    for path, word in [
        ("absent", "not exist"),
        ("cut", "saved_model.pb"),
        ("pointer.pb", "LFS"),
        ("model.h5", "corrupt"),
    ]:
        cli(command, path).refused(path, word)


def test_show_a_saved_model(cli, digits):
    report = cli("show", digits / "model", "--json").json
    assert report["signatures"]["serving_default"]["inputs"] == {
        "x": {"dtype": "float32", "shape": [None, 8, 8], "kind": "dense"}
    }
    files = [digits / "model/saved_model.pb", *digits.glob("model/variables/*")]
    assert report["bytes"] == sum(file.stat().st_size for file in files)
    assert "output  probabilities  float32  [?, 10]" in cli("show", digits / "model").out


def test_show_a_graph_and_a_checkpoint(cli, graph, model):
    report = cli("show", graph, "--json").json
    assert (list(report["inputs"]), list(report["outputs"])) == (["x:0", "other:0"], ["sum:0", "exotic:0"])
    assert "7 nodes" in cli("show", graph).out
    checkpoint = model / "variables/variables.index"
    assert "weights/.ATTRIBUTES/VARIABLE_VALUE  float32  [3, 2]" in cli("show", checkpoint).out
    cli("run", checkpoint).refused("checkpoint", "tensorlet show")


def test_the_serving_meta_graph_is_the_default(cli):
    import tensorflow.compat.v1 as tf1

    builder = tf1.saved_model.Builder("two")
    for factor, tags in [(2.0, ["train"]), (3.0, ["serve"]), (4.0, ["serve", "gpu"])]:
        with tf1.Session(graph=tf1.Graph()) as session:
            x = tf1.placeholder(tf1.float32, [])
            signatures = {"scale": tf1.saved_model.predict_signature_def({"x": x}, {"y": x * factor})}
            if factor == 2:
                builder.add_meta_graph_and_variables(session, tags, signatures)
            else:
                builder.add_meta_graph(tags, signatures)
    builder.save()
    assert cli("run", "two", "-i", "x=1", "--json").values == {"y": 3}
    assert cli("run", "two", "-i", "x=1", "--tags", "gpu,serve", "--json").values == {"y": 4}
    assert "'train', 'gpu,serve'" in cli("show", "two").out


def test_check_lists_only_what_a_request_needs(cli, graph, digits):
    assert cli("check", digits / "model").status == 0
    assert cli("check", graph, "--fetch", "sum").status == 0
    assert cli("check", graph, "--fetch", "exotic", "--feed", "second").status == 0
    outcome = cli("check", graph, "--fetch", "exotic", "--json")
    assert outcome.status == 1
    assert outcome.json["missing"] == {"exotic": {"op Frobnicate": ["first"], "op Transmogrify": ["second"]}}


def test_check_names_the_add_on_or_the_extra(cli, monkeypatch):
    nodes = {"warp": "Addons>Resampler", "forest": "SimpleMLCreateModelResource"}
    Path("add_ons.pbtxt").write_text("".join(f'node {{ name: "{name}" op: "{op}" }}' for name, op in nodes.items()))
    assert cli("check", "add_ons.pbtxt", "--fetch", "forest").status == 0
    monkeypatch.setitem(sys.modules, "ydf", None)
    assert cli("check", "add_ons.pbtxt", "--fetch", "warp", "--fetch", "forest", "--json").json["missing"] == {
        "warp, forest": {
            "op Addons>Resampler of TensorFlow Addons": ["warp"],
            "SimpleMLCreateModelResource without the extra tensorlet[forests] (pip install ydf)": ["forest"],
        }
    }


def test_check_covers_initialisation_and_every_signature(cli):
    import tensorflow as tf
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    root = tf.Module()
    root.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
    functions = {"find": lambda x: tf.sin(root.table.lookup(x)), "plain": tf.identity}
    spec = tf.TensorSpec([None], tf.string)
    signatures = {name: tf.function(f, autograph=False).get_concrete_function(spec) for name, f in functions.items()}
    tf.saved_model.save(root, "model", signatures)
    saved = SavedModel.FromString(Path("model/saved_model.pb").read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            node.op = {"Sin": "CustomSine", "LookupTableImportV2": "CustomImport"}.get(node.op, node.op)
    Path("model/saved_model.pb").write_bytes(saved.SerializeToString())

    outcome = cli("check", "model")
    assert outcome.status == 1
    for words in ["find: cannot run", "op CustomSine", "op CustomImport, to initialise the model", "plain: ok"]:
        assert words in outcome.out
    assert cli("check", "model", "-s", "plain").status == 0
    cli("explain", "model", "-s", "find").refused("CustomImport")

    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            node.op = node.op.replace("HashTableV2", "CustomTable")
    Path("model/saved_model.pb").write_bytes(saved.SerializeToString())
    missing = cli("check", "model", "--json").json["missing"]["find"]
    assert sorted(missing) == ["op CustomSine", "op CustomTable, to initialise the model"]


def test_explain_says_what_ran_where(cli, model):
    report = cli("explain", model, "-s", "mixed", "--shape", "x=5,3", "--threads", "1", "--json").json
    assert report["inputs"] == {"x": {"dtype": "float32", "shape": [5, 3], "made_up": True}}
    assert report["threads"] == 1
    (region,) = [step for step in report["steps"] if step["kind"] == "region"]
    (host,) = [step for step in report["steps"] if "SerializeTensor" in step["ops"]]
    assert "MatMul" in region["ops"] and region["kernels"]
    assert host["kind"] == "numpy" and host["reason"]
    out = cli("explain", model, "-s", "mixed").out
    assert host["reason"] in out and "of peak" in out and "Made-up inputs: x float32 [1, 3]" in out
    assert "matrix products" in out and "of bandwidth" not in out
    assert "of bandwidth" in cli("explain", model, "-s", "mixed", "--all").out


def test_explain_without_the_compiler(cli, graph):
    report = cli("explain", graph, "--fetch", "sum", "--no-compile", "--json").json
    assert list(report["inputs"]) == ["x:0"]
    assert [(step["kind"], *step["ops"]) for step in report["steps"]] == [("numpy", "Square"), ("numpy", "AddV2")]


def test_bench(cli, model):
    report = cli("bench", model, "-s", "repeat", "-i", "n=2", "--runs", "7", "--json").json
    assert {name: facts["made_up"] for name, facts in report["inputs"].items()} == {"n": False, "x": True}
    assert report["runs"] == 7
    assert 0 < report["min_seconds"] <= report["median_seconds"] <= report["max_seconds"]
    assert "on NumPy" in cli("bench", model, "-s", "echo", "--seconds", "0", "--no-compile").out


def test_made_up_inputs_that_do_not_suit(cli, model):
    cli("bench", model, "-s", "pairs").refused("made up: x [1]", "--shape")
    cli("bench", model, "--shape", "x=2,4").refused("[?, 3]", "[2, 4]")
    cli("bench", model, "--shape", "x=-1,3").refused("--shape")
    cli("bench", model, "--shape", "x=99999999999,3").refused("limit")


def test_inputs_that_follow_from_others_are_not_made_up(cli):
    import tensorflow.compat.v1 as tf1

    with tf1.Session(graph=tf1.Graph()) as session:
        x, unlisted = tf1.placeholder(tf1.float32, [None, 3]), tf1.placeholder(tf1.float32, [])

        rows = tf1.placeholder_with_default(tf1.transpose(x), None)  # A scalar made up for this would be no matrix.
        scale = tf1.reduce_sum(x) * unlisted
        inputs = {"x": x, "rows": rows, "scale": scale}
        tf1.saved_model.simple_save(session, "old", inputs, {"y": tf1.matmul(rows, x) * scale})
    for command in ["explain"], ["bench", "--runs", 1], ["verify"]:
        done = cli(*command, "old", "--json")
        assert done.status == 0, done.err
        assert sorted(done.json["inputs"]) == ["scale", "x"]
    assert cli("explain", "old", "--shape", "rows=5,1", "--json").json["inputs"]["rows"]["shape"] == [5, 1]


def test_a_precision_that_the_cpu_lacks_changes_nothing(cli, digits):
    arguments = digits / "model", "--input", digits / "sample.npy"
    plain, narrow = (cli("run", *arguments, "--json", "--precision", name).values for name in ("float32", "bfloat16"))
    is_there = machine.current().multiplies_bfloat16
    assert narrow["digit"] == plain["digit"] and (narrow == plain) != is_there
    assert ("changes nothing" in cli("explain", *arguments, "--precision", "bfloat16").out) != is_there
    cli("run", *arguments, "--precision", "int8").refused("float32 or bfloat16", "tensorlet quantize")
