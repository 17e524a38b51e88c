"""Iterators over datasets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Generic, NoReturn, Self, TypeVar

import numpy as np

from tensorlet.base import errors
from tensorlet.base.internals import cached_property
from tensorlet.core import dtypes
from tensorlet.core.dispatch import dispatch, state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor, TypeSpec, register
from tensorlet.objects.data.elements import ElementLayout, legacy, map_leaves
from tensorlet.objects.data.optionals import OptionalValue
from tensorlet.objects.trackable import Trackable
from tensorlet.ops.control import list_values

T = TypeVar("T")
_STATE = "ITERATOR_STATE"


class HasLayout:
    """What has elements."""

    _layout: ElementLayout

    @property
    def element_spec(self) -> Any:
        return self._layout.spec


class HasLegacyTypes(HasLayout):
    """With version 1's descriptions of them."""

    output_types = property(lambda self: legacy(self.element_spec, "dtype"))
    output_shapes = property(lambda self: legacy(self.element_spec, "shape"))
    output_classes = property(lambda self: legacy(self.element_spec, "value_type"))


class IteratorBase(HasLegacyTypes):
    """The handle of an iterator, in either version."""

    def __init__(self, handle: Tensor, layout: ElementLayout) -> None:
        self._iterator_resource, self._layout = handle, layout

    def get_next(self, name: str | None = None) -> Any:
        """The next element. Raises OutOfRangeError at the end."""
        return self._layout.decode(dispatch("IteratorGetNext", [self._iterator_resource], self._layout.attrs, name))

    def get_next_as_optional(self) -> OptionalValue:
        handle, layout = self._iterator_resource, self._layout
        if type(handle) is Tensor and state.graph is None:
            variant = Tensor(list_values.Optional(handle._value.next()), dtypes.variant)
        else:
            (variant,) = dispatch("IteratorGetNextAsOptional", [handle], layout.attrs)
        return OptionalValue(variant, layout.spec, layout)

    def __reduce__(self) -> NoReturn:
        raise TypeError("An iterator over a dataset cannot be copied or pickled.")


class OwnedIterator(IteratorBase, CompositeTensor, Trackable, Generic[T]):
    """`tf.data.Iterator`, which `iter(dataset)` gives. Its threads end when the last reference to it goes."""

    @classmethod
    def _over(cls, dataset: Tensor, layout: ElementLayout) -> Self:
        (handle,) = dispatch("AnonymousIteratorV3", [], layout.attrs)
        dispatch("MakeIterator", [dataset, handle], {})
        return cls(handle, layout)

    @cached_property
    def _type_spec(self) -> IteratorSpec:
        return IteratorSpec(self.element_spec)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if type(handle := self._iterator_resource) is Tensor and state.graph is None:
            if (values := handle._value.next()) is None:
                raise StopIteration
            return self._layout.from_arrays(values)
        try:
            return self.get_next()
        except errors.OutOfRangeError:
            raise StopIteration from None

    next = __next__

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        return {_STATE: ops.SerializeIterator(self._iterator_resource)}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> Any:
        return ops.DeserializeIterator(self._iterator_resource, restored_tensors[_STATE])


Iterator = OwnedIterator


@register("tf.IteratorSpec")
class IteratorSpec(TypeSpec):
    value_type = OwnedIterator
    _component_specs = (TensorSpec([], dtypes.resource),)

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        """Each step of Keras's loops asks for it."""
        return self._hash

    @staticmethod
    def from_value(value: OwnedIterator) -> IteratorSpec:
        return IteratorSpec(value.element_spec)

    def _serialize(self) -> tuple[Any, ...]:
        return (self._element_spec,)

    def _to_components(self, value: OwnedIterator) -> tuple[Tensor]:
        return (value._iterator_resource,)

    def _from_components(self, components: Sequence[Tensor]) -> OwnedIterator:
        return OwnedIterator(components[0], ElementLayout(self._element_spec))


def _as_numpy(leaf: Any) -> Any:
    """As in TensorFlow, an array is not a copy, and so is read-only."""
    if isinstance(leaf, Tensor):
        return np.asarray(leaf, copy=False) if leaf.ndim else leaf.numpy()
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf


class NumpyIterator(Trackable):
    """What `Dataset.as_numpy_iterator` gives."""

    def __init__(self, dataset: Any) -> None:
        self._iterator = iter(dataset)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return map_leaves(_as_numpy, next(self._iterator))

    next = __next__

    def save(self) -> Tensor:
        """Its place, for `restore`."""
        return self._serialize_to_tensors()[_STATE]

    def restore(self, state: Tensor) -> None:
        self._restore_from_tensors({_STATE: state})

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        return self._iterator._serialize_to_tensors()

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> Any:
        return self._iterator._restore_from_tensors(restored_tensors)
