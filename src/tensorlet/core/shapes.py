"""Shapes in which any extent, or the rank itself, may be unknown (`tf.TensorShape`)."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, overload

from tensorlet.base import pickles


def _extent(value: Any) -> int | None:
    if value is None:
        return None
    try:
        extent = operator.index(value)
    except TypeError:
        if value is _UNKNOWN:
            return None
        raise TypeError(f"Dimension value must be integer or None, got {value!r}") from None
    if extent < 0:
        raise ValueError(f"Dimension {extent} must be >= 0")
    return extent


class _AnyDimension:
    """Arithmetic with an unknown extent gives an unknown one, and a comparison with one gives None."""

    __slots__ = ()
    value: Any

    def is_compatible_with(self, other: Any) -> bool:
        return self.value is None or _extent(other) in (None, self.value)

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"The extents {self} and {other} differ.")

    def merge_with(self, other: Any) -> Dimension:
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.value,)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)


def _add_operator(name: str, compares: bool) -> None:
    def apply(self: Any, other: Any) -> Any:
        if other is None or other is _UNKNOWN or (self is _UNKNOWN and isinstance(other, int)):
            return None if compares else _UNKNOWN
        result = NotImplemented if self is _UNKNOWN else getattr(int, name)(self, other)
        return Dimension(result) if type(result) is int and result >= 0 else result

    setattr(_AnyDimension, name, apply)


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    _add_operator(f"__{_name}__", compares=False)
    _add_operator(f"__r{_name}__", compares=False)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _add_operator(f"__{_name}__", compares=True)


class _Dimensions(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _AnyDimension)


class Dimension(_AnyDimension, int, metaclass=_Dimensions):
    """An extent in `TensorShape.dims`, which programs read as `.value`. A known one is also an int."""

    __slots__ = ()
    __hash__ = int.__hash__

    def __new__(cls, value: Any) -> Any:
        extent = _extent(value)
        return _UNKNOWN if extent is None else super().__new__(cls, extent)

    @property
    def value(self) -> int:
        return int(self)


class _UnknownDimension(_AnyDimension):
    value = None

    def __bool__(self) -> bool:
        return False


_UNKNOWN = _UnknownDimension()


@pickles.stable
class TensorShape:
    """An immutable partial shape. `TensorShape(None)` has unknown rank; an extent of `None` is unknown."""

    __slots__ = ("_dims",)
    _dims: tuple[int | None, ...] | None

    def __init__(self, dims: Any) -> None:
        if dims is None:
            self._dims = None
        elif isinstance(dims, tuple | list):
            self._dims = tuple(map(_extent, dims))
        elif isinstance(dims, TensorShape):
            self._dims = dims._dims
        elif hasattr(dims, "unknown_rank"):  # a TensorShapeProto
            self._dims = None if dims.unknown_rank else tuple([None if d.size < 0 else d.size for d in dims.dim])
        elif getattr(dims, "rank", 0) is None:  # another library's shape of unknown rank
            self._dims = None
        else:
            try:
                extents = iter(dims)
            except TypeError:
                extents = iter([dims])
            self._dims = tuple(map(_extent, extents))

    @property
    def rank(self) -> int | None:
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self._dims is None else [*map(Dimension, self._dims)]

    def _known(self, action: str) -> tuple[int | None, ...]:
        if self._dims is None:
            raise ValueError(f"Cannot {action} a shape with unknown rank.")
        return self._dims

    def as_list(self) -> list[int | None]:
        if self._dims is None:
            raise ValueError("as_list() is not defined on an unknown TensorShape.")
        return list(self._dims)

    def is_fully_defined(self) -> bool:
        return self._dims is not None and None not in self._dims

    def num_elements(self) -> int | None:
        return math.prod(self._dims) if self.is_fully_defined() else None  # type: ignore[arg-type]

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some fully defined shape fits both."""
        mine, theirs = self._dims, as_shape(other)._dims
        if mine is None or theirs is None or mine == theirs:
            return True
        return len(mine) == len(theirs) and all(a is None or b is None or a == b for a, b in zip(mine, theirs))

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every shape that fits this one fits `other`."""
        return isinstance(other, TensorShape) and self.most_specific_compatible_shape(other) == other

    def merge_with(self, other: Any) -> TensorShape:
        """Everything that either shape knows. Raises ValueError if they disagree."""
        other = as_shape(other)
        self.assert_is_compatible_with(other)
        if self._dims is None or other._dims is None:
            return other if self._dims is None else self
        return TensorShape([b if a is None else a for a, b in zip(self._dims, other._dims)])

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """Only what both shapes agree on."""
        mine, theirs = self._dims, as_shape(other)._dims
        if mine is None or theirs is None or len(mine) != len(theirs):
            return TensorShape(None)
        return TensorShape([a if a == b else None for a, b in zip(mine, theirs)])

    def most_specific_common_supertype(self, others: Sequence[Any]) -> TensorShape | None:
        if not all(isinstance(other, TensorShape) for other in others):
            return None
        return functools.reduce(TensorShape.most_specific_compatible_shape, others, self)

    def as_proto(self) -> Any:
        """A TensorShapeProto. The messages are in a higher layer, and cost time to load."""
        extents = [{"size": -1 if size is None else size} for size in self._dims or ()]
        return import_module("tensorlet.formats.messages").TensorShapeProto(dim=extents, unknown_rank=not self)

    def concatenate(self, other: Any) -> TensorShape:
        mine, theirs = self._dims, as_shape(other)._dims
        return TensorShape(None if mine is None or theirs is None else mine + theirs)

    def with_rank(self, rank: int) -> TensorShape:
        self.assert_has_rank(rank)
        return unknown_shape(rank) if self._dims is None else self

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self._dims is not None and len(self._dims) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self._dims is not None and len(self._dims) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        other = as_shape(other)
        if None not in (self.rank, other.rank) and self.rank != other.rank:
            raise ValueError(f"Shapes {self} and {other} must have the same rank")

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {as_shape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    @overload
    def __getitem__(self, key: int) -> int | None: ...
    @overload
    def __getitem__(self, key: slice) -> TensorShape: ...
    def __getitem__(self, key: int | slice) -> TensorShape | int | None:
        if not isinstance(key, slice):
            return None if self._dims is None else self._dims[key]
        if self._dims is not None:
            return TensorShape(self._dims[key])
        if key.step is not None:
            raise ValueError("A shape of unknown rank cannot be sliced with a step.")
        start = key.start or 0
        if key.stop is None or start < 0 or key.stop < 0:
            return self
        return unknown_shape(key.stop - start)

    def __len__(self) -> int:
        return len(self._known("take the length of"))

    def __iter__(self) -> Iterator[int | None]:
        return iter(self._known("iterate over"))

    def __bool__(self) -> bool:
        return self._dims is not None

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return as_shape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == as_shape(other)._dims
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)


def as_shape(shape: Any) -> TensorShape:
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def unknown_shape(rank: int | None = None) -> TensorShape:
    return TensorShape(None if rank is None else [None] * rank)
