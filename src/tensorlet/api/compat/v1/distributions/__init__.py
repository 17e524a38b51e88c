"""`tf.compat.v1.distributions`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.distributions.continuous": (
        "Beta Dirichlet Exponential Gamma Laplace Normal StudentT Uniform"
    ),
    "tensorlet.tf_functions.distributions.discrete": "Bernoulli Categorical DirichletMultinomial Multinomial",
    "tensorlet.tf_functions.distributions.distribution": (
        "Distribution FULLY_REPARAMETERIZED NOT_REPARAMETERIZED RegisterKL ReparameterizationType kl_divergence"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
