"""Runs kernels directly, for what TensorFlow's CPU kernels refuse: channels-first layouts above all."""

import numpy as np
import pytest

from tests.ops.harness import as_call, ask_tensorflow, assert_same, check_shape_rule, run_kernel
from tests.ops.records import RECORDS, case

PER_AXIS = ("strides", "dilations", "ksize", "input_sizes", "orig_input_shape")


def ours(op, **arguments):
    """Tensorlet's outputs, checked against the shape rule, or its error."""
    call, _ = as_call(op, case(**arguments))
    results = run_kernel(call)
    if not isinstance(results, Exception):
        check_shape_rule(call, results)
    return results


def answered_by(compute, applies):
    """A fixture for fused kernels that TensorFlow has only with oneDNN: `compute` runs the parts in TensorFlow."""

    def ask(op, arguments):
        return (
            [t.numpy() for t in compute(op, **arguments)] if applies(op, arguments) else ask_tensorflow(op, arguments)
        )

    @pytest.fixture(autouse=True)
    def fixture(monkeypatch):
        monkeypatch.setattr("tests.ops.harness.ask_tensorflow", ask)

    return fixture


def check_channels_first(op, images, transposed_output=True):
    """Each float32 case of the record, with `images` transposed, must give TensorFlow's channels-last answer."""
    checked = 0
    for given in RECORDS[op].cases():
        if given.fails or given.build or given.arguments[images[0]].dtype != np.float32:
            continue
        if "data_format" in given.arguments and given.arguments["data_format"].startswith("NC"):
            continue
        rank = given.arguments[images[0]].ndim
        order, arguments = [0, rank - 1, *range(1, rank - 1)], dict(given.arguments)
        for name, value in given.arguments.items():
            if name in images:
                arguments[name] = value.transpose(order)
            elif name in PER_AXIS and len(value) == rank:
                arguments[name] = np.asarray(value)[order].tolist()
            elif name == "explicit_paddings":
                arguments[name] = np.reshape(value, (rank, 2))[order].reshape(-1).tolist()
        want = ask_tensorflow(op, as_call(op, given)[1])
        if transposed_output:
            want[0] = want[0].transpose(order)
        assert_same(ours(op, **arguments | {"data_format": "NCHW" if rank == 4 else "NCDHW"}), want, given, op)
        checked += 1
    assert checked
