"""`tf.compat.v1.autograph`. `_inheriting` explains how parameters are written."""

from tensorlet import autograph as _version2

from ._inheriting import inherit as _inherit

_PARAMETERS = {
    "to_code": (
        r"entity recursive=True arg_values>= arg_types>= indentation>='\x20\x20' experimental_optional_features="
    ),
    "to_graph": "entity recursive=True arg_values>= arg_types>= experimental_optional_features=",
}
__getattr__, __dir__, __all__ = _inherit(__name__, _version2, parameters=_PARAMETERS)
