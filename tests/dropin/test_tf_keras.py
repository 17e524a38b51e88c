"""The real tf-keras on the stand-in, against the same on TensorFlow."""

import os
import pickle
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
import tensorflow
from tensorflow.python.util.tf_export import get_canonical_name_for_symbol

import tensorlet
from tensorlet.dropin import _op_names
from tests.objects.support import assert_same

PROGRAM = Path(__file__).with_name("tf_keras_checks.py")
CHECKS = (
    "operators functions composite_inputs convolutions recurrent eager_optimizers mixed_precision files "
    "version1_layers graph_mode"
)
APART = ("divide", "math.divide", "no_op", "space_to_batch_nd")
"""These take no tensor, or in Tensorlet are second names of another function."""


def run(*arguments):
    command, variables = [sys.executable, *map(str, arguments)], os.environ | {"TF_USE_LEGACY_KERAS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=variables, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tf_keras")
    run(PROGRAM, folder, "wanted")
    run("-m", "tensorlet.dropin", PROGRAM, folder, "got", "wanted")
    return [pickle.loads((folder / name).read_bytes()) for name in ("got", "wanted")]


@pytest.mark.parametrize("check", CHECKS.split())
def test_gives_what_it_gives_on_tensorflow(outcomes, check):
    got, wanted = (outcome[check] for outcome in outcomes)
    assert isinstance(wanted, list), wanted
    assert isinstance(got, list), got
    assert_same(got, wanted)


@pytest.mark.parametrize("module", ["", "bitwise", "dtypes", "image", "linalg", "math", "nn", "signal", "strings"])
def test_layers_are_saved_under_the_names_that_tensorflow_gives(module):
    names = _op_names.find(module).__all__ if module else tensorlet.__all__
    got, wanted = {}, {}
    for path in (f"{module}.{name}".lstrip(".") for name in names):
        theirs = reduce(lambda found, name: getattr(found, name, None), path.split("."), tensorflow)
        if hasattr(theirs, "_tf_fallback_dispatchers") and path not in APART:
            ours = _op_names.find(path)
            assert _op_names.works_on_tensors(ours), path
            got[path], wanted[path] = _op_names.canonical(ours, path), get_canonical_name_for_symbol(theirs)
    assert got and got == wanted


def test_functions_are_wrapped_only_for_a_dispatcher():
    program = """
import pickle, tensorflow as tf, tensorlet
assert tf.add is tensorlet.add
from tensorflow.python.util.tf_export import get_symbol_from_name

class Mine(tf.__internal__.dispatch.GlobalOpDispatcher):
    def handle(self, op, args, kwargs):
        return op if any(x is self for x in args) else self.NOT_SUPPORTED

(mine := Mine()).register()
assert tf.add(1, mine) is tf.math.add is get_symbol_from_name("math.add") is pickle.loads(pickle.dumps(tf.add))
assert tf.add(1, 2) == 3 and tf.constant(1) * mine is tf.multiply
assert not any(map(get_symbol_from_name, ["load", "load_library", "io.gfile.remove", "math.add.__globals__"]))
"""
    run("-m", "tensorlet.dropin", "-c", program)
