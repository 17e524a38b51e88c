"""The kernels whose steps depend on each other: scatters and scans."""

from __future__ import annotations

from tensorlet.compiler.ir.values import COMBINERS
from tensorlet.compiler.llvm import elementwise, vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder, lanes_for
from tensorlet.compiler.llvm.vectors import INT64, Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule.terms import Scan, Scatter, Term
from tensorlet.core.arrays import identity_of, summing_type


def scatter(spec: Scatter, machine: Machine) -> Kernel:
    assert spec.out.buffer is not None and spec.indices.buffer is not None and spec.updates.buffer is not None
    given = spec.updates.buffer.dtype
    b, dtype, index_type = KernelBuilder(machine), spec.out.buffer.dtype, spec.indices.buffer.dtype
    lanes, width = lanes_for(machine, [Term("load", dtype)], spec.width), b.number(spec.width)

    def update(number: Int) -> None:
        row = b.index(vectors.load(b, b.at(spec.indices, number), index_type, 1).resized(INT64).lane(0))

        def part(position: Int, count: Int | None) -> None:
            value = vectors.load(b, b.at(spec.updates, number * width + position), given, lanes, 1, count)
            value = value.converted("fpext", dtype)
            address = b.at(spec.out, row * width + position)
            if spec.kind != "set":
                old = vectors.load(b, address, dtype, lanes, 1, count, fresh=True)
                value = elementwise.apply(COMBINERS[spec.kind], [old, value], dtype)
            vectors.store(value, address, 1, count)

        with b.when(b.compare("ult", row, b.number(spec.rows))):
            b.in_vectors(0, width, lanes, part)

    b.each(0, b.number(spec.indices.size), update)
    return b.finish(f"scatter {spec.kind} of {spec.indices.size} rows of {spec.width}", 1, spec.updates.size // lanes)


def scan(spec: Scan, machine: Machine) -> Kernel:
    assert spec.out.buffer is not None
    b, dtype = KernelBuilder(machine), spec.out.buffer.dtype
    outer, length, width = spec.shape
    wide = summing_type(dtype) if spec.kind == "sum" else dtype
    lanes = lanes_for(machine, [Term("load", dtype)], width)
    steps, spacing = b.number(length), b.number(width)

    def line(start: Int, count: Int | None) -> None:
        def step(index: Int, state: list[Vector]) -> list[Vector]:
            value = vectors.load(b, b.at(spec.source, start + index * spacing), dtype, lanes, 1, count)
            total = elementwise.apply(COMBINERS[spec.kind], [state[0], value.converted("fpext", wide)], wide)
            vectors.store(total.converted("fptrunc", dtype), b.at(spec.out, start + index * spacing), 1, count)
            return [total]

        b.fold(0, steps, 1, [vectors.literal(b, identity_of(spec.kind, dtype), wide, lanes)], step)

    b.each(
        b.begin,
        b.end,
        lambda n: b.in_vectors(0, spacing, lanes, lambda at, count: line(n * steps * spacing + at, count)),
    )
    return b.finish(f"running {spec.kind} over {list(spec.shape)}", outer, 4 * spec.out.size // lanes)
