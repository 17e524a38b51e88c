"""Whole small programs of the kinds that people train, eagerly and traced, against TensorFlow."""

import functools

import numpy as np
import pytest
import tensorflow

import tensorlet
from tests.objects.support import assert_same, numbers, plain

PROGRAMS = []
BATCHES = (4, 3, 5, 1, 4)


def program(function):
    """It takes `tf` and a decorator, which may trace. The decorator's arguments are the inputs' shapes or specs."""
    PROGRAMS.append(function)
    return function


def weight(tf, *shape, seed=0):
    return tf.Variable(numbers(*shape, seed=seed) / np.float32(np.sqrt(shape[0])))


def batches(tf, *shape):
    return [tf.constant(numbers(size, *shape, seed=n)) for n, size in enumerate(BATCHES)]


def tokens(tf, length, count):
    return [
        tf.constant(np.random.default_rng(n).integers(0, count, (b, length + n % 2), np.int32))
        for n, b in enumerate(BATCHES)
    ]


def descend(tf, tape, loss, variables):
    gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, variables), 1.0)
    for gradient, variable in zip(gradients, variables):
        if isinstance(gradient, tf.IndexedSlices):
            variable.scatter_sub(tf.IndexedSlices(0.1 * gradient.values, gradient.indices))
        else:
            variable.assign_sub(0.1 * gradient)
    return loss


def trained(tf, function, loss, variables, shape, data):
    @function(shape)
    def step(x):
        with tf.GradientTape() as tape:
            value = loss(x)
        return descend(tf, tape, value, variables)

    return [*map(step, data), *variables]


@program
def gradient_penalty(tf, function):
    kernel, dense = weight(tf, 3, 3, 2, 4), weight(tf, 16, 1)

    def critic(x):
        y = tf.nn.leaky_relu(tf.nn.conv2d(x, kernel, 1, "SAME"))
        mean, variance = tf.nn.moments(y, [1, 2], keepdims=True)
        y = tf.nn.max_pool2d(tf.nn.batch_normalization(y, mean, variance, None, None, 1e-2), 2, 2, "VALID")
        return tf.reshape(tf.nn.softplus(y), [-1, 16]) @ dense

    def loss(x):
        share = tf.random.stateless_uniform([tf.shape(x)[0], 1, 1, 1], [1, 2])
        mixed = share * x + (1 - share) * x[::-1]
        with tf.GradientTape() as inner:
            inner.watch(mixed)
            score = critic(mixed)
        slopes = tf.norm(tf.reshape(inner.gradient(score, mixed), [tf.shape(x)[0], -1]), axis=1)
        return tf.reduce_mean(critic(x)) + tf.reduce_mean((slopes - 1) ** 2)

    return trained(tf, function, loss, [kernel, dense], [None, 4, 4, 2], batches(tf, 4, 4, 2))


@program
def variational_autoencoder(tf, function):
    encoder, up, noise = weight(tf, 16, 16), weight(tf, 3, 3, 1, 2), tf.random.Generator.from_seed(1)

    def loss(x):
        mean, log_variance = tf.split(tf.reshape(x, [-1, 16]) @ encoder, 2, axis=1)
        z = tf.reshape(mean + noise.normal(tf.shape(mean)) * tf.exp(0.5 * log_variance), [-1, 2, 2, 2])
        logits = tf.nn.conv2d_transpose(z, up, [tf.shape(x)[0], 4, 4, 1], 2, "SAME")
        errors = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(x > 0, tf.float32), logits)
        return tf.reduce_mean(tf.reduce_sum(errors, [1, 2, 3]) + tf.reduce_sum(mean**2 - log_variance, 1))

    return trained(tf, function, loss, [encoder, up], [None, 4, 4, 1], batches(tf, 4, 4, 1))


@program
def language_model_with_tied_embeddings(tf, function):
    table, cell = weight(tf, 600, 8), weight(tf, 16, 32)

    def loss(ids):
        steps, state = tf.transpose(tf.nn.embedding_lookup(table, ids), [1, 0, 2]), tf.zeros([tf.shape(ids)[0], 8])
        mask = tf.sequence_mask(ids[:, 0] % 3 + 1, tf.shape(ids)[1])

        def body(t, h, c, outputs):
            i, f, g, o = tf.split(tf.concat([steps[t], h], -1) @ cell, 4, -1)
            c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.where(mask[:, t, tf.newaxis], tf.sigmoid(o) * tf.tanh(c), h)
            return t + 1, h, c, outputs.write(t, h)

        start = 0, state, state, tf.TensorArray(tf.float32, tf.shape(ids)[1])
        outputs = tf.while_loop(lambda t, *_: t < tf.shape(ids)[1], body, start)[-1].stack()
        logits = tf.einsum("tbd,vd->btv", outputs, table)
        errors = tf.nn.sparse_softmax_cross_entropy_with_logits(ids[:, 1:], logits[:, :-1])
        return tf.reduce_mean(tf.boolean_mask(errors, mask[:, :-1]))

    return trained(tf, function, loss, [table, cell], tf.TensorSpec([None, None], tf.int32), tokens(tf, 3, 600))


@program
def masked_attention_with_sparse_updates(tf, function):
    table, positions, joint = weight(tf, 600, 8), weight(tf, 9, 8, seed=1), weight(tf, 8, 24)

    def loss(ids):
        batch, length = tf.unstack(tf.shape(ids))
        x = tf.gather(table, ids) * 20 + positions[:length]
        q, k, v = tf.unstack(
            tf.transpose(tf.reshape(tf.tensordot(x, joint, 1), [batch, length, 3, 2, 4]), [2, 0, 3, 1, 4])
        )
        hidden = tf.maximum(
            1 - tf.linalg.band_part(tf.ones((length, length)), -1, 0), tf.cast(ids == 3, tf.float32)[:, None, None]
        )
        y = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / tf.sqrt(4.0) - 1e2 * hidden) @ v
        y = tf.nn.gelu(tf.reshape(tf.transpose(y, [0, 2, 1, 3]), tf.shape(x))) + x
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(ids, 8) * 0.9 + 0.0125, y))

    return trained(
        tf, function, loss, [table, positions, joint], tf.TensorSpec([None, None], tf.int32), tokens(tf, 4, 8)
    )


@program
def batch_norm_with_a_flag(tf, function):
    scale, mean, variance = weight(tf, 6), tf.Variable(tf.zeros(6), False), tf.Variable(tf.ones(6), False)

    def updated(x):
        moments = tf.nn.moments(x, [0, 1])
        for average, value in zip((mean, variance), moments):
            average.assign_sub(0.1 * (average - value))
        return list(moments)

    @function([None, 2, 6], tf.TensorSpec([], tf.bool))
    def step(x, training):
        with tf.GradientTape() as tape:
            y = x * scale
            moments = tf.cond(training, lambda: updated(y), lambda: [mean.read_value(), variance.read_value()])
            loss = tf.reduce_sum(tf.sin(tf.nn.batch_normalization(y, *moments, None, scale, 1e-2)))
        return descend(tf, tape, loss, [scale])

    return [[step(x, tf.constant(n % 3 > 0)), mean + 0, variance + 0] for n, x in enumerate(batches(tf, 2, 6))]


@program
def accumulation_and_target_network(tf, function):
    online, count = weight(tf, 70, 64), tf.Variable(0)
    target, total = tf.Variable(online), tf.Variable(tf.zeros_like(online))

    def flush():
        online.assign_sub(0.1 * tf.clip_by_norm(total, 1.0))
        total.assign(tf.zeros_like(total))
        target.assign(online)

    @function([None, 70])
    def step(x):
        with tf.GradientTape() as tape:
            chosen = tf.gather(x @ online, tf.argmax(x[:, :64], 1), batch_dims=1)
            loss = tf.reduce_mean(tf.math.squared_difference(chosen, tf.stop_gradient(tf.reduce_max(x @ target, 1))))
        total.assign_add(tape.gradient(loss, online))
        tf.cond(count.assign_add(1) % 2 == 0, flush, lambda: None)
        return loss, online.read_value()

    return [*map(step, batches(tf, 70) * 2), target, total]


@program
def learning_to_learn(tf, function):
    start = [weight(tf, 3, 5), weight(tf, 5, 1)]

    def error(weights, x):
        return tf.reduce_mean(tf.abs(tf.nn.elu(x @ weights[0]) @ weights[1] - x[:, :1]) ** 3)

    def loss(x):
        def adapt(i, weights):
            with tf.GradientTape() as tape:
                tape.watch(weights)
                value = error(weights, x)
            return i + 1, [w - 0.1 * g for w, g in zip(weights, tape.gradient(value, weights))]

        return error(tf.while_loop(lambda i, _: i < 2, adapt, (0, [w + 0 for w in start]))[1], -x)

    return trained(tf, function, loss, start, [None, 3], batches(tf, 3))


@program
def hessians(tf, function):
    w = weight(tf, 3, 2)

    @function([None, 3])
    def curvature(x):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                y = tf.nn.log_softmax(tf.tanh(x @ w))
                loss = tf.reduce_sum(tf.reduce_logsumexp(y * y, 1))
            slope = inner.gradient(loss, w)
        return outer.jacobian(slope, w), outer.gradient(slope, w, tf.ones_like(w)), outer.batch_jacobian(y, x)

    return [*map(curvature, batches(tf, 3)[:3])]


@program
def quantized_codes_and_spectral_norm(tf, function):
    codes, w, u = weight(tf, 5, 4), weight(tf, 4, 4, seed=1), tf.Variable(numbers(1, 4), trainable=False)

    def loss(x):
        v = tf.math.l2_normalize(u @ tf.transpose(w))
        u.assign(tf.math.l2_normalize(v @ w))
        z = x @ (w / tf.matmul(tf.stop_gradient(v) @ w, u, transpose_b=True))
        nearest = tf.gather(codes, tf.argmin(tf.reduce_sum((z[:, None] - codes) ** 2, -1), -1))
        passed = z + tf.stop_gradient(nearest - z)
        return tf.nn.l2_loss(passed - x) + tf.nn.l2_loss(nearest - tf.stop_gradient(z))

    return [trained(tf, function, loss, [codes, w], [None, 4], batches(tf, 4)), u]


@program
def mixture_of_experts_on_a_graph(tf, function):
    gate, experts = weight(tf, 4, 2), [weight(tf, 4, 4, seed=n) for n in (1, 2)]

    def loss(x):
        share, choice = tf.math.top_k(tf.nn.softmax(x @ gate), 1)
        rows = tf.range(tf.shape(x)[0])
        parts = [tf.nn.swish(part @ w) for part, w in zip(tf.dynamic_partition(x, choice[:, 0], 2), experts)]
        y = tf.dynamic_stitch(tf.dynamic_partition(rows, choice[:, 0], 2), parts) * share
        y = tf.math.unsorted_segment_mean(tf.gather(y, rows // 2), rows % 2, 2)
        return tf.reduce_sum(tf.math.cumprod(tf.sort(tf.tensor_scatter_nd_add(y, [[0]], y[1:])) + 1, 1))

    return trained(tf, function, loss, [gate, *experts], [None, 4], batches(tf, 4))


@program
def gaussian_process(tf, function):
    length, noise = tf.Variable(0.3, dtype=tf.float64), tf.Variable(-1.0, dtype=tf.float64)

    def loss(x):
        x = tf.cast(x, tf.float64)
        kernel = tf.exp(-tf.reduce_sum(tf.square(x[:, None] - x), -1) / tf.nn.softplus(length))
        root = tf.linalg.cholesky(kernel + tf.exp(noise) * tf.eye(tf.shape(x)[0], dtype=tf.float64))
        fit = tf.reduce_sum(x[:, :1] * tf.linalg.cholesky_solve(root, x[:, :1]))
        return 0.5 * fit + tf.reduce_sum(tf.math.log(tf.linalg.diag_part(root)))

    return trained(tf, function, loss, [length, noise], [None, 2], batches(tf, 2))


@program
def greedy_decoding(tf, function):
    table = weight(tf, 7, 7)

    @function(tf.TensorSpec([None, None], tf.int32))
    def decode(prompt):
        def body(ids, done, scores):
            logits = tf.reduce_sum(tf.gather(table, ids), 1)
            best = tf.argmax(logits, -1, output_type=tf.int32)
            ids = tf.concat([ids, tf.where(done, 0, best)[:, None]], 1)
            return ids, done | (best == 2), scores.write(scores.size(), tf.reduce_max(logits, -1))

        start = prompt, tf.zeros_like(prompt[:, 0], tf.bool), tf.TensorArray(tf.float32, 0, True)
        ids, _, scores = tf.while_loop(lambda _, done, s: ~tf.reduce_all(done), body, start, maximum_iterations=4)
        return ids, scores.stack()

    return [*map(decode, tokens(tf, 2, 7))]


@program
def seeded_dropout_and_discounted_returns(tf, function):
    tf.random.set_seed(3)
    w = weight(tf, 4, 3)

    def loss(x):
        logits = tf.nn.dropout(x, 0.25, noise_shape=[tf.shape(x)[0], 1], seed=1) @ w
        actions = tf.random.stateless_categorical(logits, 1, [3, 4])
        returns = tf.scan(lambda later, reward: reward + 0.9 * later, x[:, 0], 0.0, reverse=True)
        returns = returns / (tf.math.reduce_std(returns) + 0.1)
        return -tf.reduce_sum(tf.gather_nd(tf.nn.log_softmax(logits), actions, batch_dims=1) * returns)

    return trained(tf, function, loss, [w], [None, 4], batches(tf, 4))


@program
def styling_an_image(tf, function):
    image, kernel = tf.Variable(numbers(1, 6, 6, 3) * 0.4 + 0.5), tf.constant(numbers(3, 3, 3, 1))

    def loss(x):
        large = tf.pad(tf.image.resize(image, [8, 8]), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        y = tf.nn.avg_pool2d(tf.nn.relu6(tf.nn.depthwise_conv2d(large, kernel, [1, 1, 1, 1], "VALID")), 2, 2, "SAME")
        gram = tf.linalg.einsum("bijc,bijd->bcd", y, y) / 16
        return tf.add_n([tf.reduce_mean((gram - x) ** 2), 0.01 * tf.image.total_variation(image)[0]])

    return trained(tf, function, loss, [image], [None, 3, 3], batches(tf, 3, 3))


@program
def bags_of_words(tf, function):
    table = weight(tf, 5, 3)
    vocabulary = tf.lookup.StaticVocabularyTable(
        tf.lookup.KeyValueTensorInitializer(["a", "b"], [0, 1], value_dtype=tf.int64), 3
    )

    def loss(text):
        ids = vocabulary.lookup(tf.strings.split(tf.strings.lower(text)))
        vectors = tf.nn.embedding_lookup(table, ids)
        sparse = tf.nn.embedding_lookup_sparse(table, ids.to_sparse(), None, combiner="sqrtn")
        return tf.reduce_sum(tf.sin(tf.reduce_mean(vectors, 1) + sparse)) + tf.reduce_sum(vectors.to_tensor() ** 2)

    texts = [tf.constant(["a B c", "b", "d a a e"][:n]) for n in (3, 1, 2, 3)]
    return trained(tf, function, loss, [table], tf.TensorSpec([None], tf.string), texts)


@program
def mixed_precision_with_a_loss_scale(tf, function):
    w, scale = tf.Variable(np.float32([[0.5, -1], [2, 0.25]])), tf.Variable(2.0**17)

    @function([None, 2])
    def step(x):
        with tf.GradientTape() as tape:
            loss = (
                tf.reduce_sum(tf.cast(tf.cast(tf.round(x * 2), tf.float16) @ tf.cast(w, tf.float16), tf.float32))
                * scale
            )
        slope = tape.gradient(loss, w) / scale
        finite = tf.reduce_all(tf.math.is_finite(slope))
        tf.cond(finite, lambda: w.assign_sub(slope / 4) + 0, lambda: w * 0 + scale.assign(scale / 4))
        return finite

    return [*map(step, batches(tf, 2)), w, scale]


@program
def layers_built_on_their_first_call(tf, function):
    class Dense(tf.Module):
        w = None

        @tf.Module.with_name_scope
        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(tf.random.stateless_normal([x.shape[-1], 4], [1, 2]) / 2, name="w")
            return tf.tanh(x @ self.w)

    model = tf.Module()
    model.layers = {"first": Dense(), "shared": [Dense()] * 2}

    @function([None, 3])
    def step(x):
        with tf.GradientTape() as tape:
            x = model.layers["first"](x)
            for layer in model.layers["shared"]:
                x = layer(x)
            loss = tf.reduce_sum(x)
        return descend(tf, tape, loss, model.trainable_variables)

    return [*map(step, batches(tf, 3)), model.variables, [v.name for v in model.variables]]


def decorator(tf, traced):
    def function(*inputs):
        specs = [tf.TensorSpec(shape) if isinstance(shape, list) else shape for shape in inputs]
        return functools.partial(tf.function, input_signature=specs, autograph=False) if traced else lambda f: f

    return function


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_program(program):
    want = plain(program(tensorflow, decorator(tensorflow, traced=False)))
    for mode in "eager", "traced":
        assert_same(plain(program(tensorlet, decorator(tensorlet, mode == "traced"))), want, mode)
