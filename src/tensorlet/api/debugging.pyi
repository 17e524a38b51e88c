# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.debugging import Assert as Assert
from tensorlet.tf_functions.debugging import assert_all_finite as assert_all_finite
from tensorlet.tf_functions.debugging import assert_equal as assert_equal
from tensorlet.tf_functions.debugging import assert_greater as assert_greater
from tensorlet.tf_functions.debugging import assert_greater_equal as assert_greater_equal
from tensorlet.tf_functions.debugging import assert_integer as assert_integer
from tensorlet.tf_functions.debugging import assert_less as assert_less
from tensorlet.tf_functions.debugging import assert_less_equal as assert_less_equal
from tensorlet.tf_functions.debugging import assert_near as assert_near
from tensorlet.tf_functions.debugging import assert_negative as assert_negative
from tensorlet.tf_functions.debugging import assert_non_negative as assert_non_negative
from tensorlet.tf_functions.debugging import assert_non_positive as assert_non_positive
from tensorlet.tf_functions.debugging import assert_none_equal as assert_none_equal
from tensorlet.tf_functions.debugging import assert_positive as assert_positive
from tensorlet.tf_functions.debugging import assert_proper_iterable as assert_proper_iterable
from tensorlet.tf_functions.debugging import assert_rank as assert_rank
from tensorlet.tf_functions.debugging import assert_rank_at_least as assert_rank_at_least
from tensorlet.tf_functions.debugging import assert_rank_in as assert_rank_in
from tensorlet.tf_functions.debugging import assert_same_float_dtype as assert_same_float_dtype
from tensorlet.tf_functions.debugging import assert_scalar as assert_scalar
from tensorlet.tf_functions.debugging import assert_shapes as assert_shapes
from tensorlet.tf_functions.debugging import assert_type as assert_type
from tensorlet.tf_functions.debugging import check_numerics as check_numerics
from tensorlet.tf_functions.debugging import is_numeric_tensor as is_numeric_tensor
