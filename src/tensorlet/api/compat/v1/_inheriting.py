"""Makes a version 1 module out of the version 2 one, by saying which functions take other parameters.

A function's parameters are written as words, in version 1's order:

    input          required, and called the same in version 2
    axis=          defaults to None, which leaves version 2's default in force
    unit='BYTE'    has a default: a literal or the name of a dtype
    dim>axis=      is `axis` in version 2. Of several names for one parameter, a call may use one
    optimize>=True has no effect
    strict>!=False is not implemented, other than with its default
"""

from __future__ import annotations

import sys
from ast import literal_eval
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from inspect import Parameter, Signature, signature
from operator import attrgetter
from types import MappingProxyType, ModuleType
from typing import Any

from tensorlet.api import lazy_names
from tensorlet.base import errors
from tensorlet.core import dtypes

_NONE: Mapping[str, str] = MappingProxyType({})


def _parse(word: str) -> tuple[Parameter, str]:
    names, has_default, text = word.partition("=")
    name, renamed, target = names.partition(">")
    default = (getattr(dtypes, text, None) or literal_eval(text or "None")) if has_default else Parameter.empty
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default), target if renamed else name


def with_parameters(function: Callable[..., Any], words: str) -> Callable[..., Any]:
    """`function` as version 1 calls it."""
    parsed = [_parse(word) for word in words.split()]
    old, targets = Signature([one for one, _ in parsed]), {one.name: target for one, target in parsed}
    required = {name for name, one in signature(function).parameters.items() if one.default is one.empty}
    defaults = {
        target: one.default
        for one, target in parsed
        if target not in ("", "!") and one.default is not None and one.default is not Parameter.empty
    }

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            arguments = old.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}{old} of version 1: {error}") from None
        given: dict[str, Any] = {}
        for name, value in arguments.items():
            target = targets[name]
            if target == "!":
                if value != old.parameters[name].default:
                    message = f"Tensorlet does not implement {name}={value!r} in version 1's {function.__name__}"
                    raise errors.UnimplementedError(None, None, message)
            elif target and (value is not None or (target in required and target not in given)):
                if given.get(target) is not None:
                    both = " and ".join(repr(other) for other in arguments if targets[other] == target)
                    raise ValueError(f"Cannot specify both {both}.")
                given[target] = value
        return function(**defaults | given)

    call.__signature__ = old  # type: ignore[attr-defined]
    return call


def inherit(
    module: str,
    version2: ModuleType,
    *,
    without: str = "",
    sources: Mapping[str, str] = _NONE,
    parameters: Mapping[str, str] = _NONE,
    aliases: Mapping[str, str] = _NONE,
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A module's `__getattr__`, `__dir__` and `__all__`, with version 2's names other than those in `without`.

    `sources`, as in `lazy_names`, adds or replaces names, and `parameters` then adapts them. `aliases` gives names
    that stand for another, or for a dotted path: in the same module, or in the one named before a colon.
    """
    inherited = " ".join(set(version2.__all__) - set(without.split()))
    find_plain, _, plain = lazy_names(module, {version2.__name__: inherited, **sources})
    homes = find_plain.homes  # type: ignore[attr-defined]

    def find(name: str) -> Any:
        if name not in aliases and name not in parameters:
            return find_plain(name)
        # Not through `find_plain`, which would show other threads version 2's for a moment.
        home, _, path = (aliases.get(name) or f"{homes[name]}:{name}").rpartition(":")
        value = attrgetter(path)(import_module(home or module))
        if name in parameters:
            value = with_parameters(value, parameters[name])
        return vars(sys.modules[module]).setdefault(name, value)

    names = sorted({*plain, *aliases})
    return find, names.copy, names
