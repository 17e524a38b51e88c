"""`tf.compat.v1.data.experimental`."""

from tensorlet import data as _data

from .._inheriting import inherit as _inherit

__getattr__, __dir__, __all__ = _inherit(__name__, _data.experimental, without="at load save")
