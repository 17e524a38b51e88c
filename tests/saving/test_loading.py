"""`tensorlet.load` and `tf.train`: finding a model from any path that stands for it."""

import numpy as np
import pytest
import tensorflow

import tensorlet as tf

v1 = tensorflow.compat.v1


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with v1.Graph().as_default() as graph, v1.Session() as session:
        x, w = v1.placeholder("float32", [None], "x"), v1.Variable([2.0], name="w")
        y = v1.multiply(x, w, name="y")
        session.run(w.initializer)
        v1.train.Saver().save(session, str(root / "before/model.ckpt"), 7)
        v1.io.write_graph(graph, str(root / "before"), "graph.pbtxt")
        v1.saved_model.simple_save(session, str(root / "served/1"), {"x": x}, {"y": y})
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
    (root / "before").rename(root / "training")
    v1.io.write_graph(frozen, str(root / "frozen"), "graph.pb", as_text=False)
    v1.io.write_graph(frozen, str(root / "text"), "graph.pbtxt")
    v1.io.write_graph(frozen, str(root / "misnamed"), "saved_model.pb", as_text=False)
    return root


@pytest.mark.parametrize("path", ["served/1", "served/1/", "served/1/saved_model.pb"])
def test_saved_models(root, path):
    assert tf.load(f"{root}/{path}").signatures["serving_default"](x=[3])["y"].numpy().tolist() == [6]


@pytest.mark.parametrize("path", ["frozen", "frozen/graph.pb", "text", "text/graph.pbtxt", "misnamed/saved_model.pb"])
def test_frozen_graphs(root, path):
    graph = tf.load(root / path)
    assert (graph.inputs, list(graph.outputs)) == ({"x:0": tf.TensorSpec([None], name="x:0")}, ["y:0"])
    assert graph.run("y", {"x": [3]}).tolist() == graph.run({"a": "y:0"}, {"x:0": [3]})["a"].tolist() == [6]
    with pytest.raises(tf.errors.NotFoundError, match="inputs are: x:0"):
        graph.run("y", {"input": [3]})


@pytest.mark.parametrize(
    "name",
    ["", "checkpoint", "model.ckpt-7", "model.ckpt-7.index", "model.ckpt-7.meta", "model.ckpt-7.data-00000-of-00001"],
)
def test_checkpoints(root, name):
    path = root / "training" / name
    assert tf.train.list_variables(path) == tensorflow.train.list_variables(str(root / "training/model.ckpt-7"))
    assert tf.load(path).get_variable_to_dtype_map() == {"w": tf.float32}
    np.testing.assert_array_equal(tf.train.load_variable(path, "w:0"), np.float32([2]), strict=True)
    with pytest.raises(tf.errors.NotFoundError, match=r"Key ww not found.*'w'"):
        tf.train.load_variable(path, "ww")


@pytest.mark.parametrize("load", [tf.load, tf.saved_model.load])
def test_a_wrong_path_says_what_is_there(root, load):
    with pytest.raises(OSError, match="does not exist"):
        load(root / "absent")
    with pytest.raises(tf.errors.NotFoundError, match=r"Did you mean .*served/1"):
        load(root / "served")


@pytest.mark.parametrize("load", [tf.load, tf.saved_model.load])
@pytest.mark.parametrize(
    ("name", "head", "words"),
    [
        ("model.h5", b"\x89HDF\r\n\x1a\n", "(corrupt|Keras file. Open it with tensorlet.load)"),
        ("model.keras", b"PK\x03\x04", "corrupt"),
        ("model.tflite", b"\x1c\0\0\0TFL3", "LiteRT"),
        ("model.tar.gz", b"\x1f\x8b\x08", "corrupt"),
        ("model.pb", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.pb", b"\n\n<!DOCTYPE html>", "web page"),
    ],
)
def test_other_formats_are_recognised(tmp_path, load, name, head, words):
    (tmp_path / name).write_bytes(head + bytes(20))
    with pytest.raises(tf.errors.OpError, match=f"{name}.*{words}"):
        load(tmp_path / name)


def test_a_damaged_graph_raises_only_tensorflows_errors(root, tmp_path):
    data, rng, refused = (root / "frozen/graph.pb").read_bytes(), np.random.default_rng(0), 0
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + rng.bytes(1) + data[at + 1 :]):
            (tmp_path / "graph.pb").write_bytes(damaged)
            try:
                assert tf.load(tmp_path / "graph.pb").outputs is not None
            except tf.errors.OpError:
                refused += 1
    assert refused > len(data)


@pytest.mark.parametrize("sharded", [False, True])
def test_a_checkpoint_from_before_bundles(tmp_path, sharded):
    with v1.Graph().as_default(), v1.Session() as session:
        session.run(v1.Variable([2.0], name="w").initializer)
        returned = v1.train.Saver(write_version=1, sharded=sharded).save(session, str(tmp_path / "model.ckpt"))
    for path in (returned, tmp_path, tmp_path / "model.ckpt", tmp_path / "model.ckpt.meta"):
        assert tf.load(path).get_tensor("w").tolist() == [2.0]
