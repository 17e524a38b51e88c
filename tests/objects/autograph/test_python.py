"""Conversion leaves Python's own behaviour as it is, and needs no TensorFlow to be checked."""

import contextlib
import itertools
import pickle
import subprocess
import sys
import traceback

import pytest

import tensorlet as tf

COUNTER = 0


def chained_comparison():
    items = iter([1, 5, 9])
    return 0 < next(items) < 3, next(items)


def assignment_expressions(items=(3, 2, 0, 1)):
    seen, y, rest = [], 0, iter(items)
    if items and (y := len(items)):
        while (item := next(rest)) > 0:
            seen.append(item)
    return y, seen, item, [z for x in items if (z := x * 2)], z


def patterns(value=(1, {"k": 2, "other": 3})):
    for _ in range(2):
        match value:
            case (first, {"k": k, **rest}) if k > first:
                break
            case _:
                continue
    return first, k, rest


def clauses():
    log = []
    for i in range(4):
        try:
            if i == 1:
                continue
            if i == 2:
                raise KeyError(i)
        except KeyError as error:
            log.append(error.args)
        else:
            log.append(i)
        finally:
            log.append("finally")
    else:
        log.append("else")
    with contextlib.suppress(StopIteration):
        items = iter([1])
        while next(items):
            log.append("while")
    return log


def frames(a=1, *, b=2):
    c = 3
    if a:
        del b
        return sorted(locals()), eval("a + c"), f"{a + c=}"
    return None


def generators():
    def pairs(n):
        for i in range(n):
            if i % 2 or not (yield i):
                yield -i

    return list(pairs(3))


def scopes():
    global COUNTER
    COUNTER = 0

    class Local:
        size = 2 if COUNTER == 0 else 3
        __hidden = 5

        def total(self, __step=1):
            self.__sum = 0
            for _ in range(self.size):
                self.__sum += self.__hidden * __step
            return vars(self)

    def factorial(n: int) -> int:
        """Its docstring."""
        if n < 2:
            return 1
        return n * factorial(n - 1)

    while COUNTER < 2:
        COUNTER += 1
    return Local().total(), factorial(4), factorial.__doc__, factorial.__qualname__, Local.__qualname__, COUNTER


PLAIN = [chained_comparison, assignment_expressions, patterns, clauses, frames, generators, scopes]


@pytest.mark.parametrize("function", PLAIN)
def test_plain_python_is_unchanged(function):
    found = []

    @tf.function
    def traced():
        found.append(function())

    traced()
    assert "ag__" in tf.autograph.to_code(function)
    assert found == [function()] == [tf.autograph.to_graph(function)()]


def appends(x):
    found = []
    for row in x:
        found.append(row * 2)
    return tf.stack(found)


def changes_type_and_shape(x):
    total, joined = 0, tf.zeros([0])
    for row in x:
        total, joined = total + row[0], tf.concat([joined, row], 0)
    return joined + total


def extends_in_place(x):
    found = []
    for row in x:
        found += [row * 2]
    return tf.stack(found)


def indexes_a_list(x):
    factors, position = [2.0, 3.0, 5.0], 0
    for _ in tf.range(3):
        x, position = x * factors[position], position + 1
    return x


def starts_from_none(x):
    best = None
    for i in tf.range(tf.size(x[x > 0])):
        value = tf.reshape(x, [-1])[i] - 10
        best = value if best is None else max(best, value)
    return best


def returns_from_a_loop(x):
    while True:
        x *= 2
        if tf.reduce_sum(x) > 100:
            return x


def breaks_a_python_loop(x):
    for k in range(10):  # noqa: B007
        x += 1
        if x[0, 0] > 4:
            break
    return x * tf.cast(k, tf.float32)


def assigns_items_in_an_inner_loop(x):
    states = [x[0], x[1]]
    while states[0][0] < 50:
        for layer in range(2):
            states[layer] = states[layer] * 2 + states[layer - 1]
    return tf.stack(states)


def recovers_from_an_error(x):
    try:
        with tf.name_scope("inner"):
            if x[0, 0] > 0:
                x = x + 1
                raise KeyError
    except KeyError:
        pass
    return x * 0 + 1


def assigns_in_a_condition(x):
    while (total := tf.reduce_sum(x)) < 100:
        x += total
    return x + total


def assigns_through_an_inner_function(x):
    def double():
        nonlocal x
        if x[0, 0] > 0:
            x *= 2

    while tf.reduce_sum(x) < 100:
        double()
    return x


BEYOND = [
    appends,
    extends_in_place,
    changes_type_and_shape,
    indexes_a_list,
    starts_from_none,
    returns_from_a_loop,
    breaks_a_python_loop,
    assigns_items_in_an_inner_loop,
    recovers_from_an_error,
    assigns_in_a_condition,
    assigns_through_an_inner_function,
]


@pytest.mark.parametrize("function", BEYOND)
def test_what_tensorflow_refuses_gives_the_eager_result(function):
    x = tf.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    assert tf.function(function)(x).numpy().tolist() == function(x).numpy().tolist()


def test_the_limit_on_iterations_counts_one_that_python_began():
    def doubles(x):
        while True:
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            x *= 2
            if x > 100:
                break
        return x

    assert [int(tf.function(doubles)(tf.constant(x))) for x in (1, 30)] == [8, 120]


def test_an_endless_python_loop_is_not_ended_by_a_tensor():
    def counts(x):
        for i in itertools.count():
            if x < i:
                break

    with pytest.raises(NotImplementedError, match=rf"line {counts.__code__.co_firstlineno + 1}: a `break`"):
        tf.function(counts)(tf.constant(3))
    assert tf.executing_eagerly()


def test_a_traceback_shows_the_lines_of_the_source():
    def inner(x):
        for _ in range(x):
            if x > 1:
                x = {}["missing"]

    with pytest.raises(KeyError) as raised:
        tf.function(lambda x: inner(x))(tf.constant(2))
    ours = [(x.name, x.line) for x in traceback.extract_tb(raised.tb) if x.filename == __file__]
    assert [name for name, _ in ours[1:]] == ["<lambda>", "inner"]
    assert ours[-1][1] == 'x = {}["missing"]'
    assert tf.executing_eagerly()


def test_lambdas_on_one_line_are_told_apart():
    functions = [lambda x: 1 if x > 0 else 2, lambda x: 3 if x > 0 else 4, lambda x: 1 if x < 0 else 2]
    assert [int(tf.function(function)(tf.constant(1))) for function in functions] == [1, 3, 2]


@pytest.mark.filterwarnings("error")
def test_without_source_only_a_branch_on_a_tensor_fails(caplog):
    exec("def f(x, twice):\n    return abs(x) * 2 if twice else x", names := {})
    function = tf.function(names["f"])
    assert int(function(tf.constant(-2), True)) == 4
    assert not caplog.records
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match=r"<string>:2.*source is missing"):
        function(tf.constant(2), tf.constant(True))


@pytest.mark.parametrize("edited", ["abs(x) * y", "abs(y) - x", "abs(x) - 2"])
def test_a_file_edited_since_it_was_imported_is_not_used(tmp_path, edited):
    (path := tmp_path / "module.py").write_text(text := "def f(x, y):\n    return abs(x) - y\n")
    exec(compile(text, str(path), "exec"), names := {})
    path.write_text(text.replace("abs(x) - y", edited))
    assert int(tf.function(names["f"])(tf.constant(7), tf.constant(3))) == 4


def test_a_pickled_function_keeps_its_setting():
    x = tf.ones([3, 2])
    assert float(pickle.loads(pickle.dumps(tf.function(returns_from_a_loop)))(x)[0, 0]) == 32
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        pickle.loads(pickle.dumps(tf.function(returns_from_a_loop, autograph=False)))(x)


def test_a_function_with_nothing_to_convert_loads_no_converter():
    program = "import sys, tensorlet as tf; tf.function(lambda x: x * 2)(tf.constant(1.0)); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {name.rpartition(".")[2] for name in loaded if ".autograph." in name} == {"conversion", "status"}
