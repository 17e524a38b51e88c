"""Runs chains of kernels band by band, so that what passes between them stays in one core's cache.

A chain's last kernel is cut into equal ranges. Each range needs a range of the kernels before it, a little more where
windows overlap. A thread does a whole band alone, with the chain's inner buffers in its scratch memory. The same rule
gives expand-depthwise-project blocks, attention head by head, and normalisations in one pass over memory.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from tensorlet.compiler.ir.extents import is_static, nominal
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.running import arena
from tensorlet.compiler.schedule import layout, pieces, tiling
from tensorlet.compiler.schedule.layout import Buffer, View
from tensorlet.compiler.schedule.steps import Step, walk
from tensorlet.compiler.schedule.terms import Loops, Product, SkippingProduct, Term, loads, settle

_MAX_CHAIN = 14
_MAX_BANDS = 1024
_CACHE_SHARE = 0.55
"""How much of the second-level cache a band's buffers and weights may fill."""
_HANDOVER_CYCLES = 2000
"""What it costs to divide a kernel among threads and wait for them."""
_MIN_GAIN = 0.03
_WIDE_SIDES = range(5, 32)
"""Such a window is quicker from copies of many rows of pixels than in a band, which has few."""

Band = list[dict[View, View] | None]
"""For each kernel of the chain, its views in this band, or None if the band needs none of it."""


class _Option(NamedTuple):
    gain: float
    start: int
    bands: int


def _terms(step: Step) -> list[Term]:
    return [term for name in ("term", "inner") if (term := getattr(step.kernel, name, None))]


def _is_cuttable(step: Step) -> bool:
    if not isinstance(step.kernel, Loops | Product):
        return False
    window = step.kernel.inner_shape if isinstance(step.kernel, Loops) else ()
    if len(window) == 2 and all(nominal(side) in _WIDE_SIDES for side in window):
        return False
    views = step.views()
    if not is_static(*(n for view in views for level in ((view.offset, 0), *view.levels) for n in level)):
        return False
    looks_up = any(leaf.primitive == "lookup" for term in _terms(step) for leaf in loads(term))
    sized = all(view.buffer is None or is_static(view.buffer.size) for view in views)
    return sized and not looks_up and len(set(views)) == len(views) and pieces.rises(step.kernel.out)


def _bytes(buffer: Buffer, elements: int | None = None) -> int:
    return (buffer.size if elements is None else elements) * buffer.dtype.itemsize


def _band(
    chain: Sequence[Step], number: int, count: int, covering: Callable[..., Any]
) -> tuple[Band, dict[Buffer, tuple[int, int]]] | None:
    """A band, and the span of each inner buffer that it touches."""
    inner = {step.kernel.out.buffer for step in chain[:-1]}
    needed: dict[Any, tuple[int, int]] = {}
    touched: dict[Any, tuple[int, int]] = {}
    band: Band = []

    def widen(spans: dict[Any, tuple[int, int]], view: View) -> None:
        low, high = pieces.span(view)
        old = spans.get(view.buffer, (low, high))
        spans[view.buffer] = min(low, old[0]), max(high, old[1])

    for step in reversed(chain):
        out = step.kernel.out
        if step is chain[-1]:
            start, stop = (out.size * n // count for n in (number, number + 1))
        else:
            start, stop = (pieces.count_below(out, offset) for offset in needed.get(out.buffer, (0, 0)))
        views = covering(step.kernel, start, stop) if start < stop else None
        if start < stop and (views is None or (step is chain[-1] and views[out].size != stop - start)):
            return None
        for old, new in (views or {}).items():
            if old.buffer in inner:
                widen(touched, new)
                if old is not out:
                    widen(needed, new)
        band.insert(0, views)
    return band, touched


def _placed(chain: Sequence[Step], sizes: dict[Buffer, int]) -> tuple[dict[Buffer, int], int]:
    """Where each inner buffer lies in a thread's scratch memory, and how much of that there is."""
    used = [{view.buffer for view in step.views()} for step in chain]
    times = [[n for n, buffers in enumerate(used) if buffer in buffers] for buffer in sizes]
    offsets, total = arena.place([_bytes(b, n) for b, n in sizes.items()], [(t[0], t[-1]) for t in times], 0)
    return dict(zip(sizes, offsets)), total


class _Planner:
    def __init__(self, steps: Sequence[Step], machine: Machine, cycles: Callable[[Any], int]) -> None:
        self.steps, self.machine, self.cycles = steps, machine, cycles
        for step in steps:
            for term in _terms(step):
                settle(term)
        self.covering = cache(pieces.covering)
        """Chains that end at the same step cut their common kernels alike."""
        self.cuttable = [_is_cuttable(step) for step in steps]
        self.users: defaultdict[Any, list[int]] = defaultdict(list)
        for position, step in enumerate(steps):
            for inner in walk([step]):
                for view in inner.views():
                    self.users[view.buffer].append(position)

    def options(self, end: int) -> list[_Option]:
        """The ways to band a chain that ends at a step, and that nothing outside looks into."""
        found, final = [], self.steps[end].kernel.out.buffer if self.cuttable[end] else None
        earliest, weights = end, 0
        for start in range(end, max(end - _MAX_CHAIN, -1), -1):
            step = self.steps[start]
            if not self.cuttable[start] or any(view.buffer is final for view in step.reads()):
                break
            weights += sum(_bytes(view.buffer) for view in step.reads() if view.buffer and view.buffer.kind == "const")
            if start == end:
                continue
            buffer = step.kernel.out.buffer
            if (
                buffer is final
                or buffer.kind != "arena"
                or self.users[buffer][-1] > end
                or 3 * weights > self.machine.l2_bytes
            ):
                break
            earliest = min(earliest, self.users[buffer][0])
            if earliest == start and (option := self._best(start, end, weights)):
                found.append(option)
        return found

    def _best(self, start: int, end: int, weights: int) -> _Option | None:
        chain, machine, threads = self.steps[start : end + 1], self.machine, self.machine.threads
        shares = [_bytes(buffer) / threads for buffer in {step.kernel.out.buffer for step in chain[:-1]}]
        if 16 * max(shares) < machine.l2_bytes:
            return None
        # The larger a thread's share of a buffer, the more of it has left the cache by the time that it is read.
        spilled = (
            sum(share * min(1, share / (2 * machine.l2_bytes)) for share in shares) / tiling.MEMORY_BYTES_PER_CYCLE
        )
        work = [self.cycles(step.kernel) for step in chain]
        apart = sum(work) / threads + spilled + _HANDOVER_CYCLES * (len(chain) - 1) * (threads > 1)
        room, points = _CACHE_SHARE * machine.l2_bytes - weights, chain[-1].kernel.out.size
        fewest = max(threads, math.ceil(max(shares) * threads / room))
        options = []
        for count in [n for n in range(fewest, min(8 * fewest, _MAX_BANDS) + 1) if points % n == 0][:12]:
            sample = _band(chain, min(1, count - 1), count, self.covering)
            if sample is None or _placed(chain, {b: high - low for b, (low, high) in sample[1].items()})[1] > room:
                continue
            done = [
                views[step.kernel.out].size / step.kernel.out.size if views else 0
                for step, views in zip(chain, sample[0])
            ]
            together = -(-count // threads) * sum(cycles * part + 300 for cycles, part in zip(work, done))
            options.append(_Option(apart - together - weights / 8 * (threads > 1), start, count))
        best = max(options, default=None)
        return best if best and best.gain > _MIN_GAIN * apart else None

    def banded(self, chain: Sequence[Step], count: int) -> Step | None:
        bands = [found for number in range(count) if (found := _band(chain, number, count, self.covering))]
        if len(bands) < count:
            return None
        # A band's buffer starts a whole number of cache lines into the real one, so that vectors stay aligned.
        sizes: dict[Buffer, int] = {}
        for _, touched in bands:
            for buffer, (low, high) in touched.items():
                sizes[buffer] = max(sizes.get(buffer, 0), high - low // 16 * 16)
        offsets, _ = _placed(chain, sizes)
        scratch = {buffer: Buffer("scratch", buffer.dtype, size, offsets[buffer]) for buffer, size in sizes.items()}
        blocks: list[list[Step]] = []
        for band, touched in bands:
            blocks.append([])
            for step, views in zip(chain, band):
                if views:
                    local = {
                        old: View(scratch[new.buffer], new.offset - touched[new.buffer][0] // 16 * 16, new.levels)
                        if new.buffer in scratch
                        else new
                        for old, new in views.items()
                    }
                    blocks[-1].append(
                        Step("kernel", step.origin, pieces.piece(step.kernel, local, self._retiled), whole=step)
                    )
        return Step("bands", chain[-1].origin, blocks=blocks)

    def _retiled(self, product: Product) -> Product:
        """The weights are packed already, so only the tile's height may change."""
        if isinstance(product, SkippingProduct):
            return product
        axes = layout.must(layout.split(product.a.levels, (product.batch, product.rows, product.depth)))
        shape, machine = (product.batch, product.rows, product.columns), replace(self.machine, threads=1)
        factors = {product.tile[1]: 1.0} if product.packed else None
        problem = axes[1], shape, product.depth, factors, layout.must(product.a.buffer).dtype
        return replace(product, tile=tiling.choose_tile(machine, product.dtype.itemsize, *problem))


def in_bands(steps: Sequence[Step], machine: Machine, cycles: Callable[[Any], int]) -> list[Step]:
    """The steps, with the most profitable chains among them banded. `cycles` estimates a kernel's work."""
    planner = _Planner(steps, machine, cycles)
    best: list[tuple[float, _Option | None]] = [(0.0, None)]
    for end in range(len(steps)):
        choices = [
            (best[-1][0], None),
            *((best[option.start][0] + option.gain, option) for option in planner.options(end)),
        ]
        best.append(max(choices, key=lambda choice: choice[0]))
    result: list[Step] = []
    stop = len(steps)
    while stop:
        option = best[stop][1]
        start = option.start if option else stop - 1
        banded = planner.banded(steps[start:stop], option.bands) if option else None
        result += [banded] if banded else reversed(steps[start:stop])
        stop = start
    return result[::-1]
