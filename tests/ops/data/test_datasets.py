import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import record, scenario

raw, v1, Dataset = tf.raw_ops, tf.compat.v1, tf.data.Dataset
_folder = tempfile.TemporaryDirectory(prefix="tensorlet-datasets-")
WORDS = ["a", "bc", "", "def", "g"]


def pairs():
    return Dataset.from_tensor_slices((np.arange(10, dtype=np.float32).reshape(5, 2), WORDS))


def runs():
    return Dataset.range(4).map(lambda n: tf.range(n))


def staged(op, source, like=None, **arguments):
    """A stage that the Python API no longer emits. Its elements are like those of `like`."""
    like = source if like is None else like
    structure = like._flat_structure
    if op.startswith("Padded"):
        del structure["output_types"]
    made = getattr(raw, op)(input_dataset=source._variant_tensor, **arguments, **structure)
    return tf.data.experimental.from_variant(made, like.element_spec).with_options(options())


def scaled(threads=None):
    factor = tf.constant(3.0)
    return pairs().map(lambda x, word: (x * factor, word + "!"), threads)


def text_files():
    paths = [Path(_folder.name, name) for name in "abc"]
    for path, text in zip(paths, [b"one\r\n\nt\rwo\n", b"", b"three\nfour"]):
        path.write_bytes(text)
    return tf.data.TextLineDataset(list(map(str, paths)))


def record_file():
    with tf.io.TFRecordWriter(path := str(Path(_folder.name, "records"))) as writer:
        for word in WORDS:
            writer.write(word)
    return path


def csv_file():
    (path := Path(_folder.name, "csv")).write_bytes(b'n,word\n1,"a,\nb"\r\n,\n3,c')
    return str(path)


def source(op, spec=None, **arguments):
    made = getattr(raw, op)(**arguments)
    return tf.data.experimental.from_variant(made, spec or tf.TensorSpec([], tf.string)).with_options(options())


def fixed_records(op, **arguments):
    sizes = {"header_bytes": 2, "record_bytes": 5, "footer_bytes": 5, "buffer_size": 0}
    return source(op, filenames=record_file(), **sizes, **arguments)


def generated():
    start = tf.function(lambda: np.int64(4)).get_concrete_function()
    arguments = {f"{name}_func_other_args": [] for name in ("init", "next", "finalize")}
    functions = {"init_func": start, "next_func": DOUBLE, "finalize_func": DOUBLE}
    return source(
        "GeneratorDataset", Dataset.range(0).element_spec, **arguments, **functions, **Dataset.range(0)._flat_structure
    )


def interleaved(op):
    sizes = {"cycle_length": 2, "block_length": 2, "num_parallel_calls": 2}
    return staged(op, Dataset.range(5), other_arguments=[], f=SPREAD, **sizes)


def options():
    """No rewriting, which TensorFlow cannot do on some old stages."""
    chosen = tf.data.Options()
    chosen.autotune.enabled = chosen.experimental_optimization.apply_default_optimizations = False
    return chosen


NONE = tf.constant([], tf.string).numpy()
DOUBLE = tf.function(lambda n: n * 2).get_concrete_function(tf.TensorSpec([], tf.int64))
SPREAD = tf.function(lambda n: Dataset.range(n)._variant_tensor).get_concrete_function(tf.TensorSpec([], tf.int64))
SEEDS = {"seed": 3, "seed2": 4}
PIPELINES = {
    "GeneratorDataset": lambda: [generated().take(3)],
    "TFRecordDataset": lambda: [tf.data.TFRecordDataset(record_file())],
    "TFRecordDatasetV2": lambda: [
        source("TFRecordDatasetV2", filenames=[record_file()], compression_type="", buffer_size=0, byte_offsets=[17])
    ],
    "FixedLengthRecordDataset": lambda: [fixed_records("FixedLengthRecordDataset")],
    "FixedLengthRecordDatasetV2": lambda: [fixed_records("FixedLengthRecordDatasetV2", compression_type="")],
    "CSVDatasetV2": lambda: [tf.data.experimental.CsvDataset(csv_file(), [70, "-"], header=True)],
    "RandomDataset": lambda: [Dataset.random(3).take(3)],
    "RandomDatasetV2": lambda: [Dataset.random(3, True).take(3).repeat(2)],
    "ShuffleDataset": lambda: [pairs().shuffle(3, 1, flag).repeat(2) for flag in (False, True)],
    **dict.fromkeys(
        ["ShuffleDatasetV3", "DummySeedGenerator"],
        lambda: [staged("ShuffleDatasetV3", pairs(), buffer_size=4, seed_generator=raw.DummySeedGenerator(), **SEEDS)],
    ),
    "CacheDataset": lambda: [pairs().shuffle(5, 1).cache().repeat(2)],
    **dict.fromkeys(
        ["CacheDatasetV2", "DummyMemoryCache"],
        lambda: [staged("CacheDatasetV2", pairs(), filename="", cache=raw.DummyMemoryCache()).repeat(2)],
    ),
    "InterleaveDataset": lambda: [runs().interleave(Dataset.from_tensor_slices, 2, 2)],
    "ParallelInterleaveDatasetV2": lambda: [interleaved("ParallelInterleaveDatasetV2")],
    "ParallelInterleaveDatasetV3": lambda: [interleaved("ParallelInterleaveDatasetV3")],
    "ParallelInterleaveDatasetV4": lambda: [runs().interleave(Dataset.from_tensor_slices, 3, 1, 2)],
    "DirectedInterleaveDataset": lambda: [Dataset.choose_from_datasets([pairs(), scaled()], Dataset.range(2).repeat())],
    "GroupByWindowDataset": lambda: [Dataset.range(9).group_by_window(lambda n: n % 2, lambda _, w: w.batch(9), 3)],
    "WindowDataset": lambda: [Dataset.range(9).window(3, 4, 2).flat_map(lambda window: window.batch(9))],
    "ParallelBatchDataset": lambda: [scaled().batch(2, True, num_parallel_calls=2)],
    "RebatchDatasetV2": lambda: [pairs().batch(3).rebatch(2)],
    "DenseToSparseBatchDataset": lambda: [runs().sparse_batch(3, [5]).map(tf.sparse.to_dense)],
    "ShardDataset": lambda: [pairs().shard(2, 1)],
    "UniqueDataset": lambda: [runs().unbatch().unique()],
    "IgnoreErrorsDataset": lambda: [FAILURES["MapDataset"]().ignore_errors()],
    "AssertCardinalityDataset": lambda: [runs().unbatch().apply(tf.data.experimental.assert_cardinality(6))],
    "TensorDataset": lambda: [Dataset.from_tensors(([1, 2], "a"))],
    "TensorSliceDataset": lambda: [pairs(), Dataset.from_tensor_slices(np.zeros((0, 2)))],
    "RangeDataset": lambda: [Dataset.range(3), Dataset.range(7, 0, -3, output_type=tf.float32), Dataset.range(2, 1)],
    "TextLineDataset": lambda: [text_files()],
    "MapDataset": lambda: [scaled(), runs()],
    "ParallelMapDatasetV2": lambda: [scaled(2)],
    "ParallelMapDataset": lambda: [
        staged("ParallelMapDataset", Dataset.range(3), other_arguments=[], num_parallel_calls=2, f=DOUBLE)
    ],
    "FlatMapDataset": lambda: [runs().flat_map(Dataset.from_tensor_slices)],
    "FilterDataset": lambda: [pairs().filter(lambda x, word: tf.not_equal(word, ""))],
    "TakeWhileDataset": lambda: [pairs().take_while(lambda x, word: tf.not_equal(word, ""))],
    "ScanDataset": lambda: [pairs().scan(("", 0.0), lambda kept, pair: ((kept[0] + pair[1], pair[0][0]), kept))],
    "BatchDatasetV2": lambda: [pairs().batch(2), pairs().batch(2, drop_remainder=True)],
    "BatchDataset": lambda: [staged("BatchDataset", pairs(), pairs().batch(2), batch_size=2)],
    "PaddedBatchDatasetV2": lambda: [runs().padded_batch(3), runs().padded_batch(3, [5], np.int64(-1), True)],
    "PaddedBatchDataset": lambda: [
        staged(
            "PaddedBatchDataset", runs(), runs().padded_batch(3), batch_size=3, padded_shapes=[[-1]],
            padding_values=[np.int64(9)],
        )
    ],
    "UnbatchDataset": lambda: [runs().unbatch()],
    "RepeatDataset": lambda: [runs().repeat(2), runs().repeat().take(9), runs().take(0).repeat(), runs().repeat(0)],
    "TakeDataset": lambda: [runs().take(n) for n in (2, 9, -1)],
    "SkipDataset": lambda: [runs().skip(n) for n in (2, 9, -1)],
    "ZipDataset": lambda: [Dataset.zip(pairs(), runs()), pairs().enumerate()],
    "ConcatenateDataset": lambda: [pairs().concatenate(scaled())],
    "RewriteDataset": lambda: [pairs().enumerate(5)],
    "PrefetchDataset": lambda: [pairs().prefetch(2)],
    "OptionsDataset": lambda: [pairs().with_options(options())],
    "ModelDataset": lambda: [staged("ModelDataset", pairs())],
    "FinalizeDataset": lambda: [staged("FinalizeDataset", pairs())],
    "OptimizeDataset": lambda: [staged("OptimizeDataset", pairs(), optimizations=NONE)],
    "OptimizeDatasetV2": lambda: [
        staged(
            "OptimizeDatasetV2", pairs(), optimizations_enabled=NONE, optimizations_disabled=NONE,
            optimizations_default=NONE,
        )
    ],
    "MaxIntraOpParallelismDataset": lambda: [
        staged("MaxIntraOpParallelismDataset", pairs(), max_intra_op_parallelism=1)
    ],
    "PrivateThreadPoolDataset": lambda: [staged("PrivateThreadPoolDataset", pairs(), num_threads=1)],
}  # fmt: skip
FAILURES = {
    "AssertCardinalityDataset": lambda: runs().apply(tf.data.experimental.assert_cardinality(6)),
    "MapDataset": lambda: Dataset.range(3).map(lambda n: tf.gather([1, 2], n)),
    "BatchDatasetV2": lambda: runs().batch(2),
    "PaddedBatchDatasetV2": lambda: runs().padded_batch(4, [2]),
}


def contents(dataset):
    """Every element, as text."""

    def add(text, element):
        parts = tf.nest.flatten(element, expand_composites=True)
        return text + tf.strings.format("{}|" * len(parts), parts, summarize=-1)

    return dataset.reduce("", add)


@record(*PIPELINES)
def _(g):
    yield scenario(lambda: [[contents(dataset) for dataset in PIPELINES[g.op]()]] * 2)
    if g.op in FAILURES:
        yield scenario(lambda: [contents(FAILURES[g.op]())], fails=True)


@record("ReduceDataset")
def _(g):
    def build():
        x, seen = v1.placeholder(tf.float32, [None, 2]), tf.Variable(0.0)
        rows = Dataset.from_tensor_slices(x).map(lambda row: row + seen.assign_add(1))
        total = rows.reduce(tf.zeros([2]), lambda total, row: total * 2 + row)
        return [seen.initializer, *((total, {x: g.array((n, 2))}) for n in (3, 0, 4)), seen.value()]

    yield scenario(build)


@record("DatasetCardinality")
def _(g):
    yield scenario(lambda: [[data.cardinality() for data in (pairs().batch(2), runs().repeat(), runs().unbatch())]])


@record("IteratorToStringHandle", "IteratorFromStringHandle", "IteratorFromStringHandleV2")
def _(g):
    def build():
        handle = v1.data.make_one_shot_iterator(pairs()).string_handle()
        find = raw.IteratorFromStringHandleV2 if g.op.endswith("V2") else raw.IteratorFromStringHandle
        return [raw.IteratorGetNext(iterator=find(string_handle=handle), **pairs()._flat_structure)] * 2

    yield scenario(build)


@record("DatasetToSingleElement")
def _(g):
    yield scenario(lambda: [list(pairs().batch(9).get_single_element())])
    for size in (0, 2):
        yield scenario(lambda size=size: [Dataset.range(size).get_single_element()], fails=True)


@record("InitializeTableFromDataset")
def _(g):
    def build():
        entries = Dataset.from_tensor_slices(WORDS).enumerate().map(lambda index, word: (word, index))
        table = tf.data.experimental.table_from_dataset(entries, default_value=-1, key_dtype=tf.string)
        return [v1.tables_initializer(), table.lookup(tf.constant(["def", "x", ""]))]

    yield scenario(build)


@record("Iterator", "IteratorV2", "MakeIterator", "IteratorGetNext", "IteratorGetNextSync", "IteratorGetNextAsOptional")
def _(g):
    def steps():
        x = v1.placeholder(tf.int32, [None])
        dataset = Dataset.from_tensor_slices(x)
        create = raw.Iterator if g.op == "Iterator" else raw.IteratorV2
        handle = create(shared_name="", container="", **dataset._flat_structure)
        start = raw.MakeIterator(dataset=dataset._variant_tensor, iterator=handle)
        take = getattr(raw, g.op if "GetNext" in g.op else "IteratorGetNext")(
            iterator=handle, **dataset._flat_structure
        )
        if "Optional" in g.op:
            take = raw.OptionalHasValue(optional=take)
        return [(start, {x: [4, 5, 6]}), take, take, (start, {x: [7]}), take, take]

    yield scenario(steps, fails="Optional" not in g.op)
    yield scenario(lambda: steps()[1:2], fails=True)


@record("AnonymousIterator", "AnonymousIteratorV2", "AnonymousIteratorV3", "DeleteIterator")
def _(g):
    @tf.function
    def second():
        dataset = pairs()
        structure = dataset._flat_structure
        made = getattr(raw, "AnonymousIteratorV2" if g.op == "DeleteIterator" else g.op)(**structure)
        handle, *deleter = tf.nest.flatten(made)
        raw.MakeIterator(dataset=dataset._variant_tensor, iterator=handle)
        elements = [raw.IteratorGetNext(iterator=handle, **structure) for _ in range(2)]
        if deleter:
            raw.DeleteIterator(handle=handle, deleter=deleter[0])
        return elements[1]

    yield scenario(lambda: [second()] * 2)


@record("OneShotIterator")
def _(g):
    yield scenario(lambda: [list(v1.data.make_one_shot_iterator(pairs().batch(3)).get_next())] * 3, fails=True)


test_op = suite(__name__)


def test_an_error_does_not_pass_for_the_end():
    with tf.Graph().as_default() as graph:
        name = v1.data.make_one_shot_iterator(Dataset.from_tensor_slices([0, 1]).map(lambda x: 1 // x)).get_next().name
    with tensorlet.Graph().as_default(), tensorlet.compat.v1.Session() as session:
        tensorlet.import_graph_def(graph.as_graph_def(), name="")
        with pytest.raises(tensorlet.errors.InvalidArgumentError):
            session.run(name)
        assert session.run(name) == 1
