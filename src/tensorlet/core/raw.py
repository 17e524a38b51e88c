"""A function for each op, made from its signature: `ops.MatMul(a, b, transpose_a=True)`.

Inputs go by position and are converted to tensors; attrs go by keyword, and None means the default. An op with several
outputs gives a named tuple. Gradients, operators and the `tf.*` functions are all written with these.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tensorlet.base import errors
from tensorlet.core.conversion import as_tensor, first_tensor, small_integers
from tensorlet.core.dispatch import dispatch, state
from tensorlet.core.dtypes import DType, as_dtype, int32
from tensorlet.core.operators import AnyTensor
from tensorlet.core.signatures import Arg, OpSignature, signature
from tensorlet.core.values import Tensor

_REMEMBERED = {bool, int, str, DType}
"""The kinds of attr value whose canonical form is cached. A float is too unless it is 0.0, which equals -0.0."""


class _Ops:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        facts = signature(name)
        if facts is None:
            raise AttributeError(f"There is no op {name!r}")
        return vars(self).setdefault(name, _function(facts))


ops = _Ops()


def _function(facts: OpSignature) -> Callable[..., Any]:
    op, count = facts.name, len(facts.inputs)
    single = len(facts.outputs) == 1 and not (facts.outputs[0].number_attr or facts.outputs[0].type_list_attr)
    fields = [arg.keyword or arg.name for arg in facts.outputs]
    title = op.lstrip("_").replace(">", "_")  # an op may be in a namespace, as in Addons>Gelu
    results = namedtuple(title, fields, rename=True) if len(fields) > 1 else None
    types = [arg.type_attr for arg in facts.inputs]
    indices = [_takes_own_int32(facts, arg, types.count(arg.type_attr) > 1) for arg in facts.inputs]
    coerce = lru_cache(256, typed=True)(facts.coerce_attr)
    integer_lists = {name for name, attr in facts.attrs.items() if attr.type == "list(int)"}
    type_attrs = [name for name, attr in facts.attrs.items() if "type" in attr.type]
    is_flat = not any(arg.number_attr or arg.type_list_attr for arg in facts.inputs)
    has_no_list = not any(arg.number_attr or arg.type_list_attr for arg in facts.outputs)
    all_tensors = [Tensor] * count if is_flat else None

    def canonical(key: str, value: Any) -> Any:
        if type(value) is float and value:
            return coerce(key, value)
        if type(value) in (list, tuple) and key in integer_lists and set(map(type, value)) <= {int}:
            return coerce(key, tuple(value))
        return facts.coerce_attr(key, value)

    def plain(inputs: Sequence[Any], attrs: dict[str, Any]) -> list[Tensor] | None:
        """The usual inputs, quickly: eager tensors, lists of them, and Python's integers as indices."""
        flat: list[Tensor] = []
        for arg, value, is_index in zip(facts.inputs, inputs, indices):
            if arg.number_attr or arg.type_list_attr:
                if type(value) is not list or set(map(type, value)) != {Tensor}:
                    return None
                if arg.type_list_attr:
                    attrs[arg.type_list_attr] = coerce(arg.type_list_attr, tuple([x._dtype for x in value]))
                elif attrs.setdefault(arg.number_attr, coerce(arg.number_attr, len(value))) != len(value):
                    return None
                flat += value
            elif type(value) is Tensor:
                flat.append(value)
            elif is_index and arg.type_attr not in attrs and (small := small_integers(value)) is not None:
                flat.append(small)
            else:
                return None
        return flat

    def run(*inputs: Any, name: str | None = None, **attrs: Any) -> Any:
        if attrs:
            try:
                given, attrs = attrs, {}
                for key, value in given.items():  # quicker than a comprehension
                    if value is not None:
                        attrs[key] = coerce(key, value) if type(value) in _REMEMBERED else canonical(key, value)
            except errors.InvalidArgumentError as error:
                if state.graph is None:
                    raise
                kind = TypeError if any(f"'{key}'" in error.message for key in type_attrs) else ValueError
                raise kind(error.message) from None
        if [*map(type, inputs)] == all_tensors:
            tensors = [*inputs]
        else:
            tensors = (plain(inputs, attrs) if len(inputs) == count else None) or _convert_inputs(facts, inputs, attrs)
        outputs = dispatch(op, tensors, attrs, name)
        if single:
            return outputs[0]
        if not fields:
            return outputs[0] if outputs else None
        if has_no_list and results:
            return tuple.__new__(results, outputs)
        flat = iter(outputs)
        grouped = [next(flat) if n is None else [next(flat) for _ in range(n)] for n in facts.output_counts(attrs)]
        return grouped[0] if results is None else results(*grouped)

    run.__name__ = run.__qualname__ = op
    return run


def _takes_own_int32(facts: OpSignature, arg: Arg, shares_type: bool) -> bool:
    """Whether Python's integers for this input become int32, whatever the other inputs are."""
    if not arg.type_attr:
        return arg.type is int32
    return not shares_type and int32 in (facts.attrs[arg.type_attr].allowed or (int32,))


def _convert_inputs(facts: OpSignature, inputs: Sequence[Any], attrs: dict[str, Any]) -> list[Tensor]:
    """Flattens and converts the inputs, and adds the attrs that size lists. Tensors set a type; other values follow."""
    if len(inputs) != len(facts.inputs):
        raise TypeError(f"{facts.name} takes the inputs {[arg.name for arg in facts.inputs]}, but got {len(inputs)}.")
    types: dict[str, DType] = {}
    for arg, value in zip(facts.inputs, inputs):
        if (arg.number_attr or arg.type_list_attr) and not isinstance(value, list | tuple):
            raise TypeError(f"Expected list for {arg.name!r} argument to {facts.name}, not {type(value).__name__}.")
        if arg.type_attr and arg.type_attr not in types:
            first = first_tensor(value) if isinstance(value, list | tuple) else value
            if isinstance(first, AnyTensor):
                types[arg.type_attr] = as_dtype(first.dtype)
            elif arg.type_attr in attrs:
                types[arg.type_attr] = attrs[arg.type_attr]
    flat: list[Tensor] = []
    for arg, value in zip(facts.inputs, inputs):
        if not (arg.number_attr or arg.type_list_attr):
            flat.append(_convert(facts, arg, value, types))
            continue
        tensors = [_convert(facts, arg, item, types) for item in value]
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = facts.coerce_attr(arg.type_list_attr, [tensor.dtype for tensor in tensors])
        elif attrs.setdefault(arg.number_attr, facts.coerce_attr(arg.number_attr, len(value))) != len(value):
            raise ValueError(f"List argument {arg.name!r} to {facts.name} must have {attrs[arg.number_attr]} elements.")
        flat += tensors
    return flat


def _convert(facts: OpSignature, arg: Arg, value: Any, types: dict[str, DType]) -> Tensor:
    if isinstance(value, AnyTensor):
        return value._as_tensor()
    wanted = arg.type or types.get(arg.type_attr)
    tensor = as_tensor(value, wanted)
    if arg.type_attr and wanted is None:
        attr = facts.attrs[arg.type_attr]
        if attr.allowed is not None and tensor.dtype not in attr.allowed:
            if attr.has_default and isinstance(value, list | tuple) and first_tensor(value) is not None:
                return as_tensor(value, types.setdefault(arg.type_attr, attr.default))
            empty = tensor.shape.num_elements() == 0  # an empty list has no type of its own
            for hint in [attr.default] if attr.has_default else attr.allowed if empty else ():
                if (tensor := as_tensor(value, dtype_hint=hint)).dtype in attr.allowed:
                    break
        types[arg.type_attr] = tensor.dtype
    return tensor


def settle_attrs(op: str, attrs: Mapping[str, Any], given: Sequence[DType]) -> tuple[OpSignature, dict[str, Any]]:
    """For a handler: the op's signature and its complete attrs, once inputs of the `given` types are seen to fit."""
    facts = signature(op)
    if facts is None:
        raise errors.NotFoundError(None, None, f"Op type not registered '{op}'")
    attrs = facts.complete_attrs(attrs, given)
    expected = facts.input_dtypes(attrs)
    if len(expected) != len(given):
        raise errors.InvalidArgumentError(None, None, f"{op} takes {len(expected)} input(s), not {len(given)}")
    counts = facts.input_counts(attrs)
    names = [arg.name for arg, count in zip(facts.inputs, counts) for _ in range(1 if count is None else count)]
    for name, wanted, dtype in zip(names, expected, given):
        if dtype is not wanted:
            message = f"cannot compute {op} as input {name!r} was expected to be a {wanted.name} tensor"
            raise errors.InvalidArgumentError(None, None, f"{message} but is a {dtype.name} tensor")
    for arg in facts.inputs:
        if arg.type_attr in attrs:
            facts.coerce_attr(arg.type_attr, attrs[arg.type_attr])
    return facts, attrs
