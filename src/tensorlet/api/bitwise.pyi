# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.math.elementwise import bitwise_and as bitwise_and
from tensorlet.tf_functions.math.elementwise import bitwise_or as bitwise_or
from tensorlet.tf_functions.math.elementwise import bitwise_xor as bitwise_xor
from tensorlet.tf_functions.math.elementwise import invert as invert
from tensorlet.tf_functions.math.elementwise import left_shift as left_shift
from tensorlet.tf_functions.math.elementwise import right_shift as right_shift
