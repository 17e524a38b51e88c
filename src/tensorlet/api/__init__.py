"""The public modules, which users import without the `api`: `tensorlet.errors`, `tensorlet.compat.v1`.

They only name or translate what the layers below provide.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest of `import tensorlet`
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any


def not_implemented(module: str) -> Callable[[str], Any]:
    """A module `__getattr__` that says that a name of TensorFlow's is missing on purpose."""
    prefix = module.replace("tensorlet.api", "tensorlet").replace("tensorlet", "tf", 1)

    def fail(name: str) -> Any:
        raise AttributeError(f"Tensorlet does not implement {prefix}.{name}", name=name)

    return fail


def lazy_names(
    module: str, sources: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A module's `__getattr__`, `__dir__` and `__all__`, from the names to take from each of some modules.

    Names taken from the module itself are its submodules.
    """
    homes = {name: source for source, names in sources.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            return not_implemented(module)(name)
        home = homes[name]
        with import_module("tensorlet.base.garbage").seldom_collected():
            value = import_module(f"{module}.{name}") if home == module else getattr(import_module(home), name)
        if isinstance(value, FunctionType) and homes.get(value.__qualname__) == home == value.__module__:
            value.__module__ = module  # so pickles name it as users do, wherever it is written
        setattr(sys.modules[module], name, value)
        return value

    find.homes = homes  # type: ignore[attr-defined]
    public = sorted(name for name in homes if not name.startswith("_"))
    return find, public.copy, public


_PLACES = (
    ("core", "base", "errors timeouts"),
    ("everyday", "tf_functions", "debugging encodings examples inspection operands ragged signals sparse strings"),
    ("everyday", "tf_functions", "version1"),
    ("everyday", "tf_functions.array", "creation selection shaping"),
    ("everyday", "tf_functions.image", "colors image_files images"),
    ("everyday", "tf_functions.math", "elementwise matrices numbers products reductions"),
    ("everyday", "tf_functions.nn", "activations candidates convolutions pooling sequences"),
    ("everyday", "tf_functions.random", "generators initializers sampling"),
    ("everyday", "objects.graphs", "seeds"),
    ("extending", "runtime.plugins", "optimizers python"),
    ("filesystem", "filesystem.remote", "block_cache"),
    ("objects", "objects.gradients", "gradient_tape"),
    ("objects", "objects.graphs", "graph_scopes ordering symbolic"),
    ("objects", "objects.sessions", "session"),
    ("objects.v1", "objects.sessions", "runner"),
    ("objects", "objects.tracing", "arguments control_flow func_graph mapping py_functions"),
    ("ops", "ops.control", "callbacks list_values"),
    ("ops", "ops.state", "key_index table_storage"),
    ("plugins", "capi.plugins", "libraries"),
    ("saving", "objects", "structures"),
    ("saving", "saving.checkpoints", "checkpoint_state saver training"),
    ("saving", "saving.sessions", "meta_graphs session_loading"),
)
"""The package then, the package now, and the modules."""
_MOVED = {f"tensorlet.{old}.{name}": f"tensorlet.{new}.{name}" for old, new, names in _PLACES for name in names.split()}
_LEFT = {
    "tensorlet.everyday.activations": ("tf_functions.nn.embeddings", "embedding_lookup"),
    "tensorlet.everyday.elementwise": ("tf_functions.math.numbers", "divide_no_nan"),
    "tensorlet.everyday.images": (
        "tf_functions.image.boxes",
        "combined_non_max_suppression draw_bounding_boxes non_max_suppression non_max_suppression_with_scores",
    ),
}
"""Names that did not stay with their module, and where they are."""


class _FormerModules:
    """Python asks it last, as when one of the first release's pickles names a module that is gone."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        """It runs under the lock on all imports, where to import anything could deadlock with another thread."""
        if name in _MOVED or name in ("tensorlet.everyday", "tensorlet.extending"):
            return ModuleSpec(name, self, is_package=name not in _MOVED)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in _MOVED:
            vars(module)["__getattr__"] = import_module(_MOVED[module.__name__]).__getattribute__
        if module.__name__ in _LEFT:
            home, names = _LEFT[module.__name__]
            vars(module).update({name: getattr(import_module(f"tensorlet.{home}"), name) for name in names.split()})


sys.meta_path.append(_FormerModules())
