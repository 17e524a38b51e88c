"""`tf.compat.v1.initializers`."""

from tensorlet import initializers as _version2

from ._inheriting import inherit as _inherit

_NAMES = {
    "tensorlet.tf_functions.random.version1_initializers": (
        "constant glorot_normal glorot_uniform he_normal he_uniform identity lecun_normal lecun_uniform ones "
        "orthogonal random_normal random_uniform truncated_normal uniform_unit_scaling variance_scaling zeros"
    )
}
_ALIASES = {
    "tables_initializer": "tensorlet.compat.v1:tables_initializer",
    **{
        name: f"tensorlet.compat.v1:{name}_initializer" for name in ("global_variables", "local_variables", "variables")
    },
}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without=" ".join(dir(_version2)), sources=_NAMES, aliases=_ALIASES
)
