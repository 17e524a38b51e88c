"""Less trodden uses of functions, variables, tables, queues and checkpoints, on both libraries."""

from functools import partial

import numpy as np

from tests.objects.support import alike, compare, failure, traced


@alike
def test_dimensions_may_be_unknown(tf):
    known, unknown = tf.TensorShape([3, None]).dims
    yield (known + 1).value, (known * unknown).value, unknown < known, unknown.merge_with(known).value
    yield failure(known.merge_with, 4), str(tf.TensorShape([3, None]).as_proto())


@alike
def test_a_function_may_not_change_a_list_that_it_is_passed(tf):
    yield failure(traced(tf, lambda items: items.append(items[0])), [tf.constant(1)])


@alike
def test_values_that_are_captured_at_each_call(tf):
    box = [tf.constant(1.0)]

    @traced(tf)
    def read():
        return tf.compat.v1.get_default_graph().capture_call_time_value(lambda: box[0], tf.TensorSpec([])) + 1

    yield read()
    box[0] = tf.constant(5.0)
    yield read()


@alike
def test_the_text_of_a_signature(tf):
    function = traced(tf, lambda x, n=2: {"y": x * n}).get_concrete_function(tf.TensorSpec([None]))
    yield function.pretty_printed_signature()


@alike
def test_composite_tensors_through_python_and_maps(tf):
    rows = tf.ragged.constant([[1, 2], [3]])
    yield traced(tf, lambda x: tf.py_function(lambda x: x * 2, [x], tf.type_spec_from_value(rows)))(rows)
    yield tf.map_fn(lambda row: row * 2, tf.sparse.from_dense([[0, 1], [2, 0]]))


@alike
def test_rarer_updates_of_variables(tf):
    x = tf.Variable(np.zeros((2, 3), np.float32))
    yield x.batch_scatter_update(tf.IndexedSlices(tf.constant([[1.0], [2.0]]), tf.constant([[2], [0]]))).numpy()
    yield failure(traced(tf, x.assign, input_signature=[tf.TensorSpec(None)]), tf.ones([5]))


@alike
def test_dense_tables_with_vector_keys(tf):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1.0, [0, 0], [-1, -1])
    keys = partial(tf.constant, dtype=tf.int64)
    table.insert(keys([[1, 2], [3, 4]]), [0.5, 1.5])
    table.remove(keys([[3, 4]]))
    yield table.lookup([[1, 2], [3, 4]]), table.size(), failure(table.lookup, [[0, 0]])


def test_checkpoints_in_functions_and_their_views(tmp_path):
    def program(tf):
        root, prefix = tf.train.Checkpoint(inner=tf.train.Checkpoint(x=tf.Variable(2.0))), str(tmp_path / tf.__name__)
        traced(tf, lambda: root.write(prefix))()
        root.inner.x.assign(3.0)
        root.read(prefix).assert_consumed()
        view = tf.train.CheckpointView(prefix)
        yield root.inner.x.numpy(), view.descendants(), view.children(0), sorted(view.match(root))

    compare(program)
