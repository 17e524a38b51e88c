"""The reverse pass and its tape. This package is also `tf.autodiff`, whose classes are in `objects`."""

from importlib import import_module
from typing import Any

_HOMES = {"ForwardAccumulator": "forward", "GradientTape": "gradient_tape"}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"Tensorlet does not implement tf.autodiff.{name}", name=name)
    return getattr(import_module(f"tensorlet.objects.gradients.{_HOMES[name]}"), name)
