# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.random.initializers import GlorotNormal as GlorotNormal
from tensorlet.tf_functions.random.initializers import GlorotUniform as GlorotUniform
from tensorlet.tf_functions.random.initializers import HeNormal as HeNormal
from tensorlet.tf_functions.random.initializers import HeUniform as HeUniform
from tensorlet.tf_functions.random.initializers import Ones as Ones
from tensorlet.tf_functions.random.initializers import VarianceScaling as VarianceScaling
from tensorlet.tf_functions.random.initializers import Zeros as Zeros
