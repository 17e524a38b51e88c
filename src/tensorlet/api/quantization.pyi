# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.quantization import fake_quant_with_min_max_args as fake_quant_with_min_max_args
from tensorlet.tf_functions.quantization import fake_quant_with_min_max_vars as fake_quant_with_min_max_vars
from tensorlet.tf_functions.quantization import fake_quant_with_min_max_vars_per_channel as fake_quant_with_min_max_vars_per_channel
