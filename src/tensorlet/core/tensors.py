"""Tensors and their specs. Python's operators are written with tensors, so this module adds them to the class."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from tensorlet.base import pickles
from tensorlet.core import arithmetic, dtypes
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.operators import Operators
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.type_specs import TypeSpec, register
from tensorlet.core.values import Tensor as Tensor
from tensorlet.core.values import to_array as to_array


def _add_operator(special: str, function: Callable[[Any, Any], Tensor], reflected: bool) -> None:
    def forward(self: Operators, other: Any) -> Tensor:
        if not isinstance(other, Operators) and getattr(other, "_composite", False):
            return NotImplemented
        return function(self, other)

    setattr(Operators, f"__{special}__", forward)
    if reflected:
        setattr(Operators, f"__r{special}__", lambda self, other: function(other, self))


def _to_dlpack(
    self: Tensor, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
) -> Any:
    from tensorlet.core import dlpack

    return dlpack.export(self, max_version, dl_device, copy)


for _special, _function in arithmetic.BINARY.items():
    _add_operator(_special, _function, reflected=_special not in ("lt", "le", "gt", "ge"))
for _special, _function in arithmetic.OTHERS.items():
    setattr(Operators, f"__{_special}__", _function)
Tensor.__dlpack__ = _to_dlpack


@register("tf.TensorSpec")
@pickles.stable
class TensorSpec(TypeSpec):
    """The dtype, partial shape and optional name that a tensor is expected to have."""

    __slots__ = ("_dtype", "_name", "_shape")
    value_type = Tensor

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._shape, self._dtype, self._name = as_shape(shape), as_dtype(dtype), name

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def name(self) -> str | None:
        return self._name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        if isinstance(spec_or_tensor, TypeSpec) and not isinstance(spec_or_tensor, TensorSpec):
            return False
        return self._dtype == spec_or_tensor.dtype and self._shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: Any) -> bool:
        if type(other) is not type(self) or (self._name and other._name and self._name != other._name):
            return False
        return self._dtype is other._dtype and self._shape.is_subtype_of(other._shape)

    def most_specific_compatible_type(self, other: Any) -> Self:
        if type(other) is not type(self) or self._dtype is not other._dtype:
            raise ValueError(f"No TypeSpec is compatible with both {self} and {other}")
        shape = self._shape.most_specific_compatible_shape(other._shape)
        rest = self._key()[2:] if self._key()[2:] == other._key()[2:] else ()
        return self._deserialize((shape, self._dtype, *rest))

    def _serialize(self) -> tuple[Any, ...]:
        return self._key()

    @property
    def _component_specs(self) -> TensorSpec:
        return self

    def _to_components(self, value: Any) -> Any:
        return value

    def _from_components(self, components: Any) -> Any:
        return components

    def _batch(self, batch_size: int | None) -> TensorSpec:
        return TensorSpec(TensorShape([batch_size]) + self._shape, self._dtype)

    def _unbatch(self) -> TensorSpec:
        return TensorSpec(self._shape.with_rank_at_least(1)[1:], self._dtype)

    def _key(self) -> tuple[TensorShape, DType, str | None]:
        return self._shape, self._dtype, self._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorSpec, self._key()

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self._shape}, dtype={self._dtype!r}, name={self._name!r})"
