"""Gathers the seeds, from the ops' records and the small models in ../shared. Only this module needs TensorFlow."""

import importlib
import json
import pickle
import random
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tensorlet.core.signatures import signature
from tensorlet.formats.records import RecordWriter
from tests.formats.test_chunked import chunked_model
from tests.fuzz import add_ons
from tests.fuzz.seeds import Seed, add_constant, add_node, may_be_fed, new_graph
from tests.ops.harness import as_call, plain
from tests.ops.records import RECORDS
from tests.test_shared_models import CASES, recorded

CASES_PER_OP = 4
LARGEST_INPUT, LARGEST_MODEL = 20_000, 100_000
OUTSIDE = ("test_modules", "test_jit_compile", "test_collectives", "test_callbacks")
"""Records of ops that start other processes, wait for other devices or hold Python functions."""


def one_op(op, case):
    call, _ = as_call(op, case)
    graph, feeds, names = new_graph(), {}, [f"in{number}" for number in range(len(call.inputs))]
    for name, array, dtype in zip(names, call.inputs, call.dtypes):
        if may_be_fed(array):
            add_node(graph, name, "Placeholder", dtype=dtype)
            feeds[f"{name}:0"] = np.array(array)
        else:
            add_constant(graph, name, array, dtype)
    add_node(graph, "op", op, names, **call.attrs)
    fetches = [f"op:{port}" for port in range(len(signature(op).output_dtypes(call.attrs)))]
    return graph.SerializeToString(), [(fetches or ["op"], feeds)]


def scenario(op, case):
    with tf.Graph().as_default() as graph:
        steps = [step if isinstance(step, tuple) else (step, {}) for step in case.build()]
    calls = [
        (
            [fetch.name for fetch in tf.nest.flatten(fetches)],
            {t.name: plain(tf.constant(x, t.dtype)) for t, x in feeds.items() if may_be_fed(x)},
        )
        for fetches, feeds in steps[:8]
    ]
    return graph.as_graph_def().SerializeToString(), calls


def from_records(families=None):
    paths = sorted(Path(__file__).parents[1].glob("ops/*/test_*.py"))
    modules = [f"tests.ops.{path.parent.name}.{path.stem}" for path in paths if path.stem not in OUTSIDE]
    modules = [name for name in modules if families is None or name.rpartition(".test_")[2] in families]
    for module in modules:
        importlib.import_module(module)
    for op, record in sorted(RECORDS.items()):
        if record.generate.__module__ in modules:
            cases = [case for case in record.cases() if not (case.fails or case.check)]
            for case in random.Random(op).sample(cases, min(len(cases), CASES_PER_OP)):
                data, calls = (scenario if case.build else one_op)(op, case)
                sizes = [x.size for _, feeds in calls for x in feeds.values()]
                if len(data) < LARGEST_MODEL and sum(sizes) < LARGEST_INPUT:
                    yield Seed(op, "graph", {"model.pb": data}, calls)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def from_shared():
    for folder in CASES:
        case, files = json.loads((folder / "case.json").read_text()), {}
        if case["kind"] == "saved_model":
            files = files_in(folder / "model")
        elif (folder / "model.pb").exists():
            files = {"model.pb": (folder / "model.pb").read_bytes()}
        if not files or sum(map(len, files.values())) > LARGEST_MODEL or "saved_model.pbtxt" in files:
            continue
        with np.load(folder / "io.npz") as arrays:
            calls = [
                (
                    call.get("signature", call["outputs"]),
                    {name: recorded(arrays, f"{number}.in.{index}") for index, name in enumerate(call["inputs"])},
                )
                for number, call in enumerate(case["calls"][:2])
            ]
        if all(x.size < LARGEST_INPUT and may_be_fed(x) for _, feeds in calls for x in feeds.values()):
            yield Seed(folder.name, "graph" if "model.pb" in files else "saved_model", files, calls, case.get("tags"))


def data_files():
    """Checkpoints, whole, sliced and of the oldest format, and TFRecord files of `tf.Example`s."""
    tensors = [np.float32([[1, 2, 3], [4, 5, 6]]), np.array([b"a", b"", b"long" * 50], object), np.int64(7), [True]]
    names, slices = ["w", "words", "step", "flag"], ["4 3 0,2:-", "", "", ""]
    writers = [
        lambda path: tf.raw_ops.SaveV2(prefix=path, tensor_names=names, shape_and_slices=[""] * 4, tensors=tensors),
        lambda path: tf.raw_ops.SaveV2(prefix=path, tensor_names=names, shape_and_slices=slices, tensors=tensors),
        lambda path: tf.raw_ops.Save(filename=path, tensor_names=names, data=tensors),
    ]
    for number, write in enumerate(writers):
        with tempfile.TemporaryDirectory() as folder:
            write(f"{folder}/data")
            yield Seed(f"checkpoint {number}", "checkpoint", files_in(Path(folder)))
    example = tf.train.Example(features={"feature": {"x": {"float_list": {"value": [1, 2]}}}}).SerializeToString()
    for compression in ("", "GZIP", "ZLIB", "SNAPPY"):
        with tempfile.TemporaryDirectory() as folder:
            with RecordWriter(f"{folder}/data", compression) as writer:
                for record in (example, b"", example * 20):
                    writer.write(record)
            yield Seed(f"records {compression}", "records", files_in(Path(folder)), [(compression, {})])
    with tempfile.TemporaryDirectory() as folder:
        rows = tf.ragged.constant([[[1], [2, 3]], [[]]])
        tf.data.Dataset.from_tensor_slices((["a", "b"], rows, rows.to_sparse())).save(folder)
        yield Seed("saved dataset", "dataset", files_in(Path(folder)), [(None, {})])
    with tempfile.TemporaryDirectory() as folder:
        chunked_model(Path(folder), np.ones(50, np.float32), pack=False)
        yield Seed("chunked", "chunked", files_in(Path(folder)), [("serving_default", {"x": np.float32(3)})])


def write(path, families=None):
    """`families` names the modules of records to draw on, such as "lists"; by default, all."""
    Path(path).write_bytes(pickle.dumps([*from_records(families), *from_shared(), *add_ons.seeds(), *data_files()]))
