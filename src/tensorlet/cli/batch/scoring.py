"""Running the model on chunks of rows, and finding the rows that it cannot take."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.base.redaction import distinct
from tensorlet.cli.batch import conversion, filling
from tensorlet.cli.batch.job import JobError, Model, Options, RowError
from tensorlet.cli.batch.readers.base import Chunk, Column, Reader
from tensorlet.core.tensors import TensorSpec

MAX_DEFAULT_BATCH = 256
BATCH_BYTES = 4 << 20
_ASSUMED_EXTENT = 64
_CAUSED_BY_DATA = (errors.InvalidArgumentError, errors.OutOfRangeError, errors.NotFoundError, errors.DataLossError)

Results = dict[str, Any]
"""Arrays with the rows along the first axis, or lists of arrays where the rows' shapes differ; and kept columns."""


class Batching:
    """How a model takes rows: any number, a fixed number, or, if its inputs are scalars, one without a batch axis."""

    def __init__(self, model: Model, wanted: int | None) -> None:
        if not model.inputs:
            raise JobError("The model has no input for the rows to go to.")
        scalars = [name for name, spec in model.inputs.items() if spec.shape.rank == 0]
        self.unbatched = len(scalars) == len(model.inputs)
        if scalars and not self.unbatched:
            raise JobError(
                f"The input {scalars[0]!r} has no batch axis. Give it one value: --input {scalars[0]}=VALUE."
            )
        firsts = {name: spec.shape.as_list()[0] for name, spec in model.inputs.items() if spec.shape.rank}
        if len(sizes := set(firsts.values()) - {None}) > 1:
            raise JobError(f"The inputs' first axes differ ({firsts}). Give those that are not rows with --input.")
        self.fixed = 1 if self.unbatched else next(iter(sizes), None)
        row_bytes = sum(map(_row_bytes, [*model.inputs.values(), *model.outputs.values()]))
        self.size = self.fixed or wanted or max(1, min(MAX_DEFAULT_BATCH, BATCH_BYTES // max(row_bytes, 1)))
        self.shapes = {name: self._output_shape(name, spec) for name, spec in model.outputs.items()}
        """What is declared of the shape of each output's rows."""

    def _output_shape(self, name: str, spec: TensorSpec) -> list[int | None] | None:
        if spec.shape.rank is None:
            return None
        shape = spec.shape.as_list()
        if self.unbatched:
            return shape
        if not shape or shape[0] not in (None, self.fixed):
            raise _not_by_row(name, shape)
        return shape[1:]


def _row_bytes(spec: TensorSpec) -> int:
    return math.prod(size or _ASSUMED_EXTENT for size in conversion.row_shape(spec) or ()) * (spec.dtype.size or 1024)


def _not_by_row(name: str, shape: Sequence[int | None]) -> JobError:
    problem = f"The output {name!r} has shape {list(shape)}, which is not one entry for each row"
    return JobError(f"{problem}. Choose the other outputs with --select.")


def kept_names(model: Model, options: Options) -> dict[str, str]:
    """What each kept column is called in the results. A label often has the name of the model's output."""
    names, taken = {}, {*model.outputs, *options.key}
    for column in options.kept:
        name = column
        while name in taken or (name != column and name in options.kept):
            name = f"input_{name}"
        names[column] = name
        taken.add(name)
    return names


class Scorer:
    def __init__(self, model: Model, batching: Batching, reader: Reader) -> None:
        self._model, self._batching, self._reader = model, batching, reader
        self._kept = kept_names(model, reader.options)
        shapes = {name: conversion.row_shape(spec) for name, spec in model.inputs.items()}
        open_ended = [name for name, shape in shapes.items() if shape is None or None in shape]
        self._varying = [column for name in open_ended for column in reader.selection.inputs[name]]
        self.filled = 0
        """How many gaps the good rows have had."""

    def score(self, chunk: Chunk) -> Results | None:
        """The keys and outputs of the good rows, in order. The others are added to the chunk's faults."""
        pieces: list[tuple[list[int], Results]] = []
        inputs, gaps = filling.filled(chunk, self._reader.selection.fills)
        for rows in self._groups(chunk, inputs):
            self._attempt(chunk, inputs, rows, pieces)
        self.filled += sum(count for place, count in gaps.items() if place not in chunk.faults)
        if not pieces:
            return None
        places = np.array([place for rows, _ in pieces for place in rows])
        order = np.argsort(places)
        results = {name: _joined([piece[name] for _, piece in pieces], order) for name in pieces[0][1]}
        good = places[order]
        if chunk.kept:
            kept = _taken(chunk.kept, good.tolist()) if chunk.faults else chunk.kept
            return results | {name: kept[column] for column, name in self._kept.items()}
        if self._reader.selection.keys:
            return results
        if chunk.files:
            return {"file": np.array(chunk.files, object)[good], "row": np.ones(len(good), np.int64), **results}
        path = distinct(self._reader.path).encode(errors="backslashreplace").decode()
        return {"file": np.full(len(good), path, object), "row": good + chunk.first, **results}

    def _groups(self, chunk: Chunk, inputs: Mapping[str, Column]) -> list[list[int]]:
        """Rows of equal length go together. Padding them would change what most models answer."""
        rows = [place for place in range(chunk.count) if place not in chunk.faults]
        lists = [inputs[name] for name in self._varying if isinstance(inputs[name], list)]
        if not lists:
            return [rows] if rows else []
        groups = defaultdict(list)
        for place in rows:
            groups[tuple(_length(column[place], self._reader.cells_are_text) for column in lists)].append(place)
        return list(groups.values())

    def _attempt(
        self, chunk: Chunk, inputs: Mapping[str, Column], rows: list[int], pieces: list[tuple[list[int], Results]]
    ) -> None:
        """Halves a batch that fails until the rows to blame stand alone."""
        keys = {name: chunk.columns[name] for name in self._reader.selection.keys.values()}
        taken = [columns if len(rows) == chunk.count else _taken(columns, rows) for columns in (keys, inputs)]
        try:
            pieces.append((rows, self._run(taken[0], taken[1], len(rows))))
        except RowError as error:
            if len(rows) == 1:
                chunk.faults[rows[0]] = str(error)
                return
        else:
            return
        self._attempt(chunk, inputs, rows[: len(rows) // 2], pieces)
        self._attempt(chunk, inputs, rows[len(rows) // 2 :], pieces)

    def _run(self, keys: Mapping[str, Column], columns: Mapping[str, Column], count: int) -> Results:
        reader, batching = self._reader, self._batching
        results: Results = {
            key: conversion.to_key(reader, name, keys[name]) for key, name in reader.selection.keys.items()
        }
        feeds = {name: conversion.to_input(reader, name, spec, columns) for name, spec in self._model.inputs.items()}
        size = batching.fixed or count
        if batching.unbatched:
            feeds = {name: array.reshape(()) for name, array in feeds.items()}
        elif size > count:
            feeds = {name: array[np.minimum(np.arange(size), count - 1)] for name, array in feeds.items()}
        try:
            outputs = self._model.call(feeds)
        except _CAUSED_BY_DATA as error:
            raise RowError(f"the model failed on it: {error.message}") from None
        for name, array in outputs.items():
            array = array[np.newaxis] if batching.unbatched else array
            if array.shape[:1] != (size,):
                raise _not_by_row(name, array.shape)
            results[name] = array[:count]
        return results


def _length(value: Any, is_text: bool) -> int:
    if is_text and isinstance(value, str):
        return value.count(",") if value.startswith("[") else -1
    return len(value) if isinstance(value, list) else -1


def _taken(columns: Mapping[str, Any], rows: list[int]) -> dict[str, Any]:
    return {
        name: [column[row] for row in rows]
        if isinstance(column, list)
        else column[rows]
        if isinstance(column, np.ndarray)
        else column.take(rows)
        for name, column in columns.items()
    }


def _joined(arrays: Sequence[Any], order: np.ndarray) -> Column:
    if len(arrays) == 1:
        return arrays[0]
    if len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)[order]
    rows = [array[index, ...] for array in arrays for index in range(len(array))]
    return [rows[index] for index in order]
