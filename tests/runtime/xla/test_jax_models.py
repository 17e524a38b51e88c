"""Models exported from JAX give JAX's answers, and a module cannot do more than compute."""

from unittest import mock

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow
from jax.experimental import jax2tf
from jaxlib.mlir.dialects import stablehlo

import tensorlet as tf
from tensorlet.compiler.stablehlo import probing

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 8)).astype(np.float32)


def noise(*shape):
    return RNG.normal(size=shape).astype(np.float32) / 3


def network(weights, tokens):
    x = jax.lax.conv_general_dilated(
        weights["table"][tokens], weights["filters"], [1], "SAME", dimension_numbers=("NWC", "WIO", "NWC")
    )
    x = jax.nn.gelu(jax.nn.softmax(x @ x.mT) @ x, approximate=False)
    state, _ = jax.lax.scan(lambda h, row: (jnp.tanh(h @ weights["cell"] + row), h), x[:, 0], x.swapaxes(0, 1))
    return {"state": state, "best": jax.lax.top_k(state, 3)[1], "running": jnp.cumsum(x, 1)}


def test_a_saved_model_from_jax2tf_gives_jaxs_answers(tmp_path):
    weights = {"table": noise(20, 8), "filters": noise(3, 8, 8), "cell": noise(8, 8)}
    model = tensorflow.Module()
    model.weights = {name: tensorflow.Variable(value) for name, value in weights.items()}
    converted = jax2tf.convert(network, polymorphic_shapes=[None, "b, t"])
    serve = tensorflow.function(
        lambda tokens: converted(dict(model.weights), tokens), autograph=False, jit_compile=True
    )
    signature = serve.get_concrete_function(tensorflow.TensorSpec([None, None], "int32"))
    tensorflow.saved_model.save(model, str(tmp_path), signature)

    run = tf.saved_model.load(tmp_path).signatures["serving_default"]
    for shape in [(1, 4), (3, 7), (1, 4)]:
        tokens = RNG.integers(20, size=shape, dtype=np.int32)
        got = run(tokens=tokens)
        for name, want in jax.jit(network)(weights, tokens).items():
            np.testing.assert_allclose(got[name].numpy(), want, rtol=1e-5, atol=1e-6, strict=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="dimension variable 'b'"):
        run(tokens=np.zeros((0, 4), np.int32))


def test_a_keras_model_with_a_jax_layer(tmp_path):
    def layer(params, inputs):
        return jnp.tanh(inputs @ params["w"])

    weights = {"w": noise(8, 3)}
    model = keras.Sequential([keras.Input((8,), name="x"), keras.layers.JaxLayer(layer, params=weights)])
    model.export(str(tmp_path), verbose=False)
    (got,) = tf.saved_model.load(tmp_path).signatures["serving_default"](x=X).values()
    np.testing.assert_allclose(got.numpy(), layer(weights, X), rtol=1e-5, atol=1e-6)


def call(module, arguments, types=("float32",), **attrs):
    attrs = {"version": 10, "platforms": ["CPU"], "Sout": [None] * len(types), "Tout": list(types), **attrs}
    return [x.numpy() for x in tf.raw_ops.XlaCallModule(args=arguments, module=module, **attrs)]


def exported(function, *arguments, **options):
    return jax.export.export(jax.jit(function), **options)(*arguments).mlir_module_serialized


def serialized(text):
    return stablehlo.serialize_portable_artifact_str(text, stablehlo.get_minimum_version())


FUNCTIONS = {
    "random": lambda x: x + jax.random.normal(jax.random.key(1), x.shape),
    "branch": lambda x: jax.lax.cond(x[0, 0] > 0, jnp.tan, jnp.arcsinh, x),
    "sort": lambda x: jnp.sort(x, 0).at[0].add(jnp.abs(jnp.fft.fft(x[1]))),
    "platform": lambda x: jax.lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
    "gradient": jax.grad(lambda x: jax.nn.logsumexp(jax.lax.top_k(x, 2)[0])),
    "approximate": lambda x: jax.lax.approx_max_k(x, 2)[0],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_module_for_several_platforms_with_an_open_batch(name):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b + 1, 8"), np.float32)
    module = exported(FUNCTIONS[name], spec, platforms=["tpu", "cuda", "cpu"])
    (got,) = call(module, [X], platforms=["TPU", "CUDA", "CPU"])
    np.testing.assert_allclose(got, jax.jit(FUNCTIONS[name])(X), rtol=1e-6, atol=1e-6)


def test_sharding_hints_are_dropped():
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:1], "x")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))
    module = exported(lambda x: jax.lax.with_sharding_constraint(x, sharding) * 2, X)
    np.testing.assert_array_equal(call(module, [X], use_shardy_partitioner=True)[0], X * 2)


def test_64_bits_are_kept():
    x = np.int64([2**60 + 1])
    with jax.enable_x64():
        module = exported(lambda x: x + 1, x)
    assert call(module, [x], ["int64"])[0].tolist() == [2**60 + 2]


def test_tokens_are_supplied_and_dropped():
    module = serialized("""
        func.func @main(%t: !stablehlo.token, %x: tensor<?x8xf32>) -> (!stablehlo.token, tensor<?x8xf32>) {
          %r:2 = func.call @twice(%t, %x) : (!stablehlo.token, tensor<?x8xf32>) -> (!stablehlo.token, tensor<?x8xf32>)
          return %r#0, %r#1 : !stablehlo.token, tensor<?x8xf32>
        }
        func.func private @twice(%t: !stablehlo.token, %x: tensor<?x8xf32>) -> (!stablehlo.token, tensor<?x8xf32>) {
          %y = stablehlo.add %x, %x : tensor<?x8xf32>
          return %t, %y : !stablehlo.token, tensor<?x8xf32>
        }""")
    np.testing.assert_array_equal(call(module, [X])[0], X * 2)


def test_a_module_cannot_write_over_its_arguments():
    module = jax.export.export(jax.jit(lambda x: x + 1, donate_argnums=0))(X).mlir_module_serialized
    x = tf.constant(X)
    for _ in range(2):
        np.testing.assert_array_equal(call(module, [x])[0], X + 1)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("stablehlo.custom_call @xla_ffi_python_cpu_callback() {has_side_effect = true} : () -> ()", "python_cpu"),
        ('%u = "stablehlo.outfeed"(%x, %t) : (tensor<f32>, !stablehlo.token) -> !stablehlo.token', "outfeed"),
    ],
)
def test_a_module_that_calls_out_is_refused(line, name):
    head = "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n%t = stablehlo.create_token : !stablehlo.token"
    with pytest.raises(tf.errors.UnimplementedError, match=name):
        call(serialized(f"{head}\n{line}\nreturn %x : tensor<f32>\n}}"), [np.float32(1)])


RECURSIVE = """
    func.func @main() -> tensor<f32> { %y = func.call @again() : () -> tensor<f32>  return %y : tensor<f32> }
    func.func private @again() -> tensor<f32> { %y = func.call @again() : () -> tensor<f32>  return %y : tensor<f32> }
"""


def test_a_module_is_first_read_in_another_process(capfd):
    with pytest.raises(tf.errors.InvalidArgumentError, match="deserialize"):
        probing.refuse_if_damaged(exported(jnp.cos, X)[:-20])
    assert capfd.readouterr().err == ""
    dying = mock.patch.object(probing, "_SCRIPT", "import os; os.kill(os.getpid(), 9)")
    with dying, pytest.raises(tf.errors.InvalidArgumentError, match="it is damaged"):
        call(exported(jnp.cos, X), [X])


def test_bad_calls_name_their_cause():
    module = exported(jnp.sin, X)
    for arguments, options, words in [
        ((b"no module", [X]), {}, "deserialize"),
        ((serialized(RECURSIVE), []), {}, "recursive"),
        ((module, [X, X]), {}, "takes 1 argument"),
        ((module, [X[:2]]), {}, "tensor<6x8xf32>, but is given a tensor<2x8xf32>"),
        ((module, [X.astype(np.float64)]), {}, "given a tensor<6x8xf64>"),
        ((module, [X], ["int32"]), {}, "Tout"),
        ((module, [X]), {"version": 11}, "version 11"),
        ((module, [X]), {"platforms": []}, "platforms"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            call(*arguments, **options)
    assert call(module, [X], platforms=["TPU"], disabled_checks=["platform"])[0].shape == X.shape
