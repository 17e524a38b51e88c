"""Products of bytes, of 16-bit integers and of bfloat16.

Where the host lacks an instruction, plain vector code stands in for that one, and all around it runs as it would.
"""

import random
import re
from contextlib import ExitStack
from unittest import mock

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np
import pytest

from tensorlet.compiler import machine
from tensorlet.compiler.llvm import dots, elementwise, jit, vectors
from tensorlet.compiler.llvm.kernel import KernelBuilder
from tensorlet.compiler.llvm.vectors import Vector
from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, Compiled, assert_close, check, on_numpy

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HOST = machine.current()


def stand_in(b, kind, left, right, total):
    count = 4 // kind.itemsize

    def parts(x, dtype):
        name = b.op(f"bitcast {x.type} {x} to <{x.lanes * count} x i{8 * kind.itemsize}>")
        whole = Vector(b, name, np.dtype(dtype), x.lanes * count)
        picked = (whole.shuffled([*range(first, whole.lanes, count)]) for first in range(count))
        return [elementwise.cast(part, total.dtype) for part in picked]

    for x, y in zip(parts(left, kind), parts(right, np.int8 if count == 4 else kind)):
        total = total + x * y
    return total


@pytest.fixture
def pretend():
    with ExitStack() as stack:

        def patch(name, value):
            if getattr(HOST, name) != value or HOST.isa != ISAS[0]:
                stack.enter_context(mock.patch.object(machine.Machine, name, value))
                stack.enter_context(mock.patch.object(dots, "instruction", stand_in))

        yield patch


def levels(rng, shape, dtype):
    """Half of them are at the ends of the range, where an instruction that saturates would show."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    spread = rng.integers(low, high, shape, endpoint=True)
    return np.where(rng.random(shape) < 0.5, spread, rng.choice([low, high], shape)).astype(dtype)


def layer(seed, make):
    """A product or a padded convolution: the function of `xp`, the input and the weights, and their two shapes."""
    r = random.Random(seed)
    depth, outputs, rows = r.choice([3, 8, 30, 64, 300]), r.choice([5, 16, 40, 100]), r.choice([1, 7, 50])
    if seed % 2:
        shapes = r.choice([((rows, depth), (depth, outputs)), ((2, rows, depth), (2, depth, outputs))])
        return (lambda xp, x, w: xp.dot(x, w)), *map(make, shapes, (0, 1))
    groups, strides = r.choice([1, 1, 2]), (r.randint(1, 2), 1)
    shapes = (2, 9, 6, depth * groups), (r.choice([1, 3]), 3, depth, outputs * groups)
    return (lambda xp, x, w: xp.conv(xp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), w, strides, (1, 1))), *map(
        make, shapes, (0, 1)
    )


def check_integers(seed, isa, kinds, zero=0):
    rng = np.random.default_rng(seed)
    product, x, weights = layer(seed, lambda shape, side: levels(rng, shape, kinds[side]))

    def function(xp, x):
        return [xp.maximum(product(xp, xp.cast(x, np.int32) - zero, weights.astype(np.int32)), -999)]

    options = {"cache": 1 << 14 if seed % 3 == 0 else None, "varying": x.shape[0] if seed % 4 == 1 else None}
    return " ".join(check(function, [x], isa, **options).kernels)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(12))
def test_integers_are_exact(seed, isa):
    kinds = [(np.int8, np.int8), (np.uint8, np.int8), (np.int16, np.int16), (np.int32, np.int32)][seed // 3]
    kernels = check_integers(seed, isa, kinds, 17 if kinds[0] == np.uint8 else 0)
    assert "product" in kernels
    if HOST.is_x86:
        assert (f"and {np.dtype(kinds[1]).name}" in kernels) == (kinds[1] != np.int32)


@pytest.mark.parametrize("byte", ["uint8", "int8"])
@pytest.mark.parametrize("seed", range(1, 7))
def test_bytes_go_four_at_a_time(seed, byte, pretend):
    pretend("multiplied_bytes", byte)
    given, zero = [(np.int8, 0), (np.uint8, 0), (np.uint8, 200)][seed % 3]
    assert re.search(f"of ({byte}|int16) and int8", check_integers(seed, ISAS[0], (given, np.int8), zero))


@pytest.mark.skipif(not HOST.is_x86, reason="the instruction is x86's")
@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(1, 9))
def test_sums_in_16_bits_are_used_only_where_they_cannot_overflow(seed, isa):
    rng = np.random.default_rng(seed)
    product, x, weights = layer(seed, lambda shape, side: rng.choice([-32, 32, 5] if side else [0, 255, 255, 9], shape))
    x, zero = x.astype(np.uint8), 200 * (seed % 3 == 0)

    def kernels():
        function = lambda xp, x: [product(xp, xp.cast(x, np.int32) - zero, weights.astype(np.int32))]  # noqa: E731
        with mock.patch.object(machine.Machine, "multiplied_bytes", None):
            return " ".join(check(function, [x], isa, varying=x.shape[0] if seed % 4 == 1 else None).kernels)

    has_odd_groups = weights.shape[-2] % 8 and x.shape[-1] > weights.shape[-2]
    assert "of uint8" in kernels() or has_odd_groups
    if weights.shape[-2] >= 8:
        weights[..., [0, 1, 4, 5], -1] = [32, 33, 32, 32]
        assert "of int16" in kernels()


@pytest.mark.parametrize("seed", range(6))
def test_bfloat16_is_used_when_it_is_exact_or_asked_for(seed, pretend):
    pretend("multiplies_bfloat16", True)
    product, x, weights = layer(seed * 4 + seed % 2, lambda shape, side: noise(side, shape))
    rounded = weights.astype(BFLOAT16).astype(np.float32)

    def narrow(xp, x):
        return [product(xp, xp.cast(xp.cast(x, BFLOAT16), np.float32), rounded)]

    def wide(xp, x):
        return [product(xp, x, weights)]

    exact = check(narrow, [x], ISAS[0])
    assert "bfloat16" not in " ".join(check(wide, [x], ISAS[0]).kernels)
    if "of bfloat16" in " ".join(exact.kernels):
        assert_close(Compiled(wide, [x], precision="bfloat16")([x]), on_numpy(narrow, [x]))
    else:
        assert weights.shape[-2] % 2 and x.shape[-1] > weights.shape[-2]  # groups of an odd depth


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [np.dtype(np.int8), BFLOAT16], ids=str)
def test_weights_stay_narrow_for_a_few_rows(dtype, isa):
    weights = (noise(0, (300, 70)) * 30).astype(dtype).astype(np.float32)
    x = noise(1, (2, 300))
    x[1, 5] = np.inf
    assert f"and {dtype.name}" in " ".join(check(lambda xp, x: [xp.dot(x, weights)], [x], isa, cache=1 << 14).kernels)
    weights[-1, -2] += 0.001
    assert " and " not in " ".join(check(lambda xp, x: [xp.dot(x, weights)], [x], isa, cache=1 << 14).kernels)


@pytest.mark.parametrize(
    ("isa", "cpu", "features", "kind", "mnemonic"),
    [
        ("avx512", "znver5", "", np.uint8, "vpdpbusd"),
        ("avx512", "znver5", "", BFLOAT16, "vdpbf16ps"),
        ("avx512", "skylake-avx512", "", np.int16, "vpmaddwd"),
        ("avx512", "skylake-avx512", "", np.uint8, "vpmaddubsw"),
        ("avx2", "alderlake", "", np.uint8, "vpdpbusd"),
        ("neon", "generic", "+neon,+dotprod", np.int8, "sdot"),
    ],
)
def test_each_instruction_is_emitted(isa, cpu, features, kind, mnemonic):
    triple = "aarch64-unknown-linux-gnu" if isa == "neon" else "x86_64-unknown-linux-gnu"
    size = {"avx512": 64, "avx2": 32, "neon": 16}[isa]
    b = KernelBuilder(machine.Machine(isa, triple, cpu, features, size, 32, 1 << 15, 1 << 20, 1))
    words = 2 if mnemonic == "vpmaddubsw" else 1
    types = np.int32, np.int32, np.float32 if kind == BFLOAT16 else np.int32
    operands = [vectors.load(b, b.address("%scratch", 64 * n), np.dtype(x), size // 4) for n, x in enumerate(types)]
    vectors.store(dots.accumulate(b, np.dtype(kind), *[[x] * words for x in operands[:2]], operands[2]), "%scratch")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assert mnemonic in jit.emit(b.finish("", 1, 1).text, triple, cpu, features, assembly=True)
