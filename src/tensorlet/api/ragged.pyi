# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.ragged import boolean_mask as boolean_mask
from tensorlet.tf_functions.ragged import constant as constant
from tensorlet.tf_functions.ragged import cross as cross
from tensorlet.tf_functions.ragged import cross_hashed as cross_hashed
from tensorlet.tf_functions.ragged import map_flat_values as map_flat_values
from tensorlet.tf_functions.ragged import range as range
from tensorlet.tf_functions.ragged import row_splits_to_segment_ids as row_splits_to_segment_ids
from tensorlet.tf_functions.ragged import segment_ids_to_row_splits as segment_ids_to_row_splits
from tensorlet.tf_functions.ragged import stack as stack
from tensorlet.tf_functions.ragged import stack_dynamic_partitions as stack_dynamic_partitions
