"""`tf.SparseTensor`. Its parts may be eager or symbolic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorlet.base import pickles
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensors
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.core.type_specs import CompositeTensor
from tensorlet.objects.values import convert_to_tensor


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


@pickles.stable
class SparseTensor(CompositeTensor):
    """The `values` at `indices` of a tensor of shape `dense_shape`."""

    _composite = True
    __array_priority__ = 100

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices = convert_to_tensor(indices, dtypes.int64)
        self.values = convert_to_tensor(values)
        self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64)
        self._declared = TensorShape(None)
        count, rank = self.values.shape, self.dense_shape.shape
        if {count.rank, rank.rank} - {1, None} or not self.indices.shape.is_compatible_with([count[0], rank[0]]):
            shapes = ", ".join(str(part.shape) for part in self._components())
            raise ValueError(f"A SparseTensor's parts must have shapes (n, rank), (n,) and (rank,), not {shapes}")

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        """Makes one from the arrays that a session gives."""
        if not isinstance(value := sparse_tensor_value, SparseTensor | SparseTensorValue):
            raise TypeError(f"Expected a SparseTensor, not {type(value).__name__}.")
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def graph(self) -> Any:
        return self.indices.graph  # type: ignore[attr-defined]

    @property
    def op(self) -> Any:
        """The operation that makes the values."""
        return self.values.op  # type: ignore[attr-defined]

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        """Runs the parts in a session, by default the current one."""
        from tensorlet.objects.graphs.symbolic import defaults

        if (session := session or next(reversed(defaults.sessions), None)) is None:
            raise ValueError("Cannot evaluate a SparseTensor without a session.")
        return session.run(self, feed_dict)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        partly_known = getattr(self.dense_shape, "_static_shape_value", None)
        return self._declared.merge_with(partly_known() if partly_known else self.dense_shape.numpy().tolist())

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Declares more of the static shape."""
        self._declared = self.shape.merge_with(shape)

    def with_values(self, new_values: Any) -> SparseTensor:
        """Other values at the same indices."""
        result = SparseTensor(self.indices, new_values, self.dense_shape)
        result._declared = self._declared
        return result

    def __mul__(self, dense: Any) -> SparseTensor:
        return self.with_values(ops.SparseDenseCwiseMul(*self._components(), dense))

    __rmul__ = __mul__

    def __truediv__(self, dense: Any) -> SparseTensor:
        values, dense = as_tensors(self.values, dense)
        if values.dtype.is_integer:
            values, dense = values / 1, dense / 1
        return self.with_values(ops.SparseDenseCwiseDiv(self.indices, values, self.dense_shape, dense))

    def _components(self) -> list[Tensor]:
        return [self.indices, self.values, self.dense_shape]

    def _map(self, function: Callable[[Tensor], Any]) -> SparseTensor:
        return self.with_values(function(self.values))

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self.indices!s}, values={self.values!s}, dense_shape={self.dense_shape!s})"
