"""`tf.queue.FIFOQueue`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.state.variables import ANONYMOUS


class FIFOQueue:
    """A queue of tuples of tensors. Enqueuing blocks at `capacity`, and dequeuing while it is empty and open."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Sequence[str] | None = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        self.dtypes = [*map(as_dtype, dtypes if isinstance(dtypes, list | tuple) else [dtypes])]
        single = isinstance(shapes, TensorShape) or (shapes is not None and all(isinstance(n, int) for n in shapes))
        self.shapes = None if shapes is None else [*map(TensorShape, [shapes] if single else shapes)]
        self.names = None if names is None else [names] if isinstance(names, str) else list(names)
        if any(listed is not None and len(listed) != len(self.dtypes) for listed in (self.shapes, self.names)):
            raise ValueError(f"Queue shapes and names must have the same length as the {len(self.dtypes)} dtypes.")
        if not all(shape.is_fully_defined() for shape in self.shapes or ()):
            raise ValueError(f"All shapes must be fully defined: {self.shapes}")
        shared_name = shared_name or (ANONYMOUS if state.graph is None else "")
        self.queue_ref = ops.FIFOQueueV2(
            component_types=self.dtypes, shapes=self.shapes, capacity=capacity, shared_name=shared_name, name=name
        )
        self.name = getattr(self.queue_ref, "name", name).removesuffix(":0")

    def _components(self, vals: Any, leading: list[None]) -> list[Tensor]:
        if isinstance(vals, dict) != bool(self.names) or (self.names and vals.keys() != set(self.names)):
            raise ValueError(f"The queue takes {f'a dict with the keys {self.names}' if self.names else 'no dict'}.")
        listed = [vals[key] for key in self.names] if self.names else vals if isinstance(vals, list | tuple) else [vals]
        tensors = [as_tensor(value, dtype) for value, dtype in zip(listed, self.dtypes, strict=True)]
        for tensor, shape in zip(tensors, self.shapes or ()):
            tensor.shape.assert_is_compatible_with(leading + shape)
        return tensors

    def _packed(self, tensors: list[Tensor], leading: list[int | None]) -> Any:
        for tensor, shape in zip(tensors, self.shapes or ()):
            tensor.set_shape(leading + shape)
        return dict(zip(self.names, tensors)) if self.names else tensors[0] if len(tensors) == 1 else tensors

    def _name(self, name: str | None, action: str) -> str:
        return name or f"{self.name.rpartition('/')[2]}_{action}"

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        return ops.QueueEnqueueV2(self.queue_ref, self._components(vals, []), name=self._name(name, "enqueue"))

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        components = self._components(vals, [None])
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
