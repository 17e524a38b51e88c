"""`tf.config.optimizer`: the XLA switch."""

from __future__ import annotations

from tensorlet.api import not_implemented
from tensorlet.base import settings

__all__ = ["get_jit", "set_jit"]
__getattr__ = not_implemented(__name__)


def set_jit(enabled: bool | str) -> None:
    """With True or "autoclustering", compiled regions run on XLA, from the next call of any model. Needs `[xla]`."""
    wanted = enabled in (True, "autoclustering")
    if wanted:
        from tensorlet.compiler.stablehlo.pjrt import require_jax

        require_jax()
    settings.jit = wanted


def get_jit() -> str:
    """Gives "autoclustering" if the switch is on, and "" if not."""
    return "autoclustering" if settings.jit else ""
