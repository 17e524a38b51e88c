"""A program that uses tf-keras, and pickles what each check gives. It is run on TensorFlow and on the stand-in.

Its arguments are a folder, the name for its own files there, and that of the run whose models it is to load, if any.
"""

import pickle
import sys
import traceback
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import concat  # taken before tf-keras registers its dispatcher

import tf_keras as keras  # isort: skip
from tf_keras import backend, layers  # isort: skip

FOLDER, OWN, OTHER = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]


def numbers(*shape):
    return np.float32(np.random.default_rng(0).normal(size=shape))


def tokens(count, *shape):
    return np.random.default_rng(0).integers(count, size=shape)


def names(model):
    return [layer.name for layer in model.layers], [weight.name for weight in model.weights], str(model.output_shape)


def operators():
    x, ones = keras.Input((4, 4)), tf.ones((4, 4))
    outputs = [x + 1, 1 - x, ones * x, np.full(4, 3.0) * x, x / 2, x // 2, x % 2, 2**x, x @ x, -x, abs(x)]
    outputs += [~((x > 0) & (x <= 1)), ones == x, x[:, 0], x[..., None, 1:3], x[x > 0], *x[0]]
    model = keras.Model(x, outputs)
    return names(model), model(numbers(2, 4, 4)), outputs[0].node.inbound_layers.name


def functions():
    x = keras.Input((4, 4), batch_size=2)
    outputs = [concat([x, x], 1), tf.concat(values=[x, x], axis=2), tf.reshape(x, [tf.shape(x)[0], -1])]
    outputs += [tf.gather(x, [0, 1], axis=1), tf.transpose(x, [0, 2, 1]), *tf.split(x, 2, 1), tf.cast(x, tf.int32)]
    outputs += [tf.nn.swish(x), tf.divide(x, 2), tf.where(x > 0, x, 0.0), tf.norm(x, axis=1), backend.mean(x, 1)]
    model = keras.Model(x, outputs)
    again = keras.models.model_from_json(model.to_json())
    return names(model), again(numbers(2, 4, 4)), backend.function([x], outputs[:1])([numbers(2, 4, 4)])


def composite_inputs():
    words, counts = keras.Input((None,), dtype="int32", ragged=True), keras.Input((3,), sparse=True)
    vectors = layers.Embedding(5, 2)(words[:, :2]) * 2.0
    attended = layers.MultiHeadAttention(1, 2)(vectors, vectors)
    model = keras.Model([words, counts], [attended.to_tensor(), words.row_lengths(), layers.Dense(2)(counts)])
    ragged = tf.RaggedTensor.from_row_lengths(np.abs(numbers(5, 2)), [2, 3])
    loss = keras.losses.MeanSquaredError()(ragged, ragged * 2)
    return names(model), model([tf.ragged.constant([[1, 2, 3], [4]]), tf.sparse.from_dense(numbers(2, 3))]), loss


def convolutions():
    """Seeded dropout and Nadam both depend on how often the step is traced."""
    steps = [layers.RandomCrop(5, 5, seed=1), layers.Conv2D(3, 2, use_bias=False), layers.BatchNormalization()]
    steps += [layers.Dropout(0.3, seed=2), layers.GlobalAvgPool2D(), layers.Dense(3, kernel_regularizer="l2")]
    model = keras.Sequential(
        [keras.Input((6, 6, 2)), layers.Normalization(mean=[0.0, 1.0], variance=[1.0, 2.0]), *steps]
    )
    model.compile("nadam", keras.losses.SparseCategoricalCrossentropy(True), ["accuracy"])
    x, y = numbers(12, 6, 6, 2), tokens(3, 12)
    history = model.fit(x, y, 4, verbose=0, shuffle=False, class_weight={0: 1.0, 1: 2.0, 2: 0.5}).history
    return names(model), history, model.get_weights(), model.predict(x, verbose=0)


def recurrent():
    steps = [layers.Embedding(4, 3, mask_zero=True), layers.LSTM(2, return_sequences=True), layers.GRU(2)]
    model = keras.Sequential([keras.Input((5,)), *steps])
    model.compile(keras.optimizers.legacy.RMSprop(0.01), "mse")
    return names(model), model.train_on_batch(tokens(4, 4, 5), numbers(4, 2)), model.get_weights()


def eager_optimizers():
    results = []
    for optimizer in keras.optimizers.legacy.RMSprop(0.1, momentum=0.5), tf.compat.v1.train.AdamOptimizer(0.1):
        model = keras.Sequential([layers.Dense(2, input_shape=(3,))])
        model.compile(optimizer, "mse", run_eagerly=True)
        results += [[model.train_on_batch(numbers(4, 3), numbers(4, 2)) for _ in range(3)], model.get_weights()]
    return results


def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = keras.Sequential([layers.Dense(2, kernel_initializer="ones", input_shape=(2,))])
        x, results = np.float32([[1, 0.5], [0.25, 2]]), [repr(model.weights[1])]
        for kind in keras.optimizers.SGD, keras.optimizers.legacy.SGD:
            model.compile(keras.mixed_precision.LossScaleOptimizer(kind(0.125), initial_scale=4), "mae")
            results += [model.train_on_batch(x, -x), model.get_weights(), model(x), model.optimizer.loss_scale]
        return results
    finally:
        keras.mixed_precision.set_global_policy("float32")


def files():
    """The stand-in loads TensorFlow's files as well as its own."""
    x, first = keras.Input((5, 3)), tf.random_normal_initializer(0.0, 0.5, seed=1)
    y = layers.Dense(2, tf.nn.relu6, kernel_initializer=first, bias_initializer=tf.compat.v1.ones_initializer())(x)
    model = keras.Model(x, tf.reduce_mean(layers.Lambda(lambda y: y + 1)(tf.nn.gelu(1 - y[:, 1:])), 1))
    results = []
    for ending in "h5", "keras":
        model.save(FOLDER / f"{OWN}.{ending}")
        for writer in OWN, *(OTHER or [OWN]):
            loaded = keras.models.load_model(FOLDER / f"{writer}.{ending}", safe_mode=False)
            results += [names(loaded), loaded(numbers(2, 5, 3))]
    return results


def version1_layers():
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        for reuse in False, True:
            with v1.variable_scope("net", reuse=reuse):
                y = v1.layers.dense(x, 2, kernel_initializer=v1.orthogonal_initializer(seed=1))
                y = v1.layers.batch_normalization(y, training=True)
        session.run(v1.global_variables_initializer())
        return [variable.name for variable in v1.global_variables()], session.run(y, {x: numbers(4, 3)})


def graph_mode():
    with tf.Graph().as_default():
        model = keras.Sequential([layers.Dense(2, kernel_initializer="ones", input_shape=(3,))])
        model.compile(keras.optimizers.legacy.Adam(0.1), "mse")
        history = model.fit(numbers(8, 3), numbers(8, 2), 4, 2, verbose=0, shuffle=False).history
        return names(model), history, model.predict(numbers(2, 3)), type(layers.deserialize(LSTM)).__module__


LSTM = {"class_name": "LSTM", "config": {"units": 1}}
CHECKS = [
    operators, functions, composite_inputs, convolutions, recurrent, eager_optimizers, mixed_precision, files,
    version1_layers, graph_mode,
]  # fmt: skip


def plain(value):
    if isinstance(value, dict | list | tuple):
        return [*map(plain, sorted(value.items()) if isinstance(value, dict) else value)]
    return value if isinstance(value, str) else np.asarray(value)


def outcome(function):
    backend.clear_session()
    keras.utils.set_random_seed(1)
    try:
        return plain(function())
    except Exception:
        return traceback.format_exc()


(FOLDER / OWN).write_bytes(pickle.dumps({function.__name__: outcome(function) for function in CHECKS}))
