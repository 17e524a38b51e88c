"""Runs op cases through the compiler's back ends, as one-node plans."""

import random
from contextlib import nullcontext
from unittest import mock

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.compiler import machine
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.runtime.devices.context import current_context
from tensorlet.runtime.eager.prepared import EagerOp
from tensorlet.runtime.plan.plans import Plan
from tensorlet.runtime.plan.regions import FAULT
from tests.ops import harness
from tests.ops.harness import assert_same, environment

STABLEHLO = "stablehlo"
"""As an instruction set, stands for XLA."""
STABLEHLO_SAMPLE = 1


class Everywhere(set):
    """As a stage's varying positions, makes every extent and every pinned value a symbol."""

    def __contains__(self, position):
        return True


def run_compiled(call, isa, symbolic):
    """The outcome, and why the op stayed on NumPy if it did."""
    sources = [Output(Node(f"in{i}", "Placeholder", [], {}, (dtype,)), 0) for i, dtype in enumerate(call.dtypes)]
    node = Node("op", call.op, sources, call.attrs, signature(call.op).output_dtypes(call.attrs))
    state = environment(on_xla=isa == STABLEHLO)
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


def run_on_gpu(call):
    """The outcome of the op as an eager one."""
    try:
        outputs = current_context().execute(call.op, [*map(Tensor, call.inputs, call.dtypes)], call.attrs, "/GPU:0")
        return [np.asarray(output._value) for output in outputs]
    except errors.OpError as error:
        return error


def check_compiled(checked, sample):
    """Takes (call, case, TensorFlow's outcome) triples. With a sample size, each case gets one mode, else all."""
    rng = random.Random(len(checked))
    for (call, case, want), (isa, symbolic) in [*_llvm_runs(checked, sample), *_stablehlo_runs(checked, sample)]:
        is_hasty = rng.random() < 0.25  # as a small eager op is compiled
        with machine.in_haste.entered() if is_hasty else nullcontext():
            got, reasons = run_compiled(call, isa, symbolic)
        what = f"{call} compiled for {isa}{' with symbols' * symbolic}{' in haste' * is_hasty}"
        assert_same([np.asarray(x) for x in got] if isinstance(got, list) else got, want, case, what)
        assert case.fails or not any(reason.startswith(FAULT) for reason in reasons), f"{what}: {reasons}"
        if isa == STABLEHLO and harness.ON_GPU:
            assert_same(run_on_gpu(call), want, case, f"{call} run eagerly on the GPU")


def check_replayed(checked):
    """Each case as a repeated eager op that is not compiled yet."""
    for call, case, want in checked:
        with mock.patch.multiple("tensorlet.runtime.eager.prepared", _TRACING_COST=0, COMPILING_COST=10**15):
            try:
                got = list(EagerOp(call.op, call.attrs, call.dtypes, environment()).run(call.inputs))
            except errors.OpError as error:
                got = error
        assert_same(got, want, case, f"{call} replayed")


def _stablehlo_runs(checked, sample):
    """A sample starts with cases that give XLA something to compute: numbers, and no error."""

    def idle(entry):
        call, case, want = entry
        return case.fails or not any(x.size for x in want) or any(x.dtype == object for x in (*call.inputs, *want))

    if sample is not None:
        checked = sorted(random.Random(len(checked)).sample(checked, len(checked)), key=idle)[:STABLEHLO_SAMPLE]
    return [(entry, (STABLEHLO, False)) for entry in checked]


def _llvm_runs(checked, sample):
    modes = [(isa, symbolic) for symbolic in (False, True) for isa in machine.instruction_sets()]
    checked = [entry for entry in checked if all(x.dtype != np.complex128 for x in entry[0].inputs)]
    rng = random.Random(len(checked))
    if sample is None:
        return [(entry, mode) for entry in checked for mode in modes]
    rng.shuffle(modes)
    chosen = rng.sample(checked, min(sample, len(checked)))
    return [(entry, modes[number % len(modes)]) for number, entry in enumerate(chosen)]
