"""What version 1 checkpoints hold besides plain variables, and checkpoints of objects that are in a graph."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow

import tensorlet
from tensorlet.saving.sessions import session_models

RELEASED = Path(__file__).parents[2] / "released/saver_scopes"


def new_table(tf, name="t", default=-1):
    return tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, default, name=name)


@pytest.mark.parametrize("writer", [tensorlet, tensorflow], ids=["ours", "theirs"])
@pytest.mark.parametrize(("listed", "key"), [(lambda t: None, "t"), (lambda t: [t], ""), (lambda t: {"k": t}, "k")])
def test_tables_go_both_ways(tf, tmp_path, writer, listed, key):
    with writer.Graph().as_default(), writer.compat.v1.Session() as session, writer.name_scope("scope"):
        table = new_table(writer, default=[0, 0])
        session.run(table.insert(["a"], writer.constant([[7, 8]], "int64")))
        path = writer.compat.v1.train.Saver(listed(table)).save(session, str(tmp_path / "model"))
    assert [name for name, _ in tf.train.list_variables(path)] == [f"{key}-keys", f"{key}-values"]
    table, session = new_table(tf, default=[0, 0]), tf.Session()
    tf.train.Saver(listed(table)).restore(session, path)
    assert session.run(table.lookup(tf.constant("a"))).tolist() == [7, 8]


def test_two_tables_of_one_name_are_refused():
    with tensorlet.Graph().as_default(), pytest.raises(ValueError, match="same name, 't'"):
        new_table(tensorlet), new_table(tensorlet), tensorlet.compat.v1.train.Saver()


def test_a_session_is_saved_with_its_tables(tmp_path):
    tf = tensorlet.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        session.run((table := new_table(tf)).insert(["a"], [7]))
        table.lookup("a", name="found")
        session_models.save(session._runner, None, str(tmp_path))
    with tensorflow.Graph().as_default(), tensorflow.compat.v1.Session() as session:
        tensorflow.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        assert session.run("found:0") == 7


def test_objects_in_a_graph_are_restored_by_a_session(tf, tmp_path):
    with ThreadPoolExecutor() as eagerly:
        path = eagerly.submit(lambda: tensorlet.train.Checkpoint(a=tensorlet.Variable(5.0)).write(tmp_path / "c"))
    a, b, session = tf.Variable(1.0), tf.Variable(2.0), tf.Session()
    tf.train.Checkpoint(a=a, b=b).restore(path.result()).initialize_or_restore(session)
    assert session.run([a, b]) == [5, 2]


def scoped_variables(tf, train, scope="root"):
    """The program that wrote `RELEASED`, where the n-th variable in the order of making was set to n."""
    with tf.variable_scope(scope):
        y = tf.map_fn(lambda x: x * tf.get_variable("w", []), tf.ones([2]))
    for name in "wb":
        with tf.variable_scope("outer"), tf.variable_scope(None, "layer"):
            y *= tf.get_variable(name, [])
    if train:
        with tf.variable_scope("opt"):
            tf.train.AdamOptimizer().minimize(y)
    new_table(tf)
    return tf.global_variables()


@pytest.mark.parametrize("train", [False, True])
def test_the_first_release_is_restored_under_its_names(train):
    tf = tensorlet.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        variables = scoped_variables(tf, train)
        with pytest.warns(UserWarning, match="'root/w' is read from 'root/root/w'.*lacks the table 't'"):
            tf.train.Saver().restore(session, RELEASED / "model")
        assert session.run(variables) == [0, 1, 2, *[5, 6, 3, 4, 7, 8, 9, 10] * train]


def test_only_the_first_release_is_restored_so(tmp_path):
    tf, path = tensorlet.compat.v1, shutil.copytree(RELEASED, tmp_path / "copy") / "model"
    with tf.Graph().as_default(), tf.Session() as session, pytest.raises(tf.errors.NotFoundError):
        scoped_variables(tf, False, "other"), tf.train.Saver().restore(session, path)
    with tf.Graph().as_default(), tf.Session() as session:
        w, *_ = scoped_variables(tf, False)
        tf.train.export_meta_graph(f"{path}.meta")
        with pytest.raises(tf.errors.NotFoundError):
            tf.train.Saver().restore(session, path)
        tf.train.Saver({"root/root/w": w}).restore(session, path)
        assert session.run(w) == 0
