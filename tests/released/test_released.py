"""What the first release stored still opens, whole. See the README in this folder."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tests.cli.batch.conftest import read_lines
from tests.cli.conftest import cli  # noqa: F401
from tests.saving.models import plain

HERE = Path(__file__).parent
X = np.float32([[1, 1]])
SAVED, TUNED = [[4.5, 5.5]], [[14, 26]]


def same(actual, expected):
    assert plain(tf, actual) == expected


def unpickled(name):
    return pickle.loads((HERE / "pickles" / f"{name}.pickle").read_bytes())


def check_model(model, y):
    same([model(X)["y"], model.signatures["serving_default"](x=X)["y"]], [y, y])
    found, text = model.look_up(["b", "z"])
    same([found.first, found.second, text], [[1, -1], [-1, 26], b"a\nb\nc\n"])
    same([model.listed[0], model.named["text"], model.dense.w], [7, b"seven", [[1, 2], [3, 4]]])


def test_saved_model(tmp_path):
    check_model(model := tf.saved_model.load(HERE / "saved_model"), SAVED)
    tf.saved_model.save(model, tmp_path)
    check_model(tf.saved_model.load(tmp_path), SAVED)


def test_version_1_saved_model():
    same(tf.saved_model.load(HERE / "saved_model_v1").signatures["serving_default"](x=X), {"y": SAVED})
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.saved_model.load(session, ["serve"], HERE / "saved_model_v1")
        same(session.run("y:0", {"x:0": X}), SAVED)


def test_object_checkpoint():
    w, optimizer = tf.Variable([0.0, 0.0]), tf.optimizers.SGD(0.5, momentum=0.5)
    seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    status = tf.train.Checkpoint(w=w, optimizer=optimizer, seen=seen).restore(str(HERE / "checkpoint/ckpt-1"))
    same([w, seen.lookup(tf.constant(["z"]))], [[0.5, 1.5], [26]])
    optimizer.apply_gradients([(tf.ones(2), w)])
    status.assert_consumed()
    same(w, [-0.25, 0.75])
    assert tf.train.get_checkpoint_state(HERE / "checkpoint").model_checkpoint_path.endswith("ckpt-1")


def test_saver_checkpoint():
    prefix = tf.train.latest_checkpoint(HERE / "saver")
    same(tf.train.load_variable(prefix, "b"), [0.5, -0.5])
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        same(session.run("y:0", {"x:0": X}), SAVED)


def test_frozen_graph():
    same(tf.load(HERE / "frozen.pb").run("y", {"x": X}), SAVED)


@pytest.mark.parametrize(("name", "compression"), [("records.tfrecord", ""), ("records.tfrecord.gz", "GZIP")])
def test_records(name, compression):
    records = tf.compat.v1.io.tf_record_iterator(str(HERE / name), compression)
    assert list(records) == [b"first", b"", b"\xff\0third"]


def test_a_half_done_job_resumes(cli, tmp_path):  # noqa: F811
    job = shutil.copytree(HERE / "predict", tmp_path / "job").resolve()
    record = json.loads((job / "output/_job.json").read_text())
    for entry in record["inputs"]:  # A job knows its inputs by path and time, and a checkout keeps neither.
        os.utime(path := job / entry["path"].removeprefix("ram://predict/"))
        entry.update(path=str(path), modified=path.stat().st_mtime_ns)
    (job / "output/_job.json").write_text(json.dumps(record))
    kept = {path: path.stat().st_ino for path in job.glob("output/part-*")}
    options = ["--key", "id", "--format", "jsonl", "--shard-rows", "2", "--on-error", "reject"]
    outcome = cli("predict", HERE / "saved_model", job / "input", *options, "--output", job / "output")
    assert outcome.status == 0, outcome.err
    rows = [(n, i) for n in range(5) for i in range(5) if (n, i) != (0, 1)]
    assert read_lines(job / "output") == [
        {"id": 10 * n + i if n else str(i), "y": [n + 3 * i + 0.5, 2 * n + 4 * i - 0.5]} for n, i in rows
    ]
    assert [reject["row"] for reject in read_lines(job / "output/_rejects")] == [2]
    assert len(kept) == 5 and all(path.stat().st_ino == inode for path, inode in kept.items())


def test_pickled_model_and_its_parts(tmp_path):
    parts = unpickled("model")
    check_model(model := parts["model"], TUNED)
    assert model.note == "tuned" and parts["object"] is model.dense and parts["variable"] is model.dense.b
    assert parts["table"] is model.words and parts["listed"][0] is model.listed[0]
    same([parts["result"].first, parts["named"]["text"]], [[1], b"seven"])
    same(tf.io.read_file(model.asset.asset_path), b"a\nb\nc\n")
    same(tf.io.read_file(parts["asset"].asset_path), b"a\nb\nc\n")
    for function in parts["function"], parts["concrete"]:
        same(function(tf.constant(["c"]))[0].first, [2])
    parts["variable"].assign([0.5, -0.5])
    same([parts["signature"](x=X), parts["signatures"]["serving_default"](x=X)], [{"y": SAVED}] * 2)
    tf.saved_model.save(model, tmp_path)
    check_model(tf.saved_model.load(tmp_path), SAVED)


def test_pickled_version_1_model():
    parts = unpickled("model_v1")
    same([parts["signature"](x=X), parts["model"].signatures["serving_default"](x=X)], [{"y": TUNED}] * 2)
    same(parts["pruned"](tf.constant(X)), TUNED)
    parts["variables"][1].assign([0.5, -0.5])
    same(parts["signature"](x=X), {"y": SAVED})


def test_pickled_frozen_graphs():
    parts = unpickled("frozen")
    same([parts["graph"].run("y", {"x": X}), parts["stateful"].run("find")], [SAVED, [5, -1]])


def test_pickled_functions():
    parts = unpickled("functions")
    x, word = tf.constant([1.0, 2.0]), tf.constant("b")
    same(parts["concrete"](x, tf.constant(3), word), {"y": [10.5, 18.5]})
    parts["scale"].assign(3.0)
    same(parts["concrete"](x, tf.constant(1), word), {"y": [-0.5, -3.5]})
    same([parts["by_name"](-2.0), parts["takes_variable"](parts["scale"], x)], [2, 3])
    same(parts["calls_loaded"](tf.constant(X)), TUNED)


def test_pickled_objects():
    parts = unpickled("objects")
    module, words = parts["module"], tf.constant(["a", "z"])
    assert module.name == "holder" and module.items[0] is module.named["w"] is module.w is parts["checkpoint"].w
    tables = module.static, module.mutable, module.vocabulary
    same([table.lookup(words) for table in tables], [[1.5, 0], [-1, 26], [0, 1]])
    same(module.asset.asset_path, b"words.txt")
    module.optimizer.apply_gradients([(tf.ones(2), module.w)])
    same(module.w, [-0.25, 0.75])
    parts["adam"].apply_gradients([(tf.ones(2), module.w)])
    np.testing.assert_allclose(module.w.numpy(), [-0.5, 0.5], rtol=1e-4)
    same(parts["generator"].normal([2]), plain(tf, tf.random.Generator.from_seed(1).normal([2])))


def test_pickled_values():
    parts = unpickled("values")
    tensors = [parts[name] for name in ("tensor", "text", "bfloat16", "variable")]
    same(tensors, [[[1, 2]], [b"\xff", b""], [1.5], [1, 2]])
    assert [tensor.dtype for tensor in tensors] == [tf.int16, tf.string, tf.bfloat16, tf.float32]
    assert (parts["variable"].name, parts["variable"].trainable) == ("v:0", False)
    same(parts["variable"].assign_add([1.0, 1.0]), [2, 3])
    assert parts["dtypes"] == [tf.float32, tf.string, tf.qint8]
    assert parts["shapes"][0].as_list() == [None, 2] and parts["shapes"][1].rank is None
    assert parts["spec"] == tf.TensorSpec([None], tf.int32, "n") and parts["spec"].name == "n"
    assert parts["sparse_spec"] == tf.SparseTensorSpec([3]) and parts["ragged_spec"] == tf.RaggedTensorSpec([None] * 2)
    same([tf.sparse.to_dense(parts["sparse"]), parts["slices"].indices], [[0, 5, 0], [2]])
    assert parts["ragged"].to_list() == [[1], [2, 3]]
    assert isinstance(parts["error"], tf.errors.InvalidArgumentError) and "Mul" in parts["error"].message
    assert isinstance(parts["absent"], tf.errors.NotFoundError) and "ram://absent" in str(parts["absent"])


def test_pickled_functions_and_initializers_of_tensorflow():
    module = unpickled("callables")["module"]
    assert module.functions == [tf.nn.relu, tf.matmul, tf.cond, tf.saved_model.save, tf.train.load_variable]
    same(module.initializer([2]), [3, 3])


def test_every_name_that_a_pickle_could_hold_is_found():
    lines = [line.split() for line in (HERE / "pickles" / "names.txt").read_text().splitlines()]
    code = "import pickle, sys; assert all(map(callable, map(pickle.loads, pickle.load(sys.stdin.buffer))))"
    names = [f"c{module}\n{name}\n.".encode() for module, *listed in lines for name in listed]
    child = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(names), capture_output=True)
    assert len(names) > 800 and child.returncode == 0, child.stderr.decode()
