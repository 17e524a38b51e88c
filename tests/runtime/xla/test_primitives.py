"""Each primitive on XLA against NumPy, on the values where StableHLO's own meaning differs."""

from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest

from tensorlet.compiler.ir.tracer import CheckFailed
from tensorlet.compiler.ir.values import POINTWISE
from tensorlet.compiler.stablehlo import elementwise, pjrt, structural
from tensorlet.core.numpy_arrays import STRUCTURAL
from tests.compiler.support import assert_close, on_numpy
from tests.runtime.xla.support import compiled, on_xla, rendered

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.1, -2.5, 3.0, 300.7, 1e4, np.inf, -np.inf, np.nan]


def check_exactly(function, *arrays):
    for number, (got, want) in enumerate(zip(on_xla(function, arrays), on_numpy(function, arrays), strict=True)):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"result {number}"
        if want.dtype in FLOATS:
            got, want = got.astype(np.float64), want.astype(np.float64)
            assert (np.signbit(got) == np.signbit(want))[want == 0].all(), f"the sign of a zero in result {number}"
        np.testing.assert_array_equal(got, want, f"result {number}")


def test_every_primitive_has_a_rendering():
    tables = elementwise._SAME, elementwise._ROUNDINGS, elementwise._FUNCTIONS, elementwise._WRITTEN_OUT
    known = {"cast", "bitcast", "iota", *structural.STRUCTURAL}.union(*tables)  # an iota of known size is a constant
    assert {*POINTWISE, *STRUCTURAL} - known == set()


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_arithmetic(dtype):
    def function(xp, a, b):
        count, exponent = b & (8 * a.dtype.itemsize - 1), b & 127
        return [a // b, a % b, xp.rem(a, b), a << count, a >> count, a**exponent, abs(a), -a, a * b, a < b]

    values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 7, 100], dtype)
    values = np.concatenate([values, -values])
    check_exactly(function, values[:, None], values)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic(dtype):
    def function(xp, a, b):
        one = xp.scalar(1, a.dtype)  # with a Python number, older NumPys widen bfloat16
        return [
            a // b,
            a % b,
            xp.rem(a, b),
            a / b,
            xp.maximum(a, b) + one,
            xp.signbit(a),
            xp.rint(a),
            a * b + a,
            a != b,
        ]

    values = np.array(SPECIALS, dtype)
    check_exactly(function, values[:, None], values)


def test_floats_are_not_treated_as_real_numbers():
    def function(xp, x, y):
        rounded = [x / 3, x / y, x + 0, (x + 1e8) - 1e8, x * 0.1 + 3.3, x / y / x, xp.sqrt((x * 1e18) * (x * 1e18))]
        narrowed = xp.cast(xp.cast(x, ml_dtypes.bfloat16), np.float32)
        return [*rounded, narrowed, x * xp.cast(x > 5, np.float32), xp.log(xp.exp(x)) == np.inf]

    check_exactly(function, np.float32([*SPECIALS, *range(100, 400)]), np.asarray(7, np.float32))


def test_large_reductions_keep_nan():
    x = np.ones((64, 300), np.float32)
    x[::2, 7] = np.nan
    check_exactly(lambda xp, x: [xp.reduce(k, xp.maximum(x, 0), [a]) for k in ("min", "max", "sum") for a in (0, 1)], x)


def test_casts():
    every = [bool, *INTEGERS, *FLOATS, np.complex64, np.complex128]
    x = np.float32([*SPECIALS, 3e9, -3e9, 1e20])
    check_exactly(lambda xp, x: [xp.cast(x, dtype) for dtype in every if dtype != np.uint64], x)
    for source in (np.array([True, False]), np.uint64([1, 2**63 + 2**40]), np.complex64([1j, 2.5]), np.float64([1e19])):
        targets = every if source.dtype != np.uint64 else [*INTEGERS, np.float32, np.float64]
        check_exactly(lambda xp, x, targets=targets: [xp.cast(x, dtype) for dtype in targets], source)


def test_bitcasts():
    def function(xp, z, n, b):
        return [xp.bitcast(z, np.int64), xp.bitcast(n, np.complex64), xp.bitcast(n, np.uint64), xp.bitcast(b, np.int8)]

    check_exactly(function, np.complex64([1 + 2j, -3j]), np.complex64([5 - 1j]).view(np.int64), np.array([True, False]))


@pytest.mark.parametrize("dtype", [bool, np.int64, np.uint64, *FLOATS, np.complex64])
def test_constants_of_every_length_keep_their_bits(dtype):
    dtype = np.dtype(dtype)
    some = [2**63 - 1, 2**53 + 1, 0] if dtype.kind in "iu" else SPECIALS
    constants = [np.resize(np.array(some, dtype), size) for size in (1, 12, 100, 1000)]
    check_exactly(lambda xp, x: [xp.concat([x, *constants], 0)], np.zeros(1, dtype))


def test_large_constants_stay_out_of_the_text_and_are_shared():
    weights, x = np.arange(90_000, dtype=np.float32).reshape(300, 300), np.ones((2, 300), np.float32)
    module = rendered(lambda xp, x: [xp.dot(x, weights)], [x])
    assert len(module.text) < 1000 and module.text.count("HIGHEST") == 2
    assert pjrt.device().constant(weights) is pjrt.device().constant(module.constants[0])


@pytest.mark.parametrize("kind", ["set", "sum", "prod", "min", "max"])
def test_indices_out_of_range_and_repeated(kind):
    def function(xp, x, at):
        updates = xp.gather(x * 3, at)
        return [updates, *(xp.scatter(kind, x, at[n], updates[n]) for n in (slice(None), 0, 1, 2))]

    check_exactly(function, np.arange(8.0).reshape(4, 2), np.int64([-1, 2**32, 1, 3, 1, 1, -(2**40), 4]))


def test_sorting_is_stable_with_nan_last():
    x = np.float32([[2, np.nan, -0.0, 0, -np.nan, -np.inf, 2, 0, np.inf]])
    check_exactly(lambda xp, x: [xp.argsort(x), xp.argsort(x > 0), xp.argsort(xp.cast(x == 2, np.uint8))], x)


@pytest.mark.parametrize("lengths", [(5,), (8,), (3, 9), (2, 4, 3, 4)])
def test_fourier_transforms_crop_and_pad(lengths):
    def function(xp, x):
        z = xp.make_complex(x, x * x)
        spectra = [xp.fft("fft", z, lengths), xp.fft("ifft", z, lengths), xp.fft("rfft", x, lengths)]
        return [xp.fft("irfft", z, lengths), *map(xp.real, spectra), *map(xp.imag, spectra)]

    arrays = [np.random.default_rng(0).normal(size=(3, 3, 4, 6))]
    assert_close(on_xla(function, arrays), on_numpy(function, arrays), 1e-12)


@pytest.mark.parametrize("place", ["before", "condition", "body", "branch"])
def test_a_failed_check_is_reported_and_ends_a_loop(place):
    """From 7 the loop would never end; from 8 only the condition's last turn sees 0."""

    def function(xp, start):
        def check(here, ok):
            if here == place:
                xp.check(ok, ValueError)

        def proceed(state):
            check("condition", state[0] > 0)
            return state[0] != 0

        def body(state):
            check("body", state[0] > 0)
            return xp.case(xp.cast(state[0] > 3, np.int32), [lambda: step(state), lambda: [state[0] - 2]])

        def step(state):
            check("branch", state[0] > 0)
            return [state[0] - 2]

        check("before", start % 2 == 0)
        return xp.loop(proceed, body, [start])

    executable = compiled(function, [np.asarray(8)])
    with pytest.raises(CheckFailed):
        executable.run([np.asarray(7)])
    with pytest.raises(CheckFailed) if place == "condition" else nullcontext():
        assert executable.run([np.asarray(8)]) == [0]


def test_buffers_stay_on_the_device_between_calls():
    device, x = pjrt.device(), np.int64([2**40 + 1, 5])
    executable, buffer = compiled(lambda xp, x: [x * 2], [x]), device.put(x)
    x[:] = 0
    for _ in range(3):
        (buffer,) = executable.launch([buffer])
    assert not isinstance(buffer, np.ndarray)
    assert device.fetch(buffer).tolist() == [2**43 + 8, 40]
