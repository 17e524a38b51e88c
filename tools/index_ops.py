"""Prints `ops/index.txt`. It watches the ops being registered, and so needs a process of its own."""

import inspect
import pkgutil
from collections import defaultdict
from importlib import import_module

from tensorlet.core import gradients, registry

PACKAGE = "tensorlet.ops."
found = defaultdict(set)


class Watched(dict):
    def __setitem__(self, name, entry):
        """It belongs to the module that is being imported, whichever helper registers it."""
        frame = inspect.currentframe()
        while frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if (module := frame.f_globals["__name__"]).startswith(PACKAGE):
            found[module.removeprefix(PACKAGE)].add(name)
        super().__setitem__(name, entry)


if __name__ == "__main__":
    registry.OPS, gradients.GRADIENTS = Watched(), Watched()
    for module in pkgutil.walk_packages(import_module("tensorlet.ops").__path__, PACKAGE):
        import_module(module.name)
    for module, names in sorted(found.items()):
        print(module, *sorted(names))
