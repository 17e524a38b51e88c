"""`tf.math`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.random.crops": "sobol_sample",
    "tensorlet.tf_functions.math.elementwise": (
        "acos acosh asin asinh atan atan2 atanh bessel_i0 bessel_i0e bessel_i1 bessel_i1e betainc ceil cos cosh "
        "digamma equal erf erfc erfinv exp expm1 floor floordiv floormod greater greater_equal igamma igammac "
        "is_finite is_inf is_nan less less_equal lgamma log log1p logical_and logical_not logical_or maximum minimum "
        "mod multiply multiply_no_nan ndtri negative nextafter not_equal polygamma pow reciprocal rint rsqrt sigmoid "
        "sign sin sinh sqrt square squared_difference subtract tan tanh xdivy xlog1py xlogy zeta"
    ),
    "tensorlet.tf_functions.math.numbers": (
        "abs accumulate_n add add_n angle conj divide divide_no_nan erfcinv imag lbeta log_sigmoid logical_xor "
        "polyval real reciprocal_no_nan round scalar_mul truediv"
    ),
    "tensorlet.tf_functions.math.reductions": (
        "argmax argmin bincount confusion_matrix count_nonzero cumprod cumsum cumulative_logsumexp is_non_decreasing "
        "is_strictly_increasing reduce_all reduce_any reduce_euclidean_norm reduce_logsumexp reduce_max reduce_mean "
        "reduce_min reduce_prod reduce_std reduce_sum reduce_variance segment_max segment_mean segment_min "
        "segment_prod segment_sum unsorted_segment_max unsorted_segment_mean unsorted_segment_min "
        "unsorted_segment_prod unsorted_segment_sqrt_n unsorted_segment_sum zero_fraction"
    ),
    "tensorlet.tf_functions.array.selection": "approx_max_k approx_min_k in_top_k invert_permutation top_k",
    "tensorlet.tf_functions.math.products": "l2_normalize",
    "tensorlet.tf_functions.nn.activations": "log_softmax softmax softplus softsign",
    __name__: "special",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
