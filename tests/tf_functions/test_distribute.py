import pickle

import pytest
import tensorflow

import tensorlet
from tests.objects.support import alike, compare, failure

STRATEGIES = {
    "default": lambda distribute: distribute.get_strategy(),
    "one device": lambda distribute: distribute.OneDeviceStrategy("/cpu:0"),
    "mirrored": lambda distribute: distribute.MirroredStrategy(["CPU:0"]),
}


@pytest.fixture(autouse=True)
def _no_caching_device():
    """TensorFlow leaves one behind when a traced `map_fn` or `scan` fails, and then cannot enter a strategy's scope."""
    tensorflow.compat.v1.get_variable_scope()._caching_device = None


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_custom_training_loop(name):
    def program(tf):
        distribute, seen = tf.distribute, []
        strategy = STRATEGIES[name](distribute)

        def where():
            return (
                distribute.has_strategy(),
                distribute.in_cross_replica_context(),
                distribute.get_strategy() is strategy,
            )

        with strategy.scope():
            weight = tf.Variable(0.5)
            yield where(), strategy.num_replicas_in_sync, strategy.extended.variable_created_in_scope(weight)

        def update(given, gradient):
            seen.append(where())
            total = given.extended.reduce_to(distribute.ReduceOp.SUM, gradient, weight)
            given.extended.update(weight, lambda v, g: v.assign_sub(0.1 * g), args=(total,))

        def step(x):
            seen.append(where())
            with tf.GradientTape() as tape:
                losses = (x * weight - 1) ** 2
                loss = tf.nn.compute_average_loss(losses, x, 4) + tf.nn.scale_regularization_loss([weight**2])
            context = distribute.get_replica_context()
            context.merge_call(update, args=(tape.gradient(loss, weight),))
            return losses, context.all_reduce("sum", loss) + tf.cast(context.replica_id_in_sync_group, tf.float32)

        run = tf.function(lambda x: strategy.run(step, args=(x,)))
        for batch in strategy.experimental_distribute_dataset(
            tf.data.Dataset.from_tensor_slices([1.0, 2, 3, 4]).batch(2)
        ):
            losses, loss = run(batch)
            yield strategy.reduce("MEAN", tf.constant([1, 2]), 0)
            yield strategy.reduce("MEAN", losses, 0), strategy.reduce(distribute.ReduceOp.SUM, loss, None)
            yield strategy.gather(losses, 0), strategy.experimental_local_results(loss), weight.read_value()
        yield seen, where()
        yield list(
            strategy.distribute_datasets_from_function(lambda c: tf.data.Dataset.range(c.get_per_replica_batch_size(2)))
        )

    compare(program)


@alike
def test_losses_and_mistakes(tf):
    average = tf.nn.compute_average_loss
    yield average([[1.0, 2.0], [3.0, 5.0]]), average([[1.0, 2.0], [3.0, 5.0]], [1.0, 2.0]), average(tf.zeros([0]))
    yield average([1.0, 2.0], [[3.0], [4.0]]), failure(average, [1.0], None, 2.0), failure(average, [1.0], None, [2])
    with tf.distribute.OneDeviceStrategy("/cpu:0").scope():
        yield failure(average, [1.0]), failure(tf.nn.scale_regularization_loss, 1.0)
        yield failure(lambda: tf.distribute.OneDeviceStrategy("/cpu:0").scope().__enter__())


def test_more_than_one_replica_is_refused_at_the_users_line():
    distribute = tensorlet.distribute
    for name, make in {
        "MirroredStrategy with 2 devices": lambda: distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
        "MultiWorkerMirroredStrategy": lambda: distribute.MultiWorkerMirroredStrategy(),
        "TPUStrategy": lambda: distribute.experimental.TPUStrategy(None),
    }.items():
        with pytest.raises(tensorlet.errors.UnimplementedError) as raised:
            make()
        assert f"{__file__}, line {make.__code__.co_firstlineno}" in str(raised.value) and name in str(raised.value)
    with pytest.raises(ValueError, match="no TPU"):
        distribute.cluster_resolver.TPUClusterResolver()


def test_the_default_strategy_stays_itself_in_a_pickle():
    assert pickle.loads(pickle.dumps(tensorlet.distribute.get_strategy())) is tensorlet.distribute.get_strategy()
