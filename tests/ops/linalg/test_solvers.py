from itertools import product

import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, gradient_departs, record, rejects, unconjugated

SINGULAR = np.float32([[1, 2], [2, 4]])


def sound(g, shape, dtype=np.float32):
    """Matrices that are far from singular."""
    return (g.array(shape, dtype, -1, 1) + 4 * np.eye(*shape[-2:])).astype(dtype)


@record("MatrixInverse", "BatchMatrixInverse")
def _(g):
    for dtype, adjoint in product(g.dtypes(), [False, True]):
        yield case(input=sound(g, (2, 4, 4), dtype), adjoint=adjoint)
    for shape in [(1, 1), (0, 3, 3), (2, 0, 0)]:
        yield case(input=sound(g, shape))
    for x in (SINGULAR, g.array((2, 3)), g.array((3,))):
        yield rejects(input=x)


@record("MatrixDeterminant", "BatchMatrixDeterminant", "LogMatrixDeterminant")
def _(g):
    for dtype in g.dtypes():
        yield case(input=sound(g, (2, 3, 3), dtype)[:, ::-1])
    for x in (SINGULAR, g.array((0, 3, 3)), g.array((2, 0, 0))):
        yield case(input=x)
    yield rejects(input=g.array((2, 3)))


@record("MatrixSolve", "BatchMatrixSolve")
def _(g):
    for dtype, adjoint in product(g.dtypes(), [False, True]):
        yield case(matrix=sound(g, (2, 4, 4), dtype), rhs=g.array((2, 4, 3), dtype), adjoint=adjoint)
    yield case(matrix=sound(g, (3, 3)), rhs=g.array((3, 0)))
    yield rejects(matrix=SINGULAR, rhs=g.array((2, 1)))
    yield rejects(matrix=sound(g, (3, 3)), rhs=g.array((2, 1)))
    yield rejects(matrix=sound(g, (2, 3, 3)), rhs=g.array((1, 3, 1)))


@record("MatrixSolveLs", "BatchMatrixSolveLs")
def _(g):
    for dtype, shape, fast in product(g.dtypes(), [(2, 5, 3), (2, 3, 5)], [False, True]):
        yield case(matrix=sound(g, shape, dtype), rhs=g.array((*shape[:2], 2), dtype), l2_regularizer=0.5, fast=fast)
    yield case(matrix=SINGULAR, rhs=g.array((2, 1)), l2_regularizer=0.0, fast=False)
    yield rejects(matrix=np.zeros((2, 2), np.float32), rhs=g.array((2, 1)), l2_regularizer=0.0)
    yield rejects(matrix=SINGULAR, rhs=g.array((2, 1)), l2_regularizer=-1.0)


@record("MatrixTriangularSolve", "BatchMatrixTriangularSolve", "BandedTriangularSolve")
def _(g):
    def matrix(batch, dtype, lower):
        if g.op != "BandedTriangularSolve":
            return sound(g, (*batch, 5, 5), dtype)
        bands = g.array((*batch, 3, 5), dtype, -1, 1)
        bands[..., 0 if lower else -1, :] += 4
        return bands

    for dtype, lower, adjoint in product(g.dtypes(), [False, True], [False, True]):
        yield case(matrix=matrix((2,), dtype, lower), rhs=g.array((2, 5, 3), dtype), lower=lower, adjoint=adjoint)
    yield case(matrix=matrix((2, 1), np.float32, True), rhs=g.array((3, 5, 1)))
    yield rejects(matrix=matrix((), np.float32, True), rhs=g.array((4, 1)))
    if g.op != "BandedTriangularSolve":
        yield case(matrix=g.array((0, 0)), rhs=g.array((0, 2)))
        yield case(matrix=np.float32([[1, 0], [1, 0]]), rhs=np.float32([[1], [2]]))


@record("TridiagonalSolve")
def _(g):
    for dtype, pivoting, size in product(g.dtypes(), [False, True], [1, 2, 6]):
        diagonals = g.array((2, 3, size), dtype, -1, 1)
        diagonals[:, 1] += 4
        yield case(diagonals=diagonals, rhs=g.array((2, size, 3), dtype), partial_pivoting=pivoting)
    yield case(diagonals=g.array((4, 3, 7), np.float64), rhs=g.array((4, 7, 2), np.float64))
    yield case(diagonals=np.float32([[1, 9], [0, 0], [9, 1]]), rhs=g.array((2, 1)))
    yield case(diagonals=np.float32([[1, 9], [1, 1], [9, 1]]), rhs=g.array((2, 1)))
    yield rejects(diagonals=g.array((2, 3)), rhs=g.array((3, 1)))


@record("TridiagonalMatMul")
def _(g):
    def operands(shape, rhs, dtype=np.float32):
        return {name: g.array(shape, dtype) for name in ("superdiag", "maindiag", "subdiag")} | {"rhs": rhs}

    for dtype in g.dtypes():
        yield case(**operands((2, 1, 4), g.array((2, 4, 3), dtype), dtype))
    yield case(**operands((1, 1), g.array((1, 3))))
    yield rejects(**operands((1, 3), g.array((4, 3))))


unconjugated("MatrixSolveLs", "TridiagonalSolve")
gradient_departs(
    "LogMatrixDeterminant",
    why="TensorFlow takes a complex sign for a constant, and the logarithm for a complex one",
    when=lambda call, index: call.inputs[0].dtype.kind == "c",
)

test_op = suite(__name__)
