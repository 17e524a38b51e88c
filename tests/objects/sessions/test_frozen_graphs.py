"""The usual ways to run a frozen graph, as one test for both libraries."""

import numpy as np
import pytest
import tensorflow

import tensorlet


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    v1 = tensorflow.compat.v1
    with v1.Graph().as_default() as graph:
        x, flag = v1.placeholder("float32", [None, 2], "x"), v1.placeholder_with_default(False, [], "flag")
        doubled = v1.multiply(x, v1.constant(2.0, name="two"), name="doubled")
        v1.identity(v1.cond(flag, lambda: -doubled, lambda: doubled + 1), "y")
        v1.constant([7], name="seven")
    return v1.io.write_graph(graph, str(tmp_path_factory.mktemp("frozen")), "graph.pb", as_text=False)


@pytest.fixture(params=[tensorlet, tensorflow], ids=lambda library: library.__name__)
def tf(request):
    return request.param.compat.v1


@pytest.fixture
def graph_def(tf, path):
    graph_def = tf.GraphDef()
    with tf.io.gfile.GFile(path, "rb") as file:
        graph_def.ParseFromString(file.read())
    return graph_def


@pytest.fixture
def session(tf, graph_def):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    with tf.Session(graph=graph) as session:
        yield session


def test_fetches_and_feeds(session):
    x, y = session.graph.get_tensor_by_name("x:0"), session.graph.get_tensor_by_name("y:0")
    assert (x.shape.as_list(), x.dtype.name, x.op.type) == ([None, 2], "float32", "Placeholder")
    assert session.run(y, {x: [[1, 2]]}).tolist() == [[3, 5]]
    assert session.run("y:0", {"doubled:0": np.ones((1, 2)), "flag:0": 1}).tolist() == [[-1, -1]]
    nested = session.run({"b": (y, "flag:0"), "a": ["y"]}, {x: [[0, 0]]})
    assert repr(nested) == repr({"b": (np.float32([[1, 1]]), np.False_), "a": [None]})
    session.run("seven:0")[0] = 0
    assert session.run("seven:0") == 7


def test_inspection(session, graph_def):
    assert [op.name for op in session.graph.get_operations()] == [node.name for node in graph_def.node]
    assert [tensor.name for tensor in session.graph.get_operation_by_name("doubled").inputs] == ["x:0", "two:0"]
    assert len(session.graph.as_graph_def().node) == len(graph_def.node)


def test_prefixes_and_input_map(tf, graph_def):
    with tf.Graph().as_default(), tf.Session() as session:
        source = tf.placeholder(tf.float32, name="source")
        (first,) = tf.import_graph_def(graph_def, {"x": source}, ["y:0"])
        second, op = tf.import_graph_def(graph_def, {"x:0": first}, ["y:0", "y"])
        assert (first.name, second.name, op.name) == ("import/y:0", "import_1/y:0", "import_1/y")
        assert session.run(second, {source: [[0, 1]]}).tolist() == [[3, 7]]


def test_a_failed_import_changes_nothing(tf, graph_def):
    graph_def.node[-2].input[0] = "ghost"
    with tf.Graph().as_default() as graph, pytest.raises(ValueError, match="ghost"):
        tf.import_graph_def(graph_def)
    assert graph.get_operations() == []


def test_errors(tf, session):
    for error, words, action in [
        (KeyError, "doubld", lambda: session.graph.get_tensor_by_name("doubld:0")),
        (ValueError, "Operation", lambda: session.graph.get_tensor_by_name("x")),
        (ValueError, "z", lambda: session.run("z:0")),
        (TypeError, "None", lambda: session.run(None)),
        (TypeError, "feed_dict key", lambda: session.run("y:0", {"x": [[1, 2]]})),
        (ValueError, r"shape \(2,\).*\(None, 2\)", lambda: session.run("y:0", {"x:0": [1, 2]})),
        (tf.errors.InvalidArgumentError, "must feed", lambda: session.run("y:0")),
        (RuntimeError, "closed", lambda: (session.close(), session.run("seven:0"))),
    ]:
        with pytest.raises(error, match=words):
            action()
