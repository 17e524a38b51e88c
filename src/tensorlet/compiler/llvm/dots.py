"""One step of a product of narrow numbers: each 32-bit lane takes in two or four places of the depth at once."""

from __future__ import annotations

import numpy as np

from tensorlet.compiler.llvm.kernel import KernelBuilder
from tensorlet.compiler.llvm.vectors import INT32, Vector
from tensorlet.core.arrays import FLOAT32

_PAIR_SUMS = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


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


def accumulate(b: KernelBuilder, kind: np.dtype, left: Vector, right: Vector, total: Vector) -> Vector:
    """It keeps its place in the program, for the reason that `KernelBuilder.accumulate` gives."""
    result = instruction(b, kind, left, right, total)
    register = "v" if b.machine.isa == "avx512" else "x" if b.machine.is_x86 else "w"
    return result.renamed(b.do(f'call {result.type} asm sideeffect "", "={register},0"({result.type} {result})'))
