from itertools import product

import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import SPECIALS, case, gradient_departs, record, rejects

BANDS = [0, 1, -2, [1], [-1, 1], [1, 2], [-2, -1], [-2, 2], [0, 2]]
MATRICES = [(3, 3), (2, 3, 5), (5, 3)]


def variants(g):
    """Shapes of matrices, with their packed diagonals, and the op's band arguments."""
    aligns = ["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"]
    for index, (shape, k) in enumerate(product(MATRICES, BANDS if g.op[-2] == "V" else [0])):
        packed = tf.linalg.diag_part(g.array(shape), k=k).numpy()
        band = {"k": k} if g.op[-2] == "V" else {}
        yield shape, packed, band | ({"align": aligns[index % 4]} if g.op.endswith("V3") else {})


@record("MatrixDiag", "BatchMatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def _(g):
    def rest(dtype=np.float32, **changes):
        defaults = {"k": 0, "num_rows": -1, "num_cols": -1, "padding_value": g.array((), dtype)}
        return {} if g.op[-2] != "V" else defaults | changes

    for dtype in g.dtypes():
        yield case(diagonal=g.array((2, 3), dtype), **rest(dtype))
    yield case(diagonal=np.float32(SPECIALS), **rest())
    for shape in ((0, 2), (2, 0)):
        yield case(diagonal=g.array(shape), **rest())
    for shape, packed, band in variants(g):
        yield case(diagonal=packed, **rest(**band))
        yield case(diagonal=packed, **rest(num_rows=shape[-2], num_cols=shape[-1], **band))
    yield rejects(diagonal=g.array(()), **rest())
    if g.op[-2] == "V":
        yield case(diagonal=g.array((2,)), **rest(k=1, num_cols=5))
        for changes in ({"num_rows": 1}, {"num_rows": 4, "num_cols": 4}, {"k": [1, 0]}, {"k": [-1, 1]}):
            yield rejects(diagonal=g.array((2, 2)), **rest(**changes))


@record("MatrixDiagPart", "BatchMatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def _(g):
    def rest(dtype=np.float32, **changes):
        return {} if g.op[-2] != "V" else {"k": 0, "padding_value": g.array((), dtype)} | changes

    for dtype in g.dtypes():
        yield case(input=g.array((2, 3, 4), dtype), **rest(dtype, k=[-1, 2]))
    for shape in ((0, 2, 2), (2, 0)):
        yield case(input=g.array(shape), **rest())
    for shape, _, band in variants(g):
        yield case(input=g.array(shape), **rest(**band))
    yield rejects(input=g.array((3,)), **rest())
    if g.op[-2] == "V":
        for k in (3, -2, [1, 0], [0, 1, 2]):
            yield rejects(input=g.array((2, 3)), **rest(k=k))


@record("MatrixSetDiag", "BatchMatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def _(g):
    main = {} if g.op[-2] != "V" else {"k": 0}
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3, 4), dtype), diagonal=g.array((2, 3), dtype), **main)
    yield case(input=g.array((0, 2)), diagonal=g.array((0,)), **main)
    for shape, packed, band in variants(g):
        yield case(input=g.array(shape), diagonal=packed, **band)
    yield rejects(input=g.array((2, 3)), diagonal=g.array((3,)), **main)
    yield rejects(input=g.array((2,)), diagonal=g.array((2,)), **main)


@record("Diag")
def _(g):
    for dtype in g.dtypes():
        yield case(diagonal=g.array((2, 3), dtype))
    yield case(diagonal=np.float32(SPECIALS))
    yield case(diagonal=g.array((0,)))
    yield rejects(diagonal=g.array(()))


@record("DiagPart")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3, 2, 3), dtype))
    yield case(input=g.array((0, 0)))
    for shape in ((2, 3), (2,)):
        yield rejects(input=g.array(shape))


@record("MatrixBandPart", "BatchMatrixBandPart")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 4, 5), dtype), num_lower=1, num_upper=2)
    for lower, upper in np.int64([(-1, 0), (0, -1), (0, 0), (-1, -1), (4, 3)]):
        yield case(input=np.full((4, 3), np.nan), num_lower=lower, num_upper=upper)
    yield case(input=g.array((0, 3)), num_lower=0, num_upper=0)
    yield rejects(input=g.array((2, 3)), num_lower=3, num_upper=0)
    yield rejects(input=g.array((3,)), num_lower=0, num_upper=0)


gradient_departs(
    "MatrixDiagV2",
    "MatrixDiagPartV2",
    "MatrixSetDiagV2",
    why="TensorFlow's gradient aligns a band of several diagonals as version 3 does",
    when=lambda call, index: call.inputs[2 if "Set" in call.op else 1].size == 2,
)

test_op = suite(__name__)
