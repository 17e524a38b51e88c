"""The models in ../shared export, and give their recorded answers from C. `--all-cases` tries them all."""

import json
from contextlib import ExitStack

from tests.absences import need
from tests.capi.exported.conftest import export
from tests.test_shared_models import SHARED, cases, check_answers

SAMPLE = "kws_lstm", "litert_control_flow_v1", "mly_vectorization_float", "rust_regression_tf2", "stfs_estimator"
SHAPES = {"tf2onnx_gru": ["--shape", "X=1,784", "--shape", "keep_prob="]}
"""For the one whose inputs' shapes are neither declared nor evident."""
REFUSED = {
    "mtcnn_face_detector": "TensorArrayConcatV3",
    "rust_regression_graph": "not initialised",
    "stfs_deep_image": "DecodeJpeg",
}
PARTLY_FED = {"tfx_taxi_eval"}
"""It exports, but its recorded calls leave out some of a signature's inputs, as only Python allows."""
MODELS = [each for each in cases("models") if json.loads((each / "case.json").read_text())["kind"] != "checkpoint"]


def pytest_generate_tests(metafunc):
    if "folder" in metafunc.fixturenames:
        chosen = [each for each in MODELS if metafunc.config.getoption("--all-cases") or each.name in SAMPLE]
        metafunc.parametrize("folder", chosen, ids=lambda folder: folder.name)


def test_four_in_five_give_their_answers():
    need(str(SHARED), bool(MODELS))
    assert len(MODELS) - len(REFUSED) - len(PARTLY_FED) >= 0.8 * len(cases("models"))


def test_recorded_answers(folder, calling, tmp_path):
    case = json.loads((folder / "case.json").read_text())

    def options(call):
        if case["kind"] == "saved_model":
            signatures = dict.fromkeys(f"--signature={each['signature']}" for each in case["calls"])
            return folder / "model", "--tags", ",".join(case["tags"]), *signatures
        fetches = [f"--fetch={name}" for name in call["outputs"]]
        return next(folder.glob("model.pb*")), *fetches, *SHAPES.get(folder.name, ())

    libraries = {}
    for number, (model, *rest) in enumerate(dict.fromkeys(map(options, case["calls"]))):
        report = export(model, tmp_path / str(number), *rest)
        if folder.name in REFUSED:
            assert REFUSED[folder.name] in report["error"]["message"]
            return
        assert "error" not in report, report
        libraries[model, *rest] = tmp_path / str(number)
    with ExitStack() as stack:
        callers = {key: stack.enter_context(calling(place)) for key, place in libraries.items()}

        def run(call, inputs):
            outputs = callers[options(call)](inputs, call.get("signature"))
            return [outputs[name] for name in call["outputs"]]

        if folder.name not in PARTLY_FED:
            check_answers(folder, case, run)
