"""Variables' names, which are their keys in checkpoints, and collections, as one test for both libraries."""

import pytest
import tensorflow

import tensorlet
from tests.objects.support import alike, traced

NESTINGS = {
    "cond": lambda tf, make: tf.cond(tf.placeholder(tf.bool, []), make, lambda: 0.0),
    "while": lambda tf, make: tf.while_loop(lambda x: x < 3, lambda x: [x + make()], [0.0]),
    "map/while": lambda tf, make: tf.map_fn(lambda x: x * make(), tf.ones([2])),
    "scan/while": lambda tf, make: tf.scan(lambda _, x: x * make(), tf.ones([2])),
}


def names(tf):
    return [variable.name.removesuffix(":0") for variable in tf.global_variables()]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("scope", NESTINGS)
def test_names_in_branches_and_loops(tf, scope, version, request):
    request.addfinalizer(tf.enable_control_flow_v2)
    (tf.disable_control_flow_v2 if version == 1 else tf.enable_control_flow_v2)()
    with tf.variable_scope("root"):
        NESTINGS[scope](tf, lambda: tf.get_variable("found", []) * tf.Variable(lambda: 1.0, name="made"))
    assert names(tf) == ["root/found", f"root/{scope}/made" if version == 1 else "made"]


def test_a_vectorized_function_is_traced_once(tf):
    tf.vectorized_map(lambda x: x * tf.get_variable("w", []), tf.ones([2]))
    assert names(tf) == ["w"]


def test_default_names_start_again_in_each_scope(tf):
    def layer():
        with tf.variable_scope(None, "layer") as scope:
            return scope.name, tf.get_default_graph().get_name_scope()

    with tf.variable_scope("outer") as outer:
        assert [layer(), layer()] == [("outer/layer",) * 2, ("outer/layer_1",) * 2]
    with tf.variable_scope("outer"):
        assert layer() == ("outer/layer", "outer_1/layer")
        with tf.variable_scope(outer, reuse=True):
            assert layer() == ("outer/layer_1", "outer_1/outer/layer")
        assert layer() == ("outer/layer_1", "outer_1/layer_1")


def test_names_of_what_training_adds(tf):
    w = tf.get_variable("w", [])
    with tf.variable_scope("opt"), tf.name_scope("ns"):
        tf.train.AdamOptimizer().minimize(w * w, tf.train.get_or_create_global_step())
        tf.train.ExponentialMovingAverage(0.9, name="mean").apply([w])
    tf.random.Generator.from_seed(1)
    scoped = ["global_step", "ns/beta1_power", "ns/beta2_power", "w/Adam", "w/Adam_1", "w/mean"]
    assert names(tf) == ["w", *(f"opt/{name}" for name in scoped), "random_generator/StateVar"]


@pytest.mark.parametrize("nesting", NESTINGS.values(), ids=NESTINGS)
def test_branches_and_loops_share_collections(tf, nesting):
    def add():
        tf.add_to_collection("inner", tf.get_collection("outer"))
        return tf.get_variable("w", [], initializer=tf.ones_initializer(), regularizer=lambda w: w * 2) * 1

    tf.add_to_collection("outer", 1)
    nesting(tf, add)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    assert tf.get_collection("inner") == [[1]]
    assert session.run(tf.add_n(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES))) == 2


def test_a_function_shares_only_the_lists_of_variables(tf):
    def add():
        tf.add_to_collection("outer", 2)
        tf.add_to_collection(tf.GraphKeys.LOCAL_VARIABLES, tf.get_collection("outer"))

    tf.add_to_collection("outer", 1)
    traced(tf, add)()
    assert (tf.get_collection("outer"), tf.local_variables()) == ([1], [[1, 2]])


@alike
def test_scopes_outside_sessions(tf):
    v1 = tf.compat.v1

    def count():
        with v1.variable_scope("counting", reuse=v1.AUTO_REUSE):
            return v1.get_variable("n", [], initializer=v1.zeros_initializer()).assign_add(1.0)

    def wrapped():
        return count() + tf.Variable(1.0) + tf.Variable(1.0)

    function = traced(tf, count)
    yield function(), function(), v1.global_variables()
    yield [variable.name for variable in v1.wrap_function(wrapped, []).graph.get_collection("trainable_variables")]
    with v1.variable_scope("a"), v1.name_scope("b"):
        yield tf.Variable(1.0, name="v").name


@pytest.fixture(autouse=True)
def _new_default_graphs():
    yield
    for library in tensorflow, tensorlet:
        library.compat.v1.reset_default_graph()
