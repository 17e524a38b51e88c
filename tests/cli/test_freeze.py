"""`tensorlet freeze`: both libraries run what it writes, and get the SavedModel's answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

import tensorlet
from tensorlet.base import settings
from tensorlet.saving.writing import freezing
from tests.test_shared_models import CASES, check_answers

SAVED = [folder for folder in CASES if (folder / "model").is_dir() and (folder / "case.json").exists()]
STATEFUL = {"dtln_denoiser", "rust_regression_tf2", "train_signature", "serving_counter", "tfx_taxi_eval"}
X = np.array([[1, 2], [3, -4]], np.float32)


def runners(path):
    """For each library, a function of fetches and feeds."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()), name="")
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # which takes seconds on a large graph
    return tf.compat.v1.Session(graph=graph, config=config).run, tensorlet.load(path).run


def answers(report, run, inputs, keys):
    feeds = {report["inputs"][key]["tensor"]: value for key, value in inputs.items()}
    return run([report["outputs"][key]["tensor"] for key in keys], feeds)


@pytest.fixture(scope="module")
def stateful(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("freeze"), tf.Module()
    (folder / "words.txt").write_text("red\ngreen\n")
    root.w, root.v = tf.Variable([[1.0, 2], [0.5, -1]], name="w"), tf.Variable([3.0, 4], name="v")
    root.calls = tf.Variable(0, name="calls")
    root.asset = tf.saved_model.Asset(str(folder / "words.txt"))
    root.words = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(root.asset, tf.string, -2, tf.int64, -1), -1)
    root.rows = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [0.0, 0.0], name="rows")
    root.dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -7, -8, name="dense")
    root.rows.insert(np.array([1]), [[5.0, 6.0]])
    root.dense.insert(np.array([0]), [9.0])
    layer = tf.function(lambda x: tf.matmul(x, root.w))

    def control(x):
        def body(i, y):
            return i + 1, tf.cond(i > 0, lambda: layer(y), lambda: y + tf.gather(root.v, i))

        chosen = tf.switch_case(tf.rank(x) - 1, [lambda: root.v * 1, lambda: root.w.gather_nd([[1]])[0]])
        return {"x": tf.while_loop(lambda i, _: i < 3, body, [0, x])[1], "odd key:0": chosen, "same": x}

    def text(x):
        ids = root.words.lookup(tf.constant(["green", "red", "blue"]))
        return {"rows": root.rows.lookup(ids), "dense": root.dense.lookup(ids), "file": tf.io.read_file(root.asset)}

    def checked(x):
        tf.debugging.assert_positive(x, message="not positive")
        return {"y": layer(x)}

    def counts(x):
        tf.cond(x[0, 0] > 0, lambda: root.calls.assign_add(1), lambda: 0)
        return {"y": x}

    def inserts(x):
        root.rows.insert(np.array([2, 3]), x)
        return {"y": x}

    def path(x):
        return {"y": tf.strings.length(root.asset.asset_path)}

    spec = tf.TensorSpec([None, 2], name="x")
    functions = control, text, checked, counts, inserts, path
    traces = {f.__name__: tf.function(f, autograph=False).get_concrete_function(spec) for f in functions}
    tf.saved_model.save(root, str(folder / "model"), traces)
    return folder / "model", traces


@pytest.mark.parametrize("name", ["control", "text"])
def test_the_graph_stands_alone(cli, stateful, name):
    shutil.copytree(stateful[0], "model")
    report = cli("freeze", "model", "-s", name, "-o", "frozen.pb", "--json").json
    shutil.rmtree("model")
    want = stateful[1][name](tf.constant(X))
    for run in runners("frozen.pb") * 2:
        for got, value in zip(answers(report, run, {"x": X}, want), want.values(), strict=True):
            np.testing.assert_array_equal(got, value.numpy())
    assert b"Variable" not in b"".join(n.op.encode() for n in tensorlet.load("frozen.pb").graph.as_graph_def().node)


def test_tensors_are_named_after_the_keys(cli, stateful):
    printed = cli("freeze", stateful[0], "-s", "control", "-o", "frozen.pbtxt").out
    assert "2 variables" in printed and "odd_key:0" in printed
    frozen = tensorlet.load("frozen.pbtxt")
    assert frozen.inputs["x:0"].shape == [None, 2]
    assert set(frozen.outputs) == {"odd_key:0", "same:0", "x_0:0"}


def test_assertions_are_kept(cli, stateful):
    assert cli("freeze", stateful[0], "-s", "checked", "-o", "frozen.pb").status == 0
    for run in runners("frozen.pb"):
        with pytest.raises(
            (tf.errors.InvalidArgumentError, tensorlet.errors.InvalidArgumentError), match="not positive"
        ):
            run("y:0", {"x:0": X})


def test_refusals_leave_the_file_alone(cli, stateful, graph, monkeypatch):
    Path("frozen.pb").write_text("before")
    command = "freeze", stateful[0], "-o", "frozen.pb", "-s"
    cli(*command, "counts").refused("variable 'calls'", "AssignAddVariableOp")
    cli(*command, "inserts").refused("table", "LookupTableInsertV2")
    cli(*command, "path").refused("asset", "words.txt", "StringLength")
    cli("freeze", graph, "-o", "frozen.pb").refused("GraphDef already")
    cli("freeze", stateful[0], "-o", stateful[0] / "saved_model.pb").refused("--output")
    for limit in (10, 500):  # the variables alone, and then the whole
        monkeypatch.setattr(freezing, "MAX_BYTES", limit)
        cli(*command, "control").refused(f"can hold {limit}")
    assert Path("frozen.pb").read_text() == "before"


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.name)
def test_recorded_answers(cli, folder):
    case, frozen = json.loads((folder / "case.json").read_text()), {}
    for name in dict.fromkeys(call["signature"] for call in case["calls"]):
        path = f"{len(frozen)}.pb"
        outcome = cli("freeze", folder / "model", "--tags", ",".join(case["tags"]), "-s", name, "-o", path, "--json")
        if outcome.status:  # the calls from here on are recorded with what this one changed
            outcome.refused("it changes the variable")
            del case["calls"][[call["signature"] for call in case["calls"]].index(name) :]
            break
        frozen[name] = outcome.json, runners(path)
    assert bool(outcome.status) == (folder.name in STATEFUL), outcome.err
    for library in (0, 1):

        def run(call, inputs, library=library):
            report, runs = frozen[call["signature"]]
            return answers(report, runs[library], inputs, call["outputs"])

        check_answers(folder, case, run)


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    """Compiling is not what is tested here, and takes most of the time."""
    monkeypatch.setattr(settings, "compile", False)


@pytest.mark.parametrize("resource", [False, True])
def test_variables_in_version_1_loops_and_branches(cli, monkeypatch, resource):
    v1 = tf.compat.v1
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)
    with tf.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder(tf.float32, [None, 2]), v1.Variable([[1.0, 2], [0.5, -1]], use_resource=resource)

        def body(i, y):
            return i + 1, v1.cond(i < 2, lambda: y + tf.gather(w, i), lambda: tf.matmul(y, w))

        y = v1.while_loop(lambda i, _: i < 4, body, [0, x])[1]
        session.run(w.initializer)
        want = session.run(y, {x: X})
        v1.saved_model.simple_save(session, "model", {"x": x}, {"y": y})
    assert cli("freeze", "model", "-o", "frozen.pb").status == 0
    assert b"Enter" in Path("frozen.pb").read_bytes()
    for run in runners("frozen.pb"):
        np.testing.assert_array_equal(run("y:0", {"x:0": X}), want)


def test_only_the_first_nodes_of_a_call_wait_for_it_and_a_call_keeps_its_name(cli):
    root = tf.Module()
    root.w = tf.Variable(2.0)
    inner = tf.function(lambda x: tf.identity(tf.exp(x)) * root.w)

    @tf.function(input_signature=[tf.TensorSpec([2])])
    def outer(x):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0] > 0, data=[x], name="check")]):
            return inner(x)

    tf.saved_model.save(root, "model", outer)
    assert cli("freeze", "model", "-o", "frozen.pb").status == 0
    nodes = {node.name: node for node in tf.compat.v1.GraphDef.FromString(Path("frozen.pb").read_bytes()).node}
    assert (nodes["Exp"].input, nodes["mul"].input[0]) == (["x", "^check"], "Exp")
    assert "mul" not in nodes["StatefulPartitionedCall"].input  # it is the outer call, not the one within it
