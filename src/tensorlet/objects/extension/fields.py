"""The fields of an extension type: which annotations they may have, and how values are converted to fit those."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.core.type_specs import CompositeTensor, TypeSpec
from tensorlet.objects.values import convert_to_tensor

_PLAIN = (int, float, str, bytes, bool, type(None))
_UNIONS = (typing.Union, types.UnionType)


class ImmutableDict(Mapping[Any, Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._items = dict(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"ImmutableDict({self._items})"


def _is_tensor_class(annotation: Any) -> bool:
    return isinstance(annotation, type) and (annotation is Tensor or issubclass(annotation, CompositeTensor))


def check_annotation(annotation: Any, is_key: bool = False) -> None:
    """A name that is not defined yet passes. The keys of a mapping must be hashable."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, str | typing.ForwardRef | None) or annotation in (*_PLAIN, DType, TensorShape):
        return
    if _is_tensor_class(annotation) and not is_key:
        return
    if origin not in (*_UNIONS, tuple, Mapping):
        raise TypeError(f"A field cannot be annotated with {annotation!r}" + " for a key" * is_key)
    for place, part in enumerate(inner):
        if part is not Ellipsis:
            check_annotation(part, is_key or (origin is Mapping and not place))


def converted(value: Any, annotation: Any, path: str, for_spec: bool) -> Any:
    """With `for_spec`, there are specs in the place of tensors. Raises TypeError if the value does not fit."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    with suppress(_Misfit):
        if origin in _UNIONS:
            for choice in inner:
                with suppress(TypeError):
                    return converted(value, choice, path, for_spec)
        elif origin is tuple and isinstance(value, list | tuple | range):
            kinds = inner[:1] * len(value) if Ellipsis in inner else inner
            if len(kinds) == len(value):
                return tuple(
                    converted(x, kind, f"{path}[{n}]", for_spec) for n, (x, kind) in enumerate(zip(value, kinds))
                )
        elif origin is Mapping and isinstance(value, Mapping):
            keys = [converted(key, inner[0], f"{path}[<key>]", for_spec) for key in value]
            return ImmutableDict(
                zip(keys, (converted(x, inner[1], f"{path}[{k!r}]", for_spec) for k, x in value.items()))
            )
        elif origin is None:
            return _leaf(value, annotation or type(None), for_spec)
    wanted = getattr(annotation, "__name__", annotation) if origin is None else annotation
    raise TypeError(
        f"{path}: expected {'a spec of ' * (for_spec and _is_tensor_class(annotation))}{wanted!r}, got {value!r}"
    )


class _Misfit(Exception):
    pass


def _leaf(value: Any, annotation: type, for_spec: bool) -> Any:
    if for_spec and _is_tensor_class(annotation):
        if isinstance(value, TypeSpec) and issubclass(value.value_type, annotation):
            return value
    elif isinstance(value, annotation):
        return value
    elif annotation in (Tensor, TensorShape, DType):
        make: dict[type, Callable[[Any], Any]] = {Tensor: convert_to_tensor, TensorShape: TensorShape, DType: as_dtype}
        with suppress(TypeError, ValueError):
            return make[annotation](value)
    raise _Misfit


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """With `function` applied to the tensors or specs in a field, which are visited in a fixed order."""
    if isinstance(value, Tensor | CompositeTensor | TypeSpec):
        return function(value)
    if isinstance(value, Mapping):
        done = {key: mapped(function, value[key]) for key in sorted(value)}
        return ImmutableDict({key: done[key] for key in value})
    return tuple(mapped(function, item) for item in value) if isinstance(value, tuple) else value


def tensors_in(fields: Mapping[str, Any]) -> tuple[Any, ...]:
    found: list[Any] = []
    mapped(found.append, tuple(fields.values()))
    return tuple(found)
