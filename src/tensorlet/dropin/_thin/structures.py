"""`tf.__internal__.nest`: working with the part of a structure that a shallower one has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorlet.objects import nest


def is_attrs(value: Any) -> bool:
    return nest.kind_of(value) == "attrs"


def is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping)


def sequence_like(instance: Any, args: Sequence[Any]) -> Any:
    return nest.rebuilt(instance, list(args))


def list_to_tuple(structure: Any) -> Any:
    if (items := nest.children(structure)) is None:
        return structure
    items = [*map(list_to_tuple, items)]
    return tuple(items) if isinstance(structure, list) else nest.rebuilt(structure, items)


def yield_flat_paths(structure: Any, expand_composites: bool = False) -> Iterator[tuple[Any, ...]]:
    if (items := nest.children(structure, expand_composites)) is None:
        yield ()
        return
    keys = nest.sorted_keys(structure) if is_mapping(structure) else getattr(structure, "_fields", range(len(items)))
    for key, item in zip(keys, items):
        yield from ((key, *path) for path in yield_flat_paths(item, expand_composites))


def flatten_up_to(shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False) -> Any:
    if (outer := nest.children(shallow_tree, expand_composites)) is None:
        return [input_tree]
    if (inner := nest.children(input_tree, expand_composites)) is None:
        raise TypeError(f"If shallow structure is a sequence, input must also be a sequence, not {type(input_tree)}.")
    tops = (nest.rebuilt(x, [None] * len(items)) for x, items in ((shallow_tree, outer), (input_tree, inner)))
    if nest.is_nested(shallow_tree):
        nest.assert_same_structure(next(tops), next(tops), check_types)
    return [leaf for a, b in zip(outer, inner) for leaf in flatten_up_to(a, b, check_types, expand_composites)]


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **options: bool) -> Any:
    results = [*map(func, *(flatten_up_to(shallow_tree, tree, **options) for tree in inputs))]
    return nest.pack_sequence_as(shallow_tree, results, options.get("expand_composites", False))


def get_traverse_shallow_structure(traverse_fn: Callable[[Any], bool], structure: Any) -> Any:
    """The structure down to where `traverse_fn` says no, with its answers for leaves."""
    goes_on, items = traverse_fn(structure), nest.children(structure)
    if items is None or not goes_on:
        return goes_on
    return nest.rebuilt(structure, [get_traverse_shallow_structure(traverse_fn, item) for item in items])
