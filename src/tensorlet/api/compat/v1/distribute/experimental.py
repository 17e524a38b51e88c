"""`tf.compat.v1.distribute.experimental`."""

from tensorlet import distribute as _distribute

from .._inheriting import inherit as _inherit

_WITHOUT = "PreemptionCheckpointHandler ValueContext coordinator"
__getattr__, __dir__, __all__ = _inherit(__name__, _distribute.experimental, without=_WITHOUT)
