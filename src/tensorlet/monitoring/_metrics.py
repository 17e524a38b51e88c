"""Metrics, which are named families of cells, and the process's list of them.

There are no locks here: each change to a dictionary, and each copy of one, is a single step under the GIL.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any, Generic, TypeVar

from tensorlet.base import errors
from tensorlet.monitoring._buckets import Buckets
from tensorlet.monitoring._cells import BoolGaugeCell, CounterCell, IntGaugeCell, SamplerCell, StringGaugeCell
from tensorlet.monitoring._checks import as_text

Cell = TypeVar("Cell")
Text = str | bytes

_listed: dict[str, Metric[Any]] = {}
_serial_numbers = count()


class Metric(Generic[Cell]):
    """Listed under its name until it is deleted or, as in TensorFlow, a newer metric takes the name."""

    def __init__(self, new_cell: Callable[[], Cell], name: Text, description: Text, labels: Sequence[Text]) -> None:
        self.name = as_text(name, "A metric's name")
        if not self.name:
            raise ValueError("A metric's name must not be empty")
        self.description = as_text(description, f"The description of {self.name}")
        self.labels = tuple(as_text(label, f"Each label name of {self.name}") for label in labels)
        self._new_cell = new_cell
        self._cells: dict[tuple[str, ...], Cell] = {}
        self._serial_number = next(_serial_numbers)
        _listed[self.name] = self

    def get_cell(self, *labels: Text) -> Cell:
        """The cell for these label values, which is made on first use."""
        key = self._key(labels)
        return self._cells.get(key) or self._cells.setdefault(key, self._new_cell())

    def _key(self, labels: Sequence[Text]) -> tuple[str, ...]:
        if len(labels) != len(self.labels):
            raise ValueError(f"{self.name} takes values for the labels {list(self.labels)}, but got {list(labels)}")
        return tuple(as_text(value, f"Label {name!r} of {self.name}") for name, value in zip(self.labels, labels))

    def cells(self) -> dict[tuple[str, ...], Cell]:
        """The cells made so far, by their label values."""
        return self._cells.copy()

    def delete(self) -> None:
        """Takes the metric off the list, so that readers and scrapes no longer see it."""
        if _listed.get(self.name) is self:
            _listed.pop(self.name, None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} with labels {list(self.labels)}>"


class Counter(Metric[CounterCell]):
    """Integers that are added to."""

    def __init__(self, name: Text, description: Text, *labels: Text) -> None:
        super().__init__(CounterCell, name, description, labels)


class IntGauge(Metric[IntGaugeCell]):
    """Integers that are set."""

    def __init__(self, name: Text, description: Text, *labels: Text) -> None:
        super().__init__(IntGaugeCell, name, description, labels)


class StringGauge(Metric[StringGaugeCell]):
    """Strings that are set."""

    def __init__(self, name: Text, description: Text, *labels: Text) -> None:
        super().__init__(StringGaugeCell, name, description, labels)


class BoolGauge(Metric[BoolGaugeCell]):
    """Bools that are set."""

    def __init__(self, name: Text, description: Text, *labels: Text) -> None:
        super().__init__(BoolGaugeCell, name, description, labels)


class Sampler(Metric[SamplerCell]):
    """Histograms that samples are added to."""

    def __init__(self, name: Text, buckets: Buckets, description: Text, *labels: Text) -> None:
        if not isinstance(buckets, Buckets):
            raise TypeError(f"The buckets of {name!r} must be ExponentialBuckets or ExplicitBuckets, not {buckets!r}")
        super().__init__(partial(SamplerCell, buckets.limits), name, description, labels)


def list_metrics() -> list[Metric[Any]]:
    """Every metric of the process, oldest first."""
    return sorted(_listed.copy().values(), key=lambda metric: metric._serial_number)


def get_metric(name: Text) -> Metric[Any]:
    """The metric that has this name now."""
    metric = _listed.get(as_text(name, "A metric's name"))
    if metric is None:
        raise errors.NotFoundError(None, None, f"There is no metric named {name!r}")
    return metric


class CounterReader:
    """Reads whichever counter has a name at the time of reading."""

    def __init__(self, name: Text) -> None:
        self.name = as_text(name, "A metric's name")

    def read(self, *labels: Text) -> int:
        """The current value, or 0 for labels that have no cell. Reading makes no cell."""
        counter = get_metric(self.name)
        if not isinstance(counter, Counter):
            message = f"{self.name} is of type {type(counter).__name__}, not Counter"
            raise errors.InvalidArgumentError(None, None, message)
        cell = counter._cells.get(counter._key(labels))
        return cell.value() if cell else 0
