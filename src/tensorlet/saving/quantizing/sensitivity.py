"""Estimates how far rounding each layer's input moves a model's outputs, for all layers in one backward pass.

A layer's own error says little of that: a batch norm may magnify it, and a pool may average it away. So each rounding
error is multiplied by the gradient of a random sum of the outputs. The square of that has the wanted mean.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.autodiff.reverse import backpropagate
from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.context import Environment
from tensorlet.core.raw import ops
from tensorlet.graph.facts import NOTHING
from tensorlet.graph.form import Function, Output, new_node
from tensorlet.graph.pruning import copy_of
from tensorlet.objects.tracing.views import TraceView, steps_to, view_of
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.quantizing.scaling import Scaling

_MOST_BATCHES = 4


def _random_weights(y: Any, seed: int) -> Any:
    """They are in units of the output's spread, as errors are."""
    flat = ops.Reshape(y, [-1])
    spread = ops.Sqrt(ops.Sum(ops.Square(flat - ops.Mean(flat, 0)), 0))
    return ops.StatelessRandomNormal(ops.Shape(y), [seed, 0], dtype=dtypes.float32) / spread


def _with_gradients(function: Function, names: Sequence[str]) -> tuple[list[str], Function]:
    """The nodes that have a gradient, and a function that gives the first input of each and then its gradient."""
    copy = copy_of(function, function.graph.nodes.values(), {})
    copy.outputs = [y for y in copy.outputs if y.dtype is dtypes.float32]
    count = len(copy.outputs)
    for node in map(copy.graph.nodes.__getitem__, names):  # Other users of the input do not see its rounding.
        node.inputs[0] = Output(new_node(f"{node.name}/own", "Identity", node.inputs[:1]), 0)
        copy.outputs.append(node.inputs[0])
    view = view_of(copy, lambda: [NOTHING] * len(copy.inputs))
    results, inputs = view.outputs[:count], view.outputs[count:]
    with view.graph.tracing():
        seeds = [_random_weights(y, seed) for seed, y in enumerate(results)]
        gradients = backpropagate(steps_to(results), results, seeds, inputs)
        found = {name: (x, ops.Identity(g)) for name, x, g in zip(names, inputs, gradients) if g is not None}
    return [*found], TraceView(view.graph, view.inputs, [x for pair in found.values() for x in pair]).function


def _squared_error(x: np.ndarray, gradient: np.ndarray, way: Scaling) -> float:
    """The errors within one example may add up, as over a plain part of a picture. Those of two are independent."""
    channels = len(way.steps)
    shape = math.gcd(len(x), x.size // channels), -1, channels
    examples = zip(x.reshape(shape), gradient.reshape(shape)) if x.size else ()
    return sum(np.square(np.vdot(way.kept(rows) - rows, slopes), dtype=np.float64) for rows, slopes in examples)


def squared_errors(
    function: Function, ways: Mapping[str, Scaling], batches: Sequence[Sequence[np.ndarray]], environment: Environment
) -> dict[str, float]:
    """By the layers' names. Those are left out whose gradient is not defined, or not finite."""
    batches = batches[:_MOST_BATCHES]
    try:
        names, both = _with_gradients(function, [*ways])
        plan, totals = Plan(both, environment), np.zeros(len(names))
        for batch in batches if names else ():
            results = plan.run(batch)
            totals += [*map(_squared_error, results[::2], results[1::2], map(ways.__getitem__, names))]
            del results  # They are large, and the next batch needs as much.
    except (LookupError, NotImplementedError, errors.UnimplementedError, errors.InvalidArgumentError):
        return {}
    return {name: total / len(batches) for name, total in zip(names, totals) if 0 < total < np.inf}
