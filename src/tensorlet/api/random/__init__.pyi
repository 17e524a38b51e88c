# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.api.random import experimental as experimental
from tensorlet.objects.graphs.seeds import set_seed as set_seed
from tensorlet.tf_functions.nn.candidates import all_candidate_sampler as all_candidate_sampler
from tensorlet.tf_functions.nn.candidates import log_uniform_candidate_sampler as log_uniform_candidate_sampler
from tensorlet.tf_functions.nn.candidates import uniform_candidate_sampler as uniform_candidate_sampler
from tensorlet.tf_functions.random.generators import Algorithm as Algorithm
from tensorlet.tf_functions.random.generators import Generator as Generator
from tensorlet.tf_functions.random.generators import get_global_generator as get_global_generator
from tensorlet.tf_functions.random.generators import set_global_generator as set_global_generator
from tensorlet.tf_functions.random.sampling import categorical as categorical
from tensorlet.tf_functions.random.sampling import fold_in as fold_in
from tensorlet.tf_functions.random.sampling import gamma as gamma
from tensorlet.tf_functions.random.sampling import normal as normal
from tensorlet.tf_functions.random.sampling import poisson as poisson
from tensorlet.tf_functions.random.sampling import shuffle as shuffle
from tensorlet.tf_functions.random.sampling import split as split
from tensorlet.tf_functions.random.sampling import stateless_binomial as stateless_binomial
from tensorlet.tf_functions.random.sampling import stateless_categorical as stateless_categorical
from tensorlet.tf_functions.random.sampling import stateless_gamma as stateless_gamma
from tensorlet.tf_functions.random.sampling import stateless_normal as stateless_normal
from tensorlet.tf_functions.random.sampling import stateless_poisson as stateless_poisson
from tensorlet.tf_functions.random.sampling import stateless_truncated_normal as stateless_truncated_normal
from tensorlet.tf_functions.random.sampling import stateless_uniform as stateless_uniform
from tensorlet.tf_functions.random.sampling import truncated_normal as truncated_normal
from tensorlet.tf_functions.random.sampling import uniform as uniform
