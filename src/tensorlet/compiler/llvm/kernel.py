"""What all kernels share: their calling convention, their arguments, and evaluating terms.

A kernel is `void (ptr arguments, ptr bases, i64 begin, i64 end, ptr scratch)`; it does the tasks `begin` to `end`.
An argument is a pair of a base's number and an offset from it. Since addresses and symbolic extents are arguments,
kernels that differ only in those have the same text, and are compiled once.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

from tensorlet.compiler.ir.extents import Extent, is_static, key, nominal
from tensorlet.compiler.llvm import elementwise, vectors
from tensorlet.compiler.llvm.builder import Builder, Int
from tensorlet.compiler.llvm.vectors import INT64, Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule.layout import Levels, View, must
from tensorlet.compiler.schedule.terms import Term, view_of, walk

Locate = Callable[[View], tuple[Int, Int]]
"""Gives the offset of the current point in a view, and the stride from lane to lane."""
_VALUE = re.compile(r"%\w+")
_MULTIPLY_ADD = re.compile(r"call (<(\d+) x \w+>) @llvm.fmuladd.v\d+f(\d+)")
_LONG_CHAIN, _MOST_CHAINS, _MOST_CYCLES = 15, 6, 320


@dataclass
class Kernel:
    text: str
    arguments: list[View | Extent]
    """A view stands for its start."""
    tasks: Extent
    cycles: Extent
    """An estimate, from which the number of threads follows."""
    description: str
    multiply_adds: Extent = 0
    scratch: int = 0
    """Bytes for each thread."""


class KernelBuilder(Builder):
    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine, self.fuses = machine, machine.isa != "baseline"
        self.begin, self.end = self.index("%begin"), self.index("%end")
        self._arguments: list[View | Extent] = []
        self._loaded: dict[Any, str] = {}

    def _word(self, position: int) -> str:
        return self.at_entry(f"load i64, ptr {self.at_entry(f'getelementptr i64, ptr %arguments, i64 {position}')}")

    def argument(self, number: View | Extent, identity: Any = None) -> Int:
        """A number that is passed when the kernel runs. Those with one `identity` are passed once."""
        if identity is None or identity not in self._loaded:
            self._arguments.append(number)
            self._loaded[identity] = self._word(2 * len(self._arguments) - 1)
        return self.index(self._loaded[identity])

    def number(self, extent: Extent) -> Int:
        return extent if is_static(extent) else self.argument(extent, key(extent))

    def pointer(self, view: View) -> str:
        if view not in self._loaded:
            self._arguments.append(view)
            start, offset = "%scratch", self._word(2 * len(self._arguments) - 1)
            if view.buffer is None or view.buffer.kind != "scratch":
                base = self.at_entry(f"getelementptr ptr, ptr %bases, i64 {self._word(2 * len(self._arguments) - 2)}")
                start = self.at_entry(f"load ptr, ptr {base}")
            self._loaded[view] = self.at_entry(f"getelementptr i8, ptr {start}, i64 {offset}")
        return self._loaded[view]

    def redirect(self, view: View, start: str) -> None:
        """From here on, the view is taken to start there."""
        self._loaded[view] = start

    def at(self, view: View, offset: Int) -> str:
        return self.address(self.pointer(view), offset, must(view.buffer).dtype.itemsize)

    def all_true(self, flags: View, offsets: Sequence[Int]) -> str:
        found = (vectors.load(self, self.at(flags, offset), must(flags.buffer).dtype, 1) for offset in offsets)
        return reduce(lambda a, b: a & b, found).lane(0)

    def digits(self, position: Int, extents: Sequence[Int]) -> list[Int]:
        """A row-major position as one index for each extent."""
        result = []
        for extent in reversed(extents[1:]):
            above = position // extent
            result.append(position - above * extent)
            position = above
        return [position, *reversed(result)][: len(extents)]

    def offset(self, position: Int, levels: Levels) -> Int:
        digits = self.digits(position, [0, *(self.number(extent) for extent, _ in levels[1:])])
        return sum(digit * self.number(stride) for digit, (_, stride) in zip(digits, levels))

    def evaluate(
        self,
        term: Term,
        locate: Locate,
        lanes: int,
        count: Int | None,
        anchor: Vector | None = None,
        loaded: Mapping[Term, Vector] | None = None,
    ) -> Vector:
        """The term at one point, in `lanes` lanes of which `count` exist. `loaded` has leaves that are at hand."""
        values: dict[Term, Vector] = dict(loaded or {})
        for part in walk(term):
            if part in values:
                continue
            if part.primitive == "anchor":
                assert anchor is not None
                values[part] = anchor
            elif part.primitive == "literal":
                values[part] = vectors.literal(self, part.data, part.dtype, lanes)
            elif part.primitive == "load":
                values[part] = self._load(part, locate, lanes, count)
            elif part.primitive == "lookup":
                values[part] = self._lookup(part, values[part.args[0]], locate, lanes, count)
            else:
                values[part] = elementwise.apply(part.primitive, [values[arg] for arg in part.args], part.dtype)
        return values[term]

    def _load(self, term: Term, locate: Locate, lanes: int, count: Int | None) -> Vector:
        view = view_of(term)
        offset, stride = locate(view)
        if view.buffer is None:
            start = offset + self.argument(view, view)
            return vectors.splat(self, start, INT64, lanes) + vectors.ramp(self, stride, lanes)
        return vectors.load(self, self.at(view, offset), term.dtype, lanes, stride, count)

    def _lookup(self, term: Term, index: Vector, locate: Locate, lanes: int, count: Int | None) -> Vector:
        limit, spacing = map(self.number, term.data)
        offset, stride = locate(view_of(term))
        uniform = lanes == 1 or locate(view_of(term.args[0]))[1] == 0
        index = (index.shuffled([0]) if uniform else index).resized(INT64)
        index = index.at_least(0).at_most(vectors.splat(self, limit - 1, INT64, index.lanes))
        if uniform:
            offset += self.index(index.lane(0)) * spacing
        else:
            stride = index * vectors.splat(self, spacing, INT64, lanes) + vectors.ramp(self, stride, lanes)
        return vectors.load(self, self.at(view_of(term), offset), term.dtype, lanes, stride, count)

    def accumulate(self, a: Vector, b: Vector, total: Vector) -> Vector:
        """`total + a * b`, in `total`'s own register and in program order.

        Left to itself, LLVM starts loads early and moves sums between registers, until a full tile spills.
        """
        if self.machine.isa not in ("avx512", "avx2") or total.dtype.kind != "f":
            self.void('call void asm sideeffect "", "~{memory}"()')
            return a.times_plus(b, total)
        kind = "v" if self.machine.isa == "avx512" else "x"
        code = f"vfmadd231p{'s' if total.dtype.itemsize == 4 else 'd'} $2, $1, $0"
        operands = ", ".join(f"{value.type} {value}" for value in (a, b, total))
        return total.renamed(
            self.do(f'call {total.type} asm sideeffect "{code}", "={kind},{kind},{kind},0"({operands})')
        )

    def held(self, kind: str, value: Any) -> str:
        """An instruction that gives a whole vector back as it is, and that LLVM may not move past another such."""
        register = "v" if self.machine.isa == "avx512" else "x" if self.machine.is_x86 else "w"
        return f'call {kind} asm sideeffect "", "={register},0"({kind} {value})'

    def side_by_side(self, parts: Sequence[Callable[[], Any]]) -> None:
        """Writes independent parts a line of each in turn, so that their waits overlap, unless they have branches.

        To save registers LLVM would part them again, so their multiply-adds are held in that order.
        """
        bounds, block = [len(self.lines)], self.block
        for part in parts:
            part()
            bounds.append(len(self.lines))
        if len(parts) == 1 or self.block != block:
            return
        queues = [deque(self.lines[start:stop]) for start, stop in pairwise(bounds)]
        del self.lines[bounds[0] :]
        holds = self.machine.isa != "baseline"
        unwritten = {line.partition(" = ")[0] for queue in queues for line in queue}
        while queues := [queue for queue in queues if queue]:
            for queue in queues:
                name, _, instruction = queue[0].partition(" = ")
                if not unwritten.isdisjoint(_VALUE.findall(instruction or name)):  # parts share their equal lines
                    continue
                unwritten.discard(name)
                line, found = queue.popleft(), _MULTIPLY_ADD.match(instruction)
                if holds and found and int(found[2]) * int(found[3]) == 8 * self.machine.vector_bytes:
                    line = f"{name} = {self.held(found[1], self.do(instruction))}"
                self.lines.append(line)

    def in_vectors(self, start: Int, stop: Int, lanes: int, body: Callable[[Int, Int | None], Any]) -> None:
        """Calls `body(position, count)` for whole vectors, where `count` is None, and then for what is left."""
        left = (stop - start) % lanes
        self.each(start, stop - left, lambda position: body(position, None), lanes)
        if not isinstance(left, int):
            with self.when(self.compare("ne", left, 0)):
                body(stop - left, left)
        elif left:
            body(stop - left, left)

    def finish(
        self, description: str, tasks: Extent, cycles: Extent, multiply_adds: Extent = 0, scratch: int = 0
    ) -> Kernel:
        self.void("ret void")
        text = self.text("void @kernel(ptr %arguments, ptr %bases, i64 %begin, i64 %end, ptr %scratch)")
        return Kernel(text, self._arguments, tasks, cycles, description, multiply_adds, scratch)


def cycles_per_vector(term: Term | None) -> int:
    parts = walk(term) if term else []
    return sum(elementwise.cost(part.primitive, part.dtype) if part.args and not part.view else 1 for part in parts)


def chains_at_once(term: Term) -> int:
    """For how many vectors to work a term out side by side, as each one's steps wait for each other."""
    costs = [elementwise.cost(part.primitive, part.dtype) for part in walk(term) if part.args and not part.view]
    if sum(costs) <= _LONG_CHAIN or elementwise.LIBRARY_COST in costs:
        return 1
    return max(2, min(_MOST_CHAINS, _MOST_CYCLES // sum(costs)))


def lanes_for(machine: Machine, terms: Sequence[Term | None], extent: Extent) -> int:
    """The vector length for a loop of `extent` steps over these terms."""
    parts = [part for term in terms if term for part in walk(term)]
    indices = {part.args[0] for part in parts if part.primitive == "lookup"}
    lanes = machine.lanes(max(part.dtype.itemsize for part in parts if part not in indices))
    if any(elementwise.cost(x.primitive, x.dtype) == elementwise.LIBRARY_COST for x in parts if x.args and not x.view):
        lanes = min(lanes, 4)  # library calls take a lane at a time anyway
    while lanes >= 2 * nominal(extent) and is_static(extent) and lanes > 1:
        lanes //= 2
    return lanes


def describe(term: Term) -> str:
    names = dict.fromkeys(part.primitive for part in walk(term) if part.args)
    return ", ".join(names)
