"""The server's metrics. Those that TensorFlow Serving also has are exported under its names, for dashboards."""

from __future__ import annotations

import json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import prometheus_client

from tensorlet.monitoring import Counter, ExponentialBuckets, IntGauge, PrometheusCollector, Sampler

_MICROSECONDS = ExponentialBuckets(10, 1.8, 33)
REQUESTS = Counter("/tensorflow/serving/request_count", "Requests.", "model_name", "status")
REQUEST_LATENCY = Sampler(
    "/tensorflow/serving/request_latency",
    _MICROSECONDS,
    "Microseconds taken by requests that succeeded.",
    *("model_name", "API", "entrypoint"),
)
RUNTIME_LATENCY = Sampler(
    "/tensorflow/serving/runtime_latency",
    _MICROSECONDS,
    "Microseconds that requests spent in the queue and the model.",
    *("model_name", "API", "runtime"),
)
QUEUED = IntGauge("/tensorlet/serving/queued_requests", "Requests taken on and not yet answered.")
BATCH_ROWS = Sampler("/tensorlet/serving/batch_rows", ExponentialBuckets(2, 2, 10), "Rows in each batch.")
VERSION_LOADS = Counter("/tensorlet/serving/version_loads", "Attempts to load a version.", "model_name", "outcome")


def snapshot() -> bytes:
    """This process's metrics, as JSON: the name, description, type and samples of each."""
    found = []
    for family in PrometheusCollector().collect():
        name, kind = family.name, family.type
        samples = [(sample.name, sample.labels, sample.value) for sample in family.samples]
        if name.startswith("tensorflow_serving_"):
            name, kind = _their_name(name), "unknown" if kind == "counter" else kind  # or the client would add _total
            samples = [(_their_name(sample), labels, value) for sample, labels, value in samples]
        found.append((name, family.documentation, kind, samples))
    return json.dumps(found).encode()


def _their_name(name: str) -> str:
    return name.replace("tensorflow_serving_", ":tensorflow:serving:").removesuffix("_total")


def page(by_worker: Mapping[int, bytes], labelled: bool) -> bytes:
    """Workers get a label and are not added up, so that Prometheus sees a replaced one's counts start again."""
    merged: dict[str, Any] = {}
    for worker, each in by_worker.items():
        for name, description, kind, samples in json.loads(each):
            family = merged.setdefault(name, prometheus_client.Metric(name, description, kind))
            for sample, labels, value in samples:
                family.add_sample(sample, labels | {"worker": str(worker)} if labelled else labels, value)
    registry: Any = SimpleNamespace(collect=merged.values)
    return prometheus_client.generate_latest(registry)
