"""The sparse form of a gradient, which a gather has."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from tensorlet.base import pickles
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dtypes import DType
from tensorlet.core.operators import Operators
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.core.type_specs import CompositeTensor


@pickles.stable
class IndexedSlices(Operators, CompositeTensor):
    """A tensor of shape `dense_shape` that is zero but for `values[i]` added to row `indices[i]`."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices = as_tensor(values), as_tensor(indices)
        self.dense_shape = None if dense_shape is None else as_tensor(dense_shape)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        extents = None if self.dense_shape is None else static_value(self.dense_shape)
        return TensorShape(None if extents is None else extents.tolist())

    name = property(attrgetter("values.name"))
    device = property(attrgetter("values.device"))
    op = property(attrgetter("values.op"))
    graph = property(attrgetter("values.graph"))

    def consumers(self) -> list[Any]:
        return list(dict.fromkeys(user for part in self._components() for user in part.consumers()))  # type: ignore[attr-defined]

    def _as_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"Tensor conversion requested for IndexedSlices without dense_shape: {self}")
        return ops.UnsortedSegmentSum(self.values, self.indices, self.dense_shape[0])

    def _components(self) -> list[Tensor]:
        return [self.values, self.indices, *([] if self.dense_shape is None else [self.dense_shape])]

    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        return f"IndexedSlices(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"
