"""`CsvDataset` and `make_csv_dataset`."""

from __future__ import annotations

import csv
import gzip
import io
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects.data.dataset_base import AUTOTUNE
from tensorlet.objects.data.datasets import DatasetV2
from tensorlet.objects.data.elements import ElementLayout
from tensorlet.objects.data.readers import BUFFER_BYTES, as_paths

_WIDENING = dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64


class CsvDataset(DatasetV2[tuple[Tensor, ...]]):
    """A tuple of scalars for each record. A default is a value, or the dtype of a column that is required."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:
        defaults = [as_tensor([], x) if isinstance(x, DType) else as_tensor(x) for x in record_defaults]
        layout = ElementLayout(tuple(TensorSpec([], default.dtype) for default in defaults))
        chosen, left_out = (
            np.zeros(0, np.int64) if columns is None else columns for columns in (select_cols, exclude_cols)
        )
        file = as_paths(filenames), "" if compression_type is None else compression_type, buffer_size or BUFFER_BYTES
        form = header, field_delim, use_quote_delim, na_value, chosen, defaults, left_out
        super().__init__(ops.CSVDatasetV2(*file, *form, output_shapes=layout.shapes), layout)


def _fits(text: str, dtype: DType) -> bool:
    try:
        with np.errstate(all="ignore"):
            return bool(dtype.storage.type(text) < np.inf)
    except (ValueError, OverflowError):
        return False


def _default(texts: Sequence[str]) -> Tensor:
    """Zero of the narrowest type that fits a column's values, or else an empty string."""
    fitting = (dtype for dtype in _WIDENING if texts and all(_fits(text, dtype) for text in texts))
    return as_tensor([""]) if (dtype := next(fitting, None)) is None else as_tensor([0], dtype)


def _positions(wanted: Sequence[int | str], names: Sequence[str]) -> list[int]:
    for column in wanted:
        if column not in (range(len(names)) if isinstance(column, int) else names):
            raise ValueError(f"`select_columns` has {column!r}, but the columns are {list(names)}.")
    positions = sorted(column if isinstance(column, int) else names.index(column) for column in wanted)
    if len(set(positions)) < len(positions):
        raise ValueError(f"`select_columns` has a column twice: {list(wanted)}.")
    return positions


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[int | str] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> DatasetV2:
    """Batches of a dict of columns, or pairs of that and the label. Names and types may come from the files."""
    patterns = [*map(os.fsdecode, file_pattern if isinstance(file_pattern, list | tuple) else [file_pattern])]
    paths = sorted(path for pattern in patterns for path in filesystem.for_path(pattern).glob(pattern))
    if not paths:
        raise ValueError(f"No files match `file_pattern` {file_pattern}.")

    def rows(path: str) -> Iterator[list[str]]:
        if compression_type not in (None, "", "GZIP"):
            raise ValueError(f"For {compression_type} files, give `column_names` and `column_defaults`.")
        with filesystem.for_path(path).open(path) as file:
            text = io.TextIOWrapper(gzip.GzipFile(fileobj=file) if compression_type else file, encoding, newline="")
            quoting: Any = csv.QUOTE_MINIMAL if use_quote_delim else csv.QUOTE_NONE
            yield from csv.reader(text, delimiter=field_delim, quoting=quoting)

    if column_names is None:
        firsts = {tuple(next(rows(path), ())) for path in paths}
        if not header or len(firsts) > 1 or not all(firsts):
            raise ValueError("Without `column_names`, every file must have the same header.")
        (column_names,) = firsts
    if len(set(column_names)) < len(column_names):
        raise ValueError(f"The names of the columns must differ, but are {list(column_names)}.")
    chosen = range(len(column_names)) if select_columns is None else _positions(select_columns, column_names)
    names = [column_names[position] for position in chosen]
    if column_defaults is None:
        sample = [
            *islice(chain.from_iterable(islice(rows(p), int(header), None) for p in paths), num_rows_for_inference)
        ]
        if odd := [row for row in sample if len(row) != len(column_names)]:
            raise ValueError(f"There are {len(column_names)} columns, but a record has {len(odd[0])}: {odd[0]}.")
        column_defaults = [_default([row[n] for row in sample if row[n] not in ("", na_value)]) for n in chosen]
    if len(column_defaults) != len(names):
        raise ValueError(f"`column_defaults` must have one default for each of {names}.")
    if label_name is not None and label_name not in names:
        raise ValueError(f"`label_name` is {label_name!r}, but the columns are {names}.")

    def records(path: Tensor) -> DatasetV2:
        form = header, field_delim, use_quote_delim, na_value, None if select_columns is None else chosen
        dataset = CsvDataset(path, column_defaults, compression_type, None, *form)
        return dataset.ignore_errors() if ignore_errors else dataset

    def labelled(*columns: Tensor) -> Any:
        features = OrderedDict(zip(names, columns))
        return features if label_name is None else (features, features.pop(label_name))

    files, threads = DatasetV2.from_tensor_slices(paths), num_parallel_reads or 1
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    dataset = files.interleave(records, None if threads == AUTOTUNE else threads, num_parallel_calls=threads)
    dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else dataset
    dataset = dataset if num_epochs == 1 else dataset.repeat(num_epochs)
    return dataset.batch(batch_size, num_epochs is None).map(labelled).prefetch(prefetch_buffer_size)
