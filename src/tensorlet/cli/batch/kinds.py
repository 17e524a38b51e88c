"""The types of the columns that `--keep` copies. A column has one type, which fits its values in all the files."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from functools import reduce
from typing import Any

Kind = Any
"""One of the names below, a tuple of one kind for a list of that, one of Arrow's types, or None if no value says."""
BOOL, INT, LONG, FLOAT, BYTES, TEXT = "bool", "int", "long", "float", "bytes", "text"
"""A long is an int64 that a float could not hold. Text is also for values that no other kind fits."""
_BY_CLASS = {type(None): None, bool: BOOL, float: FLOAT, Decimal: FLOAT, bytes: BYTES}
_WIDER = {frozenset([INT, LONG]): LONG, frozenset([INT, FLOAT]): FLOAT}


def of_value(value: Any) -> Kind:
    if type(value) is int:
        return INT if abs(value) <= 2**53 else LONG if -(2**63) <= value < 2**63 else TEXT
    return (of_values(value),) if type(value) is list else _BY_CLASS.get(type(value), TEXT)


def of_values(values: Iterable[Any]) -> Kind:
    return reduce(common, set(map(of_value, values)), None)


def common(first: Kind, second: Kind) -> Kind:
    """A value beside lists is a list of one, as it is in a `tf.Example`."""
    if first is None or second is None:
        return second if first is None else first
    if type(first) is type(second) and first == second:
        return first
    if not isinstance(first, str | tuple) or not isinstance(second, str | tuple):
        return TEXT if TEXT in (first, second) else _common_arrow_type(as_arrow(first), as_arrow(second))
    if isinstance(first, tuple) or isinstance(second, tuple):
        return (common(*[kind[0] if isinstance(kind, tuple) else kind for kind in (first, second)]),)
    return _WIDER.get(frozenset([first, second]), TEXT)


def _common_arrow_type(first: Any, second: Any) -> Kind:
    import pyarrow

    schemas = [pyarrow.schema({"column": kind}) for kind in (first, second)]
    try:
        return pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except pyarrow.ArrowException:
        return TEXT


def as_arrow(kind: Kind) -> Any:
    import pyarrow

    if isinstance(kind, tuple):
        return pyarrow.list_(as_arrow(kind[0]))
    if kind is not None and not isinstance(kind, str):
        return kind
    names = {BOOL: "bool", INT: "int64", LONG: "int64", FLOAT: "double", BYTES: "binary"}
    return pyarrow.type_for_alias(names.get(kind or TEXT, "string"))
