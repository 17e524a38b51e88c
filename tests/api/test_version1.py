"""`tf.compat.v1` takes version 1's parameters, and means by them what version 1 means."""

import inspect
import logging
import subprocess
import sys
from operator import attrgetter
from types import ModuleType

import numpy as np
import pytest
import tensorflow
from tensorlet.compat.v1._flat_names import FLAT_NAMES

import tensorlet

mine, theirs = tensorlet.compat.v1, tensorflow.compat.v1
MADE_BY_THE_LIBRARY = {"DType", "Iterator", "Operation", "RaggedTensor", "StrategyExtended", "Tensor", "VariableScope"}
MADE_BY_THE_LIBRARY |= {"DynamicRaggedShape", "RowPartition"}


def callables(module, other, prefix=""):
    for name in set(getattr(module, "__all__", ())) - MADE_BY_THE_LIBRARY - {"compat", "errors", "flags", "raw_ops"}:
        value = getattr(module, name)
        if prefix == "config." and not hasattr(other, name):  # Tensorlet's own switches
            continue
        if isinstance(value, ModuleType):
            yield from callables(value, getattr(other, name), f"{prefix}{name}.")
        elif callable(value):
            yield prefix + name, value, getattr(other, name)


def departure(function, model):
    """How a call that suits `model` could be misread. Parameters may be left out: passing one is then a TypeError."""
    try:
        ours, real = (inspect.signature(one).parameters for one in (function, model))
    except ValueError:
        return None
    kinds = {one.kind for one in real.values()}
    positional = [
        [name for name, one in side.items() if one.kind <= one.POSITIONAL_OR_KEYWORD] for side in (ours, real)
    ]
    if inspect.Parameter.VAR_POSITIONAL not in kinds and any(a != b for a, b in zip(*positional)):
        return positional
    for name in ours.keys() & real.keys() - {"name"}:
        default, wanted = ours[name].default, real[name].default
        plain = isinstance(wanted, int | float | str | list | tensorflow.DType)
        if plain and getattr(default, "name", default) != getattr(wanted, "name", wanted):
            return name, default, wanted
    return None


def test_every_name_has_version_1s_parameters():
    found = {path: departure(function, model) for path, function, model in callables(mine, theirs)}
    departures = [f"{path}: {how}" for path, how in found.items() if how]
    assert len(found) > 800 and not departures, "\n".join(departures)


def test_flat_names_stand_for_what_they_do_in_tensorflow():
    for name, path in FLAT_NAMES.items():
        assert inspect.unwrap(getattr(theirs, name)) is inspect.unwrap(attrgetter(path)(theirs)), name


random = np.random.default_rng(0)
VALUES = {
    "m": random.normal(size=(3, 4)).astype("f4"),
    "x": random.normal(size=(2, 6, 6, 4)).astype("f4"),
    "w": random.normal(size=(2, 2, 4, 4)).astype("f4"),
    "u": random.integers(0, 255, (5, 7, 3), "u1"),
    "t": random.normal(size=(6, 2, 4)).astype("f4"),
    "ones": [1, 1, 1, 1],
    "np": np,
}
SPARSE = "tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [1, 2, 0], [2, 2])"
CALLS = f"""
tf.argmax(m, dimension=1), tf.argmin(m, 1, "a"), tf.math.argmax(m, None, None, 1, tf.int32)
tf.reduce_sum(m, reduction_indices=1, keep_dims=True), tf.reduce_mean(m), tf.norm(m, axis=0, keep_dims=True)
tf.count_nonzero(input_tensor=m, reduction_indices=[0]), tf.bincount([1, 1, 3])
tf.confusion_matrix([0, 1], [1, 1], 2, tf.float32, "c", [0.5, 2.0]), tf.nn.in_top_k(m, [0, 1, 2], 2)
tf.nn.softmax(m, dim=0), tf.nn.log_softmax(m, None, "s", 0), tf.nn.moments(m, [0], keep_dims=True), tf.nn.crelu(m, "c")
tf.expand_dims(m, dim=1), tf.squeeze(m[None], squeeze_dims=[0]), tf.shape(m, "s"), tf.size(m, "n", tf.int64)
tf.gather(m, [1], None, "g", 1), tf.gather_nd(m, [[1]], "g"), tf.boolean_mask(m, [True, False, True], "b")
tf.pad(m, [[1, 0], [0, 1]], "CONSTANT", "p", 5), tf.transpose(m, [1, 0], "t"), tf.zeros_like(tensor=m, optimize=False)
tf.reverse_sequence(m, [1, 2, 3], seq_dim=1), tf.reverse_sequence(m, [1, 2, 3], seq_dim=1, batch_dim=0)
tf.batch_to_space(tf.space_to_batch(x, [[0, 2], [1, 1]], 2), [[0, 1], [0, 0]], 2), tf.depth_to_space(x, 2, "d")
tf.nn.conv2d(x, filter=w, strides=ones, padding="SAME"), tf.nn.conv2d(x, w, ones, "VALID", False, "NHWC", [1, 2, 2, 1])
tf.nn.conv1d(x[0], w[0], 2, "SAME", True), tf.nn.convolution(x, w, "SAME", None, [2, 2])
tf.nn.conv2d_transpose(x, w, [2, 12, 12, 4], [1, 2, 2, 1]), tf.nn.conv3d(x[None], w[None], [1] * 5, "SAME")
tf.nn.conv3d_transpose(x[None], w[None], [1, 2, 6, 6, 4], [1] * 5)
tf.nn.depthwise_conv2d(x, w, ones, "SAME", [2, 2])
tf.nn.separable_conv2d(x, w[..., :1], w[:1, :1], ones, "SAME", [2, 2])
tf.nn.max_pool(value=x, ksize=2, strides=2, padding="SAME"), tf.nn.avg_pool(x, [1, 2, 2, 1], ones, "VALID")
tf.nn.pool(x, [2, 2], "MAX", "VALID", None, [2, 2]), tf.nn.max_pool_with_argmax(x, [1, 2, 2, 1], ones, "SAME")
tf.nn.dilation2d(x, w[..., 0], ones, [1, 2, 2, 1], "SAME"), tf.nn.erosion2d(x, w[..., 0], ones, ones, "VALID")
tf.nn.embedding_lookup(m, [2, 0], "div")
tf.nn.embedding_lookup_sparse(tf.constant(m), {SPARSE}, None, "mod", "e", "sum")
tf.nn.dropout(m, 1.0), tf.nn.xw_plus_b(m, m.T, m[:, 0])
tf.nn.weighted_cross_entropy_with_logits(None, m, 2.0, targets=m)
tf.nn.softmax_cross_entropy_with_logits(labels=m, logits=m, dim=0), tf.nn.softmax_cross_entropy_with_logits_v2(m, m)
tf.nn.ctc_loss({SPARSE}, t, [6, 5]), tf.nn.ctc_loss({SPARSE}, t.swapaxes(0, 1), [6, 5], False, False, time_major=False)
tf.nn.ctc_beam_search_decoder(t, [6, 5]), tf.nn.ctc_beam_search_decoder(t, [6, 5], 5, 2, False)
[tf.image.resize_images(u, [8, 4], method, corners) for method in range(4) for corners in (False, True)]
tf.image.resize(u, [5, 7]), tf.image.resize(x, [3, 9], preserve_aspect_ratio=True), tf.image.resize(x, [3, 9], "area")
tf.image.resize_bilinear(x, [4, 9], half_pixel_centers=True), tf.image.resize_image_with_crop_or_pad(u, 4, 9)
tf.image.crop_and_resize(x, [[0, 0, 0.5, 1]], box_ind=[1], crop_size=[2, 2])
tf.image.draw_bounding_boxes(x, np.float32([[[0, 0, 0.5, 1]]] * 2))
tf.strings.split(["a b", "c"]), tf.strings.split("a,,b", ",")
tf.strings.split(["a b"], result_type="RaggedTensor").values
tf.string_split(["a,b;;c d"], ",;"), tf.string_split(["a b"])
tf.string_split(["a,,b"], delimiter=",", skip_empty=False)
tf.strings.length(["é"], "n"), tf.strings.substr("abc", 1, 1, "s"), tf.reduce_join([["a", "b"]], 1, True, "-")
tf.string_to_number(string_tensor="1.5"), tf.string_to_hash_bucket("a", 7), tf.decode_raw("ab", tf.uint8, True, "r")
tf.decode_csv(["1,x"], [[0], [""]], ",", True, "c")
tf.parse_example([b""], {{"a": tf.FixedLenFeature([], tf.int64, 3)}}, "p")
tf.sparse_reduce_sum({SPARSE}, reduction_axes=1), tf.sparse_concat(0, [{SPARSE}] * 2, "c")
tf.sparse_add({SPARSE}, {SPARSE})
tf.sparse_split(sp_input={SPARSE}, num_split=2, axis=0), tf.sparse_segment_sum(m, [0, 2], [0, 0], "s")
tf.div([7, -7], 2), tf.div(7.0, 2.0), tf.to_float([1]), tf.to_int64(2.5), tf.where_v2(m > 0, m, 0.0)
tf.random_poisson([0.0], [3]), tf.py_func(np.sinh, [m], tf.float32), tf.verify_tensor_all_finite(m, msg="bad")
tf.cond(tf.constant(True), lambda: [tf.constant(1)], fn2=lambda: [tf.constant(2)])
tf.cond(tf.constant(True), lambda: [tf.constant(1)], lambda: [tf.constant(2)], True)
tf.while_loop(lambda i: i < 9, lambda i: i + 1, [tf.constant(0)], None, 10, True, False, "w", 4)
tf.while_loop(lambda i: i < 9, lambda i: [i + 1], [tf.constant(0)], return_same_structure=True)
tf.while_loop(lambda i: i < 9, lambda i: [i + 1], [tf.constant(0)])
[tf.nn.embedding_lookup([m, m + 1, m[:2] * 2], [[7, 0], [3, 5]], how) for how in ("mod", "div")]
[tf.losses.absolute_difference(m, m * m, [[1], [0], [2]], reduction=how) for how in tf.losses.Reduction.all()]
tf.losses.huber_loss(m, -m), tf.losses.hinge_loss(m > 0, m * m), tf.losses.mean_squared_error(m, -m, 2.0)
tf.losses.log_loss(m > 0, tf.sigmoid(m)), tf.losses.cosine_distance(m, -m, 1), tf.losses.get_total_loss()
tf.losses.mean_pairwise_squared_error(m, m * m, 2.0), tf.losses.sigmoid_cross_entropy(m > 0, m, label_smoothing=0.1)
tf.losses.softmax_cross_entropy(np.eye(3, 4), m, 2, 0.1), tf.losses.sparse_softmax_cross_entropy([[0], [3], [1]], m)
tf.batch_gather(m, [[1], [0], [3]]), tf.setdiff1d([1, 2, 3], [2]), tf.clip_by_average_norm(m, 0.1), tf.arg_max(m, 0)
tf.sparse_to_dense([1], [3], 5), tf.sparse_merge({SPARSE}, {SPARSE}, 4), tf.sparse_reduce_sum_sparse({SPARSE}, 1)
tf.nn.relu_layer(m, m.T, m[:, 0]), tf.image.resize_image_with_pad(u, 4, 9), tf.sparse_matmul(m, m, True)
tf.nn.conv2d_backprop_input(x.shape, w, x, ones, "SAME"), tf.nn.conv2d_backprop_filter(x, w.shape, x, ones, "SAME")
tf.where([True, False], tf.ragged.constant([[1], []]), tf.ragged.constant_value([[2, 3], [4]], "int32")).values
tf.constant_initializer([1, 2])([2, 2]), tf.uniform_unit_scaling_initializer(seed=1)([2, 3])
"""


def assert_same(ours, real):
    assert isinstance(ours, list | tuple) == isinstance(real, list | tuple)
    if isinstance(real, list | tuple):
        for pair in zip(ours, real, strict=True):
            assert_same(*pair)
    elif isinstance(real, dict):
        assert_same(sorted(ours.items()), sorted(real.items()))
    elif np.asarray(real).dtype.kind == "f":
        np.testing.assert_allclose(ours, real, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(ours, real, strict=True)


@pytest.mark.parametrize("call", CALLS.strip().splitlines())
def test_calls_in_a_session(call):
    def result(tf):
        with tf.Graph().as_default(), tf.Session() as session:
            return session.run(eval(call, {"tf": tf, **VALUES}))

    assert_same(result(mine), result(theirs))


@pytest.mark.parametrize("body", [lambda i: i + 1, lambda i: [i + 1]])
def test_an_eager_loop_of_one_variable(body):
    assert_same(*(tf.while_loop(lambda i: i < 3, body, [tf.constant(0)]) for tf in (mine, theirs)))


def test_a_branch_of_one_result():
    def choose(tf):
        return tf.cond(tf.constant(True), lambda: [tf.constant(1)], lambda: [tf.constant(2)])

    for tf in mine, theirs:
        assert not isinstance(choose(tf), list)
        tf.disable_control_flow_v2()
        try:
            with tf.Graph().as_default():
                assert not isinstance(choose(tf), list)
        finally:
            tf.enable_control_flow_v2()


def test_no_gradient_reaches_the_labels():
    labels = mine.constant([[0.5, 0.5]])
    with mine.GradientTape() as tape:
        tape.watch(labels)
        loss = mine.nn.softmax_cross_entropy_with_logits(labels=labels, logits=[[1.0, 2.0]])
    assert tape.gradient(loss, labels) is None


def test_what_cannot_be_done_is_refused():
    with pytest.raises(ValueError, match="both 'axis' and 'dimension'"):
        mine.argmax([[1]], axis=0, dimension=1)
    with pytest.raises(mine.errors.UnimplementedError, match="verify_shape"):
        mine.constant(1, shape=[2], verify_shape=True)
    with pytest.raises(mine.errors.InvalidArgumentError, match="too big"):
        mine.assert_less(2, 1, None, 3, "too big")


def test_logging(caplog):
    with caplog.at_level(logging.ERROR, "tensorflow"):
        mine.logging.info("unseen")
        mine.logging.set_verbosity(mine.logging.INFO)
        caplog.handler.setLevel(logging.INFO)
        mine.logging.info("step %d", 3)
        assert mine.logging.get_verbosity() == mine.get_logger().level == logging.INFO
    assert [(record.message, record.funcName) for record in caplog.records] == [("step 3", "test_logging")]


@pytest.mark.parametrize(
    ("program", "printed"),
    [
        ("def main(argv): print(argv[1:])\ntf.app.run()", "['--n=2', 'a']"),
        (
            "tf.app.flags.DEFINE_integer('n', 1, '')\ntf.app.run(lambda argv: print(tf.flags.FLAGS.n, argv[1:]))",
            "2 ['a']",
        ),
        ("tf.flags.DEFINE_integer('n', 1, '')\nprint(tf.flags.FLAGS.n)", "2"),
    ],
)
def test_app_and_flags(program, printed):
    command = [sys.executable, "-c", f"import tensorlet.compat.v1 as tf\n{program}", "--n=2", "a"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == printed


@pytest.mark.parametrize("name", ["as_bytes", "as_str", "as_str_any", "as_text", "path_to_str"])
def test_conversions(name):
    for value in "é", "é".encode():
        assert getattr(tensorlet.compat, name)(value) == getattr(tensorflow.compat, name)(value)
