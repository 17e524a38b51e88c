"""Checks the rules of structure that ruff and lint-imports cannot express: `python -m tools.borders`."""

from __future__ import annotations

import ast
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tensorlet.core import operators
from tensorlet.objects import tracking

ROOT = Path(__file__).parents[1]
MOST_FILES = 25
Modules = dict[str, ast.Module]
"""By name, without the leading `tensorlet.`."""

FOREIGN = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
"""Public names of Python's own, which only look private."""
SAME_NAMES = {
    "Context": {"core.context", "runtime.devices.context"},  # the manual names both
    "Function": {"graph.form", "objects.functions"},  # released pickles name both
    "Graph": {"graph.form", "objects.graphs.graph"},  # released pickles name one, and the other is `tf.Graph`
    "ResizeMethod": {"tf_functions.image.images", "tf_functions.version1"},  # TensorFlow has both
    "Server": {"distributed._server", "tf_functions.distribute.unsupported"},  # the manual's, and TensorFlow's
    "Trace": {"api.profiler.experimental", "objects.v1.traces"},  # one is TensorFlow's
    "Variable": {"core.resources", "objects.variables"},  # released pickles name both
}
"""The modules that may each have a class of one name."""


def read(source: Path) -> Modules:
    paths = {".".join(path.relative_to(source).with_suffix("").parts): path for path in sorted(source.rglob("*.py"))}
    return {name.removesuffix(".__init__"): ast.parse(path.read_bytes()) for name, path in paths.items()}


def _package(module: str) -> str:
    return "api" if module.startswith("__") else module.partition(".")[0]


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def _imports(node: ast.AST) -> Iterator[tuple[str, int]]:
    """The names that are imported from Tensorlet when the code runs, each with its line."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if name.startswith("tensorlet."):
                yield name.removeprefix("tensorlet."), node.lineno
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from _imports(child)


def private_imports(modules: Modules) -> Iterator[str]:
    packages = set(map(_package, modules))
    for module, tree in modules.items():
        for statement in (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)):
            for name, line in _imports(statement):
                owner = _package(name) if _package(name) in packages else "api"
                if owner != _package(module) and any(map(_is_private, name.split("."))):
                    yield f"{module}:{line} imports {name}, which is private"


def cycles(modules: Modules) -> Iterator[str]:
    """Imports inside functions count too: they may put off a cost, but not hide a cycle."""
    needs = {
        module: {name if name in modules else name.rpartition(".")[0] for name, _ in _imports(tree)} - {module}
        for module, tree in modules.items()
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        yield f"Imports make a cycle: {' -> '.join(reversed(error.args[1]))}"


def _is_own(node: ast.expr) -> bool:
    return getattr(node, "id", None) in ("self", "cls") or getattr(getattr(node, "func", None), "id", None) == "super"


def _defined(tree: ast.Module) -> Iterator[str]:
    """The attributes that a module gives to its classes and their instances."""
    for cls in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for statement in cls.body:
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                yield statement.name
            elif isinstance(statement, ast.Assign | ast.AnnAssign):
                parts = list(ast.walk(statement))
                names = [n.id for n in parts if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
                yield from [n.value for n in parts if isinstance(n, ast.Constant)] if "__slots__" in names else names
        for node in ast.walk(cls):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and _is_own(node.value):
                yield node.attr


def _used(tree: ast.Module) -> Iterator[tuple[str, int, bool]]:
    """Attributes, also those that `getattr` and its kin spell out: where, and whether of the method's own object."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr, node.lineno, _is_own(node.value)
        match node:
            case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [owner, ast.Constant(name), *_]):
                yield name, node.lineno, _is_own(owner)


def private_attributes(modules: Modules, shared: frozenset[str] = frozenset()) -> Iterator[str]:
    """Goes by names, not types: a package uses only private attributes that it defines, or that its classes inherit."""
    owners = defaultdict(set)
    for module, tree in modules.items():
        for name in _defined(tree):
            owners[name].add(_package(module))
    for module, tree in modules.items():
        for name, line, is_own in _used(tree):
            is_foreign = name in owners and _package(module) not in owners[name]
            if _is_private(name) and is_foreign and not is_own and name not in shared | FOREIGN:
                yield f"{module}:{line} uses {name}, which is private to {' or '.join(sorted(owners[name]))}"


def shared_class_names(modules: Modules) -> Iterator[str]:
    homes = defaultdict(set)
    for module, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].add(module)
    for name, found in sorted(homes.items()):
        if len(found) > 1 and not found <= SAME_NAMES.get(name, set()):
            yield f"{name} names a class in each of {', '.join(sorted(found))}"


def crowded_folders(root: Path) -> Iterator[str]:
    counts = Counter(p.parent for top in ("src", "tests", "tools", "benchmarks") for p in (root / top).rglob("*.py"))
    for folder, count in sorted(counts.items()):
        if count > MOST_FILES:
            yield f"{folder.relative_to(root)} has {count} Python files, and may have {MOST_FILES}"


def faults() -> list[str]:
    modules = read(ROOT / "src" / "tensorlet")
    return [
        *private_imports(modules),
        *cycles(modules),
        *private_attributes(modules, frozenset(operators.SHARED + tracking.SHARED)),
        *shared_class_names(modules),
        *crowded_folders(ROOT),
    ]


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
