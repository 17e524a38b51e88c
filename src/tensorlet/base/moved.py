"""For the first release's pickles: names that have left a module. `api` finds the modules that have moved whole."""

from collections.abc import Callable
from importlib import import_module


def moved_names(home: str, names: str) -> Callable[[str], object]:
    """The `__getattr__` of a module that is still there, for names that it has lost to `home`."""

    def find(name: str) -> object:
        if name not in names.split():
            raise AttributeError(f"The module has no attribute {name!r}", name=name)
        return getattr(import_module(f"tensorlet.{home}"), name)

    return find
