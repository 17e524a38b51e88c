from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families

import tensorlet
from tensorlet.base import settings
from tensorlet.compiler.llvm import code
from tensorlet.monitoring import reports
from tests.runtime.plan.graphs import save

X = np.ones((1, 5), np.float32)


@pytest.fixture(autouse=True)
def fresh(monkeypatch, tmp_path):
    monkeypatch.setattr(settings, "compile", True)
    monkeypatch.setattr(reports, "_meters", {})
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    module = tf.Module()
    module.dense = tf.function(lambda x: {"y": x @ tf.ones((5, 3))}, input_signature=[tf.TensorSpec([1, 5])])
    module.text = tf.function(lambda x: {"y": tf.io.serialize_tensor(x)}, input_signature=[tf.TensorSpec([1, 5])])
    return save(tmp_path_factory.mktemp("model"), module, dense=module.dense, text=module.text)


def scraped():
    """Values by metric name and label values, the latter in the order of the labels' names."""
    samples = (s for family in text_string_to_metric_families(tensorlet.monitoring.scrape()) for s in family.samples)
    return Counter(
        {(s.name.removeprefix("tensorlet_"), *map(s.labels.get, sorted(s.labels))): s.value for s in samples}
    )


def test_counts_are_exact_under_threads(path):
    before = scraped()
    signatures = tensorlet.load(path).signatures

    def work(_):
        for n in range(3000):
            assert signatures["dense"](x=X)["y"].numpy()[0, 0] == 5
            if n % 100 == 0:
                signatures["text"](x=X)

    with ThreadPoolExecutor(8) as pool:
        done = pool.map(work, range(8))
        scraped()
        list(done)
    change = scraped() - before
    assert change["calls_total", "dense"] == 24000
    assert change["calls_total", "text"] == change["numpy_ops_total", "SerializeTensor"] == 240
    assert change["numpy_ops_total", "MatMul"] == 0
    assert abs(change["call_seconds_count", "dense"] - 24000) < reports.STRIDE
    assert change["call_seconds_sum", "dense"] > 0
    assert change["loads_total", "saved_model", "ok"] == change["load_seconds_count", "saved_model"] == 1


def test_reloads_hit_the_caches_and_add_no_series(path, monkeypatch):
    def reload():
        before = scraped()
        tensorlet.load(path).signatures["dense"](x=X)
        return scraped() - before

    monkeypatch.setattr(code, "_loaded", {})
    first = reload()
    assert first["compilations_total", "region"] == 1
    assert first["compilations_total", "kernel"] == first["compile_seconds_count", "kernel"] > 0
    for cache in ("memory", "disk"):
        again = reload()
        assert again["cache_hits_total", "disk", "region"] == again["calls_total", "dense"] == 1
        assert again["cache_hits_total", cache, "kernel"] > 0
        assert again["compilations_total", "region"] == again["compilations_total", "kernel"] == 0
        code._loaded.clear()
    series = set(scraped())
    reload()
    assert set(scraped()) == series


def test_sessions_other_loads_and_failures(path, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.negative(tf.compat.v1.placeholder(tf.float32, name="x"), name="y")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    before = scraped()
    tensorlet.compat.v1.Session(graph=tensorlet.load(tmp_path / "graph.pb").graph).run("y:0", {"x:0": X})
    tensorlet.train.load_checkpoint(f"{path}/variables/variables")
    with pytest.raises(OSError):
        tensorlet.saved_model.load(tmp_path / "absent")
    change = scraped() - before
    assert change["calls_total", "session"] == change["loads_total", "frozen_graph", "ok"] == 1
    assert change["loads_total", "checkpoint", "ok"] == change["loads_total", "saved_model", "error"] == 1


def test_slow_calls_are_all_timed_and_quick_ones_sampled():
    meter = reports.call_meter("paced")
    assert [next(meter.record(1.0, 1)) for _ in range(3)] == [1, 1, 1]
    turns = meter.record(1e-6, 1)
    assert Counter(next(turns) for _ in range(reports.STRIDE)) == {0: reports.STRIDE - 1, reports.STRIDE: 1}


def test_function_labels_are_bounded(monkeypatch):
    monkeypatch.setattr(reports, "MAX_FUNCTIONS", 2)
    before = scraped()
    for name in "abcdea":
        next(reports.call_meter(name).always)
    assert scraped() - before == {("calls_total", "a"): 2, ("calls_total", "b"): 1, ("calls_total", "(other)"): 3}
