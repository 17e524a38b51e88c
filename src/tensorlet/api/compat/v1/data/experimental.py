"""`tf.compat.v1.data.experimental`."""

from tensorlet.data import experimental as _version2

from .._inheriting import inherit as _inherit

__getattr__, __dir__, __all__ = _inherit(__name__, _version2, without="at load save")
