# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.random.sampling import general_dropout as general_dropout
from tensorlet.tf_functions.random.sampling import stateless_dropout as stateless_dropout
