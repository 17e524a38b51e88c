"""Places the boxes of an acyclic graph in rows, after Sugiyama.

An edge that skips rows gets a lane of its own in each, so it crosses no box. All edges from one box share their lanes.
"""

from __future__ import annotations

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import TypeVar

from tensorlet.base.walking import post_order

T = TypeVar("T", bound=Hashable)
MAX_LANES = 50_000
_BOX_GAP, _LANE_GAP, _SWEEPS = 24, 14, 12


@dataclass(eq=False)
class Spot:
    """A box, or a lane if it has no width. `x` is its middle."""

    row: int
    width: float = 0
    x: float = 0
    above: list[Spot] = field(default_factory=list)
    below: list[Spot] = field(default_factory=list)


def _link(upper: Spot, lower: Spot) -> Spot:
    upper.below.append(lower)
    lower.above.append(upper)
    return lower


def arrange(sources: Mapping[T, Collection[T]], widths: Mapping[T, float]) -> tuple[dict[T, Spot], list[list[Spot]]]:
    """Each box's place, and the boxes and lanes of each row from left to right."""
    order, users = post_order(sources, sources.__getitem__), defaultdict[T, list[Spot]](list)
    places: dict[T, Spot] = {}
    for box in order:
        places[box] = Spot(max((places[source].row + 1 for source in sources[box]), default=0), widths[box])
        for source in sources[box]:
            users[source].append(places[box])
    for box in reversed(order):  # a box moves down to its first user, unless that lengthens edges or it starts a branch
        starts_branch = any(len(users[source]) > 1 for source in sources[box])
        if users[box] and len(users[box]) >= len(sources[box]) and not starts_branch:
            places[box].row = min(user.row for user in users[box]) - 1
    lanes = sum(max(user.row for user in users[box]) - places[box].row - 1 for box in order if users[box])
    if lanes > MAX_LANES:
        raise ValueError(f"The picture's edges would pass {lanes:,} rows, and the limit is {MAX_LANES:,}. Open less.")
    for box in order:
        trunk = places[box]
        for user in sorted(users[box], key=lambda place: place.row):
            while trunk.row < user.row - 1:
                trunk = _link(trunk, Spot(trunk.row + 1))
            _link(trunk, user)
    rows: list[list[Spot]] = [[] for _ in range(max(place.row for place in places.values()) + 1)]
    for place in post_order([places[box] for box in order if not users[box]], lambda place: place.above):
        rows[place.row].append(place)
    _untangle(rows)
    _straighten(rows)
    return places, rows


def _untangle(rows: list[list[Spot]]) -> None:
    """Sorts each row by where its neighbours are, going down and up in turn, and keeps the best order."""

    def number(row: list[Spot]) -> None:
        for index, place in enumerate(row):
            place.x = (index + 0.5) / len(row)

    best, fewest = rows, float("inf")
    for sweep in range(_SWEEPS):
        for row in rows[:: -1 if sweep % 2 else 1]:
            if sweep:
                row.sort(key=lambda place: fmean(p.x for p in (place.below if sweep % 2 else place.above) or [place]))
            number(row)
        if (count := sum(map(_crossings, rows))) < fewest:
            best, fewest = [row.copy() for row in rows], count
    rows[:] = best


def _crossings(row: list[Spot]) -> int:
    passed: list[float] = []
    count = 0
    for place in row:
        count += sum(len(passed) - bisect(passed, lower.x) for lower in place.below)
        for lower in place.below:
            insort(passed, lower.x)
    return count


def _straighten(rows: list[list[Spot]]) -> None:
    """Lines boxes up with the boxes that they are linked to, and lanes with lanes."""
    for row in rows:
        _settle(row, [(0, 1)] * len(row))
    for sweep in range(2 * _SWEEPS + 1):
        for row in rows[:: -1 if sweep % 2 else 1]:
            wishes = []
            for place in row:
                near = (place.below if sweep % 2 else place.above) or place.below or place.above or [place]
                alike = [other for other in near if bool(other.width) == bool(place.width)]
                weight = (1 if place.width else 1e-4) if alike else 1e-8
                wishes.append((fmean(other.x for other in alike or near), weight))
            _settle(row, wishes)
    for lane in (place for row in rows for place in row if not place.width and place.above[0].width):
        _align_lanes(lane, rows)
    left = min(row[0].x - row[0].width / 2 for row in rows if row)
    for place in (place for row in rows for place in row):
        place.x -= left


def _align_lanes(first: Spot, rows: list[list[Spot]]) -> None:
    """Makes one straight line of an edge's lanes, if there is room for it."""
    chain, low, high = [first], -float("inf"), float("inf")
    for lane in chain:
        chain += [lower for lower in lane.below if not lower.width]
        row = rows[lane.row]
        index = row.index(lane)
        low = max([low, *(other.x + _distance(other, lane) for other in row[max(index - 1, 0) : index])])
        high = min([high, *(other.x - _distance(other, lane) for other in row[index + 1 : index + 2])])
    for lane in chain if low <= high else ():
        lane.x = min(max(first.above[0].x, low), high)


def _distance(left: Spot, right: Spot) -> float:
    return (left.width + right.width) / 2 + (_BOX_GAP if left.width or right.width else _LANE_GAP)


def _settle(row: list[Spot], wishes: Sequence[tuple[float, float]]) -> None:
    """Puts a row as near to the weighted wishes as its order and gaps allow, by pooling adjacent violators."""
    offsets = [0.0, *accumulate(map(_distance, row, row[1:]))]
    pools: list[tuple[float, float, int]] = []
    for (wish, weight), offset in zip(wishes, offsets):
        mean, count = wish - offset, 1
        while pools and pools[-1][0] > mean:
            other, other_weight, other_count = pools.pop()
            mean = (mean * weight + other * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        pools.append((mean, weight, count))
    for place, offset, start in zip(row, offsets, (mean for mean, _, count in pools for _ in range(count))):
        place.x = start + offset
