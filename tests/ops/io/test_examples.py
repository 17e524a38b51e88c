import numpy as np
import tensorflow as tf
from google.protobuf import json_format

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import text

TYPES = {"f": np.float32, "i": np.int64, "s": object}
"""A feature's type is given by the first letter of its key."""
VARYING = ["f_list", "i_list", "s_list_with_a_rather_long_name", "s_absent"]


def feature(values):
    kind = {"f": "float_list", "i": "int64_list", "O": "bytes_list"}[values.dtype.kind]
    return tf.train.Feature(**{kind: {"value": values.tolist()}})


def draw(g, key, count):
    if key[0] == "i":
        return g.rng.integers(-(2**63), 2**63, count) >> g.rng.choice([0, 40, 50, 60, 63], count)
    return g.array(count, TYPES[key[0]])


def random_features(g, longest=4):
    counts = {"f": 1, "i": 1, "s": 1, "f_matrix": 6, "f_unwanted": 2, "s_list_with_a_rather_long_name_too": 1}
    counts |= {key: 2 for key in ("f_optional", "i_optional", "s_optional") if g.rng.random() < 0.6}
    counts |= {key: 2 * g.rng.integers(longest) for key in VARYING[:3] if g.rng.random() < 0.8}
    features = {key: feature(draw(g, key, count)) for key, count in counts.items()}
    if g.rng.random() < 0.2:
        features["f_optional"] = features["i_list"] = tf.train.Feature()
    return features


def example(features):
    return tf.train.Example(features={"feature": features}).SerializeToString()


def examples(g, count, longest=4):
    return text([example(random_features(g, longest)) for _ in range(count)])


def request(g, serialized, dense=None, sparse=(), ragged=()):
    """Arguments for the op under test. `dense` maps keys to a shape and a default, or None if there is none."""
    dense = dense or {}
    defaults = [np.array([] if d is None else d, TYPES[key[0]]) for key, (_, d) in dense.items()]
    arguments = {
        "serialized": serialized,
        "sparse_keys": list(sparse),
        "sparse_types": [TYPES[key[0]] for key in sparse],
        "dense_keys": list(dense),
        "dense_defaults": defaults,
        "dense_shapes": [shape for shape, _ in dense.values()],
    }
    if g.op != "ParseExample":
        arguments["num_sparse"] = len(sparse)
    if g.op != "ParseSingleExample":
        arguments["names"] = text([])
    if g.op == "ParseExampleV2":
        arguments["ragged_keys"] = text(list(ragged))
        arguments["ragged_value_types"] = [TYPES[key[0]] for key in ragged]
        arguments["ragged_split_types"] = [np.int32, np.int64, np.int64, np.int64][: len(ragged)]
    return arguments


FIXED = {
    "f": ([], None),
    "i": ([1], None),
    "s": ([], None),
    "f_matrix": ([2, 3], None),
    "f_optional": ([2], [1, 2]),
    "i_optional": ([1, 2], [[3, 4]]),
    "s_optional": ([2], [b"x", b""]),
}
PADDED = {"f_list": ([-1], 9), "i_list": ([-1, 2], -1), "s_list_with_a_rather_long_name": ([-1, 1], b"pad")}
UNPACKED = b"\n\x1e\n\x0e\n\x06i_list\x12\x04\x1a\x02\x08\x07\n\x0c\n\x01f\x12\x07\x12\x05\r\x00\x00\x80?"


@record("ParseExampleV2", "ParseExample", "ParseSingleExample")
def _(g):
    batches = [] if "Single" in g.op else [examples(g, 0), examples(g, 3), examples(g, 40), examples(g, 30, 150)]
    if g.op != "ParseExample":
        batches += [examples(g, 1).reshape(()) for _ in range(6)]
    for batch in batches:
        yield case(**request(g, batch, FIXED, VARYING))
        yield case(**request(g, batch, PADDED))
        yield case(**request(g, batch, {"f": ([], 0)}, ragged=VARYING))

    def spoiled(odd):
        return text(odd) if "Single" in g.op else text([*examples(g, 12), odd])

    one, two = (example({"f": feature(np.float32([value]))}) for value in (1, 2))
    for odd in (b"", example({}), one + two, UNPACKED, one + b"\x10\x01"):
        yield case(**request(g, spoiled(odd), {"f": ([], 0)}, ["i_list"]))
    for bad in (np.int64([1]), np.float32([1, 2]), np.float32([])):
        yield rejects(**request(g, spoiled(example({"f": feature(bad)})), {"f": ([], 0)}))
    yield case(**request(g, spoiled(b"")))
    yield case(**request(g, text(b"" if "Single" in g.op else [b""] * 20), {"f": ([], 0)}, VARYING))
    yield rejects(**request(g, spoiled(b""), {"f": ([], None)}))
    yield rejects(**request(g, spoiled(one[:-1]), {"f": ([], 0)}))
    yield rejects(**request(g, spoiled(b"not an example"), sparse=["f"]))
    yield rejects(**request(g, spoiled(example({"i_list": feature(np.float32([1]))})), sparse=["i_list"]))
    yield rejects(**request(g, spoiled(example({"i_list": feature(np.int64([1]))})), PADDED))
    yield rejects(**request(g, spoiled(one), {"f": ([], [1, 2])}))
    yield rejects(**request(g, examples(g, 2).reshape(1, 2), FIXED))


@record("DecodeJSONExample")
def _(g):
    texts = text([json_format.MessageToJson(tf.train.Example.FromString(one)) for one in examples(g, 4)])
    spelled = '{"features": {"feature": {"a": {"int64_list": {"value": [1, "2"]}}}}}'
    for x in (texts.reshape(2, 2), text("{}"), texts[:0], text([spelled])):
        yield case(json_examples=x)
    for bad in ("{", '{"unknown": 1}', "[]"):
        yield rejects(json_examples=text([bad]))


test_op = suite(__name__)
