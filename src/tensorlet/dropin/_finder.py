"""The import hook: it finds `tensorflow`, its submodules, its add-ons and its package metadata."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from tensorlet.base import TENSORFLOW_VERSION, stand_in

ADD_ONS = ("tensorflow_text", "tensorflow_decision_forests", "ydf_tf")
"""Each of these is the one module in `ADD_ON_FILE`."""
ADD_ON_FILE = os.path.join(os.path.dirname(__file__), "_add_on.py")


def real_is_imported() -> bool:
    module = sys.modules.get("tensorflow")
    if module is None or isinstance(getattr(module, "__loader__", None), Finder):
        return False
    return not stand_in.is_installed_module(getattr(module, "__file__", None))


def real_location() -> str | None:
    """The file of a `tensorflow` that could be imported, other than the stand-in."""
    others = (one for one in sys.meta_path if not isinstance(one, Finder) and hasattr(one, "find_spec"))
    # A bare folder named tensorflow, such as an uninstallation leaves, has no origin.
    origins = (getattr(finder.find_spec("tensorflow", None), "origin", None) for finder in others)
    return next((origin for origin in origins if origin and not stand_in.is_installed_module(origin)), None)


class Finder:
    """Unless it is forced, it steps aside for a real TensorFlow, even for one that joins the path later."""

    forced = False

    def stands_in(self) -> bool:
        if real_is_imported():
            return False
        if self.forced or sys.modules.get("tensorflow") is not None:
            return True
        return real_location() is None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in ADD_ONS and self.stands_in():
            return ModuleSpec(name, SourceFileLoader(name, ADD_ON_FILE), origin=ADD_ON_FILE)
        if name.partition(".")[0] != "tensorflow" or not self.stands_in():
            return None
        from tensorlet.dropin._modules import is_module

        if not is_module(name):
            return None
        spec = ModuleSpec(name, self, origin=__file__, is_package=True)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        from tensorlet.dropin._modules import StandIn

        stand_in.chosen, module = True, StandIn(spec.name)
        if spec.name.startswith("tensorflow.core.") and spec.name.endswith("_pb2"):
            from tensorlet.dropin._protos import declare

            vars(module).update(declare(spec.name))
        return module

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run: names are looked up when they are used. Keras's modules are only given a name."""
        from tensorlet.dropin._modules import fill, foreign_module

        sys.modules[module.__name__] = foreign_module(module.__name__) or module
        fill(module)

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Answers only when asked by name, so that installers and `pip freeze` do not list a TensorFlow."""
        if (getattr(context, "name", None) or "").lower() != "tensorflow" or not self.stands_in():
            return []
        if stand_in.installed_in():
            return []
        from importlib.metadata import Distribution
        from pathlib import Path

        class Metadata(Distribution):
            def read_text(self, filename: str) -> str | None:
                fields = f"Name: tensorflow\nVersion: {TENSORFLOW_VERSION}\nSummary: Tensorlet's stand-in\n"
                return f"Metadata-Version: 2.1\n{fields}" if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return Path(__file__).parent / path

        return [Metadata()]
