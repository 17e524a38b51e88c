"""The kernel for the random stream. Each lane computes a whole block."""

from __future__ import annotations

import numpy as np

from tensorlet.compiler.ir.extents import ceil_div
from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.routines.random import block
from tensorlet.compiler.schedule.terms import Philox

_UINT64 = np.dtype(np.uint64)
_TASK_BLOCKS = 256


def generate(spec: Philox, machine: Machine) -> Kernel:
    b = KernelBuilder(machine)
    lanes = 2 * machine.lanes(8)  # two registers' worth, so that one's products hide the other's delay
    key, start, high = (vectors.load(b, b.at(spec.stream, part), _UINT64, lanes, 0) for part in range(3))

    def blocks(first: Int, count: Int | None) -> None:
        low = start + vectors.splat(b, first, _UINT64, lanes) + vectors.ramp(b, 1, lanes, _UINT64)
        front, back = block(key, low, high + (low < start).resized(_UINT64))
        words = front.shuffled([lane + side for lane in range(lanes) for side in (0, lanes)], back)
        vectors.store(words, b.at(spec.out, 4 * first), 1, count and 2 * count)

    b.in_vectors(b.begin * _TASK_BLOCKS, b.smaller(b.end * _TASK_BLOCKS, b.number(spec.rows)), lanes, blocks)
    return b.finish(f"{spec.rows} random blocks", ceil_div(spec.rows, _TASK_BLOCKS), spec.rows * 64 // lanes)
