import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.io.test_examples import FIXED, TYPES, VARYING, draw, feature, random_features
from tests.ops.records import case, record, rejects
from tests.ops.texts import text

DENSE_LISTS = {"f_steps": [2], "i_steps": [], "s_steps": [1, 2]}
"""The first is required."""


def sequence_example(g, without=(), width=None):
    lists = {}
    for key, shape in DENSE_LISTS.items():
        if key not in without and (key == "f_steps" or g.rng.random() < 0.7):
            lists[key] = [feature(draw(g, key, width or int(np.prod(shape)))) for _ in range(g.rng.integers(1, 4))]
    for key in VARYING[:3]:
        if g.rng.random() < 0.8:
            steps = [feature(draw(g, key, g.rng.integers(3))) for _ in range(g.rng.integers(4))]
            lists[key] = steps + [tf.train.Feature()] * g.rng.integers(2)
    context = {key: one for key, one in random_features(g).items() if key not in without and one.WhichOneof("kind")}
    feature_lists = {"feature_list": {key: {"feature": steps} for key, steps in lists.items()}}
    return tf.train.SequenceExample(context={"feature": context}, feature_lists=feature_lists).SerializeToString()


def request(g, serialized, ragged=False):
    def types(keys):
        return [TYPES[key[0]] for key in keys]

    sparse = [] if ragged else VARYING
    arguments = {
        "serialized": serialized,
        "debug_name": text("" if serialized.ndim == 0 else []),
        "context_dense_keys": list(FIXED),
        "context_dense_shapes": [shape for shape, _ in FIXED.values()],
        "context_dense_defaults": [np.array([] if d is None else d, TYPES[k[0]]) for k, (_, d) in FIXED.items()],
        "feature_list_dense_keys": list(DENSE_LISTS),
        "feature_list_dense_types": types(DENSE_LISTS),
        "feature_list_dense_shapes": list(DENSE_LISTS.values()),
        "feature_list_dense_missing_assumed_empty": ["i_steps", "s_steps"],
    }
    for part in ("context", "feature_list"):
        arguments |= {f"{part}_sparse_keys": sparse, f"{part}_sparse_types": types(sparse)}
        if "Single" not in g.op:
            arguments |= {f"N{part}_sparse": len(sparse), "Nfeature_list_dense": len(DENSE_LISTS)}
        if g.op.endswith("V2"):
            keys = VARYING if ragged else []
            arguments |= {f"{part}_ragged_keys": text(keys), f"{part}_ragged_value_types": types(keys)}
            arguments[f"{part}_ragged_split_types"] = [np.int32, np.int64, np.int64, np.int64][: len(keys)]
            arguments["feature_list_dense_missing_assumed_empty"] = [False, True, True]
    if g.op == "ParseSequenceExample":
        arguments["Ncontext_dense"] = len(FIXED)
    return arguments


def same_but_for_the_batch_splits(got, want):
    """With no batch there is nothing to split, and TensorFlow returns uninitialised scalars."""
    for got_part, want_part in zip(got, want, strict=True):
        if want_part.ndim or got_part.shape != (0,):
            np.testing.assert_array_equal(got_part, want_part, strict=True)


@record("ParseSequenceExampleV2", "ParseSequenceExample", "ParseSingleSequenceExample")
def _(g):
    batches = [] if "Single" in g.op else [text([sequence_example(g) for _ in range(count)]) for count in (1, 4, 40)]
    if g.op != "ParseSequenceExample":
        batches += [text(sequence_example(g)) for _ in range(6)]
    for batch in batches:
        yield case(**request(g, batch))
        if g.op.endswith("V2"):
            ragged = case(**request(g, batch, ragged=True))
            yield ragged if batch.ndim else ragged.compared_by(same_but_for_the_batch_splits)
    for bad in (sequence_example(g, ["f_steps"]), sequence_example(g, ["f"]), sequence_example(g, width=3), b"\n\x7f"):
        yield rejects(**request(g, text(bad if "Single" in g.op else [bad])))


test_op = suite(__name__)
