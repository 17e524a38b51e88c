"""The same pipelines on TensorFlow and on Tensorlet: specs, cardinalities, elements and errors, over two passes."""

import collections
import gzip
import random
import zlib

import numpy as np
import pytest
import tensorflow

import tensorlet

Pair = collections.namedtuple("Pair", "x y")
MATRIX = np.arange(14, dtype=np.float32).reshape(7, 2)
WORDS = ["a", "bc", "", "def", "g", "a", "bc"]
ROWS = [[1, 2], [], [3], [4, 5, 6], [7]]


def shown(tf, value):
    if isinstance(value, dict):
        return {key: shown(tf, part) for key, part in value.items()}, list(value)
    if isinstance(value, tuple):
        return type(value).__name__, [shown(tf, part) for part in value]
    if isinstance(value, tf.data.Dataset):
        return "dataset", int(value.cardinality()), one_pass(tf, value)
    if isinstance(value, tf.experimental.Optional):
        return "optional", shown(tf, value.get_value()) if value.has_value() else None
    if isinstance(value, tf.SparseTensor):
        return "sparse", shown(tf, (value.indices, value.values, value.dense_shape))
    if isinstance(value, tf.RaggedTensor):
        return "ragged", value.dtype.name, value.row_splits.dtype.name, value.shape.as_list(), value.to_list()
    return value if value is None else (value.dtype.name, value.shape.as_list(), np.asarray(value).tolist())


def described(tf, spec):
    def leaf(spec):
        if isinstance(spec, tf.data.DatasetSpec | tf.OptionalSpec):
            return type(spec).__name__, described(tf, spec._serialize()[0])
        return type(spec).__name__, [str(getattr(part, "name", part)) for part in spec._serialize()[:3]]

    return repr(tf.nest.map_structure(leaf, spec))


def one_pass(tf, dataset, limit=60):
    iterator, seen = iter(dataset), []
    while len(seen) < limit:
        try:
            seen.append(shown(tf, next(iterator)))
        except StopIteration:
            assert not iterator.get_next_as_optional().has_value()
            break
        except tf.errors.OpError as error:
            seen.append(type(error).__name__)
    return seen


def outcome(tf, make):
    dataset = make(tf, tf.data.Dataset)
    return described(tf, dataset.element_spec), int(dataset.cardinality()), one_pass(tf, dataset), one_pass(tf, dataset)


def agree(make):
    assert outcome(tensorlet, make) == outcome(tensorflow, make)


def runs(tf, count=6):
    return tf.data.Dataset.range(count).map(lambda n: tf.range(n))


def sparse(tf):
    return tf.SparseTensor([[0, 1], [2, 0], [2, 2], [4, 1]], [1.0, 2.0, 3.0, 4.0], [5, 3])


def faulty(tf, **options):
    """Its elements 2 and 6 are errors."""
    return tf.data.Dataset.range(9).map(lambda n: 100 // ((n - 2) * (n - 6)), **options)


def numbers(count, word):
    for n in range(count):
        yield n, {"w": word, "v": np.arange(n, dtype=np.float64)}


def composites(tf):
    def items():
        yield tf.ragged.constant(ROWS), sparse(tf), [1, 2]
        yield tf.ragged.constant([[8]]), sparse(tf), [3, 4]

    specs = tf.RaggedTensorSpec([None, None], tf.int32), tf.SparseTensorSpec([5, 3]), tf.TensorSpec([2], tf.int32)
    return tf.data.Dataset.from_generator(items, output_signature=specs)


def failing():
    yield 1
    raise KeyError("no more")


PIPELINES = {
    "tensors": lambda tf, D: D.from_tensors({"b": ([1, 2], "a"), "a": Pair(1.5, None)}),
    "slices": lambda tf, D: D.from_tensor_slices((MATRIX, {"w": WORDS, "none": None})),
    "no slices": lambda tf, D: D.from_tensor_slices(np.zeros((0, 2))).batch(2),
    "slices of a variable": lambda tf, D: D.from_tensor_slices(tf.Variable(MATRIX)),
    "batches of slices": lambda tf, D: D.from_tensor_slices((MATRIX, WORDS)).batch(3),
    "whole batches": lambda tf, D: D.from_tensor_slices((MATRIX, WORDS)).skip(1).batch(4, True),
    "range": lambda tf, D: D.range(7, -2, -3, output_type=tf.float32),
    "counter": lambda tf, D: D.counter(3, -2, tf.int32),
    "random": lambda tf, D: D.random(5),
    "random anew": lambda tf, D: D.random(5, True).take(3).repeat(2),
    "enumerate": lambda tf, D: D.from_tensor_slices(WORDS).enumerate(4),
    "zip": lambda tf, D: D.zip({"b": D.range(3), "a": (runs(tf), D.range(9).repeat())}),
    "generator": lambda tf, D: D.from_generator(
        numbers,
        args=(3, "w"),
        output_signature=(tf.TensorSpec([], tf.int32), {"v": tf.TensorSpec([None]), "w": tf.TensorSpec([], tf.string)}),
    ),
    "generator by types": lambda tf, D: D.from_generator(
        lambda: numbers(3, "é"), (tf.float32, {"v": tf.int64, "w": tf.string}), ([], {"v": [None], "w": None})
    ),
    "generator of other numbers": lambda tf, D: D.from_generator(
        lambda: [np.array([1.5]), [2.5]], output_signature=tf.TensorSpec([1], tf.int32)
    ),
    "generator of composites": lambda tf, D: composites(tf),
    "generator that fails": lambda tf, D: D.from_generator(failing, tf.int32),
    "generator of a wrong shape": lambda tf, D: D.from_generator(lambda: [[1], [1, 2], [3]], tf.int32, [1]),
    "generators interleaved": lambda tf, D: D.range(4).interleave(
        lambda n: D.from_generator(range, tf.int64, [], args=[n]), 2, num_parallel_calls=2
    ),
    "map to a list": lambda tf, D: D.range(3).map(lambda n: [n, [n, n], None, "a"]),
    "map of a named tuple": lambda tf, D: D.from_tensor_slices(Pair(MATRIX, WORDS)).map(lambda p: Pair(p.y, p.x * 2)),
    "map with captures": lambda tf, D: D.range(4).map(
        lambda n, v=tf.Variable(2.0), c=tf.constant([1.0, 2.0]): tf.cast(n, tf.float32) * v + c, 2  # noqa: B008
    ),
    "map with a seed": lambda tf, D: D.range(3).map(lambda _: tf.random.uniform([], seed=4)).repeat(2),
    "map of Python": lambda tf, D: D.range(9).map(lambda n: tf.numpy_function(np.square, [n], tf.int64), 3).prefetch(2),
    "filter": lambda tf, D: D.from_tensor_slices((MATRIX, WORDS)).filter(lambda x, w: w != "bc"),
    "take while": lambda tf, D: D.range(9).take_while(lambda n: n != 4),
    "unique": lambda tf, D: D.from_tensor_slices(WORDS).unique(),
    "scan": lambda tf, D: D.range(4).scan(
        {"all": tf.zeros([0], tf.int64)}, lambda s, n: ({"all": tf.concat([s["all"], [n]], 0)}, (s["all"], n))
    ),
    "padded": lambda tf, D: D.zip(runs(tf), D.from_tensor_slices(WORDS).batch(2)).padded_batch(3),
    "padded to a shape": lambda tf, D: runs(tf).padded_batch(4, [7], np.int64(-1), True),
    "padded too little": lambda tf, D: runs(tf).padded_batch(2, [2]),
    "one padding": lambda tf, D: runs(tf).map(lambda x: (x, {"n": x[1:, None]})).padded_batch(4, None, np.int64(9)),
    "ragged batch": lambda tf, D: runs(tf).map(lambda x: (x, tf.size(x), x[:, None], x[None])).ragged_batch(4),
    "ragged batch of int32": lambda tf, D: runs(tf).ragged_batch(2, True, tf.int32),
    "sparse batch": lambda tf, D: runs(tf).sparse_batch(4, [None]),
    "sparse slices": lambda tf, D: D.from_tensor_slices(sparse(tf)).batch(2).map(lambda s: (s, tf.sparse.to_dense(s))),
    "sparse rows": lambda tf, D: D.from_tensors((sparse(tf), np.arange(5))).unbatch(),
    "ragged slices": lambda tf, D: D.from_tensor_slices(tf.ragged.constant(ROWS)),
    "ragged twice": lambda tf, D: D.from_tensor_slices(tf.ragged.constant(ROWS)).batch(2).map(lambda r: -r).batch(2),
    "ragged rows": lambda tf, D: D.from_tensors(tf.ragged.constant([ROWS, [[9]]])).unbatch().unbatch(),
    "rebatch": lambda tf, D: D.range(11).batch(4).rebatch(3),
    "rebatch by turns": lambda tf, D: D.range(11).batch(4).rebatch([2, 5, 1], True),
    "rebatch evenly": lambda tf, D: D.range(12).batch(4, True).rebatch(2),
    "rebatch ragged": lambda tf, D: D.from_tensor_slices(tf.ragged.constant([ROWS, ROWS[1:]])).rebatch(3),
    "unbatch": lambda tf, D: D.from_tensor_slices((MATRIX, WORDS)).batch(3, True).unbatch(),
    "buckets": lambda tf, D: runs(tf, 9).bucket_by_sequence_length(lambda x: tf.shape(x)[0], [3, 6], [2, 2, 3]),
    "buckets to boundaries": lambda tf, D: runs(tf, 6).bucket_by_sequence_length(
        tf.size, [3, 6], [2, 2, 2], pad_to_bucket_boundary=True, padding_values=np.int64(7)
    ),
    "groups": lambda tf, D: D.range(11).group_by_window(
        lambda n: 2 - n % 3, lambda key, w: w.batch(9).map(lambda b: (key, b)), window_size_func=lambda key: key + 2
    ),
    "windows": lambda tf, D: D.from_tensor_slices({"x": MATRIX, "w": WORDS}).window(3, 2, 2),
    "datasets as slices": lambda tf, D: D.from_tensor_slices([D.range(2), D.range(5, 8)]).interleave(lambda d: d, 2),
    "optionals": lambda tf, D: D.range(2).map(lambda n: tf.experimental.Optional.from_value((n, {"a": "b"}))),
    "empty optionals": lambda tf, D: D.from_tensors(tf.experimental.Optional.empty(tf.TensorSpec([2]))).repeat(2),
    "concatenate": lambda tf, D: D.from_tensors([1, 2]).concatenate(D.from_tensors([3])),
    "choose": lambda tf, D: D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat(), False),
    "choose to the first end": lambda tf, D: D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat(9)),
    "sample": lambda tf, D: D.sample_from_datasets([D.range(9), D.range(20, 25), D.range(1)], [0.7, 0.3, 0.0], seed=3),
    "sample evenly": lambda tf, D: D.sample_from_datasets([D.range(9), D.range(20, 25)], None, 3, True),
    "sample by a dataset": lambda tf, D: D.sample_from_datasets(
        [D.range(9), D.range(20, 25)], D.from_tensors([0.2, 0.8]).repeat(), seed=1
    ),
    "shuffle": lambda tf, D: D.range(20).shuffle(7, seed=2),
    "shuffle once": lambda tf, D: D.range(9).shuffle(99, 0, False).repeat(2),
    "shuffle and repeat": lambda tf, D: D.range(9).shuffle(4, seed=2).repeat(2),
    "shuffle, batch and repeat": lambda tf, D: D.range(9).shuffle(4, seed=2).batch(2).repeat(2),
    "shuffle all": lambda tf, D: runs(tf).filter(lambda _: True).shuffle(tf.data.UNKNOWN_CARDINALITY, seed=2),
    "shuffle by a tensor": lambda tf, D: D.range(3).flat_map(lambda n: D.range(5).shuffle(5, seed=n)),
    "cache": lambda tf, D: D.range(9).shuffle(9, seed=1).cache(),
    "cache in part": lambda tf, D: D.range(9).shuffle(9, seed=1).cache().take(3),
    "a declared number": lambda tf, D: D.range(3).apply(tf.data.experimental.assert_cardinality(4)).take(3),
    "list": lambda tf, D: tf.data.experimental.from_list([(1, "a"), (2, "b")]),
    "older forms": lambda tf, D: tf.data.experimental.Counter(2)
    .apply(tf.data.experimental.take_while(lambda n: n < 9))
    .apply(tf.data.experimental.map_and_batch(lambda n: n // 2, 3))
    .apply(tf.data.experimental.unbatch())
    .apply(tf.data.experimental.unique()),
    "errors": lambda tf, D: faulty(tf),
    "errors on threads": lambda tf, D: faulty(tf, num_parallel_calls=2).prefetch(3),
    "errors ignored": lambda tf, D: faulty(tf).ignore_errors(),
    "errors in a zip": lambda tf, D: D.zip(faulty(tf), D.range(20)),
    "errors in windows": lambda tf, D: faulty(tf).window(2, 1),
    "errors when taking": lambda tf, D: faulty(tf).take(4),
    "errors when shuffling": lambda tf, D: faulty(tf).shuffle(3, seed=1),
    "errors within": lambda tf, D: D.range(2).flat_map(lambda _: faulty(tf)),
    "unequal shapes": lambda tf, D: D.from_tensor_slices([1, 1, 1, 2, 2, 2]).map(tf.range).take(9).batch(2),
}  # fmt: skip


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_agrees(name):
    agree(PIPELINES[name])


def random_stage(tf, dataset, r, depth):
    """The elements stay int64 scalars."""
    D, n, m, flag = tf.data.Dataset, r.randint(1, 5), r.randint(1, 3), r.random() < 0.5
    threads = r.choice([None, 1, tf.data.AUTOTUNE])
    other = lambda: random_pipeline(tf, r, depth + 1)  # noqa: E731
    stages = [
        lambda: dataset.map(lambda x: x * n + m, threads),
        lambda: dataset.filter(lambda x: x % (m + 1) != 0),
        lambda: dataset.take(r.randint(-1, 12)),
        lambda: dataset.skip(r.randint(-1, 4)),
        lambda: dataset.repeat(m - flag),
        lambda: dataset.shard(n, r.randrange(n)),
        lambda: dataset.shuffle(n, seed=m, reshuffle_each_iteration=False),
        lambda: dataset.batch(n, flag).map(tf.reduce_sum),
        lambda: dataset.batch(n, flag).unbatch(),
        lambda: dataset.batch(n).rebatch(m, flag).map(tf.reduce_sum),
        lambda: dataset.window(n, m, r.randint(1, 2), flag).map(
            lambda w: w.reduce(np.int64(0), lambda s, x: 3 * s + x)
        ),
        lambda: dataset.flat_map(lambda x: D.range(x, x + x % 3)),
        lambda: dataset.interleave(lambda x: D.range(x, x + x % 4), n, m, threads),
        lambda: dataset.scan(np.int64(1), lambda s, x: (s + x, s)),
        lambda: dataset.group_by_window(lambda x: x % m, lambda _, w: w.take(2), n),
        lambda: dataset.enumerate(n).map(lambda i, x: i * x),
        lambda: dataset.prefetch(n),
        lambda: dataset.cache(),
        lambda: dataset.unique(),
        lambda: dataset.concatenate(other()),
        lambda: D.zip(dataset, other()).map(lambda x, y: x - y),
    ]
    return r.choice(stages)()


def random_pipeline(tf, r, depth=0):
    count = r.randint(0, 16)
    dataset = r.choice([tf.data.Dataset.range, lambda n: tf.data.Dataset.from_tensor_slices(np.arange(n))])(count)
    for _ in range(r.randint(1, 5) if depth == 0 else r.randint(0, 2 - depth)):
        dataset = random_stage(tf, dataset, r, depth)
    return dataset


@pytest.mark.parametrize("seed", range(40))
def test_a_random_pipeline_agrees(seed):
    agree(lambda tf, D: random_pipeline(tf, random.Random(seed)))


def test_the_global_seed_decides_an_order():
    def make(tf, D):
        tf.random.set_seed(11)
        try:
            return D.zip(D.range(9).shuffle(9), D.range(9).shuffle(9), D.range(9).shuffle(9, seed=1))
        finally:
            tf.random.set_seed(None)

    agree(make)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_files_agree(tmp_path, compression):
    pack = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}[compression]
    for name, text in {"a": b"one\r\n\nt\rwo\n", "b": b"x", "c": b"three\nfour"}.items():
        (tmp_path / f"{name}.txt").write_bytes(pack(text))
        (tmp_path / f"{name}.bin").write_bytes(pack(b"HH" + text * 3 + b"F"))
        with tensorflow.io.TFRecordWriter(str(tmp_path / f"{name}.rec"), compression) as writer:
            for line in text.split(b"\n"):
                writer.write(line)

    def paths(suffix):
        return sorted(tmp_path.glob(f"*.{suffix}"))

    agree(lambda tf, D: tf.data.TextLineDataset(paths("txt"), compression))
    agree(lambda tf, D: tf.data.FixedLengthRecordDataset(paths("bin"), 3, 2, 1, compression_type=compression))
    agree(lambda tf, D: tf.data.TFRecordDataset(paths("rec"), compression, num_parallel_reads=2))
    agree(lambda tf, D: tf.data.TFRecordDataset(D.list_files(str(tmp_path / "*.rec"), seed=4), compression))
    agree(lambda tf, D: tf.data.TFRecordDataset([tmp_path / "a.bin", *paths("rec")], compression))


def test_csv_files_agree(tmp_path):
    good = b'n,word,x,big\r\n1,"a,""b""\nc",2.5,1\r\n,?,,9999999999\n3,"",1e3,\n'
    (tmp_path / "a.csv").write_bytes(good)
    (tmp_path / "b.csv").write_bytes(good + b"4,d,-1,0")
    (bad := tmp_path / "bad").write_bytes(good + b'1,2\n\nx,y,1,2\n4,a"b,1,2\n5,e,6,7\r6,f,7,8')
    (tmp_path / "one.gz").write_bytes(gzip.compress(b"1\n\n3"))

    def batches(tf, **options):
        return tf.data.experimental.make_csv_dataset(str(tmp_path / "*.csv"), 3, shuffle_seed=1, **options)

    def records(tf, path, *args, **options):
        return tf.data.experimental.CsvDataset(str(path), *args, **options)

    agree(lambda tf, D: records(tf, bad, [70, "-", 0.5, tf.constant(0, tf.int64)], header=True, na_value="?"))
    agree(lambda tf, D: records(tf, tmp_path / "a.csv", [tf.string, ""], exclude_cols=[1, 2]))
    agree(lambda tf, D: records(tf, tmp_path / "a.csv", [tf.string, ""], exclude_cols=[1]).ignore_errors())
    agree(
        lambda tf, D: tf.data.experimental.make_csv_dataset((str(tmp_path / "a.csv"),), 2, num_epochs=1, shuffle=False)
    )
    agree(lambda tf, D: records(tf, tmp_path / "one.gz", [90], "GZIP"))
    agree(lambda tf, D: batches(tf, num_epochs=2, label_name="x", na_value="?"))
    agree(lambda tf, D: batches(tf, num_epochs=1, shuffle=False, select_columns=["x", 0], num_parallel_reads=2))


def test_a_long_line_spans_chunks(tmp_path):
    lines = [b"a" * 40_000_000, b"b"]
    (tmp_path / "long").write_bytes(b"\n".join(lines))
    assert list(tensorlet.data.TextLineDataset(tmp_path / "long").as_numpy_iterator()) == lines


@pytest.mark.parametrize(("writer", "reader"), [(tensorflow, tensorlet), (tensorlet, tensorflow)])
def test_each_reads_the_other_s_cache(tmp_path, monkeypatch, writer, reader):
    monkeypatch.setattr("tensorlet.ops.data.caching._PART_BYTES", 1500)

    def cached(tf, count):
        return tf.data.Dataset.from_tensor_slices((MATRIX, WORDS)).take(count).filter(lambda *_: True).cache(prefix)

    prefix = str(tmp_path / "cache")
    written = one_pass(writer, cached(writer, 7))
    assert len(written) == 7
    assert one_pass(reader, cached(reader, 1)) == written


def test_an_unfinished_pass_leaves_no_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorlet.ops.data.caching._PART_BYTES", 500)
    dataset = tensorlet.data.Dataset.range(20).cache(str(tmp_path / "cache"))
    assert len(list(dataset.take(9))) == 9
    assert not list(tmp_path.iterdir())
    assert len(list(dataset)) == len(list(dataset)) == 20
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="another dataset's"):
        list(tensorlet.data.Dataset.from_tensors(1.0).cache(str(tmp_path / "cache")))


MISTAKES = {
    "unequal rows": lambda tf, D: D.from_tensor_slices(([1, 2], [1, 2, 3])),
    "slices of a scalar": lambda tf, D: D.from_tensor_slices(1),
    "a step of zero": lambda tf, D: D.range(0, 3, 0),
    "an empty batch": lambda tf, D: D.range(3).batch(0),
    "no buffer": lambda tf, D: D.range(3).shuffle(0),
    "no such shard": lambda tf, D: D.range(3).shard(2, 2),
    "no threads": lambda tf, D: D.range(3).map(lambda n: n, 0),
    "a numeric predicate": lambda tf, D: D.range(3).filter(lambda n: n),
    "a map to an object": lambda tf, D: D.range(3).map(lambda n: object()),
    "a zip of a list": lambda tf, D: D.zip([D.range(3), D.range(3)]),
    "other types": lambda tf, D: D.range(3).concatenate(D.from_tensors(1.0)),
    "another state": lambda tf, D: D.range(3).reduce(0.0, lambda s, n: n),
    "a scan without output": lambda tf, D: D.range(3).scan(0, lambda s, n: s),
    "unbatched scalars": lambda tf, D: D.range(3).unbatch(),
    "a short padded shape": lambda tf, D: D.from_tensors([1, 2, 3]).padded_batch(1, [2]),
    "another padding type": lambda tf, D: runs(tf).padded_batch(2, padding_values=0.5),
    "an infinite length": lambda tf, D: len(D.range(3).repeat()),
    "no files": lambda tf, D: D.list_files("no such folder/*.none"),
    "no types": lambda tf, D: D.from_generator(failing),
    "two elements": lambda tf, D: D.range(2).get_single_element(),
    "too many": lambda tf, D: list(D.range(3).apply(tf.data.experimental.assert_cardinality(2))),
    "no such option": lambda tf, D: setattr(tf.data.Options(), "fast", True),
    "an option's type": lambda tf, D: setattr(tf.data.Options().autotune, "enabled", "yes"),
    "no value": lambda tf, D: tf.experimental.Optional.empty(tf.TensorSpec([])).get_value(),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_raises_the_same(name):
    def raised(tf):
        with pytest.raises(Exception) as caught:
            MISTAKES[name](tf, tf.data.Dataset)
        return caught.type.__name__

    assert raised(tensorlet) == raised(tensorflow)


def test_a_dataset_can_grow_in_a_loop():
    dataset = one = tensorlet.data.Dataset.range(1)
    for _ in range(1500):
        dataset = dataset.concatenate(one)
    assert len(list(dataset)) == len(dataset) == 1501


@pytest.mark.parametrize("tf", [tensorflow, tensorlet])
def test_options_pass_down_a_pipeline(tf):
    first, second = tf.data.Options(), tf.data.Options()
    first.experimental_deterministic, first.threading.private_threadpool_size = False, 2
    second.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    second.threading.private_threadpool_size = 3
    found = tf.data.Dataset.range(3).with_options(first).batch(2).with_options(second).take(1).options()
    assert (found.deterministic, found.threading.private_threadpool_size, found.autotune.enabled) == (False, 3, None)
    assert found.experimental_distribute.auto_shard_policy == 2
    assert first.threading.private_threadpool_size == 2


def test_numpy_elements_cannot_change_the_dataset():
    source = MATRIX.copy()
    dataset = tensorlet.data.Dataset.from_tensor_slices((source, WORDS))
    source += 1
    row, word = next(dataset.as_numpy_iterator())
    assert (row.tolist(), word, row.flags.writeable) == ([0, 1], b"a", False)
