"""`tf.compat.v1.data`: iterators for sessions, and datasets with methods that make them."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.graph import form
from tensorlet.graph.pruning import prune
from tensorlet.objects.data import readers
from tensorlet.objects.data.datasets import DatasetV2
from tensorlet.objects.data.elements import ElementLayout, from_legacy, legacy
from tensorlet.objects.data.iterators import HasLegacyTypes, IteratorBase
from tensorlet.objects.graphs.symbolic import SymbolicTensor

_STATE = ("Placeholder", "Var", "HashTable", "MutableHashTable", "MutableDenseHashTable")


class IteratorV1(IteratorBase):
    """`tf.compat.v1.data.Iterator`. Each run of what `get_next` gave takes an element."""

    _initializer: Any = None

    @classmethod
    def _of(cls, layout: ElementLayout, shared_name: str | None) -> IteratorV1:
        return cls(ops.IteratorV2(shared_name=shared_name or "", container="", **layout.attrs), layout)

    @classmethod
    def from_structure(
        cls, output_types: Any, output_shapes: Any = None, shared_name: str | None = None, output_classes: Any = None
    ) -> IteratorV1:
        """An iterator that `make_initializer` can start on any dataset of these types."""
        return cls._of(ElementLayout(from_legacy(output_types, output_shapes, output_classes)), shared_name)

    @classmethod
    def from_string_handle(
        cls, string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> IteratorV1:
        """The iterator whose `string_handle` is fed."""
        layout = ElementLayout(from_legacy(output_types, output_shapes, output_classes))
        return cls(ops.IteratorFromStringHandleV2(string_handle, **layout.attrs), layout)

    @property
    def initializer(self) -> Any:
        if self._initializer is None:
            raise ValueError("This iterator has no initializer. Make one with `make_initializer`.")
        return self._initializer

    def make_initializer(self, dataset: DatasetV2, name: str | None = None) -> Any:
        self._layout.common(dataset._layout)
        if not all(a.is_compatible_with(b) for a, b in zip(self._layout.shapes, dataset._layout.shapes)):
            raise TypeError(f"Expected elements that fit {self.element_spec}, but got {dataset.element_spec}.")
        return ops.MakeIterator(dataset._variant_tensor, self._iterator_resource, name=name)

    def string_handle(self, name: str | None = None) -> Tensor:
        return ops.IteratorToStringHandle(self._iterator_resource, name=name)


def make_initializable_iterator(dataset: DatasetV2, shared_name: str | None = None) -> IteratorV1:
    """An iterator that starts, or starts again, when its `initializer` is run."""
    if state.graph is None:
        raise RuntimeError("`make_initializable_iterator` does not work eagerly. Use `iter(dataset)`.")
    iterator = IteratorV1._of(dataset._layout, shared_name)
    iterator._initializer = iterator.make_initializer(dataset)
    return iterator


def make_one_shot_iterator(dataset: DatasetV2) -> Any:
    """An iterator that needs no initializer, and makes one pass in each session."""
    variant = dataset._variant_tensor
    if state.graph is None or state.graph.building_function:
        return iter(dataset)
    if not isinstance(variant, SymbolicTensor):
        raise ValueError("The dataset was made eagerly. Make it in the graph that is to read it.")
    graph = form.Graph({}, variant.graph._form.library)
    factory = prune(form.Function(f"make_{variant.op.name}".replace("/", "_"), graph, [], [variant._output]))
    for node in factory.graph.nodes.values():
        if node.op.startswith(_STATE) and (node.op != "PlaceholderWithDefault" or dtypes.resource in node.dtypes):
            raise ValueError(
                f"A one-shot iterator cannot use {node.op} node {node.name!r}. Use `make_initializable_iterator`."
            )
    return IteratorV1(ops.OneShotIterator(dataset_factory=factory, **dataset._layout.attrs), dataset._layout)


def get_output_types(dataset_or_iterator: Any) -> Any:
    return legacy(dataset_or_iterator.element_spec, "dtype")


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    return legacy(dataset_or_iterator.element_spec, "shape")


def get_output_classes(dataset_or_iterator: Any) -> Any:
    return legacy(dataset_or_iterator.element_spec, "value_type")


class DatasetV1(DatasetV2, HasLegacyTypes):
    make_one_shot_iterator = make_one_shot_iterator
    make_initializable_iterator = make_initializable_iterator


DatasetV1._plain = DatasetV1


class TFRecordDatasetV1(readers.TFRecordDataset, DatasetV1):
    pass


class TextLineDatasetV1(readers.TextLineDataset, DatasetV1):
    pass


class FixedLengthRecordDatasetV1(readers.FixedLengthRecordDataset, DatasetV1):
    pass
