"""Nested lists, tuples and dicts, flattened in TensorFlow's order: dicts by sorted key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec


def map_structure(function: Callable[[Any], Any], structure: Any) -> Any:
    """The same structure with `function` applied to each leaf, in flattening order."""
    if isinstance(structure, Mapping):
        mapped = {key: map_structure(function, structure[key]) for key in sorted(structure)}
        return {key: mapped[key] for key in structure}
    if isinstance(structure, list | tuple):
        items = [map_structure(function, item) for item in structure]
        return type(structure)(*items) if hasattr(structure, "_fields") else type(structure)(items)
    return function(structure)


def flatten(structure: Any) -> list[Any]:
    leaves: list[Any] = []
    map_structure(leaves.append, structure)
    return leaves


def tensor_specs(structure: Any) -> list[TensorSpec]:
    """The specs of the dense tensors that a structure of specs stands for. Plain Python values have none."""
    specs = []
    for leaf in flatten(structure):
        if isinstance(leaf, SparseTensorSpec | RaggedTensorSpec):
            specs += leaf._component_specs()
        elif isinstance(leaf, TensorSpec):
            specs.append(leaf)
    return specs


def fill_specs(structure: Any, tensors: Iterable[Tensor]) -> Any:
    """The inverse of `tensor_specs`: a structure of values in place of a structure of specs."""
    remaining = iter(tensors)

    def fill(leaf: Any) -> Any:
        if isinstance(leaf, SparseTensorSpec | RaggedTensorSpec):
            return leaf._from_components([next(remaining) for _ in leaf._component_specs()])
        return next(remaining) if isinstance(leaf, TensorSpec) else leaf

    return map_structure(fill, structure)
