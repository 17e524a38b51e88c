"""Each kind of linear operator does what its dense matrix does, and that matrix is TensorFlow's."""

import numpy as np
import pytest
import tensorflow

import tensorlet

random = np.random.default_rng(0)
v = random.uniform(1, 2, (2, 4))
m = random.normal(size=(2, 4, 4)) + 3 * np.eye(4)
z = v + 1j * v[::-1]
OPERATORS = """
FullMatrix(m) ; LowerTriangular(m) ; Diag(z) ; Identity(4, [2], "float64") ; ScaledIdentity(4, v[:, 0]) ; Householder(v)
Permutation([2, 0, 3, 1], "float64") ; Tridiag(m[:, :3]) ; Toeplitz(v, v[::-1]) ; Circulant(z, "complex128")
Circulant2D(z.reshape(2, 2, 2), "complex128") ; Circulant3D(z.reshape(2, 2, 1, 2), "complex128") ; Adjoint(Diag(z))
Inversion(FullMatrix(m)) ; Composition([Diag(v), FullMatrix(m)]) ; BlockDiag([Diag(v[:, :1]), FullMatrix(m[0, 1:, 1:])])
Kronecker([FullMatrix(m[:, :2, :2]), LowerTriangular(m[0, 2:, 2:])]) ; LowRankUpdate(Diag(v), m[..., :2], v[:, :2])
BlockLowerTriangular([[Diag(v[:, :1])], [FullMatrix(m[:, 1:, :1]), FullMatrix(m[:, 1:, 1:])]])
"""


def build(tf, text):
    kinds = [name for name in dir(tf.linalg) if name.startswith("LinearOperator")]
    scope = {name.removeprefix("LinearOperator"): getattr(tf.linalg, name) for name in kinds}
    return eval(text, scope | {"m": m, "v": v, "z": z})


@pytest.mark.parametrize("text", OPERATORS.strip().replace("\n", " ; ").split(" ; "))
def test_an_operator_is_its_matrix(text):
    mine, theirs = build(tensorlet, text), build(tensorflow, text)
    dense = theirs.to_dense().numpy()
    x, adjoint = m[:, :, :3].astype(dense.dtype), dense.conj().swapaxes(-1, -2)
    assert (mine.shape.as_list(), mine.is_self_adjoint) == (theirs.shape.as_list(), theirs.is_self_adjoint)
    for got, wanted in [
        (mine.to_dense(), dense),
        (tensorlet.matmul(mine, x), dense @ x),
        (mine.matmul(x, adjoint=True), adjoint @ x),
        (mine.solve(x), np.linalg.solve(dense, x)),
        (mine.solve(x, adjoint=True), np.linalg.solve(adjoint, x)),
        ((mine.inverse() @ mine.H).to_dense(), np.linalg.solve(dense, adjoint)),
        (mine.determinant(), np.linalg.det(dense)),
        (mine.log_abs_determinant(), np.linalg.slogdet(dense)[1]),
        (mine.diag_part(), np.diagonal(dense, axis1=-2, axis2=-1)),
        (mine.cond(), np.linalg.cond(dense)),
    ]:
        np.testing.assert_allclose(got, wanted, atol=1e-9)


def test_an_operator_reads_its_variable_at_each_use():
    diagonal = tensorlet.Variable([1.0, 2.0])
    operator = tensorlet.linalg.LinearOperatorDiag(diagonal)
    diagonal.assign([3.0, 4.0])
    with tensorlet.GradientTape() as tape:
        determinant = operator.determinant()
    assert tape.gradient(determinant, operator.trainable_variables)[0].numpy().tolist() == [4, 3]


@pytest.mark.parametrize("tf", [tensorlet, tensorflow])
def test_what_a_matrix_cannot_do_is_refused(tf):
    with pytest.raises(NotImplementedError):
        build(tf, "FullMatrix(m[..., :2])").determinant()
    with pytest.raises(ValueError):
        build(tf, "Zeros(2)").inverse()
    with pytest.raises(tf.errors.InvalidArgumentError):
        build(tf, "Diag(-v)").assert_positive_definite()
