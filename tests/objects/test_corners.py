"""Less trodden uses of functions, variables, tables, queues and checkpoints, on both libraries."""

from functools import partial

import numpy as np

from tests.objects.support import alike, compare, failure, traced


@alike
def test_dimensions_may_be_unknown(tf):
    known, unknown = tf.TensorShape([3, None]).dims
    yield (known + 1).value, (known * unknown).value, unknown < known, unknown.merge_with(known).value
    yield tf.range(5)[unknown:known], tf.range(5)[known:unknown:unknown]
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


@alike
def test_a_dense_table_exports_the_buckets_of_removed_keys(tf):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, 0, -5, initial_num_buckets=16)
    table.insert(tf.constant([3, 4, 9], tf.int64), tf.constant([30, 40, 90], tf.int64))
    table.remove(tf.constant([4, 9, 7], tf.int64))
    table.insert(tf.constant([9], tf.int64), tf.constant([91], tf.int64))
    yield table.export()


def test_a_loaded_model_is_callable_only_if_it_was_and_joins_a_graph(tmp_path):
    def program(tf):
        root, folder = tf.Module(), str(tmp_path / tf.__name__)
        root.x, root.y = tf.Variable(1.0, name="x"), tf.Variable(2.0, name="y", trainable=False)
        tf.saved_model.save(root, folder)
        yield callable(tf.saved_model.load(folder))
        root.__call__ = traced(tf, lambda: root.x + 1, input_signature=[])
        tf.saved_model.save(root, folder)
        yield tf.saved_model.load(folder)()
        v1 = tf.compat.v1
        with tf.Graph().as_default(), v1.Session() as session:
            model = tf.saved_model.load(folder)
            session.run(v1.global_variables_initializer())
            yield session.run([model.x, v1.global_variables(), v1.trainable_variables()])
            yield sorted(tf.train.list_variables(v1.train.Saver().save(session, folder + "/kept")))

    compare(program)


@alike
def test_shapes_that_a_graph_refuses_as_it_is_built(tf):
    with tf.Graph().as_default():
        yield failure(tf.compat.v1.where, tf.ones([3], tf.bool), tf.ones([2, 3]), tf.ones([2, 3]))
        yield failure(tf.strings.substr, ["ab", "cd"], [0, 1], [[1, 1]])
        yield failure(tf.raw_ops.ExpandDims, input=1, axis=[0, 0])
        yield failure(tf.raw_ops.UpperBound, sorted_inputs=[[1]], values=[1])
    yield failure(tf.unravel_index, [1], [2**20, 2**20])
    yield failure(tf.raw_ops.SparseSoftmax, sp_indices=[[0, 0]], sp_values=[1.0], sp_shape=[2, -1])


def test_python_state_in_checkpoints_and_printing_to_a_file(tmp_path):
    def program(tf):
        class Note(tf.train.experimental.PythonState):
            text = "first"

            def serialize(self):
                return self.text

            def deserialize(self, string_value):
                self.text = string_value

        root, prefix = tf.train.Checkpoint(note=Note()), tmp_path / tf.__name__
        yield tf.train.list_variables(root.write(str(prefix)))
        root.note.text = "second"
        root.read(str(prefix)).assert_consumed()
        for _ in range(2):
            tf.print(tf.constant(root.note.text), 1, output_stream=f"file://{prefix}")
        yield prefix.read_text()

    compare(program)


@alike
def test_more_operands_that_are_not_dense(tf):
    rows = tf.RaggedTensor.from_row_splits([1, 2, 3], tf.constant([0, 1, 3]))
    yield tf.RaggedTensor.from_row_lengths(rows, [2, 0]), tf.RaggedTensor.from_value_rowids(rows, [0, 1])
    sparse = tf.sparse.from_dense([[1, 0, 0]])
    yield [failure(tf.debugging.assert_shapes, [(sparse, shape)]) for shape in (["N", 3], ["N", "N"])]
    matrix = np.array([[1, 2j], [3, 4]])
    operator = tf.linalg.LinearOperatorFullMatrix(matrix.T)
    yield [tf.matmul(matrix, operator, adjoint_a=a, adjoint_b=b) for a in (False, True) for b in (False, True)]


@alike
def test_no_trials_give_no_successes(tf):
    yield tf.random.stateless_binomial([2], [1, 2], [0.0, 3.0], [np.nan] * 2, tf.float32)
