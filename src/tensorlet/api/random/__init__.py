"""`tf.random`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    __name__: "experimental",
    "tensorlet.tf_functions.random.sampling": (
        "categorical fold_in gamma normal poisson shuffle split stateless_binomial stateless_categorical "
        "stateless_gamma stateless_normal stateless_parameterized_truncated_normal stateless_poisson "
        "stateless_truncated_normal stateless_uniform truncated_normal uniform"
    ),
    "tensorlet.tf_functions.nn.candidates": (
        "all_candidate_sampler fixed_unigram_candidate_sampler learned_unigram_candidate_sampler "
        "log_uniform_candidate_sampler uniform_candidate_sampler"
    ),
    "tensorlet.objects.graphs.seeds": "set_seed",
    "tensorlet.tf_functions.random.generators": (
        "Algorithm Generator create_rng_state get_global_generator set_global_generator"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
