"""`tf.raw_ops`: a function for each op, made from its signature. All arguments go by keyword."""

from __future__ import annotations

import typing  # not `from typing import Any`: that is also the name of an op
from collections import namedtuple
from collections.abc import Callable

import tensorlet.runtime.eager  # noqa: F401 - installs the handler that runs ops
from tensorlet.api import not_implemented
from tensorlet.core import errors, signatures
from tensorlet.core.dispatch import dispatch
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import Arg, OpSignature
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import convert_to_tensor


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
    known = {*inputs, *attrs}
    results = namedtuple(facts.name, [arg.keyword or arg.name for arg in facts.outputs], rename=True)  # type: ignore[misc]
    reference = next((arg.name for arg in (*facts.inputs, *facts.outputs) if arg.is_ref), None)

    def run(*args: typing.Any, name: str | None = None, **kwargs: typing.Any) -> typing.Any:
        if args or not required <= kwargs.keys() <= known:
            wrong = sorted(required - kwargs.keys() | kwargs.keys() - known)
            detail = f" Missing or unknown: {', '.join(wrong)}." if wrong and not args else ""
            raise TypeError(f"{facts.name} takes only the keyword arguments {[*inputs, *attrs]}.{detail}")
        if reference:
            raise RuntimeError(f"{facts.name} op does not support eager execution. Arg {reference!r} is a ref.")
        given = {
            attr: facts.coerce_attr(attr, kwargs[key]) for key, attr in attrs.items() if kwargs.get(key) is not None
        }
        tensors = _convert_inputs(facts, [(arg, kwargs[key]) for key, arg in inputs.items()], given)
        given = facts.complete_attrs(given)
        flat = iter(dispatch(facts.name, tensors, given))
        grouped = [next(flat) if n is None else [next(flat) for _ in range(n)] for n in facts.output_counts(given)]
        return results(*grouped) if len(grouped) > 1 else grouped[0] if grouped else None

    run.__name__ = run.__qualname__ = facts.name
    run.__doc__ = f"{facts.name}(*, {', '.join([*inputs, *attrs])}) -> {', '.join(results._fields) or None}"
    return run


def _convert_inputs(
    facts: OpSignature, arguments: list[tuple[Arg, typing.Any]], attrs: dict[str, typing.Any]
) -> list[Tensor]:
    """Flattens and converts the inputs, and adds the attrs that they imply. Tensors set a type; other values follow."""
    groups = []
    for arg, value in arguments:
        is_list = arg.number_attr or arg.type_list_attr
        if is_list and not isinstance(value, list | tuple):
            raise TypeError(f"Expected list for {arg.name!r} argument to {facts.name}, not {type(value).__name__}.")
        groups.append((arg, list(value) if is_list else [value]))
    types: dict[str, DType] = {}
    for arg, values in groups:
        for value in values:
            if arg.type_attr and isinstance(value, Tensor):
                types.setdefault(arg.type_attr, value.dtype)
    flat: list[Tensor] = []
    for arg, values in groups:
        tensors = [_convert(facts, arg, value, types) for value in values]
        if arg.number_attr and attrs.setdefault(
            arg.number_attr, facts.coerce_attr(arg.number_attr, len(values))
        ) != len(values):
            raise ValueError(f"List argument {arg.name!r} to {facts.name} must have {attrs[arg.number_attr]} elements.")
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = facts.coerce_attr(arg.type_list_attr, [tensor.dtype for tensor in tensors])
        flat += tensors
    attrs.update({name: facts.coerce_attr(name, dtype) for name, dtype in types.items()})
    return flat


def _convert(facts: OpSignature, arg: Arg, value: typing.Any, types: dict[str, DType]) -> Tensor:
    wanted = arg.type or types.get(arg.type_attr)
    if isinstance(value, Tensor):
        if wanted is not None and value.dtype is not wanted:
            message = f"cannot compute {facts.name} as input {arg.name!r} was expected to be a {wanted.name} tensor"
            raise errors.InvalidArgumentError(None, None, f"{message} but is a {value.dtype.name} tensor")
        return value
    tensor = convert_to_tensor(value, wanted)
    if arg.type_attr and wanted is None:
        attr = facts.attrs[arg.type_attr]
        if attr.has_default and attr.allowed is not None and tensor.dtype not in attr.allowed:
            tensor = convert_to_tensor(value, dtype_hint=attr.default)
        types[arg.type_attr] = tensor.dtype
    return tensor
