"""What Keras 3 and tf-keras save on the stand-in and on TensorFlow is the same, and each loads what the other saves."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.saving.libraries import keras_2, keras_3
from tests.saving.libraries.cases import run

every_case = pytest.mark.parametrize(
    "outcomes, name",
    [
        pytest.param(program, case.__name__, id=f"{program.__name__[-7:]}-{case.__name__}")
        for program in (keras_3, keras_2)
        for case in program.CASES
    ],
    indirect=["outcomes"],
    scope="module",
)


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    program, theirs, ours = request.param, tmp_path_factory.mktemp("theirs"), tmp_path_factory.mktemp("ours")
    found = {"they write": run(program.CASES, "write", theirs)}
    command = [sys.executable, "-m", "tensorlet.dropin", "-m", program.__name__, f"read:{theirs}", f"write:{ours}"]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return found | {
        "we write": pickle.loads((ours / "write-tensorlet.pickle").read_bytes()),
        "we read theirs": pickle.loads((theirs / "read-tensorlet.pickle").read_bytes()),
        "they read theirs": run(program.CASES, "read", theirs),
        "they read ours": run(program.CASES, "read", ours),
    }


def assert_same(outcomes, name, actual, expected):
    actual, expected = outcomes[actual][name], outcomes[expected][name]
    for outcome in expected, actual:
        assert not isinstance(outcome, str), outcome
    assert actual.keys() == expected.keys()
    for key in expected:
        for ours, theirs in zip(actual[key], expected[key], strict=True):
            if isinstance(theirs, np.ndarray):
                np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, err_msg=key)
            else:
                assert ours == theirs, key


@every_case
def test_we_load_what_tensorflow_saves(outcomes, name):
    assert_same(outcomes, name, "we read theirs", "they read theirs")


@every_case
def test_tensorflow_loads_what_we_save_under_its_keys(outcomes, name):
    assert_same(outcomes, name, "we write", "they write")
    assert_same(outcomes, name, "they read ours", "they read theirs")
