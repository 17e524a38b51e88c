import collections
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet
from tests.objects.support import alike, failure, numbers, traced

Pair = collections.namedtuple("Pair", "left right")


@alike
def test_nest(tf):
    nest, ragged = tf.nest, tf.RaggedTensor.from_row_splits([1, 2, 3], [0, 1, 3])
    structure = {
        "b": Pair(1, [2, None]),
        "a": collections.OrderedDict(z=3, y="text"),
        "c": collections.defaultdict(int),
    }
    yield nest.flatten(structure), repr(nest.pack_sequence_as(structure, list(range(5))))
    yield nest.map_structure(lambda a, b: a + b, [1, (2,)], [3, (4,)]), [*map(nest.is_nested, ("a", {}, {1}, ragged))]
    yield nest.flatten(ragged, True), nest.map_structure(lambda x: x, [ragged], expand_composites=True)
    for other in ((1, 2), [1], [1, [2]], {"a": 1, "b": 2}, [3, 4]):
        yield [failure(nest.assert_same_structure, [1, 2], other, check) for check in (True, False)]
    yield failure(nest.assert_same_structure, {"a": 1}, {"b": 1}), failure(nest.pack_sequence_as, [1, 2], [1])


@alike
def test_traces_by_dtype_shape_and_python_value(tf):
    seen = []

    @traced(tf)
    def scale(x, factor=2, *, shift=0):
        seen.append(x.shape.as_list())
        return x * factor + shift

    a, b = tf.constant([1.0, 2.0]), tf.constant([[1, 2]])
    for _ in range(3):
        yield scale(a), scale(a + 1), scale(b), scale(a, 3), scale(x=a, factor=2), scale(a, shift=1)
        yield scale(numbers(2)), scale(np.ones(2)), scale(shift=a, x=a * 3), scale(x=a * 3, shift=a), scale(a, a)
    yield seen, scale.experimental_get_tracing_count(), failure(scale), failure(scale, a, unknown=1)


@alike
def test_input_signature(tf):
    f = traced(tf, lambda x, y=1.0: tf.reduce_sum(x, 0) + y, input_signature=[tf.TensorSpec([None, 2])])
    for _ in range(2):
        yield f(numbers(3, 2)), f(tf.ones([5, 2])), f([[1, 2]]), f(x=tf.Variable([[1.0, 2.0]])), f(np.ones((1, 2)))
    yield f.experimental_get_tracing_count(), failure(f, tf.ones([2])), failure(f, tf.ones([1, 2], tf.int32))
    yield failure(traced, tf, lambda x: x, input_signature=[1])


@alike
def test_general_traces_serve_specific_calls(tf):
    f, g = traced(tf, lambda x: x * 2, reduce_retracing=True), traced(tf, lambda x: x + 1)
    g.get_concrete_function(tf.TensorSpec([None]))
    yield [(f(tf.ones([n])), g(tf.ones([n]))) for n in range(1, 5)]
    yield f.experimental_get_tracing_count(), g.experimental_get_tracing_count()


@alike
def test_structures_and_composites(tf):
    f = traced(tf, lambda d, *rest: {"sum": Pair(d["a"] + d["b"][0], None), "rest": rest, "number": 3})
    sparse = tf.SparseTensor([[0, 1], [2, 0]], [1.0, 2.0], [3, 4])
    ragged = tf.RaggedTensor.from_row_splits([1, 2, 3], [0, 1, 3])
    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]), tf.constant([3, 2]))
    for _ in range(2):
        result = f({"b": [numbers(2)], "a": tf.ones([2])}, sparse, ragged, slices)
        yield result, type(result["sum"]).__name__
    yield f.experimental_get_tracing_count(), failure(traced(tf, lambda: object())), traced(tf, lambda: None)()
    yield traced(tf, lambda x: tf.constant(x.shape.as_list()))(sparse)


@alike
def test_effects_keep_program_order(tf):
    a, b = tf.Variable(1.0), tf.Variable(10.0)
    double = traced(tf, lambda v: v.assign(v * 2))

    @traced(tf)
    def step(x):
        before = a.read_value()
        a.assign_add(x)
        double(a)
        b.assign_sub(a)
        tf.cond(x > 1, lambda: a.assign(0.0), lambda: b.assign_add(1.0))
        tf.while_loop(lambda i: i < 2, lambda i: (i + 1 + 0 * tf.cast(a.assign_add(b), tf.int32),), [0])
        return before, a + b

    for x in (1.0, 2.0, 1.0):
        yield step(tf.constant(x)), a, b
    yield double(b), double(tf.Variable(4.0)), double.experimental_get_tracing_count()


def test_an_argument_may_be_a_captured_variable():
    v = tensorlet.Variable(1.0)
    f = tensorlet.function(lambda other: (v + 0, other.assign(5.0) + 0, v + 0))
    assert [float(y) for y in f(v)] == [1, 5, 5]


def test_a_fed_array_is_not_kept():
    v, array = tensorlet.Variable([0.0]), np.ones(1, np.float32)
    store = tensorlet.function(lambda x: v.assign(x))
    for _ in range(3):
        store(array)
    array[0] = 7
    assert v.numpy() == [1]


@alike
def test_variables_are_made_on_the_first_call(tf):
    class Layer:
        weight = None

        @traced(tf)
        def __call__(self, x):
            if self.weight is None:
                self.weight, self.first = tf.Variable(tf.ones([2]) * 3), tf.Variable(lambda: tf.zeros([2]))
            return x * self.weight.assign_add([1.0, 1.0]) + self.first

    one, other, x, kept = Layer(), Layer(), tf.constant([1.0, 2.0]), []
    yield one(x), one(x), other(x), one.weight, Layer()(x), one.__call__.experimental_get_tracing_count()
    yield failure(traced(tf, lambda: tf.Variable(1.0) + 1))

    @traced(tf)
    def remember(x):
        if not kept:
            kept.append(tf.Variable(x * 2))
        with tf.init_scope():
            eager = float(tf.constant(1.0) + 1)
        return kept[0] + x + eager

    yield remember(x), remember(x * 5)


@alike
def test_concrete_functions(tf):
    v, frozen = tf.Variable([1.0, 2.0]), tf.Variable(1.0, trainable=False)
    f = traced(tf, lambda x, power=2: {"y": x**power * v + frozen})
    concrete, x = f.get_concrete_function(tf.TensorSpec([None, 2]), 3), tf.ones([1, 2]) * 2
    yield concrete(x), concrete(x=x), concrete(x, 3), failure(concrete, x, 2), failure(concrete, tf.constant([[1, 2]]))
    yield str(concrete.structured_input_signature), concrete.structured_outputs["y"].shape.as_list()
    yield concrete.inputs[0].name, len(concrete.inputs), len(concrete.outputs), concrete.variables
    yield concrete.trainable_variables, "Pow" in [op.type for op in concrete.graph.get_operations()]


@alike
def test_symbolic_tensors_have_no_values(tf):
    leaked, x = [], tf.constant(1.0)
    yield failure(traced(tf, lambda x: x if x > 0 else -x), x)
    traced(tf, lambda x: leaked.append(x + 1))(x)
    yield failure(lambda: leaked[0] + 1), failure(traced(tf, lambda: leaked[0] + 1))
    yield failure(traced(tf, lambda x: x @ x), tf.ones([2, 3])), failure(traced(tf, lambda x: x + tf.constant(1)), x)


def test_errors_name_the_line():
    def branch(x):
        return x if x > 0 else -x

    def look_up(index):
        return tensorlet.gather([1.0, 2.0], index)

    with pytest.raises(TypeError, match=rf"{__file__}:{branch.__code__.co_firstlineno + 1}.*tf\.cond"):
        tensorlet.function(branch, autograph=False)(tensorlet.constant(1))
    with pytest.raises(tensorlet.errors.InvalidArgumentError) as caught:
        tensorlet.function(lambda i: tensorlet.function(look_up)(i) + 1)(tensorlet.constant(5))
    assert f"{__file__}:{look_up.__code__.co_firstlineno + 1}" in str(caught.value)


def test_jit_compile_refuses_strings():
    x = tensorlet.constant([1.0, 1.0])
    f = tensorlet.function(lambda x: x * 2, jit_compile=True)
    assert f(x).numpy().tolist() == [2, 2]
    assert "stablehlo.multiply" in f.experimental_get_compiler_ir(x)(stage="stablehlo")
    inner = tensorlet.function(lambda x: tensorlet.strings.as_string(x))
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="AsString"):
        tensorlet.function(lambda x: inner(x), jit_compile=True)(x)


@alike
def test_running_eagerly(tf):
    f = traced(tf, lambda x: tf.executing_eagerly())
    tf.config.run_functions_eagerly(True)
    try:
        yield f(tf.constant(1)), tf.config.functions_run_eagerly()
    finally:
        tf.config.run_functions_eagerly(False)
    yield f(tf.constant(1))


def test_threads_share_one_trace():
    f = tensorlet.function(lambda x: x * x)
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda n: int(f(tensorlet.constant(n))), range(100))] == [n * n for n in range(100)]
    assert f.experimental_get_tracing_count() == 1


@tensorlet.function
def doubled(x):
    return x * 2


class Scaler:
    def __init__(self):
        self.factor = tensorlet.Variable(3.0)

    @tensorlet.function
    def apply(self, x):
        return x * self.factor


def test_pickling():
    scaler, x = Scaler(), tensorlet.constant(2.0)
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert float(pickle.loads(pickle.dumps(scaler.apply))(x)) == 6
    concrete, factor = pickle.loads(pickle.dumps((scaler.apply.get_concrete_function(x), scaler.factor)))
    factor.assign(5.0)
    assert (float(concrete(x)), float(scaler.apply(x))) == (10, 6)


def test_a_method_does_not_keep_its_object():
    scaler = Scaler()
    with tensorlet.GradientTape() as tape:
        y = scaler.apply(tensorlet.constant(2.0))
    assert float(tape.gradient(y, scaler.factor)) == 2
    storage = weakref.ref(scaler.factor.handle._value)
    del scaler, tape, y
    gc.collect()
    gc.collect()
    assert storage() is None


@alike
def test_only_eager_tensors_have_numpy(tf):
    has_it = tf.function(lambda x: [hasattr(x, "numpy"), hasattr(tf.constant(1) * 2, "numpy")])
    return has_it(tf.ones(2)), hasattr(tf.ones(2), "numpy")


@alike
def test_a_branch_may_be_for_other_sizes(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, 4, 4, 1])])
    def middle(x):
        spare = tf.shape(x)[1] - 6
        start = tf.cast(spare / 2, tf.int32)
        return tf.cond(spare >= 0, lambda: tf.image.crop_to_bounding_box(x, start, start, 3, 3), lambda: x)

    return middle(tf.ones([2, 4, 4, 1]))
