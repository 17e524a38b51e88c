"""The functions of `tf.data.experimental` that parse `Example`s or fill tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.raw import ops
from tensorlet.core.tensors import TensorSpec
from tensorlet.objects.data.dataset_base import AUTOTUNE, assert_cardinality
from tensorlet.objects.data.datasets import DatasetV2
from tensorlet.objects.data.readers import TFRecordDataset
from tensorlet.objects.data.transformations import Transformation, to_variant
from tensorlet.objects.tables import StaticHashTable, StaticVocabularyTable
from tensorlet.tf_functions.examples import parse_example


def parse_example_dataset(features: Any, num_parallel_calls: Any = 1, deterministic: Any = None) -> Transformation:
    """For a dataset whose elements are vectors of serialized `Example`s."""
    if not features:
        raise ValueError("Argument `features` is required, but not specified.")
    return lambda dataset: dataset.map(lambda batch: parse_example(batch, features), num_parallel_calls)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: Mapping[str, Any],
    reader: Callable[..., DatasetV2] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: Any = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: Any = None,
    parser_num_threads: Any = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> DatasetV2:
    """Batches of features from files of `Example`s, or with `label_key`, pairs of the features and the labels."""
    if label_key and label_key not in features:
        raise ValueError(f"The `label_key` ({label_key}) must be one of the `features` keys: {list(features)}.")
    files, turns = DatasetV2.list_files(file_pattern, shuffle, shuffle_seed), reader_num_threads or 1
    records = files.interleave(lambda name: (reader or TFRecordDataset)(name, *reader_args or ()), turns, 1, turns)
    if isinstance(records.element_spec, tuple):
        records = records.map(lambda _, record: record)
    records = records.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else records
    batches = records.repeat(num_epochs).batch(batch_size, drop_final_batch or num_epochs is None)
    parsed = batches.apply(parse_example_dataset(features, parser_num_threads or 2))
    parsed = parsed.map(lambda found: (found, found.pop(label_key))) if label_key else parsed
    return parsed.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)


class DatasetInitializer:
    """Fills a table from a dataset of pairs of scalars."""

    def __init__(self, dataset: DatasetV2) -> None:
        specs = dataset.element_spec
        if (
            not isinstance(specs, tuple)
            or [isinstance(x, TensorSpec) and not x.shape.rank for x in specs] != [True] * 2
        ):
            raise ValueError(f"A table's dataset must have pairs of a scalar key and a scalar value, but has {specs}.")
        self.dataset, self.key_dtype, self.value_dtype = dataset, specs[0].dtype, specs[1].dtype

    def initialize(self, table: Any) -> Any:
        return ops.InitializeTableFromDataset(table.resource_handle, to_variant(self.dataset))


def table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: Any = None,
    default_value: Any = None,
    *,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> StaticHashTable | StaticVocabularyTable:
    """A table of the first `vocab_size` pairs. Other keys get `default_value`, or are hashed into buckets."""
    if num_oov_buckets < 0 or (isinstance(vocab_size, int) and vocab_size < 1):
        raise ValueError(f"Cannot have {vocab_size} as `vocab_size` and {num_oov_buckets} as `num_oov_buckets`.")
    if not ((key_dtype := dtypes.as_dtype(key_dtype)).is_integer or key_dtype == dtypes.string):
        raise TypeError(f"`key_dtype` must be an integer or string type, not {key_dtype.name}.")
    if vocab_size is not None:
        dataset = dataset.take(vocab_size).apply(assert_cardinality(vocab_size))
    kind = (initializer := DatasetInitializer(dataset)).value_dtype
    if default_value is None and not (kind.is_integer or kind.is_floating):
        raise ValueError(f"`default_value` must be specified for a table whose values are of type {kind.name}.")
    if num_oov_buckets:
        if key_dtype.is_integer != initializer.key_dtype.is_integer:
            raise TypeError(f"`key_dtype` is {key_dtype.name}, but the keys are {initializer.key_dtype.name}.")
        return StaticVocabularyTable(initializer, num_oov_buckets, key_dtype, name)
    return StaticHashTable(initializer, -1 if default_value is None else default_value, name)


def index_table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: Any = None,
    default_value: Any = -1,
    *,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> StaticHashTable | StaticVocabularyTable:
    """The same, from each element to its position."""
    pairs = dataset.enumerate().map(lambda place, key: (key, place))
    return table_from_dataset(pairs, num_oov_buckets, vocab_size, default_value, key_dtype=key_dtype, name=name)
