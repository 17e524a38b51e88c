"""The metrics as Prometheus sees them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, count
from typing import Any

from tensorlet.base import extras
from tensorlet.monitoring._metrics import Counter, Metric, Sampler, StringGauge, list_metrics

_SUFFIXES = {"counter": ("_total", "_created"), "histogram": ("_bucket", "_count", "_sum", "_created"), "gauge": ()}
"""What Prometheus appends to the name of each type of metric."""


class PrometheusCollector:
    """Gives all metrics to prometheus-client: `prometheus_client.REGISTRY.register(PrometheusCollector())`."""

    def __init__(self) -> None:
        self._client = extras.require("prometheus_client", "Exporting to Prometheus", "metrics")

    def collect(self) -> Iterator[Any]:
        taken: set[str] = set()
        for metric in list_metrics():
            kind = "counter" if isinstance(metric, Counter) else "histogram" if isinstance(metric, Sampler) else "gauge"
            name = _legal(metric.name)
            name = _claim(name.removesuffix("_total") if kind == "counter" else name, taken, _SUFFIXES[kind])
            family = self._client.Metric(name, _encodable(metric.description), kind)
            for suffix, labels, value in _samples(metric):
                family.add_sample(name + suffix, labels, value)
            yield family


def scrape() -> str:
    """All metrics, in Prometheus's text format."""
    collector = PrometheusCollector()
    registry = collector._client.CollectorRegistry()
    registry.register(collector)
    return collector._client.generate_latest(registry).decode()


def _samples(metric: Metric[Any]) -> Iterator[tuple[str, dict[str, str], float]]:
    taken = {"le"} if isinstance(metric, Sampler) else {"value"} if isinstance(metric, StringGauge) else set()
    names = [_claim(_legal(label), taken) for label in metric.labels]
    for key, cell in metric.cells().items():
        labels, value = dict(zip(names, map(_encodable, key))), cell.value()
        if isinstance(metric, Sampler):
            # Prometheus's bounds are inclusive. Being below a limit is being at most the float just before it.
            bounds = [repr(math.nextafter(limit, -math.inf)) for limit in value.bucket_limit[:-1]]
            for bound, total in zip([*bounds, "+Inf"], accumulate(value.bucket)):
                yield "_bucket", {**labels, "le": bound}, total
            yield "_count", labels, value.num
            yield "_sum", labels, value.sum
        elif isinstance(metric, StringGauge):
            yield "", {**labels, "value": _encodable(value)}, 1
        else:
            yield "_total" if isinstance(metric, Counter) else "", labels, int(value)


def _legal(name: str) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", name)) or "unnamed"
    return "_" + name if name[0].isdigit() else name


def _claim(name: str, taken: set[str], suffixes: Sequence[str] = ()) -> str:
    """The first of name, name_2, name_3 and so on that is free, also with each suffix."""
    numbers, candidate = count(2), name
    while not taken.isdisjoint(needed := [candidate + suffix for suffix in ("", *suffixes)]):
        candidate = f"{name}_{next(numbers)}"
    taken.update(needed)
    return candidate


def _encodable(text: str) -> str:
    """Spells out lone surrogates, one of which would fail the whole scrape. The client escapes all else."""
    return text.encode(errors="backslashreplace").decode()
