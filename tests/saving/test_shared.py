"""The SavedModels in ../shared keep their recorded answers when they are saved again, and when they are pickled."""

import json
import pickle

import pytest
import tensorflow

import tensorlet as tf
from tests.test_shared_models import CASES, check_answers, signature_runner

MODELS = [folder for folder in CASES if (folder / "model").is_dir()]


@pytest.fixture(autouse=True)
def uncompiled():
    """Compiling these models is tested elsewhere, and takes far longer than running them once."""
    before = tf.config.get_compiler_enabled()
    tf.config.set_compiler_enabled(False)
    yield
    tf.config.set_compiler_enabled(before)


def on_tensorflow(model):
    def run(call, inputs):
        outputs = model.signatures[call["signature"]](**{key: tensorflow.constant(x) for key, x in inputs.items()})
        return [outputs[name].numpy() for name in call["outputs"]]

    return run


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_saved_again_and_pickled(folder, tmp_path):
    case = json.loads((folder / "case.json").read_text())
    original = tf.saved_model.load(folder / "model", case["tags"])
    tf.saved_model.save(original, tmp_path)
    check_answers(folder, case, signature_runner(pickle.loads(pickle.dumps(tf.saved_model.load(tmp_path)))))
    if original._self_loader.meta_graph.object_graph_def.nodes:
        check_answers(folder, case, on_tensorflow(tensorflow.saved_model.load(str(tmp_path))))
