"""The same functions, converted by TensorFlow's AutoGraph and by Tensorlet's."""

import functools
from collections import namedtuple

import pytest
import tensorflow

import tensorlet
from tests.objects.support import alike, failure, numbers

Pair = namedtuple("Pair", "first second")


def over(tf, function, *values):
    """One trace serves all the values."""
    first = tf.constant(values[0])
    traced = tf.function(function, [tf.TensorSpec([None] * first.shape.rank, first.dtype)])
    return [traced(tf.constant(value, first.dtype)) for value in values]


def op_types(function, *args):
    return [operation.type for operation in function.get_concrete_function(*args).graph.get_operations()]


@alike
def test_branches(tf):
    def sign(x):
        if x > 0:
            word, number = "up", 1
        elif x < 0:
            word, number = "down", -1
        else:
            word, number = "level", 0
        return word, number

    def early(x):
        if x > 2:
            return {"a": x, "b": Pair(x + 1, 2.0)}
        x *= 2
        if x < 0:
            return {"a": -x, "b": Pair(x, 3.0)}
        return {"a": x * x, "b": Pair(x - 1, 4.0)}

    def expressions(x):
        return x > 0 and x < 3, x < 0 or x > 2, not x > 1, 0 < x <= 2, x if x > 1 else -x, None or x

    def shapes_differ(x):
        y = tf.ones([2, 3]) if x > 0 else tf.zeros([4, 3])
        return y, str(y.shape)

    def ragged(x):
        if x > 0:  # noqa: SIM108
            y = tf.ragged.constant([[1], [2, 3]])
        else:
            y = tf.ragged.constant([[4, 5, 6], [], [7]])
        return y

    for function in (sign, early, expressions, shapes_differ, ragged):
        yield over(tf, function, 3, -1, 0, 2)
    yield over(tf, lambda x: tf.size(x) > 2 and x[2] > 0, [1], [1, 2, 3])


@alike
def test_loops(tf):
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    def jumps(n):
        total = 0
        for i in tf.range(n):
            if i % 2 == 0:
                continue
            if i > 6:
                break
            for j in range(i, 0, -2):
                total += j
        return total

    def collected(n):
        found = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in range(n):
            found = found.write(i, tf.fill([2], float(i)))
        return found.stack(), len(found)

    def growing(n):
        x, nested = tf.ones([1]), {"a": tf.zeros([0, 2])}
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(x, tf.TensorShape([None])), (nested, {"a": tf.TensorShape([None, 2])})],
                maximum_iterations=3,
            )
            x, nested = tf.concat([x, x * 2], 0), {"a": tf.concat([nested["a"], [[1.0, 2.0]]], 0)}
        return x, nested

    def defined_inside(n):
        other = None
        for i in tf.range(n):
            last, other = {"square": i * i}, i + 1
        return last, other, i

    def floats(n):
        total = 0.0
        for x in tf.range(0.0, float(n), 0.5):
            total += x
        return total

    for function in (collatz, jumps, collected, growing, defined_inside, floats):
        yield over(tf, function, 1, 6, 11)
    yield failure(over, tf, defined_inside, 0)

    def rows(x):
        total = tf.zeros([], x.dtype)
        for row in x:
            total += tf.reduce_sum(row) * float(len(row))
        return total

    yield over(tf, rows, numbers(3, 2), numbers(0, 2), numbers(1, 4))
    yield tf.function(rows)(tf.ragged.constant([[1.0, 2.0], [], [3.0]]))


@alike
def test_state_and_effects(tf):
    class Counter(tf.Module):
        def __init__(self):
            self.calls = tf.Variable(0)

        @tf.function
        def __call__(self, n):
            self.sum, table, items = 0, {"product": 1}, [0, 0]
            while self.calls.assign_add(1) < n:
                self.sum += self.calls
                if self.calls % 2 == 0:
                    table["product"] *= self.calls
                    items[1] += 1
            return self.sum, table, items

    counter = Counter()
    yield counter(tf.constant(6)), counter.calls, counter(tf.constant(2)), counter.calls

    log = []

    @tf.function
    def logs(n):
        log.append("start")
        if n > 0:
            log.append("then")
        else:
            log.append("else")
        for _ in tf.range(5):
            log.append("for")
        while n > 0:
            log.append("while")
            n -= 1

    yield logs(tf.constant(3)), logs(tf.constant(-3)), log

    def closure(x):
        def read():
            return z

        z = x
        if x > 1:
            z = x * 7
        return read()

    yield over(tf, closure, 0, 1, 2)


@alike
def test_datasets(tf):
    data = tf.data.Dataset.range(8)

    @tf.function
    def sums(dataset):
        total = tf.constant(0, tf.int64)
        for i, (a, b) in enumerate(zip(dataset, dataset.map(relu))):
            if a == 2:
                continue
            if i > 5:
                break
            total += a * b
        return total, len(dataset), any(map(lambda x: x > 6, dataset)), all(map(lambda y: y > 0, dataset))  # noqa: C417

    @tf.function
    def takes(iterator):
        total = tf.constant(0, tf.int64)
        for _ in tf.range(2):
            total += next(iterator)
        for x in iterator:
            total += x
            if x > 3:
                break
        return total

    yield sums(data), sums(data.skip(3)), sums(data.take(0))
    yield takes(iterator := iter(data)), next(iterator)
    yield list(data.map(lambda x: x if x % 2 == 0 else -x).filter(lambda y: y < 0 or y > 4))
    seen = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def only_effects():
        for batch in data.batch(3):
            seen.assign_add(tf.reduce_sum(batch))

    yield only_effects(), seen

    @tf.function
    def joined():
        whole = tf.zeros([0], tf.int64)
        for batch in data.batch(3):
            whole = tf.concat([whole, batch * 2], 0)
        return whole

    yield joined()


def relu(x):
    if x > 0:
        return x
    return x * 0


class Doubler:
    def __call__(self, x):
        return self.twice(x) if x > 1 else x

    def twice(self, x):
        return x + x


class Tripler(Doubler):
    def twice(self, x):
        if x > 2:
            x = super().twice(x) + x
        return x


@alike
def test_what_is_converted(tf):
    def decorated(function):
        @functools.wraps(function)
        def wrapper(x):
            return function(x) + 1

        return wrapper

    class Scoped(tf.Module):
        @tf.Module.with_name_scope
        def __call__(self, x):
            return relu(x)

    callees = [relu, Doubler(), Tripler(), functools.partial(relu), decorated(relu), Scoped()]
    callees += [lambda x: tf.cond(x > -5, lambda: x if x > 0 else -x, lambda: x)]
    callees += [lambda x: tf.map_fn(relu, tf.stack([x, -x])), lambda x: tf.distribute.get_strategy().run(relu, [x])]
    for callee in callees:
        yield over(tf, lambda x: callee(x), 3, -1, 2)  # noqa: B023
    x = tf.constant(3)
    yield tf.function(Tripler())(x), tf.function(Tripler().twice)(x)
    yield failure(tf.function(relu, autograph=False), x)
    yield failure(tf.function(lambda x: tf.autograph.experimental.do_not_convert(lambda: relu(x))()), x)
    yield tf.function(tf.autograph.experimental.do_not_convert(lambda x: tf.function(relu)(x)))(x)
    yield tf.function(tf.autograph.to_graph(relu), autograph=False)(x), tf.autograph.to_graph(relu)(-2)
    yield tf.autograph.to_code(relu).startswith("def "), failure(tf.autograph.to_graph, len) != "no error"


@alike
def test_builtins(tf):
    def converts(x):
        return abs(x), int(x[0]), float(len(x)), int(tf.constant("12")), sorted(x), sorted(x, reverse=True)

    yield over(tf, converts, [-2.5, 1.0, 0.5])
    yield tf.function(lambda x: [i * a * b for i, (a, b) in enumerate(zip([1, 2], [x, x]), 1)])(tf.constant(2))
    yield over(tf, lambda n: range(n), 3, -1)
    yield over(tf, lambda n: range(2, n), 5, 0)


@pytest.mark.parametrize("tf", [tensorflow, tensorlet])
def test_optional_features(tf, capsys):
    def checked(x):
        print("seen", x)
        assert x > 0, "not positive"
        return x

    features = tf.autograph.experimental.Feature
    function = tf.function(
        checked, experimental_autograph_options=(features.BUILTIN_FUNCTIONS, features.ASSERT_STATEMENTS)
    )
    function(tf.constant(1)), function(tf.constant(2))
    assert capsys.readouterr().out == "seen 1\nseen 2\n"
    with pytest.raises(tf.errors.InvalidArgumentError, match="not positive"):
        function(tf.constant(0))


@alike
def test_gradients(tf):
    weights = tf.Variable(numbers(3, 3))

    def network(inputs):
        hidden = tf.zeros([1, 3])
        for row in inputs:
            hidden = tf.tanh(hidden @ weights + row)
            if tf.reduce_sum(hidden) > 1.2:
                break
            if row[0] < 0:
                hidden *= 0.5
        while tf.reduce_sum(hidden * hidden) < 9:
            hidden *= 1.5
        if hidden[0, 0] > 0:
            return tf.reduce_sum(hidden)
        return tf.reduce_max(hidden * weights)

    def gradients(inputs, function=network):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = function(inputs)
        return loss, [*map(tf.convert_to_tensor, tape.gradient(loss, [inputs, weights]))]

    yield over(tf, gradients, numbers(5, 3), numbers(4, 3, seed=1) + 0.6, numbers(6, 3, seed=2))
    yield gradients(tf.constant(numbers(5, 3)), tf.function(network))


def test_tensorflow_loads_a_converted_function(tmp_path):
    def search(x):
        for i in range(len(x)):
            if x[i] < 0:
                continue
            while x[i] > 1 and i > 0:
                x /= 2
            if x[i] > 0.6:
                return i, x
        return -1, x

    module = tensorlet.Module()
    module.search = tensorlet.function(search, [tensorlet.TensorSpec([None])])
    tensorlet.saved_model.save(module, str(tmp_path))
    loaded = tensorflow.saved_model.load(str(tmp_path))
    for x, want in [([0.5, -1, 3], (2, [0.125, -0.25, 0.75])), ([0.5, 2.25], (-1, [0.125, 0.5625]))]:
        assert tuple(y.numpy().tolist() for y in loaded.search(x)) == want


def mistakes(tf):
    def one_side(x):
        if x > 0:  # ValueError: 'y' must also be initialized in the else branch
            y = x
        return y

    def two_dtypes(x):
        if x > 0:  # TypeError: 'x' has dtype float32 in the main branch, but dtype int32 in the else branch
            x = tf.cast(x, tf.float32)
        return x

    def two_structures(x):
        if x > 0:  # TypeError: 'x' must have the same nested structure
            x = (x, x)
        return x

    def no_return(x):  # ValueError: must also have a return statement
        if x > 0:
            return x

    def not_a_bool(x):
        if x:  # ValueError: `tf.bool` scalar
            x += 1

    def not_a_scalar(x):
        while tf.stack([x, x]) > 0:  # ValueError: `tf.bool` scalar
            x -= 1

    def grows(x):
        y = tf.ones([1])
        for _ in tf.range(x):  # ValueError: 'y' has shape (1,) before the loop, but shape (2,) after one iteration
            y = tf.concat([y, y], 0)
        return y

    def changes_dtype(x):
        y = x
        while x > 0:  # TypeError: 'y' has dtype int32 before the loop, but dtype float32 after one iteration
            x, y = x - 1, tf.cast(y, tf.float32)
        return y

    def read_first(x):
        for i in tf.range(x):  # ValueError: 'y' must be defined before the loop
            y += i  # noqa: F821
        return y

    def in_a_comprehension(x):
        return [i + 1 for i in tf.range(x)]  # OperatorNotAllowedInGraphError: comprehensions

    return locals()


@pytest.mark.parametrize("name", sorted(mistakes(None).keys() - {"tf"}))
def test_a_mistake_is_named_with_its_line(name):
    with open(__file__) as file:
        lines = [*enumerate(file, 1)][mistakes(None)[name].__code__.co_firstlineno - 1 :]
    number, line = next((number, line) for number, line in lines if "Error: " in line)
    kind, _, words = line.partition("# ")[2].strip().partition(": ")
    assert failure(over, tensorflow, mistakes(tensorflow)[name], 2) in (kind, "UnboundLocalError")
    with pytest.raises((TypeError, ValueError)) as raised:
        over(tensorlet, mistakes(tensorlet)[name], 2)
    message = str(raised.value).replace(", line ", ":")
    assert (raised.type.__name__, words in message, f"{__file__}:{number}" in message) == (kind, True, True), message


@pytest.mark.parametrize("tf", [tensorflow, tensorlet])
def test_a_loop_over_a_tensor_is_one_node(tf):
    @tf.function
    def total(x):
        result = 0.0
        for i in tf.range(500):
            result += x[i]
        for item in x:
            result += item
        return result

    types = op_types(total, tf.TensorSpec([500]))
    assert sum(name.endswith("While") for name in types) == 2
    assert len(types) < 50
