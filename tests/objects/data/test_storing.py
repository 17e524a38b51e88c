"""Datasets in files, and in the attributes of a saved model."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tensorflow

import tensorlet
from tests.objects.data.test_pipelines import agree, one_pass

Dataset = tensorlet.data.Dataset


def mixed(tf):
    def element(n):
        rows = tf.RaggedTensor.from_row_lengths(tf.range(n + 1), [n, 1])
        return {"n": (n, tf.strings.as_string(tf.range(n) * 111), rows, rows.to_sparse())}

    return tf.data.Dataset.range(7).map(element)


@pytest.mark.parametrize(("compression", "shard"), [(None, None), ("GZIP", lambda x: x["n"][0] % 3), ("SNAPPY", None)])
@pytest.mark.parametrize("writer", [tensorflow, tensorlet])
def test_each_library_loads_what_the_other_saved(tmp_path, writer, compression, shard):
    mixed(writer).save(str(tmp_path), compression, shard)
    ours, theirs = (tf.data.Dataset.load(str(tmp_path), compression=compression) for tf in (tensorlet, tensorflow))
    assert one_pass(tensorlet, ours) == one_pass(tensorflow, theirs)
    assert (len(ours), ours.element_spec) == (7, mixed(tensorlet).element_spec)
    assert shard or one_pass(tensorlet, ours) == one_pass(tensorlet, mixed(tensorlet))


def test_a_save_that_fails_leaves_the_one_before(tmp_path):
    Dataset.range(3).save(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="division"):
        Dataset.range(3).map(lambda n: (n, 1 // (n - 2))).save(tmp_path)
    assert (list(Dataset.load(tmp_path).as_numpy_iterator()), sorted(tmp_path.rglob("*"))) == ([0, 1, 2], before)


def test_wrong_arguments_and_damage_name_the_file(tmp_path):
    Dataset.range(3).batch(1).save(tmp_path)
    for spec, words in [(([None], "float32"), "types"), (([2], "int64"), "shape")]:
        with pytest.raises(tensorlet.errors.InvalidArgumentError, match=f"{tmp_path}.*{words}"):
            list(Dataset.load(tmp_path, tensorlet.TensorSpec(*spec)))
    with pytest.raises(tensorlet.errors.DataLossError, match=r"0\.snapshot.*GZIP"):
        list(Dataset.load(tmp_path, compression="GZIP"))
    (tmp_path / "snapshot.metadata").write_bytes(b"\x12\x02..")
    with pytest.raises(tensorlet.errors.DataLossError, match=r"snapshot\.metadata"):
        Dataset.load(tmp_path)
    (tmp_path / "dataset_spec.pb").write_bytes(b"\x92\x02\x02\x08\x03")  # a ragged spec, without its parts
    with pytest.raises(tensorlet.errors.DataLossError, match="dataset_spec"):
        Dataset.load(tmp_path)
    with pytest.raises(tensorlet.errors.NotFoundError, match="dataset_spec"):
        Dataset.load(tmp_path / "absent")


def test_a_snapshot_is_used_only_when_whole_and_of_the_same_pipeline(tmp_path):
    (source := tmp_path / "lines").write_text("a\nb\nc")
    weight = tensorlet.Variable("!")

    def lines(end="", count=-1):
        made = tensorlet.data.TextLineDataset(source).map(lambda line: line + end + weight)
        return b"".join(made.snapshot(tmp_path / "kept").take(count).as_numpy_iterator())

    assert (lines(count=1), list((tmp_path / "kept").rglob("*.snapshot"))) == (b"a!", [])
    assert lines() == b"a!b!c!"
    source.write_text("d")
    assert (lines(), lines("?")) == (b"a!b!c!", b"d?!")
    weight.assign(".")
    assert lines() == b"d."


def test_a_snapshot_s_shards_can_be_read_in_any_way(tmp_path):
    def make(tf, *_):
        in_order = {"reader_func": lambda shards: shards.flat_map(lambda x: x)}
        return tf.data.Dataset.range(6).snapshot(str(tmp_path), shard_func=lambda n: n % 2, **in_order)

    for tf in (tensorflow, tensorlet):
        assert [[int(n) for n in make(tf)] for _ in "12"] == [[0, 1, 2, 3, 4, 5], [0, 2, 4, 1, 3, 5]]


def test_a_model_keeps_a_dataset(tmp_path):
    tf, model = tensorflow, tensorflow.Module()
    model.rows = tf.data.Dataset.from_tensor_slices(tf.ragged.constant([[1, 2], [], [3]])).shuffle(3, 1, False).cache()
    model.run = tf.function(lambda x: model.rows.reduce(x, lambda total, row: total * 9 + tf.reduce_sum(row)))
    tf.saved_model.save(model, tmp_path / "a", model.run.get_concrete_function(tf.TensorSpec([], tf.int32, "x")))
    tensorlet.saved_model.save(loaded := tensorlet.saved_model.load(tmp_path / "a"), tmp_path / "b", loaded.signatures)
    for library, name in [(tensorlet, "a"), (tensorlet, "b"), (tf, "b")]:
        loaded, x = library.saved_model.load(str(tmp_path / name)), library.constant(1)
        found = loaded.run(x), loaded.signatures["serving_default"](x=x)["output_0"]
        assert [*map(int, found)] == [int(model.run(tf.constant(1)))] * 2


@pytest.mark.parametrize("initial", [None, [0.75, 0.25], [0.4, 0.6]])
def test_rejection_resample(initial):
    def make(tf, *_):
        numbers = tf.data.Dataset.range(70).map(lambda n: (n, -n))
        return numbers.rejection_resample(lambda n, _: tf.cast(n % 4 == 0, tf.int32), [0.4, 0.6], initial, seed=2)

    agree(make)


def test_reducers_padding_and_positions():
    def reduced(tf, *_):
        extra = tf.data.experimental
        reducer = extra.Reducer(lambda key: key[None], lambda seen, n: tf.concat([seen, [n]], 0), lambda x: (x, -x))
        return tf.data.Dataset.range(7).apply(extra.group_by_reducer(lambda n: 2 - n % 3, reducer))

    def padded(tf, *_):
        rows = tf.data.Dataset.from_tensor_slices({"x": [[1, 2]], "word": ["a"]})
        return rows.apply(tf.data.experimental.pad_to_cardinality(3))

    agree(reduced)
    agree(padded)
    assert tensorlet.data.experimental.at(padded(tensorlet), 0)["word"] == b"a"


def test_examples_from_files(tmp_path):
    def make(tf, *_):
        def example(n):
            features = {key: {"int64_list": {"value": values}} for key, values in [("y", [n]), ("x", range(n))]}
            return tensorflow.train.Example(features={"feature": features}).SerializeToString()

        for part in range(2):
            records = tf.data.Dataset.from_tensor_slices([*map(example, range(part, 9, 2))])
            tf.data.experimental.TFRecordWriter(str(tmp_path / f"{part}"), "GZIP").write(records)
        features = {"y": tf.io.FixedLenFeature([], tf.int64), "x": tf.io.VarLenFeature(tf.int64)}
        settings = {"label_key": "y", "reader_args": ["GZIP"], "num_epochs": 2, "shuffle_seed": 1}
        return tf.data.experimental.make_batched_features_dataset(str(tmp_path / "*"), 4, features, **settings)

    agree(make)


@pytest.mark.parametrize("settings", [{}, {"num_oov_buckets": 9, "vocab_size": 2}])
def test_a_table_from_a_dataset(settings):
    def found(tf):
        words = tf.data.Dataset.from_tensor_slices(["a", "b", "c"])
        return tf.data.experimental.index_table_from_dataset(words, **settings).lookup(tf.constant(["c", "x", "a"]))

    np.testing.assert_array_equal(found(tensorlet), found(tensorflow))


def test_the_key_dtype_of_a_table_from_a_dataset():
    def table(tf, **settings):
        return tf.data.experimental.index_table_from_dataset(tf.data.Dataset.range(3, 9), **settings)

    found = []
    for tf in tensorlet, tensorflow:
        found.append(table(tf, num_oov_buckets=9, key_dtype=tf.int32).lookup(tf.constant([4, 77, -1], tf.int32)))
        for settings in {"num_oov_buckets": 9}, {"key_dtype": tf.float32}:
            with pytest.raises(TypeError, match=r"key.dtype"):
                table(tf, **settings)
    np.testing.assert_array_equal(*found)


def test_a_query_can_only_read_its_file(tmp_path):
    with closing(sqlite3.connect(path := str(tmp_path / "a b?.db"))) as database:
        database.executescript("CREATE TABLE t (a, b); INSERT INTO t VALUES ('é', 1.5), (NULL, '7'), (3, NULL)")
    types = "string", "int8", "double"
    agree(lambda tf, _: tf.data.experimental.SqlDataset("sqlite", path, "SELECT *, b FROM t", types))
    for query in ("DELETE FROM t", f"ATTACH '{tmp_path}/other' AS other", f"VACUUM INTO '{tmp_path}/other'"):
        with pytest.raises(tensorlet.errors.InvalidArgumentError, match="authoriz"):
            list(tensorlet.data.experimental.SqlDataset("sqlite", path, query, ("string",)))
    assert len(list(tmp_path.iterdir())) == 1
