"""The `tf.data` ops that end up inside a model: pipelines over its inputs, and tables filled from a dataset.

A dataset is a recipe that starts a Python iterator. Everything runs in order on the calling thread, so the attrs and
stages that only tune a pipeline have no effect.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, islice, takewhile
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import cancellation, errors, locks
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.resources import Resource
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import of_kind, scalar_item
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.control.list_values import Optional
from tensorlet.ops.rules import scalar

Element = Sequence[Any]

_HINTS = (
    "algorithm", "buffer_size_min", "cpu_budget", "deterministic", "force_synchronous", "has_captured_ref", "is_files",
    "legacy_autotune", "metadata", "optimization_configs", "parallel_copy", "preserve_cardinality", "ram_budget",
    "replicate_on_split", "slack_period", "sloppy", "use_default_device", "use_inter_op_parallelism",
    "use_unbounded_threadpool",
)  # fmt: skip
_STOPS = "After an error in the pipeline, the iterator fails until it is initialised again; TensorFlow goes on."


@dataclass(frozen=True)
class Dataset:
    start: Callable[[], Iterable[Element]]

    def __iter__(self) -> Iterator[Element]:
        for element in self.start():
            cancellation.poll()
            yield element


def _stage(*names: str) -> Callable[[Callable[..., Any]], Any]:
    return host_op(*names, shape=scalar, ignores=_HINTS)


def _dataset(value: Any) -> Dataset:
    return of_kind(value, Dataset, "a dataset")


def _call(function: Callee, *groups: Element) -> Element:
    arguments = [value for group in groups for value in group]
    if len(arguments) != (wanted := len(function.function.inputs)):
        raise invalid(f"a dataset's function takes {wanted} argument(s), but is given {len(arguments)}")
    return function(NUMPY, arguments)


def _rows(components: Element) -> Iterator[Element]:
    if any(x.ndim == 0 or len(x) != len(components[0]) for x in components):
        raise invalid(f"All components must have the same number of rows, got {[list(x.shape) for x in components]}")
    return ([x[row, ...] for x in components] for row in range(len(components[0])))


# Sources. A dataset may outlive the call that made it, so it keeps copies of what the caller might have fed.


def _kept(values: Element) -> Element:
    return [x.copy() if isinstance(x, np.ndarray) else x for x in values]


@_stage("TensorDataset")
def from_tensors(context: Context, components: Element) -> Dataset:
    element = _kept(components)
    return Dataset(lambda: [element])


@_stage("TensorSliceDataset")
def from_tensor_slices(context: Context, components: Element) -> Dataset:
    _rows(whole := _kept(components))
    return Dataset(lambda: _rows(whole))


@_stage("RangeDataset")
def from_range(context: Context, *bounds: np.ndarray, output_types: Sequence[DType]) -> Dataset:
    numbers = range(*map(scalar_item, bounds, ("start", "stop", "step")))
    return Dataset(lambda: ([np.asarray(number).astype(output_types[0].storage)] for number in numbers))


@host_op("TextLineDataset", shape=scalar, ignores=_HINTS, lacks="Compressed files are not read.")
def from_text_files(context: Context, filenames: np.ndarray, compression: np.ndarray, buffer_size: Any) -> Dataset:
    if compression.item():
        raise errors.UnimplementedError(None, None, f"Tensorlet does not read {compression.item()!r} text files")
    paths = [context.files.check(name) for name in filenames.flat]

    def lines() -> Iterator[Element]:
        for path in paths:
            *ended, last = filesystem.for_path(path).read(path).replace(b"\r", b"").split(b"\n")
            yield from ([np.array(line, object)] for line in ([*ended, last] if last else ended))

    return Dataset(lines)


# Transformations.


@_stage("PrefetchDataset", "ModelDataset", "OptionsDataset", "FinalizeDataset", "OptimizeDataset", "OptimizeDatasetV2")
@_stage("MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset", "RewriteDataset")
def tuned(context: Context, source: Any, *settings: np.ndarray) -> Dataset:
    return _dataset(source)


@_stage("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2")
def mapped(context: Context, source: Any, captured: Element, threads: Any = None, *, f: Callee) -> Dataset:
    captured = _kept(captured)
    return Dataset(lambda: (_call(f, element, captured) for element in _dataset(source)))


@_stage("FlatMapDataset")
def flat_mapped(context: Context, source: Any, captured: Element, *, f: Callee) -> Dataset:
    inner = mapped(context, source, captured, f=f)
    return Dataset(lambda: chain.from_iterable(_dataset(part) for (part,) in inner))


@_stage("FilterDataset", "TakeWhileDataset")
def filtered(context: Context, source: Any, captured: Element, *, op_name: str, predicate: Callee) -> Dataset:
    captured = _kept(captured)
    choose: Any = filter if op_name == "FilterDataset" else takewhile
    return Dataset(lambda: choose(lambda element: _call(predicate, element, captured)[0].item(), _dataset(source)))


@_stage("ScanDataset")
def scanned(context: Context, source: Any, initial: Element, captured: Element, *, f: Callee) -> Dataset:
    initial, captured = _kept(initial), _kept(captured)

    def elements() -> Iterator[Element]:
        state = initial
        for element in _dataset(source):
            results = _call(f, state, element, captured)
            state = results[: len(initial)]
            yield results[len(initial) :]

    return Dataset(elements)


def _groups(source: Any, batch_size: np.ndarray, drop_remainder: Any, join: Callable[[int, Element], Any]) -> Dataset:
    """`join` makes a batch of each component, given its number and its values."""
    if (size := scalar_item(batch_size, "batch_size")) < 1:
        raise invalid(f"Batch size must be greater than zero, got {size}")
    least = size if drop_remainder else 1

    def batches() -> Iterator[Element]:
        elements = iter(_dataset(source))
        while len(group := list(islice(elements, size))) >= least:
            yield [join(number, values) for number, values in enumerate(zip(*group))]

    return Dataset(batches)


@_stage("BatchDataset", "BatchDatasetV2")
def batched(context: Context, source: Any, batch_size: np.ndarray, drop_remainder: Any = False) -> Dataset:
    return _groups(source, batch_size, drop_remainder, lambda _, values: np.stack(values))


@_stage("PaddedBatchDataset", "PaddedBatchDatasetV2")
def padded_batched(
    context: Context, source: Any, batch_size: np.ndarray, shapes: Element, fills: Element, drop_remainder: Any = False
) -> Dataset:
    def join(number: int, values: Element) -> np.ndarray:
        wanted = shapes[number].tolist()
        if any(x.ndim != len(wanted) for x in values):
            raise invalid(f"All elements in a batch must have the rank of the padded shape {wanted}")
        largest = [max(extents) for extents in zip(*(x.shape for x in values))]
        if any(0 <= n < most for n, most in zip(wanted, largest)):
            raise errors.DataLossError(None, None, f"Attempted to pad shape {largest} to the smaller {wanted}")
        shape = [max(n, most) for n, most in zip(wanted, largest)]
        return np.stack([NUMPY.pad(x, [(0, n - m) for n, m in zip(shape, x.shape)], fills[number]) for x in values])

    return _groups(source, batch_size, drop_remainder, join)


@_stage("UnbatchDataset")
def unbatched(context: Context, source: Any) -> Dataset:
    return Dataset(lambda: chain.from_iterable(map(_rows, _dataset(source))))


@_stage("RepeatDataset")
def repeated(context: Context, source: Any, times: np.ndarray) -> Dataset:
    rounds = scalar_item(times, "count")

    def elements() -> Iterator[Element]:
        for _ in count() if rounds < 0 else range(rounds):
            element = None
            for element in _dataset(source):
                yield element
            if element is None:
                return

    return Dataset(elements)


@_stage("TakeDataset", "SkipDataset")
def sliced(context: Context, source: Any, number: np.ndarray, *, op_name: str) -> Dataset:
    """A negative count stands for all the elements."""
    n = scalar_item(number, "count")
    taken, left = ((0, n), (n, None)) if n >= 0 else ((0, None), (0, 0))
    return Dataset(lambda: islice(_dataset(source), *(taken if op_name == "TakeDataset" else left)))


@_stage("ZipDataset")
def zipped(context: Context, sources: Element) -> Dataset:
    return Dataset(lambda: ([x for part in parts for x in part] for parts in zip(*map(_dataset, sources))))


@_stage("ConcatenateDataset")
def concatenated(context: Context, first: Any, second: Any) -> Dataset:
    return Dataset(lambda: chain(_dataset(first), _dataset(second)))


# Consumers.


def _declared(c: ShapeContext) -> Sequence[TensorShape]:
    return c.attrs["output_shapes"]


@host_op("ReduceDataset", shape=_declared, ignores=_HINTS)
def reduced(context: Context, source: Any, state: Element, captured: Element, *, f: Callee) -> Element:
    for element in _dataset(source):
        state = _call(f, state, element, captured)
    return state


@host_op("DatasetToSingleElement", shape=_declared, ignores=_HINTS)
def single_element(context: Context, source: Any) -> Element:
    elements = list(islice(_dataset(source), 2))
    if len(elements) != 1:
        raise invalid("Dataset had more than one element." if elements else "Dataset was empty.")
    return elements[0]


@_stage("InitializeTableFromDataset")
def initialize_table(context: Context, table: Any, source: Any) -> None:
    from tensorlet.ops.state.tables import initialize

    pairs, types = list(_dataset(source)), (table.key_dtype, table.value_dtype)
    if any([(x.shape, x.dtype) for x in pair] != [((), dtype.storage) for dtype in types] for pair in pairs):
        raise invalid(f"the dataset must hold pairs of scalars of types {[dtype.name for dtype in types]}")
    keys, values = (np.array([pair[side].item() for pair in pairs], types[side].storage) for side in (0, 1))
    initialize(context, table, keys, values, Tkey=types[0], Tval=types[1])


@dataclass(eq=False)
class Cursor(Resource):
    """What TensorFlow calls an iterator: a place in a dataset."""

    elements: Iterator[Element] | None = None
    lock: threading.RLock = field(default_factory=locks.new)


def _cursor(value: Any) -> Cursor:
    return of_kind(value, Cursor, "an iterator")


@_stage("AnonymousIterator", "AnonymousIteratorV2", "AnonymousIteratorV3")
def new_iterator(context: Context, *, op_name: str) -> Any:
    return (Cursor(), Optional(None)) if op_name.endswith("V2") else Cursor()


@_stage("Iterator", "IteratorV2")
def named_iterator(context: Context, *, container: str, shared_name: str) -> Cursor:
    return context.shared("iterator", container, shared_name, lambda name: Cursor())


@_stage("OneShotIterator")
def one_shot_iterator(context: Context, *, dataset_factory: Callee, container: str, shared_name: str) -> Cursor:
    cursor = named_iterator(context, container=container, shared_name=shared_name)
    with cursor.lock:
        if cursor.elements is None:
            make_iterator(context, _call(dataset_factory)[0], cursor)
    return cursor


@_stage("MakeIterator")
def make_iterator(context: Context, source: Any, cursor: Any) -> None:
    _cursor(cursor).elements = iter(_dataset(source))


@_stage("DeleteIterator")
def delete_iterator(context: Context, cursor: Any, deleter: Any) -> None:
    _cursor(cursor).elements = None


def _interrupted() -> Element:
    """In place of the end of the sequence, which would hide the elements that are left."""
    raise errors.FailedPreconditionError(None, None, "The iterator cannot go on after an error. Initialize it again.")


@host_op("IteratorGetNextAsOptional", shape=scalar, lacks=_STOPS)
def next_or_none(context: Context, cursor: Any) -> Optional:
    with _cursor(cursor).lock:
        if cursor.elements is None:
            raise errors.FailedPreconditionError(None, None, "The iterator has not been initialized.")
        try:
            return Optional(next(cursor.elements, None))
        except errors.OutOfRangeError:
            raise
        except BaseException:
            cursor.elements = iter(_interrupted, None)
            raise


@host_op("IteratorGetNext", "IteratorGetNextSync", shape=_declared, lacks=_STOPS)
def next_element(context: Context, cursor: Any) -> Element:
    element = next_or_none(context, cursor).values
    if element is None:
        raise errors.OutOfRangeError(None, None, "End of sequence")
    return element


not_differentiable("ReduceDataset")
