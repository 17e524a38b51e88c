"""What surrounds a version 1 training loop, on both libraries: optimizers, schedules, scopes, threads and hooks."""

import numpy as np
import pytest

from tests.objects.support import compare, failure, numbers

OPTIMIZERS = {
    "Adadelta": lambda train: train.AdadeltaOptimizer(0.5),
    "AdagradDA": lambda train: train.AdagradDAOptimizer(0.5, train.create_global_step(), 0.2, 0.01, 0.02),
    "Ftrl": lambda train: train.FtrlOptimizer(0.5, -0.4, 0.2, 0.01, 0.02, l2_shrinkage_regularization_strength=0.1),
    "ProximalAdagrad": lambda train: train.ProximalAdagradOptimizer(0.5, 0.2, 0.01, 0.02),
    "ProximalGradientDescent": lambda train: train.ProximalGradientDescentOptimizer(0.1, 0.01, 0.02),
    "RMSProp": lambda train: train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
}


def in_session(program):
    """Makes a test of a generator that takes `tf.compat.v1` with a new graph, a session and a folder."""

    def test(tmp_path):
        def run(library):
            (folder := tmp_path / library.__name__).mkdir()
            with library.Graph().as_default(), library.compat.v1.Session() as session:
                return list(program(library.compat.v1, session, folder))

        compare(run)

    return test


@in_session
def test_optimizers_on_dense_and_sparse_gradients(tf, session, _):
    steps = []
    for name, make in OPTIMIZERS.items():
        dense, rows = (tf.Variable(numbers(3, 2), name=name) for _ in range(2))
        steps.append(make(tf.train).minimize(tf.reduce_sum(dense**2) + tf.reduce_sum(tf.gather(rows, [0, 0, 2]) ** 2)))
    session.run(tf.global_variables_initializer())
    session.run(steps), session.run(steps)
    yield session.run({variable.name: variable for variable in tf.global_variables()})


@in_session
def test_a_subclass_of_optimizer(tf, session, _):
    class Summing(tf.train.Optimizer):
        def _create_slots(self, var_list):
            for variable in var_list:
                self._zeros_slot(variable, "total", self._name)

        def _resource_apply_dense(self, grad, handle):
            return handle.assign_sub(self.get_slot(handle, "total").assign_add(grad))

    x = tf.Variable(1.0, name="x")
    step = Summing(False, "Summing").minimize(x * 3, tf.train.get_or_create_global_step())
    session.run(tf.global_variables_initializer())
    session.run(step), session.run(step)
    yield session.run({variable.name: variable for variable in tf.global_variables()})


@in_session
def test_schedules(tf, session, _):
    step, train = tf.placeholder(tf.int64, []), tf.train
    rates = [
        train.natural_exp_decay(0.5, step, 4, 0.3),
        train.inverse_time_decay(0.5, step, 4, 0.3, staircase=True),
        train.polynomial_decay(0.5, step, 4, 0.1, 2.0, cycle=True),
        train.cosine_decay(0.5, step, 10, 0.1),
        train.cosine_decay_restarts(0.5, step, 4, 2.0, 0.9, 0.1),
        train.linear_cosine_decay(0.5, step, 10),
    ]
    yield [np.array(session.run(rates, {step: n})) for n in (0, 3, 5, 13)]


@in_session
def test_getters_templates_and_partitions(tf, session, folder):
    with tf.variable_scope("twice", custom_getter=lambda getter, *args, **kwargs: getter(*args, **kwargs) * 2):
        doubled = tf.get_variable("x", initializer=3.0)
    template = tf.make_template("shared", lambda x: x * tf.get_variable("w", initializer=5.0))
    whole = tf.get_variable("parts", [5, 2], initializer=tf.ones_initializer, partitioner=tf.fixed_size_partitioner(2))
    results = [doubled, template(1.0), template(2.0), tf.convert_to_tensor(whole)]
    yield session.run(tf.report_uninitialized_variables())
    session.run(tf.global_variables_initializer())
    yield session.run(results), [(v.name, v.shape.as_list()) for v in tf.global_variables()]
    yield tf.train.list_variables(tf.train.Saver().save(session, str(folder / "model")))
    careless = tf.make_template("careless", lambda: tf.Variable(1.0))
    yield failure(careless), failure(careless)


@in_session
def test_updates_run_only_where_they_are_needed(tf, session, _):
    x, flag = tf.Variable([1.0, 2.0]), tf.placeholder(tf.bool, [])
    chained = x.assign_add([1.0, 1.0]).assign_add([2.0, 2.0])
    chosen = tf.cond(flag, lambda: tf.scatter_add(x, [0], [10.0]), lambda: tf.identity(x))
    session.run(x.initializer)
    yield session.run(chained), session.run(chosen, {flag: False}), session.run(chosen, {flag: True})
    counter = tf.Variable(0)
    count = tf.count_up_to(counter, 1)
    session.run(counter.initializer)
    yield int(session.run(count)), failure(session.run, count)


@in_session
def test_queue_runners_feed_batches_until_the_epochs_end(tf, session, _):
    (row,) = tf.train.slice_input_producer([np.arange(5)], num_epochs=2, shuffle=False)
    batch, coordinator = tf.train.batch({"x": row}, 4, allow_smaller_final_batch=True), tf.train.Coordinator()
    session.run(tf.local_variables_initializer())
    threads = tf.train.start_queue_runners(session, coordinator)
    yield [session.run(batch) for _ in range(3)], failure(session.run, batch)
    with coordinator.stop_on_exception():
        raise KeyError("as from a thread")
    yield failure(coordinator.join, threads)


@in_session
def test_a_monitored_session_stops_saves_and_resumes(tf, _, folder):
    step = tf.train.get_or_create_global_step().assign_add(1)
    for last in 3, 5:
        hooks, seen = [tf.train.StopAtStepHook(last_step=last)], []
        with tf.train.MonitoredTrainingSession(checkpoint_dir=str(folder), hooks=hooks) as session:
            while not session.should_stop():
                seen.append(int(session.run(step)))
        yield seen, tf.train.latest_checkpoint(str(folder)).removeprefix(str(folder))


@in_session
def test_builders_freezing_and_warm_starts(tf, session, folder):
    x, w = tf.placeholder(tf.float32, [], "x"), tf.get_variable("old/w", initializer=4.0)
    y = tf.multiply(x, w, name="y")
    session.run(w.initializer)
    tf.saved_model.simple_save(session, str(folder / "model"), {"x": x}, {"y": y})
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    with tf.Graph().as_default(), tf.Session() as other:
        signature = tf.saved_model.load(other, ["serve"], str(folder / "model")).signature_def["serving_default"]
        yield other.run(signature.outputs["y"].name, {"x:0": 2}), signature.method_name
    with tf.Graph().as_default(), tf.Session() as other:
        tf.import_graph_def(frozen, name="")
        new = tf.get_variable("new/w", [])
        tf.train.init_from_checkpoint(str(folder / "model/variables/variables"), {"old/": "new/"})
        other.run(tf.global_variables_initializer())
        yield other.run(["y:0", new], {"x:0": 3})


@pytest.mark.parametrize("eager", [False, True])
def test_a_saver_keeps_the_last_checkpoints(eager, tmp_path):
    def program(library):
        tf, folder = library.compat.v1, tmp_path / library.__name__
        with library.init_scope() if eager else library.Graph().as_default():
            x, session = tf.Variable(1.0, name="x"), None if eager else tf.Session()
            saver = tf.train.Saver([x], max_to_keep=2, pad_step_number=True)
            for step in range(3):
                x.assign(step) if eager else session.run(x.assign(step))
                saver.save(session, str(folder / "m"), step)
            saver.restore(session, saver.last_checkpoints[0])
            yield sorted(path.name for path in folder.glob("*.index")), float(x if eager else session.run(x))

    compare(program)


@in_session
def test_metrics_over_two_batches(tf, session, _):
    labels, scores, weights = (tf.placeholder(tf.float32, [None]) for _ in range(3))
    guesses, metrics = tf.round(scores), tf.metrics
    pairs = [
        metrics.mean(scores, weights),
        metrics.accuracy(labels[:, None], guesses),
        metrics.root_mean_squared_error(labels, scores, weights),
        metrics.precision(labels, guesses, weights),
        metrics.false_negatives(labels, guesses),
        metrics.recall_at_thresholds(labels, scores, [0.2, 0.7], weights),
        metrics.auc(labels, scores, weights),
        metrics.auc(labels, scores, None, 9, None, None, "PR", summation_method="careful_interpolation"),
        metrics.mean_iou(labels, guesses, 3, weights),
        metrics.mean_per_class_accuracy(labels, guesses, 2),
    ]
    values, updates = zip(*pairs)
    session.run(tf.local_variables_initializer())
    for seed in 0, 1:
        truth, *others = abs(numbers(3, 20, seed=seed))
        yield [*map(np.array, session.run(updates, dict(zip([labels, scores, weights], [truth.round(), *others]))))]
    yield [*map(np.array, session.run(values))], [variable.name for variable in tf.local_variables()[:4]]


@in_session
def test_a_loss_scale_skips_bad_steps(tf, session, _):
    x, factor = tf.Variable([1.0, 2.0], name="x"), tf.placeholder(tf.float32, [])
    scale = tf.mixed_precision.DynamicLossScale(4, increment_period=2)
    optimizer = tf.mixed_precision.MixedPrecisionLossScaleOptimizer(tf.train.MomentumOptimizer(0.5, 0.5), scale)
    step = optimizer.minimize(tf.reduce_sum(x) * factor, tf.train.get_or_create_global_step())
    session.run(tf.global_variables_initializer())
    for value in 1, 1, np.inf, 1, np.nan, np.nan, np.nan, np.nan:
        session.run(step, {factor: value})
        yield session.run([x, scale(), tf.train.get_global_step()])


@in_session
def test_a_meta_graph_imported_in_a_name_scope(tf, session, folder):
    session.run(tf.Variable(3.0, name="x").initializer)
    prefix = tf.train.Saver().save(session, str(folder / "model"))
    with tf.Session(graph=tf.Graph()) as other:
        with tf.name_scope("inner"):
            saver = tf.train.import_meta_graph(prefix + ".meta")
        saver.restore(other, prefix)
        yield other.run({variable.name: variable for variable in tf.global_variables()})


@in_session
def test_checks_of_a_whole_graph_and_of_shapes(tf, session, _):
    x = tf.placeholder(tf.float32, [None])
    yield tf.math.log(x).op.op_def.name, failure(tf.raw_ops.BatchToSpace, input=x, crops=[[0]], block_size=1)
    for check in tf.add_check_numerics_ops(), tf.debugging.assert_shapes([(x, [2])]):
        yield failure(session.run, check, {x: [1, 2]}), failure(session.run, check, {x: [0]})
    yield failure(tf.split, tf.ones(4), 3), failure(tf.batch_to_space_nd, tf.ones([3, 2, 1]), [2], [[0, 0]])


@in_session
def test_a_file_writer_describes_a_tag_once(tf, session, folder):
    summary = session.run(tf.summary.tensor_summary("t", [1, 2], "two numbers"))
    with tf.summary.FileWriter(str(folder)) as writer:
        writer.add_summary(summary, 1), writer.add_summary(summary, 2)
    events = [event for event in tf.train.summary_iterator(str(*folder.iterdir())) if event.step]
    yield [event.summary.value[0].metadata.summary_description for event in events]


@in_session
def test_padded_and_sparse_batches_from_several_sources(tf, session, _):
    lengths = [tf.placeholder_with_default(length, []) for length in (1, 3)]
    sparse = tf.sparse.from_dense([0, 1])
    rows, batch = tf.train.batch_join([[tf.ones([length]), sparse] for length in lengths], 2, dynamic_pad=True)
    yield rows.shape.as_list(), batch.indices.shape.as_list(), batch.dense_shape.shape.as_list()
    yield session.run(tf.matmul(tf.ones([1, 2]), tf.ones([2, 1], tf.bfloat16)))
