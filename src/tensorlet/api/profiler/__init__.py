"""`tf.profiler`."""

from . import experimental

__all__ = ["experimental"]
