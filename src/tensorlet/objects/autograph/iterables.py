"""What a staged `for` loop can go over. Each kind has a state that goes round the loop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.autograph.branches import choose
from tensorlet.objects.composite import RaggedTensor
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tensor_array import TensorArray
from tensorlet.objects.variables import Variable


def is_dataset(value: Any) -> bool:
    """Not by its class, as datasets import AutoGraph for their own functions."""
    return hasattr(type(value), "as_numpy_iterator") and hasattr(type(value), "cardinality")


def is_iterator(value: Any) -> bool:
    return hasattr(type(value), "get_next_as_optional")


class TensorRows:
    """Counts through the rows of a tensor."""

    length: int | None = None
    """How many items there are, if that is known."""
    widens_shapes = False
    """Whether variables may change shape without `shape_invariants`, as TensorFlow allows for datasets."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.length = tensor, tensor.shape[0]

    def unrolled(self) -> Iterator[Any]:
        if isinstance(self.tensor, RaggedTensor):
            return map(self.tensor.__getitem__, range(self.length or 0))
        return iter(self.tensor)

    def start(self) -> Any:
        tensor = self.tensor
        if isinstance(tensor, RaggedTensor):
            self._count, self._read = ops.Size(tensor.row_splits) - 1, tensor.__getitem__
        else:
            self._count = ops.Shape(tensor)[0] if self.length is None else self.length
            self._read = TensorArray(tensor.dtype, 0).unstack(tensor).read
        return as_tensor(0)

    def proceeds(self, own: Any) -> Any:
        return own < self._count

    def item(self, own: Any) -> Any:
        return self._read(own)

    def advance(self, own: Any, stopped: Any) -> Any:
        return own + 1


class _Range(TensorRows):
    """The counter is the item, so the range itself is never made."""

    def start(self) -> Any:
        first, self._limit, self._delta = self.tensor.op.inputs
        self._stride = self._delta._static_value()
        if self._stride is None:
            ops.Assert(ops.NotEqual(self._delta, 0), ["Requires delta != 0 in the range of a loop"])
        return first

    def proceeds(self, own: Any) -> Any:
        if self._stride is None:
            return ops.SelectV2(self._delta > 0, own < self._limit, own > self._limit)
        return own < self._limit if self._stride > 0 else own > self._limit

    def item(self, own: Any) -> Any:
        return own

    def advance(self, own: Any, stopped: Any) -> Any:
        return own + (self._delta if self._stride is None else as_tensor(self._stride))


class _Elements(TensorRows):
    """The state is the iterator's next element, as an optional. None is taken after a `break`."""

    def __init__(self, iterable: Any) -> None:
        self.widens_shapes = is_dataset(iterable)
        self._iterator = iter(iterable) if self.widens_shapes else iterable

    def start(self) -> Any:
        return self._iterator.get_next_as_optional()

    def proceeds(self, own: Any) -> Any:
        return own.has_value()

    def item(self, own: Any) -> Any:
        return own.get_value()

    def advance(self, own: Any, stopped: Any) -> Any:
        if isinstance(stopped, bool):
            return own if stopped else self.start()
        return choose(stopped, lambda: own, self.start, "a for loop")


def source_of(iterable: Any) -> TensorRows | None:
    """None for what only Python can go over."""
    if state.graph is None:
        return None
    if isinstance(iterable, SymbolicTensor) and iterable.op.type == "Range" and iterable.dtype.is_integer:
        return _Range(iterable)
    if isinstance(iterable, Tensor | Variable) and iterable.shape.rank != 0:
        return TensorRows(as_tensor(iterable))
    if isinstance(iterable, RaggedTensor):
        return TensorRows(iterable)
    return _Elements(iterable) if is_dataset(iterable) or is_iterator(iterable) else None
