import math

import ml_dtypes
import numpy as np
import pytest

from tensorlet.compiler.llvm import transcendental, trigonometry
from tests.compiler.support import ISAS, Compiled, check, on_numpy

EXACT = {
    **{
        name: getattr(np, name)
        for name in (*transcendental.FUNCTIONS, *trigonometry.FUNCTIONS)
        if name in vars(np) and name != "atan2"
    },
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}


def assert_within_ulps(got, exact, ulps=8):
    with np.errstate(all="ignore"):
        want = exact.astype(got.dtype)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    room = (ulps * np.spacing(np.abs(np.where(finite, want, 0))))[finite] + 2.5 * np.finfo(got.dtype).tiny
    assert (np.abs(got[finite] - exact[finite]) <= room).all()


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", EXACT)
def test_polynomials_are_within_a_few_ulp(name, dtype, isa):
    near_one = 1 + np.outer([1, -1], np.geomspace(1e-16, 1, 500)).ravel()
    turns = np.geomspace(1, 1e6, 2000).round() * np.pi / 2
    ranges = [np.geomspace(1e-30, 1e30, 20_000), np.linspace(0, 10, 40_000), np.linspace(10, 720, 20_000)]
    sizes = np.concatenate([*ranges, near_one, turns])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan]]).astype(dtype)
    (got,) = Compiled(lambda xp, x: [xp.map(name, x)], [x], isa)([x])
    with np.errstate(all="ignore"):
        want = EXACT[name](x.astype(np.float64))
    assert_within_ulps(got, want, 8 + (np.fmin(np.abs(x), 10) ** 2 if name == "erfc" else 0))  # erfc rounds x^2


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("name", "dtype"), [("atan2", np.float32), ("atan2", np.float64), ("pow", np.float32)])
def test_functions_of_two_have_the_special_cases_of_c(name, dtype, isa):
    sizes = np.concatenate([[0, 0.5, 1, 2, 3, 2**24 - 1, 3e38, np.inf, np.nan], np.geomspace(1e-9, 1e9, 200)])
    arrays = [np.ascontiguousarray(x) for x in np.meshgrid(*[np.concatenate([sizes, -sizes]).astype(dtype)] * 2)]
    (got,) = Compiled(lambda xp, *x: [xp.map(name, *x)], arrays, isa)(arrays)
    assert_within_ulps(got, *on_numpy(lambda xp, *x: [xp.map(name, *x)], [x.astype(np.float64) for x in arrays]))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_half_value_converts_both_ways(dtype, isa):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    floats = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        ties = (halves[:-1].astype(np.float32) + halves[1:].astype(np.float32)) / 2

    def function(xp, halves, floats):
        return [xp.cast(halves, np.float32), xp.cast(floats, dtype)]

    arrays = [halves, np.concatenate([floats, ties])]
    for got, want in zip(Compiled(function, arrays, isa)(arrays), on_numpy(function, arrays)):
        np.testing.assert_array_equal(got.astype(np.float32), want.astype(np.float32))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint32])
def test_integer_division_never_traps(dtype, isa):
    values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 7], dtype)
    values = np.concatenate([values, -values])
    check(lambda xp, a, b: [a // b, a % b, xp.rem(a, b)], [values[:, None], values], isa)


@pytest.mark.parametrize("isa", ISAS)
def test_floats_out_of_range_cast_as_on_numpy(isa):
    x = np.float32([np.nan, np.inf, -np.inf, 3e9, -3e9, 1e20, 300.7, -1.5, -0.0])
    check(lambda xp, x: [xp.cast(x, d) for d in (np.int8, np.uint8, np.int32, np.uint32, np.int64, bool)], [x], isa)


def test_denormals_are_flushed_inside_compiled_code_only():
    x = np.float32([1e-30] * 4)
    assert not Compiled(lambda xp, x: [x * 1e-10], [x])([x])[0].any()
    assert (x * np.float32(1e-10)).all()
