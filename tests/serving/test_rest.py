"""The forms of JSON, the limits on a request, and what a request cannot reach."""

import gzip
import http.client
import json
import ssl
from contextlib import closing

import grpc
import numpy as np
import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import tensorlet as tf
from benchmarks.serving.processes import DIRECT, PREDICT, predict_request
from tensorlet.core import dtypes
from tensorlet.serving import json_forms, protocol
from tests.serving.support import refused, running, save, save_version

LIMIT = 300_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("rest"), tf.Module()
    (folder / "words.txt").write_text("an asset")
    module.words = tf.saved_model.Asset(str(folder / "words.txt"))
    text, numbers = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 2])

    def classify(inputs):
        scores = tf.io.parse_example(inputs, {"n": tf.io.FixedLenFeature([2], tf.int64)})["n"]
        return {"scores": tf.cast(scores, tf.float32), "classes": tf.strings.as_string(scores)}

    save(
        folder / "model",
        module,
        serving_default=(lambda x, s: {"sum": tf.reduce_sum(x, 1), "text": s, "text_bytes": s}, numbers, text),
        total=(lambda x: {"total": tf.reduce_sum(x)}, numbers),
        product=(lambda x: {"y": x @ tf.ones([2, 3])}, numbers),
        small=(lambda x: {"y": x}, tf.TensorSpec([None], tf.uint8)),
        read=(lambda path: {"text": tf.io.read_file(path)}, tf.TensorSpec([], tf.string)),
        asset=(lambda: {"text": tf.io.read_file(module.words)},),
        classify=(classify, text),
    )
    (folder / "model" / "notes.txt").write_text("private")
    (folder / "monitoring").write_text("prometheus_config { enable: true }")
    flags = {"max_request_bytes": LIMIT, "monitoring_config_file": folder / "monitoring"}
    with running(model=folder / "model", rest_api_enable_cors_support=True, **flags) as started:
        started.folder = folder
        yield started


def predict(server, body, **headers):
    return server.http("/v1/models/m:predict", body, **headers)


def test_rows_and_columns_of_several_inputs_and_outputs(server):
    rows = [{"x": [0.1, 0], "s": "é"}, {"x": [1, 2], "s": {"b64": "/w"}}]
    columns = {"sum": [0.1, 3.0], "text": ["é", {"b64": "/w=="}], "text_bytes": [{"b64": "w6k="}, {"b64": "/w=="}]}
    assert predict(server, {"instances": rows})[1] == {
        "predictions": [dict(zip(columns, row)) for row in zip(*columns.values())]
    }
    inputs = {key: [row[key] for row in rows] for key in ("x", "s")}
    assert predict(server, {"inputs": inputs | {"other": 1}})[1] == {"outputs": columns}
    assert predict(server, {"signature_name": "total", "inputs": [[1, 2]]})[1] == {"outputs": 3.0}


def test_labels_and_scores(server):
    body = {"signature_name": "classify", "examples": [{"n": [3, True], "other": ["a", {"b64": "YQ=="}], "none": []}]}
    assert server.http("/v1/models/m:classify", body) == (200, {"results": [[["3", 3.0], ["1", 1.0]]]})
    for feature in ([1, 2.5], None, [[1]], 2**63, {"a": 1}):
        status, answer = server.http("/v1/models/m:classify", body | {"examples": [{"n": feature}]})
        assert status == 400 and "n " in answer["error"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64", "uint64", "bool"])
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_arrays_survive_json(dtype, data):
    array = data.draw(arrays(dtype, array_shapes(min_dims=0, max_dims=3)))
    text = json_forms.write({"x": json_forms._from_array(array.T)})
    back = json_forms._to_array(json_forms.parse(text)["x"], dtypes.as_dtype(dtype), "x")
    np.testing.assert_array_equal(back, array.T, strict=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "JSON Parse error"),
        (b"{\xff}", "JSON Parse error"),
        ("[1]", "must be a JSON object"),
        ('{"inputs": ' + "[" * 100_000 + "]" * 100_000 + "}", "JSON Parse error"),
        ('{"NaN": ' + "[" * 100_000 + "]" * 100_000 + "}", "JSON Parse error"),
        ('{"signature_name": "total", "inputs": ' + "[" * 65 + "]" * 65 + "}", "more than 64 deep"),
        ({}, "Missing 'inputs' or 'instances' key"),
        ({"inputs": 1, "instances": [1]}, "only one of"),
        ({"instances": []}, "one or more"),
        ({"instances": [1]}, "give them by name"),
        ({"instances": [{"x": [1, 2], "s": ""}, {"x": [1, 2]}]}, "Item 1"),
        ({"inputs": {"x": [[1, 2]], "t": [""]}}, "Missing but required: {s}. Sent extra: {t}"),
        ({"inputs": {"x": [[1, 2]], "s": [{"b64": "*"}]}}, "cannot be decoded"),
        ({"signature_name": 1}, "must be a string"),
        ({"signature_name": "other", "inputs": 1}, "The model has: asset, classify"),
        ({"signature_name": "total", "inputs": [[1, 2], [3]]}, "lists of 1 and of 2 items on axis 1"),
        ({"signature_name": "total", "inputs": [[1, 2], 3]}, "has a list"),
        ({"signature_name": "total", "inputs": [[1, "2"]]}, "has a string"),
        ({"signature_name": "total", "inputs": [[1, None]]}, "has null"),
        ({"signature_name": "total", "instances": [[1, 2]]}, "use 'inputs'"),
        ({"signature_name": "small", "inputs": [256]}, "uint8 cannot hold"),
        ({"signature_name": "small", "inputs": [1.5]}, "has a decimal"),
        ({"signature_name": "product", "inputs": [[1, 2, 3]]}, "shape (1, 3), where the signature has (None, 2)"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests(server, body, message):
    status, answer = predict(server, body)
    assert status == 400 and message in answer["error"]


def test_bodies_as_clients_send_them(server):
    body = b'{"signature_name": "total", "inputs": [[1, 2]]}'
    assert predict(server, b"\xef\xbb\xbf" + body)[1] == {"outputs": 3}
    assert predict(server, iter([body[:9], body[9:]]))[1] == {"outputs": 3}
    assert predict(server, body, Expect="100-continue")[1] == {"outputs": 3}
    assert predict(server, gzip.compress(body), **{"Content-Encoding": "gzip"})[1] == {"outputs": 3}


def test_the_size_of_a_request_is_limited_however_it_is_packed(server):
    large = b" " * (LIMIT + 1)
    assert predict(server, b"", **{"Content-Length": str(10**12)})[0] == 413
    assert predict(server, gzip.compress(large), **{"Content-Encoding": "gzip"})[0] == 413
    with refused("RESOURCE_EXHAUSTED"):
        server.predict({"x": np.ones((LIMIT, 2), np.float32)}, signature_name="total")
    for signature, name, tensor, shape in [
        ("total", "x", {"dtype": "DT_FLOAT", "float_val": [1]}, [10**8, 2]),
        ("total", "x", {"dtype": "DT_FLOAT"}, [10**8, 0]),
        ("classify", "inputs", {"dtype": "DT_STRING", "string_val": [b"x" * 10_000]}, [1000]),
    ]:
        inputs = {name: tensor | {"tensor_shape": {"dim": [{"size": size} for size in shape]}}}
        request = protocol.PredictRequest(model_spec={"name": "m", "signature_name": signature}, inputs=inputs)
        with refused("RESOURCE_EXHAUSTED", "--max_request_bytes"):
            server.call("Predict", request)
    body = {"signature_name": "classify", "context": {"a": "x" * 10_000}, "examples": [{}] * 1000}
    assert "--max_request_bytes" in server.http("/v1/models/m:classify", body)[1]["error"]
    with refused("INVALID_ARGUMENT", "not a valid PredictRequest"):
        server.call("Predict", b"\xff")


def test_a_request_cannot_read_a_file(server):
    assert predict(server, {"signature_name": "asset", "inputs": {}})[1] == {"outputs": "an asset"}
    for path in ("monitoring", "model/notes.txt", "model/saved_model.pb", "model/assets/../notes.txt"):
        assert predict(server, {"signature_name": "read", "inputs": str(server.folder / path)})[0] == 403
    assert server.http("/v1/models/..%2Fmodel")[0] == server.http("/model/notes.txt")[0] == 404


def test_cors(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.rest_port)) as connection:
        connection.request("OPTIONS", "/v1/models/m:predict", headers={"Origin": "http://localhost"})
        response = connection.getresponse()
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "*")


def test_metrics_have_tensorflow_servings_names(server):
    def samples():
        lines = server.http("/monitoring/prometheus/metrics")[1].splitlines()
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    before = samples()
    server.predict({"x": np.ones((1, 2), np.float32)}, signature_name="total")
    server.http("/v1/models/stranger:predict", {})
    after, own = samples(), 'tensorlet_calls_total{function="total"}'
    for name in (
        ':tensorflow:serving:request_count{model_name="m",status="OK"}',
        ':tensorflow:serving:request_count{model_name="(unknown)",status="NOT_FOUND"}',
        ':tensorflow:serving:request_latency_count{API="Predict",entrypoint="GRPC",model_name="m"}',
        own if own in after else 'tensorlet_calls_total{function="(other)"}',  # earlier tests may use up the labels
    ):
        assert after[name] == before.get(name, 0) + 1


def test_outputs_as_tensor_content(tmp_path):
    save_version(tmp_path, 1)
    with running(model_base_path=tmp_path, enable_serialization_as_tensor_content=True) as server:
        response = server.call("Predict", predict_request("m", {"x": np.float32([1, 2])}), protocol.PredictResponse)
    assert response.outputs["y"].tensor_content == np.float32([2, 3]).tobytes()


def test_tls_with_client_certificates_on_both_ports(tmp_path):
    save_version(tmp_path, 1)
    authority = trustme.CA()
    ours, theirs, root = authority.issue_cert("127.0.0.1"), authority.issue_cert("client"), authority.cert_pem.bytes()
    key, cert = ours.private_key_pem.bytes(), ours.cert_chain_pems[0].bytes()
    config = protocol.SSLConfig(server_key=key, server_cert=cert, custom_ca=root, client_verify=True)
    (tmp_path / "ssl").write_text(str(config))

    def by_grpc(*identity):
        credentials = grpc.ssl_channel_credentials(root, *identity)
        with grpc.secure_channel(f"127.0.0.1:{server.port}", credentials, DIRECT) as channel:
            request = predict_request("m", {"x": np.float32([1])}).SerializeToString()
            return protocol.PredictResponse.FromString(channel.unary_unary(PREDICT)(request)).outputs["y"].float_val

    def by_rest(context):
        with closing(http.client.HTTPSConnection("127.0.0.1", server.rest_port, context=context)) as connection:
            connection.request("POST", "/v1/models/m:predict", '{"inputs": [1]}')
            return json.load(connection.getresponse())

    with running(model_base_path=tmp_path, ssl_config_file=tmp_path / "ssl") as server:
        assert by_grpc(theirs.private_key_pem.bytes(), theirs.cert_chain_pems[0].bytes()) == [2]
        with refused("UNAVAILABLE"):
            by_grpc()
        context = ssl.create_default_context(cadata=root.decode())
        for call in (lambda: by_rest(context), lambda: server.http("/v1/models/m")):
            with pytest.raises((OSError, http.client.HTTPException)):
                call()
        theirs.configure_cert(context)
        assert by_rest(context) == {"outputs": [2]}
    with running(model_base_path=tmp_path, ssl_config_file=tmp_path / "ssl", rest_api_without_tls=True) as server:
        assert server.version_answering() == 1
