"""Kernels and shape rules, one module per family. A family is imported when one of its ops is first needed."""

from __future__ import annotations

import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path

from tensorlet.core import registry


@cache
def _sources() -> dict[str, bytes]:
    """Each family's source, or nothing where it is not at hand."""
    paths = {module.name: Path(__path__[0], module.name + ".py") for module in pkgutil.iter_modules(__path__)}
    return {family: path.read_bytes() if path.is_file() else b"" for family, path in paths.items()}


def _load(name: str | None) -> None:
    """Tries first the families whose source has the op's name in quotes, and among them those that register it."""
    quoted = f'"{name}"'.encode(errors="replace")
    likely = [family for family, source in _sources().items() if quoted in source]
    registers = re.compile(rb"op\([^)]*" + re.escape(quoted))
    for family in [*sorted(likely, key=lambda family: not registers.search(_sources()[family])), *_sources()]:
        import_module(f"{__name__}.{family}")
        if name in registry.OPS:
            return


registry.add_loader(_load)
