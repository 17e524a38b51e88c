"""Kernels, shape rules and gradients, in a folder for each family. A module is imported when its op is first needed.

`index.txt` says which that is. `python -m tools.list_ops` writes it.
"""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module

from tensorlet.core import registry

INDEX = os.path.join(os.path.dirname(__file__), "index.txt")


@cache
def _modules() -> dict[str, list[str]]:
    """Each module, with the ops whose kernel or gradient it registers."""
    with open(INDEX, encoding="ascii") as file:
        return {module: names for module, *names in map(str.split, file)}


def _load(name: str | None) -> None:
    for module, names in _modules().items():
        if name is None or name in names:
            import_module(f"{__name__}.{module}")


registry.add_loader(_load)
