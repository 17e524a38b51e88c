"""A forest in `ydf`, and the ops' banks of features as the dataset that it takes."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler import machine
from tensorlet.core.arrays import invalid
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.forests.screening import ForestFiles, enum_name
from tensorlet.ops.sparse.partitions import lengths_of
from tensorlet.ops.text.bytestrings import strings

_MISSING = -1
_ROWS_PER_THREAD = 512
_BANKS = {
    "numerical_features": ("NUMERICAL", "DISCRETIZED_NUMERICAL"),
    "boolean_features": ("BOOLEAN",),
    "categorical_int_features": ("CATEGORICAL",),
    "categorical_set_int_features": ("CATEGORICAL_SET",),
}


class _ForestInput(NamedTuple):
    place: int
    kind: str
    categories: int


class _Banks(NamedTuple):
    """Each bank has a row for each of its columns. A set is an array of its categories."""

    numbers: np.ndarray
    flags: np.ndarray
    categories: np.ndarray
    sets: np.ndarray


def _known(categories: np.ndarray, counts: Any) -> np.ndarray:
    """Category 0 stands for all that the forest has not seen."""
    return np.where((categories < _MISSING) | (categories >= counts), 0, categories).astype(np.int32, order="C")


class LoadedForest:
    def __init__(self, files: ForestFiles) -> None:
        self._library = import_module("ydf.cc.ydf")
        with tempfile.TemporaryDirectory(prefix="tensorlet-forest-") as folder:
            for name, content in files.contents.items():
                Path(folder, name).write_bytes(content)
            self._model = self._library.LoadModel(folder, "")
        self._is_slow = not self._model.ListCompatibleEngines()
        specs = files.data_spec.columns
        columns = [
            _ForestInput(place, enum_name(specs[place], "type"), specs[place].categorical.number_of_unique_values)
            for place in files.header.input_features
        ]
        self._banks = [[column for column in columns if column.kind in kinds] for kinds in _BANKS.values()]
        self._layout = _layout(files.data_spec)
        self.labels = strings(_labels(files))

    def _rows(self, *given: np.ndarray) -> _Banks:
        *dense, members, inner, outer = given
        for x, name in zip(dense, _BANKS):
            require_rank(x, 2, name)
        count = next(n for n, bank in zip([*map(len, dense), outer.size - 1], self._banks) if bank)
        for x, bank, name in zip(dense, self._banks, _BANKS):
            require_shape(x, [count if bank else len(x), len(bank)], name)
        numbers, flags, categories = (x.reshape(count, len(bank)).T for x, bank in zip(dense, self._banks))
        counts = np.array([column.categories for column in self._banks[2]])[:, None]
        sets = np.empty((count, len(self._banks[3])), object)
        if sets.size:
            lengths_of(inner, members.size, "the sets' row splits")
            if not np.array_equal(outer, np.arange(count + 1) * sets.shape[1]) or len(inner) != sets.size + 1:
                raise invalid(f"Each of the {count} rows must have {sets.shape[1]} sets of categories")
            sets.ravel()[:] = np.fromiter(np.split(members.ravel(), inner[1:-1]), object)
        return _Banks(numbers, flags, _known(categories, counts), sets.T)

    def _dataset(self, rows: _Banks, absent: list[int]) -> Any:
        """The flags and sets that are `absent` are missing in every row."""
        layout, sets = self._layout, {}
        for column, row in zip(self._banks[3], rows.sets):
            if column.place not in absent:
                named = sets[column.place] = [_known(members, column.categories).astype(bytes) for members in row]
                layout = type(layout).FromString(layout.SerializeToString())
                for name in {b"0", *np.concatenate(named).tolist()}:
                    layout.columns[column.place].categorical.items[name.decode()].index = max(int(name), 0)
        dataset = self._library.VerticalDataset()
        dataset.CreateColumnsFromDataSpec(layout)
        for (place, kind, _), x in zip(self._banks[0], np.ascontiguousarray(rows.numbers)):
            if kind == "NUMERICAL":
                dataset.PopulateColumnNumericalNPFloat32("", x, None, place)
            else:
                dataset.PopulateColumnDiscretizedNumericalNPFloat32("", x, None, None, place)
        for (place, _, _), x in zip(self._banks[1], rows.flags):
            if place not in absent:
                dataset.PopulateColumnBooleanNPBool("", x >= 0.5, None, place)
        for (place, _, _), x in zip(self._banks[2], rows.categories):
            dataset.PopulateColumnCategoricalIntegerizedNPInt32("", x, None, 0, 0, 0, place)
        for place, named in sets.items():
            dataset.PopulateColumnCategoricalSetNPBytes("", np.fromiter(named, object), None, column_idx=place)
        if absent:  # so that the dataset has a length, even if every feature is missing
            ones = np.ones(rows.numbers.shape[1], np.float32)
            dataset.PopulateColumnNumericalNPFloat32("", ones, None, len(layout.columns) - 1)
        dataset.SetAndCheckNumRowsAndFillMissing(False)
        return dataset

    def _apply(self, run: Callable[[Any], np.ndarray], rows: _Banks) -> np.ndarray:
        """`ydf` takes a missing flag or set only as a whole column, so rows are grouped by which they lack."""
        places = np.array([column.place for column in (*self._banks[1], *self._banks[3])])
        if not len(places):
            return run(self._dataset(rows, []))
        unset = [[bool(len(members)) and members[0] == _MISSING for members in row] for row in rows.sets]
        lacks = np.array([*np.isnan(rows.flags), *unset]).T
        patterns, groups = np.unique(lacks, axis=0, return_inverse=True)
        order = np.argsort(groups.ravel(), kind="stable")
        results = [
            run(self._dataset(_Banks(*(bank.take(chosen, 1) for bank in rows)), places[pattern].tolist()))
            for pattern, chosen in zip(patterns, np.split(order, np.bincount(groups.ravel()).cumsum()))
        ]
        return np.concatenate(results)[order.argsort()]

    def predictions(self, *features: np.ndarray) -> np.ndarray:
        rows = self._rows(*features)
        if not (count := rows.numbers.shape[1]):
            return np.empty((0, len(self.labels)), np.float32)
        threads = min(machine.thread_count(), 1 + count // _ROWS_PER_THREAD)
        found = self._apply(lambda dataset: self._model.Predict(dataset, self._is_slow, threads), rows)
        if found.ndim == 1 and len(self.labels) == 2:
            found = np.stack([1 - found, found], 1).clip(0, 1)
        return found.reshape(count, len(self.labels))

    def leaves(self, *features: np.ndarray) -> np.ndarray:
        rows = self._rows(*features)
        if not rows.numbers.shape[1]:
            return np.empty((0, self._model.num_trees()), np.int32)
        return self._apply(self._model.PredictLeaves, rows)


def _layout(data_spec: Any) -> Any:
    """The columns without their dictionaries, which would be copied on every call, and a spare one at the end."""
    layout = type(data_spec)()
    for column in data_spec.columns:
        kind, made = enum_name(column, "type"), layout.columns.add(name=column.name, type="NUMERICAL")
        if any(kind in kinds for kinds in _BANKS.values()):
            made.type = column.type
        if kind == "DISCRETIZED_NUMERICAL":
            made.discretized_numerical.CopyFrom(column.discretized_numerical)
        elif kind.startswith("CATEGORICAL"):
            made.categorical.number_of_unique_values = column.categorical.number_of_unique_values
    layout.columns.add(name="\0spare", type="NUMERICAL")
    return layout


def _labels(files: ForestFiles) -> list[bytes]:
    """The name of each column of the predictions."""
    if enum_name(files.header, "task") != "CLASSIFICATION":
        return [b""]
    classes = files.data_spec.columns[files.header.label_col_idx].categorical
    numbers = range(1, classes.number_of_unique_values)
    if len(numbers) == 2 and not files.header.classification_outputs_probabilities:
        return [b"logit"]
    names = {} if classes.is_already_integerized else {item.index: name for name, item in classes.items.items()}
    return [as_bytes(names.get(number, str(number))) for number in numbers]
