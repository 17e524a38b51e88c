"""How a model of strings and tables starts: its first call waits for no compile, and the next process for none."""

import os
import sys
import threading

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.base import settings
from tensorlet.monitoring import reports
from tensorlet.runtime.plan.shapes import first_call
from tests.production.support import run
from tests.production.test_cache import holds

WORDS = [b"", b"a", b"aardvark", b"b\0ee"]
TEXTS = [b"aardvark x a", b"b\0ee"]


def words_model(path, words=WORDS, counts=False):
    """Has strings in tables, as scalars and in an output that is constant, and an output of measured size."""
    module, numbers = tf.Module(), np.arange(len(words), dtype=np.int64)
    module.ids = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, numbers), -1)
    module.names = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(numbers, words), b"?")
    module.calls = tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "x")])
    def serve(x):
        if counts:
            module.calls.assign_add(1)
        ids = module.ids.lookup(tf.strings.split(x).values)
        names = tf.concat([module.names.lookup(ids), tf.constant(words)[2:], [b"end"]], 0)
        return {"ids": ids, "names": tf.where(names == b"a", b"", names), "labels": tf.constant(["no", "yes"])}

    tf.saved_model.save(module, path, serve)
    return path


def check(signature, words=WORDS):
    got = {name: x.numpy().tolist() for name, x in signature(x=tf.constant(TEXTS)).items()}
    ids = [words.index(word) if word in words else -1 for word in b" ".join(TEXTS).split()]
    names = [*(words[n] if n >= 0 else b"?" for n in ids), *words[2:], b"end"]
    assert got == {"ids": ids, "names": [b"" if name == b"a" else name for name in names], "labels": [b"no", b"yes"]}


def compiles(path, backwards):
    signature = tf.load(path).signatures["serving_default"]
    for _ in range(3):
        check(signature, WORDS[::-1] if backwards else WORDS)
    assert signature._plan._top.first_stage._recent[1].misses == 0
    return "tensorlet.compiler.llvm.assembly" in sys.modules


def test_a_second_process_finds_the_whole_program_unless_the_tables_differ(tmp_path):
    paths = words_model(tmp_path / "model"), words_model(tmp_path / "other", WORDS[::-1])
    found = [run(compiles, paths[n], n, TENSORLET_CACHE_DIR=tmp_path / "cache") for n in (0, 0, 1)]
    assert found == [True, False, True]


class EmptyTable(tf.saved_model.experimental.TrackableResource):
    def _create_resource(self):
        return tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="table")

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int64)])
    def fill(self, values):
        tf.raw_ops.InitializeTableV2(table_handle=self.resource_handle, keys=np.int64([1, 2]), values=values)

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int64, "x")])
    def find(self, x):
        return tf.raw_ops.LookupTableFindV2(table_handle=self.resource_handle, keys=x, default_value=np.int64(0))


def fills_a_table(path):
    module, secret = tf.Module(), np.int64([0x0123456789ABCDEF, 0x0FEDCBA987654321])
    module.table = EmptyTable()
    tf.saved_model.save(module, path, module.table.find)
    (model := tf.load(path)).table.fill(secret)
    for _ in range(2):
        assert (model.signatures["serving_default"](x=[2, 1])["output_0"].numpy() == secret[::-1]).all()
    return holds(os.environ["TENSORLET_CACHE_DIR"], secret[:1])


def test_a_table_that_the_user_fills_stays_out_of_the_cache(tmp_path):
    assert run(fills_a_table, tmp_path / "model", TENSORLET_CACHE_DIR=tmp_path / "cache") == [False]


@pytest.mark.parametrize(("seconds", "counts", "waits"), [(60, False, False), (0, False, True), (60, True, True)])
def test_a_first_call_waits_for_code_only_if_it_is_slow_or_changes_state(tmp_path, monkeypatch, seconds, counts, waits):
    monkeypatch.setattr(settings, "compile", True)
    monkeypatch.setenv("TENSORLET_CACHE_DIR", "")
    for name, value in {"MOST_BYTES": 1000, "SECONDS": seconds, "SECONDS_PER_OP": 0}.items():
        monkeypatch.setattr(first_call, name, value)
    compilers, model = [], tf.load(words_model(tmp_path, counts=counts))
    monkeypatch.setattr(
        reports,
        "compiling",
        lambda kind, real=reports.compiling: (compilers.append(threading.get_ident()), real(kind))[1],
    )
    check(signature := model.signatures["serving_default"])
    assert (threading.get_ident() in compilers) == waits
    check(signature)
    assert len(signature._plan._top.first_stage.regions) == 1 and model.calls.numpy() == 2 * counts
