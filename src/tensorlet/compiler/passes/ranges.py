"""Works out from the weights how large each element of a value can be, in exact arithmetic, whatever the inputs.

Where it cannot tell, it assumes a limit, which the program is to test when it runs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.extents import Extent, is_static, nominal, same
from tensorlet.compiler.ir.values import MOVES, Value, constant
from tensorlet.compiler.passes import norms
from tensorlet.core.numpy_arrays import ELEMENTWISE

ASSUMED = 1e3
_LARGEST = 1e36
"""Nothing under this overflows through rounding."""
_MOST_ELEMENTS = 1 << 16
_AT_ENDS = {
    *("add", "sub", "mul", "div", "neg", "max", "min", "sqrt", "exp", "expm1", "log", "log1p"),
    *("tanh", "sigmoid", "erf", "erfc"),
}
"""These are least and most where each operand is."""
_WHOLE = {"floor", "ceil", "rint"}
_EITHER = {"where", "pad", "concat"}
_FOLLOWED = {*_AT_ENDS, *_WHOLE, *_EITHER, *(MOVES - {"windows"}), "fma", "abs", "cast", "reduce", "dot"}


class Ball(NamedTuple):
    """In each run of `span` elements along an axis, the squares of (value - centre) / radii add up to at most 1."""

    centre: np.ndarray
    radii: np.ndarray
    span: int
    axis: int = -1


class Reach(NamedTuple):
    """The arrays broadcast to the value's shape, and have its rank."""

    low: np.ndarray
    high: np.ndarray
    ball: Ball | None = None

    @property
    def size(self) -> np.ndarray:
        return np.maximum(-self.low, self.high)

    def length(self, axis: int, extent: int) -> np.ndarray:
        """The most that the root of a sum of squares along the axis can be."""

        def root(x: np.ndarray) -> np.ndarray:
            return np.sqrt(np.mean(x * x, axis, keepdims=True) * extent)

        if not self.ball or self.ball.axis != axis:
            return root(self.size)
        return root(self.ball.centre) + self.ball.radii.max(axis, keepdims=True) * math.sqrt(extent / self.ball.span)

    def loosened(self, rank: int) -> Reach:
        return _between(self.low.min(), self.high.max(), rank)


def _between(low: float, high: float, rank: int) -> Reach:
    return Reach(np.full((1,) * rank, float(low)), np.full((1,) * rank, float(high)))


def regrouped(small: Sequence[Extent], old: Sequence[Extent], new: Sequence[Extent]) -> tuple[list, list]:
    """What to broadcast an array to, and then to reshape it to, so that it broadcasts to `new` instead of `old`."""
    ends = [
        (i, j)
        for i, j in itertools.product(range(len(old) + 1), range(len(new) + 1))
        if same(math.prod(old[:i]), math.prod(new[:j]))
    ]
    before: list[Extent] = []
    after: list[Extent] = []
    i = j = 0
    for stop, end in ends:
        if stop >= i and end >= j:
            varies = not same(math.prod(small[i:stop]), 1)
            before += old[i:stop] if varies else [1] * (stop - i)
            after += new[j:end] if varies else [1] * (end - j)
            i, j = stop, end
    return before, after


def _at_ends(name: str, operands: Sequence[Reach]) -> Reach:
    ends = [ELEMENTWISE[name](*corner) for corner in itertools.product(*(x[:2] for x in operands))]
    return Reach(np.min(stacked := np.broadcast_arrays(*ends), 0), np.max(stacked, 0), _moved_ball(name, operands))


def _moved_ball(name: str, operands: Sequence[Reach]) -> Ball | None:
    fixed = [x.low for x in operands if np.array_equal(x.low, x.high)]
    balls = [x.ball for x in operands if x.ball]
    if len(balls) != 1 or len(fixed) != len(operands) - 1 or (name == "div" and not operands[0].ball):
        return None
    ball = balls[0]._replace(centre=ELEMENTWISE[name](*(x.ball.centre if x.ball else x.low for x in operands)))
    if name in ("mul", "div"):
        return ball._replace(radii=ELEMENTWISE[name](ball.radii, np.abs(fixed[0])))
    return ball if name in ("add", "sub", "neg", "max", "min") else None


def _blurred(x: Reach, distance: float) -> Reach:
    """After each element has moved by up to so much."""
    if ball := x.ball:
        radii = np.maximum(ball.radii, reach := distance * math.sqrt(ball.span))
        ball = ball._replace(radii=radii * (1 + reach * math.sqrt(np.mean(radii**-2, ball.axis).max())))
    return Reach(x.low - distance, x.high + distance, ball)


def _weighted(x: Reach, weights: np.ndarray, span: int) -> Reach:
    """By Cauchy and Schwarz's inequality, and with zero in it. If it may be queries or keys, it has a ball."""
    (depth, columns), ones, ball = weights.shape, np.ones((1,) * x.low.ndim), x.ball
    if not ball or ball.axis != -1 or any(part.size > part.shape[-1] for part in ball[:2]):
        low, high = (pick(end.reshape(-1, end.shape[-1]), 0) for pick, end in ((np.min, x.low), (np.max, x.high)))
        ball = Ball((low + high) / 2, (high - low) / 2, 1)
    centre, radii = (np.broadcast_to(part.reshape(-1), depth).astype(np.float32) for part in ball[:2])
    weights, radii = weights.astype(np.float32, copy=False), radii * math.sqrt(depth / ball.span)
    middle = np.einsum("i,ij->j", centre, weights) * ones
    reach = np.sqrt(np.einsum("i,ij,ij->j", radii**2, weights, weights)) * ones
    found = Reach(np.minimum(middle - reach, 0), np.maximum(middle + reach, 0))
    if ball.span != depth or columns % span or columns > 3 * depth:
        return found
    heads = (weights * radii[:, None]).reshape(depth, -1, span).swapaxes(0, 1)
    squares = (heads.swapaxes(1, 2) @ heads).astype(np.float64)
    stretch = np.linalg.norm(squares @ squares, axis=(1, 2)) ** 0.25  # no less than the largest singular value
    return found._replace(ball=Ball(middle, np.repeat(stretch, span) * ones, span))


class Ranges:
    def __init__(self, raw_scores: Mapping[Value, Value], head_width: int) -> None:
        """`raw_scores` has each attention's before its masks. Those are taken to leave each row a finite largest."""
        self._raw_scores, self._head_width = raw_scores, head_width
        self._found: dict[Value, Reach] = {}
        self._open: set[Value] = set()
        self._wrapping: set[Value] = set()
        """The integers of which no more is known than their type."""
        self._halfway: set[Value] = set()
        """The steps that a later range counts on to be what they are."""
        self._spreads: dict[Value, norms.Spread] = {}

    def __getitem__(self, value: Value) -> Reach:
        with np.errstate(all="ignore"):
            for part in post_order([value], lambda x: () if x in self._found else self._sources(x)):
                if part not in self._found:
                    found = self._normalised(part) or self._quantised(part) or self._worked_out(part)
                    self._found[part] = self._settled(part, found)
        return self._found[value]

    def is_proved(self, value: Value) -> bool:
        """Whether it keeps to its range for any operands that keep to theirs, with nothing more assumed of it."""
        return self[value] is not None and value not in self._open

    def has_zero(self, value: Value) -> bool:
        """Whether all ranges still hold if zeros take its place."""
        low, high, ball = self[value]
        is_near = not ball or np.all(abs(ball.centre) * math.sqrt(ball.span) <= ball.radii)
        return bool(is_near and np.all(low <= 0) and np.all(high >= 0)) and value not in self._halfway

    def grounds(self, values: Sequence[Value]) -> list[Value]:
        """All that their ranges follow from. Those that are not proved are taken to be no larger than `ASSUMED`."""
        return post_order(values, lambda value: self._sources(value) if self.is_proved(value) else ())

    def _sources(self, value: Value) -> Sequence[Value]:
        if value.primitive == "attend":
            return [*value.operands[1:], self._raw_scores[value]]
        if value.primitive == "dot" and value.operands[1].primitive == "const" and len(value.operands[1].shape) == 2:
            return value.operands[:1]
        is_followed = value.primitive in _FOLLOWED and value.dtype.kind != "b"
        return value.operands if is_followed and all(x.dtype.kind != "c" for x in value.operands) else ()

    def _settled(self, value: Value, found: Reach | None) -> Reach:
        rank, kind = len(value.shape), value.dtype.kind
        limits = (0, 1) if kind == "b" else (-_LARGEST, _LARGEST)
        limits = (np.iinfo(value.dtype).min, np.iinfo(value.dtype).max) if kind in "iu" else limits
        limits = (-65000, 65000) if value.dtype == np.float16 else limits
        if found is not None and limits[0] <= found.low.min() and found.high.max() <= limits[1]:
            return found if found.size.size <= _MOST_ELEMENTS else found.loosened(rank)
        (self._wrapping if kind in "biu" else self._open).add(value)
        return _between(limits[0], limits[1], rank) if kind in "biu" else _between(-ASSUMED, ASSUMED, rank)

    def _normalised(self, value: Value) -> Reach | None:
        """A norm's steps are far looser than their result, whose squares add up to no more than their number."""
        spread = norms.spread_of(value)
        if not spread and value.primitive in (*norms.STEPS, "reshape", "broadcast"):
            spread = next((self._spreads[x] for x in value.operands if x in self._spreads), None)
        if not spread:
            return None
        if not (found := norms.scale_and_shift(value, spread)):
            self._spreads[value] = spread
            return None
        centre, radii = (x * np.ones((1,) * len(value.shape)) for x in (found[1], abs(found[0]) * spread.length**0.5))
        axes = [axis - centre.ndim for axis in spread.axes if not same(value.shape[axis], 1)]
        ball = Ball(centre, radii, spread.length, axes[0]) if len(axes) == 1 else None
        return Reach(centre - radii, centre + radii, ball)

    def _quantised(self, value: Value) -> Reach | None:
        """The same goes for a row's scale and its levels, which are large only in turn."""
        if scaled := norms.row_scaled(value):
            return _between(-scaled.top, scaled.top, len(value.shape))
        if not (found := norms.product_of_levels(value)) or not self._wrapping.isdisjoint(found[2]):
            return None
        self._halfway.update(found[2])
        x, top = self._found[found[0].source], _between(found[0].top, found[0].top, 0)
        levels = _blurred(_at_ends("mul", [x, top]), self._found[found[0].largest].high.max() / 2)
        return _weighted(levels, found[1], self._head_width)

    def _worked_out(self, value: Value) -> Reach | None:
        name, rank = value.primitive, len(value.shape)
        if name == "const" and (array := constant(value)) is not None and value.dtype.kind != "c":
            ends = (array, array) if array.size <= _MOST_ELEMENTS else (array.min(), array.max())
            return Reach(*(end * np.ones((1,) * rank) for end in ends))
        if not (operands := [self._found[x] for x in self._sources(value)]):
            return None
        x = operands[0]
        if name in _WHOLE or (name == "cast" and value.dtype.kind in "iu"):
            if value.operands[0].dtype.kind in "biu" or value.operands[0].primitive in _WHOLE:
                return x
            return Reach(np.floor(x.low), np.ceil(x.high), _blurred(x, 0.5 if name == "rint" else 1).ball)
        if name == "div" and np.any(operands[1].low * operands[1].high <= 0):
            return None
        if name == "abs" or (name == "mul" and value.operands[0] is value.operands[1]):
            return Reach(0 * x.low, x.size ** len(operands))
        if name in _AT_ENDS:
            return _at_ends(name, operands)
        if name == "fma":
            return _at_ends("add", [_at_ends("mul", operands[:2]), operands[2]])
        if name in _EITHER:
            lows, highs, _ = zip(*(part.loosened(rank) for part in operands[name == "where" :]))
            return Reach(np.min(lows, 0), np.max(highs, 0))
        if name == "cast":  # a narrow float's rounding is no longer negligible
            return x if value.dtype.itemsize >= 4 else Reach(x.low - x.size / 128, x.high + x.size / 128)
        if name == "dot" and len(operands) == 1:
            return _weighted(x, value.operands[1].params["array"], self._head_width)
        if name in ("dot", "attend", "reduce"):
            return self._summed(value, operands)
        return _moved(value, x)

    def _summed(self, value: Value, operands: Sequence[Reach]) -> Reach | None:
        x, shape = operands[0], value.operands[0].shape
        if value.primitive == "attend" and self._raw_scores[value] not in self._open:
            size = x.size.max(-2, keepdims=True) * math.prod(factor.size.max() for factor in operands[1:-1])
        elif value.primitive == "dot" and is_static(shape[-1]) and not _is_given(value.operands[1]):
            left, right = x.length(-1, shape[-1]), operands[1].length(-2, shape[-1])
            size = left.max(-2, keepdims=True) * right.max(-1, keepdims=True)
        elif value.primitive == "reduce" and value.params["kind"] != "prod":
            count = math.prod(shape[axis] for axis in value.params["axes"]) if value.params["kind"] == "sum" else 1
            low, high = x.low.min(axes := tuple(value.params["axes"])), x.high.max(axes)
            return Reach(np.asarray(low * count), np.asarray(high * count)) if is_static(count) else None
        else:
            return None
        size = size * np.ones((1,) * len(value.shape))
        return Reach(-size, size)


def _is_given(value: Value) -> bool:
    """As the weights are after an assignment. Testing them in each call would cost more than it could gain."""
    while value.primitive in (*MOVES, "cast"):
        value = value.operands[0]
    return value.primitive == "input"


def _moved(value: Value, x: Reach) -> Reach:
    name, old, rank = value.primitive, value.operands[0].shape, len(value.shape)

    def move(array: np.ndarray) -> np.ndarray | None:
        if name == "transpose":
            return array.transpose(value.params["order"])
        if name == "broadcast":
            return array * np.ones((1,) * rank)
        if name == "reshape":
            before, after = regrouped(array.shape, old, value.shape)
            is_small = is_static(*before) and nominal(math.prod(before)) <= _MOST_ELEMENTS
            return np.broadcast_to(array, before).reshape(after) if is_small else None
        axes = zip(array.shape, value.params["starts"], value.params["steps"], value.shape)
        cuts = [[0, 1, 1] if extent == 1 else rest for extent, *rest in axes]
        if not is_static(*itertools.chain(*cuts)):
            return None
        return array[np.ix_(*(start + step * np.arange(count) for start, step, count in cuts))]

    low, high = move(x.low), move(x.high)
    if low is None or high is None:
        return x.loosened(rank)
    if not (ball := x.ball) or (centre := move(ball.centre)) is None or (radii := move(ball.radii)) is None:
        return Reach(low, high)
    if name == "transpose":
        return Reach(low, high, Ball(centre, radii, ball.span, value.params["order"].index(rank + ball.axis) - rank))
    cut = (value.params["starts"][-1], ball.span if value.params["steps"][-1] == 1 else 1) if name == "slice" else ()
    is_last = ball.axis == -1 or (name == "reshape" and same(math.prod(old[ball.axis + 1 :]), 1))
    keeps_runs = name != "broadcast" and is_last and rank and is_static(value.shape[-1], *cut)
    keeps_runs = keeps_runs and not any(n % ball.span for n in (value.shape[-1], *cut))
    return Reach(low, high, Ball(centre, radii, ball.span) if keeps_runs else None)
