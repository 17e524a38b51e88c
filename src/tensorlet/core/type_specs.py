"""The bases of composite tensors, which are made of other tensors, and of the specs that describe any value."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import methodcaller
from typing import Any, Self

import numpy as np

from tensorlet.core.shapes import TensorShape


class CompositeTensor:
    """A subclass gives `_type_spec`, which takes the value apart and puts it together again."""

    __slots__ = ()
    _type_spec: Any


class TypeSpec:
    """What is known of a value while tracing. The protocol for subclasses is TensorFlow's.

    A subclass gives `value_type`, `_component_specs`, `_to_components(value)`, `_from_components(components)` and
    `_serialize()`, which are the arguments that would make it again. Specs are compared by those.
    """

    __slots__ = ()
    value_type: Any
    _component_specs: Any

    def _serialize(self) -> tuple[Any, ...]:
        raise NotImplementedError(f"{type(self).__name__}._serialize()")

    def _to_components(self, value: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__}._to_components()")

    def _from_components(self, components: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__}._from_components()")

    @classmethod
    def _deserialize(cls, serialization: Sequence[Any]) -> Self:
        return cls(*serialization)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value fits both."""
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        return type(other) is type(self) and _related(self._serialize(), other._serialize(), "is_compatible_with")

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value that fits this fits `other`."""
        return type(other) is type(self) and _related(self._serialize(), other._serialize(), "is_subtype_of")

    def most_specific_compatible_type(self, other: Any) -> Self:
        """The narrowest spec that fits the values of both. Raises ValueError if there is none."""
        if type(other) is not type(self):
            raise ValueError(f"No TypeSpec is compatible with both {self} and {other}")
        return self._deserialize(_covering(self._serialize(), other._serialize()))

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        common = self
        try:
            for other in others:
                common = common.most_specific_compatible_type(other)
        except ValueError:
            return None
        return common

    def _with_tensor_ranks_only(self) -> Self:
        return self._deserialize(_ranks_only(self._serialize()))

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and _key(self._serialize()) == _key(other._serialize())

    def __hash__(self) -> int:
        return hash(_key(self._serialize()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._serialize()))})"


def _parts(value: Any) -> Mapping[Any, Any] | None:
    """What is inside a container in a serialization, by position or key."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return value if isinstance(value, Mapping) else None


def _like(container: Any, parts: Mapping[Any, Any]) -> Any:
    if isinstance(container, Mapping):
        return type(container)(parts)  # type: ignore[call-arg]
    return getattr(container, "_make", type(container))(parts.values())


def _key(value: Any) -> Hashable:
    if isinstance(value, TensorShape):
        return TensorShape, None if value.rank is None else tuple(value)
    if isinstance(value, np.ndarray):
        return np.ndarray, value.shape, tuple(value.ravel().tolist())
    parts = _parts(value)
    return value if parts is None else frozenset((name, _key(part)) for name, part in parts.items())


def _related(a: Any, b: Any, relation: str) -> bool:
    if isinstance(a, TypeSpec | TensorShape):
        return isinstance(b, TypeSpec | TensorShape) and getattr(a, relation)(b)
    left, right = _parts(a), _parts(b)
    if left is None or right is None:
        return _key(a) == _key(b)
    return left.keys() == right.keys() and all(_related(left[name], right[name], relation) for name in left)


def _covering(a: Any, b: Any) -> Any:
    if isinstance(a, TypeSpec):
        return a.most_specific_compatible_type(b)
    if isinstance(a, TensorShape) and isinstance(b, TensorShape):
        return a.most_specific_compatible_shape(b)
    left, right = _parts(a), _parts(b)
    if left is not None and right is not None and left.keys() == right.keys():
        return _like(a, {name: _covering(left[name], right[name]) for name in left})
    if _key(a) != _key(b):
        raise ValueError(f"No TypeSpec has both {a!r} and {b!r}")
    return a


def _ranks_only(value: Any) -> Any:
    if isinstance(value, TypeSpec):
        return value._with_tensor_ranks_only()
    if isinstance(value, TensorShape):
        return value if value.rank is None else TensorShape([None] * value.rank)
    parts = _parts(value)
    return value if parts is None else _like(value, {name: _ranks_only(part) for name, part in parts.items()})


_named: dict[str, type] = {}


def register(name: str) -> Callable[[Any], Any]:
    """Gives a class of spec the name by which files refer to it."""

    def decorate(cls: Any) -> Any:
        if _named.setdefault(name, cls) is not cls:
            raise ValueError(f"The name {name!r} has already been registered for {_named[name].__name__}.")
        return cls

    return decorate


def get_name(cls: type) -> str:
    for name, known in _named.items():
        if known is cls:
            return name
    raise ValueError(f"The TypeSpec {cls.__name__} has not been registered.")


def lookup(name: str) -> Any:
    if name not in _named:
        raise ValueError(f"No TypeSpec has been registered with name {name!r}")
    return _named[name]


def deserialized(cls: Any, serialization: Sequence[Any]) -> Any:
    return cls._deserialize(serialization)


registered = _named.get
serialization_of = methodcaller("_serialize")
"""For other packages."""
