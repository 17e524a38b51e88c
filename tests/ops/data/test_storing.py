"""`tests/objects/data/test_storing.py` has the files that pass between the two libraries."""

import sqlite3
import tempfile
from contextlib import closing

import tensorflow as tf
from tensorflow.python.data.ops.save_op import _SaveDataset

from tests.ops.data.test_compounds import recast
from tests.ops.data.test_datasets import _folder, contents, pairs
from tests.ops.harness import suite
from tests.ops.records import REQUIRED, record, scenario

Dataset, raw = tf.data.Dataset, tf.raw_ops
MOVED = {dtype.name: "a stage only moves them" for dtype in REQUIRED}


def new_folder():
    return tempfile.mkdtemp(dir=_folder.name)


@record("SaveDataset", "SaveDatasetV2", "LoadDataset", untestable=MOVED)
def _(g):
    def steps(compression, shard):
        if g.op.endswith("V2"):
            write = contents(_SaveDataset(pairs(), path := new_folder(), shard, compression))
        else:
            write = pairs().save(path := new_folder(), compression, shard)
        loaded = Dataset.load(path, pairs().element_spec, compression)
        return [write, [contents(loaded), loaded.cardinality()]]

    yield scenario(lambda: steps(None, None))
    yield scenario(lambda: steps("GZIP", lambda _, word: tf.cast(tf.strings.length(word), tf.int64)))


@record("SnapshotDatasetV2", untestable=MOVED)
def _(g):
    yield scenario(lambda: [contents(pairs().snapshot(new_folder()))] * 2)


@record("DatasetFingerprint")
def _(g):
    def steps():
        made = [Dataset.range(count).map(lambda n, by=by: n * by) for count, by in [(3, 2), (3, 2), (4, 2), (3, 5)]]
        return [tf.equal(made[0].fingerprint(), [dataset.fingerprint() for dataset in made])]

    yield scenario(steps)


@record("DatasetToTFRecord", "ExperimentalDatasetToTFRecord")
def _(g):
    def steps():
        words, path = pairs().map(lambda _, word: word)._variant_tensor, f"{new_folder()}/records"
        return [getattr(raw, g.op)(input_dataset=words, filename=path, compression_type=""), tf.io.read_file(path)]

    yield scenario(steps)


@record("GetElementAtIndex", untestable=MOVED)
def _(g):
    yield scenario(lambda: [list(tf.data.experimental.at(pairs().skip(1), n)) for n in (0, 3, 4)], fails=True)


@record("SqlDataset", "ExperimentalSqlDataset", untestable=MOVED)
def _(g):
    def steps():
        with closing(sqlite3.connect(path := f"{new_folder()}/db")) as database:
            database.executescript("CREATE TABLE t (a, b); INSERT INTO t VALUES ('x', 300), (NULL, 0)")
        kinds = [(tf.string, tf.int8), (tf.int64, tf.bool), (tf.string,)]
        rows = [tf.data.experimental.SqlDataset("sqlite", path, "SELECT * FROM t", types) for types in kinds]
        return [contents(recast(dataset, g.op)) for dataset in rows]

    yield scenario(steps, fails=True)


test_op = suite(__name__)
