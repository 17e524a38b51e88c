"""Building, inspecting and importing graphs, as one test for both libraries."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow

import tensorlet


def test_names_and_scopes(tf):
    graph = tf.get_default_graph()
    with tf.name_scope("outer") as scope:
        names = [tf.constant(1, name=name).op.name for name in ("c", "C", "c_1", "c")]
        with graph.name_scope(None):
            names.append(tf.no_op().name)
    with tf.name_scope("outer"):
        names.append(tf.constant(1).op.name)
    with tf.name_scope(scope):
        names.append(tf.constant(1, name="again").op.name)
    assert names == ["outer/c", "outer/C_1", "outer/c_1_1", "outer/c_2", "NoOp", "outer_1/Const", "outer/again"]
    with pytest.raises(ValueError, match="a b"):
        tf.constant(1, name="a b")
    graph.finalize()
    with pytest.raises(RuntimeError, match="finalized"):
        tf.constant(1)


def test_edges_devices_and_colocation(tf):
    graph = tf.get_default_graph()
    with tf.device("/job:a"), tf.device("/cpu:1"):
        x = tf.placeholder(tf.float32, name="x")
    first = tf.no_op()
    with tf.control_dependencies([first]):
        y = tf.add(x, x)
        with tf.control_dependencies(None), graph.colocate_with(x.op):
            z = tf.negative(x)
    assert (y.op.control_inputs, z.op.control_inputs, list(y.op.inputs)) == ([first], [], [x, x])
    assert set(x.consumers()) == {y.op, z.op}
    assert (x.device, y.device, z.device) == ("/job:a/device:CPU:1", "", "/job:a/device:CPU:1")
    assert z.op.colocation_groups() == z.op.get_attr("_class") == [b"loc:@x"]
    assert graph.get_tensor_by_name("x:0") is x


def test_attrs_survive_a_round_trip(tf):
    x = tf.placeholder(tf.float32, [1, 4, 4, 1], "x")
    pool = tf.raw_ops.MaxPool(input=x, ksize=[1, 2, 2, 1], strides=[1] * 4, padding="SAME", name="pool").op
    pool._set_attr("_note", tf.AttrValue(f=0.5))
    graph_def = tf.get_default_graph().as_graph_def(add_shapes=True)
    graph_def.node[1].attr["_flags"].list.b.extend([True, False])
    with tf.Graph().as_default() as graph:
        source, pool = tf.import_graph_def(graph_def, return_elements=["x", "pool"])
    values = [pool.get_attr(key) for key in ("ksize", "padding", "T", "explicit_paddings", "_note", "_flags")]
    assert values == [[1, 2, 2, 1], b"SAME", tf.float32, [], 0.5, [True, False]]
    assert tf.TensorShape(source.get_attr("shape")) == pool.outputs[0].shape == [1, 4, 4, 1]
    assert graph.as_graph_def().node[1].attr["_note"].f == 0.5
    with pytest.raises(ValueError, match="absent"):
        pool.get_attr("absent")


def test_shapes(tf):
    x, free = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.float32)
    assert tf.reshape(free, [tf.shape(x)[0], 2, tf.shape(x)[1]]).shape.as_list() == [None, 2, 6]
    assert tf.raw_ops.MatMul(a=free, b=x).shape.as_list() == [None, 6]
    assert tf.raw_ops.ReadVariableOp(resource=tf.Variable(np.ones((2, 3))).handle, dtype=tf.float64).shape == [2, 3]
    free.set_shape([None, 2])
    free.set_shape([5, None])
    free.set_shape(None)
    assert free.shape == [5, 2]
    for action in (lambda: free.set_shape([4, 2]), lambda: x + free, lambda: tf.matmul(x, free)):
        with pytest.raises(ValueError, match=r"[Ss]hape"):
            action()
    with pytest.raises(TypeError, match="int32"):
        tf.add(x, tf.constant(1))
    assert (tf.constant(1) // 0).shape == []


def test_a_symbolic_tensor_has_no_value(tf):
    x = tf.placeholder(tf.float32, [None, 2])
    for action in (bool, list):
        with pytest.raises(TypeError, match="not allowed"):
            action(x)
    with pytest.raises(NotImplementedError, match="symbolic"):
        np.asarray(x)
    assert (x == x, x == x + 1) == (True, False)
    with tf.Graph().as_default():
        other = tf.constant(1.0)
    with pytest.raises(ValueError, match="same graph"):
        tf.add(x, other)


def test_version_1_forms(tf):
    rows = tf.where([True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]])
    rows, kept = tf.Session().run([rows, tf.nn.dropout(tf.log([np.e, np.e]), 1.0)])
    assert (rows.tolist(), kept.round(3).tolist()) == ([[1, 2], [7, 8]], [1, 1])
    resized = tf.image.resize_bilinear(np.float32([0, 2]).reshape(1, 1, 2, 1), [1, 4])
    assert tf.Session().run(resized).ravel().tolist() == [0, 1, 2, 2]


def test_create_op(tf):
    x = tf.constant([1.0, 2.0])
    attrs = {"N": tf.AttrValue(i=3), "T": tf.AttrValue(type=tf.float32.as_datatype_enum)}
    op = tf.get_default_graph().create_op("AddN", [x, x, x], [tf.float32], name="sum", attrs=attrs)
    assert (op.get_attr("N"), tf.Session().run(op.outputs[0]).tolist()) == (3, [3, 6])


def chain(tf):
    with tf.Graph().as_default() as graph:
        tf.identity(tf.negative(tf.placeholder(tf.float32, [2], "x"), "n"), "y")
    return graph.as_graph_def()


def test_import(tf):
    tf.import_graph_def(chain(tf), name="")
    (y,) = tf.import_graph_def(chain(tf), {"x:0": tf.constant([1.0, 2.0])}, ["y:0"], name="")
    assert (y.name, y.shape, tf.Session().run(y).tolist()) == ("y_1:0", [2], [-1, -2])
    with tf.device("/cpu:0"):
        assert tf.import_graph_def(chain(tf), return_elements=["n"])[0].device == "/device:CPU:0"
    assert [node.name for node in tf.graph_util.extract_sub_graph(chain(tf), ["n"]).node] == ["x", "n"]


@pytest.mark.parametrize(
    ("spoil", "options"),
    [
        (lambda g: g.node[1].input.__setitem__(0, "y"), {}),
        (lambda g: setattr(g.node[1].attr["T"], "type", 3), {}),
        (lambda g: g.node[0].ClearField("attr"), {}),
        (lambda g: setattr(g.node[2], "name", "n"), {}),
        (lambda g: setattr(g.versions, "min_consumer", 1 << 30), {}),
        (lambda g: None, {"return_elements": ["y:1"]}),
        (lambda g: None, {"return_elements": ["z"]}),
    ],
)
def test_a_bad_import_adds_nothing(tf, spoil, options):
    graph_def = chain(tf)
    spoil(graph_def)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        tf.import_graph_def(graph_def, **options)
    assert tf.get_default_graph().get_operations() == []
    assert tf.import_graph_def(chain(tf), None, ["y:0"], "again")[0].shape == [2]


@pytest.mark.parametrize("tf", [tensorlet, tensorflow], ids=lambda library: library.__name__)
def test_wrap_function_and_prune(tf):
    graph_def = chain(tf.compat.v1)
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    pruned = wrapped.prune("x:0", {"out": wrapped.graph.get_tensor_by_name("y:0")})
    assert pruned(tf.constant([1.0, 2.0]))["out"].numpy().tolist() == [-1, -2]
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant([1.0, 2.0]))
        y = pruned(x=x)["out"]
    assert tape.gradient(y, x).numpy().tolist() == [-1, -1]
    assert wrapped.prune("n:0", "y:0")(x).numpy().tolist() == [1, 2]

    def count(step):
        return tf.Variable(5.0).assign_add(step)

    counter = tf.compat.v1.wrap_function(count, [tf.TensorSpec([])])
    assert [counter(tf.constant(1.0)).numpy() for _ in range(2)] == [6, 7]


def test_tensorflow_runs_an_exported_graph():
    tf = tensorlet.compat.v1
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [], "x")
        y = tf.while_loop(lambda x: x < 50, lambda x: [tf.cond(x > 4, lambda: x * x, lambda: x + 2)], [x])
        fetches = [y.name, tf.gradients(y, x)[0].name]
    with tensorflow.Graph().as_default():
        tensorflow.import_graph_def(graph_def_for(tensorflow, graph), name="")
        assert tensorflow.compat.v1.Session().run(fetches, {"x:0": 1}) == [625, 500]


def graph_def_for(library, graph):
    return library.compat.v1.GraphDef.FromString(graph.as_graph_def().SerializeToString())


def test_errors_point_at_the_users_line():
    tf = tensorlet.compat.v1
    with tf.Graph().as_default():
        x = tf.placeholder(tf.int32, name="index")
        with pytest.raises(TypeError, match=r"test_building\.py:\d+.*tf\.cond"):
            bool(x)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_building\.py:\d+"):
            tf.Session().run(tf.gather([1.0], x), {x: 3})
        with pytest.raises(KeyError, match="Did you mean 'index'"):
            x.graph.get_operation_by_name("indx")


def test_imported_nodes_may_not_read_any_file(tmp_path):
    tf, path = tensorlet.compat.v1, tmp_path / "note"
    path.write_text("mine")
    with tf.Graph().as_default() as graph:
        tf.identity(tf.function(lambda: tf.raw_ops.ReadFile(filename=str(path)))(), "text")
    with tf.Graph().as_default():
        assert tf.Session().run(tf.raw_ops.ReadFile(filename=str(path))) == b"mine"

    def imported():
        return tf.import_graph_def(graph.as_graph_def(), return_elements=["text:0"])

    with tf.Graph().as_default(), pytest.raises(tf.errors.PermissionDeniedError):
        tf.Session().run(imported())
    for function in (tf.function(imported), tf.wrap_function(imported, [])):
        with pytest.raises(tf.errors.PermissionDeniedError):
            function()


PROGRAM = """
import threading, tensorlet, tensorlet.compat.v1 as tf
model = tensorlet.load("examples/digits/model")
tf.disable_v2_behavior()
assert (tf.constant([1, 2]) * 2).numpy().tolist() == [2, 4] and model.variables[0].numpy().size
signature = model.signatures["serving_default"]
((key, spec),) = signature.structured_input_signature[1].items()
import numpy as np
sample = np.zeros([n or 1 for n in spec.shape], spec.dtype.as_numpy_dtype)
assert all(y.numpy().size for y in signature(**{key: sample}).values())
assert all(y.numpy().size for y in signature(**{key: tf.constant(sample)}).values())
made = []
thread = threading.Thread(target=lambda: made.append(tf.constant(3.0) + 1))
thread.start(), thread.join()
assert made[0].graph is tf.get_default_graph() and tf.Session().run(made) == [4]
tf.reset_default_graph()
assert tf.constant(1).graph is tf.get_default_graph() is not made[0].graph
"""


def test_disabling_eager_execution(request):
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, cwd=request.config.rootpath, timeout=200)
