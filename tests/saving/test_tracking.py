"""TensorFlow's protocol for trackables, as subclasses and libraries use it."""

import copy
import json
import pickle
from collections import defaultdict, namedtuple
from types import SimpleNamespace

import pytest
import tensorflow

import tensorlet as tf
from tensorlet.objects import containers, trackable, tracking

OURS = SimpleNamespace(**vars(containers) | vars(trackable) | vars(tracking))
both = pytest.mark.parametrize(
    "lib, names", [(tensorflow, tensorflow.__internal__.tracking), (tf, OURS)], ids=["tensorflow", "tensorlet"]
)
Pair = namedtuple("Pair", "left right")


def saved_keys(lib, root, folder):
    listed = tf.train.list_variables(lib.train.Checkpoint(root).write(str(folder / "keys")))
    return [name.partition("/.ATTR")[0] for name, _ in listed if "/" in name]


@both
def test_what_is_tracked(lib, names, tmp_path):
    class Holder(names.AutoTrackable):
        @names.no_automatic_dependency_tracking
        def hide(self):
            self.hidden = [lib.Variable(1)]

    root = Holder()
    root.hide()
    root.skipped, root.gone = root._no_dependency(lib.Variable(1)), lib.Variable(1)
    root.nested = {"a": [], "pair": Pair(lib.Variable(1), 2)}
    root.nested["a"].append(lib.Variable(1))
    root._track_trackable(lib.Variable(1), "by_hand")
    del root.gone
    with pytest.raises(ValueError, match="overwrite"):
        root._track_trackable(lib.Variable(1), "by_hand")
    assert saved_keys(lib, root, tmp_path) == ["by_hand", "nested/a/0", "nested/pair/left"]
    assert list(lib.train.TrackableView.children(root)) == ["nested", "by_hand"]
    assert len(lib.train.TrackableView(root).descendants()) == 7


@both
def test_wrappers_share_their_items(lib, names):
    items, table = [3], {"a": (variable := lib.Variable(1.0))}
    wrapped = names.wrap({"items": items, "table": table, "pair": Pair([], 1)})
    items.append(1)
    wrapped["items"] += [2]
    wrapped["items"].sort()
    table["b"] = 2
    assert items == wrapped["items"] == [1, 2, 3] and [0] + wrapped["items"] == [0, 1, 2, 3]
    assert list({**wrapped["table"]}) == ["a", "b"] and json.dumps(wrapped["items"]) == "[1, 2, 3]"
    assert isinstance(wrapped["pair"].left, names.TrackableDataStructure)
    assert [id(found) for found in wrapped.trainable_weights] == [id(variable)]
    for again in copy.deepcopy(wrapped), pickle.loads(pickle.dumps(wrapped)):
        assert isinstance(again["items"], names.TrackableDataStructure) and again["items"] == items
        assert again["pair"] == Pair([], 1)


def test_a_module_keeps_its_own_containers(tmp_path):
    module = tf.Module()
    module.items, module.groups = (items := []), defaultdict(list)
    items.append(tf.Variable(1))
    module.groups["a"].append(tf.Variable(1))
    vars(module)["cached"] = tf.Variable(1)
    copy.copy(module).extra = tf.Variable(1)
    assert module.items is items and saved_keys(tf, module, tmp_path) == ["cached", "groups/a/0", "items/0"]


@both
def test_paths_to_a_modules_leaves(lib, names):
    root = lib.Module()
    root.inner, root.pair = {"a": lib.Module()}, Pair(1, variable := lib.Variable(1))
    root.inner["a"].shared = [variable]
    found = root._flatten(predicate=lambda leaf: leaf is variable, with_path=True)
    assert [path for path, _ in found] == [("pair", "right"), ("inner", "a", "shared", 0)]


@both
def test_an_object_that_replaces_a_restored_one_gets_nothing(lib, names, tmp_path):
    path = lib.train.Checkpoint(part=lib.train.Checkpoint(v=lib.Variable(5))).write(str(tmp_path / "c"))
    (root := lib.train.Checkpoint(part=lib.Module())).read(path).assert_nontrivial_match().expect_partial()
    first, root.part = root.part, lib.Module()
    root.part.v, first.v = lib.Variable(0), lib.Variable(0)
    assert (int(first.v), int(root.part.v)) == (5, 0)


@pytest.mark.parametrize("reader", [tensorflow, tf])
def test_a_resource_of_ones_own(reader, tmp_path):
    class Counter(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name=f"counter_{reader.__name__}")

        def _initialize(self):
            tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=7)

    root = tf.Module()
    root.counter = counter = Counter()
    root.read = tf.function(lambda: tf.raw_ops.ReadVariableOp(resource=counter.resource_handle, dtype=tf.int32), [])
    tf.saved_model.save(root, tmp_path)
    assert int(reader.saved_model.load(str(tmp_path)).read()) == 7
