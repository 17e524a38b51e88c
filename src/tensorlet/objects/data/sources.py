"""The class methods of `Dataset`, which start a pipeline or join several."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import TypeSpec
from tensorlet.objects import nest
from tensorlet.objects.data.dataset_base import (
    INDEX,
    INDICES,
    DatasetBase,
    Name,
    as_int64,
    only_datasets,
    seed_pair,
)
from tensorlet.objects.data.elements import ElementLayout, from_legacy, map_leaves
from tensorlet.objects.data.generators import generated
from tensorlet.objects.values import checked

if TYPE_CHECKING:
    from tensorlet.objects.data.datasets import DatasetV2


def from_tensors(cls: type[DatasetV2], tensors: Any, name: Name = None) -> DatasetV2:
    """A dataset of one element."""
    return cls._make("TensorDataset", *ElementLayout.of(tensors))


def from_tensor_slices(cls: type[DatasetV2], tensors: Any, name: Name = None) -> DatasetV2:
    """The rows of a nest of tensors."""
    whole, flat = ElementLayout.of(tensors, batched=True)
    layout = whole.unbatched()
    counts = {x.shape[0] for x in flat} - {None}
    if len(counts) > 1:
        raise ValueError(f"Dimensions {' and '.join(map(str, sorted(counts)))} are not compatible")  # type: ignore[type-var]
    return cls._make("TensorSliceDataset", layout, flat)


def from_range(cls: type[DatasetV2], *args: Any, output_type: Any = dtypes.int64, name: Name = None) -> DatasetV2:
    if not 1 <= len(args) <= 3:
        raise ValueError(f"`range` takes 1 to 3 arguments, but got {len(args)}.")
    bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    layout = INDICES if output_type is dtypes.int64 else ElementLayout(TensorSpec([], output_type))
    return cls._make("RangeDataset", layout, *map(as_int64, bounds))


def counter(
    cls: type[DatasetV2], start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: Name = None
) -> DatasetV2:
    step = as_tensor(step, dtype)
    return cls.from_tensors(0).repeat().scan(as_tensor(start, dtype), lambda count, _: (count + step, count))


def random(
    cls: type[DatasetV2], seed: Any = None, rerandomize_each_iteration: bool | None = None, name: Name = None
) -> DatasetV2:
    """Random integers below 2**32, without end."""
    if not rerandomize_each_iteration:
        return cls._make("RandomDataset", INDICES, *seed_pair(seed))
    inputs = *seed_pair(seed), ops.DummySeedGenerator()
    return cls._make("RandomDatasetV2", INDICES, *inputs, rerandomize_each_iteration=True)


def from_generator(
    cls: type[DatasetV2],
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


def list_files(
    cls: type[DatasetV2], file_pattern: Any, shuffle: Any = None, seed: Any = None, name: Name = None
) -> DatasetV2:
    """The files that match one or more patterns, in a random order unless `shuffle` is False."""
    patterns = as_tensor(file_pattern, dtypes.string)
    files = ops.MatchingFiles(patterns)
    count = ops.Size(files, out_type=dtypes.int64)
    names = cls.from_tensor_slices(checked(files, count > 0, "No files matched pattern:", patterns))
    return names.shuffle(count, seed) if shuffle is None or shuffle else names


def zipped(cls: type[DatasetV2], *args: Any, datasets: Any = None, name: Name = None) -> DatasetV2:
    """Elements that nest as the datasets do, until one of those ends."""
    if bool(args) == (datasets is not None):
        raise TypeError("`zip` takes datasets either by position or as `datasets`.")
    nested = args[0] if len(args) == 1 else args or datasets
    sources: list[Any] = []
    map_leaves(sources.append, nested)
    only_datasets(sources, "zip")
    return cls._make("ZipDataset", ElementLayout(map_leaves(lambda source: source.element_spec, nested)), sources)


def choose_from_datasets(
    cls: type[DatasetV2], datasets: Sequence[DatasetV2], choice_dataset: DatasetV2, stop_on_empty_dataset: bool = True
) -> DatasetV2:
    """For each number of `choice_dataset`, the next element of that dataset."""
    choices, *sources = only_datasets([choice_dataset], "choice_dataset") + only_datasets(
        datasets, "choose_from_datasets"
    )
    if not INDEX.is_compatible_with(choices.element_spec):
        raise TypeError(f"The elements of `choice_dataset` must be int64 scalars, not {choices.element_spec}.")
    layout = reduce(ElementLayout.common, [source._layout for source in sources])
    stops = bool(stop_on_empty_dataset)
    return cls._make("DirectedInterleaveDataset", layout, choices, sources, stop_on_empty_dataset=stops)


def sample_from_datasets(
    cls: type[DatasetV2],
    datasets: Sequence[DatasetV2],
    weights: Any = None,
    seed: Any = None,
    stop_on_empty_dataset: bool = False,
    rerandomize_each_iteration: bool | None = None,
) -> DatasetV2:
    """Each element comes from a dataset chosen at random. `weights` may be a dataset of weights."""
    sources = only_datasets(datasets, "sample_from_datasets")

    def choose(logits: Any, seeds: Tensor) -> Tensor:
        return ops.Reshape(ops.StatelessMultinomial(ops.Reshape(logits, [1, -1]), 1, seeds), np.zeros(0, np.int32))

    if weights is not None and not isinstance(weights, DatasetBase):
        if not as_tensor(weights).shape.is_compatible_with([len(sources)]):
            raise ValueError(f"`weights` must have one weight for each of the {len(sources)} datasets.")
        if not isinstance(weights, Tensor):
            sources = [source for source, weight in zip(sources, weights) if weight > 0] or [sources[0].take(0)]
            weights = [weight for weight in weights if weight > 0] or [1.0]
        if as_tensor(weights).dtype not in (dtypes.float32, dtypes.float64):
            raise TypeError(f"`weights` must be float32 or float64, not {as_tensor(weights).dtype.name}.")
    if len(sources) == 1 and not isinstance(weights, DatasetBase):
        return sources[0]
    seeds = cls.random(seed, rerandomize_each_iteration).batch(2)
    if isinstance(weights, DatasetBase):
        choices = cls.zip(weights, seeds)._mapped(lambda p, pair: choose(ops.Log(as_tensor(p)), pair))
    else:
        logits = [1.0] * len(sources) if weights is None else ops.Log(weights)
        choices = seeds._mapped(lambda pair: choose(logits, pair))
    return cls.choose_from_datasets(sources, choices, stop_on_empty_dataset)
