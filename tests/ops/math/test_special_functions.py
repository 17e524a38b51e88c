import numpy as np

from tensorlet.core.signatures import signature
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects

NAN, INF = np.nan, np.inf
SINGLE = {"rtol": 1e-4, "atol": 1e-5, "why": "TensorFlow loses digits in float32; the float64 cases are strict"}
SIZES = [1e-8, 0.01, 0.3, 0.5, 0.99, 1, 1.4, 1.6, 2, 3.7, 6.4, 6.6, 11.5, 39, 41, 70]
POINTS = {
    "Dawsn": [0, *SIZES, 1e5, -0.7, -9, NAN],
    "Digamma": [0, *SIZES, 1e4, -0.3, -1, -2.5, -40.25, INF, NAN],
    "Erfinv": [0, 1e-3, 0.3, -0.6, 0.999, -0.99999, 1, -1, NAN],
    "Expint": [0, *SIZES, -1, NAN],
    "FresnelCos": [0, *SIZES, -0.7, -9, INF, NAN],
    "FresnelSin": [0, *SIZES, -0.7, -9, INF, NAN],
    "Lgamma": [0, *SIZES, 1e4, -0.3, -1, -2.5, -40.25, INF, -INF, NAN],
    "Ndtri": [0, 1e-30, 1e-3, 0.3, 0.5, 0.9, 0.99999, 1, NAN],
    "Spence": [0, *SIZES, 1e5, -1, NAN],
}
GRIDS = {
    "Igamma": ([-1, 0, 0.1, 0.5, 1, 2, 7.5, 60], [-1, 0, 1e-3, 0.4, 1, 2.5, 9, 55, 70, NAN]),
    "Polygamma": ([0, 1, 2, 5, 1.5], [0.1, 1, 2.5, 40, -0.3, -3.7, NAN]),
    "Zeta": ([0.5, 1, 1.1, 2, 3, 4.5, 20], [0.3, 1, 2.5, 40, 0, -2, -0.3, -3.7, NAN]),
}
GRIDS |= dict.fromkeys(["Igammac", "IgammaGradA", "RandomGammaGrad"], GRIDS["Igamma"])
GRIDS["RandomGammaGrad"] = ([-1, 0, 0.1, 0.5, 1, 2, 7.5], GRIDS["Igamma"][1])  # TensorFlow's underflows to 0 beyond


@record(*POINTS)
def _(g):
    for dtype in g.dtypes():
        yield case(x=np.array(POINTS[g.op], dtype))
    yield case(x=np.float32(0.25))
    yield case(x=g.array((0, 2)))
    if g.op in ("Erfinv", "Ndtri"):
        yield case(x=np.float32([-2, 2]))


@record(*GRIDS)
def _(g):
    first, second = (arg.name for arg in signature(g.op).inputs)
    for dtype in g.dtypes():
        made = case(**{first: np.array(GRIDS[g.op][0], dtype)[:, None], second: np.array(GRIDS[g.op][1], dtype)})
        yield made.within(**SINGLE) if dtype == np.float32 else made
    yield case(**{first: 2.0, second: 1.5})
    yield rejects(**{first: g.array((2,)), second: g.array((3,))})


@record("Betainc")
def _(g):
    sizes = [-1, 0.1, 1, 2.5, 30]
    grid = np.meshgrid(sizes, sizes, [-0.1, 0, 0.01, 0.4, 0.5, 0.97, 1, 1.1, NAN])
    yield case(**dict(zip("abx", grid)))
    yield case(**dict(zip("abx", np.float32(grid)))).within(**SINGLE)
    yield case(a=2.0, b=g.array((3,), low=1), x=0.3)
    yield case(a=2.0, b=3.0, x=0.3)
    yield case(a=np.float32([0, 2, 0]), b=np.float32([2, 0, 0]), x=0.3)
    yield rejects(a=g.array((1,)), b=g.array((3,)), x=0.3)


test_op = suite(__name__)
