"""Why outputs differ from TensorFlow's, and at which node that starts."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.base.walking import post_order
from tensorlet.cli.verifying.differences import Tolerance, compare, worst
from tensorlet.cli.verifying.reference import TensorFlow
from tensorlet.cli.verifying.replay import Departure, Replay, is_unseeded
from tensorlet.graph.form import Node, Output
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.requests import Computation, inlined, nodes_within

_JUMP = 30
"""Rounding creeps past a default tolerance. A difference of this many is taken for a fault."""
Fresh = Callable[[], Computation]
"""Loads the model anew, as a call may change its variables."""


@dataclass
class Diagnosis:
    cause: str | None
    """`kernel`, `compiled`, `rounding`, `conversion` or `unknown`; None if only random outputs differ."""
    departure: Departure | None = None
    random: dict[int, list[str]] = field(default_factory=dict)
    """For each output that unseeded random nodes feed, those nodes."""
    unchecked: Sequence[str] = ()


def run(computation: Computation, values: Sequence[np.ndarray]) -> list[np.ndarray]:
    function = computation.function
    bound = dict(zip(function.inputs[len(values) :], computation.bound))
    fed = replace(function, inputs=function.inputs[: len(values)])
    return Plan(fed, computation.environment, bound, compiles_first=True).run(values)


@contextmanager
def _on_numpy() -> Iterator[None]:
    before, settings.compile = settings.compile, False
    try:
        yield
    finally:
        settings.compile = before


def _sources(node: Node) -> list[Node]:
    return [source.node for source in node.inputs]


def _random_outputs(computation: Computation, ran: set[str]) -> dict[int, list[str]]:
    function, found = inlined(computation.function), {}
    for index, output in enumerate(function.outputs):
        above = post_order([output.node], lambda node: [*_sources(node), *node.control])
        nodes = [inner for node in above for inner in (node, *nodes_within(node, function.graph.library))]
        drawn = [node for node in nodes if is_unseeded(node) and any(name in node.name for name in ran)]
        if drawn:
            found[index] = [f"{node.name} ({node.op})" for node in drawn]
    return found


def _first_compiled(fresh: Fresh, values: Sequence[np.ndarray], outputs: Sequence[int]) -> Departure | None:
    """Bisects for a node whose compiled result departs from NumPy's, and then follows any inputs that do too.

    One node is fetched at a time, so that what comes before it is fused as usual.
    """
    whole = inlined(fresh().function)

    def fetch(tensors: Sequence[Output]) -> list[np.ndarray]:
        computation = fresh()
        function = inlined(computation.function)
        function.outputs, function.targets = [function.graph.output(tensor.name) for tensor in tensors], []
        return run(replace(computation, function=function), values)

    tried: dict[Node, Departure | None] = {}

    def departure(node: Node) -> Departure | None:
        if node not in tried:
            ends, given = ([t for t in some if t.dtype.is_numpy_compatible] for some in (node.outputs, node.inputs))
            try:
                with _on_numpy():
                    plain = fetch([*ends, *given])
                difference = worst(fetch(ends), plain, [end.dtype for end in ends], Tolerance())
                found = Departure(node.name, node, plain[len(ends) :], difference, "NumPy")
                tried[node] = found if difference.departs else None
            except errors.InvalidArgumentError:  # it is in a version 1 loop, or in a branch that is not taken
                tried[node] = None
        return tried[node]

    found, suspect = None, next(filter(departure, (whole.outputs[index].node for index in outputs)), None)
    while suspect is not None:
        order = [node for node in post_order([suspect], _sources) if node.inputs and node.op != "ReadVariableOp"]
        first = bisect_left(order, True, hi=max(len(order) - 1, 0), key=lambda node: departure(node) is not None)
        found = departure(order[first] if order else suspect)
        before = _sources(order[first]) if order else []
        suspect = next((node for node in before if node.inputs and departure(node)), None)
    return found


def diagnose(
    fresh: Fresh, values: Sequence[np.ndarray], got: Sequence[np.ndarray], want: Sequence[np.ndarray],
    tensorflow: TensorFlow, tolerance: Tolerance,
) -> Diagnosis:  # fmt: skip
    computation, replay = fresh(), Replay(tensorflow, tolerance)
    with _on_numpy():
        plain = replay.run(computation, values)
    random, types = _random_outputs(computation, replay.unseeded), [o.dtype for o in computation.function.outputs]
    if replay.kernel is not None:
        return Diagnosis("kernel", replay.kernel, random)

    def excess(a: Sequence[np.ndarray], b: Sequence[np.ndarray], index: int, allowed: Tolerance) -> float:
        return compare(a[index], b[index], types[index], allowed).excess

    wrong = [index for index in range(len(got)) if index not in random and excess(got, want, index, tolerance) > 1]
    if not wrong:
        return Diagnosis(None, None, random)
    if compiled := [index for index in wrong if settings.compile and excess(got, plain, index, Tolerance()) > 1]:
        departure = _first_compiled(fresh, values, compiled)
        creeps = departure is not None and departure.difference.excess < _JUMP
        return Diagnosis("rounding" if creeps else "compiled", departure, random)
    if replay.drift is not None or all(excess(got, want, index, Tolerance()) < _JUMP for index in wrong):
        return Diagnosis("rounding", replay.drift, random)
    return Diagnosis("unknown", None, random, sorted(replay.unchecked))
