# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.array.numpy_style import finfo as finfo
from tensorlet.tf_functions.array.numpy_style import select as select
