"""Stages that only saved graphs hold. Each pipeline's last stage is turned into the op under test."""

import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops.dataset_ops import _VariantDataset
from tensorflow.python.framework import op_def_registry

from tests.ops.data import test_datasets as others
from tests.ops.harness import suite
from tests.ops.records import REQUIRED, record, scenario

Dataset, extra, v1 = tf.data.Dataset, tf.data.experimental, tf.compat.v1


def examples():
    def example(n):
        features = {key: tf.train.Feature(int64_list={"value": range(size)}) for key, size in zip("abc", (n, 1, 2 - n))}
        return tf.train.Example(features={"feature": features}).SerializeToString()

    return Dataset.from_tensor_slices([*map(example, range(3))]).batch(2)


def parsed(ragged):
    features = {"a": tf.io.VarLenFeature(tf.int64), "b": tf.io.FixedLenFeature([], tf.int64)}
    return examples().apply(
        extra.parse_example_dataset(features | ({"c": tf.io.RaggedFeature(tf.int64)} if ragged else {}))
    )


def reduced():
    reducer = extra.Reducer(lambda key: key * 100, lambda total, n: total + n, lambda total: -total)
    return Dataset.range(7).apply(extra.group_by_reducer(lambda n: 2 - n % 3, reducer))


def sliding(op):
    made = Dataset.range(7).batch(3)
    sizes = {"window_size": 3, "window_shift": 2, "window_stride": 2} | (
        {} if "Exp" in op else {"drop_remainder": False}
    )
    return others.staged(op, Dataset.range(8), made, **sizes)


def interleaved(op):
    sizes = {"cycle_length": 2, "block_length": 2, "buffer_output_elements": 2, "prefetch_input_elements": 1}
    sizes |= {"deterministic": "true"} if "Legacy" in op else {"sloppy": False}
    return others.staged(op, Dataset.range(5), other_arguments=[], f=others.SPREAD, **sizes)


def matching(op):
    others.text_files()
    return others.source(op, patterns=[f"{others._folder.name}/{pattern}" for pattern in ("c", "[ab]")])


def shuffled(op):
    further = {"seed_generator": tf.raw_ops.DummySeedGenerator()} if op.endswith("V2") else {}
    return others.staged(op, others.pairs(), buffer_size=3, count=3, **others.SEEDS, **further)


def doubled(op):
    sizes = {"batch_size": 2, "num_parallel_calls": 2, "drop_remainder": False}
    return others.staged(op, Dataset.range(5), Dataset.range(5).batch(2), other_arguments=[], f=others.DOUBLE, **sizes)


def recast(dataset, op):
    """The last stage as an older op, with as many of its inputs and attrs as that takes."""
    node, facts = dataset._variant_tensor.op, op_def_registry.get(op)
    attrs = {attr.name: node.node_def.attr[attr.name] for attr in facts.attr if attr.name in node.node_def.attr}
    inputs = node.inputs[:-1] if "CSV" in op else node.inputs
    made = node.graph.create_op(op, list(inputs), [tf.variant], attrs=attrs).outputs[0]
    return _VariantDataset(made, dataset.element_spec).with_options(others.options())


def old(build):
    return lambda op: recast(build(), op)


def names(stem, *more):
    return stem, f"Experimental{stem}", *more


SPARSE = tf.sparse.from_dense([[0, 1, 2], [0, 0, 0], [3, 0, 0]])
PIPELINES = {
    ("ListDataset",): lambda op: extra.from_list([(1, "a"), (2, "b")]),
    ("SparseTensorSliceDataset",): lambda op: v1.data.Dataset.from_sparse_tensor_slices(
        tf.SparseTensor(SPARSE.indices.numpy(), SPARSE.values.numpy(), [3, 3])
    ),
    names("MatchingFilesDataset"): matching,
    names("MapAndBatchDataset"): doubled,
    ("ShuffleAndRepeatDataset", "ShuffleAndRepeatDatasetV2"): shuffled,
    names("ParallelInterleaveDataset", "LegacyParallelInterleaveDatasetV2"): interleaved,
    names("SlidingWindowDataset"): sliding,
    names("GroupByReducerDataset"): old(reduced),
    names("ParseExampleDataset"): old(lambda: parsed(False)),
    ("ParseExampleDatasetV2",): lambda op: parsed(True).map(lambda x: x | {"c": x["c"].to_tensor()}),
    names("CSVDataset"): old(lambda: extra.CsvDataset(others.csv_file(), [70, "-"], header=True)),
    ("ExperimentalDenseToSparseBatchDataset",): old(lambda: others.runs().sparse_batch(2, [4])),
    ("ExperimentalUnbatchDataset",): old(lambda: Dataset.range(5).batch(2).unbatch()),
    ("ExperimentalTakeWhileDataset",): old(lambda: Dataset.range(5).take_while(lambda n: tf.not_equal(n, 3))),
    ("ExperimentalScanDataset",): old(lambda: Dataset.range(4).scan(np.int64(1), lambda a, b: (a + b, a))),
    ("ExperimentalGroupByWindowDataset",): old(
        lambda: Dataset.range(5).group_by_window(lambda n: n % 2, lambda _, window: window.batch(2), 2)
    ),
    ("ExperimentalDirectedInterleaveDataset",): old(
        lambda: Dataset.choose_from_datasets([Dataset.range(1), Dataset.range(5, 9)], Dataset.range(2).repeat(3))
    ),
    ("ParallelFilterDataset",): lambda op: others.staged(
        op, Dataset.range(5), other_arguments=[], num_parallel_calls=2,
        predicate=tf.function(lambda n: n > 1).get_concrete_function(tf.TensorSpec([], tf.int64)),
    ),
    ("ExperimentalUniqueDataset",): old(lambda: Dataset.range(2).repeat(2).unique()),
    ("ExperimentalIgnoreErrorsDataset",): old(lambda: Dataset.range(3).map(lambda n: 6 // n).ignore_errors()),
    ("ExperimentalRandomDataset",): lambda op: recast(Dataset.random(3), op).take(3),
    ("ExperimentalMaxIntraOpParallelismDataset",): lambda op: others.staged(
        op, others.pairs(), max_intra_op_parallelism=1
    ),
    ("ExperimentalPrivateThreadPoolDataset",): lambda op: others.staged(op, others.pairs(), num_threads=1),
}  # fmt: skip
BUILDERS = {op: build for ops, build in PIPELINES.items() for op in ops}


@record(*BUILDERS, untestable={dtype.name: "a stage only moves them" for dtype in REQUIRED})
def _(g):
    yield scenario(lambda: [others.contents(BUILDERS[g.op](g.op))])


@record("ExperimentalDatasetCardinality")
def _(g):
    yield scenario(lambda: [tf.raw_ops.ExperimentalDatasetCardinality(input_dataset=others.pairs()._variant_tensor)])


@record("SerializeIterator", "DeserializeIterator")
def _(g):
    def steps():
        iterator = v1.data.make_initializable_iterator(others.pairs().shuffle(3, 1).repeat(2))
        saveable = extra.make_saveable_from_iterator(iterator)
        prefix, take, spec = f"{others._folder.name}/place", list(iterator.get_next()), saveable.specs[0]
        save = tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["it"], shape_and_slices=[""], tensors=[spec.tensor])
        stored = tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=["it"], shape_and_slices=[""], dtypes=[tf.variant])
        return [iterator.initializer, take, take, save, *[take] * 5, saveable.restore(stored, None), *[take] * 5]

    yield scenario(steps)


@record(
    "ShuffleDatasetV2", "AnonymousSeedGenerator", "AnonymousMemoryCache",
    untestable={dtype.name: "a stage only moves them" for dtype in REQUIRED},
)  # fmt: skip
def _(g):
    def steps():
        """As TensorFlow 2.0 to 2.2 wrote them."""
        seeds = tf.raw_ops.AnonymousSeedGenerator(**others.SEEDS, reshuffle=False)
        cache = tf.raw_ops.AnonymousMemoryCache()
        mixed = others.staged("ShuffleDatasetV2", others.pairs(), buffer_size=4, seed_generator=seeds.handle)
        return [others.contents(others.staged("CacheDatasetV2", mixed.repeat(2), filename="", cache=cache.handle))]

    yield scenario(steps)


@record("WrapDatasetVariant", "UnwrapDatasetVariant")
def _(g):
    def steps():
        wrapped = tf.raw_ops.WrapDatasetVariant(input_handle=others.pairs()._variant_tensor)
        back = tf.raw_ops.UnwrapDatasetVariant(input_handle=wrapped)
        return [others.contents(_VariantDataset(back, others.pairs().element_spec))]

    yield scenario(steps)


test_op = suite(__name__)
