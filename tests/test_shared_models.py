"""Every model in ../shared gives the answers that TensorFlow recorded for it, through the public API."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf

SHARED = Path(__file__).parents[2] / "shared"


def cases(*kinds):
    return sorted(path.parent for kind in kinds for path in SHARED.glob(f"{kind}/*/case.json"))


CASES = cases("models", "traps")
"""Other tests use these too."""
ALL_CASES = [*CASES, *cases("refused", "slow")]


def recorded(arrays, key):
    if key in arrays:
        return arrays[key]
    data, lengths = arrays[f"{key}.bytes"].tobytes(), arrays[f"{key}.lengths"]
    strings = np.empty(lengths.size, object)
    strings[:] = [data[end - length : end] for end, length in zip(np.cumsum(lengths), lengths.flat)]
    return strings.reshape(lengths.shape)


def runner(folder, case):
    """Loads a case, and returns a function from a call and its inputs to the outputs that the call names."""
    if case["kind"] == "checkpoint":
        return lambda call, _: [tf.train.load_variable(folder / case["prefix"], name) for name in call["outputs"]]
    if case["kind"] == "graph_def":
        graph = tf.load(next(folder.glob("model.pb*")))
        return lambda call, inputs: graph.run(call["outputs"], inputs)
    return signature_runner(tf.saved_model.load(folder / "model", case["tags"]))


def signature_runner(model):
    def run(call, inputs):
        outputs = model.signatures[call["signature"]](**inputs)
        return [outputs[name].numpy() for name in call["outputs"]]

    return run


@pytest.fixture(params=[False, True], ids=["numpy", "compiled"])
def compiler(request):
    before = tf.config.get_compiler_enabled()
    tf.config.set_compiler_enabled(request.param)
    yield
    tf.config.set_compiler_enabled(before)


def test_the_models_are_there():
    if not CASES and not os.environ.get("CI"):
        pytest.skip(f"{SHARED} is absent")
    assert {folder.parent.name for folder in ALL_CASES} == {"models", "traps", "refused", "slow"}


@pytest.mark.parametrize("folder", ALL_CASES, ids=lambda folder: folder.name)
def test_recorded_answers(folder, compiler):
    case = json.loads((folder / "case.json").read_text())
    check_answers(folder, case, runner(folder, case))


def check_answers(folder, case, run):
    with np.load(folder / "io.npz") as file:
        arrays = dict(file)
    for number, call in enumerate(case["calls"]):
        inputs = {name: recorded(arrays, f"{number}.in.{index}") for index, name in enumerate(call["inputs"])}
        for index, (name, got) in enumerate(zip(call["outputs"], run(call, inputs), strict=True)):
            got = np.asarray(got, object if isinstance(got, bytes) else None)
            want, where = recorded(arrays, f"{number}.out.{index}"), f"{name} in call {number}"
            assert (got.dtype, got.shape) == (want.dtype, want.shape), where
            if want.dtype.kind in "fc":
                np.testing.assert_allclose(got, want, call["rtol"], call["atol"], err_msg=where)
            else:
                np.testing.assert_array_equal(got, want, err_msg=where)
