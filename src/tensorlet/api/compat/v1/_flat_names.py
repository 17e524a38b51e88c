"""The names right under `tf.compat.v1` that stand for another, mostly of a submodule."""


def _of(module: str, names: str, prefix: str = "") -> dict[str, str]:
    return {prefix + name: f"{module}.{name}" for name in names.split()}


_INITIALIZERS = (
    "constant glorot_normal glorot_uniform ones orthogonal random_normal random_uniform truncated_normal "
    "uniform_unit_scaling variance_scaling zeros"
)
FLAT_NAMES = {
    **_of("compat", "dimension_at_index dimension_value"),
    **_of(
        "debugging",
        "assert_equal assert_greater assert_greater_equal assert_integer assert_less assert_less_equal assert_near "
        "assert_negative assert_non_negative assert_non_positive assert_none_equal assert_positive assert_rank "
        "assert_rank_at_least assert_rank_in assert_scalar assert_type check_numerics is_numeric_tensor",
    ),
    **_of(
        "io",
        "FixedLenFeature FixedLenSequenceFeature VarLenFeature decode_base64 decode_compressed decode_csv decode_raw "
        "encode_base64 matching_files parse_example parse_single_example parse_single_sequence_example parse_tensor "
        "read_file serialize_tensor write_file",
    ),
    **_of("linalg", "cholesky cholesky_solve cross global_norm matrix_transpose norm qr svd trace"),
    **_of("linalg", "band_part diag diag_part set_diag solve triangular_solve", "matrix_"),
    **_of(
        "math",
        "angle argmax argmin betainc bincount ceil confusion_matrix conj count_nonzero cumprod digamma erf erfc expm1 "
        "floordiv floormod igamma igammac imag invert_permutation is_finite is_inf is_nan is_non_decreasing "
        "is_strictly_increasing lbeta lgamma log log1p log_sigmoid logical_xor mod polygamma real reciprocal "
        "reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod reduce_sum rint rsqrt "
        "segment_max segment_mean segment_min segment_prod segment_sum squared_difference unsorted_segment_max "
        "unsorted_segment_mean unsorted_segment_min unsorted_segment_prod unsorted_segment_sqrt_n "
        "unsorted_segment_sum zeta",
    ),
    **{f"{name}_initializer": f"initializers.{name}" for name in _INITIALIZERS.split()},
    **_of("nn", "depth_to_space space_to_batch space_to_depth"),
    **_of("random", "get_seed set_random_seed truncated_normal"),
    **_of("random", "gamma normal poisson shuffle uniform", "random_"),
    **_of("signal", "fft fft2d ifft ifft2d"),
    **_of(
        "sparse",
        "add concat fill_empty_rows maximum minimum reduce_max reduce_sum reorder reshape retain segment_mean "
        "segment_sum slice softmax split transpose",
        "sparse_",
    ),
    **_of("strings", "reduce_join regex_replace"),
    **_of("strings", "join strip to_hash_bucket to_hash_bucket_fast to_hash_bucket_strong to_number", "string_"),
    **_of("debugging", "assert_proper_iterable assert_same_float_dtype"),
    **_of("image", "extract_image_patches"),
    **_of("io", "SparseFeature decode_json_example deserialize_many_sparse serialize_many_sparse serialize_sparse"),
    **_of("math", "accumulate_n"),
    **_of("quantization", "dequantize fake_quant_with_min_max_args quantize quantized_concat"),
    **_of("quantization", "fake_quant_with_min_max_args_gradient fake_quant_with_min_max_vars"),
    **_of("quantization", "fake_quant_with_min_max_vars_gradient fake_quant_with_min_max_vars_per_channel"),
    **_of("quantization", "fake_quant_with_min_max_vars_per_channel_gradient"),
    **_of("random", "multinomial"),
    **_of("signal", "fft3d ifft3d"),
    **_of("sparse", "mask merge reduce_max_sparse reduce_sum_sparse reset_shape", "sparse_"),
    **_of("sparse", "segment_sqrt_n to_indicator", "sparse_"),
    **{f"tensor_scatter_{kind}": f"tensor_scatter_nd_{kind}" for kind in ("add", "sub", "update")},
    "matrix_solve_ls": "linalg.lstsq",
    "self_adjoint_eig": "linalg.eigh",
    "self_adjoint_eigvals": "linalg.eigvalsh",
    "diag": "linalg.tensor_diag",
    "diag_part": "linalg.tensor_diag_part",
    "div_no_nan": "math.divide_no_nan",
    "lin_space": "linspace",
    "matrix_determinant": "linalg.det",
    "matrix_inverse": "linalg.inv",
    "random_crop": "image.random_crop",
    "reverse_v2": "reverse",
    "sparse_tensor_dense_matmul": "sparse.sparse_dense_matmul",
    "sparse_tensor_to_dense": "sparse.to_dense",
    "verify_tensor_all_finite": "debugging.assert_all_finite",
}
