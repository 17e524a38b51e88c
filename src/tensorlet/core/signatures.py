"""The signatures of TensorFlow's ops, read on demand from `signatures*.txt` (see `tools/generate_signatures.py`).

Attr values have one canonical form: a `type` is a DType; a `string` is a `str` (see `as_bytes`); `int`, `float` and
`bool` are Python's; a `shape` is a TensorShape; a `tensor` is an ndarray; a `func` is a `FuncRef`; a list is a tuple.
"""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import errors, pickles
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.values import to_array


@pickles.stable
class FuncRef:
    """The value of a `func` attr: a function's name in the graph's library, and the attrs it is instantiated with."""

    __slots__ = ("attrs", "name")

    def __init__(self, name: str, attrs: Mapping[str, Any] | None = None) -> None:
        self.name, self.attrs = name, dict(attrs or {})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FuncRef) and (self.name, self.attrs) == (other.name, other.attrs)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"FuncRef({self.name!r}, {self.attrs!r})" if self.attrs else f"FuncRef({self.name!r})"


def as_bytes(text: str | bytes) -> bytes:
    """The bytes of a string attr, which need not be valid UTF-8."""
    return text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text


def as_text(data: str | bytes) -> str:
    """The inverse of `as_bytes`."""
    return data if isinstance(data, str) else data.decode("utf-8", "surrogateescape")


class Arg(NamedTuple):
    """An input or output: one tensor, `number_attr` tensors of one type, or one per type in `type_list_attr`."""

    name: str
    type: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False
    keyword: str = ""
    """The name in `tf.raw_ops`, where that differs."""


class Attr(NamedTuple):
    """An attr's declaration. `minimum` bounds an int's value or a list's length."""

    name: str
    type: str
    has_default: bool = False
    default: Any = None
    allowed: tuple[Any, ...] | None = None
    minimum: int | None = None
    keyword: str = ""


MAX_LIST_LENGTH = 1 << 20
"""The most tensors in one list argument. A file states this number, so it is checked before anything is allocated."""


class OpSignature:
    """What an op takes and gives."""

    __slots__ = ("attrs", "defaults", "has_output_lists", "inputs", "name", "outputs", "stateful")

    def __init__(
        self, name: str, inputs: Sequence[Arg], outputs: Sequence[Arg], attrs: Sequence[Attr], stateful: bool
    ) -> None:
        self.name, self.inputs, self.outputs, self.stateful = name, tuple(inputs), tuple(outputs), stateful
        self.attrs = {attr.name: attr for attr in attrs}
        self.defaults = {attr.name: attr.default for attr in attrs if attr.has_default}
        self.has_output_lists = any(arg.number_attr or arg.type_list_attr for arg in outputs)

    def complete_attrs(self, attrs: Mapping[str, Any], input_dtypes: Sequence[DType] | None = None) -> dict[str, Any]:
        """A copy of `attrs` with what the flat `input_dtypes` imply, then the defaults, filled in."""
        if input_dtypes is not None:
            attrs = self._infer(dict(attrs), input_dtypes)
        return {**self.defaults, **attrs}

    def _infer(self, attrs: dict[str, Any], given: Sequence[DType]) -> dict[str, Any]:
        lengths = [self._length_if_known(arg, attrs) for arg in self.inputs]
        if None in lengths:
            open_attrs = {arg.number_attr or arg.type_list_attr for arg, n in zip(self.inputs, lengths) if n is None}
            spare = len(given) - sum(length or 0 for length in lengths)
            if spare < 0 or spare % lengths.count(None) or (spare and len(open_attrs) > 1):
                return attrs
            share = spare // lengths.count(None)
            lengths = [share if length is None else length for length in lengths]
        start = 0
        for arg, length in zip(self.inputs, lengths):
            types = given[start : start + (length or 0)]
            start += len(types)
            if arg.type_list_attr:
                attrs.setdefault(arg.type_list_attr, tuple(types))
            if arg.number_attr:
                attrs.setdefault(arg.number_attr, length)
            if arg.type_attr and types:
                attrs.setdefault(arg.type_attr, types[0])
        return attrs

    @staticmethod
    def _length_if_known(arg: Arg, attrs: Mapping[str, Any]) -> int | None:
        if arg.number_attr:
            return attrs.get(arg.number_attr)
        if arg.type_list_attr:
            return len(attrs[arg.type_list_attr]) if arg.type_list_attr in attrs else None
        return 1

    def input_dtypes(self, attrs: Mapping[str, Any]) -> tuple[DType, ...]:
        return self._dtypes(self.inputs, attrs)

    def output_dtypes(self, attrs: Mapping[str, Any]) -> tuple[DType, ...]:
        return self._dtypes(self.outputs, attrs)

    def input_counts(self, attrs: Mapping[str, Any]) -> list[int | None]:
        """Per argument, None for a single tensor, or else the length of the list."""
        return [self._count(arg, attrs) for arg in self.inputs]

    def output_counts(self, attrs: Mapping[str, Any]) -> list[int | None]:
        return [self._count(arg, attrs) for arg in self.outputs]

    def _value(self, name: str, attrs: Mapping[str, Any]) -> Any:
        if name in attrs:
            return attrs[name]
        if name in self.defaults:
            return self.defaults[name]
        raise errors.InvalidArgumentError(None, None, f"Op {self.name} is missing its attr '{name}'")

    def _count(self, arg: Arg, attrs: Mapping[str, Any]) -> int | None:
        if arg.number_attr:
            count = self._value(arg.number_attr, attrs)
            if not 0 <= count <= MAX_LIST_LENGTH:
                message = f"Attr '{arg.number_attr}' of op {self.name} is {count}, outside 0 to {MAX_LIST_LENGTH}"
                raise errors.InvalidArgumentError(None, None, message)
            return count
        return len(self._value(arg.type_list_attr, attrs)) if arg.type_list_attr else None

    def _dtypes(self, args: tuple[Arg, ...], attrs: Mapping[str, Any]) -> tuple[DType, ...]:
        result: list[DType] = []
        for arg in args:
            if arg.type_list_attr:
                result += self._value(arg.type_list_attr, attrs)
            elif not arg.number_attr:
                result.append(arg.type or self._value(arg.type_attr, attrs))
            elif count := self._count(arg, attrs):
                result += [arg.type or self._value(arg.type_attr, attrs)] * count
        return tuple(result)

    def coerce_attr(self, name: str, value: Any) -> Any:
        """The canonical form of a user's value. TypeError for the wrong kind, InvalidArgumentError if barred."""
        if name not in self.attrs:
            raise TypeError(f"Op {self.name} has no attr '{name}'; its attrs are {', '.join(self.attrs) or 'none'}")
        attr = self.attrs[name]
        is_list = attr.type.startswith("list(")
        try:
            if is_list and isinstance(value, str | bytes):
                raise TypeError
            items = tuple(_coerce(attr.type[5:-1], item) for item in value) if is_list else (_coerce(attr.type, value),)
        except TypeError:
            raise TypeError(f"Expected {attr.type} for argument '{name}' of {self.name}, not {value!r}.") from None
        return self.checked_attr(name, items if is_list else items[0])

    def checked_attr(self, name: str, value: Any) -> Any:
        """A canonical value, unless the op's declaration bars it."""
        attr = self.attrs[name]
        if attr.allowed is None and attr.minimum is None:
            return value
        is_list = attr.type.startswith("list(")
        items = value if is_list else (value,)
        for item in items:
            if attr.allowed is not None and item not in attr.allowed:
                allowed = ", ".join(map(shown, attr.allowed))
                message = f"Value for attr '{name}' of {shown(item)} is not in the list of allowed values: {allowed}"
                raise errors.InvalidArgumentError(None, None, f"{message} [Op:{self.name}]")
        if attr.minimum is not None and (size := len(items) if is_list else items[0]) < attr.minimum:
            message = f"{'Length' if is_list else 'Value'} for attr '{name}' of {size} must be at least minimum"
            raise errors.InvalidArgumentError(None, None, f"{message} {attr.minimum} [Op:{self.name}]")
        return value

    def __repr__(self) -> str:
        return f"<OpSignature {self.name}>"


def shown(value: Any) -> str:
    """An attr's value, for a message."""
    return value.name if isinstance(value, DType) else repr(value)


def _coerce(kind: str, value: Any) -> Any:
    if kind == "type":
        return as_dtype(value)
    if kind == "string" and isinstance(value, str | bytes):
        return as_text(value)
    if kind == "int":
        return operator.index(value)
    if kind == "float" and not isinstance(value, str | bytes):
        with np.errstate(over="ignore"):
            return float(np.float32(float(value)))  # files hold these in single precision
    if kind == "bool" and isinstance(value, int | np.bool_ | np.integer) and value in (0, 1):
        return bool(value)
    if kind == "shape":
        if isinstance(value, list | tuple | np.ndarray):
            return TensorShape([None if extent == -1 else extent for extent in value])
        return as_shape(value)
    if kind == "tensor":
        return to_array(value)
    if kind == "func" and isinstance(value, FuncRef | str):
        return value if isinstance(value, FuncRef) else FuncRef(value)
    if kind == "func" and hasattr(value, "targets"):  # a `graph.form.Function`, which needs no library
        return value
    raise TypeError


def _from_json(kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        return tuple(_from_json(kind[5:-1], item) for item in value)
    if kind == "tensor":
        return to_array(value[1], as_dtype(value[0]))
    if kind == "type" and value == 0:  # a few ops default to "no type"
        return None
    return _coerce(kind, value)


def _arg(facts: dict[str, Any]) -> Arg:
    return Arg(**{**facts, "type": as_dtype(facts["type"]) if "type" in facts else None})


def _attr(facts: dict[str, Any]) -> Attr:
    kind = facts["type"]
    default = _from_json(kind, facts["default"]) if "default" in facts else None
    listed = kind if kind.startswith("list(") else f"list({kind})"
    allowed = _from_json(listed, facts["allowed"]) if "allowed" in facts else None
    return Attr(
        facts["name"], kind, "default" in facts, default, allowed, facts.get("minimum"), facts.get("keyword", "")
    )


@cache
def _lines(name: str = "signatures") -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.txt"), encoding="ascii") as file:
        return dict(line.split("\t", 1) for line in file)


@cache
def _add_on_lines() -> dict[str, str]:
    return _lines("signatures_of_text") | _lines("signatures_of_forests")


_SIGNATURES: dict[str, OpSignature] = {}


def signature(name: str) -> OpSignature | None:
    """The signature of the op `name`, or None if there is no such op."""
    found = _SIGNATURES.get(name)
    if found is None and (line := _lines().get(name) or _add_on_lines().get(name)):
        inputs, outputs, attrs, stateful = json.loads(line)
        found = OpSignature(name, [*map(_arg, inputs)], [*map(_arg, outputs)], [*map(_attr, attrs)], stateful)
        found = _SIGNATURES.setdefault(name, found)
    return found


def declare(facts: OpSignature, replace: bool = False) -> None:
    """Adds the signature of an op that TensorFlow does not have, or with `replace` puts it in the place of that."""
    if not replace and signature(facts.name) is not None:
        raise errors.AlreadyExistsError(None, None, f"There is an op named {facts.name} already")
    _SIGNATURES[facts.name] = facts


def retract(name: str) -> None:
    """Undoes `declare`."""
    del _SIGNATURES[name]


def names() -> list[str]:
    """The names of all of TensorFlow's ops, sorted."""
    return list(_lines())


def add_on_names() -> list[str]:
    """The names of the ops of TensorFlow Text and of decision forests, which have signatures too."""
    return list(_add_on_lines())
