"""`tensorlet.load` and the commands, on files that both Kerases write on TensorFlow."""

import json
import pickle
import shutil
import subprocess
import sys
import tarfile
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow
import tf_keras

import tensorlet as tf
from tensorlet.cli import main
from tensorlet.saving.keras_files import contents, opening, screening
from tests.dropin.environments import Environment

X = np.random.default_rng(0).normal(size=(3, 5, 4)).astype(np.float32)
WORDS = np.array([["a cat"], ["the dog sat"], ["cat cat bird"]], object)


def recurrent(lib):
    layers = [lib.Input((5, 4), name="x"), lib.layers.LSTM(3), lib.layers.Dense(2, "softmax", name="y")]
    return lib.Sequential(layers)


def branching(lib):
    x, text = lib.Input((5, 4), name="x"), lib.Input((1,), dtype="string", name="text")
    words = lib.layers.TextVectorization(output_mode="count")
    words.adapt(["a cat", "the dog"])
    features = lib.layers.Flatten()(lib.layers.BatchNormalization()(lib.layers.Conv1D(2, 3, activation="relu")(x)))
    both = lib.layers.Dropout(0.5)(
        lib.layers.Concatenate()([features, lib.layers.Dense(2)(lib.layers.Flatten()(words(text)))])
    )
    return lib.Model([x, text], [lib.layers.Dense(2, name="second")(both), lib.layers.Dense(1, name="first")(both)])


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.fixture
def no_child(monkeypatch):
    return lambda: monkeypatch.setattr(opening, "_convert", lambda *_: pytest.fail("Keras was started"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = recurrent(keras)
    model.compile("adam", "mse")
    model.save(path := tmp_path_factory.mktemp("keras") / "model.h5")
    return path, model(X)


@pytest.mark.parametrize("lib", [keras, tf_keras])
def test_an_archive_gives_what_keras_gives(lib, tmp_path):
    model = branching(lib)
    model.save(str(tmp_path / "model.keras"))
    loaded = tf.load((tmp_path / "model.keras").rename(tmp_path / "download"))
    second, first = model([tensorflow.constant(X), tensorflow.constant(WORDS)])
    assert list(loaded.signatures) == ["serving_default"]
    assert len(loaded.trainable_variables) == len(model.trainable_weights)
    outputs = pickle.loads(pickle.dumps(loaded)).signatures["serving_default"](x=X, text=WORDS)
    close(outputs["first"], first), close(outputs["second"], second), close(loaded([X, WORDS])[0], second)


def test_keras_2_with_and_without_tf_keras(tmp_path):
    x = tf_keras.Input((5, 4))
    states = tf_keras.layers.GRU(3, recurrent_activation="hard_sigmoid", reset_after=False)(x)
    with_ops = tf_keras.Model(x, tensorflow.exp(states[:, :2]))
    with_ops.save(tmp_path / "ops.h5")
    with h5py.File(tmp_path / "ops.h5", "r+") as file:  # as Keras 2.1 wrote it
        file.attrs["model_config"] = file.attrs["model_config"].replace(', "reset_after": false', "")
        assert "reset_after" not in file.attrs["model_config"]
    close(tf.load(tmp_path / "ops.h5")(X), with_ops(X))

    plain = tf_keras.Sequential([tf_keras.layers.Dense(2, "tanh", input_shape=(5, 4))])
    plain.save(tmp_path / "plain.h5")
    plain.layers[0].activation = tf_keras.activations.hard_sigmoid
    plain.save(tmp_path / "changed.h5")
    plain.layers[0].activation = tf_keras.activations.tanh
    np.save(tmp_path / "x.npy", X)
    environment = Environment(tmp_path / "environment", without=["tf_keras"])
    run = "-m", "tensorlet", "run", "--input", tmp_path / "x.npy"
    environment.run(*run, tmp_path / "plain.h5", "--output", tmp_path / "y.npz")
    close(*np.load(tmp_path / "y.npz").values(), plain(X))
    said = environment.run(*run, tmp_path / "changed.h5", status=2)
    assert 'pip install --no-deps "tf-keras==2.22.*"' in said and "hard_sigmoid" in said
    (environment.folder / "borrowed/keras").unlink()
    assert "tensorlet[keras]" in environment.run(*run, tmp_path / "plain.h5", status=2)


def test_the_cache_goes_by_content(saved, tmp_path, no_child, monkeypatch):
    path, expected = saved
    close(tf.load(path)(X), expected)
    no_child()
    (tmp_path / "folder").mkdir()
    shutil.copy(path, copy := tmp_path / "folder/copy.keras")
    with tarfile.open(tmp_path / "model.tgz", "w:gz") as archive:
        archive.add(copy, "inner/model.h5")
    for place in copy, copy.parent, tmp_path / "model.tgz", f"tar://inner/model.h5::{tmp_path}/model.tgz":
        close(tf.load(place).signatures["serving_default"](x=X)["y"], expected)
    with h5py.File(copy, "r+") as file:
        file.attrs["note"] = 1
    tf.io.gfile.copy(str(path), "ram://keras/model.h5", overwrite=True)
    for place, safe_mode in (copy, True), (path, False), ("ram://keras/model.h5", True):
        with pytest.raises(pytest.fail.Exception):
            tf.load(place, safe_mode=safe_mode)


def test_the_commands(saved, tmp_path, capsys):
    def report(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    path, expected = saved
    np.save(x := tmp_path / "x.npy", X)
    compiles = tf.config.get_compiler_enabled()
    try:
        shown = report("show", path)
        assert (shown["kind"], shown["path"], shown["bytes"]) == ("keras", str(path), path.stat().st_size)
        assert shown["signatures"]["serving_default"]["inputs"]["x"]["shape"] == [None, 5, 4]
        assert report("check", path)["ok"]
        tensors = report("freeze", path, "--output", tmp_path / "frozen.pb")
        with pytest.raises(SystemExit, match="2"):
            main(["freeze", str(path), "--output", str(path)])
    finally:
        tf.config.set_compiler_enabled(compiles)
    close(tf.load(tmp_path / "frozen.pb").run(tensors["outputs"]["y"]["tensor"], {"x": X}), expected)
    report("predict", path, x, "--output", tmp_path / "out")
    (shard,) = (tmp_path / "out").glob("*.jsonl")
    close([json.loads(line)["y"] for line in shard.read_text().splitlines()], expected)


@pytest.mark.parametrize(("lib", "suffix"), [(keras, "keras"), (tf_keras, "h5")])
def test_verify_has_keras_on_tensorflow_read_the_file(lib, suffix, tmp_path, capsys, monkeypatch):
    """The second time, Tensorlet's reading of the file gives another model's weights."""
    recurrent(lib).save(path := tmp_path / f"model.{suffix}")
    if is_misread := lib is tf_keras:
        recurrent(lib).save(tmp_path / "other.h5")
        convert = opening._convert

        def misread(name, work, *more):
            shutil.copy(tmp_path / "other.h5", f"{work}/given")
            return convert(name, work, *more)

        monkeypatch.setattr(opening, "_convert", misread)
    with pytest.raises(SystemExit, match=str(int(is_misread))):
        main(["verify", str(path), "--json"])
    assert json.loads(capsys.readouterr().out)["cause"] == ("conversion" if is_misread else None)


def test_code_runs_only_on_request(tmp_path, monkeypatch):
    (tmp_path / "own_layers.py").write_text(
        "import keras, pathlib\n"
        "pathlib.Path(__file__).with_name('imported').touch()\n"
        "class Twice(keras.layers.Layer):\n"
        "    def call(self, x): return 2 * x\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    twice = __import__("own_layers").Twice
    del sys.modules["own_layers"]
    (tmp_path / "imported").unlink()
    keras.Sequential([keras.Input((5, 4)), twice()]).save(tmp_path / "module.keras")
    keras.Sequential([keras.Input((5, 4)), twice(), keras.layers.Lambda(lambda x: x + 1)]).save(tmp_path / "both.keras")
    keras.Sequential([keras.Input((5, 4)), twice()]).save(tmp_path / "custom.h5")
    with pytest.raises(tf.errors.PermissionDeniedError, match=r"import the module 'own_layers'.*safe_mode=False"):
        tf.load(tmp_path / "module.keras")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"uses 'Twice'.*needs its model's code"):
        tf.load(tmp_path / "custom.h5")
    assert not (tmp_path / "imported").exists()
    close(tf.load(tmp_path / "both.keras", safe_mode=False)(X), 2 * X + 1)


def layer(kind, **config):
    return {"class_name": kind, "config": config}


def function(module, name, **more):
    return layer("Dense", activation={"class_name": "function", "module": module, "config": name, **more})


def write(path, described):
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps(layer("Sequential", layers=[described]))
    return path


@pytest.mark.parametrize(
    ("described", "words"),
    [
        (layer("Lambda", function="4w==", function_type="lambda"), "bytecode"),
        (layer("Lambda", function=["4w==", None, None]), "bytecode"),
        (layer("Lambda", output_shape=layer("__lambda__", code="4w==")), "bytecode"),
        (layer("RNN", cell=layer("DropoutWrapper", dropout_fn_type="lambda")), "bytecode"),
        (layer("Dense") | {"module": "keras_other"}, "import the module"),
        (layer("func_load") | {"module": "keras.src.utils.generic_utils"}, "func_load"),
        (function("builtins", "eval"), "eval"),
        (function("keras.utils", "get_file"), "get_file"),
        (function("builtins", "relu", registered_name="exec"), "exec"),
        (layer("TFOpLambda", function="io.read_file"), "tf.io.read_file"),
        (layer("TFOpLambda", function="compat.v1.load_op_library"), "load_op_library"),
        (layer("InstanceMethod", method_name="__reduce__"), "private"),
        (layer("StringLookup", vocabulary="words.txt"), "words.txt"),
        (layer("TFSMLayer", filepath="other"), "another model"),
    ],
)
def test_what_the_screen_refuses(described, words, tmp_path):
    with pytest.raises(tf.errors.PermissionDeniedError, match=words):
        screening.screen(contents.read("model", write(tmp_path / "model", described)), {"relu"})


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_weights_from_other_files_are_refused(way, tmp_path):
    with h5py.File(write(tmp_path / "model", layer("Dense")), "r+") as file:
        if way == "link":
            file["deep/kernel"] = h5py.ExternalLink("other", "/")
        elif way == "storage":
            file.create_dataset("deep/kernel", (4,), "u1", external=[("other", 0, 4)])
        else:
            layout = h5py.VirtualLayout((4,), "u1")
            layout[:] = h5py.VirtualSource("other", "kernel", (4,))
            file.create_virtual_dataset("deep/kernel", layout)
    with pytest.raises(tf.errors.PermissionDeniedError, match="another file, 'other'"):
        screening.screen(contents.read("model", tmp_path / "model"))


def test_what_passes_the_screen_is_confined(tmp_path):
    (tmp_path / "private").write_text("text")
    (tmp_path / "work").mkdir()
    program = """if True:
        import os, tensorlet as tf
        from tensorlet.saving.keras_files.screening import Confinement
        confinement = Confinement("work")
        tf.io.write_file("work/own", "allowed")
        for step in [
            lambda: tf.raw_ops.ReadFile(filename="private"),
            lambda: tf.raw_ops.WriteFile(filename="work/../new", contents=""),
            lambda: os.rename("work/own", "private"),
            lambda: os.system("true"),
        ]:
            try:
                step()
            except Exception:
                print(bool(confinement.breach))
            confinement.breach = None
    """
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split() == ["True"] * 4


def test_weights_alone_and_damage(saved, tmp_path):
    model = recurrent(keras)
    model.save_weights(tmp_path / "new.weights.h5")
    recurrent(tf_keras).save_weights(str(tmp_path / "old.h5"))
    for name in "new.weights.h5", "old.h5":
        with pytest.raises(tf.errors.InvalidArgumentError, match="weights alone, so it needs its model's code"):
            contents.read(name, tmp_path / name)
    with h5py.File(tmp_path / "bomb", "w") as file:
        file.attrs["model_config"] = json.dumps(layer("Sequential"))
        file.create_dataset("kernel", (1 << 20, 1 << 20), "f4", chunks=True)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="unpacks to more"):
        contents.read("bomb", tmp_path / "bomb")

    model.save(tmp_path / "whole.keras")
    (tmp_path / "cut.keras").write_bytes((tmp_path / "whole.keras").read_bytes()[:-100])
    (tmp_path / "cut.h5").write_bytes(saved[0].read_bytes()[:-100])
    (tmp_path / "empty.h5").touch()
    with zipfile.ZipFile(tmp_path / "bare.keras", "w") as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.0.0"}')
    for name in "cut.keras", "cut.h5", "empty.h5", "bare.keras":
        with pytest.raises(tf.errors.DataLossError, match=f"{name} is truncated or corrupt"):
            tf.load(tmp_path / name)


def test_a_timeout_ends_the_conversion(saved):
    with pytest.raises(tf.errors.DeadlineExceededError), tf.timeout(0.05):
        tf.load(saved[0], safe_mode=False)
