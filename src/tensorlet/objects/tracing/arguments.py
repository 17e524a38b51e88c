"""The types of a traced function's arguments: describing values, and matching values against a description.

A type is a structure whose leaves are specs (of tensors, composite tensors and variables) and plain Python values.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes, resources
from tensorlet.core.conversion import as_tensor
from tensorlet.core.operators import AnyTensor, Reference
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import TypeSpec
from tensorlet.objects import nest
from tensorlet.objects.tensor_array import TensorArraySpec
from tensorlet.objects.variables import Variable, VariableSpec

_PLAIN = frozenset({int, bool, str, bytes, type(None)})


def is_spec(leaf: Any) -> bool:
    return isinstance(leaf, TypeSpec)


def type_of(leaf: Any) -> Any:
    if isinstance(leaf, Variable):
        return VariableSpec(leaf.shape, leaf.dtype, leaf.trainable)
    if isinstance(leaf, np.ndarray | np.generic):
        leaf = as_tensor(leaf)
    return nest.spec_of(leaf) if isinstance(leaf, Tensor) or nest.kind_of(leaf) == "composite" else leaf


def aliases(structure: Any) -> list[int]:
    """For each variable or spec of one, a number that it shares only with its other appearances."""
    numbers: dict[Any, int] = {}
    keys = [
        (id(leaf.handle),) if isinstance(leaf, Variable) else ~n if leaf.alias_id is None else leaf.alias_id
        for n, leaf in enumerate(nest.flatten(structure))
        if isinstance(leaf, Variable | VariableSpec)
    ]
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def variables_of(structure: Any) -> dict[int, Variable]:
    """By their numbers in `aliases`."""
    leaves = [leaf for leaf in nest.flatten(structure) if isinstance(leaf, Variable | VariableSpec)]
    return {number: leaf for number, leaf in zip(aliases(structure), leaves) if isinstance(leaf, Variable)}


def variable_handles(tensors: Sequence[Any]) -> list[Tensor]:
    """Each once."""
    return [*{id(x): x for x in tensors if x.dtype is dtypes.resource and id(x) in resources.owners}.values()]


def types_of(structure: Any) -> Any:
    """With each variable's `alias_id`: a tape must see one that is passed twice as one."""
    numbers = iter(aliases(structure))

    def numbered(leaf: Any) -> Any:
        if isinstance(leaf, Variable | VariableSpec):
            return VariableSpec(leaf.shape, leaf.dtype, leaf.trainable, next(numbers))
        return type_of(leaf)

    return nest.map_structure(numbered, structure)


def converted(wanted: Any, arguments: Any) -> list[Any]:
    """As `match` with `convert`, for a whole call."""
    tensors = match(wanted, arguments, convert=True)
    require_aliases(wanted, tensors)
    return tensors


def require_aliases(wanted: Any, tensors: Sequence[Any]) -> None:
    """A trace that was given one variable twice uses only the first."""
    seen: dict[int, Any] = {}
    for spec, tensor in zip(nest.tensor_specs(wanted), tensors):
        alias = getattr(spec, "alias_id", None)
        if alias is not None and seen.setdefault(alias, tensor) is not tensor:
            raise TypeError("It was traced with one variable in several places, but got different variables")


def python_key(value: Any) -> Any:
    """Tells Python values apart as far as a trace could: 1, 1.0 and True all differ, as do 0.0 and -0.0."""
    cls = type(value)
    if cls in _PLAIN:
        return cls, value
    if isinstance(value, float | complex):
        return cls, repr(value)
    if isinstance(value, set):
        return cls, frozenset(value)
    try:
        hash(value)
    except TypeError:
        return Reference(value)
    return cls, value


def key_of(value: Any, tensors: list[Tensor]) -> Any:
    """Equal for values of one type. The tensors that a call passes are appended to `tensors`."""
    if isinstance(value, np.ndarray | np.generic):
        value = as_tensor(value)
    if isinstance(value, Tensor):
        tensors.append(value)
        return TensorSpec, value._dtype, value.shape
    if isinstance(value, Variable):
        tensors.append(value.handle)
        return type_of(value)
    kind = nest.kind_of(value)
    if kind == "composite":
        tensors += nest.flatten(value, True)
        return nest.spec_of(value)
    items = nest.children(value)
    if items is None:
        return (TensorSpec, value.dtype, value.shape) if type(value) is TensorSpec else python_key(value)
    return _container(value), *[key_of(item, tensors) for item in items]


def _container(value: Any) -> Any:
    if isinstance(value, Mapping):
        return type(value), *nest.sorted_keys(value)
    if hasattr(value, "__tf_flatten__"):
        return type(value), key_of(value.__tf_flatten__()[0], [])
    return type(value)


def _fits(given: Any, wanted: Any, loosely: bool) -> bool:
    """Whether a trace for the spec `wanted` serves `given`. `loosely`, an extent that is not known may pass."""
    if type(given) is not type(wanted):
        return False
    if not isinstance(given, TensorSpec):
        exact = not loosely or isinstance(given, TensorArraySpec)  # a trace may assume the array's size
        return given.is_subtype_of(wanted) if exact else wanted.is_compatible_with(given)
    if not loosely and getattr(given, "trainable", 0) != getattr(wanted, "trainable", 0):
        return False
    shaped = given.shape.is_compatible_with if loosely else given.shape.is_subtype_of
    return given.dtype is wanted.dtype and shaped(wanted.shape)


def common_type(a: Any, b: Any) -> Any:
    """The most specific type that covers two. Raises TypeError if they differ in more than their shapes."""
    left, right = nest.children(a), nest.children(b)
    if left is not None and right is not None and (_container(a), len(left)) == (_container(b), len(right)):
        return nest.rebuilt(a, [*map(common_type, left, right)])
    if is_spec(a):
        if (common := a.most_specific_common_supertype([b])) is not None and _fits(b, common, False):
            return common
    elif left is None and right is None and python_key(a) == python_key(b):
        return a
    raise TypeError(f"{a!r} and {b!r} have no common type")


def match(wanted: Any, value: Any, convert: bool = False, path: str = "") -> list[Any]:
    """The tensors to pass for `value` to a trace of type `wanted`, or a TypeError that says why it does not fit.

    With `convert`, Python values become tensors where those are wanted, and lists and tuples stand for one another.
    """
    expected = nest.children(wanted)
    if expected is None:
        return _match_leaf(wanted, value, convert, path)
    given = nest.children(value)
    keys = nest.sorted_keys(wanted) if isinstance(wanted, Mapping) else range(len(expected))
    if not convert:
        alike = _container(value) == _container(wanted)
    elif isinstance(wanted, Mapping):
        alike = isinstance(value, Mapping) and value.keys() == wanted.keys()
    else:
        alike = not isinstance(value, Mapping)
    if given is None or not alike or len(given) != len(expected):
        raise TypeError(f"{path or 'The arguments'} must have the structure {wanted!r}, but got {_show(value)}")
    parts = zip(keys, expected, given)
    return [tensor for key, spec, item in parts for tensor in match(spec, item, convert, f"{path}[{key!r}]")]


def _match_leaf(wanted: Any, value: Any, convert: bool, path: str) -> list[Any]:
    if not is_spec(wanted):
        same = not isinstance(value, AnyTensor | np.ndarray) and python_key(wanted) == python_key(value)
        if not (same or (convert and isinstance(value, int | float) and value == wanted)):
            raise TypeError(f"{path} was traced with the value {wanted!r}, but got {_show(value)}")
        return []
    if type(wanted) is TensorSpec and not is_spec(value) and nest.kind_of(value) != "composite":
        if isinstance(value, Variable) and convert and wanted.dtype is dtypes.resource:
            value = value.handle
        elif convert or isinstance(value, np.ndarray | np.generic):
            try:
                value = as_tensor(value, wanted.dtype if convert and not isinstance(value, AnyTensor) else None)
            except (TypeError, ValueError, errors.InvalidArgumentError) as error:
                raise TypeError(f"{path} must be {wanted!r}. {error}") from None
    renamed = not convert and type(value) is type(wanted) is TensorSpec and value.name not in (None, wanted.name)
    if renamed or not _fits(type_of(value), wanted, convert):
        raise TypeError(f"{path} must be {wanted!r}, but got {_show(value)}")
    return [value.handle] if isinstance(value, Variable) else nest.flatten(value, True)


def _show(value: Any) -> str:
    return repr(nest.map_structure(type_of, value))
