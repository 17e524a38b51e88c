"""One step of a product of narrow numbers: each 32-bit lane takes in two, four or eight places of the depth at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.kernel import KernelBuilder
from tensorlet.compiler.llvm.vectors import INT32, Vector
from tensorlet.core.arrays import FLOAT32

_PAIR_SUMS = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}
_BYTE_SUMS = {4: "llvm.x86.ssse3.pmadd.ub.sw.128", 8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}


def words(x: Vector) -> Vector:
    lanes = x.lanes * x.dtype.itemsize // 4
    return Vector(x.builder, x.builder.op(f"bitcast {x.type} {x} to <{lanes} x i32>"), INT32, lanes)


def instruction(b: KernelBuilder, kind: np.dtype, left: Vector, right: Vector, total: Vector) -> Vector:
    """`left` has words of `kind`. Those of `right` have the same, but that its bytes are always signed."""
    element = "bfloat" if total.dtype == FLOAT32 else f"i{8 * kind.itemsize}"
    parts = f"<{total.lanes * 4 // kind.itemsize} x {element}>"
    operands = [(parts, b.op(f"bitcast {x.type} {x} to {parts}")) for x in (left, right)]
    if kind == np.int16:
        return total + total.renamed(b.call(total.type, _PAIR_SUMS[total.lanes], *operands))
    if kind == np.int8:
        name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    else:
        name = f"llvm.x86.{'avx512.vpdpbusd' if kind == np.uint8 else 'avx512bf16.dpbf16ps'}.{32 * total.lanes}"
    return total.renamed(b.call(total.type, name, (total.type, total), *operands))


def _in_halves(b: KernelBuilder, left: Sequence[Vector], right: Sequence[Vector], total: Vector) -> Vector:
    """Two words of bytes. Each half of a lane sums four products, which is exact only if they are known to be small."""
    parts, halves = f"<{4 * total.lanes} x i8>", vectors.literal(b, 1, np.dtype(np.int16), 2 * total.lanes)
    sums = []
    for pair in zip(left, right):
        operands = [(parts, b.op(f"bitcast {x.type} {x} to {parts}")) for x in pair]
        sums.append(halves.renamed(b.call(halves.type, _BYTE_SUMS[total.lanes], *operands)))
    operands = [(x.type, str(x)) for x in (sums[0] + sums[1], halves)]
    return total + total.renamed(b.call(total.type, _PAIR_SUMS[total.lanes], *operands))


def accumulate(
    b: KernelBuilder, kind: np.dtype, left: Sequence[Vector], right: Sequence[Vector], total: Vector
) -> Vector:
    """It keeps its place in the program, for the reason that `KernelBuilder.accumulate` gives."""
    result = _in_halves(b, left, right, total) if len(left) > 1 else instruction(b, kind, left[0], right[0], total)
    return result.renamed(b.do(b.held(result.type, result)))
