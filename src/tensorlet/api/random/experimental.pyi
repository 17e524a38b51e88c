# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.random.generators import Algorithm as Algorithm
from tensorlet.tf_functions.random.generators import Generator as Generator
from tensorlet.tf_functions.random.generators import create_rng_state as create_rng_state
from tensorlet.tf_functions.random.generators import get_global_generator as get_global_generator
from tensorlet.tf_functions.random.generators import set_global_generator as set_global_generator
from tensorlet.tf_functions.random.sampling import index_shuffle as index_shuffle
from tensorlet.tf_functions.random.sampling import stateless_fold_in as stateless_fold_in
from tensorlet.tf_functions.random.sampling import stateless_shuffle as stateless_shuffle
from tensorlet.tf_functions.random.sampling import stateless_split as stateless_split
