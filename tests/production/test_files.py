"""What happens to a model's files after loading does not reach the model."""

import ctypes
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tests.absences import needs_linux
from tests.production.support import check, run, save_model

DATA = "variables/variables.data-00000-of-00001"


def after_a_change(path, other, change):
    model, reader = tf.saved_model.load(path), tf.train.load_checkpoint(path)
    (key,) = (name for name in reader.get_variable_to_shape_map() if "weights" in name)
    weights = reader.get_tensor(key)
    if change == "deleted":
        shutil.rmtree(path)
        np.testing.assert_array_equal(reader.get_tensor(key), weights)
    else:
        Path(path, DATA).write_bytes(Path(other, DATA).read_bytes() if change == "copied over" else b"")
        with pytest.raises(tf.errors.DataLossError):
            reader.get_tensor(key)
    check(model)
    np.testing.assert_array_equal(model.weights.numpy(), weights)


@pytest.mark.parametrize("change", ["copied over", "emptied", "deleted"])
def test_weights_do_not_depend_on_their_files(model_path, tmp_path, change):
    run(after_a_change, shutil.copytree(model_path, tmp_path / "live"), save_model(tmp_path / "new", 1), change)


def is_mapped(path):
    ctypes.CDLL(None).mlockall(2)  # where that is allowed, later mappings are locked and cannot be handed back
    check(model := tf.saved_model.load(path))
    return model is not None and os.path.join(path, DATA) in Path("/proc/self/maps").read_text()


@needs_linux
@pytest.mark.parametrize("asked", [0, 1])
def test_weights_are_mapped_only_on_request(model_path, asked):
    assert run(is_mapped, model_path, TENSORLET_MAP_WEIGHTS=asked) == asked
