"""Decides from calibration data how each layer takes its input, and measures what that costs the outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler import machine
from tensorlet.core.context import Environment
from tensorlet.graph.form import Function
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.quantizing.layers import Layer, Scaling, fitted_scale, loss_by_rows, wide_scale

GOOD_LOSS, MOST_LOSS = 0.015, 0.05
"""Of one layer's input: up to the first a fixed scale will do, and past the second bytes are not tried."""
MOST_ERROR = 0.05
"""Of an output, beyond what the weights alone cost."""
_SAMPLED_NUMBERS = 1 << 18

Batches = Sequence[Sequence[np.ndarray]]
Choices = Mapping[str, Scaling]
"""For the layers that multiply in integers, by name."""


@dataclass
class Seen:
    """The range of a layer's input, and a sample of its rows."""

    low: float = math.inf
    high: float = -math.inf
    rows: list[np.ndarray] = field(default_factory=list)


class Candidate(NamedTuple):
    loss: float
    name: str
    narrow: Scaling
    wide: Scaling


def watch(function: Function, layers: Sequence[Layer], batches: Batches, environment: Environment) -> dict[Layer, Seen]:
    plan = Plan(replace(function, outputs=[layer.node.inputs[0] for layer in layers]), environment)
    seen, rng = {layer: Seen() for layer in layers}, np.random.default_rng(0)
    for batch in batches if layers else ():
        for (layer, found), x in zip(seen.items(), plan.run(batch)):
            if not np.isfinite(x).all():
                message = f"On the calibration data, the input of node {layer.node.name!r} has NaN or infinity"
                raise errors.InvalidArgumentError(None, None, message)
            rows = x.reshape(-1, math.prod(x.shape[-layer.summed :]))
            if layer.is_convolution and rows.shape[1] != layer.weights.array.shape[-2]:
                continue  # TensorFlow has no integer convolution in groups
            found.low, found.high = float(x.min(initial=found.low)), float(x.max(initial=found.high))
            found.rows.append(rows[rng.permutation(len(rows))[: _SAMPLED_NUMBERS // len(batches) // rows.shape[1] + 2]])
    return {layer: found for layer, found in seen.items() if found.low <= found.high}


def candidates(seen: Mapping[Layer, Seen]) -> list[Candidate]:
    """The ways for each layer that would gain, with the least loss in bytes first."""
    here = machine.current()
    return sorted((_best(layer, found) for layer, found in seen.items() if layer.gains(here)), key=lambda x: x.loss)


def _best(layer: Layer, seen: Seen) -> Candidate:
    scale, loss = fitted_scale(rows := np.concatenate(seen.rows), seen.low, seen.high)
    if loss > GOOD_LOSS and not layer.is_convolution and (other := loss_by_rows(rows)) < loss:
        scale, loss = Scaling(), other
    return Candidate(loss, layer.node.name, scale, wide_scale(layer, seen.low, seen.high))


def joined(results: Batches) -> list[np.ndarray]:
    """Each output of all the calls, as one vector."""
    return [np.concatenate([np.ravel(x) for x in parts]) for parts in zip(*results)]


def error_of(got: np.ndarray, wanted: np.ndarray) -> float:
    """For floats, the size of the difference over the answer's spread. For other types, the share that differs."""
    if got.shape != wanted.shape:
        return math.inf
    if wanted.dtype.kind != "f":
        return float(np.mean(got != wanted)) if wanted.size else 0.0
    counted = np.isfinite(wanted)
    got, wanted = got[counted].astype(np.float64), wanted[counted].astype(np.float64)
    spread = np.linalg.norm(wanted - wanted.mean()) if wanted.size else 0  # logits may all share an offset
    error = float(np.linalg.norm(got - wanted) / (spread or np.linalg.norm(wanted) or 1))
    return math.inf if math.isnan(error) else error


def within_bounds(found: Sequence[Candidate], error: Callable[[Choices], float]) -> Choices:
    """Gives up bytes for the layers that lose most, a third at a time, until the outputs are near enough.

    Those take 16 bits, if the processor multiplies such numbers quickly.
    """
    narrow, bound = [each for each in found if each.loss <= MOST_LOSS], None
    wide = {each.name: each.wide for each in found} if machine.current().is_x86 else {}
    for count in dict.fromkeys(len(narrow) * thirds // 3 for thirds in (3, 2, 1, 0)) if found else ():
        choices = wide | {each.name: each.narrow for each in narrow[:count]}
        if (cost := error(choices)) <= MOST_ERROR:
            return choices
        if cost <= (bound := math.hypot(error({}), MOST_ERROR) if bound is None else bound):
            return choices
    return {}
