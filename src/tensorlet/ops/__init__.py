"""Kernels and shape rules, one module per family. A family is imported when one of its ops is first needed."""

from __future__ import annotations

import pkgutil
from importlib import import_module

from tensorlet.core import registry

_COMMON = (
    "identity", "elementwise", "variables", "shaping", "slicing", "activations", "matmul", "reductions",
    "joining", "filling", "gathering", "padding",
)  # fmt: skip
"""Tried first, because nearly every model needs them."""


def _load(name: str | None) -> None:
    present = [module.name for module in pkgutil.iter_modules(__path__)]
    for family in sorted(present, key=lambda family: family not in _COMMON):
        import_module(f"{__name__}.{family}")
        if name in registry.OPS:
            return


registry.add_loader(_load)
