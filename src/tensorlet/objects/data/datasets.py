"""`tf.data.Dataset`. Each method adds one dataset op, or a few, eagerly or to the graph that is being built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Generic, NoReturn, TypeVar

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor
from tensorlet.objects.data import batching, mapping, resampling, sources, storing
from tensorlet.objects.data.dataset_base import (
    AUTOTUNE,
    DatasetBase,
    DatasetSpec,
    Name,
    as_int64,
    only_datasets,
    seed_pair,
)
from tensorlet.objects.data.elements import ElementLayout
from tensorlet.objects.data.iterators import NumpyIterator, OwnedIterator
from tensorlet.objects.data.options import Options
from tensorlet.objects.data.stage_functions import with_state

T = TypeVar("T")


class DatasetV2(DatasetBase, Generic[T]):
    """A sequence of elements, each a nest of tensors. The `name` of a stage has no effect."""

    from_tensors = classmethod(sources.from_tensors)
    from_tensor_slices = classmethod(sources.from_tensor_slices)
    range = classmethod(sources.from_range)
    counter = classmethod(sources.counter)
    random = classmethod(sources.random)
    from_generator = classmethod(sources.from_generator)
    list_files = classmethod(sources.list_files)
    zip = classmethod(sources.zipped)
    choose_from_datasets = classmethod(sources.choose_from_datasets)
    sample_from_datasets = classmethod(sources.sample_from_datasets)

    map = mapping.mapped
    filter = mapping.filtered
    take_while = mapping.take_while
    flat_map = mapping.flat_map
    interleave = mapping.interleave
    scan = mapping.scan
    group_by_window = mapping.group_by_window

    batch = batching.batch
    padded_batch = batching.padded_batch
    ragged_batch = batching.ragged_batch
    sparse_batch = batching.sparse_batch
    bucket_by_sequence_length = batching.bucket_by_sequence_length
    unbatch = batching.unbatch
    rebatch = batching.rebatch
    window = batching.window

    save, snapshot, load = storing.save, storing.snapshot, classmethod(storing.load)
    rejection_resample = resampling.rejection_resample

    @staticmethod
    def _stacked(datasets: Sequence[Any]) -> CompositeTensor:
        """A list of datasets as a component, which is a vector of them."""
        layout = reduce(
            ElementLayout.common, [dataset._layout for dataset in only_datasets(datasets, "A list of datasets")]
        )
        singles = [DatasetV2.from_tensors(DatasetV2(dataset._variant_tensor, layout)) for dataset in datasets]
        return reduce(DatasetV2.concatenate, singles).batch(len(singles), True).get_single_element()

    def apply(self, transformation_func: Callable[[DatasetV2], DatasetV2]) -> DatasetV2:
        if not isinstance(result := transformation_func(self), DatasetV2):
            raise TypeError(f"`transformation_func` must return a dataset, not a {type(result).__name__}.")
        return result

    # Order and number.

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = True, name: Name = None
    ) -> DatasetV2:
        """Each element is drawn from the next `buffer_size`. For a seed, the order is TensorFlow's."""
        varies = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        inputs = as_int64(buffer_size), *seed_pair(seed)
        if state.graph is not None and not state.graph.building_function:
            return self._then("ShuffleDataset", *inputs, reshuffle_each_iteration=varies)
        return self._then("ShuffleDatasetV3", *inputs, ops.DummySeedGenerator(), reshuffle_each_iteration=varies)

    def repeat(self, count: Any = None, name: Name = None) -> DatasetV2:
        return self._then("RepeatDataset", as_int64(-1 if count is None else count))

    def take(self, count: Any, name: Name = None) -> DatasetV2:
        return self._then("TakeDataset", as_int64(count))

    def skip(self, count: Any, name: Name = None) -> DatasetV2:
        return self._then("SkipDataset", as_int64(count))

    def shard(self, num_shards: Any, index: Any, name: Name = None) -> DatasetV2:
        return self._then("ShardDataset", as_int64(num_shards), as_int64(index))

    def concatenate(self, dataset: DatasetV2, name: Name = None) -> DatasetV2:
        (other,) = only_datasets([dataset], "concatenate")
        return self._make("ConcatenateDataset", self._layout.common(other._layout), self, other)

    def enumerate(self, start: Any = 0, name: Name = None) -> DatasetV2:
        return self.zip(self.range(start, 2**63 - 1), self)

    def unique(self, name: Name = None) -> DatasetV2:
        spec = self.element_spec
        if not isinstance(spec, TensorSpec) or spec.dtype not in (dtypes.int32, dtypes.int64, dtypes.string):
            raise TypeError(f"`unique` takes elements of one int32, int64 or string tensor, not {spec}.")
        return self._then("UniqueDataset")

    def ignore_errors(self, log_warning: bool = False, name: Name = None) -> DatasetV2:
        return self._then("IgnoreErrorsDataset", log_warning=bool(log_warning))

    def cache(self, filename: Any = "", name: Name = None) -> DatasetV2:
        """Keeps the elements of the first whole pass, in memory or in files whose names start with `filename`."""
        return self._then("CacheDataset", as_tensor(filename, dtypes.string))

    def prefetch(self, buffer_size: Any, name: Name = None) -> DatasetV2:
        """Once elements are slow to make, a thread keeps this many ready."""
        return self._then("PrefetchDataset", as_int64(AUTOTUNE if buffer_size is None else buffer_size))

    def with_options(self, options: Options, name: Name = None) -> DatasetV2:
        other = self._read_as(self._layout)
        other._options = self.options().merge(options)
        return other

    def options(self) -> Options:
        """A copy of those that were set on it and on its inputs."""
        return Options().merge(self._options or Options())

    # Reading.

    def __iter__(self) -> OwnedIterator[T]:
        if state.graph is not None and not state.graph.building_function:
            raise RuntimeError("A dataset can be iterated only eagerly or inside a tf.function.")
        return OwnedIterator._over(self._variant_tensor, self._layout)

    def as_numpy_iterator(self) -> NumpyIterator:
        if state.graph is not None:
            raise RuntimeError("`as_numpy_iterator` works only eagerly.")
        if any(isinstance(spec, DatasetSpec) for spec in self._layout.leaves):
            raise TypeError("`as_numpy_iterator` does not take elements that are datasets.")
        return NumpyIterator(self)

    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any], name: Name = None) -> Any:
        """The last state, where `reduce_func(state, element)` gives the next."""
        f, layout, initial = with_state(reduce_func, initial_state, self._layout, "reduce", has_output=False)
        return layout.decode(ops.ReduceDataset(self._variant_tensor, initial, f.captured, f=f.form, **layout.attrs))

    def get_single_element(self, name: Name = None) -> T:
        return self._layout.decode(ops.DatasetToSingleElement(self._variant_tensor, **self._layout.attrs))

    def cardinality(self) -> Tensor:
        """How many elements it has, or INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return ops.DatasetCardinality(self._variant_tensor)

    def fingerprint(self) -> Tensor:
        """A uint64 that is the same for pipelines of the same stages, functions and data."""
        return ops.DatasetFingerprint(self._variant_tensor)

    def __len__(self) -> int:
        if state.graph is not None:
            raise TypeError("`len` of a dataset works only eagerly. Use `cardinality()`.")
        if (count := int(self.cardinality())) < 0:
            raise TypeError("The dataset is infinite." if count == -1 else "The dataset length is unknown.")
        return count

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self.element_spec}>"

    def __deepcopy__(self, memo: Any) -> DatasetV2:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("A dataset cannot be pickled. Pickle a function that makes it.")


Dataset = DatasetBase._plain = DatasetV2
