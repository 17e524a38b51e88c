from itertools import product

import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, unconjugated


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def definite(g, shape, dtype=np.float32):
    x = g.array(shape, dtype, -1, 1)
    return (x @ adjoint(x) + np.eye(shape[-1])).astype(dtype)


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=200 * np.finfo(got.dtype).eps)


def same_values(got, want):
    """The other outputs are placeholders, which TensorFlow does not initialise."""
    assert [x.shape for x in got] == [x.shape for x in want]
    close(got[0], want[0])


def same_lower_triangles(got, want):
    """TensorFlow does not initialise the upper triangle of a factorisation that fails."""
    close(got[0], np.tril(want[0]))


def same_up_to_phase(got, want):
    same_values(got, want)
    rank = got[0].shape[-1]
    for mine, theirs in zip(got[1:], want[1:]):
        close(np.abs((mine.conj() * theirs).sum(-2))[..., :rank], 1)


def same_in_any_order(got, want):
    def ordered(values, vectors):
        order = np.argsort(values)
        return np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)

    same_up_to_phase(ordered(*got), ordered(*want))


@record("Cholesky", "BatchCholesky")
def _(g):
    for dtype in g.dtypes():
        yield case(input=np.tril(definite(g, (2, 4, 4), dtype)))
    yield case(input=np.float32([[[4, 0], [2, 5]], [[1, 2], [2, 1]]])).compared_by(same_lower_triangles)
    yield case(input=g.array((0, 2, 2)))
    yield rejects(input=g.array((2, 3)))


@record("CholeskyGrad", "BatchCholeskyGrad")
def _(g):
    for dtype in g.dtypes():
        yield case(l=np.linalg.cholesky(definite(g, (2, 4, 4), dtype)), grad=g.array((2, 4, 4), dtype))


@record("Lu")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 5, 5), dtype))
    yield case(input=np.float32([[0, 1], [1, 0]]), output_idx_type=np.int64)
    yield case(input=g.array((0, 2, 2)))
    yield rejects(input=np.float32([[1, 2], [2, 4]]))
    yield rejects(input=g.array((2, 3)))


@record("Qr")
def _(g):
    for dtype, shape, full in product(g.dtypes(), [(2, 5, 3), (3, 5), (3, 3)], [False, True]):
        made = case(input=g.array(shape, dtype, -1, 1), full_matrices=full)
        yield made.within(0, 2e-2, "TensorFlow rounds every step to half") if dtype == np.float16 else made
    yield case(input=g.array((0, 3, 2)))
    yield rejects(input=g.array((3,)))


@record("Svd", "BatchSvd")
def _(g):
    for dtype, shape, full in product(g.dtypes(), [(2, 5, 3), (3, 5)], [False, True]):
        x = g.array(shape, dtype, -1, 1)

        def compare(got, want, x=x):
            same_values(got, want)
            values, left, right = got
            close(left[..., :3] * values[..., None, :] @ adjoint(right[..., :3]), x)
            for vectors in (left, right):
                close(adjoint(vectors) @ vectors - np.eye(vectors.shape[-1], dtype=x.dtype), 0)

        yield case(input=x, full_matrices=full).compared_by(compare)
    yield case(input=g.array((2, 4, 3)), compute_uv=False).compared_by(same_values)
    yield case(input=g.array((0, 4, 3)))
    yield case(input=np.float32([[[1, np.nan], [0, 1]], [[2, 0], [0, 1]]])).compared_by(same_values)
    yield rejects(input=g.array((3,)))


@record("SelfAdjointEigV2", "BatchSelfAdjointEigV2")
def _(g):
    for dtype in g.dtypes():
        yield case(input=np.tril(definite(g, (2, 4, 4), dtype))).compared_by(same_up_to_phase)
    yield case(input=definite(g, (3, 3)), compute_v=False).compared_by(same_values)
    yield case(input=g.array((0, 3, 3)))
    yield rejects(input=g.array((2, 3)))


@record("Eig")
def _(g):
    for dtype in g.dtypes():
        x = (g.array((2, 4, 4), dtype, -0.3, 0.3) + np.diag([3, -1, 4, -2])).astype(dtype)
        compare = same_up_to_phase if dtype.kind == "c" else same_in_any_order
        yield case(input=x, Tout=np.result_type(dtype, np.complex64)).compared_by(compare)
    yield case(input=definite(g, (3, 3), np.complex64), Tout=np.complex64, compute_v=False).compared_by(same_values)
    yield rejects(input=g.array((2, 3)), Tout=np.complex64)


@record("MatrixSquareRoot", "MatrixLogarithm")
def _(g):
    for dtype in g.dtypes():
        yield case(input=(g.array((2, 5, 5), dtype, -1, 1) + 3 * np.eye(5)).astype(dtype))
        yield case(input=np.array([[0, -2], [2, 0]], dtype))
    widest = g.dtypes()[1]
    turn = np.linalg.qr(g.array((4, 4), np.float64))[0]
    jordan = 2 * np.eye(4) + np.eye(4, k=1)
    for x in (jordan, jordan.T, turn @ jordan @ turn.T, np.eye(3), np.zeros((0, 2, 2))):
        yield case(input=x.astype(widest))
    yield rejects(input=g.array((2, 3), widest))


unconjugated("MatrixSquareRoot")

test_op = suite(__name__)
