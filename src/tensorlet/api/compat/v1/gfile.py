"""`tf.compat.v1.gfile`."""

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.api.io.gfile import GFile, exists

__all__ = ["Exists", "FastGFile", "GFile", "Open"]
__getattr__ = _not_implemented(__name__)

FastGFile = Open = GFile
Exists = exists
