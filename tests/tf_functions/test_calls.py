"""Runs the table in `calls.py` on both libraries: eagerly, under a tape, and traced with unknown extents."""

import inspect
import re
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest
import tensorflow

import tensorlet
from tests.tf_functions.calls import ARRAYS, CALLS, DERIVED, PARTLY_KNOWN
from tests.tf_functions.family_calls import ANY_RANK

TRACEABLE = [call for call in CALLS if call[0] not in "!="]


@pytest.fixture(autouse=True)
def unseeded_afterwards():
    yield
    for tf in tensorflow, tensorlet:
        tf.random.set_seed(None)


def names_in(text):
    return set(re.findall(r"(?<![.\w'\"])\w+", text))


def inputs_of(call):
    text = " ".join([call, *(DERIVED[name] for name in names_in(call) & DERIVED.keys())])
    return {name: ARRAYS[name] for name in sorted(names_in(text) & ARRAYS.keys())}


def evaluate(tf, call, tensors, path=""):
    scope = {"tf": tf, "np": np, "path": str(path), **tensors}
    scope |= {name: eval(DERIVED[name], scope) for name in names_in(call) & DERIVED.keys()}
    return eval(call.lstrip("!= "), scope)


def leaves(value):
    """The tensors and Python values in a result, with a marker for each kind of container."""
    if isinstance(value, dict):
        return [*sorted(value), *leaves([value[key] for key in sorted(value)])]
    if isinstance(value, list | tuple):
        return [len(value), *(leaf for item in value for leaf in leaves(item))]
    if hasattr(value, "row_splits"):
        return ["ragged", *leaves([value.values, value.row_splits])]
    return ["sparse", value.indices, value.values, value.dense_shape] if hasattr(value, "dense_shape") else [value]


def assert_same(mine, theirs, tolerance=2e-5):
    for got, wanted in zip(leaves(mine), leaves(theirs), strict=True):
        if not hasattr(wanted, "dtype"):
            assert got == wanted
            continue
        assert (got.dtype.name, tuple(got.shape)) == (wanted.dtype.name, tuple(wanted.shape))
        got, wanted = np.asarray(got), np.asarray(wanted)
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, wanted)


def eagerly(tf, call, path=""):
    tf.random.set_seed(7)
    return evaluate(tf, call, {name: tf.constant(array) for name, array in inputs_of(call).items()}, path)


@pytest.mark.parametrize("call", CALLS)
def test_eagerly(call, tmp_path):
    path = tmp_path / "file"
    if call.startswith("!"):
        with pytest.raises(Exception) as theirs:
            eagerly(tensorflow, call, path)
        with pytest.raises(getattr(tensorlet.errors, theirs.typename, theirs.type)):
            eagerly(tensorlet, call, path)
        return
    wanted = eagerly(tensorflow, call, path)
    path.unlink(missing_ok=True)
    assert_same(eagerly(tensorlet, call, path), wanted)


@pytest.mark.parametrize("call", TRACEABLE)
def test_traced_with_an_unknown_extent(call):
    tf, arrays = tensorlet, inputs_of(call)
    specs = [tf.TensorSpec([None, *array.shape[1:]], array.dtype) for array in arrays.values()]
    tf.random.set_seed(7)
    traced = tf.function(lambda *args: evaluate(tf, call, dict(zip(arrays, args))), input_signature=specs)
    before = tf.config.get_compiler_enabled()
    tf.config.set_compiler_enabled(False)  # the ops' own records test their compiled forms
    try:
        result = traced(*arrays.values())
    finally:
        tf.config.set_compiler_enabled(before)
    got, wanted = leaves(result), leaves(eagerly(tensorflow, call))
    assert_same(got, wanted)


def gradients(tf, call):
    tf.random.set_seed(7)
    tensors = {name: tf.constant(array) for name, array in inputs_of(call).items()}
    sources = [tensor for tensor in tensors.values() if tensor.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = [y for y in leaves(evaluate(tf, call, tensors)) if getattr(y, "dtype", None) == tf.float32]
        total = sum((tf.reduce_sum(tf.sin(y)) for y in outputs), tf.constant(0.0))
    return [tf.convert_to_tensor(g) for g in tape.gradient(total, sources, unconnected_gradients="zero")]


@pytest.mark.parametrize(
    "call", [call for call in TRACEABLE if re.search(r"\b(nn|clip|norm|sort|reduce|repeat|r)", call)]
)
def test_gradients(call):
    try:
        wanted = gradients(tensorflow, call)
    except LookupError:
        pytest.skip("TensorFlow has no gradient for this")
    assert_same(gradients(tensorlet, call), wanted, 2e-4)


def test_seeds_in_functions():
    def draws(tf):
        f = tf.function(
            lambda: [tf.random.normal([3]), tf.nn.dropout(tf.ones([9]), 0.5), tf.random.uniform([], seed=1)]
        )
        results = []
        for _ in range(2):
            tf.random.set_seed(5)
            results += [f(), f(), tf.random.uniform([2], seed=1), tf.random.uniform([2])]
        return results

    assert_same(draws(tensorlet), draws(tensorflow))


@pytest.mark.parametrize("traced", [False, True])
def test_print(traced, capfd):
    def printed(tf):
        def show(x):
            tf.print("x: {}", x, 1.5, {"a": [x[0, 0], None]}, tf.constant("text"), sep="|")
            tf.print(tf.range(10), output_stream=sys.stdout, summarize=2, end="!")

        capfd.readouterr()
        (tf.function(show) if traced else show)(tf.constant(ARRAYS["i"]))
        return capfd.readouterr()

    assert printed(tensorlet) == printed(tensorflow)


def test_arrays_lists_and_variables_are_taken():
    x = ARRAYS["x"]
    for call in "tf.nn.gelu(x)", "tf.matmul(x, x, True)", "tf.norm(x)", "tf.repeat(x, 2, 1)", "tf.sort(x)":
        for value in x, x.tolist(), tensorlet.Variable(x):
            assert_same(evaluate(tensorlet, call, {"x": value}), eagerly(tensorflow, call))


def test_name_goes_to_the_last_op():
    tf = tensorlet
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [None, 3, 4])
        for function in tf.exp, tf.nn.gelu, tf.norm, tf.sort, tf.math.reduce_std, tf.zeros_like, tf.nn.softmax:
            assert function(x, name=function.__name__ + "_out").name == function.__name__ + "_out:0"


def test_a_table_in_a_graph():
    tf = tensorlet.compat.v1
    with tf.Graph().as_default() as graph, tf.Session() as session:
        table = tensorlet.lookup.StaticHashTable(tensorlet.lookup.KeyValueTensorInitializer(["a"], [5]), -1)
        keys = tf.placeholder(tf.string, [None])
        session.run(graph.get_collection("table_initializer"))
        assert session.run(table[keys], {keys: ["b", "a"]}).tolist() == [-1, 5]


def public_functions(mine, theirs, path):
    for name in mine.__all__ if hasattr(getattr(mine, "__getattr__", None), "homes") else ():
        value = getattr(mine, name)
        if isinstance(value, ModuleType) and name not in ("compat", "feature_column") and hasattr(theirs, name):
            yield from public_functions(value, getattr(theirs, name), f"{path}.{name}")
        elif inspect.isfunction(value) and value.__globals__["__name__"].startswith("tensorlet.tf_functions"):
            yield f"{path}.{name}", value, getattr(theirs, name)


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, getattr(p.default, "__name__", repr(p.default))) for p in found]


def test_every_function_is_called_and_has_tensorflows_parameters():
    functions = list(public_functions(tensorlet, tensorflow, "tf"))
    paths = set(re.findall(r"(tf[.\w]+)\(", " ".join([*CALLS, *DERIVED.values()])))
    with_own_tests = ("tf.distribute.", "tf.summary.", "tf.nn.compute_average_loss", "tf.nn.scale_regularization_loss")
    with_own_tests += ("tf.signal.fftnd", "tf.signal.ifftnd", "tf.signal.rfftnd", "tf.signal.irfftnd")
    with_own_tests += ("tf.io.decode_proto", "tf.io.encode_proto", "tf.data.experimental.")
    called = {function for path, function, _ in functions if path in paths or path.startswith(with_own_tests)}
    assert len(functions) > 500
    assert [path for path, function, _ in functions if function not in called or not function.__doc__] == []
    without_hasher_spec = ["tf.data.experimental.index_table_from_dataset", "tf.data.experimental.table_from_dataset"]
    assert [path for path, mine, theirs in functions if parameters(mine) != parameters(theirs)] == without_hasher_spec


def test_stubs_are_current():
    script = "from tools.write_stubs import stubs; print(*(p for p, text in stubs() if p.read_text() != text))"
    stale = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.strip()
    assert not stale, "run python -m tools.write_stubs"


def test_a_static_value_is_an_int_while_tracing():
    tf = tensorlet
    assert tf.function(lambda x: x * int(tf.where(True, tf.rank(x), 5)), autograph=False)(tf.ones([1, 1])) == 2


def test_a_program_can_set_attributes_on_tensors():
    def marked(x):
        x.mask = x + 1
        return x.mask

    assert marked(tensorlet.constant(1)) == tensorlet.function(marked)(tensorlet.constant(1)) == 2


def static_shapes(tf, call):
    arrays, found = inputs_of(call), []

    def trace(*args):
        result = tf.nest.flatten(evaluate(tf, call, dict(zip(arrays, args))))
        found.extend(None if x.shape.rank is None else x.shape.as_list() for x in result)

    specs = [tf.TensorSpec([None, *array.shape[1:]], array.dtype) for array in arrays.values()]
    tf.function(trace, input_signature=specs, autograph=False).get_concrete_function()
    return [*map(tensorlet.TensorShape, found)]


@pytest.mark.parametrize("call", re.split(r" ; |\n", PARTLY_KNOWN.strip()))
def test_static_shapes(call):
    results = tensorlet.nest.flatten(eagerly(tensorlet, call))
    for mine, theirs, result in zip(
        static_shapes(tensorlet, call), static_shapes(tensorflow, call), results, strict=True
    ):
        assert result.shape.is_subtype_of(mine) and mine.is_subtype_of(theirs), (result.shape, mine, theirs)


@pytest.mark.parametrize("call", re.split(r" ; |\n", ANY_RANK.strip()))
def test_traced_with_unknown_ranks(call):
    tf, arrays = tensorlet, inputs_of(call)
    specs = [tf.TensorSpec(None, array.dtype) for array in arrays.values()]
    traced = tf.function(lambda *args: evaluate(tf, call, dict(zip(arrays, args))), specs, autograph=False)
    assert_same(traced(*arrays.values()), eagerly(tensorflow, call))


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_transforms_over_any_axes(name):
    """TensorFlow has no CPU kernels for these."""
    x = ARRAYS["t" if name == "rfftn" else "c"]
    got = getattr(tensorlet.signal, name + "d")(x, [3, 6], [0, 2], "ortho")
    np.testing.assert_allclose(got, getattr(np.fft, name)(x, [3, 6], [0, 2], "ortho"), atol=1e-5)
