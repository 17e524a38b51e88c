"""Counters, gauges and samplers, the user's and the runtime's, and their export to Prometheus."""

from tensorlet.monitoring import reports  # noqa: F401  (creates the runtime's metrics)
from tensorlet.monitoring._buckets import Buckets, ExplicitBuckets, ExponentialBuckets, Histogram
from tensorlet.monitoring._cells import BoolGaugeCell, CounterCell, IntGaugeCell, SamplerCell, StringGaugeCell
from tensorlet.monitoring._metrics import (
    BoolGauge,
    Counter,
    CounterReader,
    IntGauge,
    Metric,
    Sampler,
    StringGauge,
    get_metric,
    list_metrics,
)
from tensorlet.monitoring._prometheus import PrometheusCollector, scrape

__all__ = [
    "BoolGauge", "BoolGaugeCell", "Buckets", "Counter", "CounterCell", "CounterReader", "ExplicitBuckets",
    "ExponentialBuckets", "Histogram", "IntGauge", "IntGaugeCell", "Metric", "PrometheusCollector", "Sampler",
    "SamplerCell", "StringGauge", "StringGaugeCell", "get_metric", "list_metrics", "scrape",
]  # fmt: skip
