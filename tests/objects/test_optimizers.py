import pytest

import tensorlet
from tests.objects.support import compare, numbers, traced


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"weight_decay": 0.1, "clipvalue": 0.5}),
        ("SGD", {"learning_rate": 0.1}),
        ("SGD", {"momentum": 0.9, "clipnorm": 0.5}),
        ("SGD", {"momentum": 0.8, "nesterov": True, "global_clipnorm": 1.0}),
        ("Adam", {"learning_rate": 0.05}),
        ("Adam", {"learning_rate": 0.05, "amsgrad": True, "beta_2": 0.5}),
    ],
)
def test_steps_match_keras(name, options):
    def program(tf, trace):
        w, table, unused = tf.Variable(numbers(2, 2)), tf.Variable(numbers(4, 2, seed=1)), tf.Variable(1.0)
        optimizer, variables = getattr(tf.optimizers, name)(**options), [w, table, unused]

        def step(rows):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.gather(table, rows) @ w) ** 2
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
            return loss

        run = traced(tf, step) if trace and tf is tensorlet else step
        for rows in ([0, 1], [3, 3], [1, 2]):
            yield run(tf.constant(rows)), w, table, optimizer.iterations
            optimizer.learning_rate = 0.03
        yield [variable.numpy() for variable in optimizer.variables[1:]]

    compare(program, False)
    compare(program, True)


def test_minimize_and_misuse():
    tf = tensorlet
    v, optimizer = tf.Variable(2.0), tf.optimizers.SGD(lambda step: 0.25 / tf.cast(step + 1, tf.float32))
    for _ in range(2):
        optimizer.minimize(lambda: v * v, [v])
    assert float(v) == 0.75
    with pytest.raises(ValueError, match="Unknown variable"):
        optimizer.apply_gradients([(1.0, tf.Variable(1.0))])
    with pytest.raises(ValueError, match="No gradients"):
        optimizer.apply_gradients([(None, v)])
    with pytest.raises(ValueError, match="momentum"):
        tf.optimizers.SGD(momentum=2.0)
