import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.context import Context, Environment
from tensorlet.filesystem.access import FileAccess
from tensorlet.ops.state import tables
from tensorlet.ops.state.table_storage import StaticTable
from tests.ops.harness import suite
from tests.ops.records import REQUIRED, case, record, rejects, scenario
from tests.ops.texts import text

FOLDER = tempfile.TemporaryDirectory()
NO_SUCH_TABLE = {dtype.name: "TensorFlow has no table of this type" for dtype in REQUIRED}
for name in ("int32", "int64", "string"):
    del NO_SUCH_TABLE[name]


def file_with(content):
    with tempfile.NamedTemporaryFile(dir=FOLDER.name, delete=False) as file:
        file.write(content)
    return Path(file.name).as_posix()


def type_pairs(op):
    """The key and value types of each of TensorFlow's tables of a kind."""
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        pair = [tf.as_dtype(constraint.allowed_values.list.type[0]) for constraint in kernel.constraint]
        if kernel.device_type == "CPU" and pair[1] in REQUIRED:
            yield pair


def keys_of(dtype, *numbers):
    if dtype == tf.string:
        return text([b"key\0\xff" * (number % 3) + b"%d" % number for number in numbers])
    return np.array(numbers, dtype.as_numpy_dtype)


class Table:
    """Builds the ops of one table, in the version that its creating op has."""

    def __init__(self, op, key=tf.string, value=tf.int64, **attrs):
        self.suffix = "V2" if op.endswith("V2") or op.startswith("Anonymous") else ""
        self.key, self.value = key, value
        if "Dense" in op:
            attrs = {"empty_key": keys_of(key, -100)[0], "initial_num_buckets": 16} | attrs
            attrs["deleted_key"] = attrs["empty_key"] * 2
        else:
            attrs["key_dtype"] = key
        self.handle = getattr(tf.raw_ops, op)(value_dtype=value, **attrs)

    def run(self, op, **arguments):
        return getattr(tf.raw_ops, op + self.suffix)(table_handle=self.handle, **arguments)

    def find(self, keys, default):
        return self.run("LookupTableFind", keys=keys, default_value=default)

    def export(self):
        return self.run("LookupTableExport", Tkeys=self.key, Tvalues=self.value)

    def contents(self):
        """The exported values in an order that does not depend on the table's."""
        keys, values = self.export()
        ranks = tf.strings.to_hash_bucket_fast(tf.as_string(keys), 2**24)
        order = tf.math.top_k(tf.cast(ranks, tf.float32), tf.size(ranks)).indices
        return [tf.gather(keys, order), tf.gather(values, order)]


def life_of_tables(g, op, fill="LookupTableImport"):
    """For each pair of types: fills, queries and changes a table, in one step because anonymous ones last no longer."""
    results = []
    dense, mutable = "Dense" in op, "Mutable" in op
    for key, value in type_pairs(op):
        shape = (2,) if "OfTensors" in op else ()
        table = Table(op, key, value, **({"value_shape": shape} if shape else {}))

        def values(*extents, value=value, shape=shape):
            return g.array((*extents, *shape), value.as_numpy_dtype)

        def look(table=table, key=key):
            wanted = keys_of(key, 5, 1, 7, 17, -3, 2**31 - 1)
            found = [table.find(wanted if dense else wanted.reshape(2, 3), values()), table.find(wanted[0], values())]
            found += [table.find(wanted[:0], values()), table.run("LookupTableSize")]
            if not dense:
                found += table.contents()
            if not dense and table.suffix:
                found.append(table.find(wanted, values(6)))
            return found

        changes = [
            partial(table.run, "LookupTableInsert" if dense else fill, keys=keys_of(key, 1, -3, 17), values=values(3))
        ]
        if mutable:
            changes.append(partial(table.run, "LookupTableInsert", keys=keys_of(key, 7, 1, 7, 9), values=values(4)))
        if mutable and table.suffix:
            changes.append(partial(table.run, "LookupTableRemove", keys=keys_of(key, 17, 4, 9)))
            changes.append(partial(table.run, "LookupTableInsert", keys=keys_of(key, 5), values=values(1)))
        seen = []
        for change in changes:
            with tf.control_dependencies(seen):
                changed = change()
            with tf.control_dependencies([changed]):
                seen = look()
            results += seen
    return [results]


def dense_buckets(g, op):
    """Exported buckets are TensorFlow's own, also after growing, and can be imported."""
    steps = []
    for key in (tf.int64, tf.string):
        for width in ((), (2,)):
            empty = keys_of(key, -100, -101) if width else keys_of(key, -100)[0]
            first, second = (Table(op, key, tf.float32, empty_key=empty, value_shape=width) for _ in range(2))
            keys = keys_of(key, *range(0, 640, 16)).reshape(-1, *width)
            steps.append(first.run("LookupTableInsert", keys=keys[:-1], values=g.array((len(keys) - 1, *width))))
            buckets = first.export()
            steps += [list(buckets), second.run("LookupTableImport", keys=buckets[0], values=buckets[1])]
            steps.append([second.find(keys, g.array(width)), second.run("LookupTableSize")])
    return steps


def static(op, *fills, query=True):
    table = Table(op)
    steps = [table.run("LookupTableSize")]
    steps += [table.run("InitializeTable", keys=text(keys), values=np.int64(values)) for keys, values in fills]
    return steps + [table.find(["a", "z"], np.int64(-1))] * query


def shared(op):
    tables = [Table(op, shared_name=name) for name in ("one", "one", "two", "", "")]
    fills = [table.run("LookupTableImport", keys=["a"], values=np.int64([1])) for table in tables[::3]]
    return [fills, [table.run("LookupTableSize") for table in tables]]


@record("HashTable", "HashTableV2", "AnonymousHashTable")
def _(g):
    yield scenario(partial(life_of_tables, g, g.op))
    yield scenario(partial(static, g.op), fails=True)
    if not g.op.startswith("Anonymous"):
        yield scenario(partial(shared, g.op))
        yield scenario(lambda: [Table(g.op).run("LookupTableInsert", keys=["a"], values=np.int64([1]))], fails=True)


@record(
    *("MutableHashTable", "MutableHashTableOfTensors"),
    *(f"Mutable{kind}V2" for kind in ("HashTable", "HashTableOfTensors", "DenseHashTable")),
    *(f"AnonymousMutable{kind}" for kind in ("HashTable", "HashTableOfTensors", "DenseHashTable")),
)
def _(g):
    yield scenario(partial(life_of_tables, g, g.op))
    if g.op == "MutableDenseHashTableV2":
        yield scenario(partial(dense_buckets, g, g.op))
        yield scenario(lambda: [Table(g.op).find(keys_of(tf.string, -100), np.int64(0))], fails=True)
        yield scenario(lambda: [Table(g.op, initial_num_buckets=6).run("LookupTableSize")], fails=True)


USERS = [
    f"LookupTable{verb}{version}" for verb in ("Find", "Insert", "Size", "Import", "Export") for version in ("", "V2")
]


@record(*USERS, "LookupTableRemoveV2", untestable=NO_SUCH_TABLE)
def _(g):
    op = "MutableHashTableV2" if g.op.endswith("V2") else "MutableHashTable"
    yield scenario(partial(life_of_tables, g, op))
    if "Find" in g.op:
        yield scenario(lambda: [Table(op).find(["a"], np.int64([0, 1]))], fails=True)
    if g.op == "LookupTableFind":
        yield scenario(lambda: [Table(op).find([1], np.int64(0))], fails=True)
    if "Insert" in g.op:
        yield scenario(lambda: [Table(op).run("LookupTableInsert", keys=["a"], values=np.int64([0, 1]))], fails=True)


@record("InitializeTable", "InitializeTableV2", untestable=NO_SUCH_TABLE)
def _(g):
    op, pairs = g.op.replace("Initialize", "Hash"), (["a", "b"], [1, 2])

    def integers(*keys):
        table = Table(op, tf.int64, tf.int64)
        fill = table.run("InitializeTable", keys=np.int64(keys), values=np.arange(len(keys)))
        return [fill, table.find(np.int64([*keys, -(2**63), 2**63 - 1, 0, 2, 6]), np.int64(-1))]

    yield scenario(partial(life_of_tables, g, op, "InitializeTable"))
    yield scenario(lambda: integers(3, 5) + integers(-5, -1) + integers(2**63 - 1) + integers(-(2**63), 7))
    yield scenario(partial(static, op, pairs, pairs))
    yield scenario(partial(static, op, (["a", "a"], [1, 1])))
    yield scenario(partial(static, op, pairs, (["a", "z"], [3, 4])))
    yield scenario(partial(static, op, ([], []), query=False), fails=True)
    yield scenario(partial(static, op, pairs, (["a"], [1]), query=False), fails=True)
    yield scenario(partial(static, op, (["a", "a"], [1, 2]), query=False), fails=True)


@record("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
def _(g):
    def build(content, key, value, key_index, value_index, query=True, **attrs):
        table = Table("HashTableV2" if g.op.endswith("V2") else "HashTable", key, value)
        path = file_with(content) if content is not None else f"{FOLDER.name}/absent"
        fill = table.run(
            "InitializeTableFromTextFile", filename=path, key_index=key_index, value_index=value_index, **attrs
        )
        return [fill, fill, table.contents()] if query else [fill]

    words, columns = b"\xef\xbb\xbfone\r\ntwo words\n\xff\0\n \nla\rst\r", b"a,1,0.5\nb, 2,1e3,extra\n"
    yield scenario(partial(build, words, tf.string, tf.int64, -2, -1))
    yield scenario(partial(build, words + b"\n", tf.int64, tf.string, -1, -2, offset=3, vocab_size=4))
    yield scenario(partial(build, b"7\n-8\n", tf.int64, tf.int64, -2, -1, offset=2))
    for value, index in ((tf.int32, 1), (tf.int64, 1), (tf.float32, 2), (tf.float64, 2), (tf.string, -2)):
        yield scenario(partial(build, columns, tf.string, value, 0, index, delimiter=",", offset=10))
    failing = partial(build, key=tf.string, value=tf.int64, key_index=-2, value_index=-1, query=False)
    for content in (b"a\n\nb\n", b"a\nb\na\n", b"", None):
        yield scenario(partial(failing, content), fails=True)
    for attrs in ({"vocab_size": 9}, {"value_index": 3}, {"value_index": 0}, {"value": tf.int32}):
        yield scenario(partial(failing, columns, delimiter=",", **attrs), fails=True)


@record("GenerateVocabRemapping")
def _(g):
    files = {"new_vocab_file": file_with(b"a\nb\nc\nd\n"), "old_vocab_file": file_with(b"d\nx\nb\n")}
    yield case(**files, new_vocab_offset=0, num_new_vocab=4)
    yield case(**files, new_vocab_offset=1, num_new_vocab=3, old_vocab_size=2)
    yield rejects(**files, new_vocab_offset=2, num_new_vocab=3)


test_op = suite(__name__)


def test_a_vocabulary_outside_the_models_folder_is_refused(tmp_path):
    context = Context(Environment(files=FileAccess([tmp_path])), "init", None)
    table, path = StaticTable("words", dtypes.string, dtypes.int64), text(file_with(b"a\n"))
    attrs = {"key_index": -2, "value_index": -1, "vocab_size": -1, "delimiter": "\t", "offset": 0}
    with pytest.raises(errors.PermissionDeniedError):
        tables.initialize_from_text_file(context, table, path, **attrs)
    assert not table.initialized
