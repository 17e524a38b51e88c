"""Runs op cases through the compiler's back ends, as one-node plans."""

import random
from contextlib import nullcontext
from unittest import mock

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.compiler import machine
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.runtime.eager.prepared import EagerOp
from tensorlet.runtime.plan.plans import Plan
from tensorlet.runtime.plan.regions import FAULT
from tests.ops.outcomes import assert_same, environment

STABLEHLO = "stablehlo"
"""As an instruction set, stands for XLA."""
STABLEHLO_SAMPLE = 1


class Everywhere(set):
    """As a stage's varying positions, makes every extent and every pinned value a symbol."""

    def __contains__(self, position):
        return True


def run_compiled(call, isa, symbolic, gpu=None):
    """The outcome, and why the op stayed on NumPy if it did."""
    sources = [Output(Node(f"in{i}", "Placeholder", [], {}, (dtype,)), 0) for i, dtype in enumerate(call.dtypes)]
    node = Node("op", call.op, sources, call.attrs, signature(call.op).output_dtypes(call.attrs))
    state = environment(gpu)
    plan = Plan(Function("case", Graph(), sources, node.outputs, [node]), state)
    with mock.patch.multiple(settings, compile=True, jit=isa == STABLEHLO, isa="" if isa == STABLEHLO else isa):
        stage = None
        try:
            stage = plan._prepare().first_stage
            if stage and symbolic:
                stage.varying = Everywhere()
            outcome = plan.run([*map(state.gpu.bring, call.inputs)] if state.gpu else call.inputs)
        except errors.OpError as error:
            outcome = error
    return outcome, [reason for region in (stage.regions if stage else ()) for reason in region.declined.values()]


def check_run(call, case, want, isa, symbolic, gpu=None, is_hasty=False):
    with machine.in_haste.entered() if is_hasty else nullcontext():
        got, reasons = run_compiled(call, isa, symbolic, gpu)
    what = f"{call} compiled for {isa}{' with symbols' * symbolic}{' in haste' * is_hasty}"
    assert_same([np.asarray(x) for x in got] if isinstance(got, list) else got, want, case, what)
    assert case.fails or not any(reason.startswith(FAULT) for reason in reasons), f"{what}: {reasons}"


def check_compiled(checked, sample):
    """Takes (call, case, TensorFlow's outcome) triples. With a sample size, each case gets one mode, else all."""
    rng = random.Random(len(checked))
    on_xla = [(entry, (STABLEHLO, False)) for entry in worth_running(checked, sample and STABLEHLO_SAMPLE)]
    for entry, mode in [*_llvm_runs(checked, sample), *on_xla]:
        check_run(*entry, *mode, is_hasty=rng.random() < 0.25)  # as a small eager op is compiled


def check_replayed(checked):
    """Each case as a repeated eager op that is not compiled yet."""
    for call, case, want in checked:
        with mock.patch.multiple("tensorlet.runtime.eager.prepared", _TRACING_COST=0, COMPILING_COST=10**15):
            try:
                got = list(EagerOp(call.op, call.attrs, call.dtypes, environment()).run(call.inputs))
            except errors.OpError as error:
                got = error
        assert_same(got, want, case, f"{call} replayed")


def worth_running(checked, sample):
    """A sample starts with cases that give XLA something to compute: numbers, and no error."""

    def idle(entry):
        call, case, want = entry
        return case.fails or not any(x.size for x in want) or any(x.dtype == object for x in (*call.inputs, *want))

    if sample is None:
        return checked
    return sorted(random.Random(len(checked)).sample(checked, len(checked)), key=idle)[:sample]


def _llvm_runs(checked, sample):
    modes = [(isa, symbolic) for symbolic in (False, True) for isa in machine.instruction_sets()]
    checked = [entry for entry in checked if all(x.dtype != np.complex128 for x in entry[0].inputs)]
    rng = random.Random(len(checked))
    if sample is None:
        return [(entry, mode) for entry in checked for mode in modes]
    rng.shuffle(modes)
    chosen = rng.sample(checked, min(sample, len(checked)))
    return [(entry, modes[number % len(modes)]) for number, entry in enumerate(chosen)]
