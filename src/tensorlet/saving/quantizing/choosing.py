"""Decides from calibration data how each layer takes its input, and measures what that costs the outputs."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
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
from tensorlet.saving.quantizing import scaling, sensitivity
from tensorlet.saving.quantizing.layers import Layer
from tensorlet.saving.quantizing.rounding import scales_for
from tensorlet.saving.quantizing.scaling import Scaling, Seen
from tensorlet.saving.quantizing.weights import ByteStore, Weights

GOOD_LOSS, MOST_LOSS = 0.02, 0.06
"""Of one layer's result: up to the first a fixed scale will do, and past the second bytes are not tried."""
USUAL_ERROR = 0.05
"""What bytes for inputs may add to an output's error by default, or `_OF_WEIGHTS` of what the weights alone cost."""
_OF_WEIGHTS = 0.75
_WORTH, _MOST_SPENT = 8, 0.1
"""A layer gives up bytes unasked if its share of the squared error is so many times its share of the work.

Together, such layers have at most the second number's share of the work.
"""
_AIM = 0.9
_SMALL_WEIGHTS, _SMALL_SHARE = 1 << 16, 0.01
"""Tensors of fewer numbers may stay in floats, up to this share of all the weights."""
_FEW_ROWS = 2048
_SAMPLED_NUMBERS = 1 << 19
_SMALLEST_ROW = 1e-3
_ROUNDING = 24
"""A step squared over the error that is left of rounding weights. Plain rounding has 12."""

Batches = Sequence[Sequence[np.ndarray]]
Choices = Mapping[str, Scaling]
"""For the layers that multiply in integers, by name."""


class Candidate(NamedTuple):
    """Layers that take the same input, and so take it the same way."""

    names: list[str]
    loss: float
    """What bytes cost their own results."""
    effect: float
    """The square of what they cost the model's outputs."""
    work: float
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
                if len(layer.matrices) > 1:
                    seen[layer].add_picture(x[0])
    return seen


def candidates(
    function: Function, seen: Mapping[Layer, Seen], batches: Batches, environment: Environment
) -> list[Candidate]:
    """The ways for the layers that would gain. Without a gradient, a layer's own loss stands for its effect."""
    here, takers, found = machine.current(), defaultdict(list), []
    for layer, its in seen.items():
        if layer.gains(its, here):
            takers[its.low.tobytes(), its.high.tobytes(), layer.is_convolution, layer.is_padded].append(layer)
    for layers in takers.values():
        its = seen[layers[0]]
        loss, narrow = _best(layers, its, here.sums_bytes_in_halves)
        wide = scaling.wide(its, layers[0].is_convolution, min(layer.widest for layer in layers))
        work = sum(layer.work(its) for layer in layers)
        found.append(Candidate([layer.node.name for layer in layers], loss, 0, work, narrow, wide))
    ways = {name: each.narrow for each in found for name in each.names}
    effects = sensitivity.squared_errors(function, ways, batches, environment) if ways else {}
    return [each._replace(effect=sum(effects.get(name, each.loss**2) for name in each.names)) for each in found]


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
    # Where calibration may have missed what stirs a channel, all share one range, so that it is not cut off later.
    is_unsure = first.is_convolution or seen.is_one_sided or seen.rows < _FEW_ROWS
    fits = [(0, seen.room)] if is_unsure else itertools.product(evenings, (1, 0.75))
    ways = [scaling.for_padding(seen)] if first.is_padded else [scaling.fixed(seen, *fit) for fit in fits]
    best = min(map(loss, ways), key=itemgetter(0))
    if best[0] > GOOD_LOSS and not first.is_convolution:
        ways = [scaling.by_rows(seen, evening, seen.mean * share) for evening in evenings for share in (0, 1)]
        best = min([best, *map(loss, ways)], key=itemgetter(0))
    return best


def _for_floats(all_weights: Sequence[Weights], names: Container[str]) -> list[Weights]:
    return [each for each in all_weights if not any(consumer.node.name in names for consumer in each.consumers)]


def _small(all_weights: Sequence[Weights], found: Sequence[Candidate]) -> Iterator[Weights]:
    """The smallest weights that multiply floats. Rounding them would save little, and a first layer's may cost most."""
    spare = _SMALL_SHARE * sum(each.array.size for each in all_weights)
    others = _for_floats(all_weights, {name for each in found for name in each.names})
    for each in sorted(others, key=lambda each: each.array.size):
        if each.array.size < _SMALL_WEIGHTS and (spare := spare - each.array.size) >= 0:
            yield each


def stores(
    all_weights: Sequence[Weights], seen: Mapping[Layer, Seen], found: Sequence[Candidate]
) -> Callable[[Choices], ByteStore]:
    """Gives the weights, rounded to suit some choices. Those that are in several layers suit the first in integers."""
    rounded = cache(lambda layer, way: layer.stored(seen[layer], way, machine.current()))
    small = [*_small(all_weights, found)]

    def store(choices: Choices) -> ByteStore:
        made = ByteStore()
        for each in small:
            made.spare(each)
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


def _for_bytes(found: Sequence[Candidate]) -> list[Candidate]:
    """Those that may take bytes, with the most error for the work first. Any that stand far out are left out."""
    narrow = sorted((each for each in found if each.loss <= MOST_LOSS), key=lambda each: -each.effect / each.work)
    work, spent = sum(each.work for each in found), 0.0
    while narrow and (spent := spent + narrow[0].work) <= work * _MOST_SPENT:
        if narrow[0].effect / (_effect(narrow) + GOOD_LOSS**2) <= _WORTH * narrow[0].work / work:
            break
        del narrow[0]
    return narrow


def _effect(found: Iterable[Candidate]) -> float:
    return sum(each.effect for each in found)


def within_bounds(
    found: Sequence[Candidate], error: Callable[[Choices], float], most: float | None
) -> tuple[Choices, float]:
    """Gives up bytes in as little of the work as it can, so that they add at `most` so much to the outputs' error.

    Those layers take 16 bits, if the processor multiplies such numbers quickly. The error comes with the choices.
    """
    wide = {name: each.wide for each in found for name in each.names} if machine.current().is_x86 else {}
    narrow, floor = _for_bytes(found), cache(lambda: error({}))
    for tried in itertools.count(1):
        choices = wide | {name: each.narrow for each in narrow for name in each.names}
        cost = error(choices) if choices else floor()
        if cost <= (USUAL_ERROR if most is None else most):
            return choices, cost
        allowed = max(USUAL_ERROR, floor() * _OF_WEIGHTS) if most is None else most
        if cost <= math.hypot(floor(), allowed):
            return choices, cost
        if not narrow:
            break
        # The effects leave out the weights' part, so only their proportions count. Each miss makes it aim lower.
        aim = _effect(narrow) * _AIM**tried * allowed**2 / (cost**2 - floor() ** 2)
        del narrow[0]
        while narrow and _effect(narrow) >= aim:
            del narrow[0]
    return {}, floor()


def choose(
    found: Sequence[Candidate],
    all_weights: Sequence[Weights],
    store_for: Callable[[Choices], ByteStore],
    error: Callable[[Choices, ByteStore], float],
    most: float | None,
) -> tuple[Choices, ByteStore]:
    """Layers that take floats keep their weights, if those cause most of too large an error, as a filter bank's may."""
    choices, cost = within_bounds(found, lambda each: error(each, store_for(each)), most)
    store, kinder = store_for(choices), store_for(choices)
    others = [each for each in _for_floats(all_weights, choices) if not store.is_spared(each)]
    if not others or cost <= (USUAL_ERROR if most is None else most):
        return choices, store
    for each in others:
        kinder.spare(each)
    return choices, kinder if error(choices, kinder) < cost / 2 else store
