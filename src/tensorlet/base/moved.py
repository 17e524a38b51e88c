"""Opens the first release's pickles, which name their classes and functions by the modules that then held them."""

from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_PLACES = (
    ("core", "base", "errors timeouts"),
    ("everyday", "tf_functions", "debugging encodings examples inspection operands ragged signals sparse strings"),
    ("everyday", "tf_functions", "version1"),
    ("everyday", "tf_functions.array", "creation selection shaping"),
    ("everyday", "tf_functions.image", "colors image_files images"),
    ("everyday", "tf_functions.math", "elementwise matrices numbers products reductions"),
    ("everyday", "tf_functions.nn", "activations candidates convolutions pooling sequences"),
    ("everyday", "tf_functions.random", "generators initializers sampling seeds"),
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
    ("saving", "saving.checkpoints", "checkpoint_state saver training"),
    ("saving", "saving.sessions", "meta_graphs session_loading"),
)
"""The package then, the package now, and the modules."""
MOVED = {f"tensorlet.{old}.{name}": f"tensorlet.{new}.{name}" for old, new, names in _PLACES for name in names.split()}


class FormerModules:
    def find_spec(self, name: str) -> ModuleSpec | None:
        if name in MOVED or name in ("tensorlet.everyday", "tensorlet.extending"):
            return ModuleSpec(name, self, is_package=name not in MOVED)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in MOVED:
            vars(module)["__getattr__"] = import_module(MOVED[module.__name__]).__getattribute__


def moved_names(home: str, names: str) -> Callable[[str], object]:
    """The `__getattr__` of a module that is still there, for names that it has lost to `home`."""

    def find(name: str) -> object:
        if name not in names.split():
            raise AttributeError(f"The module has no attribute {name!r}", name=name)
        return getattr(import_module(f"tensorlet.{home}"), name)

    return find
