"""Loaded objects, and the SavedModels written here, against TensorFlow's."""

import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow

import tensorlet as tf
from tests.absences import needs_posix
from tests.filesystem.servers import s3, s3_server  # noqa: F401
from tests.saving.models import WORDS, X, behaviour, layer, plain

both = pytest.mark.parametrize("lib", [tensorflow, tf], ids=["tensorflow", "tensorlet"])


def test_loaded_objects_behave_as_tensorflows(theirs, expected):
    assert behaviour(tf, tf.saved_model.load(theirs)) == expected


@both
def test_a_new_module_is_saved(lib, ours, expected):
    assert behaviour(lib, lib.saved_model.load(ours)) == expected
    assert os.listdir(os.path.join(ours, "assets")) == ["words.txt"]


@both
@pytest.mark.parametrize("source", ["ours", "theirs"])
def test_a_loaded_model_is_saved_again(lib, source, expected, request, tmp_path):
    first = shutil.copytree(request.getfixturevalue(source), tmp_path / "first")
    tf.saved_model.save(tf.saved_model.load(first), tmp_path / "second")
    shutil.rmtree(first)
    assert behaviour(lib, lib.saved_model.load(str(tmp_path / "second"))) == expected


def test_tensorflow_saves_our_model_again(ours, expected, tmp_path):
    model = tensorflow.saved_model.load(ours)
    tensorflow.saved_model.save(model, str(tmp_path), model.signatures)
    found = tensorflow.saved_model.load(str(tmp_path)).signatures["serving_default"](x=tensorflow.constant(X))
    assert plain(tensorflow, found["y"]) == expected["calls"][0]


def in_session(lib, folder, then=lambda session, meta_graph: None):
    with lib.Graph().as_default(), lib.compat.v1.Session() as session:
        meta_graph = lib.compat.v1.saved_model.loader.load(session, ["serve"], str(folder))
        found = []
        for key, given in ("serving_default", {"x": X}), ("look_up", {"the-text": WORDS, "add": 1}):
            signature = meta_graph.signature_def[key]
            feeds = {signature.inputs[name].name: value for name, value in given.items()}
            found.append(session.run({name: info.name for name, info in signature.outputs.items()}, feeds))
        then(session, meta_graph)
    return plain(lib, found)


@both
def test_a_session_runs_what_is_saved(lib, ours, theirs, tmp_path):
    def save_variables(session, meta_graph):
        saver = meta_graph.saver_def
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(tmp_path / "ckpt")})

    tf.saved_model.save(tf.saved_model.load(theirs), tmp_path / "again")
    want = in_session(tensorflow, theirs)
    assert in_session(lib, ours, save_variables) == in_session(lib, tmp_path / "again") == want
    model = tf.saved_model.load(ours)
    tf.train.Checkpoint(model).read(tmp_path / "ckpt").assert_consumed()
    assert int(model.calls) == 1


def test_the_object_tree_is_restored_on_demand(theirs):
    code = (
        "import sys, numpy, tensorlet as tf; model = tf.load(sys.argv[1]);"
        "model.signatures['serving_default'](x=numpy.ones((1, 2), 'float32')); assert not model._self_loader._made;"
        "assert not {'tensorlet.objects.concrete', 'tensorlet.saving.writing.object_writing'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, theirs], check=True)


def test_assignments_show_in_compiled_calls(theirs):
    model = tf.saved_model.load(theirs)
    calls = [model, lambda x: model.signatures["serving_default"](x=x)["y"], tf.function(lambda x: model(x) + 0)]
    for bias in (None, 5.0, -1.0):
        first = model.tree.layers[0]
        if bias is not None:
            first.b.assign([bias, bias])
        for call in calls * 3:
            np.testing.assert_array_equal(call(X), X @ first.w.numpy() + first.b.numpy() + 1)


def test_a_tape_watches_variables_that_were_not_yet_asked_for(theirs):
    model = tf.saved_model.load(theirs)
    with tf.GradientTape() as tape:
        y = model.signatures["serving_default"](x=X)["y"]
    assert plain(tf, tape.gradient(y, model.tree.layers[0].b)) == [3, 3]


def test_a_signature_lists_its_variables(theirs):
    models = [lib.saved_model.load(theirs) for lib in (tf, tensorflow)]
    signatures = [model.signatures["serving_default"] for model in models]
    names = [[[v.name for v in group] for group in (s.variables, s.trainable_variables)] for s in signatures]
    assert names[0] == names[1] == [["w:0", "b:0", "calls:0"], ["w:0", "b:0"]]


def test_loaded_objects_explain_what_they_lack(theirs):
    model = tf.saved_model.load(theirs)
    with pytest.raises(ValueError, match="Could not find matching concrete function"):
        model(X, scale=4.0)
    with pytest.raises(AttributeError, match=r"no attribute 'trees'.*'tree'"):
        model.trees  # noqa: B018
    assert {"tree", "signatures", "variables"} <= set(dir(model)) and not callable(model.tree)
    del model.bare
    assert not hasattr(model, "bare")


@both
def test_a_loaded_model_becomes_part_of_a_new_one(lib, theirs, tmp_path):
    outer = tf.Module()
    outer.base, outer.head = tf.saved_model.load(theirs), layer(tf, 3)
    outer.base.tree.layers[0].b.assign([2.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([None], tf.string)])
    def run(x, text):
        found = outer.base.signatures["look_up"](the_text=text, add=np.int64(0))
        return (outer.base(x) + outer.base.custom(x)) @ outer.head.w, found["output_0"], found["output_3"]

    outer.run = run
    tf.saved_model.save(outer, tmp_path)
    outcomes = []
    for library, model in (tf, outer), (lib, lib.saved_model.load(str(tmp_path))):
        with library.GradientTape() as tape:
            found = model.run(library.constant(X), library.constant(WORDS))
        outcomes.append(plain(library, [found, tape.gradient(found[0], model.base.tree.layers[0].w)]))
    assert outcomes[0] == outcomes[1]
    assert list(model.signatures) == ["serving_default"]


def test_slots_of_older_optimizers(tmp_path):
    from tensorflow.python.keras.optimizer_v2.adam import Adam

    root = layer(tensorflow, 1)
    root.optimizer = Adam()
    root.optimizer.apply_gradients([(tensorflow.ones([2]), root.b)])
    want = plain(tensorflow, root.optimizer.get_slot(root.b, "m"))
    tensorflow.saved_model.save(root, str(tmp_path))
    tf.saved_model.save(tf.saved_model.load(tmp_path), tmp_path)
    for lib in (tf, tensorflow):
        model = lib.saved_model.load(str(tmp_path))
        slot = model.optimizer.get_slot(model.b, "m")
        assert plain(lib, slot) == want
        slot.assign([0, 0])
        lib.train.Checkpoint(model).restore(str(tmp_path))
        assert plain(lib, slot) == want


@pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])
def test_version_1_models_are_pruned_changed_and_saved(resource, tmp_path):
    v1 = tensorflow.compat.v1
    with tensorflow.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder("float32", [None], "x"), v1.Variable(2.0, name="w", use_resource=resource)
        y = v1.add(v1.multiply(x, w, "product"), 1.0, "y")
        session.run(w.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "old"), {"x": x}, {"y": y})
    model = tf.saved_model.load(tmp_path / "old")
    pruned = model.prune("x:0", {"product": model.graph.get_tensor_by_name("product:0")})
    model.variables[0].assign(3.0)
    assert plain(tf, [pruned(tf.constant([2.0])), model.prune(["product:0"], "y:0")([5.0])]) == [{"product": [6]}, [6]]
    assert plain(tf, pickle.loads(pickle.dumps(pruned))([1.0])) == {"product": [3]}
    tf.saved_model.save(model, tmp_path / "old")
    for lib in (tf, tensorflow):
        signature = lib.saved_model.load(str(tmp_path / "old")).signatures["serving_default"]
        assert plain(lib, signature(x=lib.constant([2.0]))) == {"y": [7]}
    if resource:
        tf.saved_model.save(model, tmp_path / "new", {"product": pruned})
        converted = tensorflow.saved_model.load(str(tmp_path / "new"))
        assert plain(tensorflow, converted.signatures["product"](x=tensorflow.constant([2.0]))) == {"product": [6]}
    else:
        with pytest.raises(tf.errors.UnimplementedError, match="variable 'w' of a version 1 model"):
            tf.saved_model.save(model, tmp_path / "new", {"product": pruned})


def test_a_sessions_graph_gets_a_saver(tmp_path):
    from tensorlet.saving.writing.graph_writing import save_graph

    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        y = tf.identity(v1.get_variable("w", initializer=[1.0, 2.0]) * 2, "y")
        session.run(v1.global_variables_initializer())
        meta_graph = v1.MetaGraphDef(graph_def=graph.as_graph_def(), meta_info_def={"tags": ["serve"]})
        save_graph(tmp_path, meta_graph, session._runner.environment)
    with tensorflow.Graph().as_default(), tensorflow.compat.v1.Session() as session:
        tensorflow.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        assert session.run(y.name).tolist() == [2, 4]


def test_what_cannot_be_saved_is_named(tmp_path):
    root, stray = tf.Module(), tf.Variable([1.0], name="stray")
    root.f = tf.function(lambda x: x * stray, input_signature=[tf.TensorSpec([])])
    with pytest.raises(AssertionError, match=r"'untracked' resource.*stray:0"):
        tf.saved_model.save(root, tmp_path / "model")
    root.stray = stray
    with pytest.raises(ValueError, match="input signature"):
        tf.saved_model.save(root, tmp_path / "model", tf.function(lambda x: x))
    with pytest.raises(ValueError, match="dict from strings to tensors"):
        tf.saved_model.save(root, tmp_path / "model", tf.function(lambda: {"a": [stray]}).get_concrete_function())
    with pytest.raises(ValueError, match="Trackable"):
        tf.saved_model.save(root.f, tmp_path / "model")
    root.asset = tf.saved_model.Asset(tmp_path / "absent.txt")
    with pytest.raises(tf.errors.NotFoundError, match=r"absent\.txt"):
        tf.saved_model.save(root, tmp_path / "model", options=tf.saved_model.SaveOptions(save_debug_info=True))
    assert os.listdir(tmp_path) == []


@needs_posix
def test_an_asset_outside_its_model_is_not_copied(theirs, tmp_path):
    (tmp_path / "private.txt").write_text("a\n")
    model = tf.saved_model.load(folder := shutil.copytree(theirs, tmp_path / "model"))
    (folder / "assets/words.txt").unlink()
    (folder / "assets/words.txt").symlink_to(tmp_path / "private.txt")
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.save(model, tmp_path / "copy")


def test_saving_over_the_loaded_folder(tmp_path):
    root = tensorflow.Module()
    root.mapped, root.changed = tensorflow.Variable(np.arange(1 << 18)), tensorflow.Variable(1)
    tensorflow.saved_model.save(root, str(tmp_path))
    model = tf.saved_model.load(tmp_path)
    model.changed.assign(2)
    model.added = tf.Variable(np.ones(1000))
    tf.saved_model.save(model, tmp_path)
    assert not (tmp_path / "fingerprint.pb").exists()
    for found in model, tf.saved_model.load(tmp_path), tensorflow.saved_model.load(str(tmp_path)):
        np.testing.assert_array_equal(found.mapped.numpy(), np.arange(1 << 18))
        assert (int(found.changed), found.added.shape[0]) == (2, 1000)


_FAILING_SAVE = """
import resource, signal, sys, numpy, tensorlet as tf
folder, kind, fate = sys.argv[1:]
model = tf.saved_model.load(folder)
model.calls.assign(5)
model.large = tf.Variable(numpy.ones(1 << 18))
save = tf.saved_model.save if kind == "model" else lambda model, _: checkpoint.write(folder + "/variables/variables")
checkpoint = tf.train.Checkpoint(model)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fate == "killed" else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
save(model, folder)
"""


@needs_posix
@pytest.mark.parametrize("kind, fate", [("model", "killed"), ("model", "full"), ("checkpoint", "killed")])
def test_a_failed_save_leaves_the_previous_one(kind, fate, ours, tmp_path):
    """At the size limit, the system ends the process in the middle of a write, or else refuses the write."""
    folder = shutil.copytree(ours, tmp_path / "model")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    child = subprocess.run([sys.executable, "-c", _FAILING_SAVE, folder, kind, fate], capture_output=True, text=True)
    assert child.returncode == (-signal.SIGXFSZ if fate == "killed" else 1), child.stderr
    assert fate == "killed" or (os.strerror(errno.EFBIG) in child.stderr and os.listdir(tmp_path) == ["model"])
    assert {path: path.read_bytes() for path in before} == before
    assert int(tensorflow.saved_model.load(str(folder)).calls) == int(tf.saved_model.load(folder).calls) == 0


def test_saving_to_a_store(s3, ours, expected, tmp_path):  # noqa: F811
    tf.saved_model.save(tf.saved_model.load(ours), s3)
    tf.saved_model.save(tf.saved_model.load(s3), s3)
    model = tf.saved_model.load(s3)
    tf.saved_model.save(model, tmp_path)
    assert behaviour(tf, model) == behaviour(tensorflow, tensorflow.saved_model.load(str(tmp_path))) == expected
