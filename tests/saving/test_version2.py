"""SavedModels that TensorFlow 2 writes, loaded here and there."""

import shutil
import threading

import numpy as np
import pytest
import tensorflow

import tensorlet as tf
from tensorlet.formats import messages
from tests.version1 import old_graph

Spec = tensorflow.TensorSpec


class Model(tensorflow.Module):
    def __init__(self, vocabulary):
        lookup = tensorflow.lookup
        self.w = tensorflow.Variable([[1.0, 2.0], [3.0, 4.0]], name="w")
        self.calls = tensorflow.Variable(10, trainable=False, name="calls")
        self.offset = tensorflow.constant(np.arange(200, dtype=np.float32))
        self.words = lookup.StaticHashTable(lookup.TextFileInitializer(vocabulary, "string", -2, "int64", -1), -1)
        self.tables = [lookup.experimental.MutableHashTable("string", "int64", -1) for _ in range(2)]
        self.tables.append(lookup.experimental.DenseHashTable("string", "int64", -1, "", "$"))
        for index, table in enumerate(self.tables):
            table.insert(["b"], tensorflow.constant([5 + index], "int64"))

    @tensorflow.function(input_signature=[Spec([None, 2], name="x")])
    def dense(self, x):
        return {"y": x @ self.w + self.offset[1], "calls": self.calls.assign_add(1)}

    @tensorflow.function(input_signature=[Spec([None], "string", "text"), Spec([], "int64", "Add-On")])
    def look_up(self, text, add):
        return [table.lookup(text) + add for table in (self.words, *self.tables)]

    @tensorflow.function(
        input_signature=[tensorflow.SparseTensorSpec([None, 3]), tensorflow.RaggedTensorSpec([None, None])]
    )
    def composite(self, s, r):
        return {"s": s.with_values(-s.values), "r": r.with_flat_values(-r.flat_values), "n": s.dense_shape}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("v2")
    (root / "words.txt").write_text("a\nb\n")
    model = Model(str(root / "words.txt"))
    signatures = {"serving_default": model.dense, "look_up": model.look_up, "composite": model.composite}
    tensorflow.saved_model.save(model, str(root / "saved"), signatures)
    (root / "words.txt").unlink()
    return (root / "saved").rename(root / "moved [1] é")


@pytest.fixture(scope="module")
def theirs(folder):
    return tensorflow.saved_model.load(str(shutil.copytree(folder, folder.with_name("plain"))))


@pytest.fixture
def model(folder):
    return tf.saved_model.load(folder)


def values(outputs):
    return {key: tensor.numpy().tolist() for key, tensor in outputs.items()}


def test_signatures_describe_themselves_as_in_tensorflow(model, theirs):
    assert set(model.signatures) == set(theirs.signatures)
    for name in ("serving_default", "look_up"):
        got, want = model.signatures[name], theirs.signatures[name]
        assert got.structured_input_signature[1].keys() == want.structured_input_signature[1].keys()
        for attribute in ("structured_outputs", "output_shapes", "output_dtypes"):
            assert repr(sorted(getattr(got, attribute).items())) == repr(sorted(getattr(want, attribute).items()))
        assert [(t.name, t.shape) for t in got.inputs] == [(t.name, t.shape) for t in want.inputs[: len(got.inputs)]]


def test_any_form_of_input_and_state_between_calls(model):
    x = np.float32([[1, 0], [0, 2]])
    forms = [x, x, x.tolist(), x.astype(">f8"), np.asfortranarray(x), tf.constant(x), tensorflow.constant(x)]
    for count, form in enumerate(forms, 11):
        assert values(model.signatures["serving_default"](x=form)) == {"y": [[2, 3], [7, 9]], "calls": count}
    assert model.signatures["serving_default"](x)["y"].shape == [2, 2]


def test_threads_share_one_model(model):
    def work():
        for _ in range(20):
            model.signatures["serving_default"](x=[[1, 1]])

    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert {v.name: v for v in model.variables}["calls:0"].numpy() == 90


def test_assets_and_restored_tables(folder, theirs, monkeypatch):
    monkeypatch.chdir(folder)
    signature = tf.saved_model.load(".").signatures["look_up"]
    inputs = {"text": ["b", "c"], "Add-On": np.int64(100)}
    want = theirs.signatures["look_up"](**{key: tensorflow.constant(value) for key, value in inputs.items()})
    assert values(signature(**inputs)) == values(want) == values(signature(text=["b", "c"], Add_On=100))


def test_sparse_and_ragged_tensors(model):
    sparse, ragged = (
        tf.SparseTensor([[0, 2]], [1.0], [2, 3]),
        tf.RaggedTensor.from_row_lengths([1.0, 2.0, 3.0], [2, 0, 1]),
    )
    flat = {"s": [[0, 2]], "s_1": [1.0], "s_2": [2, 3], "r": [1.0, 2.0, 3.0], "r_1": [0, 2, 2, 3]}
    for outputs in (model.signatures["composite"](s=sparse, r=ragged), model.signatures["composite"](**flat)):
        assert outputs["r"].to_list() == [[-1, -2], [], [-3]]
        assert (outputs["s"].values.numpy().tolist(), outputs["s"].shape) == ([-1], [2, 3])
        assert outputs["n"].numpy().tolist() == [2, 3]


def test_an_assignment_shows_in_the_next_call(model):
    assert model.signatures["serving_default"](x=[[1, 0]])["y"].numpy().tolist() == [[2, 3]]
    (w,) = model.trainable_variables
    w.assign(w.numpy() * 10)
    assert model.signatures["serving_default"](x=[[1, 0]])["y"].numpy().tolist() == [[11, 21]]


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ({}, TypeError, r"missing the input 'x'. Its inputs are: x: float32 \(None, 2\)"),
        ({"X": [[1, 2]]}, TypeError, "no input 'X'. Its inputs are: x"),
        ({"x": np.ones(2, np.float32)}, tf.errors.InvalidArgumentError, r"shape \(None, 2\).*has shape \(2,\)"),
        ({"x": [["a", "b"]]}, tf.errors.InvalidArgumentError, "must be float32.*strings"),
    ],
)
def test_bad_inputs_say_what_is_expected(model, inputs, error, words):
    model.signatures["serving_default"](x=np.ones((1, 2), np.float32))
    with pytest.raises(error, match=words):
        model.signatures["serving_default"](**inputs)


def test_wrong_tags_and_signatures_say_what_is_on_offer(folder, model):
    with pytest.raises(ValueError, match=r"\[\['serve'\]\]"):
        tf.saved_model.load(folder, ["train"])
    with pytest.raises(KeyError, match="'look_up'"):
        model.signatures["predict"]


def test_an_unknown_op_in_a_table_spares_other_signatures(folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "copy") / "saved_model.pb"
    saved = messages.SavedModel.FromString(path.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            node.op = node.op.replace("InitializeTableFromTextFileV2", "Mystery")
    path.write_bytes(saved.SerializeToString())
    model = tf.saved_model.load(path.parent)
    assert values(model.signatures["serving_default"](x=[[0, 0]]))["y"] == [[1, 1]]
    with pytest.raises(tf.errors.UnimplementedError, match="Mystery"):
        model.signatures["look_up"](text=["a"], Add_On=0)


@pytest.mark.parametrize(
    "name", ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
)
def test_a_damaged_file_is_named(folder, tmp_path, name):
    path = shutil.copytree(folder, tmp_path / "copy") / name
    data = path.read_bytes()
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    for content, words in [(data[: len(data) // 2], "truncated"), (b"", "truncated"), (pointer, "git lfs pull")]:
        path.write_bytes(content)
        with pytest.raises(tf.errors.DataLossError, match=f"{path.name}.*{words}"):
            tf.saved_model.load(tmp_path / "copy")
    path.unlink()
    with pytest.raises(tf.errors.NotFoundError, match=path.name):
        tf.saved_model.load(tmp_path / "copy")


def test_weights_saved_later_by_another_object_are_matched_by_name(tmp_path):
    first = tensorflow.train.Checkpoint(b=tensorflow.Variable(1.0), c=tensorflow.Variable(2.0))
    tensorflow.saved_model.save(
        first, str(tmp_path), tensorflow.function(lambda: first.b - first.c).get_concrete_function()
    )
    later = tensorflow.train.Checkpoint(
        a=tensorflow.Variable(0.0), b=tensorflow.Variable(7.0), c=tensorflow.Variable(3.0)
    )
    later.write(str(tmp_path / "variables/variables"))
    assert float(tf.saved_model.load(tmp_path).signatures["serving_default"]()["output_0"]) == 4


def test_a_model_reads_only_its_own_folder(tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("mine")
    fixed = tensorflow.function(lambda: tensorflow.io.read_file(str(private))).get_concrete_function()
    fed = tensorflow.function(lambda path: tensorflow.io.read_file(path), input_signature=[Spec([], "string")])
    tensorflow.saved_model.save(tensorflow.Module(), str(tmp_path / "model"), {"fixed": fixed, "fed": fed})
    model = tf.saved_model.load(tmp_path / "model")
    with pytest.raises(tf.errors.PermissionDeniedError, match=r"private\.txt"):
        model.signatures["fed"](path=str(private))
    with pytest.raises(tf.errors.PermissionDeniedError, match=r"private\.txt"):
        model.signatures["fixed"]()


def test_a_version_1_loop_inside_a_function(tmp_path):
    """As when a model wraps an old TensorFlow Hub module. Its function does not say which nodes must run."""

    @old_graph
    def old(x):
        calls = tensorflow.compat.v1.Variable(0.0, use_resource=True)

        def step(total, row):
            with tensorflow.control_dependencies([calls.assign_add(1)]):
                return total + row

        return tensorflow.scan(step, x, parallel_iterations=1), calls.read_value()

    module = tensorflow.Module()
    wrapped = tensorflow.compat.v1.wrap_function(old, [Spec([None])])
    module.state = wrapped.graph.variables[0]
    sums = wrapped.prune(wrapped.inputs[0], wrapped.outputs[0])
    serve = tensorflow.function(lambda x: {"sums": sums(x)}, input_signature=[Spec([None])])
    tensorflow.saved_model.save(module, str(tmp_path), serve)
    model = tf.saved_model.load(tmp_path)
    assert model.signatures["serving_default"](x=[1, 2, 3])["sums"].numpy().tolist() == [1, 3, 6]
    assert model.variables[0].numpy() == 2
