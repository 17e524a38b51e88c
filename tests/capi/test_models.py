"""Real models through the C library, and the example program. ALL_MODELS=1 runs every model in ../shared."""

import io
import json
import math
import os
import struct

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.formats import messages
from tensorlet.formats.reading import read_message
from tests.absences import need
from tests.capi.harness import HERE, execute
from tests.test_shared_models import SHARED, check_answers, recorded

EXAMPLES = HERE.parents[1] / "examples"
SOME = [
    "cppflow_multi_io", "guesslang", "hello_tf_c_api", "java_tf2_functions", "kws_lstm", "litert_control_flow_v1",
    "mlnet_strings", "mlnet_types", "mly_string_lookups_float", "rust_regression_graph", "rust_regression_tf1",
    "serving_counter", "serving_half_plus_two_cpu", "serving_half_plus_two_tf2", "tfx_taxi_estimator",
]  # fmt: skip


def encoded(*items):
    """Numbers, strings and tensors, as models.c reads them."""
    parts = []
    for item in items:
        if isinstance(item, np.ndarray):
            content = item.flat if item.dtype == object else [item.tobytes()]
            parts.append(encoded(tf.as_dtype(item.dtype).as_datatype_enum, item.ndim, *item.shape, *content))
        elif isinstance(item, int):
            parts.append(struct.pack("q", item))
        else:
            parts.append(encoded(len(data := os.fsencode(item))) + data)
    return b"".join(parts)


def read_tensor(file):
    def number():
        return struct.unpack("q", file.read(8))[0]

    dtype, shape = tf.as_dtype(number()), [number() for _ in range(number())]
    if dtype == tf.string:
        return np.array([file.read(number()) for _ in range(math.prod(shape))], object).reshape(shape)
    return np.frombuffer(file.read(number()), dtype.as_numpy_dtype).reshape(shape)


def script_of(folder, case, by_signature):
    arrays, signatures = np.load(folder / "io.npz"), None
    if case["kind"] == "graph_def":
        items = [
            0,
            folder.name,
            read_message(str(next(folder.glob("model.pb*"))), messages.GraphDef).SerializeToString(),
        ]
    else:
        items = [1, folder.name, folder / "model", len(case["tags"]), *case["tags"]]
        saved = read_message(str(next(folder.glob("model/saved_model.pb*"))), messages.SavedModel)
        (signatures,) = [m.signature_def for m in saved.meta_graphs if {*m.meta_info_def.tags} == {*case["tags"]}]
    items.append(len(case["calls"]))
    for number, call in enumerate(case["calls"]):
        names = {side: call[side] for side in ("inputs", "outputs")}
        if signatures and not by_signature:
            found = signatures[call["signature"]]
            names = {side: [getattr(found, side)[key].name for key in keys] for side, keys in names.items()}
        feeds = {name: recorded(arrays, f"{number}.in.{index}") for index, name in enumerate(names["inputs"])}
        items += [call["signature"] if by_signature else "", len(feeds), len(names["outputs"])]
        for name, *value in [*feeds.items(), *zip(names["outputs"])]:
            stem, _, port = (name, "", "") if by_signature else name.partition(":")
            items += [stem, int(port or 0), *value]
    return encoded(*items)


def replay(c, library, work, names, by_signature=False):
    need("../shared/models", SHARED.is_dir())
    cases = {
        SHARED / "models" / name: json.loads((SHARED / "models" / name / "case.json").read_text()) for name in names
    }
    cases = {folder: case for folder, case in cases.items() if case["kind"] != "checkpoint"}
    (work / "script").write_bytes(b"".join(script_of(*item, by_signature) for item in cases.items()))
    c.run("models.c", library, work, TF_ENABLE_ONEDNN_OPTS=0)
    answers = io.BytesIO((work / "answers").read_bytes())
    for folder, case in cases.items():
        check_answers(folder, case, lambda call, _: [read_tensor(answers) for _ in call["outputs"]])
    assert not answers.read()


def test_recorded_answers(c, library, tmp_path):
    replay(c, library, tmp_path, SOME)


def test_recorded_answers_by_signature(c, tmp_path):
    replay(c, "tensorlet", tmp_path, ["mlnet_types", "serving_counter", "mly_string_lookups_float"], by_signature=True)


if os.environ.get("ALL_MODELS"):

    @pytest.mark.parametrize("name", sorted(path.parent.name for path in SHARED.glob("models/*/case.json")))
    def test_every_model(c, name, tmp_path):
        if name == "jaeger_phage":
            pytest.skip("its saver restores other variables than its graph reads, so no session can run it")
        replay(c, "tensorlet", tmp_path, [name])


def test_loading_and_saving(c, library, tmp_path):
    need("../shared/models", SHARED.is_dir())
    c.run("saved_models.c", library, tmp_path, MODELS=SHARED / "models")
    if library == "tensorlet":
        assert tf.saved_model.load(tmp_path / "counted").signatures["get_counter"]()["output"].numpy() == 2
        c.run("saved_models.c", "tensorflow", tmp_path, CASES="what_was_saved", MODELS=SHARED / "models")


def test_the_example(c, tmp_path):
    flags = f"-I{c.prefix}/include", f"-L{c.lib}", "-ltensorflow", f"-Wl,-rpath,{c.lib}"
    execute("cc", "-std=c99", "-Wall", "-Werror", EXAMPLES / "c/digits.c", *flags, "-o", tmp_path / "digits")
    printed = execute(tmp_path / "digits", EXAMPLES / "digits/model").stdout
    assert "serving_default" in printed and "The digit is 7" in printed


def test_file_policy(c, tmp_path):
    import tensorflow

    root = tensorflow.Module()
    root.w = tensorflow.Variable(3.0)
    read = tensorflow.function(
        lambda text: {"y": tensorflow.io.read_file(text)}, [tensorflow.TensorSpec([], "string")], autograph=False
    )
    tensorflow.saved_model.save(root, str(tmp_path / "model"), read)
    (tmp_path / "secret").write_text("secret")
    saver = read_message(str(tmp_path / "model/saved_model.pb"), messages.SavedModel).meta_graphs[0].saver_def
    c.run("file_policy.c", "tensorlet", tmp_path, SAVE=saver.save_tensor_name[:-2], RESTORE=saver.restore_op_name)
    assert tf.train.load_variable(tmp_path / "saved", "w/.ATTRIBUTES/VARIABLE_VALUE") == 3
