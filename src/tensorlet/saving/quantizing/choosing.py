"""Decides from calibration data how each layer takes its input, and measures what that costs the outputs."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler import machine
from tensorlet.core.context import Environment
from tensorlet.graph.form import Function
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.quantizing import scaling
from tensorlet.saving.quantizing.layers import Layer
from tensorlet.saving.quantizing.rounding import scales_for
from tensorlet.saving.quantizing.scaling import Scaling, Seen
from tensorlet.saving.quantizing.weights import ByteStore, Weights

GOOD_LOSS, MOST_LOSS = 0.02, 0.06
"""Of one layer's result: up to the first a fixed scale will do, and past the second bytes are not tried."""
USUAL_ERROR = 0.05
"""What bytes for inputs may add to an output's error by default, unless the weights alone cost more."""
_SAMPLED_NUMBERS = 1 << 19
_SMALLEST_ROW = 1e-3
_ROUNDING = 24
"""A step squared over the error that is left of rounding weights. Plain rounding has 12."""

Batches = Sequence[Sequence[np.ndarray]]
Choices = Mapping[str, Scaling]
"""For the layers that multiply in integers, by name."""


class Candidate(NamedTuple):
    loss: float
    name: str
    narrow: Scaling
    wide: Scaling


def watch(function: Function, layers: Sequence[Layer], batches: Batches, environment: Environment) -> dict[Layer, Seen]:
    plan = Plan(replace(function, outputs=[layer.node.inputs[0] for layer in layers]), environment)
    seen: dict[Layer, Seen] = {}
    for batch in batches if layers else ():
        for layer, x in zip(layers, plan.run(batch)):
            if not np.isfinite(x).all():
                message = f"On the calibration data, the input of node {layer.node.name!r} has NaN or infinity"
                raise errors.InvalidArgumentError(None, None, message)
            # TensorFlow has no integer convolution in groups.
            if x.size and x.shape[-layer.summed :] == layer.row_shape:
                rows = x.reshape(-1, channels := math.prod(layer.row_shape))
                seen[layer] = seen.get(layer) or Seen(channels, x.shape)
                seen[layer].add(rows, _SAMPLED_NUMBERS // len(batches) // channels + 2)
    return seen


def candidates(seen: Mapping[Layer, Seen]) -> list[Candidate]:
    """The ways for each layer that would gain, in the layers' order."""
    here, takers, found = machine.current(), defaultdict(list), []
    for layer, its in seen.items():
        if layer.gains(its, here):
            takers[its.low.tobytes(), its.high.tobytes(), layer.is_convolution, layer.is_padded].append(layer)
    for layers in takers.values():
        its = seen[layers[0]]
        loss, narrow = _best(layers, its, here.sums_bytes_in_halves)
        wide = scaling.wide(its, layers[0].is_convolution, min(layer.widest for layer in layers))
        found += [Candidate(loss, x.node.name, narrow, wide) for x in layers]
    places = {layer.node.name: place for place, layer in enumerate(seen)}
    return sorted(found, key=lambda each: places[each.name])


def _best(layers: Sequence[Layer], seen: Seen, is_small: bool) -> tuple[float, Scaling]:
    """For layers that take the same input. Evening its channels out makes the weights' channels less even."""
    rows, first = seen.sample.astype(np.float64), layers[0]
    powers = np.stack([np.square(x.matrices, dtype=np.float64).sum((0, 2)) for x in layers], 1)
    # Each row counts alike, as a small one may be scaled up later. What all rows share says nothing.
    sizes = np.minimum(*(np.square(x) @ powers for x in (rows, rows - seen.mean * (seen.count > 1))))
    counts = 1 / np.maximum(sizes, sizes.mean(0) * _SMALLEST_ROW + 1e-300)

    def loss(way: Scaling) -> tuple[float, Scaling]:
        """Errors are taken to be independent, and so are the channels."""
        steps = way.steps / way.steps.max()
        lost = np.square(way.kept(seen.sample) - rows) @ powers
        lost += np.outer(np.square((rows - way.centre) / steps).sum(1), [spoilt(x, steps.tobytes()) for x in layers])
        return math.sqrt(np.mean(lost * counts)), way

    @cache
    def spoilt(layer: Layer, steps: bytes) -> float:
        scales = scales_for(layer.matrices * np.frombuffer(steps, np.float32)[:, None], is_small)
        return len(layer.matrices) * np.square(scales[layer.matrices.any((0, 1))], dtype=np.float64).sum() / _ROUNDING

    evenings = (0, 0.5, 0.75) if all(len(layer.weights.consumers) == 1 for layer in layers) else (0,)
    # A detector that the calibration data hardly stirs may answer strongly to other data, and must not be cut off then.
    has_detectors = first.is_convolution or seen.low.min() >= 0
    fits = [(0, 1)] if has_detectors else [(evening, kept) for evening in evenings for kept in (1, 0.75)]
    ways = [scaling.for_padding(seen)] if first.is_padded else [scaling.fixed(seen, *fit) for fit in fits]
    best = min(map(loss, ways), key=itemgetter(0))
    if best[0] > GOOD_LOSS and not first.is_convolution:
        ways = [scaling.by_rows(seen, evening, seen.mean * share) for evening in evenings for share in (0, 1)]
        best = min([best, *map(loss, ways)], key=itemgetter(0))
    return best


def stores(seen: Mapping[Layer, Seen]) -> Callable[[Choices], ByteStore]:
    """Gives the weights, rounded to suit some choices. Those that are in several layers suit the first in integers."""
    rounded = cache(lambda layer, way: layer.stored(seen[layer], way, machine.current()))

    def store(choices: Choices) -> ByteStore:
        made = ByteStore()
        for layer in sorted(seen, key=lambda layer: layer.node.name not in choices):
            made.put(layer.weights, partial(rounded, layer, choices.get(layer.node.name)))
        return made

    return store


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


def within_bounds(found: Sequence[Candidate], error: Callable[[Choices], float], most: float | None) -> Choices:
    """Gives up bytes in as few layers as it can find, so that they add at `most` so much to the outputs' error.

    Those are the layers that lose most, or the first ones, whose errors the others may magnify. They take 16 bits, if
    the processor multiplies such numbers quickly.
    """
    narrow = [each for each in found if each.loss <= MOST_LOSS]
    wide = {each.name: each.wide for each in found} if machine.current().is_x86 else {}

    def choices(kept: Iterable[Candidate]) -> Choices:
        return wide | {each.name: each.narrow for each in kept}

    @cache
    def bound() -> float:
        return math.hypot(floor := error({}), max(USUAL_ERROR, floor) if most is None else most)

    @cache
    def fails(kept: frozenset[Candidate]) -> bool:
        return (cost := error(choices(kept))) > (USUAL_ERROR if most is None else most) and cost > bound()

    def longest(order: Sequence[Candidate]) -> frozenset[Candidate]:
        shares = [frozenset(order[: len(order) * eighths // 8]) for eighths in range(8)]
        return shares[bisect_left(shares, True, 1, key=fails) - 1]

    if not found or not fails(frozenset(narrow)):
        return choices(narrow)
    kept = max(longest(sorted(narrow, key=lambda each: each.loss)), longest(narrow[::-1]), key=len)
    return {} if fails(kept) else choices(kept)


def spared(
    found: Sequence[Weights],
    choices: Choices,
    store_for: Callable[[Choices], ByteStore],
    error: Callable[[Choices, ByteStore], float],
    most: float | None,
) -> list[Weights]:
    """The weights of the layers that take floats, if they cause most of too large an error, as a filter bank's may."""
    others = [each for each in found if not any(consumer.node.name in choices for consumer in each.consumers)]
    if not others or (before := error(choices, store_for(choices))) <= (USUAL_ERROR if most is None else most):
        return []
    store = store_for(choices)
    for each in others:
        store.spare(each)
    return others if error(choices, store) < before / 2 else []
