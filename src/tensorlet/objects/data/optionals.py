"""`tf.experimental.Optional`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import dispatch, state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor, TypeSpec, register
from tensorlet.objects.data.elements import ElementLayout

_ANSWERS = Tensor(np.array(False), dtypes.bool), Tensor(np.array(True), dtypes.bool)


class OptionalValue(CompositeTensor):
    """An element, or nothing. Make one with `from_value` or `empty`, or get it from an iterator."""

    def __init__(self, variant: Tensor, element_spec: Any, layout: ElementLayout | None = None) -> None:
        self._variant_tensor, self._element_spec, self._layout = variant, element_spec, layout

    @staticmethod
    def from_value(value: Any) -> OptionalValue:
        layout, tensors = ElementLayout.of(value)
        return OptionalValue(ops.OptionalFromValue(tensors or [False]), layout.spec, layout)

    @staticmethod
    def empty(element_spec: Any) -> OptionalValue:
        return OptionalValue(ops.OptionalNone(), element_spec)

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self._element_spec)

    def has_value(self, name: str | None = None) -> Tensor:
        if type(variant := self._variant_tensor) is Tensor and state.graph is None:
            return _ANSWERS[variant._value.values is not None]
        return ops.OptionalHasValue(variant, name=name)

    def get_value(self, name: str | None = None) -> Any:
        """Raises InvalidArgumentError if there is none."""
        variant, layout = self._variant_tensor, self._layout
        if layout is None or layout.spec is not self._element_spec:
            layout = ElementLayout(self._element_spec)
        elif type(variant) is Tensor and state.graph is None and not state.tapes and variant._value.values:
            return layout.from_arrays(variant._value.values)
        attrs = layout.attrs if layout.types else ElementLayout(TensorSpec([], dtypes.bool)).attrs
        return layout.decode(dispatch("OptionalGetValue", [variant], attrs, name))


Optional = OptionalValue


@register("tf.OptionalSpec")
class OptionalSpec(TypeSpec):
    value_type = OptionalValue
    _component_specs = (TensorSpec([], dtypes.variant),)

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @staticmethod
    def from_value(value: OptionalValue) -> OptionalSpec:
        return OptionalSpec(value.element_spec)

    def _serialize(self) -> tuple[Any, ...]:
        return (self._element_spec,)

    def _to_components(self, value: OptionalValue) -> tuple[Tensor]:
        return (value._variant_tensor,)

    def _from_components(self, components: Sequence[Tensor]) -> OptionalValue:
        return OptionalValue(components[0], self._element_spec)
