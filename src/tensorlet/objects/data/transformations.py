"""The functions of `tf.data.experimental`. Most are older forms of a dataset's methods, for `Dataset.apply`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import methodcaller
from typing import Any, NamedTuple

from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.data.dataset_base import INDEX, INDICES, as_int64
from tensorlet.objects.data.datasets import DatasetV2
from tensorlet.objects.data.elements import ElementLayout, map_leaves
from tensorlet.objects.data.stage_functions import StageFunction, with_layout
from tensorlet.objects.values import checked

Transformation = Callable[[DatasetV2], DatasetV2]


def _applying(method: str) -> Callable[..., Transformation]:
    return lambda *args, **kwargs: methodcaller(method, *args, **kwargs)


bucket_by_sequence_length, group_by_window = _applying("bucket_by_sequence_length"), _applying("group_by_window")
dense_to_ragged_batch, dense_to_sparse_batch = _applying("ragged_batch"), _applying("sparse_batch")
enumerate_dataset, ignore_errors, scan = _applying("enumerate"), _applying("ignore_errors"), _applying("scan")
take_while, unbatch, unique = _applying("take_while"), _applying("unbatch"), _applying("unique")
rejection_resample, snapshot = _applying("rejection_resample"), _applying("snapshot")
load = DatasetV2.load
Counter, RandomDataset, sample_from_datasets = DatasetV2.counter, DatasetV2.random, DatasetV2.sample_from_datasets


def choose_from_datasets(datasets: Any, choice_dataset: DatasetV2, stop_on_empty_dataset: bool = False) -> DatasetV2:
    return DatasetV2.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    threads = -1 if num_parallel_calls is None else num_parallel_calls
    return lambda dataset: dataset.map(map_func, threads).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Callable[..., Any],
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length, cycle_length)


def prefetch_to_device(device: str, buffer_size: Any = None) -> Transformation:
    """Elements stay on the host until an op on another device takes them."""
    return lambda dataset: dataset.prefetch(buffer_size)


def from_list(elements: Sequence[Any], name: str | None = None) -> DatasetV2:
    if not isinstance(elements, list) or not elements:
        raise ValueError("`elements` must be a list that is not empty.")
    return reduce(DatasetV2.concatenate, map(DatasetV2.from_tensors, elements))


def save(
    dataset: DatasetV2, path: Any, compression: Any = None, shard_func: Any = None, checkpoint_args: Any = None
) -> Any:
    return dataset.save(path, compression, shard_func, checkpoint_args)


def cardinality(dataset: DatasetV2) -> Tensor:
    return dataset.cardinality()


def get_single_element(dataset: DatasetV2) -> Any:
    return dataset.get_single_element()


def get_next_as_optional(iterator: Any) -> Any:
    return iterator.get_next_as_optional()


def get_structure(dataset_or_iterator: Any) -> Any:
    if not hasattr(dataset_or_iterator, "element_spec"):
        raise TypeError(f"Expected a dataset or an iterator, but got a {type(dataset_or_iterator).__name__}.")
    return dataset_or_iterator.element_spec


def to_variant(dataset: DatasetV2) -> Tensor:
    return dataset._variant_tensor


def from_variant(variant: Tensor, structure: Any) -> DatasetV2:
    return DatasetV2(variant, ElementLayout(structure))


def at(dataset: DatasetV2, index: Any) -> Any:
    """The element at a position."""
    layout = dataset._layout
    return layout.decode(ops.GetElementAtIndex(dataset._variant_tensor, as_int64(index), **layout.attrs))


def pad_to_cardinality(cardinality: Any, mask_key: str = "valid") -> Transformation:
    """Adds dicts of zeros at the end. Every element gets a `mask_key`, which says whether it was there before."""

    def padded(dataset: DatasetV2) -> DatasetV2:
        if not isinstance(dataset.element_spec, Mapping):
            raise ValueError("`pad_to_cardinality` requires its input dataset to be a dictionary.")
        count = dataset.cardinality()
        fits, problem = (count >= 0) & (count <= cardinality), "`pad_to_cardinality` needs a known cardinality up to"
        if state.graph is None and not fits:
            raise ValueError(f"{problem} {cardinality}, but the dataset's is {int(count)}.")
        zeros = map_leaves(lambda x: ops.Empty(x.shape.as_list(), dtype=x.dtype, init=True), dataset.element_spec)
        missing = checked(cardinality - count, fits, problem, as_int64(cardinality))
        rest = DatasetV2.from_tensors({**zeros, mask_key: False}).repeat(missing)
        return dataset.map(lambda element: {**element, mask_key: True}).concatenate(rest)

    return padded


class Reducer(NamedTuple):
    """The first state for a key, the state after an element, and the result for a last state."""

    init_func: Callable[..., Any]
    reduce_func: Callable[..., Any]
    finalize_func: Callable[..., Any]


def group_by_reducer(key_func: Callable[..., Any], reducer: Reducer) -> Transformation:
    """One result for each int64 key, in the order of the keys."""

    def grouped(dataset: DatasetV2) -> DatasetV2:
        key = StageFunction(key_func, dataset._layout, "group_by_reducer").require(INDEX, "key_func")
        begin = StageFunction(reducer.init_func, INDICES, "group_by_reducer")
        add, states = with_layout(reducer.reduce_func, begin.result, dataset._layout, "group_by_reducer", False)
        end = StageFunction(reducer.finalize_func, states, "group_by_reducer")
        functions = {"key_func": key, "init_func": begin, "reduce_func": add, "finalize_func": end}
        captured, forms = [f.captured for f in functions.values()], {name: f.form for name, f in functions.items()}
        return dataset._make("GroupByReducerDataset", end.result, dataset, *captured, **forms)

    return grouped
