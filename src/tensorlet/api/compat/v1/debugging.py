"""`tf.compat.v1.debugging`. `_inheriting` explains how parameters are written."""

from tensorlet import debugging as _version2

from ._inheriting import inherit as _inherit

_REPORT = "data>= summarize= message= name="
_RANK_REPORT = "data>= summarize>= message= name="
_PARAMETERS = {
    **{f"assert_{how}": f"x y {_REPORT}" for how in ("equal", "greater", "greater_equal", "less", "less_equal")},
    **{f"assert_{how}": f"x {_REPORT}" for how in ("negative", "non_negative", "non_positive", "positive")},
    "assert_all_finite": "t>x= msg>message= name= x= message=",
    "assert_near": f"x y rtol= atol= {_REPORT}",
    "assert_none_equal": f"x y {_REPORT}",
    "assert_rank": f"x rank {_RANK_REPORT}",
    "assert_rank_at_least": f"x rank {_RANK_REPORT}",
    "assert_rank_in": f"x ranks {_RANK_REPORT}",
    "assert_scalar": "tensor name= message=",
}
_QUESTIONS = "is_finite is_inf is_nan is_non_decreasing is_strictly_increasing"
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, sources={"tensorlet.math": _QUESTIONS}, parameters=_PARAMETERS
)
