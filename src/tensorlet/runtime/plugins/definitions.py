"""Defining an op, and the Python function that applies it."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Callable, Mapping
from typing import Any

from tensorlet.base import errors
from tensorlet.core import raw, registry, signatures
from tensorlet.core.context import Context
from tensorlet.core.registry import ShapeRule
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import OpSignature
from tensorlet.runtime.plugins import extensions, transactions

DEFINED: dict[str, Mapping[str, Any]] = {}
"""The ops that plugins have defined, each with the fields of its OpDef that a signature lacks."""


def define(facts: OpSignature, shape: ShapeRule | None, **fields: Any) -> None:
    """A name is free unless an op runs under it: TensorFlow's list has its own test ops, such as `Simple`.

    An add-on's op is free too, since TensorFlow itself does not have it.
    """
    name = facts.name
    own = registry.find(name) if signatures.signature(name) else None
    signatures.declare(facts, replace=own is None or (name in signatures.add_on_names() and name not in DEFINED))
    vars(raw.ops).pop(name, None)
    DEFINED[name] = fields
    await_kernel(facts, shape)
    if shape is None:
        extensions.shapeless.add(name)

    def undo() -> None:
        signatures.retract(name)
        extensions.shapeless.discard(name)
        del DEFINED[name], registry.OPS[name]
        if own:
            registry.OPS[name] = own

    transactions.record(undo, name)


def await_kernel(facts: OpSignature, shape: ShapeRule | None = None) -> None:
    """Enters an op in the registry, with a stand-in that runs only when no plugin's kernel fits."""
    rule = shape or (lambda context: TensorShape(None))
    registry.OPS[facts.name] = registry.OpEntry(facts.name, no_kernel, rule, host=True, ignores=tuple(facts.attrs))


def no_kernel(context: Context, *inputs: Any) -> None:
    kind = errors.NotFoundError if context.node is None else errors.InvalidArgumentError
    given = ", ".join(str(getattr(value, "dtype", type(value).__name__)) for value in inputs)
    raise kind(None, None, f"No kernel was registered that supports these attrs, with inputs of [{given}]")


def snake_case(op: str) -> str:
    return _identifier(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", op).replace(">", "_").lower())


def _identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) or name == "name" else name


def op_function(op: str) -> Callable[..., Any]:
    """As TensorFlow generates it: it takes the inputs, then the attrs that those do not imply, and then a name."""
    facts = signatures.signature(op)
    assert facts is not None
    implied = {name for arg in facts.inputs for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    attrs = sorted((attr for attr in facts.attrs.values() if attr.name not in implied), key=lambda a: a.has_default)
    empty, kind = inspect.Parameter.empty, inspect.Parameter.POSITIONAL_OR_KEYWORD
    defaults = {_identifier(arg.name): empty for arg in facts.inputs}
    defaults |= {_identifier(attr.name): attr.default if attr.has_default else empty for attr in attrs}
    parameters = [inspect.Parameter(key, kind, default=value) for key, value in {**defaults, "name": None}.items()]
    declared, count, apply = inspect.Signature(parameters), len(facts.inputs), getattr(raw.ops, op)

    def function(*args: Any, **kwargs: Any) -> Any:
        bound = declared.bind(*args, **kwargs)
        bound.apply_defaults()
        *given, name = bound.args
        return apply(*given[:count], name=name, **{attr.name: value for attr, value in zip(attrs, given[count:])})

    vars(function)["__signature__"] = declared
    function.__name__ = function.__qualname__ = snake_case(op)
    return function
