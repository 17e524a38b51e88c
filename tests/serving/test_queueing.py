"""Batching, overload, deadlines and cancellation. A gate holds the first call, so that the order is certain."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import tensorlet as tf
from benchmarks.serving.processes import PREDICT, eventually, predict_request
from tensorlet.base import settings
from tests.serving.support import Gated, refused, running, save


@pytest.fixture
def gated(tmp_path):
    @contextmanager
    def start(batching=None, **flags):
        (tmp_path / "1").mkdir(exist_ok=True)
        (tmp_path / "monitoring").write_text("prometheus_config { enable: true path: '/metrics' }")
        flags |= {"monitoring_config_file": tmp_path / "monitoring", "tensorflow_inter_op_parallelism": 1}
        if batching is not None:
            (tmp_path / "batching").write_text(batching)
            flags |= {"enable_batching": True, "batching_parameters_file": tmp_path / "batching"}
        model = Gated()
        with running(model, model_base_path=tmp_path, **flags) as server, ThreadPoolExecutor(20) as pool:

            def send(x):
                """Returns when the request is in the queue or the model."""
                before, is_first = server.queue_length(), not model.shapes
                future = pool.submit(server.predict, {"x": x})
                eventually(lambda: model.shapes if is_first else server.queue_length() > before or future.done())
                return future

            try:
                yield server, model, send
            finally:
                model.open()

    return start


def test_waiting_requests_of_one_shape_share_a_call(gated):
    with gated("max_batch_size { value: 4 } pad_variable_length_inputs: true") as (_, model, send):
        inputs = [
            np.arange(rows * width, dtype=float).reshape(rows, width) + n
            for n, (rows, width) in enumerate([(1, 2), (1, 2), (2, 3), (2, 2), (1, 3), (2, 2)])
        ]
        futures = [*map(send, inputs)]
        model.open()
        for x, future in zip(inputs, futures):
            np.testing.assert_array_equal(future.result()["y"], x * 2)
    assert model.shapes == [(1, 2), (3, 2), (3, 3), (2, 2)]


def test_a_bad_request_fails_alone(gated):
    with gated("") as (_, model, send):
        futures = {x: send([x]) for x in (0.0, 1.0, 2.0, -1.0, 3.0, 4.0)}
        model.open()
        with refused("INVALID_ARGUMENT", "negative"):
            futures.pop(-1.0).result()
        assert [future.result()["y"][0] for future in futures.values()] == [0, 2, 4, 6, 8]
    assert model.shapes[1] == (5,)


def test_a_batch_waits_until_it_is_full(gated):
    parameters = "max_batch_size { value: 2 } batch_timeout_micros { value: 600000000 }"
    with gated(parameters) as (server, model, _), ThreadPoolExecutor() as pool:
        model.open()
        assert [each["y"][0] for each in pool.map(server.predict, [{"x": [1.0]}, {"x": [2.0]}])] == [2, 4]
        with refused("INVALID_ARGUMENT", "Task size 3 is larger than maximum input batch size 2"):
            server.predict({"x": np.ones(3)})
    assert model.shapes == [(2,)]


def test_allowed_sizes_and_splitting(gated):
    parameters = """max_batch_size { value: 16 } enable_large_batch_splitting { value: true }
        max_execution_batch_size { value: 4 } allowed_batch_sizes: [2, 4] batch_timeout_micros { value: 1000 }"""
    with gated(parameters) as (server, model, _):
        model.open()
        for rows in (3, 9):
            np.testing.assert_array_equal(server.predict({"x": np.arange(rows, dtype=float)})["y"], np.arange(rows) * 2)
    assert model.shapes == [(4,), (4,), (4,), (2,)]


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        ({"max_queued_requests": 3}, "--max_queued_requests is 3"),
        ({"max_queued_bytes": 28_000, "max_request_bytes": 10_000}, "--max_queued_bytes is 28000"),
        ({"batching": "max_batch_size { value: 1000 } max_enqueued_batches { value: 2 }"}, "max_enqueued_batches is 2"),
    ],
)
def test_overload_is_shed(gated, flags, limit):
    x = np.ones(1000)
    with gated(**flags) as (server, model, send):
        futures = [send(x) for _ in range(3)]
        with refused("UNAVAILABLE", limit):
            server.predict({"x": x})
        assert server.http("/v1/models/m:predict", {"inputs": x.tolist()})[0] == 503
        assert server.states("m")[1][0] == "AVAILABLE"
        model.open()
        assert all((future.result()["y"] == 2).all() for future in futures)
        assert (server.predict({"x": x})["y"] == 2).all()
        assert "tensorlet_serving_queued_requests 0.0" in server.http("/metrics")[1]


def test_fewer_threads_for_a_call_do_not_mean_fewer_calls(tmp_path, monkeypatch):
    def opener(*arguments):
        monkeypatch.setattr(settings, "threads", 1)  # as --tensorflow_intra_op_parallelism does before loading
        return model(*arguments)

    monkeypatch.setattr(settings, "threads", 5)
    (tmp_path / "1").mkdir()
    model = Gated()
    with running(opener, model_base_path=tmp_path) as server, ThreadPoolExecutor(5) as pool:
        answers = pool.map(server.predict, [{"x": [1.0]}] * 5)
        try:
            eventually(lambda: len(model.shapes) == 5, 30)
        finally:
            model.open()
        assert [each["y"] for each in answers] == [2] * 5


def test_large_requests_are_shed_before_they_have_arrived(gated):
    x, may_send = np.ones(1000), threading.Event()

    def late():
        may_send.wait()
        yield predict_request("m", {"x": x}).SerializeToString()

    with gated(max_queued_bytes=10_000, max_request_bytes=10_000) as (server, model, _), server.channel() as channel:
        model.open()
        for _ in range(20):
            server.predict({"x": x})
        try:
            first = channel.stream_unary(PREDICT).future(late())
            eventually(lambda: "queued_requests 1.0" in server.http("/metrics")[1])
            with refused("UNAVAILABLE", "--max_queued_bytes"):
                channel.stream_unary(PREDICT).future(late(), timeout=20).result()
        finally:
            may_send.set()
        assert first.result()


def test_cancelling_stops_a_call_and_empties_the_queue(gated):
    with gated() as (server, model, _), server.channel() as channel:
        request = predict_request("m", {"x": np.ones(1)}).SerializeToString()
        first = channel.unary_unary(PREDICT).future(request)
        eventually(lambda: model.shapes)
        second = channel.unary_unary(PREDICT).future(request)
        eventually(server.queue_length)
        second.cancel()
        eventually(lambda: not server.queue_length())
        first.cancel()
        eventually(lambda: model.stopped)
        assert 'model_name="m",status="CANCELLED"' in server.http("/metrics")[1]
    assert len(model.shapes) == 1


def test_deadlines_stop_an_endless_loop(tmp_path):
    def count(x):
        return {"y": tf.while_loop(lambda x: x > 0, lambda x: [x + 1], [x])[0]}

    save(tmp_path, serving_default=(count, tf.TensorSpec([])))
    with running(model=tmp_path, rest_api_timeout_in_ms=200, tensorflow_inter_op_parallelism=1) as server:
        with refused("DEADLINE_EXCEEDED"):
            server.predict({"x": np.float32(1)}, timeout=0.3)
        assert server.http("/v1/models/m:predict", {"inputs": 1})[0] == 504
        assert server.predict({"x": np.float32(-1)})["y"] == -1


def test_what_cannot_be_batched_runs_alone(tmp_path):
    module, spec = tf.Module(), tf.TensorSpec([None])
    module.seen = tf.Variable(0.0)
    save(
        tmp_path / "1",
        module,
        total=(lambda x: {"y": tf.reduce_sum(x) + module.seen * 0}, spec),
        fixed=(lambda x: {"y": x - tf.reduce_mean(x)}, tf.TensorSpec([2])),
        count=(lambda x: {"y": x * 0 + module.seen.assign_add(1.0)}, spec),
    )
    (tmp_path / "1" / "batching_params.pbtxt").write_text("max_batch_size { value: 4 } allowed_batch_sizes: 4")
    with running(model_base_path=tmp_path, enable_batching=True, enable_per_model_batching_parameters=True) as server:
        servable = server.server.catalog.models["m"].servables[1]
        assert servable.signature("total").rules.sizes == (4,) and servable.signature("count").rules is None
        assert server.predict({"x": np.float32([1, 2])}, signature_name="total")["y"] == 3
        assert server.predict({"x": np.float32([1])}, signature_name="count")["y"] == [1]
    with running(model_base_path=tmp_path, enable_batching=True) as server:
        assert server.server.catalog.models["m"].servables[1].signature("fixed").rules is None
