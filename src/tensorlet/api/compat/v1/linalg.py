"""`tf.compat.v1.linalg`. `_inheriting` explains how parameters are written."""

from tensorlet import linalg as _version2

from ._inheriting import inherit as _inherit

_PARAMETERS = {"norm": "tensor ord='euclidean' axis= keepdims= name= keep_dims>keepdims="}
__getattr__, __dir__, __all__ = _inherit(
    __name__,
    _version2,
    without="banded_triangular_solve eig eigvals",
    parameters=_PARAMETERS,
    aliases={"transpose": "matrix_transpose"},
)
