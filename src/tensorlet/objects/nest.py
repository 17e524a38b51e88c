"""Nested sequences, mappings and attrs classes, flattened in TensorFlow's order: mappings by sorted key."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, MutableMapping, Sequence
from functools import lru_cache
from typing import Any

from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor, TypeSpec
from tensorlet.objects.composite import IndexedSlicesSpec as IndexedSlicesSpec  # the first release's pickles name it


def kind_of(value: object) -> str | None:
    """How a value nests; None for a leaf."""
    cls: Any = type(value)
    return _class_kind(cls)


@lru_cache(4096)
def _class_kind(cls: type) -> str | None:
    if issubclass(cls, CompositeTensor):
        return "composite"
    if issubclass(cls, TypeSpec) and not issubclass(cls, TensorSpec):
        return "spec"
    if issubclass(cls, Mapping):
        return "mapping"
    if hasattr(cls, "__attrs_attrs__"):
        return "attrs"
    if hasattr(cls, "__tf_flatten__") and hasattr(cls, "__tf_unflatten__"):
        return "custom"
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return "named"
    return "sequence" if issubclass(cls, Sequence | MappingView) and not issubclass(cls, str | bytes) else None


def sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError("nest only supports dicts with sortable keys.") from None


def components(value: Any) -> list[Any]:
    """What a composite tensor is made of. Those of sparse and ragged tensors, and of `IndexedSlices`, are all dense."""
    return value._components() if hasattr(value, "_components") else flatten(value._type_spec._to_components(value))


def spec_of(value: Any) -> Any:
    """The spec of a dense or composite tensor."""
    return value._type_spec if isinstance(value, CompositeTensor) else TensorSpec(value.shape, value.dtype)


def children(structure: Any, expand_composites: bool = False) -> Sequence[Any] | None:
    """What is directly inside a structure, in flattening order; None for a leaf."""
    match kind_of(structure):
        case "sequence" | "named":
            return list(structure)
        case "mapping":
            return [structure[key] for key in sorted_keys(structure)]
        case "attrs":
            return [getattr(structure, field.name) for field in structure.__attrs_attrs__]
        case "custom":
            return structure.__tf_flatten__()[1]
        case "composite" if expand_composites:
            return components(structure)
        case "spec" if expand_composites:
            return flatten(structure._component_specs)
    return None


def rebuilt(structure: Any, items: list[Any]) -> Any:
    """A structure of the same kind with other `children`."""
    cls = type(structure)
    match kind_of(structure):
        case "mapping":
            by_key = dict(zip(sorted_keys(structure), items))
            if not isinstance(structure, MutableMapping):
                return cls({key: by_key[key] for key in structure})
            result = cls(structure.default_factory) if isinstance(structure, defaultdict) else cls()
            for key in structure:
                result[key] = by_key[key]
            return result
        case "named" | "attrs":
            return cls(*items)
        case "custom":
            return cls.__tf_unflatten__(structure.__tf_flatten__()[0], tuple(items))
        case "composite":
            return rebuilt(structure._type_spec, items)
        case "spec":
            return structure._from_components(pack_sequence_as(structure._component_specs, items))
    return items if isinstance(structure, range | MappingView) else cls(items)


def is_nested(seq: Any) -> bool:
    return children(seq) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves. With `expand_composites`, sparse and ragged tensors count as structures of dense ones."""
    items = children(structure, expand_composites)
    return [structure] if items is None else [leaf for item in items for leaf in flatten(item, expand_composites)]


def _mapped(function: Callable[[Any], Any], structure: Any, expand: bool) -> Any:
    items = children(structure, expand)
    return function(structure) if items is None else rebuilt(structure, [_mapped(function, x, expand) for x in items])


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False) -> Any:
    """The inverse of `flatten`."""
    if not is_nested(flat_sequence):
        raise TypeError(f"Attempted to pack a value into a structure, but it is not a sequence: {flat_sequence!r}")
    if (count := len(flatten(structure, expand_composites))) != len(flat_sequence):
        raise ValueError(
            f"Could not pack sequence. Structure had {count} atoms, but flat_sequence had {len(flat_sequence)} items. "
            f"Structure: {structure}, flat_sequence: {flat_sequence}."
        )
    remaining = iter(flat_sequence)
    return _mapped(lambda _: next(remaining), structure, expand_composites)


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    """The first structure, with `func` applied to the corresponding leaves of all, in flattening order."""
    if not callable(func):
        raise TypeError(f"func must be callable, got: {func}")
    if not structure:
        raise ValueError("Must provide at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    others = [iter(flatten(other, expand_composites)) for other in structure[1:]]
    return _mapped(lambda leaf: func(leaf, *map(next, others)), structure[0], expand_composites)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    """Raises ValueError if the two nest differently, and with `check_types`, TypeError for other containers."""
    for error, detail in _differences(nest1, nest2, check_types, expand_composites):
        raise error(
            "The two structures don't have the same nested structure.\n"
            f"First structure: {nest1}\nSecond structure: {nest2}\nMore specifically: {detail}"
        )


def _differences(a: Any, b: Any, check_types: bool, expand: bool) -> Iterator[tuple[type[Exception], str]]:
    left, right = children(a, expand), children(b, expand)
    if left is None or right is None:
        if left is not right:
            yield ValueError, f"only one of {a!r} and {b!r} is a sequence"
        return
    if check_types and not _same_type(a, b):
        yield TypeError, f"the sequence types {type(a).__name__} and {type(b).__name__} differ"
    if check_types and isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() != b.keys():
        yield ValueError, f"the keys {list(a)} and {list(b)} differ"
    if len(left) != len(right):
        yield ValueError, f"one has {len(left)} element(s) and the other {len(right)}"
    for pair in zip(left, right):
        yield from _differences(*pair, check_types, expand)


def _same_type(a: Any, b: Any) -> bool:
    kinds = {kind_of(a), kind_of(b)}
    if kinds == {"named"}:
        return (type(a).__name__, a._fields) == (type(b).__name__, b._fields)
    if kinds <= {"composite", "spec"}:
        first, second = (spec_of(x) if kind_of(x) == "composite" else x for x in (a, b))
        return type(first) is type(second)
    return kinds == {"mapping"} or type(a) is type(b) or (isinstance(a, list) and isinstance(b, list))


def tensor_specs(structure: Any) -> list[TensorSpec]:
    """The specs of the dense tensors that a structure of specs stands for. Plain Python values have none."""
    return [leaf for leaf in flatten(structure, True) if isinstance(leaf, TensorSpec)]


def fill_specs(structure: Any, tensors: Iterable[Tensor]) -> Any:
    """The inverse of `tensor_specs`: a structure of values in place of a structure of specs."""
    remaining = iter(tensors)
    return _mapped(lambda leaf: next(remaining) if isinstance(leaf, TensorSpec) else leaf, structure, True)
