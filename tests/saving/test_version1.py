"""SavedModels in TensorFlow 1's style."""

import pytest
import tensorflow

import tensorlet as tf

v1 = tensorflow.compat.v1


def save(root, as_text=False, resources=False):
    (root / "words.txt").write_text("a\nb\n")
    with v1.Graph().as_default(), v1.Session() as session:
        with v1.device("/cpu:0"):
            x, text = v1.placeholder("float32", [None, 4], "x"), v1.placeholder("string", [None], "text")
            sparse = v1.sparse_placeholder("float32")
        partitioner, start = v1.fixed_size_partitioner(2), v1.zeros_initializer()
        w = v1.get_variable("w", [4, 1], initializer=start, partitioner=partitioner, use_resource=resources)
        local = v1.Variable(5.0, collections=["local_variables"], trainable=False, use_resource=resources, name="local")
        table = v1.lookup.StaticHashTable(
            v1.lookup.TextFileInitializer(str(root / "words.txt"), "string", -2, "int64", -1), -1
        )
        outputs = {"y": v1.matmul(x, w) + local, "ids": table.lookup(text)}
        signatures = {
            "serving_default": v1.saved_model.predict_signature_def({"x": x, "text": text}, outputs),
            "sparse": v1.saved_model.predict_signature_def({"s": sparse}, {"s": sparse.with_values(-sparse.values)}),
        }
        session.run(v1.global_variables_initializer())
        session.run([part.assign([[2.0 * n], [2.0 * n + 1]]) for n, part in enumerate(w)])
        builder = v1.saved_model.Builder(str(root / "saved"))
        main_op = v1.group(v1.tables_initializer(), v1.local_variables_initializer())
        shared = {"assets_collection": v1.get_collection("asset_filepaths"), "main_op": main_op}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, strip_default_attrs=True, **shared)
        builder.add_meta_graph(["serve", "gpu"], {"other": signatures["sparse"]})
        builder.save(as_text)
    (root / "words.txt").unlink()
    return (root / "saved").rename(root / "moved")


@pytest.fixture(scope="module", params=[{}, {"as_text": True, "resources": True}], ids=["binary", "text"])
def folder(request, tmp_path_factory):
    return save(tmp_path_factory.mktemp("v1"), **request.param)


def test_sliced_variables_assets_and_the_main_op(folder):
    model = tf.saved_model.load(folder, "serve")
    outputs = model.signatures["serving_default"](x=[[1, 1, 1, 2]], text=["b", "z"])
    assert (outputs["y"].numpy().tolist(), outputs["ids"].numpy().tolist()) == ([[14]], [1, -1])
    variables = {variable.name: variable.numpy().tolist() for variable in model.variables}
    assert variables == {"w/part_0:0": [[0], [1]], "w/part_1:0": [[2], [3]], "local:0": 5}
    assert len(model.trainable_variables) == 2


def test_leaving_an_input_out_gives_the_outputs_that_do_not_need_it(folder):
    signature = tf.saved_model.load(folder, ["serve"]).signatures["serving_default"]
    outputs = signature(text=["a"])
    assert list(outputs) == ["ids"]
    with pytest.raises(KeyError, match="missing the input 'x'"):
        outputs["y"]
    with pytest.raises(TypeError, match="missing the input 'text', 'x'"):
        signature()


def test_sparse_tensors(folder):
    signature = tf.saved_model.load(folder, ["gpu", "serve"]).signatures["other"]
    whole = signature(s=tf.SparseTensor([[1]], [2.0], [3]))["s"]
    parts = signature(s_indices=[[1]], s_values=[2.0], s_dense_shape=[3])["s"]
    assert float(whole.values) == float(parts.values) == -2


def test_tags_must_pick_one_meta_graph(folder):
    with pytest.raises(ValueError, match=r"\[\['serve'\], \['gpu', 'serve'\]\]"):
        tf.saved_model.load(folder)
    with pytest.raises(RuntimeError, match=r"tag sets are \[\['serve'\]"):
        tf.saved_model.load(folder, ["gpu"])


def test_a_version_1_model_saved_again_by_version_2(folder, tmp_path):
    if (folder / "saved_model.pb").exists():
        folder = save(tmp_path, resources=True)
    loaded = tensorflow.saved_model.load(str(folder), ["serve"])
    tensorflow.saved_model.save(
        loaded, str(tmp_path / "again"), {"serving_default": loaded.signatures["serving_default"]}
    )
    outputs = tf.load(tmp_path / "again").signatures["serving_default"](x=[[1, 1, 1, 2]], text=["b"])
    assert (outputs["y"].numpy().tolist(), outputs["ids"].numpy().tolist()) == ([[14]], [1])
