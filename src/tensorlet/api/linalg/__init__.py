"""`tf.linalg`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.math.matrices": (
        "band_part cholesky cholesky_solve det diag diag_part eig eigh eigvals eigvalsh expm inv logdet logm lstsq "
        "lu matrix_rank pinv qr set_diag slogdet solve sqrtm svd tensor_diag tensor_diag_part trace triangular_solve"
    ),
    "tensorlet.tf_functions.math.products": (
        "adjoint cross einsum l2_normalize matmul matrix_transpose matvec norm normalize tensordot"
    ),
    "tensorlet.tf_functions.array.creation": "eye",
    "tensorlet.tf_functions.math.numbers": "global_norm",
    "tensorlet.tf_functions.math.banded": (
        "banded_triangular_solve eigh_tridiagonal lu_matrix_inverse lu_reconstruct lu_solve tridiagonal_matmul "
        "tridiagonal_solve"
    ),
    __name__: "experimental",
    "tensorlet.tf_functions.operators.base": (
        "LinearOperator LinearOperatorAdjoint LinearOperatorComposition LinearOperatorInversion "
        "LinearOperatorLowerTriangular"
    ),
    "tensorlet.tf_functions.operators.structured": (
        "LinearOperatorCirculant LinearOperatorCirculant2D LinearOperatorCirculant3D LinearOperatorDiag "
        "LinearOperatorFullMatrix LinearOperatorHouseholder LinearOperatorIdentity LinearOperatorPermutation "
        "LinearOperatorScaledIdentity LinearOperatorToeplitz LinearOperatorTridiag LinearOperatorZeros"
    ),
    "tensorlet.tf_functions.operators.blocks": (
        "LinearOperatorBlockDiag LinearOperatorBlockLowerTriangular LinearOperatorKronecker LinearOperatorLowRankUpdate"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
