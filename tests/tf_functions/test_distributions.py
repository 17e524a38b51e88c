"""`tf.compat.v1.distributions` on both libraries."""

import numpy as np
import pytest

import tensorlet
from tests.objects.support import compare, failure

PAIR, SHARES, COUNTS = np.array([0.7, 2.5]), np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]]), np.array([1.0, 0.0, 3.0])
THREE = np.float64(3)
KINDS = {
    "Normal": ({"loc": PAIR, "scale": THREE}, [[-200.0], [0.3], [30.0]]),
    "Laplace": ({"loc": THREE, "scale": PAIR}, [[-2.0], [4.0]]),
    "Uniform": ({"low": PAIR, "high": THREE}, [[0.0], [1.0], [4.0]]),
    "Gamma": ({"concentration": PAIR, "rate": THREE}, [[0.4], [2.0]]),
    "Exponential": ({"rate": PAIR}, [[0.4], [2.0]]),
    "Beta": ({"concentration1": PAIR, "concentration0": THREE}, [0.1, 0.8]),
    "StudentT": ({"df": np.float32(PAIR * 2), "loc": 3.0, "scale": 3.0}, [-1.0, 5.0]),
    "Dirichlet": ({"concentration": SHARES[[0, 1, 1]] * 11}, SHARES[0]),
    "Bernoulli": ({"logits": PAIR - 1}, [[0], [1]]),
    "Categorical": ({"probs": SHARES}, [2, 0]),
    "Multinomial": ({"probs": np.float32(SHARES), "total_count": 4.0}, np.float32(COUNTS)),
    "DirichletMultinomial": ({"total_count": THREE + 1, "concentration": SHARES * 9}, COUNTS),
}
STATISTICS = "mean variance stddev covariance mode entropy"
OF_VALUES = "prob log_prob cdf log_cdf survival_function log_survival_function"


def answer(method, *arguments):
    try:
        return method(*arguments)
    except NotImplementedError:
        return "undefined"


@pytest.mark.parametrize("kind", KINDS)
def test_densities_statistics_and_divergences(kind):
    def program(tf):
        parameters, values = KINDS[kind]
        one = getattr(tf.compat.v1.distributions, kind)(**parameters)
        key, first = next(iter(parameters.items()))
        other = one.copy(**{key: first[::-1] if first.ndim else first})
        yield one.batch_shape.as_list(), one.event_shape_tensor(), one.is_scalar_event(), one.dtype.name
        yield one.sample([4, 3]).shape.as_list(), answer(one.kl_divergence, other)
        yield {name: answer(getattr(one, name)) for name in STATISTICS.split()}
        yield {name: answer(getattr(one, name), values) for name in OF_VALUES.split()}

    compare(program)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"Categorical", "StudentT"}))
def test_samples_have_the_mean_and_spread(kind):
    one = getattr(tensorlet.compat.v1.distributions, kind)(**KINDS[kind][0])
    samples, spread = one.sample(20_000, seed=3).numpy(), one.stddev().numpy()
    assert (abs(samples.mean(0) - one.mean().numpy()) < 0.04 * spread).all()
    np.testing.assert_allclose(samples.std(0), spread, rtol=0.05)


def test_seeded_samples_and_refusals():
    def program(tf):
        kinds = tf.compat.v1.distributions
        tf.random.set_seed(5)
        for kind in "Normal", "Uniform", "Laplace", "Exponential", "Bernoulli", "Categorical":
            yield getattr(kinds, kind)(**KINDS[kind][0]).sample(5, seed=7)
        tf.random.set_seed(None)
        yield failure(kinds.Normal, 0.0, -1.0, validate_args=True), failure(kinds.Bernoulli)
        yield failure(kinds.Gamma(0.5, 1.0, allow_nan_stats=False).mode)

    compare(program)
