"""Complex numbers and Fourier transforms in machine code, against NumPy."""

import numpy as np
import pytest

from tensorlet.compiler.ir.tracer import Declined
from tests.compiler.support import ISAS, Compiled, assert_close, check, on_numpy, trace

LENGTHS = [[2], [6], [512], [400], [2 * 7 * 13], [3, 22], [4, 1, 10]]


def signal(*shape, real=False):
    x = np.random.default_rng(shape).normal(size=(*shape, 2)).astype(np.float32)
    return x[..., 0].copy() if real else x.view(np.complex64)[..., 0]


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(("number", "lengths"), [*enumerate(LENGTHS)])
def test_transforms_crop_and_pad_as_numpy_does(kind, number, lengths):
    x = signal(19, *(length + number % 3 - 1 for length in lengths[:-1]), lengths[-1] - number % 2, real=kind == "rfft")
    x = x if x.size else signal(19, 4, 2, 9, real=kind == "rfft")
    check(lambda xp, x: [xp.fft(kind, x, lengths)], [x], ISAS[number % len(ISAS)], 1e-6)


def test_rows_are_independent_at_any_count():
    def function(xp, x):
        return [abs(xp.fft("rfft", x, [32]))]

    compiled = Compiled(function, [signal(5, 32, real=True)], varying=5)
    for rows in (2, 8, 37):
        x = signal(rows, 32, real=True)
        x[1] = np.nan
        assert_close(compiled([x], [rows]), on_numpy(function, [x]))


@pytest.mark.parametrize(("kind", "length"), [("fft", 34), ("rfft", 9), ("fft", 1 << 15)])
def test_other_lengths_are_left_to_numpy(kind, length):
    with pytest.raises(Declined):
        trace(lambda xp, x: [xp.fft(kind, x, [length])], [signal(2, length, real=kind == "rfft")])


@pytest.mark.parametrize("isa", ISAS)
def test_arithmetic(isa):
    def function(xp, a, b):
        moved = xp.pad(xp.concat([a, xp.conj(b)], 0), [(1, 0), (0, 2)], 1j)
        chosen = xp.where(abs(a) > 1, a / b, xp.exp(-a) * b + 2j)
        totals = xp.reduce("sum", a - xp.cast(xp.real(b), a.dtype), [0]), xp.scan("sum", a, 1)
        return [moved, chosen, *totals, xp.dot(a, xp.transpose(b, [1, 0])), a == a[:1], xp.cast(b, np.int32)]

    check(function, [signal(5, 11), signal(11, 5).T.copy()], isa)


def test_lengths_and_quotients_do_not_overflow():
    z = np.complex64([1e30 + 1e30j, 1e-30j, complex(np.inf, np.nan), 0])
    length, quotient = Compiled(lambda xp, z: [abs(z), z / z], [z])([z])
    np.testing.assert_allclose(length, np.abs(z), 1e-6)
    np.testing.assert_allclose(quotient[:2], 1, 1e-6)
