"""The architecture page shows real dumps and names what a call passes through."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")


def test_the_dumps_of_values_are_real(tmp_path):
    """The later ones depend on the processor."""
    subprocess.run(
        [sys.executable, "-c", re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1]], cwd=tmp_path, check=True
    )
    command = [sys.executable, "-m", "tensorlet", "run", "layer", "--input", "x=x.npy"]
    for name in ("trace", "fuse"):
        env = os.environ | {"TENSORLET_DUMP": name}
        printed = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True).stderr
        assert printed.startswith(f"== {name}\n%0 = input") and f"```text\n{printed}```" in PAGE


def classes_called(call):
    """In a call whose code is compiled already."""
    found = set()

    def watch(frame, event, _):
        owner, _, method = frame.f_code.co_qualname.partition(".")
        if event == "call" and frame.f_globals["__name__"].startswith("tensorlet.") and method.isidentifier():
            found.add(owner)

    call()
    sys.setprofile(watch)
    try:
        call()
    finally:
        sys.setprofile(None)
    return found


def model(total, x):
    total.assign_add(tf.reduce_sum(x * 2))
    return tf.cast(tf.strings.length(tf.io.serialize_tensor(x + 1)), tf.float32) * total


@pytest.mark.parametrize("way", ["signature", "function", "session"])
def test_it_names_every_class_that_a_call_passes_through(way, tmp_path):
    x, module = np.ones(3, np.float32), tf.Module()
    module.total = tf.Variable(0.0)
    function = tf.function(lambda x: model(module.total, x), input_signature=[tf.TensorSpec([3])])
    if way == "signature":
        tf.saved_model.save(module, str(tmp_path), function)
        signature = tf.saved_model.load(str(tmp_path)).signatures["serving_default"]
        found = classes_called(lambda: signature(x=x))
    elif way == "function":
        found = classes_called(lambda: function(x))
    else:
        with tf.Graph().as_default():
            fed, total = tf.compat.v1.placeholder(tf.float32, [3]), tf.Variable(0.0)
            result, session = model(total, fed), tf.compat.v1.Session()
            session.run(total.initializer)
        with session:
            found = classes_called(lambda: session.run(result, {fed: x}))
    assert {"Plan", "Procedure", "Stage", "Region", "Executable", "Instruction"} <= found
    assert " ".join(sorted(name for name in found if f"`{name}`" not in PAGE)) == ""
