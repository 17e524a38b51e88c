"""The hooks and initializers with which libraries make variables, and tensors of their own classes."""

import numpy as np
import tensorflow

import tensorlet
from tests.objects.support import alike, failure

INITIALIZERS = (
    "constant glorot_normal glorot_uniform he_normal he_uniform identity lecun_normal lecun_uniform ones orthogonal "
    "random_normal random_uniform truncated_normal variance_scaling zeros"
)


@alike
def test_creators_run_from_the_innermost(tf):
    seen = []

    def creator(label, **changes):
        def create(next_creator, **arguments):
            seen.append([label, arguments["name"], arguments["trainable"]])
            return next_creator(**arguments | changes)

        return tf.variable_creator_scope(create)

    with creator("outer", trainable=False), creator("inner", name="renamed"):
        made = [tf.Variable(1.0, name="v"), tf.compat.v1.Variable(2.0, True)]
    yield seen, [[variable.name, variable.trainable, variable] for variable in [*made, tf.Variable(3.0)]]
    with tf.variable_creator_scope(lambda next_creator, **arguments: "anything"):
        yield tf.Variable(1.0)


@alike
def test_a_variable_made_under_init_scope_has_its_function_traced_again(tf):
    made, traces = [], []

    @tf.function
    def step():
        traces.append(True)
        with tf.init_scope():
            made.extend([] if made else [tf.Variable(1.0)])
        return made[0] * len(traces)

    yield step(), step()


@alike
def test_conversion_functions(tf):
    class Box:
        def __init__(self, value):
            self.value = value

    def convert(box, dtype=None, name=None, as_ref=False):
        return NotImplemented if box.value is None else tf.constant(box.value, dtype)

    tf.register_tensor_conversion_function(Box, lambda box, **_: tf.constant(-1.0), priority=20)
    tf.register_tensor_conversion_function(Box, convert, priority=10)
    yield tf.convert_to_tensor(Box(2.0)), tf.convert_to_tensor(Box(None)), tf.convert_to_tensor(Box(1), tf.int64)
    yield failure(tf.register_tensor_conversion_function, np.ndarray, convert)


@alike
def test_version_1_initializers(tf):
    kinds = tf.compat.v1.initializers
    tf.random.set_seed(1)
    for name in INITIALIZERS.split():
        initializer = getattr(kinds, name)()
        yield type(initializer).__name__, initializer.get_config(), initializer([3, 5]), initializer([4, 2], tf.float64)
    yield tf.random_uniform_initializer(seed=2).get_config(), type(tf.constant_initializer(1)).__name__
    tf.random.set_seed(None)


@alike
def test_dimensions(tf):
    unknown, known = tf.TensorShape([None, 2]).dims
    yield unknown.value, known.value, tf.compat.v1.Dimension(None).value, tf.TensorShape([unknown, known]).as_list()
    yield [one.is_compatible_with(other) for one in (unknown, known) for other in (None, 1, 2)]


def test_version_1_adam_runs_eagerly_and_resumes_from_a_checkpoint(tmp_path):
    def trained(tf, steps, start=None):
        weight, adam = tf.Variable([1.0, 2.0]), tf.compat.v1.train.AdamOptimizer(0.5)
        checkpoint = tf.train.Checkpoint(weight=weight, adam=adam)
        if start:
            checkpoint.restore(start)
        for _ in range(steps):
            adam.minimize(lambda: tf.reduce_sum(weight**4))
        return weight.numpy(), checkpoint.save(str(tmp_path / f"{tf.__name__}{steps}"))

    wanted, _ = trained(tensorflow, 5)
    for first, second in (tensorflow, tensorlet), (tensorlet, tensorflow):
        np.testing.assert_allclose(trained(second, 2, trained(first, 3)[1])[0], wanted, rtol=1e-4)


@alike
def test_the_name_of_a_generators_state(tf):
    made = [tf.random.Generator.from_seed(1)]
    tf.function(lambda: made.extend([] if made[1:] else [tf.random.Generator.from_seed(1)]))()
    yield [generator.state.name for generator in made]
