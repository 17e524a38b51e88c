"""`tf.queue`."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.ordering import control_dependencies
from tensorlet.objects.graphs.seeds import seed_attrs
from tensorlet.objects.tracing.control_flow import switch_case
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.ops.state.variables import ANONYMOUS


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


class QueueBase:
    """A queue of tuples of tensors. Enqueuing blocks while it is full, and dequeuing while it is empty and open."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Any) -> None:
        self.dtypes = [*map(as_dtype, _as_list(dtypes))]
        single = isinstance(shapes, TensorShape) or (
            shapes is not None and all(isinstance(n, int | None) for n in shapes)
        )
        self.shapes = (
            [TensorShape(None)] * len(self.dtypes)
            if shapes is None
            else [*map(TensorShape, [shapes] if single else shapes)]
        )
        self.names = None if names is None else _as_list(names)
        if any(listed is not None and len(listed) != len(self.dtypes) for listed in (self.shapes, self.names)):
            raise ValueError(f"Queue shapes and names must have the same length as the {len(self.dtypes)} dtypes.")
        self.queue_ref = queue_ref
        self.name = getattr(queue_ref, "name", "queue").removesuffix(":0")

    def _make(self, op: str, shapes: Any, shared_name: str | None, name: str, **attrs: Any) -> None:
        """`shapes` are the op's, or None. Only a padding queue may leave extents open."""
        if not all(shape if "Padding" in op else shape.is_fully_defined() for shape in shapes or ()):
            raise ValueError(f"A queue of this kind cannot leave so much of its shapes open: {shapes}")
        attrs = {"component_types": self.dtypes, "shapes": shapes or []} | attrs
        with init_scope():
            shared_name = shared_name or (ANONYMOUS if state.graph is None else "")
            self.queue_ref = getattr(ops, op)(shared_name=shared_name, name=name, **attrs)
        self.name = getattr(self.queue_ref, "name", name).removesuffix(":0")

    @staticmethod
    def from_list(index: Any, queues: Sequence[QueueBase]) -> QueueBase:
        """The queue that a tensor picks when the graph runs."""
        if not queues or not isinstance(queues, list) or not all(isinstance(queue, QueueBase) for queue in queues):
            raise TypeError(f"Expected a list with some queues, not {queues!r}.")
        first = queues[0]
        if any((queue.dtypes, queue.names) != (first.dtypes, first.names) for queue in queues):
            raise TypeError("To be chosen from, queues need the same dtypes and names.")
        shapes = [a.most_specific_common_supertype(rest) for a, *rest in zip(*(queue.shapes for queue in queues))]
        chosen = switch_case(
            index, [partial(ops.Identity, queue.queue_ref) for queue in queues], partial(_no_queue, first)
        )
        return QueueBase(first.dtypes, shapes, first.names, chosen)

    def _components(self, vals: Any, leading: list[None]) -> list[Tensor]:
        if isinstance(vals, dict) != bool(self.names) or (self.names and vals.keys() != set(self.names)):
            raise ValueError(f"The queue takes {f'a dict with the keys {self.names}' if self.names else 'no dict'}.")
        listed = [vals[key] for key in self.names] if self.names else vals if isinstance(vals, list | tuple) else [vals]
        tensors = [as_tensor(value, dtype) for value, dtype in zip(listed, self.dtypes, strict=True)]
        for tensor, shape in zip(tensors, self.shapes):
            tensor.shape.assert_is_compatible_with(leading + shape)
        return tensors

    def _packed(self, tensors: list[Tensor], leading: list[int | None]) -> Any:
        for tensor, shape in zip(tensors, self.shapes):
            tensor.set_shape(leading + shape)
        return dict(zip(self.names, tensors)) if self.names else tensors[0] if len(tensors) == 1 else tensors

    def _name(self, name: str | None, action: str) -> str:
        return name or f"{self.name.rpartition('/')[2]}_{action}"

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        return ops.QueueEnqueueV2(self.queue_ref, self._components(vals, []), name=self._name(name, "enqueue"))

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        components = self._components(vals, [None])
        reduce(TensorShape.merge_with, [part.shape.with_rank_at_least(1)[:1] for part in components])
        return ops.QueueEnqueueManyV2(self.queue_ref, components, name=self._name(name, "EnqueueMany"))

    def dequeue(self, name: str | None = None) -> Any:
        name = self._name(name, "Dequeue")
        return self._packed(ops.QueueDequeueV2(self.queue_ref, component_types=self.dtypes, name=name), [])

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        count, name = static_value(n), self._name(name, "DequeueMany")
        tensors = ops.QueueDequeueManyV2(self.queue_ref, n, component_types=self.dtypes, name=name)
        return self._packed(tensors, [None if count is None else int(np.maximum(count, 0))])

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        name = self._name(name, "DequeueUpTo")
        return self._packed(ops.QueueDequeueUpToV2(self.queue_ref, n, component_types=self.dtypes, name=name), [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        name = self._name(name, "Close")
        return ops.QueueCloseV2(self.queue_ref, cancel_pending_enqueues=cancel_pending_enqueues, name=name)

    def is_closed(self, name: str | None = None) -> Tensor:
        return ops.QueueIsClosedV2(self.queue_ref, name=self._name(name, "Is_Closed"))

    def size(self, name: str | None = None) -> Tensor:
        return ops.QueueSizeV2(self.queue_ref, name=self._name(name, "Size"))


def _no_queue(like: QueueBase) -> Tensor:
    with control_dependencies([ops.Assert(False, ["The index of the queue is out of range"])]):
        return ops.Identity(like.queue_ref)


class FIFOQueue(QueueBase):
    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Sequence[str] | None = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        super().__init__(dtypes, shapes, names, None)
        self._make("FIFOQueueV2", None if shapes is None else self.shapes, shared_name, name, capacity=capacity)


class PaddingFIFOQueue(QueueBase):
    """Extents may be open. A batch is padded to its largest, with zeros or empty strings."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Sequence[str] | None = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        super().__init__(dtypes, shapes, names, None)
        self._make("PaddingFIFOQueueV2", self.shapes, shared_name, name, capacity=capacity)


class RandomShuffleQueue(QueueBase):
    """Gives elements in random order. While it is open, it keeps at least `min_after_dequeue` of them."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Sequence[str] | None = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        super().__init__(dtypes, shapes, names, None)
        attrs = {"capacity": capacity, "min_after_dequeue": min_after_dequeue, **seed_attrs(seed)}
        if shared_name and seed is None and attrs.get("seed"):  # so that all who share it ask for the same queue
            digest = hashlib.sha1(f"{attrs['seed']}{shared_name}".encode(), usedforsecurity=False)
            attrs["seed2"] = int(digest.hexdigest()[:8], 16) & 0x7FFFFFFF
        self._make("RandomShuffleQueueV2", None if shapes is None else self.shapes, shared_name, name, **attrs)


class PriorityQueue(QueueBase):
    """Each element starts with a further int64 scalar, and the lowest of those leaves first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Sequence[str] | None = None,
        shared_name: str | None = None,
        name: str = "priority_queue",
    ) -> None:
        rest = QueueBase(types, shapes, None, None)
        super().__init__(["int64", *rest.dtypes], [[], *rest.shapes], names, None)
        attrs = {"capacity": capacity, "component_types": rest.dtypes}
        self._make("PriorityQueueV2", None if shapes is None else rest.shapes, shared_name, name, **attrs)
