"""Lists what programs may rely on: public Python names, command-line flags and C symbols.

`python -m tools.surface` writes the lists in tests/surface/, and refuses to if that would hide a break.
"""

from __future__ import annotations

import enum
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDER = Path(__file__).parents[1] / "tests" / "surface"
Surface = dict[str, list[str] | None]
"""Each name with its parameters, if it has any: `x`, `x=default`, `*args`, `**kwargs` and the marks `/` and `*`."""
_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list)


def _default(value: Any) -> str:
    if isinstance(value, enum.Enum) or type(value).__name__ == "DType":
        return value.name
    return repr(value) if type(value) in _PLAIN and " at 0x" not in repr(value) else "..."


def _parameters(value: Any) -> list[str] | None:
    is_class = inspect.isclass(value)
    if is_class and (issubclass(value, enum.Enum) or not inspect.isfunction(value.__init__)):
        return None  # its signature is Python's or protobuf's, and differs between their releases
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    found: list[str] = []
    for p in parameters:
        if p.kind is p.KEYWORD_ONLY and not any(text.startswith("*") for text in found):
            found.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        text = stars + p.name + ("" if p.default is p.empty else f"={_default(p.default)}")
        found = [*(t for t in found if t != "/"), text, "/"] if p.kind is p.POSITIONAL_ONLY else [*found, text]
    return found


def _members(cls: type) -> Iterator[tuple[str, list[str] | None]]:
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items() if str(base.__module__).startswith("tensorlet") else ():
            is_special = name.startswith("__") and name != "__init__" and inspect.isfunction(member)
            is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
            if not name.startswith("_") or name == "__call__":
                yield name, _parameters(getattr(cls, name)) if is_method else None
            elif is_special and name not in (
                "__new__",
                "__reduce__",
                "__reduce_ex__",
                "__getstate__",
                "__setstate__",
                "__annotate_func__",
            ):
                yield name, None


def python_names() -> Surface:
    """Classes that have several names, or that only `load` and its results give, have their members listed once."""
    found: Surface = {}
    classes: dict[type, str] = {}
    modules = {import_module("tensorlet"): "tf"}
    pending = list(modules)
    for module in pending:
        for name in sorted(getattr(module, "__all__", None) or dir(module)):
            if name.startswith("_") or name == "annotations":
                continue
            is_generated = modules[module].endswith("raw_ops")  # from TensorFlow's own signatures
            value, full = None if is_generated else getattr(module, name), f"{modules[module]}.{name}"
            found[full] = _parameters(value) if callable(value) else None
            if isinstance(value, ModuleType) and value not in modules and value.__name__.startswith("tensorlet"):
                modules[value] = full
                pending.append(value)
            elif inspect.isclass(value):
                classes.setdefault(value, full)
    classes[import_module("tensorlet.saving.model").CallableModel] = "SavedModel"  # which has all of its base's names
    for module_name, name in _UNNAMED:
        classes.setdefault(getattr(import_module(f"tensorlet.saving.{module_name}"), name), name)
    return found | {f"{full}.{name}": shape for cls, full in classes.items() for name, shape in _members(cls)}


_UNNAMED = [
    ("signature", "Signature"),
    ("frozen", "FrozenGraph"),
    ("checkpoints.reader", "CheckpointReader"),
]


def command_line() -> Surface:
    """A command's parameters are its arguments and, after `*`, its options under each of their spellings."""
    from typer.main import get_command

    from tensorlet.cli.commands import app

    def under(name: str, group: Any) -> Iterator[tuple[str, Any]]:
        yield name, group
        for word, command in getattr(group, "commands", {}).items():
            yield from under(f"{name} {word}", command)

    found: Surface = {}
    for name, command in under("tensorlet", get_command(app)):
        arguments = [p.name for p in command.params if p.param_type_name == "argument"]
        options = [
            flag + ("" if p.required else f"={_default(p.default)}")
            for p in command.params
            for flag in (p.opts if p.param_type_name == "option" else ())
        ]
        found[name] = [*arguments, "*", *sorted(options)]
    return found


def c_symbols() -> Surface:
    """It needs a C preprocessor. A prototype stands in the name, as any change to one is a break."""
    from tensorlet.capi import declarations, generation

    declared = declarations.read()
    prototypes = {name: f"({', '.join(f.parameters)}) -> {f.result}" for name, f in declared.exports.items()}
    return dict.fromkeys(name + prototypes.get(name, "") for name in generation.symbols(declared))


PARTS: dict[str, Callable[[], Surface]] = {"python": python_names, "command_line": command_line, "c": c_symbols}


def _split(parameters: list[str]) -> tuple[list[str], dict[str, str | None], set[str], set[str]]:
    """The names in order of position, every default, the names that may be keywords, and the catch-alls."""
    names = [text.partition("=")[0] for text in parameters]
    end = next((index for index, name in enumerate(names) if name.startswith("*")), len(names))
    plain = {n: t.partition("=")[2] or None for n, t in zip(names, parameters) if n != "/" and not n.startswith("*")}
    keywords = plain.keys() - (names[: names.index("/")] if "/" in names else [])
    stars = {"*" * name.count("*") for name in names if name.startswith("*") and name != "*"}
    return [name for name in names[:end] if name != "/"], plain, keywords, stars


def incompatibility(old: list[str], new: list[str]) -> str | None:
    """Why some call that suited the old parameters does not mean the same to the new ones."""
    (old_order, old_defaults, old_keywords, old_stars), (order, defaults, keywords, stars) = _split(old), _split(new)
    if lost := old_stars - stars:
        return f"it no longer takes {min(lost)}"
    if lost := set() if "**" in stars else old_keywords - keywords:
        return f"it no longer takes {', '.join(sorted(lost))} by name"
    renamed = dict(zip(old_order, order))
    for name in old_order:
        if (name not in renamed and "*" not in stars) or (name in old_keywords and renamed.get(name, name) != name):
            return f"{name} has moved"
    before = {renamed.get(name, name): default for name, default in old_defaults.items()}
    for name, default in defaults.items():
        if name not in before and default is None:
            return f"it now needs {name}"
        if before.get(name) not in (None, default):
            return f"the default of {name} was {before[name]}"
    return None


def breaks(old: Surface, new: Surface) -> list[str]:
    found = [f"{name} is gone" for name in old if name not in new]
    for name, parameters in new.items():
        if (before := old.get(name)) is not None and (why := incompatibility(before, parameters or [])):
            found.append(f"{name}: {why}")
    return found


def recorded(part: str) -> Surface:
    return json.loads((FOLDER / f"{part}.json").read_text())


def text(surface: Surface) -> str:
    """JSON with a line for each name."""
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(surface[name])}" for name in sorted(surface)) + "\n}\n"


def main() -> None:
    present = {part: find() for part, find in PARTS.items()}
    if "--force" not in sys.argv and (found := [b for part in PARTS for b in breaks(recorded(part), present[part])]):
        sys.exit("\n".join([*found, "Mend these. --force records them, which is only for names never released."]))
    for part, surface in present.items():
        (FOLDER / f"{part}.json").write_text(text(surface))


if __name__ == "__main__":
    main()
