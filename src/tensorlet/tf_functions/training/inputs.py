"""Version 1's input pipelines: queues, with the runners that keep them filled."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.composite import SparseTensor
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import control_dependencies, name_scope, no_op
from tensorlet.objects.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from tensorlet.objects.sessions.coordinator import QueueRunner, add_queue_runner
from tensorlet.objects.tracing.control_flow import cond
from tensorlet.objects.v1.variable_scopes import make_variable
from tensorlet.objects.values import checked
from tensorlet.tf_functions.random.sampling import shuffle as shuffled
from tensorlet.tf_functions.summaries.version1 import scalar

_LOCAL = [GraphKeys.LOCAL_VARIABLES]


def _require_graph() -> None:
    if state.graph is None:
        raise ValueError("A pipeline of queues needs a session's graph. Eagerly, use tf.data.")


def _fullness(queue: QueueBase, capacity: int, name: str | None = None, kept: int = 0) -> None:
    used = ops.Cast(ops.Maximum(queue.size() - kept, 0), DstT=dtypes.float32) / (capacity - kept)
    scalar(name or f"fraction_{f'over_{kept}_' * bool(kept)}of_{capacity - kept}_full", used)


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """A local variable of the files that match when it is initialized."""
    found = ops.MatchingFiles(pattern)
    return make_variable(found, False, _LOCAL, name=name or "matching_filenames", validate_shape=False)


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """Gives `tensor` so many times, and then raises OutOfRangeError. It counts in a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"`num_epochs` must be positive, not {num_epochs}.")
    with name_scope(name or "limit_epochs") as scope:
        epochs = make_variable(0, False, _LOCAL, name="epochs", dtype=dtypes.int64)
        with control_dependencies([epochs.count_up_to(num_epochs)]):
            return ops.Identity(tensor, name=scope)


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of the rows of a tensor."""
    if state.graph is None:
        raise RuntimeError("A pipeline of queues needs a session's graph. Eagerly, use tf.data.")
    with name_scope(name or "input_producer") as scope:
        rows = as_tensor(input_tensor)
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError("The shape of a row is not known. Pass `element_shape`.")
        queue = FIFOQueue(capacity, [rows.dtype], [shape], shared_name=shared_name, name=scope)
        fill = queue.enqueue_many([limit_epochs(shuffled(rows, seed) if shuffle else rows, num_epochs)])
        add_queue_runner(QueueRunner(queue, [fill], cancel_op=cancel_op))
        if summary_name is not None:
            _fullness(queue, capacity, summary_name)
    return queue


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    message = "string_input_producer was given no strings"
    if not hasattr(string_tensor, "dtype") and not string_tensor:
        raise ValueError(message)
    strings = as_tensor(string_tensor, dtypes.string)
    strings, summary = checked(strings, ops.Size(strings) > 0, message), f"fraction_of_{capacity}_full"
    return input_producer(strings, [], num_epochs, shuffle, seed, capacity, shared_name, summary, name, cancel_op)


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    summary = f"fraction_of_{capacity}_full"
    return input_producer(ops.Range(0, limit, 1), [], num_epochs, shuffle, seed, capacity, shared_name, summary, name)


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """The same row of each tensor, and another in each run."""
    if not (tensors := [*map(as_tensor, tensor_list)]):
        raise ValueError("slice_input_producer was given no tensors.")
    with name_scope(name or "input_producer"):
        row = range_input_producer(ops.Shape(tensors[0])[0], num_epochs, shuffle, seed, capacity, shared_name).dequeue()
        return [ops.GatherV2(tensor, row, 0) for tensor in tensors]


def _enqueue(queue: QueueBase, tensors: list[Tensor], keep: Any, many: bool) -> Any:
    if keep is not True and (keep := as_tensor(keep, dtypes.bool)).shape.rank == 1:
        tensors, keep = [tensor[keep] for tensor in tensors], True
    put = partial(queue.enqueue_many if many else queue.enqueue, tensors)
    return put() if keep is True else cond(keep, put, no_op)


def _batched(
    make: Callable[..., QueueBase], sources: Sequence[Any], threads: int, keep: Any, batch_size: Any, many: bool,
    shapes: Any, smaller: bool, name: str,
) -> Any:  # fmt: skip
    """Each source is a list or a dict of tensors. A sparse tensor goes through the queue as three strings."""
    _require_graph()
    if not sources or not all(len(source) for source in sources):
        raise ValueError(f"A source of {name} has no tensors.")
    if any(isinstance(x, Mapping) and x.keys() != sources[0].keys() for x in sources):
        raise ValueError("The sources differ in their keys.")
    if (rank := as_tensor(keep).shape.rank) not in ((0, 1) if many else (0,)):
        raise ValueError(f"`keep_input` must be a scalar, or with `enqueue_many` a vector. Its rank is {rank}.")
    given = [nest.children(source) or () for source in sources]
    serialize = ops.SerializeManySparse if many else ops.SerializeSparse
    with name_scope(name) as scope:
        rows = [
            [serialize(*nest.flatten(x, True)) if isinstance(x, SparseTensor) else as_tensor(x) for x in row]
            for row in given
        ]
        types = [x.dtype for x in rows[0]]
        if any([x.dtype for x in row] != types for row in rows):
            raise TypeError(f"Expected the types of all the sources to be {[dtype.name for dtype in types]}.")
        if shapes is None:
            found = [[x.shape.with_rank_at_least(many)[int(many) :] for x in row] for row in rows]
            pads = make.func is PaddingFIFOQueue  # type: ignore[attr-defined]
            common = TensorShape.most_specific_compatible_shape if pads else TensorShape.merge_with
            shapes = [reduce(common, column) for column in zip(*found)]
        queue = make(dtypes=types, shapes=shapes)
        add_queue_runner(QueueRunner(queue, [_enqueue(queue, row, keep, many) for row in rows] * threads))
        _fullness(queue, make.keywords["capacity"], kept=make.keywords.get("min_after_dequeue", 0))  # type: ignore[attr-defined]
        taken = nest.flatten((queue.dequeue_up_to if smaller else queue.dequeue_many)(batch_size, name=scope))
        results = [_sparse_batch(y, x, many) if isinstance(x, SparseTensor) else y for x, y in zip(given[0], taken)]
    if isinstance(sources[0], Mapping):
        return dict(zip(sorted(sources[0]), results))
    return results[0] if len(results) == 1 else results


def _sparse_batch(serialized: Tensor, like: SparseTensor, many: bool) -> SparseTensor:
    indices, values, shape = ops.DeserializeManySparse(serialized, dtype=like.dtype)
    if (rank := like.dense_shape.shape[0]) is not None:
        indices.set_shape([None, rank + (not many)])
        shape.set_shape([rank + (not many)])
    return SparseTensor(indices, values, shape)


def maybe_batch_join(
    tensors_list: Sequence[Any], keep_input: Any, batch_size: Any, capacity: int = 32, enqueue_many: bool = False,
    shapes: Any = None, dynamic_pad: bool = False, allow_smaller_final_batch: bool = False,
    shared_name: str | None = None, name: str | None = None, *, num_threads: int = 1,
) -> Any:  # fmt: skip
    """Batches of what several sources give, with a thread for each. `keep_input` says which examples count."""
    make = partial(PaddingFIFOQueue if dynamic_pad else FIFOQueue, capacity=capacity, shared_name=shared_name)
    options = enqueue_many, shapes, allow_smaller_final_batch, name or "batch_join"
    return _batched(make, tensors_list, num_threads, keep_input, batch_size, *options)


def maybe_batch(
    tensors: Any, keep_input: Any, batch_size: Any, num_threads: int = 1, capacity: int = 32,
    enqueue_many: bool = False, shapes: Any = None, dynamic_pad: bool = False, allow_smaller_final_batch: bool = False,
    shared_name: str | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    options = capacity, enqueue_many, shapes, dynamic_pad, allow_smaller_final_batch, shared_name, name or "batch"
    return maybe_batch_join([tensors], keep_input, batch_size, *options, num_threads=num_threads)


def batch(tensors: Any, *args: Any, **kwargs: Any) -> Any:
    """`maybe_batch`, without its `keep_input`."""
    return maybe_batch(tensors, True, *args, **kwargs)


def batch_join(tensors_list: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
    """`maybe_batch_join`, without its `keep_input`."""
    return maybe_batch_join(tensors_list, True, *args, **kwargs)


def maybe_shuffle_batch_join(
    tensors_list: Sequence[Any], batch_size: Any, capacity: int, min_after_dequeue: int, keep_input: Any,
    seed: int | None = None, enqueue_many: bool = False, shapes: Any = None, allow_smaller_final_batch: bool = False,
    shared_name: str | None = None, name: str | None = None, *, num_threads: int = 1,
) -> Any:  # fmt: skip
    """The same, of examples that are drawn from at least `min_after_dequeue`."""
    if capacity <= min_after_dequeue:
        raise ValueError(f"A capacity of {capacity} leaves no room beyond the {min_after_dequeue} that are kept.")
    sizes: dict[str, Any] = {"capacity": capacity, "min_after_dequeue": min_after_dequeue}
    make = partial(RandomShuffleQueue, seed=seed, shared_name=shared_name, **sizes)
    options = enqueue_many, shapes, allow_smaller_final_batch, name or "shuffle_batch_join"
    return _batched(make, tensors_list, num_threads, keep_input, batch_size, *options)


def maybe_shuffle_batch(
    tensors: Any, batch_size: Any, capacity: int, min_after_dequeue: int, keep_input: Any, num_threads: int = 1,
    seed: int | None = None, enqueue_many: bool = False, shapes: Any = None, allow_smaller_final_batch: bool = False,
    shared_name: str | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    options: Any = seed, enqueue_many, shapes, allow_smaller_final_batch, shared_name, name or "shuffle_batch"
    sizes: Any = batch_size, capacity, min_after_dequeue, keep_input
    return maybe_shuffle_batch_join([tensors], *sizes, *options, num_threads=num_threads)


def shuffle_batch(
    tensors: Any, batch_size: Any, capacity: int, min_after_dequeue: int, *args: Any, **kwargs: Any
) -> Any:
    """`maybe_shuffle_batch`, without its `keep_input`."""
    return maybe_shuffle_batch(tensors, batch_size, capacity, min_after_dequeue, True, *args, **kwargs)


def shuffle_batch_join(
    tensors_list: Sequence[Any], batch_size: Any, capacity: int, min_after_dequeue: int, *args: Any, **kwargs: Any
) -> Any:
    """`maybe_shuffle_batch_join`, without its `keep_input`."""
    return maybe_shuffle_batch_join(tensors_list, batch_size, capacity, min_after_dequeue, True, *args, **kwargs)
