"""Leaves out the work on a batch's padding: the tokens that attention masks, and that no output then depends on.

Walking back from the outputs, each value gets flags for its elements that will not matter in this call. A product is
then given zeros in those rows, and its kernel skips them. No answer changes. The ranges of the values prove that a
masked key weighs exactly nothing, and that neither the true rows nor the zeros can give a NaN that would spread.
By the same proof, attention stops at a query's last key that is not masked, which halves a decoder's.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import reduce

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.extents import Extent, key, nominal, nominal_size, same
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.compiler.ir.values import POINTWISE, Value, constant, count_uses, in_order
from tensorlet.compiler.passes.ranges import ASSUMED, Ranges, regrouped
from tensorlet.compiler.passes.rewrites import repeated, resized_axes
from tensorlet.core.arrays import FLOAT32, Array
from tensorlet.core.sizes import is_measured

_GAP = 110
"""A score that is so far under another has a weight of zero in float32."""
_MARGIN = 1.05
"""For what rounding adds to a range."""
_FEWEST_ROWS = 48
"""A call of fewer tokens seldom has padding enough to repay the time to compile."""
_FEWEST_CAUSAL = 256
"""Likewise for a fixed mask, such as a decoder's, which saves only some of attention's own work."""
_LEAST_WORK = 1 << 12
"""The multiply-adds of a row that is worth skipping."""

Flags = tuple[Value, ...]
"""Each has a value's rank and broadcasts to it. If there are any, an element does not matter where all are true."""


def _masking(xp: Tracer, scores: Value, uses: dict[Value, int]) -> list[Value]:
    """The raw scores, and each step after them that scales or masks them. Each keeps their order, or reverses it."""
    steps = [scores]
    while (step := steps[0]).primitive in ("add", "sub", "mul", "div", "where", "reshape") and uses[step] == 1:
        inner = [x for x in step.operands if repeated(xp, x) is None]
        if len(inner) != 1 or inner[0].dtype != FLOAT32 or (step.primitive == "div" and inner[0] is step.operands[1]):
            break
        steps.insert(0, inner[0])
    return steps


def _are_alike_along(flags: Flags, axes: Sequence[int]) -> bool:
    return all(same(flag.shape[axis], 1) for flag in flags for axis in axes)


def _is_worth_skipping(value: Value) -> bool:
    if value.primitive != "dot":
        return value.primitive == "attend"
    return nominal_size((value.shape[-1], value.operands[0].shape[-1])) >= _LEAST_WORK


class _Padding:
    def __init__(self, xp: Tracer, order: Sequence[Value]) -> None:
        self.xp, self.order, self.uses = xp, order, count_uses(order, xp.top)
        attends = [x for x in order if x.primitive == "attend" and x.scope is xp.top]
        self.scores = {x: _masking(xp, x.operands[0], self.uses) for x in attends}
        head_width = math.gcd(*(nominal(attend.shape[-1]) for attend in self.scores))
        self.ranges = Ranges({attend: steps[0] for attend, steps in self.scores.items()}, head_width)
        self.largest: dict[Value, float] = {}
        """No raw score of an attention is larger, nor of a later one. So most layers can share their flags."""
        self.idle: dict[Value, Flags] = {}
        self.sides: dict[Value, list[Flags]] = {}
        """For an attention's product of queries and keys, the flags of its rows and of its columns."""
        self.masks: dict[Value, tuple[Array, Array]] = {}
        """For an attention, the scores that weigh nothing; and those together with the idle queries'."""
        self.has_no_nan: dict[Value, Array] = {}
        """For an attention, whether each row of its softmax is sure to be finite."""
        self._answers: dict[Hashable, Array] = {}
        self.trusted: list[Value] = []
        """The values whose ranges the flags rest on."""

    def _reshaped(self, x: Array, old: Sequence[Extent], new: Sequence[Extent]) -> Array:
        if (question := (self.xp.value(x), key((old, new)))) not in self._answers:
            before, after = regrouped(x.shape, old, new)
            value = self.xp.value(self.xp.apply("broadcast", [x], tuple(before), x.dtype))
            while value.primitive == "reshape":  # so that each layer's flags are the same values
                value = value.operands[0]
            self._answers[question] = self.xp.apply("reshape", [self.xp.wrap(value)], tuple(after), x.dtype)
        return self._answers[question]

    def _each(self, flags: Flags, change: Callable[[Array], Array]) -> Flags:
        return tuple(dict.fromkeys(self.xp.value(change(self.xp.wrap(flag))) for flag in flags))

    def _all(self, flags: Iterable[Value]) -> Array:
        return reduce(lambda a, b: a & b, map(self.xp.wrap, flags))

    def _throughout(self, flags: Flags, shape: Sequence[Extent]) -> Flags:
        """For what is repeated along the axes where `shape`, aligned at its end, has 1."""

        def change(flag: Array) -> Array:
            padded = (1,) * (flag.ndim - len(shape)) + tuple(shape)
            axes = [axis for axis, n in enumerate(padded) if same(n, 1) and not same(flag.shape[axis], 1)]
            flag = self.xp.reduce("min", flag, axes, keepdims=True) if axes else flag
            return self.xp.reshape(flag, flag.shape[flag.ndim - len(shape) :])

        return self._each(flags, change)

    def _score(self, attend: Value, sign: int) -> Array:
        """What the least or the most raw score comes to under each mask."""
        xp, (source, *steps) = self.xp, self.scores[attend]
        score = np.full((1,) * len(source.shape), sign * self.largest[attend], FLOAT32)
        for step in steps:
            if step.primitive == "reshape":
                score = self._reshaped(score, step.operands[0].shape, step.shape)
                continue
            parts = [score if (small := repeated(xp, x)) is None else small for x in step.operands]
            score = xp.where(*parts) if step.primitive == "where" else xp.map(step.primitive, *parts)
        return score

    def _attention(self, attend: Value, flags: Flags) -> list[Flags]:
        xp, (scores, values) = self.xp, attend.operands[:2]
        rows = self._throughout(flags, (*attend.shape[:-1], 1))
        keys: Flags = ()
        ends = self._score(attend, -1), self._score(attend, 1)
        floor = xp.reduce("max", xp.minimum(*ends), [-1], keepdims=True)
        high = xp.maximum(*ends)
        self.has_no_nan[attend] = (floor > -math.inf) & (xp.reduce("max", high, [-1], keepdims=True) < math.inf)
        if not same(high.shape[-1], 1):
            masked = ignored = high < floor - _GAP
            if rows and not same(high.shape[-2], 1):
                ignored = masked | self._all(rows)
            self.masks[attend] = masked, ignored
            keys = self._throughout((xp.value(ignored),), (*attend.shape[:-2], 1, scores.shape[-1]))
        product = self.scores[attend][0]
        if product.primitive == "dot" and self.uses[product] == 1 and same(product.shape[-2:], scores.shape[-2:]):
            move = lambda flag: self._reshaped(flag, scores.shape, product.shape)  # noqa: E731
            self.sides[product] = [self._each(rows, move), self._each(keys, move)]
        return [(), self._throughout(self._each(keys, self._turned), values.shape)]

    def _turned(self, flag: Array) -> Array:
        return self._transposed(flag, [*range(flag.ndim - 2), flag.ndim - 1, flag.ndim - 2])

    def _transposed(self, flag: Array, order: Sequence[int]) -> Array:
        moved, shape = [axis for axis in order if not same(flag.shape[axis], 1)], [flag.shape[axis] for axis in order]
        return self._reshaped(flag, flag.shape, shape) if moved == sorted(moved) else self.xp.transpose(flag, order)

    def _sliced(self, value: Value, flags: Flags) -> Flags:
        """What lies outside a slice does not matter, and nor do the rows whose flags it does not cut through."""
        xp, whole = self.xp, value.operands[0].shape
        cut = resized_axes(value, value.operands[0])
        if set(value.params["steps"]) != {1}:
            return ()
        if flags and _are_alike_along(flags, cut):
            return flags
        if len(cut) != 1 or cut[0] == len(whole) - 1:
            return ()
        (axis,) = cut
        start, count = (xp.extents(n, np.int64) for n in (value.params["starts"][axis], value.shape[axis]))
        place = xp.reshape(xp.iota(whole[axis]), [n if number == axis else 1 for number, n in enumerate(whole)])
        return (xp.value((place < start) | (place >= start + count)),)

    def _of_operands(self, value: Value, flags: Flags) -> Iterable[Flags]:
        """The flags of its first operands. All of any others matters."""
        xp, name, operands = self.xp, value.primitive, value.operands
        if name == "slice":
            return [self._sliced(value, flags)]
        if name == "reduce" and value.params["kind"] == "sum" and not flags:
            return self._weighed(operands[0])
        if name == "where" and not flags and (choice := repeated(xp, operands[0])) is not None:
            return [(), (xp.value(~choice),), (xp.value(choice),)]
        if not (flags or name == "attend" or value in self.sides) or not self.ranges.is_proved(value):
            return []
        self.trusted.append(value)
        if name == "attend":
            return self._attention(value, flags)
        if name == "dot":
            rows, columns = self.sides.get(value, (flags, ()))
            shapes = (*operands[0].shape[:-1], 1), (*operands[1].shape[:-2], 1, value.shape[-1])
            return [self._throughout(rows, shapes[0]), self._throughout(columns, shapes[1])]
        if name == "reshape":
            return [self._each(flags, lambda flag: self._reshaped(flag, value.shape, operands[0].shape))]
        if name == "transpose":
            return [self._each(flags, lambda flag: self._transposed(flag, np.argsort(value.params["order"]).tolist()))]
        if name == "broadcast":
            return [self._throughout(flags, operands[0].shape)]
        if name in ("pad", "concat"):
            parts = operands[:1] if name == "pad" else operands
            return [flags if _are_alike_along(flags, resized_axes(value, x)) else () for x in parts]
        if name == "reduce":
            kept = [1 if axis in value.params["axes"] else n for axis, n in enumerate(operands[0].shape)]
            return [self._each(flags, lambda flag: self._reshaped(flag, value.shape, kept))]
        return [flags] * len(operands) if name in POINTWISE else []

    def _weighed(self, terms: Value) -> list[Flags]:
        """A sum's terms that a zero multiplies, as in a mean over the real tokens. The sign of their zero is lost."""
        weights = [repeated(self.xp, x) for x in terms.operands] if terms.primitive == "mul" else []
        found = [self.xp.value(x == 0) for x in weights if x is not None and same(x.shape[-1:], (1,))]
        return [tuple(found[:1])]

    def walk_back(self) -> None:
        largest = 0.0
        for attend in filter(self.ranges.is_proved, reversed(self.scores)):
            largest = self.largest[attend] = max(largest, _MARGIN * self.ranges[self.scores[attend][0]].size.max())
        given: defaultdict[Value, list[Flags]] = defaultdict(list)
        for value in reversed(self.order):
            offers = given.pop(value, [])
            is_idle = len(offers) == self.uses[value] and all(offers)
            flags = tuple(dict.fromkeys(flag for offer in offers for flag in offer)) if is_idle else ()
            flags = () if any(flag.primitive == "const" and not flag.params["array"].any() for flag in flags) else flags
            if value.scope is not self.xp.top or value.scopes or not value.operands or is_measured(*value.extents):
                continue
            self.xp.origin = value.origin
            self.idle[value] = flags = (self.xp.value(self._all(flags)),) if len(flags) > 4 else flags
            for operand, offer in zip(value.operands, self._of_operands(value, flags)):
                given[operand].append(offer)

    def _premises(self) -> list[Value]:
        """That what the ranges assume holds in this call. If not, nothing is skipped."""
        xp, checked = self.xp, []
        for value in self.ranges.grounds(self.trusted):
            if not self.ranges.is_proved(value):
                checked.append(abs(xp.cast(xp.wrap(value), FLOAT32)) <= ASSUMED)
            elif value.primitive == "attend":
                checked.append(self.has_no_nan[value])
        return list(dict.fromkeys(xp.value(xp.reduce("min", flag)) for flag in checked))

    def _ends(self) -> Iterator[tuple[Value, Value]]:
        """Each product with idle rows, and the last elementwise step after it that all its uses go through."""
        users, places = defaultdict(list), {value: place for place, value in enumerate(self.order)}
        for value in self.order:
            for need in value.needs():
                users[need].append(places[value])
        taken: set[Value] = set()  # a kernel has one product: the last
        for product in filter(_is_worth_skipping, reversed(self.order)):
            # An attention's idle rows may be NaN, as their keys are cut short, so zeros replace them at once.
            ends, waiting = [product], sorted(set(users[product])) if product.primitive == "dot" else []
            while waiting and (value := self.order[waiting.pop(0)]) not in taken:
                if value.primitive not in (*POINTWISE, "reshape") or not self.idle.get(value):
                    break
                taken.add(value)
                ends += [] if waiting else [value]
                waiting = sorted({*waiting, *users[value]})
            if end := next(filter(self._may_be_zero, reversed(ends)), None):
                yield product, end

    def _may_be_zero(self, value: Value) -> bool:
        flags = self.idle.get(value)
        is_by_rows = flags and all(same(flag.shape[-1:], (1,)) for flag in flags)
        return bool(is_by_rows and self.ranges.is_proved(value) and self.ranges.has_zero(value))

    def leave_out(self) -> None:
        """What the flags and premises are worked out from stays as it is."""
        xp, ends, premises = self.xp, dict(self._ends()), self._premises()
        flags = dict.fromkeys(flag for end in ends.values() for flag in self.idle[end])
        masks = {attend: xp.value(both[attend in ends]) for attend, both in self.masks.items()}
        needed, replaced = set(post_order([*premises, *flags, *masks.values()], Value.needs)), {}
        for product, end in ends.items():
            if product not in needed:
                xp.origin = end.origin
                is_idle = self._all([*premises, *(flag for flag in flags if flag in self.idle[end])])
                parts = [xp.value(xp.broadcast(x, end.shape)) for x in (is_idle, xp.zeros((), end.dtype))]
                replaced[end] = xp.value(xp.record("where", [*parts, end], end.shape, end.dtype, ends_product=True))
        for attend, mask in masks.items():
            if attend not in needed:  # each query takes the keys up to the last that it needs
                xp.origin, places = attend.origin, xp.iota(mask.shape[-1], np.int32) + 1
                counts = xp.reduce("max", xp.where(xp.wrap(mask), np.int32(1), places), [-1])
                counts = xp.where(self._all(premises), counts, xp.extents(mask.shape[-1], np.int32))
                attend.operands = (*attend.operands, xp.value(xp.broadcast(counts, attend.shape[:-1])))
        for value in self.order:
            value.operands = tuple(replaced.get(operand, operand) for operand in value.operands)

    def has_masks(self) -> bool:
        def may_repay(x: Value) -> bool:
            if (small := repeated(self.xp, x)) is None or same(small.shape[-1], 1):
                return False
            if constant(x) is None:
                return nominal_size((x.shape[0], x.shape[-1])) >= _FEWEST_ROWS
            return min(small.shape[-2:]) >= _FEWEST_CAUSAL

        return any(may_repay(x) for steps in self.scores.values() for step in steps[1:] for x in step.operands)


def skip_padding(xp: Tracer) -> None:
    order = in_order(xp.top)
    if any(value.primitive == "attend" for value in order) and (padding := _Padding(xp, order)).has_masks():
        padding.walk_back()
        padding.leave_out()
