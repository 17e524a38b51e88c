"""`tf.raw_ops`: a function for each op, made from its signature. All arguments go by keyword."""

from __future__ import annotations

import typing  # not `from typing import Any`: that is also the name of an op
from collections.abc import Callable

from tensorlet.api import not_implemented
from tensorlet.core import signatures
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.signatures import OpSignature


def __getattr__(name: str) -> Callable[..., typing.Any]:
    facts = None if name.startswith("_") else signatures.signature(name)
    if facts is None:
        return not_implemented(__name__)(name)
    return globals().setdefault(name, _function(facts))


def __dir__() -> list[str]:
    return [name for name in signatures.names() if not name.startswith("_")]


def _function(facts: OpSignature) -> Callable[..., typing.Any]:
    inferred = {name for arg in facts.inputs for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    inputs = {arg.keyword or arg.name: arg for arg in facts.inputs}
    attrs = {attr.keyword or name: name for name, attr in facts.attrs.items() if name not in inferred}
    required = {*inputs, *(key for key, name in attrs.items() if not facts.attrs[name].has_default)}
    known, renames = {*inputs, *attrs}, [*attrs] != [*attrs.values()]
    results, apply = [arg.keyword or arg.name for arg in facts.outputs], getattr(ops, facts.name)
    reference = next((arg.name for arg in (*facts.inputs, *facts.outputs) if arg.is_ref), None)

    def run(*args: typing.Any, name: str | None = None, **kwargs: typing.Any) -> typing.Any:
        if args or not required <= kwargs.keys() <= known:
            wrong = sorted(required - kwargs.keys() | kwargs.keys() - known)
            detail = f" Missing or unknown: {', '.join(wrong)}." if wrong and not args else ""
            raise TypeError(f"{facts.name} takes only the keyword arguments {[*inputs, *attrs]}.{detail}")
        if reference and state.graph is None:
            raise RuntimeError(f"{facts.name} op does not support eager execution. Arg {reference!r} is a ref.")
        given = [*map(kwargs.pop, inputs)]
        return apply(*given, name=name, **({attrs[key]: kwargs[key] for key in kwargs} if renames else kwargs))

    run.__name__ = run.__qualname__ = facts.name
    run.__doc__ = f"{facts.name}(*, {', '.join([*inputs, *attrs])}) -> {', '.join(results) or None}"
    return run
