"""TensorFlow's grammar for defining an op: `x: N * T`, `T: {float, int32} = DT_FLOAT`, `axes: list(int) >= 1`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from google.protobuf import text_format

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import Arg, Attr, OpSignature
from tensorlet.formats import messages
from tensorlet.graph import attr_values

T = TypeVar("T")

_KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "func")
_REAL = "float double int32 uint8 int16 int8 int64 bfloat16 uint16 half uint32 uint64"
_QUANTIZED = "qint8 quint8 qint32 qint16 quint16"
_FAMILIES = {
    "realnumbertype": _REAL,
    "realnumerictype": _REAL,
    "quantizedtype": _QUANTIZED,
    "numbertype": f"{_REAL} complex64 complex128 {_QUANTIZED}",
    "numerictype": f"{_REAL} complex64 complex128 {_QUANTIZED}",
}
_QUOTED = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """
_ATTR = re.compile(
    rf"""(?P<name>[a-zA-Z]\w*) \s*:\s* (?P<list>list\s*\(\s*)?
    (?: (?P<kind>[a-z]+) | \{{ (?P<set>(?:{_QUOTED}|[^}}"'])*) \}} ) \s* (?(list)\)\s*)
    (?: >=\s*(?P<minimum>-?\d{{1,18}})\s* )? (?: =\s*(?P<default>.+) )?""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ARG = re.compile(
    r"(?P<name>[a-z][a-z0-9_]*)\s*:\s*(?P<ref>Ref\s*\(\s*)?(?:(?P<count>\w+)\s*\*\s*)?(?P<type>\w+)\s*(?(ref)\))",
    re.ASCII,
)


def parse_op(
    name: str, inputs: Sequence[str], outputs: Sequence[str], attrs: Sequence[str], stateful: bool
) -> OpSignature:
    """Raises an InvalidArgumentError that quotes the spec at fault."""
    if not re.fullmatch(r"[A-Z_][a-zA-Z0-9>_]*", name):
        raise invalid(f"{name!r} cannot name an op: it must be in CamelCase")

    def each(parse: Callable[[str], T], kind: str, specs: Sequence[str]) -> list[T]:
        if isinstance(specs, str):
            raise TypeError(f"The {kind}s of {name} must be a list of strings, not the string {specs!r}")
        parsed = []
        for spec in specs:
            try:
                parsed.append(parse(spec.strip()))
            except (errors.OpError, TypeError, text_format.ParseError) as error:
                raise invalid(f"The {kind} {spec!r} of op {name} is malformed: {error}") from None
        return parsed

    listed = each(_attr, "attr", attrs)
    arg = partial(_arg, {attr.name: attr for attr in listed})
    given, results = each(arg, "input", inputs), each(arg, "output", outputs)
    names = [attr.name for attr in listed] + [arg.name for arg in (*given, *results)]
    if repeated := [item for item in names if names.count(item) > 1]:
        raise invalid(f"Op {name} uses the name {repeated[0]!r} twice")
    sizes = {size for arg in (*given, *results) for size in (arg.number_attr, arg.type_list_attr)}
    listed = [attr._replace(minimum=1) if attr.name in sizes and attr.minimum is None else attr for attr in listed]
    stateful = stateful or any(arg.type is dtypes.resource for arg in (*given, *results))
    return OpSignature(name, given, results, listed, stateful)


def _dtype(word: str) -> DType | None:
    try:
        return None if word in ("int", "complex", "str") else dtypes.as_dtype("float32" if word == "float" else word)
    except TypeError:
        return None


def _dtypes(words: str) -> tuple[DType, ...]:
    found = []
    for word in re.sub(r",\s*$", "", words).split(","):
        for member in _FAMILIES.get(word.strip(), word).split() or [""]:
            if (dtype := _dtype(member)) is None:
                raise invalid(f"{member!r} is not a type")
            found.append(dtype)
    return tuple(dict.fromkeys(found))


def _value(kind: str, text: str) -> Any:
    """Values are written as in protobuf's text format."""
    item = kind.removeprefix("list(").removesuffix(")")
    field = item[0] if item in ("string", "int", "float", "bool") else item
    if item != kind and not text.startswith("["):
        raise invalid(f"a list is written in brackets, unlike {text}")
    source = f"{field}: {text}" if item == kind else f"list {{ {field}: {text} }}"
    return attr_values.decode(text_format.Parse(source, messages.AttrValue()), kind, {})


def _attr(spec: str) -> Attr:
    if not (found := _ATTR.fullmatch(spec)):
        raise invalid("expected `name: type`, perhaps followed by `>= minimum` and `= default`")
    kind, members, allowed = found["kind"], found["set"], None
    if kind is None and members.lstrip()[:1] in ("'", '"'):
        kind, allowed = "string", _value("list(string)", f"[{members.strip().removesuffix(',')}]")
    elif kind is None or kind in _FAMILIES:
        kind, allowed = "type", _dtypes(kind or members)
    elif kind not in _KINDS:
        raise invalid(f"{kind!r} is not one of {', '.join(_KINDS)}")
    kind = f"list({kind})" if found["list"] else kind
    minimum = None if found["minimum"] is None else int(found["minimum"])
    if minimum is not None and kind != "int" and (not found["list"] or minimum < 0):
        raise invalid("only an int or the length of a list has a minimum, and the latter is not negative")
    attr = Attr(found["name"], kind, allowed=allowed, minimum=minimum)
    if found["default"] is None:
        return attr
    default = OpSignature("default", (), (), [attr], False).coerce_attr(attr.name, _value(kind, found["default"]))
    return attr._replace(has_default=True, default=default)


def _arg(attrs: Mapping[str, Attr], spec: str) -> Arg:
    if not (found := _ARG.fullmatch(spec)):
        raise invalid("expected `name: type`, `name: count * type` or `name: Ref(type)`, with the name in lower case")
    arg, word = Arg(found["name"], number_attr=found["count"] or "", is_ref=bool(found["ref"])), found["type"]
    count = attrs.get(arg.number_attr)
    if arg.number_attr and (count is None or count.type != "int" or (count.minimum or 0) < 0):
        raise invalid(f"{arg.number_attr!r} is not an attr of type int that cannot be negative")
    if (dtype := _dtype(word)) is not None:
        return arg._replace(type=dtype)
    kind = attrs[word].type if word in attrs else None
    if kind == "type":
        return arg._replace(type_attr=word)
    if kind == "list(type)" and not arg.number_attr:
        return arg._replace(type_list_attr=word)
    raise invalid(f"{word!r} is neither a type nor an attr that holds one")
