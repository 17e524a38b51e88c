"""`tf.data.Dataset`. Each method adds one dataset op, or a few, eagerly or to the graph that is being built."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, ClassVar, Generic, NoReturn, TypeVar

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor, TypeSpec, register
from tensorlet.objects import nest
from tensorlet.objects.autograph.conversion import convert_unless_disabled
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec
from tensorlet.objects.data import padding
from tensorlet.objects.data.elements import ElementLayout, from_legacy, map_leaves
from tensorlet.objects.data.generators import generated
from tensorlet.objects.data.iterators import HasLayout, NumpyIterator, OwnedIterator
from tensorlet.objects.data.options import Options
from tensorlet.objects.data.stage_functions import StageFunction, with_state
from tensorlet.objects.graphs.seeds import seed_attrs
from tensorlet.objects.graphs.symbolic import user_line
from tensorlet.objects.tracing import effects
from tensorlet.objects.values import checked

T = TypeVar("T")
AUTOTUNE = -1
INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = -1, -2
_INDEX, _FLAG = TensorSpec([], dtypes.int64), TensorSpec([], dtypes.bool)
_INDICES = ElementLayout(_INDEX)
_KEEP_BATCHES = ("Cache", "Filter", "Map", "ParallelMap", "Prefetch", "Repeat", "Shard", "Shuffle", "Skip", "Take")
"""How the names start of the ops that leave a batch's size as it is."""
Name = str | None


def _int64(value: Any) -> Tensor:
    if type(value) is int and abs(value) < 2**63:
        return Tensor(np.array(value, np.int64), dtypes.int64)
    return as_tensor(value, dtypes.int64)


def _seeds(seed: Any) -> list[Tensor]:
    if not isinstance(seed, Tensor):
        return [*map(_int64, seed_attrs(seed).values())]
    first, second = seed_attrs(1)["seed"], _int64(seed) % (2**31 - 1)
    return [_int64(first), second if first else ops.SelectV2(second == 0, _int64(2**31 - 1), second)]


def _batch_extent(batch_size: Any, drop_remainder: Any) -> int | None:
    size = static_value(batch_size) if static_value(drop_remainder) else None
    return None if size is None or size.ndim or size < 1 else int(size)


def _datasets(values: Sequence[Any], where: str) -> list[DatasetV2]:
    if not values or not all(isinstance(value, DatasetV2) for value in values):
        kinds = [type(value).__name__ for value in values]
        raise (TypeError if values else ValueError)(f"`{where}` takes one or more datasets, but got {kinds}.")
    return list(values)


def _not_implemented(name: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        place = "{}, line {}: ".format(*line) if (line := user_line()) else ""
        raise errors.UnimplementedError(None, None, f"{place}Tensorlet does not implement tf.data.Dataset.{name}")

    return refuse


class DatasetV2(HasLayout, CompositeTensor, Generic[T]):
    """A sequence of elements, each a nest of tensors. The `name` of a stage has no effect."""

    _plain: ClassVar[type[DatasetV2]]
    """The class of the datasets that this one's methods make."""
    _options: Options | None = None
    _batch_size: Tensor | None = None
    """That of the last stage to make batches, unless a later one may have changed them."""

    def __init__(self, variant_tensor: Tensor, layout: ElementLayout) -> None:
        if not layout.types:
            raise ValueError(f"The elements of a dataset must have at least one tensor, but are {layout.spec}.")
        self._variant_tensor, self._layout = variant_tensor, layout

    @classmethod
    def _make(cls, op: str, layout: ElementLayout, *inputs: Any, **attrs: Any) -> DatasetV2:
        """The datasets among the `inputs`, and in lists there, pass their options on."""
        made, sources = cls._plain(None, layout), []  # type: ignore[arg-type]

        def tensor_of(value: Any) -> Any:
            if isinstance(value, DatasetV2):
                sources.append(value)
                return value._variant_tensor
            return [*builtins.map(tensor_of, value)] if type(value) is list else value

        named = {"output_shapes": layout.shapes} if op.startswith(("Tensor", "Padded")) else layout.attrs
        made._variant_tensor = getattr(ops, op)(*tensor_of(list(inputs)), **named, **attrs)
        if op.startswith(_KEEP_BATCHES):
            made._batch_size = sources[0]._batch_size
        elif op in ("BatchDatasetV2", "PaddedBatchDatasetV2", "RebatchDatasetV2"):
            made._batch_size = inputs[1]
        if options := [source._options for source in sources if source._options is not None]:
            made._options = reduce(Options.merge, options)
        return made

    def _then(self, op: str, *inputs: Any, **attrs: Any) -> DatasetV2:
        """A stage that leaves the elements' types as they are."""
        return self._make(op, self._layout, self, *inputs, **attrs)

    # Sources.

    @classmethod
    def from_tensors(cls, tensors: Any, name: Name = None) -> DatasetV2:
        """A dataset of one element."""
        return cls._make("TensorDataset", *ElementLayout.of(tensors))

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: Name = None) -> DatasetV2:
        """The rows of a nest of tensors."""
        whole, flat = ElementLayout.of(tensors, batched=True)
        layout = whole.unbatched()
        counts = {x.shape[0] for x in flat} - {None}
        if len(counts) > 1:
            raise ValueError(f"Dimensions {' and '.join(map(str, sorted(counts)))} are not compatible")  # type: ignore[type-var]
        return cls._make("TensorSliceDataset", layout, flat)

    @classmethod
    def range(cls, *args: Any, output_type: Any = dtypes.int64, name: Name = None) -> DatasetV2:
        if not 1 <= len(args) <= 3:
            raise ValueError(f"`range` takes 1 to 3 arguments, but got {len(args)}.")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        layout = _INDICES if output_type is dtypes.int64 else ElementLayout(TensorSpec([], output_type))
        return cls._make("RangeDataset", layout, *map(_int64, bounds))

    @classmethod
    def counter(cls, start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: Name = None) -> DatasetV2:
        step = as_tensor(step, dtype)
        return cls.from_tensors(0).repeat().scan(as_tensor(start, dtype), lambda count, _: (count + step, count))

    @classmethod
    def random(cls, seed: Any = None, rerandomize_each_iteration: bool | None = None, name: Name = None) -> DatasetV2:
        """Random integers below 2**32, without end."""
        if not rerandomize_each_iteration:
            return cls._make("RandomDataset", _INDICES, *_seeds(seed))
        inputs = *_seeds(seed), ops.DummySeedGenerator()
        return cls._make("RandomDatasetV2", _INDICES, *inputs, rerandomize_each_iteration=True)

    @classmethod
    def from_generator(
        cls,
        generator: Callable[..., Any],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: Name = None,
    ) -> DatasetV2:
        """What `generator(*args)` yields. It is called for each pass, with the arguments as NumPy values."""
        if output_signature is not None and not (output_types is output_shapes is None):
            raise TypeError("`output_signature` cannot be given together with `output_types` or `output_shapes`.")
        if output_signature is None and output_types is None:
            raise TypeError("Give the types of the elements, as `output_signature` or `output_types`.")
        spec = from_legacy(output_types, output_shapes) if output_signature is None else output_signature
        for leaf in nest.flatten(map_leaves(lambda leaf: None if isinstance(leaf, list) else leaf, spec)):
            if not isinstance(leaf, TypeSpec):
                raise TypeError(f"`output_signature` must be tuples and dicts of `tf.TypeSpec`s, but is {spec}.")
        layout = ElementLayout(spec)
        return cls._plain(generated(generator, args, layout), layout)

    @classmethod
    def list_files(cls, file_pattern: Any, shuffle: Any = None, seed: Any = None, name: Name = None) -> DatasetV2:
        """The files that match one or more patterns, in a random order unless `shuffle` is False."""
        patterns = as_tensor(file_pattern, dtypes.string)
        files = ops.MatchingFiles(patterns)
        count = ops.Size(files, out_type=dtypes.int64)
        names = cls.from_tensor_slices(checked(files, count > 0, "No files matched pattern:", patterns))
        return names.shuffle(count, seed) if shuffle is None or shuffle else names

    @classmethod
    def zip(cls, *args: Any, datasets: Any = None, name: Name = None) -> DatasetV2:
        """Elements that nest as the datasets do, until one of those ends."""
        if bool(args) == (datasets is not None):
            raise TypeError("`zip` takes datasets either by position or as `datasets`.")
        nested = args[0] if len(args) == 1 else args or datasets
        sources: list[Any] = []
        map_leaves(sources.append, nested)
        _datasets(sources, "zip")
        return cls._make("ZipDataset", ElementLayout(map_leaves(lambda source: source.element_spec, nested)), sources)

    @classmethod
    def choose_from_datasets(
        cls, datasets: Sequence[DatasetV2], choice_dataset: DatasetV2, stop_on_empty_dataset: bool = True
    ) -> DatasetV2:
        """For each number of `choice_dataset`, the next element of that dataset."""
        choices, *sources = _datasets([choice_dataset], "choice_dataset") + _datasets(datasets, "choose_from_datasets")
        if not _INDEX.is_compatible_with(choices.element_spec):
            raise TypeError(f"The elements of `choice_dataset` must be int64 scalars, not {choices.element_spec}.")
        layout = reduce(ElementLayout.common, [source._layout for source in sources])
        stops = bool(stop_on_empty_dataset)
        return cls._make("DirectedInterleaveDataset", layout, choices, sources, stop_on_empty_dataset=stops)

    @classmethod
    def sample_from_datasets(
        cls,
        datasets: Sequence[DatasetV2],
        weights: Any = None,
        seed: Any = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> DatasetV2:
        """Each element comes from a dataset chosen at random. `weights` may be a dataset of weights."""
        sources = _datasets(datasets, "sample_from_datasets")

        def choose(logits: Any, seeds: Tensor) -> Tensor:
            return ops.Reshape(ops.StatelessMultinomial(ops.Reshape(logits, [1, -1]), 1, seeds), np.zeros(0, np.int32))

        if weights is not None and not isinstance(weights, DatasetV2):
            if not as_tensor(weights).shape.is_compatible_with([len(sources)]):
                raise ValueError(f"`weights` must have one weight for each of the {len(sources)} datasets.")
            if not isinstance(weights, Tensor):
                sources = [source for source, weight in zip(sources, weights) if weight > 0] or [sources[0].take(0)]
                weights = [weight for weight in weights if weight > 0] or [1.0]
            if as_tensor(weights).dtype not in (dtypes.float32, dtypes.float64):
                raise TypeError(f"`weights` must be float32 or float64, not {as_tensor(weights).dtype.name}.")
        if len(sources) == 1 and not isinstance(weights, DatasetV2):
            return sources[0]
        seeds = cls.random(seed, rerandomize_each_iteration).batch(2)
        if isinstance(weights, DatasetV2):
            choices = cls.zip(weights, seeds)._mapped(lambda p, pair: choose(ops.Log(as_tensor(p)), pair))
        else:
            logits = [1.0] * len(sources) if weights is None else ops.Log(weights)
            choices = seeds._mapped(lambda pair: choose(logits, pair))
        return cls.choose_from_datasets(sources, choices, stop_on_empty_dataset)

    @staticmethod
    def _stacked(datasets: Sequence[Any]) -> CompositeTensor:
        """A list of datasets as a component, which is a vector of them."""
        layout = reduce(
            ElementLayout.common, [dataset._layout for dataset in _datasets(datasets, "A list of datasets")]
        )
        singles = [DatasetV2.from_tensors(DatasetV2(dataset._variant_tensor, layout)) for dataset in datasets]
        return reduce(DatasetV2.concatenate, singles).batch(len(singles), True).get_single_element()

    # Stages that call functions.

    def _mapped(self, function: Callable[..., Any], **options: Any) -> DatasetV2:
        """A map of one of this class's own functions."""
        f = StageFunction(function, self._layout, "map", convert=False, **options)
        layout = f.result
        if options.get("batched"):  # of which only the flat tensors mean anything
            layout = ElementLayout(tuple(TensorSpec(None, source.dtype) for source in f.form.outputs))
        return self._make("MapDataset", layout, self, f.captured, f=f.form, preserve_cardinality=True)

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: Name = None,
    ) -> DatasetV2:
        """`map_func` of each element. With `num_parallel_calls`, slow calls run on threads; the order is kept."""
        if synchronous and num_parallel_calls is not None:
            raise ValueError("A map with `num_parallel_calls` cannot be `synchronous`.")
        f = StageFunction(map_func, self._layout, "map")
        if settings.deterministic and effects.of_function(f.form).stateful:
            num_parallel_calls = None
        op, threads = (
            ("MapDataset", ()) if num_parallel_calls is None else ("ParallelMapDatasetV2", [num_parallel_calls])
        )
        return self._make(op, f.result, self, f.captured, *map(_int64, threads), f=f.form, preserve_cardinality=True)

    def filter(self, predicate: Callable[..., Any], name: Name = None) -> DatasetV2:
        f = StageFunction(predicate, self._layout, "filter").require(_FLAG, "predicate")
        return self._then("FilterDataset", f.captured, predicate=f.form)

    def take_while(self, predicate: Callable[..., Any], name: Name = None) -> DatasetV2:
        f = StageFunction(predicate, self._layout, "take_while").require(_FLAG, "predicate")
        return self._then("TakeWhileDataset", f.captured, predicate=f.form)

    def flat_map(self, map_func: Callable[..., Any], name: Name = None) -> DatasetV2:
        """The elements of the datasets that `map_func` gives, one dataset after another."""
        f = StageFunction(map_func, self._layout, "flat_map")
        return self._make("FlatMapDataset", _inner_layout(f, "map_func"), self, f.captured, f=f.form)

    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> DatasetV2:
        """`block_length` elements in turn from each of `cycle_length` of the datasets that `map_func` gives."""
        f = StageFunction(map_func, self._layout, "interleave")
        op = "InterleaveDataset" if num_parallel_calls is None else "ParallelInterleaveDatasetV4"
        numbers = [AUTOTUNE if cycle_length is None else cycle_length, 1 if block_length is None else block_length]
        numbers += [] if num_parallel_calls is None else [AUTOTUNE, AUTOTUNE, num_parallel_calls]
        return self._make(op, _inner_layout(f, "map_func"), self, f.captured, *map(_int64, numbers), f=f.form)

    def scan(self, initial_state: Any, scan_func: Callable[..., Any], name: Name = None) -> DatasetV2:
        """`scan_func(state, element)` gives the next state and an element."""
        f, _, initial = with_state(scan_func, initial_state, self._layout, "scan", has_output=True)
        layout = ElementLayout(f.result.spec[1])
        return self._make("ScanDataset", layout, self, initial, f.captured, f=f.form, preserve_cardinality=True)

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[..., Any],
        window_size: Any = None,
        window_size_func: Callable[..., Any] | None = None,
        name: Name = None,
    ) -> DatasetV2:
        """The elements of `reduce_func(key, window)`, for windows of elements with the same int64 key."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("`group_by_window` takes either `window_size` or `window_size_func`.")
        key_of = convert_unless_disabled(key_func)
        size_of = convert_unless_disabled(window_size_func) if window_size_func else lambda _: window_size
        key = StageFunction(lambda *x: _int64(key_of(*x)), self._layout, "key", False).require(_INDEX, "key_func")
        size = StageFunction(lambda k: _int64(size_of(k)), _INDICES, "size", False).require(_INDEX, "window_size_func")
        f = StageFunction(reduce_func, ElementLayout((_INDEX, self._type_spec)), "group_by_window")
        layout, captured = _inner_layout(f, "reduce_func"), (key.captured, f.captured, size.captured)
        functions = {"key_func": key.form, "reduce_func": f.form, "window_size_func": size.form}
        return self._make("GroupByWindowDataset", layout, self, *captured, **functions)

    def apply(self, transformation_func: Callable[[DatasetV2], DatasetV2]) -> DatasetV2:
        if not isinstance(result := transformation_func(self), DatasetV2):
            raise TypeError(f"`transformation_func` must return a dataset, not a {type(result).__name__}.")
        return result

    # Batches.

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> DatasetV2:
        size, drops = _int64(batch_size), as_tensor(drop_remainder, dtypes.bool)
        return self._make("BatchDatasetV2", self._layout.batched(_batch_extent(size, drops)), self, size, drops)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> DatasetV2:
        """Batches whose elements are padded to `padded_shapes`, or where those are unknown, to the longest."""
        size, drops = _int64(batch_size), as_tensor(drop_remainder, dtypes.bool)
        padded, shapes, fills = padding.padding(self._layout, padded_shapes, padding_values)
        layout = padded.batched(_batch_extent(size, drops))
        return self._make("PaddedBatchDatasetV2", layout, self, size, shapes, fills, drops)

    def ragged_batch(
        self, batch_size: Any, drop_remainder: Any = False, row_splits_dtype: Any = dtypes.int64, name: Name = None
    ) -> DatasetV2:
        """Batches in which the tensors whose shapes are not fully known become ragged."""

        def loosened(spec: Any) -> Any:
            if not isinstance(spec, TensorSpec) or spec.shape.rank is None or spec.shape.is_fully_defined():
                return spec
            rank = max(axis for axis, extent in enumerate(spec.shape) if extent is None)
            return RaggedTensorSpec(spec.shape, spec.dtype, rank, row_splits_dtype)

        def encoded(*element: Any) -> Any:
            leaves = nest.flatten(element)
            for n, spec in enumerate(layout.leaves):
                if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank and isinstance(leaves[n], Tensor):
                    leaves[n] = spec.value_type.from_tensor(  # type: ignore[attr-defined]
                        leaves[n], ragged_rank=spec.ragged_rank, row_splits_dtype=row_splits_dtype
                    )
            return layout.encode(leaves)

        layout = self._layout.changed(loosened)
        return self._mapped(encoded)._read_as(layout).batch(batch_size, drop_remainder)

    def _read_as(self, layout: ElementLayout) -> DatasetV2:
        other = self._plain(self._variant_tensor, layout)
        other._options, other._batch_size = self._options, self._batch_size
        return other

    def sparse_batch(self, batch_size: Any, row_shape: Any, name: Name = None) -> DatasetV2:
        """Batches of a dataset's one dense tensor, as sparse tensors whose rows have `row_shape`."""
        if not isinstance(self.element_spec, TensorSpec):
            raise TypeError(f"`sparse_batch` takes elements of one dense tensor, not {self.element_spec}.")
        shape = padding.shape_vector(row_shape)
        spec = SparseTensorSpec(TensorShape([None]) + padding.known_shape(shape), self.element_spec.dtype)
        return self._make("DenseToSparseBatchDataset", ElementLayout(spec), self, _int64(batch_size), shape)

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: Name = None,
    ) -> DatasetV2:
        """Padded batches of elements whose lengths lie between the same two boundaries."""
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise ValueError("`bucket_batch_sizes` must have one more entry than `bucket_boundaries`.")

        def size_of(bucket: Tensor) -> Tensor:
            return _int64(list(bucket_batch_sizes))[bucket]

        def batches(bucket: Tensor, window: DatasetV2) -> DatasetV2:
            if no_padding:
                return window.batch(size_of(bucket), drop_remainder)
            shapes = padded_shapes
            if pad_to_bucket_boundary:
                shapes = padding.boundary_shapes(self._layout, shapes, bucket_boundaries, bucket)
            return window.padded_batch(size_of(bucket), shapes, padding_values, drop_remainder)

        bucket_of = padding.bucket_of(convert_unless_disabled(element_length_func), bucket_boundaries)
        return self.group_by_window(bucket_of, batches, window_size_func=size_of)

    def _by_rows(self) -> DatasetV2:
        """With flat tensors whose rows stand for the rows of the elements."""
        if dtypes.variant not in self._layout.types:
            return self
        return self._mapped(lambda *element: element, batched=True)

    def _row_count(self) -> int | None:
        shapes = [getattr(spec, "shape", TensorShape(None)) for spec in self._layout.leaves]
        counts = {shape[0] for shape in shapes if shape.rank} - {None}
        if len(counts) > 1:
            raise ValueError(f"The components have different numbers of rows: {self.element_spec}.")
        return counts.pop() if counts else None

    def unbatch(self, name: Name = None) -> DatasetV2:
        """The rows of each element."""
        layout, size = self._layout.unbatched(), self._row_count()
        rows = self._make("UnbatchDataset", layout, self._by_rows())
        count = int(self.cardinality()) if size and state.graph is None else UNKNOWN_CARDINALITY
        return assert_cardinality(count * size)(rows) if size and count >= 0 else rows

    def rebatch(self, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> DatasetV2:
        """As `unbatch` and then `batch`, but quicker."""
        rows, before, sizes = self._layout.unbatched(), self._row_count(), _int64(batch_size)
        known = static_value(sizes)
        size = None if known is None or len(set(known.flat)) != 1 or known.flat[0] < 1 else int(known.flat[0])
        is_even = size and (static_value(drop_remainder) or (before is not None and before % size == 0))
        layout = rows.batched(size if is_even else None)
        return self._make("RebatchDatasetV2", layout, self._by_rows(), sizes, drop_remainder)

    def window(
        self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False, name: Name = None
    ) -> DatasetV2:
        """Elements whose components are datasets of up to `size` values. Each starts `shift` after the last."""
        numbers = map(_int64, (size, size if shift is None else shift, stride))
        layout = self._layout.changed(lambda spec: spec if spec.value_type is type(None) else DatasetSpec(spec))
        return self._make("WindowDataset", layout, self, *numbers, drop_remainder)

    # Order and number.

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = True, name: Name = None
    ) -> DatasetV2:
        """Each element is drawn from the next `buffer_size`. For a seed, the order is TensorFlow's."""
        varies = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        inputs = _int64(buffer_size), *_seeds(seed)
        if state.graph is not None and not state.graph.building_function:
            return self._then("ShuffleDataset", *inputs, reshuffle_each_iteration=varies)
        return self._then("ShuffleDatasetV3", *inputs, ops.DummySeedGenerator(), reshuffle_each_iteration=varies)

    def repeat(self, count: Any = None, name: Name = None) -> DatasetV2:
        return self._then("RepeatDataset", _int64(-1 if count is None else count))

    def take(self, count: Any, name: Name = None) -> DatasetV2:
        return self._then("TakeDataset", _int64(count))

    def skip(self, count: Any, name: Name = None) -> DatasetV2:
        return self._then("SkipDataset", _int64(count))

    def shard(self, num_shards: Any, index: Any, name: Name = None) -> DatasetV2:
        return self._then("ShardDataset", _int64(num_shards), _int64(index))

    def concatenate(self, dataset: DatasetV2, name: Name = None) -> DatasetV2:
        (other,) = _datasets([dataset], "concatenate")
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
        return self._then("PrefetchDataset", _int64(AUTOTUNE if buffer_size is None else buffer_size))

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

    def __len__(self) -> int:
        if state.graph is not None:
            raise TypeError("`len` of a dataset works only eagerly. Use `cardinality()`.")
        if (count := int(self.cardinality())) < 0:
            raise TypeError("The dataset is infinite." if count == -1 else "The dataset length is unknown.")
        return count

    def __bool__(self) -> bool:
        return True

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self.element_spec}>"

    def __deepcopy__(self, memo: Any) -> DatasetV2:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("A dataset cannot be pickled. Pickle a function that makes it.")

    load = staticmethod(_not_implemented("load"))
    save, snapshot = _not_implemented("save"), _not_implemented("snapshot")
    fingerprint, rejection_resample = _not_implemented("fingerprint"), _not_implemented("rejection_resample")


Dataset = DatasetV2._plain = DatasetV2


class _Several(CompositeTensor):
    """A batch of datasets, which is good only for slicing or unbatching."""

    def __init__(self, variant: Tensor, spec: DatasetSpec) -> None:
        self._variant_tensor, self._type_spec = variant, spec


@register("tf.data.DatasetSpec")
class DatasetSpec(TypeSpec):
    value_type = DatasetV2

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec, self._dataset_shape = element_spec, as_shape(dataset_shape)

    @staticmethod
    def from_value(value: DatasetV2) -> DatasetSpec:
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return self.element_spec, self._dataset_shape

    @property
    def _component_specs(self) -> TensorSpec:
        return TensorSpec(self._dataset_shape, dtypes.variant)

    def _to_components(self, value: DatasetV2) -> Tensor:
        return value._variant_tensor

    def _from_components(self, components: Tensor) -> Any:
        if self._dataset_shape.rank:
            return _Several(components, self)
        return DatasetV2(components, ElementLayout(self.element_spec))

    def _batch(self, batch_size: int | None) -> DatasetSpec:
        return DatasetSpec(self.element_spec, TensorShape([batch_size]) + self._dataset_shape)

    def _unbatch(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec, self._dataset_shape.with_rank_at_least(1)[1:])


def _inner_layout(f: StageFunction, what: str) -> ElementLayout:
    if not isinstance(f.result.spec, DatasetSpec):
        raise TypeError(f"`{what}` must return a dataset, not {f.result.spec}.")
    return ElementLayout(f.result.spec.element_spec)


def batch_size_of(dataset: DatasetV2) -> int | None:
    """The size of a whole batch, if it is known."""
    size = None if dataset._batch_size is None else static_value(dataset._batch_size)
    return dataset._row_count() or (None if size is None or size.ndim else int(size))


def assert_cardinality(expected_cardinality: Any) -> Callable[[DatasetV2], DatasetV2]:
    """For `Dataset.apply`: declares how many elements there are, which a pass then checks."""
    return lambda dataset: dataset._then("AssertCardinalityDataset", _int64(expected_cardinality))
