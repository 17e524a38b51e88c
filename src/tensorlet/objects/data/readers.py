"""The datasets that read files."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects import nest
from tensorlet.objects.data.dataset_base import AUTOTUNE
from tensorlet.objects.data.datasets import DatasetV2
from tensorlet.objects.data.elements import ElementLayout

_STRINGS = ElementLayout(TensorSpec([], dtypes.string))
BUFFER_BYTES = 256 << 10
"""For TensorFlow, should it run the pipeline."""


def as_paths(filenames: Any) -> Tensor:
    """A vector of strings."""
    paths = nest.map_structure(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x, filenames)
    if (names := as_tensor(paths, dtype_hint=dtypes.string)).dtype is not dtypes.string:
        raise TypeError(f"`filenames` must be strings, not {names.dtype.name}.")
    return ops.Reshape(names, [-1])


class _FileDataset(DatasetV2[Tensor]):
    """`filenames` are strings, paths, or a dataset of strings. `num_parallel_reads` files take turns."""

    def _open(self, read: Callable[[Tensor], Tensor], filenames: Any, threads: Any) -> None:
        def records(names: Tensor) -> DatasetV2:
            return DatasetV2(read(names), _STRINGS)

        if not isinstance(filenames, DatasetV2):
            filenames = as_paths(filenames)
        elif not _STRINGS.spec.is_compatible_with(filenames.element_spec):
            raise TypeError(f"The elements of `filenames` must be scalar strings, not {filenames.element_spec}.")
        if threads is None:
            made = filenames.flat_map(records) if isinstance(filenames, DatasetV2) else records(filenames)
        else:
            files = filenames if isinstance(filenames, DatasetV2) else DatasetV2.from_tensor_slices(filenames)
            made = files.interleave(records, None if threads == AUTOTUNE else threads, num_parallel_calls=threads)
        super().__init__(made._variant_tensor, _STRINGS)
        self._options = made._options


def _or(value: Any, default: Any) -> Any:
    return default if value is None else value


class TFRecordDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        settings = _or(compression_type, ""), _or(buffer_size, BUFFER_BYTES)
        self._open(lambda names: ops.TFRecordDataset(names, *settings), filenames, num_parallel_reads)


class TextLineDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        settings = _or(compression_type, ""), _or(buffer_size, BUFFER_BYTES)
        self._open(lambda names: ops.TextLineDataset(names, *settings), filenames, num_parallel_reads)


class FixedLengthRecordDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        sizes = _or(header_bytes, 0), record_bytes, _or(footer_bytes, 0), _or(buffer_size, BUFFER_BYTES)
        settings = *sizes, _or(compression_type, "")
        self._open(lambda names: ops.FixedLengthRecordDatasetV2(names, *settings), filenames, num_parallel_reads)


class SqlDataset(DatasetV2[Any]):
    """The rows of a query on an SQLite file, as tuples of scalars."""

    def __init__(self, driver_name: Any, data_source_name: Any, query: Any, output_types: Any) -> None:
        layout = ElementLayout(nest.map_structure(lambda dtype: TensorSpec([], dtype), output_types))
        super().__init__(ops.SqlDataset(driver_name, as_paths(data_source_name)[0], query, **layout.attrs), layout)
