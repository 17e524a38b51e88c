"""Runs neighbouring elementwise kernels stretch by stretch, so that memory which they share is fetched once.

Fusion gives a kernel one result. An optimizer's step has several, all from one gradient.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from tensorlet.compiler.ir.extents import is_static, same
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import layout, pieces
from tensorlet.compiler.schedule.layout import View
from tensorlet.compiler.schedule.steps import Step
from tensorlet.compiler.schedule.terms import Loops, loads

_MAX_STRETCHES = 512


def _length(step: Step) -> int:
    """How many elements the step has, if each depends only on scalars and on the same element of whole buffers."""
    kernel = step.kernel
    if not isinstance(kernel, Loops) or kernel.inner or kernel.generic or kernel.unless_same:
        return 0
    size = kernel.out.size
    if not is_static(size) or any(leaf.primitive != "load" for leaf in loads(kernel.term)):
        return 0
    for view in step.views():
        buffer = view.buffer
        if buffer is None or not is_static(buffer.size, view.offset, *(n for level in view.levels for n in level)):
            return 0
        if buffer.size != 1 and not (buffer.size == view.size == size and layout.is_dense(view.levels)):
            return 0
    return size


def _stretch(step: Step, start: int, length: int) -> Step:
    def part(view: View) -> View:
        ((_, stride),) = view.levels
        return replace(view, offset=view.offset + start * stride, levels=((length, stride),))

    views = {view: part(view) for view in step.views()}
    return Step("kernel", step.origin, pieces.piece(step.kernel, views, lambda product: product), whole=step)


def interleave(steps: Sequence[Step], machine: Machine) -> list[Step]:
    result: list[Step] = []
    for size, run in groupby(steps, _length):
        group = list(run)
        touched = [
            {view.buffer for view in step.views() if view.buffer and not same(view.buffer.size, 1)} for step in group
        ]
        start = 0
        for stop in range(1, len(group) + 1):
            if stop == len(group) or not size or touched[stop].isdisjoint(set().union(*touched[start:stop])):
                result += _together(group[start:stop], size, machine)
                start = stop
    return result


def _together(chain: list[Step], size: int, machine: Machine) -> list[Step]:
    length = max(machine.l2_bytes // 64, size // _MAX_STRETCHES) // 64 * 64
    if len(chain) < 2 or not length or size < 2 * machine.threads * length:
        return chain
    blocks = [[_stretch(step, start, min(length, size - start)) for step in chain] for start in range(0, size, length)]
    return [Step("bands", chain[-1].origin, blocks=blocks)]
