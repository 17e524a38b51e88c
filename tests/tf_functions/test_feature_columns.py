"""Feature columns on both libraries, without Keras."""

import json
import pickle

import numpy as np
import pytest
import tensorflow

import tensorlet
from tensorlet.dropin._thin.column_state import StateManager
from tensorlet.tf_functions.columns import protocol
from tests.tf_functions.test_calls import assert_same, parameters

INTERNAL = {tensorflow: tensorflow.__internal__.feature_column, tensorlet: protocol}
DENSE = {
    "x": np.float32([-2, 0, 0.5, 1]),
    "pair": np.float64([[0, 1], [2, -1], [0.5, 0.5], [-3, 9]]),
    "word": np.array([["a", "b", "a"], ["", "", ""], ["zebra", "", "c"], ["c", "", ""]], object),
    "weight": np.float32([[1, 2, -0.5], [0, 0, 0], [3, 0, 4], [-1, 0, 0]]),
    "id": np.int32([[1, 7, 1], [-1, -1, -1], [-3, -1, 0], [2, -1, -1]]),
    "cube": np.int64([[[1, 2], [0, 3]], [[0, 0], [0, 0]], [[0, 0], [2, 0]], [[3, 3], [0, 0]]]),
    "steps": np.float32([[1, 2, 3, 0], [0, 0, 0, 0], [0, 0, 0, 4], [5, 0, 0, 0]]),
}
SHORT = {
    "number": "numeric_column",
    "buckets": "bucketized_column",
    "indicator": "indicator_column",
    "embedding": "embedding_column",
    "crossed": "crossed_column",
    "weighted": "weighted_categorical_column",
    "numbers": "sequence_numeric_column",
    **{
        prefix + short: f"{prefix}categorical_column_with_{name}"
        for prefix in ("", "sequence_")
        for short, name in {"hashed": "hash_bucket", "ids": "identity", "listed": "vocabulary_list"}.items()
        | {"filed": "vocabulary_file"}.items()
    },
}
CATEGORICAL = [
    "hashed('word', 5)",
    "hashed('id', 5, tf.int32)",
    "ids('id', 8)",
    "ids('id', 3, 2)",
    "listed('word', np.array(['c', 'a']))",
    "listed('word', ['c', 'a'], default_value=1)",
    "listed('sparse_word', ['c', 'a'], num_oov_buckets=3)",
    "listed('id', [7, 2], tf.int32, num_oov_buckets=2)",
    "filed('word', folder + '/words')",
    "filed('word', folder + '/words', 1, num_oov_buckets=2)",
    "filed('id', folder + '/numbers', None, tf.int64, 0)",
    "buckets(number('pair', 2), [0, 1.5])",
    "weighted(listed('word', ['c', 'a']), 'weight')",
    "weighted(hashed('sparse_word', 2), 'sparse_weight')",
    "weighted(buckets(number('pair', 2), [0.25]), 'sparse_pairs', tf.int64)",
    "crossed(['word', ids('id', 8)], 11)",
    "crossed([buckets(number('x'), [0]), crossed(['sparse_word', 'id'], 3)], 11, 5)",
]
COLUMNS = [
    "number('x', default_value=3)",
    "number('other_x', default_value=[0.5], normalizer_fn=double)",
    "number('cube', [2, 2], np.int64([[1, 2], [3, 4]]), tf.int64)",
    "buckets(number('x'), [0, 1])",
    "buckets(number('pair', 2), [0, 1.5])",
    *(f"indicator({ids})" for ids in CATEGORICAL),
    *(f"embedding({ids}, 3)" for ids in CATEGORICAL),
    "indicator(ids('id', 3))",
    "embedding(hashed('word', 5), 2, 'sqrtn', max_norm=0.5)",
    "embedding(weighted(hashed('word', 5), 'weight'), 2, 'sum', tf.compat.v1.glorot_normal_initializer(3))",
    "embedding(weighted(hashed('word', 5), 'weight'), 2, 'sqrtn', use_safe_embedding_lookup=False)",
    "numbers('sparse_steps', default_value=-1.0)",
    "numbers('sparse_steps', 2)",
    "numbers('sparse_cube', 2, 0, tf.int64)",
    "indicator(sequence_ids('sparse_cube', 4))",
    "indicator(sequence_listed('word', ['c', 'a']))",
    "embedding(sequence_ids('sparse_cube', 4), 2)",
    "embedding(sequence_hashed('sparse_word', 4), 2)",
    "embedding(sequence_filed('word', folder + '/words', None, 2), 2)",
]
BAD = [
    "number('absent')",
    "number('sparse_steps')",
    "number('x', 0)",
    "number('x', [1.5])",
    "number('x', 2, [1, 2, 3])",
    "number('x', 1, 0.5, tf.int32)",
    "number('x', dtype=tf.string)",
    "number('x', normalizer_fn=3)",
    "buckets(number('x'), [1, 1])",
    "buckets(number('cube', [2, 2]), [1])",
    "indicator(number('x'))",
    "indicator(hashed('id', 3))",
    "indicator(ids('x', 3))",
    "indicator(weighted(ids('id', 3), 'pair'))",
    "indicator(crossed([weighted(ids('id', 3), 'weight'), 'word'], 3))",
    "embedding(ids('id', 3), 2)",
    "embedding(ids('id', 8), 0)",
    "embedding(ids('id', 8), 2, ckpt_to_load_from='somewhere')",
    "hashed('word', 0)",
    "hashed('x', 3, tf.float32)",
    "ids('id', 3, 3)",
    "listed('word', [])",
    "listed('word', ['a', 'a'])",
    "listed('word', [0.5])",
    "listed('word', [1], tf.string)",
    "listed('word', ['a'], None, 0, 2)",
    "filed('word', folder + '/absent')",
    "crossed(['word'], 3)",
    "crossed(['word', hashed('word', 3)], 3)",
    "tf.feature_column.make_parse_example_spec([number('id'), ids('id', 3)])",
]


def double(x):
    return x * 2


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabularies")
    (folder / "words").write_text("c\na")
    (folder / "numbers").write_text("2\n7\n")
    scope = {"np": np, "double": double, "folder": str(folder)}
    return lambda tf, text: eval(
        text, scope | {"tf": tf} | {k: getattr(tf.feature_column, v) for k, v in SHORT.items()}
    )


def features_of(tf, dense):
    sparse = {f"sparse_{key}": tf.sparse.from_dense(dense[key]) for key in ("word", "weight", "cube", "steps")}
    pairs = tf.sparse.from_dense(tf.cast(dense["pair"], tf.int64) + 4)
    return dense | sparse | {"sparse_pairs": pairs, "other_x": dense["x"]}


def runner(tf, column):
    """A function from features to the column's tensors and gradients."""
    variables = []

    class State(StateManager):
        def create_variable(self, feature_column, name, shape, *args, **kwargs):
            variables.append(tf.Variable(np.random.default_rng(0).normal(size=shape).astype("float32")))
            self._cols_to_vars_map[feature_column][name] = variables[-1]

    column.create_state(state := State(None, True))
    steps = "Sequence" in repr(column)

    def run(dense):
        cache = INTERNAL[tf].FeatureTransformationCache(features_of(tf, dense))
        with tf.GradientTape() as tape:
            found = column.get_sequence_dense_tensor(cache, state) if steps else [column.get_dense_tensor(cache, state)]
            total = tf.sin(tf.cast(found[0], tf.float32))
        return [*found, *(tf.convert_to_tensor(tape.gradient(total, variable)) for variable in variables)]

    return run


def description(tf, column):
    config = INTERNAL[tf].serialize_feature_column(column)
    spec = tf.feature_column.make_parse_example_spec([column])
    spec = {key: [type(x).__name__, *(getattr(part, "name", part) for part in x)] for key, x in spec.items()}
    return column.name, column.variable_shape.as_list(), spec, [getattr(x, "name", x) for x in column.parents], config


@pytest.mark.parametrize("text", COLUMNS)
def test_a_column_is_tensorflows(made, text):
    mine, theirs = made(tensorlet, text), made(tensorflow, text)
    wanted = description(tensorflow, theirs)
    loaded = protocol.deserialize_feature_column(json.loads(json.dumps(wanted[-1])), {"double": double})
    for column in mine, loaded, pickle.loads(pickle.dumps(mine)):
        assert description(tensorlet, column) == wanted
    for dense in DENSE, {key: value[:2] for key, value in DENSE.items()}:
        assert_same(runner(tensorlet, mine)(dense), runner(tensorflow, theirs)(dense))
    specs = {key: tensorlet.TensorSpec([None, *value.shape[1:]], value.dtype) for key, value in DENSE.items()}
    specs["x"] = tensorlet.TensorSpec(None)
    traced = tensorlet.function(runner(tensorlet, loaded), [specs], autograph=False)
    assert_same(traced(DENSE), runner(tensorflow, theirs)(DENSE))


@pytest.mark.parametrize("text", BAD)
def test_a_mistake_raises_tensorflows_error(made, text):
    with pytest.raises((ValueError, TypeError, tensorflow.errors.OpError)) as theirs:
        runner(tensorflow, made(tensorflow, text))(DENSE)
    with pytest.raises(getattr(tensorlet.errors, theirs.typename, theirs.type)):
        runner(tensorlet, made(tensorlet, text))(DENSE)


def test_the_functions_have_tensorflows_parameters():
    for mine, theirs in (tensorlet, tensorflow), (tensorlet.compat.v1, tensorflow.compat.v1):
        for name in [*SHORT.values(), "make_parse_example_spec"]:
            assert parameters(getattr(mine.feature_column, name)) == parameters(getattr(theirs.feature_column, name))


def test_sequences_and_single_values_do_not_mix(made):
    cache = protocol.FeatureTransformationCache(DENSE)
    with pytest.raises(ValueError, match="'id_indicator', the ids are sequences"):
        made(tensorlet, "indicator(sequence_ids('id', 3))").get_dense_tensor(cache, None)
    with pytest.raises(ValueError, match="'id_indicator', the ids are not sequences"):
        made(tensorlet, "indicator(ids('id', 3))").get_sequence_dense_tensor(cache, None)


def test_each_id_needs_a_weight(made):
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="id_weighted_by_steps needs a weight"):
        runner(tensorlet, made(tensorlet, "indicator(weighted(ids('id', 3), 'steps'))"))(DENSE)


def test_a_normalizer_is_loaded_only_from_the_custom_objects(made):
    config = protocol.serialize_feature_column(made(tensorlet, "number('x', normalizer_fn=double)"))
    with pytest.raises(ValueError, match=r"'double'.*custom_objects"):
        protocol.deserialize_feature_column(config)


@pytest.mark.parametrize(
    "text",
    [
        "tf.feature_column.shared_embeddings([ids('id', 3)], 2)",
        "tf.compat.v1.feature_column.input_layer({}, [number('x')])",
        "tf.compat.v1.feature_column.linear_model({}, [number('x')])",
        "filed('word', 'words.tfrecord.gz')",
    ],
)
def test_what_is_not_implemented_says_so(made, text):
    with pytest.raises(tensorlet.errors.UnimplementedError, match="Tensorlet"):
        made(tensorlet, text)
