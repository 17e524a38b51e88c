"""`tf.compat.v1.distribute.experimental`."""

from tensorlet.distribute import experimental as _version2

from .._inheriting import inherit as _inherit

_WITHOUT = "PreemptionCheckpointHandler ValueContext coordinator"
__getattr__, __dir__, __all__ = _inherit(__name__, _version2, without=_WITHOUT)
