"""TensorFlow's answers were recorded by `tools/record_forests.py`."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from yggdrasil_decision_forests.model.abstract_model_pb2 import AbstractModel

import tensorlet as tf
from tensorlet.core.raw import ops
from tests.ops.harness import suite
from tests.ops.records import record, recorded


@cache
def forests():
    found = {}
    with np.load(Path(__file__).with_name("recorded.npz")) as arrays:
        for key in arrays:
            name, _, part = key.partition("/")
            found.setdefault(name, {})[part] = arrays[key]
    return found


def files_of(name):
    return {key[5:]: x.tobytes() for key, x in forests()[name].items() if key.startswith("file/")}


def inputs_of(name):
    return [forests()[name][f"input/{place}"] for place in range(6)]


def load(files, identifier=None):
    """Gives the handle, unless the forest is to have an identifier."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name if identifier else f"a_{name}").write_bytes(content)
        if identifier:
            return ops.SimpleMLLoadModelFromPath(folder, model_identifier=identifier)
        handle = ops.SimpleMLCreateModelResource()
        ops.SimpleMLLoadModelFromPathWithHandle(handle, folder, file_prefix="a_")
        return handle


def check_predictions(name, by_handle):
    want, inputs = forests()[name], inputs_of(name)
    width = {"dense_output_dim": len(want["labels"])}
    if by_handle:
        predictions, labels = ops.SimpleMLInferenceOpWithHandle(*inputs, load(files_of(name)), **width)
    else:
        load(files_of(name), name)
        predictions, labels = ops.SimpleMLInferenceOp(*inputs, model_identifier=name, **width)
    assert labels.numpy().tolist() == want["labels"].tolist(), name
    np.testing.assert_allclose(predictions.numpy(), want["predictions"], 1e-6, 1e-7, err_msg=name, strict=True)


def check_leaves(name):
    leaves = ops.SimpleMLInferenceLeafIndexOpWithHandle(*inputs_of(name), load(files_of(name)))
    np.testing.assert_array_equal(leaves.numpy(), forests()[name]["leaves"], name, strict=True)


@record("SimpleMLCreateModelResource", "SimpleMLLoadModelFromPathWithHandle", "SimpleMLInferenceOpWithHandle")
def _(g):
    return [recorded(partial(check_predictions, name, True)) for name in forests()]


@record("SimpleMLLoadModelFromPath", "SimpleMLInferenceOp")
def _(g):
    return [recorded(partial(check_predictions, name, False)) for name in forests()]


@record("SimpleMLInferenceLeafIndexOpWithHandle")
def _(g):
    return [recorded(partial(check_leaves, name)) for name in forests()]


def test_no_rows_and_wrong_rows():
    handle, inputs = load(files_of("two_classes")), inputs_of("two_classes")
    predict = partial(ops.SimpleMLInferenceOpWithHandle, dense_output_dim=2)
    none = [*(x[:0] for x in inputs[:4]), inputs[4][:1], inputs[5][:1]]
    assert predict(*none, handle)[0].shape == (0, 2)
    assert ops.SimpleMLInferenceLeafIndexOpWithHandle(*none, handle).shape == (0, 3)
    for place, wrong in [(0, inputs[0][:, :1]), (1, inputs[1][1:]), (4, inputs[4] + 1), (5, inputs[5][:-1])]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            predict(*inputs[:place], wrong, *inputs[place + 1 :], handle)
    with pytest.raises(tf.errors.InvalidArgumentError, match="dense_output_dim is 3"):
        predict(*inputs, handle, dense_output_dim=3)
    with pytest.raises(tf.errors.NotFoundError, match="has not been loaded"):
        predict(*inputs, ops.SimpleMLCreateModelResource())


@pytest.mark.parametrize("file", ["header.pb", "data_spec.pb", "random_forest_header.pb", "nodes-00000-of-00001"])
def test_a_damaged_file_is_named(file):
    for name in ("votes", "shares"):
        files = files_of(name)
        for content in (b"", files[file][: len(files[file]) // 2] + b"\xff"):
            with pytest.raises(tf.errors.DataLossError, match=f"a_{file}"):
                load(files | {file: content})


def test_the_column_of_treatments_must_exist():
    files = files_of("uplift")
    header = AbstractModel.FromString(files["header.pb"])
    header.uplift_treatment_col_idx = 65
    with pytest.raises(tf.errors.DataLossError, match="lacks a column that the header names"):
        load(files | {"header.pb": header.SerializeToString()})


test_op = suite(__name__)
