"""An element is a nest of values. The ops take it as a flat list, with one variant for a sparse or ragged tensor.

Tuples, mappings and attrs classes nest. A list does not: it is a tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tensorlet.base.internals import cached_property
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor, TypeSpec, register
from tensorlet.objects import nest
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec
from tensorlet.objects.ragged import RaggedTensor
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.tracing.traces import declare_extents

_ANY_VARIANT = TensorSpec(None, dtypes.variant)


@register("tf.NoneTensorSpec")
class NoneTensorSpec(TypeSpec):
    """The spec of None in an element."""

    value_type = type(None)
    _component_specs = ()

    def _serialize(self) -> tuple[Any, ...]:
        return ()

    def _to_components(self, value: None) -> tuple[()]:
        return ()

    def _from_components(self, components: Any) -> None:
        return None

    def _batch(self, batch_size: int | None) -> NoneTensorSpec:
        return self

    def _unbatch(self) -> NoneTensorSpec:
        return self


def parts_of(value: Any) -> Sequence[Any] | None:
    """What is directly inside a nest; None for a leaf."""
    kind = nest.kind_of(value)
    is_leaf = kind is None or (kind == "sequence" and not isinstance(value, tuple)) or _is_sparse_value(value)
    return None if is_leaf else nest.children(value)


def _is_sparse_value(value: Any) -> bool:
    return type(value).__name__ == "SparseTensorValue"


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    parts = parts_of(value)
    return function(value) if parts is None else nest.rebuilt(value, [map_leaves(function, x) for x in parts])


def leaves_like(structure: Any, value: Any) -> list[Any]:
    """What `value` has where `structure` has its leaves. Raises TypeError or ValueError if it nests otherwise."""
    if (wanted := parts_of(structure)) is None:
        return [value]
    if (given := parts_of(value)) is None or isinstance(structure, Mapping) != isinstance(value, Mapping):
        raise TypeError(f"Expected a {type(structure).__name__} like {structure}, but got a {type(value).__name__}")
    if isinstance(structure, Mapping) and structure.keys() != value.keys():
        raise ValueError(f"Expected the keys {list(structure)}, but got {list(value)}")
    if len(wanted) != len(given):
        raise ValueError(f"Expected {len(wanted)} value(s) like {structure}, but got {len(given)}")
    return [leaf for pair in zip(wanted, given) for leaf in leaves_like(*pair)]


def as_value(leaf: Any, spec: Any = None) -> Any:
    """A tensor, a composite tensor or None."""
    if leaf is None or isinstance(leaf, CompositeTensor):
        return leaf
    if _is_sparse_value(leaf):
        return SparseTensor(*leaf)
    if isinstance(leaf, list) and leaf and hasattr(leaf[0], "_stacked"):
        return leaf[0]._stacked(leaf)
    return as_tensor(leaf, getattr(spec, "dtype", None))


def specs_of(element: Any) -> Any:
    """Of an element whose leaves are values already."""
    return map_leaves(lambda leaf: NoneTensorSpec() if leaf is None else nest.spec_of(leaf), element)


def _flat_specs(spec: Any) -> list[TensorSpec]:
    if isinstance(spec, TensorSpec):
        return [spec]
    if isinstance(spec, SparseTensorSpec | RaggedTensorSpec):
        return [_ANY_VARIANT]
    if not isinstance(spec, TypeSpec):
        raise TypeError(f"An element's spec must be a nest of `tf.TypeSpec`s, but has {spec!r}")
    return [flat for part in nest.flatten(spec._component_specs) for flat in _flat_specs(part)]


def _encoded(spec: Any, value: Any, batched: bool) -> list[Tensor]:
    """With `batched`, each row of the result stands for a row of the value."""
    if isinstance(spec, TensorSpec):
        return [value]
    if isinstance(spec, SparseTensorSpec):
        serialize = ops.SerializeManySparse if batched else ops.SerializeSparse
        return [serialize(value.indices, value.values, value.dense_shape, out_type=dtypes.variant)]
    if isinstance(spec, RaggedTensorSpec):
        if batched and not spec.ragged_rank:
            return [value]
        values, *splits = spec._to_components(value)
        return [ops.RaggedTensorToVariant(splits, values, batched_input=batched, Tsplits=spec.row_splits_dtype)]
    pairs = zip(nest.flatten(spec._component_specs), nest.flatten(spec._to_components(value)), strict=True)
    return [flat for part, x in pairs for flat in _encoded(part, x, batched)]


def _decoded(spec: Any, flat: Iterator[Tensor]) -> Any:
    if isinstance(spec, TensorSpec):
        return next(flat)
    if isinstance(spec, SparseTensorSpec):
        parts = ops.DeserializeSparse(next(flat), dtype=spec.dtype)
    elif isinstance(spec, RaggedTensorSpec):
        types = {"Tvalues": spec.dtype, "Tsplits": spec.row_splits_dtype}
        ranks = {"input_ragged_rank": -1, "output_ragged_rank": spec.ragged_rank}
        splits, values = ops.RaggedTensorFromVariant(next(flat), **ranks, **types)
        parts = [values, *splits]
    else:
        return spec._from_components(nest.map_structure(lambda part: _decoded(part, flat), spec._component_specs))
    for part, known in zip(parts, spec._component_specs):
        part.set_shape(known.shape)
    if isinstance(spec, RaggedTensorSpec):
        return _ragged(spec, values, splits)
    declare_extents(parts[2], spec)
    return spec._from_components(parts)


def _ragged(spec: RaggedTensorSpec, values: Any, splits: Sequence[Tensor]) -> Any:
    """With the extents that the spec knows."""
    if splits and spec.shape[0] is not None:
        splits[0].set_shape([spec.shape[0] + 1])
    for axis, rows in reversed(list(enumerate(splits, 1))):
        if (length := spec.shape[axis]) is None:
            values = RaggedTensor.from_row_splits(values, rows, validate=False)
        else:
            count = ops.Size(rows, out_type=rows.dtype) - 1
            values = RaggedTensor.from_uniform_row_length(values, as_tensor(length, rows.dtype), count, validate=False)
    return values


def _builder(spec: Any) -> Callable[[Iterator[Tensor]], Any]:
    if isinstance(spec, TensorSpec):
        return next
    if (parts := nest.children(spec)) is None:
        return lambda flat: _decoded(spec, flat)
    builders = [*map(_builder, parts)]
    if type(spec) is tuple:
        return lambda flat: tuple([build(flat) for build in builders])
    if type(spec) is dict:
        order, pairs = dict.fromkeys(spec), list(zip(nest.sorted_keys(spec), builders))
        return lambda flat: order | {key: build(flat) for key, build in pairs}
    return lambda flat: nest.rebuilt(spec, [build(flat) for build in builders])


class ElementLayout:
    """Turns the elements of one spec into flat tensors, and back."""

    def __init__(self, spec: Any) -> None:
        self.spec, self.leaves = spec, nest.flatten(spec)
        self.flat = [flat for leaf in self.leaves for flat in _flat_specs(leaf)]
        self.types = tuple([flat.dtype for flat in self.flat])
        self.shapes = tuple([flat.shape for flat in self.flat])
        self.attrs = {"output_types": self.types, "output_shapes": self.shapes}

    @classmethod
    def of(cls, element: Any, batched: bool = False) -> tuple[ElementLayout, list[Tensor]]:
        """For any element: its layout and its flat tensors."""
        values = map_leaves(as_value, element)
        layout = cls(specs_of(values))
        return layout, layout.encode(nest.flatten(values), batched)

    def changed(self, change: Callable[[Any], Any]) -> ElementLayout:
        return ElementLayout(map_leaves(change, self.spec))

    def batched(self, size: int | None) -> ElementLayout:
        return self.changed(lambda spec: _batchable(spec)._batch(size))

    def unbatched(self) -> ElementLayout:
        return self.changed(lambda spec: _batchable(spec)._unbatch())

    def encode(self, leaves: Sequence[Any], batched: bool = False) -> list[Tensor]:
        return [flat for spec, x in zip(self.leaves, leaves, strict=True) for flat in _encoded(spec, x, batched)]

    @cached_property
    def _build(self) -> Callable[[Iterator[Tensor]], Any]:
        return _builder(self.spec)

    def decode(self, tensors: Iterable[Tensor]) -> Any:
        return self._build(iter(tensors))

    def from_arrays(self, values: Sequence[Any]) -> Any:
        """An eager element, from what a kernel gave."""
        return self._build(map(Tensor, values, self.types))

    def common(self, other: ElementLayout) -> ElementLayout:
        """The narrowest that fits the elements of both. Raises TypeError if there is none."""
        try:
            pairs = zip(self.leaves, leaves_like(self.spec, other.spec))
            specs = [a.most_specific_common_supertype([b]) if isinstance(b, TypeSpec) else None for a, b in pairs]
        except (TypeError, ValueError):
            specs = [None]
        if any(spec is None for spec in specs):
            raise TypeError(f"Incompatible elements: {self.spec} and {other.spec}")
        return ElementLayout(nest.pack_sequence_as(self.spec, specs))


def _batchable(spec: Any) -> Any:
    if not hasattr(spec, "_batch"):
        raise TypeError(f"Values of a {type(spec).__name__} cannot be batched or unbatched.")
    return spec


def legacy(spec: Any, aspect: str) -> Any:
    """Version 1's `output_types`, `output_shapes` or `output_classes`, by the name of a spec's attribute."""
    plain = TensorSpec | SparseTensorSpec | RaggedTensorSpec
    is_whole = lambda leaf: not isinstance(leaf, plain) or (aspect == "value_type" and type(leaf) is RaggedTensorSpec)  # noqa: E731
    return map_leaves(lambda leaf: leaf if is_whole(leaf) else getattr(leaf, aspect), spec)


def from_legacy(types: Any, shapes: Any = None, classes: Any = None) -> Any:
    """A spec from version 1's three nests."""
    types = map_leaves(lambda x: tuple(x) if isinstance(x, list) else x, types)
    flat = nest.flatten(types)
    extents = [None] * len(flat) if shapes is None else leaves_like(types, shapes)
    kinds = [Tensor] * len(flat) if classes is None else leaves_like(types, classes)
    specs = [
        kind if isinstance(kind, TypeSpec) else (SparseTensorSpec if kind is SparseTensor else TensorSpec)(shape, dtype)
        for dtype, shape, kind in zip(flat, extents, kinds)
    ]
    return nest.pack_sequence_as(types, specs)
