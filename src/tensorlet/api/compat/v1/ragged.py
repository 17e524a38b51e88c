"""`tf.compat.v1.ragged`."""

from tensorlet import ragged as _version2

from ._inheriting import inherit as _inherit

_SOURCES = {
    "tensorlet.objects.ragged_values": "RaggedTensorValue",
    "tensorlet.tf_functions.ragged": "constant_value placeholder",
}
__getattr__, __dir__, __all__ = _inherit(__name__, _version2, sources=_SOURCES)
