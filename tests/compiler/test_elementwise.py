import math

import ml_dtypes
import numpy as np
import pytest

from tests.compiler.support import ISAS, Compiled, check, on_numpy

EXACT = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", EXACT)
def test_polynomials_are_within_a_few_ulp(name, isa):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 20_000), np.linspace(0, 10, 40_000), np.linspace(10, 100, 9_000)])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan]]).astype(np.float32)
    (got,) = Compiled(lambda xp, x: [xp.map(name, x)], [x], isa)([x])
    with np.errstate(all="ignore"):
        want = EXACT[name](x.astype(np.float64))
        finite = np.isfinite(want.astype(np.float32))
        np.testing.assert_array_equal(got[~finite], want.astype(np.float32)[~finite])
    x, got, want = x[finite], got[finite], want[finite]
    ulps = 8 + (np.minimum(np.abs(x), 10) ** 2 if name == "erfc" else 0)  # erfc rounds its exponent, x^2
    assert (np.abs(got - want) <= ulps * np.spacing(np.abs(want).astype(np.float32)) + 3e-38).all()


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
