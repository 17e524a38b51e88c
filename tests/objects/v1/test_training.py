"""Gradients, variables by name, and savers, as one test for both libraries."""

import numpy as np
import pytest
import tensorflow

import tensorlet
from tests.version1 import old_graph


def test_gradients(tf):
    a, unused = tf.constant([1.0, 2.0]), tf.constant(1.0)
    b = a * a
    y, run = a + b, tf.Session().run
    da, db, none = tf.gradients(y, [a, b, unused], grad_ys=[tf.constant([1.0, 10.0])])
    assert (run(da).tolist(), run(db).tolist(), none, da.name.startswith("gradients/")) == (
        [3, 50],
        [1, 10],
        None,
        True,
    )
    assert run(tf.gradients(y, a, stop_gradients=[b]))[0].tolist() == [1, 1]
    assert run(tf.gradients(y, unused, unconnected_gradients="zero")) == [0]
    assert run(tf.gradients(tf.gradients(y, a), a))[0].tolist() == [2, 2]


def controlled(tf):
    x = tf.placeholder(tf.float32, [], "x")
    scale = x * 2
    y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * scale), (0, x))[1]
    return tf.identity(tf.cond(x > 0, lambda: y * y, lambda: -y) + x, "y")


def test_gradients_of_loops_and_branches(tf):
    (slope,) = tf.gradients(controlled(tf), tf.get_default_graph().get_tensor_by_name("x:0"))
    assert [tf.Session().run(slope, {"x:0": x}) for x in (1, -1)] == [513, 33]


@pytest.mark.parametrize("version", [1, 2])
def test_gradients_of_imported_control_flow(version):
    with tensorflow.Graph().as_default() as graph:
        (old_graph if version == 1 else lambda build: build)(lambda: controlled(tensorflow.compat.v1))()
    assert any(op.type == "Enter" for op in graph.get_operations()) == (version == 1)
    tf = tensorlet.compat.v1
    with tf.Graph().as_default():
        x, y = tf.import_graph_def(graph.as_graph_def(), return_elements=["x:0", "y:0"])
        (slope,) = tf.gradients(y, x)
        assert [tf.Session().run(slope, {x: value}) for value in (1, -1)] == [513, 33]


def test_variable_scopes(tf):
    with tf.variable_scope("layer", initializer=tf.constant_initializer(2)):
        w = tf.get_variable("w", [2])
        with pytest.raises(ValueError, match="already exists"):
            tf.get_variable("w", [2])
    with tf.variable_scope("layer", reuse=True):
        assert tf.get_variable("w") is w
        with pytest.raises(ValueError, match="does not exist"):
            tf.get_variable("b", [2])
    kernel = tf.get_variable("kernel", [3, 3], trainable=False)
    local = tf.Variable(1, trainable=False, collections=[tf.GraphKeys.LOCAL_VARIABLES])
    assert (w.name, tf.trainable_variables(), tf.global_variables()) == ("layer/w:0", [w], [w, kernel])
    assert tf.local_variables() == [local]
    with tf.Session() as session:
        tf.global_variables_initializer().run(), tf.tables_initializer().run()
        assert w.eval().tolist() == [2, 2]
        assert 0 < abs(session.run(kernel)).max() <= 1


def test_an_initial_value_may_read_another_variable():
    tf = tensorlet.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        w = tf.Variable(tf.Variable(2.0) * 3)
        session.run(w.initializer)
        assert session.run(w) == 6


def train(tf, folder, **options):
    with tf.Graph().as_default(), tf.Session() as session:
        x, w = tf.placeholder(tf.float32, [None], "x"), tf.Variable([1.0, 2.0], name="w", **options)
        loss = tf.reduce_sum(tf.multiply(w * w, x, name="y"), name="loss")
        step = tf.train.get_or_create_global_step()
        update, saver = tf.train.GradientDescentOptimizer(0.25).minimize(loss, step), tf.train.Saver(max_to_keep=2)
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            session.run(update, {x: [1, 1]})
            saver.save(session, f"{folder}/model", step)


@pytest.mark.parametrize(("writer", "resource"), [(tensorlet, True), (tensorflow, True), (tensorflow, False)])
@pytest.mark.parametrize("scope", [None, "old"])
def test_meta_graphs_go_both_ways(tf, tmp_path, writer, resource, scope):
    train(writer.compat.v1, tmp_path, use_resource=resource)
    assert sorted(path.name for path in tmp_path.glob("*.index")) == ["model-2.index", "model-3.index"]
    path, prefix = tf.train.latest_checkpoint(str(tmp_path)), f"{scope}/" if scope else ""
    session = tf.Session()
    saver = tf.train.import_meta_graph(path + ".meta", import_scope=scope)
    saver.restore(session, path)
    (w,), feed = tf.trainable_variables(), {prefix + "x:0": [1, 1]}
    assert (w.name, session.run(w).tolist()) == (prefix + "w:0", [0.125, 0.25])
    session.run(tf.get_collection(tf.GraphKeys.TRAIN_OP), feed)
    loss = tf.get_default_graph().get_tensor_by_name(prefix + "loss:0")
    assert session.run(tf.gradients(loss, w)[0], feed).tolist() == [0.125, 0.25]
    assert session.run(w.assign([5, 6])).tolist() == [5, 6]
    with pytest.raises(ValueError, match="not a valid checkpoint"):
        saver.restore(session, path + "0")


def test_saved_model_into_a_session(tf, request):
    folder, session = str(request.config.rootpath / "examples/digits/model"), tf.Session()
    with pytest.raises(RuntimeError, match="tags"):
        tf.saved_model.load(session, ["absent"], folder)
    meta_graph = tf.saved_model.loader.load(session, [tf.saved_model.tag_constants.SERVING], folder)
    signature, sample = meta_graph.signature_def["serving_default"], np.load(folder + "/../sample.npy")
    ((key, source),) = signature.inputs.items()
    got = session.run({name: info.name for name, info in signature.outputs.items()}, {source.name: sample})
    for name, value in tensorlet.load(folder).signatures["serving_default"](**{key: sample}).items():
        np.testing.assert_allclose(got[name], value.numpy(), rtol=1e-4, atol=1e-5)
