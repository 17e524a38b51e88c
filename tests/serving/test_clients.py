"""TensorFlow Serving's own client, and curl, against the command, in a process that cannot import TensorFlow."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import tensorflow
from google.protobuf import text_format
from google.protobuf.json_format import ParseDict
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

from benchmarks.serving.processes import ServerProcess
from tensorlet.monitoring.reports import CALLS
from tests.absences import need
from tests.serving.support import refused, running, save_version
from tests.test_shared_models import check_answers

SHARED = Path(__file__).parents[3] / "shared" / "models"
MODELS = ["counter", "half_plus_three", "half_plus_two_cpu", "half_plus_two_tf2"]
HALF_PLUS_TWO = MODELS[2:]
WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = sys.modules["tensorflow_serving"] = None
from tensorlet.cli import main
main(["serve", *sys.argv[1:]])
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need("../shared/models", SHARED.is_dir())
    folder, listed = tmp_path_factory.mktemp("models"), ""
    for name in MODELS:
        (folder / name).mkdir()
        (folder / name / "00000123").symlink_to(SHARED / f"serving_{name}" / "model")
        listed += f"""config {{ name: "{name}" base_path: "{folder / name}" model_platform: "tensorflow"
                                version_labels {{ key: "stable" value: 123 }} }}"""
    (folder / "models.config").write_text(f"model_config_list {{ {listed} }}")
    with ServerProcess(f"--model_config_file={folder}/models.config", program=("-c", WITHOUT_TENSORFLOW)) as started:
        yield started


@pytest.fixture(scope="module")
def channel(server):
    with server.channel() as opened:
        yield opened


@pytest.fixture
def stub(channel):
    return prediction_service_pb2_grpc.PredictionServiceStub(channel)


@pytest.fixture
def curl(server):
    need("curl")

    def call(path, body=None):
        command = ["curl", "-s", "--noproxy", "*", "-w", "%{http_code}", *(["-d", body] if body else [])]
        url = f"http://127.0.0.1:{server.rest_port}/v1/models/{path}"
        text = subprocess.run([*command, url], capture_output=True, text=True, check=True, timeout=120).stdout
        return int(text[-3:]), json.loads(text[:-3])

    return call


def examples(*values, **features):
    listed = [{"features": {"feature": {"x": {"float_list": {"value": [x]}}}}} if x else {} for x in values]
    if not features:
        return {"example_list": {"examples": listed}}
    context = {"features": {"feature": {key: {"float_list": {"value": [x]}} for key, x in features.items()}}}
    return {"example_list_with_context": {"examples": listed, "context": context}}


@pytest.mark.parametrize("name", MODELS)
def test_predict_gives_tensorflows_recorded_answers(stub, name):
    def run(call, inputs):
        request = predict_pb2.PredictRequest(model_spec={"name": name, "signature_name": call["signature"]})
        for key, value in inputs.items():
            request.inputs[key].CopyFrom(tensorflow.make_tensor_proto(value))
        response = stub.Predict(request)
        assert (response.model_spec.version.value, response.model_spec.signature_name) == (123, call["signature"])
        assert all(tensor.float_val for tensor in response.outputs.values())
        return [tensorflow.make_ndarray(response.outputs[key]) for key in call["outputs"]]

    folder = SHARED / f"serving_{name}"
    check_answers(folder, json.loads((folder / "case.json").read_text()), run)


@pytest.mark.parametrize("name", HALF_PLUS_TWO)
def test_classify_regress_and_both(stub, name):
    spec = {"name": name, "signature_name": "classify_x_to_y", "version_label": "stable"}
    classified = stub.Classify(classification_pb2.ClassificationRequest(model_spec=spec, input=examples(2, 4)))
    assert [[(c.label, c.score) for c in row.classes] for row in classified.result.classifications] == [
        [("", 3)],
        [("", 4)],
    ]
    other = {"name": name, "signature_name": "regress_x_to_y", "version": {"value": 123}}
    regressed = stub.Regress(regression_pb2.RegressionRequest(model_spec=other, input=examples(2, None, x=10)))
    assert [each.value for each in regressed.result.regressions] == [3, 7]
    tasks = [
        {"model_spec": other, "method_name": "tensorflow/serving/regress"},
        {"model_spec": spec, "method_name": "tensorflow/serving/classify"},
    ]
    first, second = stub.MultiInference(inference_pb2.MultiInferenceRequest(tasks=tasks, input=examples(2, 4))).results
    assert [each.value for each in first.regression_result.regressions] == [3, 4]
    assert second.classification_result == classified.result
    assert (second.model_spec.signature_name, second.model_spec.version.value) == ("classify_x_to_y", 123)
    with refused("INVALID_ARGUMENT", "Duplicate evaluation of signature"):
        stub.MultiInference(inference_pb2.MultiInferenceRequest(tasks=tasks[:1] * 2, input=examples(2)))
    with refused("INVALID_ARGUMENT", "Input is empty"):
        stub.Regress(regression_pb2.RegressionRequest(model_spec=other))
    with refused("INVALID_ARGUMENT", "classes or scores"):
        stub.Classify(classification_pb2.ClassificationRequest(model_spec=other, input=examples(2)))


@pytest.mark.parametrize("name", MODELS)
def test_metadata_and_status(stub, channel, curl, name):

    saved = SavedModel.FromString((SHARED / f"serving_{name}/model/saved_model.pb").read_bytes())
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": name}, metadata_field=["signature_def"]
    )
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert stub.GetModelMetadata(request).metadata["signature_def"].Unpack(signatures)
    assert dict(signatures.signature_def) == dict(saved.meta_graphs[0].signature_def)
    status, body = curl(f"{name}/labels/stable/metadata")
    assert (status, body["model_spec"]) == (200, {"name": name, "signature_name": "", "version": "123"})
    assert ParseDict(body["metadata"]["signature_def"], type(signatures)()) == signatures

    models = model_service_pb2_grpc.ModelServiceStub(channel)
    response = models.GetModelStatus(get_model_status_pb2.GetModelStatusRequest(model_spec={"name": name}))
    assert response == text_format.Parse(
        "model_version_status { version: 123 state: AVAILABLE status {} }", type(response)()
    )
    available = {"version": "123", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert curl(name) == curl(f"{name}/versions/123") == (200, {"model_version_status": [available]})


@pytest.mark.parametrize("name", HALF_PLUS_TWO)
def test_curl(curl, name):
    assert curl(f"{name}:predict", '{"instances": [1.0, 2.0, 5.0]}') == (200, {"predictions": [2.5, 3.0, 4.5]})
    assert curl(f"{name}/versions/123:predict", '{"instances": [{"x": 2}]}') == (200, {"predictions": [3.0]})
    assert curl(f"{name}/labels/stable:predict", '{"inputs": {"x": [[2]]}}') == (200, {"outputs": [[3.0]]})
    body = '{"signature_name": "classify_x_to_y", "examples": [{"x": 2.0}, {}], "context": {"x": [4.0]}}'
    assert curl(f"{name}:classify", body) == (200, {"results": [[["", 3.0]], [["", 4.0]]]})
    body = '{"signature_name": "regress_x_to_y", "examples": [{"x": 0.2}]}'
    assert curl(f"{name}:regress", body) == (200, {"results": [2.1]})
    body = '{"signature_name": "regress_x_to_y", "instances": [{"b64": "Cg8KDQoBeBIIEgYKBAAAAEA="}]}'
    assert curl(f"{name}:predict", body) == (200, {"predictions": [[3.0]]})


def test_curl_on_the_other_models(curl):
    body = '{"signature_name": "tensorflow/serving/regress", "examples": [{"x": 2.0}]}'
    assert curl("half_plus_three:regress", body) == (200, {"results": [4.0]})
    assert str(curl("half_plus_three:predict", '{"inputs": [NaN, -Infinity, 2]}')[1]) == "{'outputs': [nan, -inf, 4.0]}"
    assert curl("half_plus_two_tf2:predict", '{"inputs": {}}') == (200, {"outputs": [2.0]})  # x has a default
    for signature, inputs, count in [("reset_counter", {}, 0), ("incr_counter", {}, 1), ("incr_counter_by", 4, 5)]:
        assert (
            curl("counter:predict", json.dumps({"signature_name": signature, "inputs": inputs}))[1]["outputs"] == count
        )
    assert curl("counter:predict", '{"signature_name": "reset_counter", "inputs": {}}')[0] == 200


def test_refusals(stub, channel, curl):
    def predict(x=(1.0,), key="x", output_filter=(), **spec):
        request = predict_pb2.PredictRequest(model_spec={"name": "half_plus_three"} | spec, output_filter=output_filter)
        request.inputs[key].CopyFrom(tensorflow.make_tensor_proto(x))
        return stub.Predict(request)

    assert predict(output_filter=["y"]).outputs["y"].float_val == [3.5]
    for code, text, arguments in [
        ("NOT_FOUND", "Servable not found for request: Latest(other)", {"name": "other"}),
        ("NOT_FOUND", "Specific(half_plus_three, 0)", {"version": {"value": 0}}),
        ("INVALID_ARGUMENT", "Unrecognized servable version label: new", {"version_label": "new"}),
        ("FAILED_PRECONDITION", 'Serving signature key "other" not found', {"signature_name": "other"}),
        ("INVALID_ARGUMENT", "Missing but required: {x}. Sent extra: {z}", {"key": "z"}),
        ("INVALID_ARGUMENT", "must be float32, but int32", {"x": [1]}),
        ("INVALID_ARGUMENT", "output_filter", {"output_filter": ["z"]}),
        ("NOT_FOUND", "Latest(éé", {"name": "é" * 20_000}),
    ]:
        with refused(code, text):
            predict(**arguments)
    with refused("PERMISSION_DENIED", "--enable_config_reload"):
        model_service_pb2_grpc.ModelServiceStub(channel).HandleReloadConfigRequest(
            model_management_pb2.ReloadConfigRequest(config={"model_config_list": {}})
        )
    assert curl("other:predict", "{}") == (404, {"error": "Servable not found for request: Latest(other)"})
    assert curl("counter/versions/1") == (404, {"error": "Could not find version 1 of model counter"})
    assert curl("counter:run", "{}") == (400, {"error": "Malformed request: POST /v1/models/counter:run"})


def test_health(channel):
    """On the wire, field 1 is the service's name in a request, and the status in a response."""
    check = channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"") == check(b"\x0a\x0cModelService") == b"\x08\x01"
    with refused("NOT_FOUND"):
        check(b"\x0a\x01x")
    watching = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
    assert next(watching) == b"\x08\x01"
    watching.cancel()


def test_it_says_that_it_listens_on_loopback(server):
    assert f"gRPC at 127.0.0.1:{server.port} and REST at http://127.0.0.1:{server.rest_port}" in server.log()
    assert "Traceback" not in server.log()


def test_warm_up_records_as_the_client_writes_them(tmp_path):
    def add(version, value):
        folder = save_version(tmp_path / "staging", version)
        os.mkdir(folder / "assets.extra")
        record = prediction_log_pb2.PredictionLog()
        record.predict_log.request.inputs["x"].CopyFrom(tensorflow.make_tensor_proto(value))
        with tensorflow.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
            writer.write(record.SerializeToString())
        folder.rename(tmp_path / str(version))

    add(1, [1.0])
    add(2, ["text"])
    before = CALLS.get_cell("serving_default").value()
    with running(model_base_path=tmp_path, num_request_iterations_for_warmup=7) as server:
        assert CALLS.get_cell("serving_default").value() - before == 7
        assert server.version_answering() == 1
        assert "Record 1 of" in server.states("m")[2][1]
    with running(model_base_path=tmp_path, enable_model_warmup=False) as server:
        assert server.version_answering() == 2
