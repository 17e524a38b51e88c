"""Exported libraries against the same models in Python."""

import numpy as np
import pytest

import tensorlet as tf
from benchmarks.exported.caller import StatusError
from tests.capi.exported.conftest import export, runnable_sets

INVALID, FAILED_PRECONDITION, EXHAUSTED = 3, 9, 8
FLOAT, INT32, STRING = 1, 3, 7


def saved(folder, **signatures):
    """Each signature is a function and the specs of its inputs. The variables are the function's `held`."""
    module = tf.Module()
    module.held = [getattr(function, "held", []) for function, *_ in signatures.values()]
    traced = {name: tf.function(function, input_signature=specs) for name, (function, *specs) in signatures.items()}
    tf.saved_model.save(module, str(folder), {name: each.get_concrete_function() for name, each in traced.items()})
    return folder


def assert_same(got, wanted):
    assert list(got) == sorted(wanted)
    for name, value in wanted.items():
        value = np.asarray(value.numpy(), value.dtype.storage)
        assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape), name
        if value.dtype.kind == "f":
            np.testing.assert_allclose(got[name], value, 1e-4, 1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], value, err_msg=name)


def refusal(caller, inputs, signature=None):
    with pytest.raises(StatusError) as caught:
        caller(inputs, signature)
    return caught.value.args


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("network"), np.random.default_rng(0)
    filters, weights = (numbers.normal(0, 0.1, shape).astype(np.float32) for shape in ((3, 3, 64, 128), (128, 1001)))

    def serve(image):
        scores = tf.reduce_max(tf.nn.conv2d(image, filters, 1, "SAME"), [1, 2]) @ weights
        return {"scores": scores, "tied": tf.matmul(tf.tanh(scores), weights, transpose_b=True)}

    model = saved(folder / "model", serving_default=(serve, tf.TensorSpec([None, None, 24, 64])))
    report = export(model, folder, "--shape", "image=2,24,24,64", every_set=True)
    return (
        folder,
        report,
        tf.saved_model.load(str(model)).signatures["serving_default"],
        filters.nbytes + weights.nbytes,
    )


@pytest.mark.parametrize("isa", runnable_sets())
def test_each_instruction_set_takes_open_extents(network, calling, isa):
    folder, _, python, _ = network
    with calling(folder, TENSORLET_ISA=isa) as caller:
        for batch, height in (2, 24), (1, 24), (3, 7), (1, 1), (0, 5), (1, 601), (2, 24):
            image = np.random.default_rng(height).random((batch, height, 24, 64), np.float32)
            assert_same(caller({"image": image}), python(image=image))


def test_weights_are_stored_once(network):
    _, report, _, weights = network
    assert weights < report["bytes"] < 1.5 * weights
    assert report["functions"][0]["left_out"] == []


def test_a_processor_without_the_instruction_sets_gets_a_status(network, calling):
    with calling(network[0], TENSORLET_ISA="other") as caller:
        code, message = refusal(caller, {"image": np.zeros((1, 1, 24, 64), np.float32)})
    assert code == FAILED_PRECONDITION and runnable_sets()[0] in message


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    folder, total = tmp_path_factory.mktemp("several"), tf.Variable([1.0, 2.0])
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "bb"], [1, 2]), -1)

    def pick(z, a):
        picked = tf.gather(z, a, name="picking")
        return {"twice": picked, "again": picked, "same": z, "fixed": tf.constant([b"x", b"yz"])}

    def words(text):
        pieces = tf.strings.split(text).values
        return {"pieces": pieces + "!", "numbers": table.lookup(pieces), "text": text}

    def add(amount, index):
        return {"total": total.assign_add(tf.gather(amount, index))}

    def draw(x):
        return {"seeded": tf.random.uniform([4], seed=3) + x, "free": tf.random.uniform([4]) + x}

    def loop(x, limit):
        return {"x": tf.while_loop(lambda x: x < limit, lambda x: [x * 1.5 + 1], [x])[0], "many": tf.range(limit)}

    def resize(image, size):
        resizers = {"linear": tf.raw_ops.ResizeBilinear, "area": tf.raw_ops.ResizeArea}
        return {name: each(images=image, size=size, align_corners=True) for name, each in resizers.items()}

    words.held, add.held = [table], [total]
    vector, scalar, indices = tf.TensorSpec([None]), tf.TensorSpec([]), tf.TensorSpec([None], tf.int32)
    model = saved(
        folder / "model",
        serving_default=(pick, vector, indices),
        words=(words, tf.TensorSpec([None], tf.string)),
        add=(add, vector, tf.TensorSpec([2], tf.int32)),
        read=(lambda x: {"scaled": total * x, "total": total.read_value()}, scalar),
        resize=(resize, tf.TensorSpec([1, 3, 5, 1]), tf.TensorSpec([2], tf.int32)),
        draw=(draw, scalar),
        loop=(loop, scalar, scalar),
        fill=(lambda size: {"ones": tf.ones([size, size])}, tf.TensorSpec([], tf.int32)),
    )
    assert "error" not in (report := export(model, folder)), report
    return folder, lambda: tf.saved_model.load(str(model)).signatures


def test_names_types_and_shapes(several, calling):
    with calling(several[0]) as caller:
        assert list(caller.signatures) == ["serving_default", "add", "draw", "fill", "loop", "read", "resize", "words"]
        _, inputs, outputs = caller.signatures["serving_default"]
    assert [*inputs.items()] == [("a", (INT32, [-1])), ("z", (FLOAT, [-1]))]
    assert outputs == {"again": (FLOAT, [-1]), "fixed": (STRING, [2]), "same": (FLOAT, [-1]), "twice": (FLOAT, [-1])}


def texts(*items):
    return np.array(items, object)


def test_calls_in_turn_match_python(several, calling):
    python, floats = several[1](), np.arange(5, dtype=np.float32)
    image = np.float32([*range(14), np.inf]).reshape(1, 3, 5, 1)
    calls = [
        ("serving_default", {"z": floats, "a": np.int32([4, 0, 0])}),
        ("serving_default", {"z": floats[:1], "a": np.int32([])}),
        ("words", {"text": texts(b"a bb  c", b"", "é \0 a".encode() + b"x" * 100)}),
        ("words", {"text": texts(b"")}),
        ("words", {"text": texts(*[b"bb a " * 500] * 100)}),  # more than the first arena holds
        ("read", {"x": np.float32(2)}),
        ("add", {"amount": floats, "index": np.int32([3, 4])}),
        ("add", {"amount": floats, "index": np.int32([1, 1])}),
        ("read", {"x": np.float32(2)}),
        ("loop", {"x": np.float32(0), "limit": np.float32(100.5)}),
        ("loop", {"x": np.float32(3), "limit": np.float32(0)}),
        ("fill", {"size": np.int32(3)}),
        *(("resize", {"image": image, "size": np.int32(size)}) for size in ([3, 5], [1, 1], [7, 2], [2, 9])),
    ]
    with calling(several[0]) as caller:
        for name, inputs in calls:
            assert_same(caller(inputs, name), python[name](**inputs))


def test_seeded_draws_are_pythons_and_others_never_repeat(several, calling):
    python, inputs, free = several[1]()["draw"], {"x": np.float32(0)}, set()
    seeded = [python(**inputs)["seeded"].numpy() for _ in range(2)]
    for _ in range(2):
        with calling(several[0]) as caller:
            for wanted in seeded:
                got = caller(inputs, "draw")
                np.testing.assert_array_equal(got["seeded"], wanted)
                free.add(got["free"].tobytes())
    assert len(free) == 4


def test_bad_input_is_a_status_that_names_the_input_or_the_node(several, calling):
    z, a = np.ones(3, np.float32), np.int32([1])
    with calling(several[0]) as caller:
        code, message = refusal(caller, {"z": z[None], "a": a})
        assert code == INVALID
        assert message == "Input 'z' of signature 'serving_default' must be float32 [?], but is float32 [1, 3]"
        assert "Input 'a'" in (message := refusal(caller, {"z": z, "a": np.int64([1])})[1]) and "int64" in message
        code, message = refusal(caller, {"z": z, "a": np.int32([3])})
        assert code == INVALID and "GatherV2 node" in message and "picking" in message
        assert "'z' float32 [0]" in refusal(caller, {"z": z[:0], "a": a})[1]
        assert refusal(caller, {"size": np.int32(-1)}, "fill")[0] == INVALID
        assert refusal(caller, {"size": np.int32(2**30)}, "fill")[0] in (INVALID, EXHAUSTED)

        assert refusal(caller, {"amount": z, "index": np.int32([0, 9])}, "add")[0] == INVALID
        assert caller({"x": np.float32(1)}, "read")["total"].tolist() == [1, 2]


def test_products_may_be_narrow(calling, tmp_path):
    weights = np.random.default_rng(0).integers(-127, 128, (256, 70), np.int8)

    def serve(x):
        return {"y": tf.cast(x, tf.int32) @ tf.cast(weights, tf.int32)}

    model = saved(tmp_path / "model", serving_default=(serve, tf.TensorSpec([None, 256], tf.int8)))
    report = export(model, tmp_path, "--precision", "bfloat16", every_set=True)
    assert {"avx512bf16", "avx512vnni", "avxvnni"} <= {*report["instruction_sets"]} or runnable_sets() == ["neon"]
    for isa in ("", *runnable_sets()):
        with calling(tmp_path, TENSORLET_ISA=isa) as caller:
            for x in weights.T[:1], weights.T:
                np.testing.assert_array_equal(caller({"x": x})["y"], x.astype(np.int32) @ weights.astype(np.int32))


def test_padded_sentences_of_any_length(calling, tmp_path):
    table, *weights = np.random.default_rng(0).normal(0, 0.2, (5, 64, 64)).astype(np.float32)

    def serve(ids):
        x, mask = tf.gather(table, ids), tf.cast(ids > 0, tf.float32)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 1e-6)
        queries, keys, values = (x @ each for each in weights[:3])
        scores = tf.matmul(queries, keys, transpose_b=True) - 1e9 * (1 - mask[:, None])
        return {"y": tf.reduce_sum(tf.nn.softmax(scores) @ values @ weights[3] * mask[..., None], 1)}

    export(saved(tmp_path / "model", serving_default=(serve, tf.TensorSpec([None, None], tf.int32))), tmp_path)
    with calling(tmp_path) as caller:
        for lengths in [1], [70, 3, 20], [200, 9]:
            ids = np.int32(np.arange(max(lengths)) % 63 + 1) * (np.arange(max(lengths)) < np.c_[lengths])
            assert_same(caller({"ids": ids}), serve(tf.constant(ids)))
