"""Runs op cases in programs with routines: host ops in their traced forms, and any op on extents that are measured."""

import random
from unittest import mock

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.compiler.ir.routine_tracer import RoutineTracer
from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.routines import Result, sparse
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.runtime.plan.native import Native
from tensorlet.runtime.plan.plans import Plan
from tensorlet.runtime.plan.regions import Region
from tests.ops.harness import assert_same, environment

TRACED_SAMPLE = 4


def hidden(xp, extent):
    """The extent as one that the program measures."""
    return xp.one_int(sparse.nonzero(xp, np.ones(extent, bool), Result([extent], np.int64))[-1])


class Measuring(RoutineTracer):
    """Hides the extents of an op's first input, and the same extents of its others, unless they look like sizes."""

    def run(self, operation, name, inputs):
        def measured(x):
            if not isinstance(x, Traced | np.ndarray) or not x.ndim or not self.accepts(x.dtype):
                return x
            if x is not inputs[0] and x.ndim == 1 and x.dtype.kind in "iO" and x.shape != inputs[0].shape[:1]:
                return x
            shape = [
                hidden(self, n) if n in inputs[0].shape and (n != 1 or not at) else n for at, n in enumerate(x.shape)
            ]
            return self.slice(self.pad(x, [(0, 1)] * x.ndim), [0] * x.ndim, shape)

        return super().run(operation, name, [*map(measured, inputs)])


def run_with_routines(call, tracer, fed):
    """The outcome, and whether the program did the op. Only the first `fed` inputs are not constants."""
    sources = [Output(Node(f"in{i}", "Placeholder", [], {}, (dtype,)), 0) for i, dtype in enumerate(call.dtypes)]
    node = Node("op", call.op, sources, call.attrs, signature(call.op).output_dtypes(call.attrs))
    function, delivered, deliver = Function("case", Graph(), sources[:fed], node.outputs, [node]), [], Region.deliver

    def watched(region, slots, inputs, outputs):
        delivered.append(bool(region.instructions) and outputs is not None)
        deliver(region, slots, inputs, outputs)

    with (
        mock.patch.multiple(settings, compile=True, jit=False),
        mock.patch.object(Native, "tracer_for", lambda *_: tracer),
        mock.patch.object(Region, "deliver", watched),
    ):
        try:
            plan = Plan(function, environment(), dict(zip(sources[fed:], call.inputs[fed:])))
            return [np.asarray(x) for x in plan.run(call.inputs[:fed])], any(delivered)
        except errors.OpError as error:
            return error, False


def _check(entry, tracer, fed):
    call, case, want = entry
    got, is_native = run_with_routines(call, tracer, fed)
    assert_same(got, want, case, f"{call} traced by {tracer.__name__} with {fed} input(s) fed")
    return is_native


def check_traced_form(checked, everything):
    """Takes (call, case, TensorFlow's outcome) triples. A sample goes on until the program has done some of them."""
    done, rng = 0, random.Random(len(checked))
    for entry in rng.sample(checked, len(checked)):
        modes = [(tracer, fed) for tracer in (RoutineTracer, Measuring) for fed in {1, len(entry[0].inputs)}]
        done += sum(_check(entry, *mode) for mode in (modes if everything else [rng.choice(modes)]))
        if done >= TRACED_SAMPLE and not everything:
            return
    assert done or not checked or any(_check(entry, RoutineTracer, 1) for entry in checked), "no case is compiled"


def check_measured(checked, everything):
    checked = [entry for entry in checked if entry[0].inputs and entry[0].inputs[0].ndim]
    for entry in checked if everything else random.Random(len(checked)).sample(checked, min(1, len(checked))):
        _check(entry, Measuring, len(entry[0].inputs))
