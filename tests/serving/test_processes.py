"""The command's flags, its workers, and how it stops."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from google.protobuf import text_format

import tensorlet as tf
from benchmarks.serving.processes import ServerProcess, eventually
from tensorlet.cli import main
from tensorlet.serving import configs, protocol, workers
from tensorlet.serving.options import ServerOptions
from tests.absences import needs_linux, needs_posix
from tests.serving.support import running, save_version


def options_of(monkeypatch, *arguments):
    found = []
    monkeypatch.setattr(workers, "serve", found.append)
    with pytest.raises(SystemExit, match="0"):
        main(["serve", *arguments])
    return found[0]


def test_flags_in_tensorflow_servings_spelling(monkeypatch):
    flags = "--model_base_path=/m --model-name m --enable_batching=true --enable_model_warmup=False --port=9"
    found = options_of(monkeypatch, *flags.split(), "--per_process_gpu_memory_fraction=0", "--enable_profiler=false")
    assert found == ServerOptions(
        model_base_path="/m", model_name="m", enable_batching=True, enable_model_warmup=False, port=9
    )
    assert (found.host, found.rest_port, found.enable_config_reload) == ("127.0.0.1", 0, False)
    short = options_of(monkeypatch, "models/digits.keras")
    assert (short.port, short.rest_port, *configs.models_of(configs.model_config(short))) == (8500, 8501, "digits")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("m --prefer_tflite_model", "--prefer_tflite_model is not supported: Tensorlet does not read .tflite"),
        ("m --per_process_gpu_memory_fraction=0.5", "--per_process_gpu_memory_fraction is not supported"),
        ("m --precision=int8", "--precision is float32 or bfloat16"),
        ("m --enable_batching=maybe", "true or false"),
        ("m --batching_parameters_file=b", "--enable_batching is not"),
        ("m --workers=0", "--workers must be at least 1"),
        ("m --port=8501", "must differ"),
        ("--model_name=m", "Give one of MODEL"),
    ],
)
def test_refused_flags(capsys, flags, message):
    with pytest.raises(SystemExit, match="2"):
        main(["serve", *flags.split()])
    assert message in capsys.readouterr().err


def test_a_port_that_is_taken(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["serve", "m", f"--port={taken.getsockname()[1]}", "--rest_api_port=0"])
    assert "Cannot listen on 127.0.0.1:" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("batching_parameters_file", "max_batch_size { value: 0 }", "at least 1"),
        ("batching_parameters_file", "allowed_batch_sizes: [2, 4]", "end with the largest batch, 1000"),
        ("batching_parameters_file", "batch_size: 4", 'no field named "batch_size"'),
        ("ssl_config_file", 'server_key: "secret\nkey"', "^(?!.*secret).*is not an SSLConfig"),
        ("ssl_config_file", 'server_key: "key.pem"', "PEM text itself"),
        ("model_config_file", "model_config_list { config { name: 'a' } }", "needs a name and a base_path"),
    ],
)
def test_refused_files(tmp_path, flag, text, message):
    (tmp_path / "file").write_text(text)
    flags = {"model_base_path": tmp_path, "enable_batching": True, flag: tmp_path / "file"}
    with pytest.raises(tf.errors.OpError, match=message), running(**flags):
        pass


def test_a_model_in_place_of_a_folder_of_versions(tmp_path):
    flags = {"model_base_path": save_version(tmp_path, 1), "file_system_poll_wait_seconds": 0}
    with pytest.raises(tf.errors.NotFoundError, match="give it as MODEL"), running(**flags):
        pass


@needs_posix
def test_sigterm_answers_the_requests_that_are_waiting(tmp_path):
    save_version(tmp_path / "m", 1)
    (tmp_path / "batching").write_text("batch_timeout_micros { value: 600000000 }")
    (tmp_path / "monitoring").write_text("prometheus_config { enable: true path: '/metrics' }")
    flags = [f"--batching_parameters_file={tmp_path}/batching", f"--monitoring_config_file={tmp_path}/monitoring"]
    with (
        ServerProcess(str(tmp_path / "m"), "--enable_batching", "--rest_api_timeout_in_ms=0", *flags) as server,
        server.channel() as channel,
        ThreadPoolExecutor() as pool,
    ):
        watching = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watching) == b"\x08\x01"
        request = protocol.PredictRequest(model_spec={"name": "m"})
        text_format.Merge("dtype: DT_FLOAT tensor_shape { dim { size: 1 } } float_val: 2", request.inputs["x"])
        by_grpc = channel.unary_unary("/tensorflow.serving.PredictionService/Predict").future(
            request.SerializeToString()
        )
        by_rest = pool.submit(server.http, "/v1/models/m:predict", {"inputs": [1]})
        eventually(lambda: "queued_requests 2.0" in server.http("/metrics")[1])
        server.process.terminate()
        assert by_rest.result() == (200, {"outputs": [2]})
        assert protocol.PredictResponse.FromString(by_grpc.result()).outputs["y"].float_val == [3]
        assert list(watching) == [b"\x08\x02"]
        assert server.process.wait(120) == 0


@needs_linux
def test_workers_act_as_one_server_and_a_killed_one_is_replaced(tmp_path):
    def answers():
        return {str(server.http("/v1/models/other:predict", {"inputs": [0]})) for _ in range(30)}

    def counted():
        lines = server.http("/monitoring/prometheus/metrics")[1].splitlines()
        return {line.split('worker="')[1][0] for line in lines if 'model_name="other",status="OK"' in line}

    first, second = save_version(tmp_path / "a", 1).parent, save_version(tmp_path / "b", 7).parent
    (tmp_path / "monitoring").write_text("prometheus_config { enable: true }")
    flags = ["--workers=2", "--enable_config_reload", f"--monitoring_config_file={tmp_path}/monitoring"]
    with ServerProcess(str(first), *flags) as server, server.channel() as channel:
        config = {"model_config_list": {"config": [{"name": "other", "base_path": str(second)}]}}
        reload = channel.unary_unary("/tensorflow.serving.ModelService/HandleReloadConfigRequest")
        reload(protocol.ReloadConfigRequest(config=config).SerializeToString())
        right = {str((200, {"outputs": [7.0]}))}
        assert answers() == right and counted() == {"0", "1"}
        assert server.states("other") == {7: ("AVAILABLE", "")}

        killed = server.workers()[1]
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: "Worker 1 ended with status -9" in server.log())
        assert answers() == right
        eventually(lambda: server.workers()[1] != killed)
        assert answers() == right and counted() == {"0", "1"}

        server.process.terminate()
        assert server.process.wait(120) == 0
        assert not any(Path(f"/proc/{pid}").exists() for pid in server.workers().values())
        assert "Traceback" not in server.log()
