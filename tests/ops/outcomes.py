"""Runs a case in Tensorlet and compares its outcome. It needs no TensorFlow, so it serves recorded answers too."""

from dataclasses import dataclass
from unittest import mock

import numpy as np

import tensorlet.ops  # noqa: F401
from tensorlet.base import errors, settings
from tensorlet.core import kernels, registry
from tensorlet.core.context import Context, Environment
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.tensors import to_array
from tensorlet.filesystem.access import FileAccess
from tensorlet.formats import messages
from tensorlet.graph.form import Function
from tensorlet.graph.importing import import_graph
from tensorlet.runtime.plan.plans import Plan

TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 1e-5,
    "complex64": 2e-5,
    "float64": 1e-11,
    "complex128": 1e-11,
}


@dataclass
class Call:
    """A case in the form that a node has."""

    op: str
    inputs: list
    dtypes: list
    attrs: dict

    @property
    def empty(self):
        return not all(x.size for x in (*self.inputs, *run_kernel(self)))

    def __str__(self):
        with np.printoptions(threshold=24):
            return f"{self.op}{self.attrs} on {self.inputs}"


@dataclass
class Scenario:
    serialized: bytes
    steps: list
    """For each: the names of the tensors to fetch and of the nodes to run, and the feeds by name."""

    def graph(self):
        return import_graph(messages.GraphDef.FromString(self.serialized))


def assert_same(got, want, case, what):
    if isinstance(want, Exception):
        assert type(got).__name__ == type(want).__name__, f"{what}: got {got!r}, TensorFlow says {want.message}"
        return
    if isinstance(got, Exception):
        raise AssertionError(f"{what} failed") from got
    assert [g.dtype for g in got] == [w.dtype for w in want], what
    if case.compare:
        case.compare(got, want)
        return
    for index, (g, w) in enumerate(zip(got, want)):
        where = f"output {index} of {what}"
        assert g.shape == w.shape, where
        if w.dtype.name in TOLERANCES:
            default = TOLERANCES[w.dtype.name]
            wide = np.complex128 if w.dtype.kind == "c" else np.float64
            tolerance = case.tolerance or {"rtol": default, "atol": default}
            with np.errstate(invalid="ignore"):  # widening a signalling NaN
                np.testing.assert_allclose(g.astype(wide), w.astype(wide), err_msg=where, **tolerance)
        else:
            np.testing.assert_array_equal(g, w, err_msg=where)


def environment(gpu=None):
    return Environment(files=FileAccess(unrestricted=True), gpu=gpu)


def run_kernel(call):
    first = Context(environment(), "", None) if registry.find(call.op).host else NUMPY
    for array in call.inputs:
        array.flags.writeable = False
    try:
        with np.errstate(all="ignore"):
            return kernels.bind(call.op, call.attrs)(first, call.inputs)
    except errors.OpError as error:
        return error


def check_steps(op, scenario, case, wanted, compiled, jit, gpu=None):
    graph, state, plans = scenario.graph(), environment(gpu), {}
    for index, ((fetches, nodes, feeds), want) in enumerate(zip(scenario.steps, wanted, strict=True)):
        key = tuple(map(graph.output, feeds)), tuple(map(graph.output, fetches)), tuple(map(graph.node, nodes))
        plan = plans.setdefault(key, Plan(Function("step", graph, *map(list, key)), state))
        with mock.patch.multiple(settings, compile=compiled, jit=jit):
            try:
                got = plan.run([to_array(value, source.dtype) for value, source in zip(feeds.values(), key[0])])
            except errors.OpError as error:
                got = error
        assert_same(got, want, case, f"step {index} of a scenario for {op}, {compiled=}, {jit=}")
