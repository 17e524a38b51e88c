"""More of the table in `calls.py`, a family of functions at a time."""

# ruff: noqa: E501
RAGGED = r"""
r + tf.ragged.constant([[1.0], [2], [3], [4]], ragged_rank=1).to_tensor() ; rr + k[:, None, None] ; ru * v[:2, None, None, None] ; r[None] + v[:, None, None] ; = r == r[::-1]
ru[:, 1] ; ru[:, ::-1] ; = ru.shape.as_list() ; ru.uniform_row_length ; rr.nested_value_rowids() ; ! bool(r) ; ! rr[..., 0, 0, 0, 0]
tf.gather_nd(rr, [[2, 1], [0, 0]]) ; tf.gather_nd(r, [[2, 4]]) ; tf.where(rr > 2) ; tf.gather(r, tf.ragged.constant([[2], [], [0, 4], [1]]), batch_dims=1)
tf.cumsum(r, 1) ; tf.cumsum(rr, 2, True, True) ; tf.split(r, 2) ; tf.split(rr, [1, 2]) ; ! tf.split(r, 2, 1) ; tf.dynamic_partition(r, [1, 0, 1, 1], 2) ; tf.math.reduce_std(r[2:], 1)
tf.math.unsorted_segment_sum(r, [1, 0, 1, -1], 2) ; tf.math.unsorted_segment_mean(r, [1, 0, 1, 0], 2) ; tf.math.unsorted_segment_max(rr, rr % 2, 2)
tf.ragged.stack_dynamic_partitions(r, [1, 0, 1, 1], 3) ; tf.ragged.stack([r, r], 1) ; tf.ragged.stack([x, y[:1]]) ; tf.concat([r[:3], x], 1) ; ! tf.concat([r, rr], 0)
tf.ragged.cross([rs, s[:, None]]) ; tf.ragged.cross_hashed([rs, rs], 100) ; tf.strings.reduce_join(rs[None], [0, 2], separator="-") ; tf.strings.join([rs, rs])
tf.strings.format("{} and {}", [rr, k], summarize=1) ; tf.io.encode_base64(rs) ; tf.complex(r, r) ; tf.math.divide_no_nan(rr, rr % 2) ; = tf.debugging.assert_less(r, r + 1)
tf.matmul(tf.RaggedTensor.from_row_lengths(x, [2, 1]), tf.RaggedTensor.from_row_lengths(y, [2, 1]), transpose_b=True)
tf.reshape(y, tf.shape(r)) ; tf.ones(tf.shape(rr)) ; tf.broadcast_to(v[:, None], tf.shape(r)) ; tf.shape(ru)[1] ; = tf.shape(rr)[:2].static_lengths()
= tf.experimental.DynamicRaggedShape.from_lengths([2, (1, 2), 3]).inner_shape ; = tf.experimental.RowPartition.from_uniform_row_length(2, 6).row_splits()
! tf.RaggedTensor.from_row_splits(v, []) ; ! tf.RaggedTensor.from_value_rowids(v[:3], k, 2) ; ! tf.ragged.constant([[[1], [2, 3]]], ragged_rank=1) ; ! tf.RaggedTensor.from_tensor(x, ragged_rank=0)
tf.ragged_fill_empty_rows(tf.cast(k, tf.int64), v[:3], 4, 9.0)[:3] ; tf.ragged_fill_empty_rows_grad([0, 2], v)
"""
SPARSE_AND_TEXT = r"""
tf.sparse.reset_shape(sp) ; tf.sparse.reset_shape(sp, [4, 5]) ; ! tf.sparse.reset_shape(sp, [2, 4]) ; tf.sparse.eye(2, 3) ; tf.sparse.to_indicator(si, 4) ; ! tf.sparse.reshape(sp, [5, -1])
tf.sparse.segment_sqrt_n(x, k, k) ; tf.sparse.mask(tf.IndexedSlices(x, tf.constant([4, 2, 7])), [2]).values ; tf.sparse.sampled_addmm([[0, 1], [2, 2]], v[:2], [3, 3], x, tf.transpose(y), 2.0, 3.0)
tf.io.serialize_sparse(si) ; tf.io.deserialize_many_sparse(tf.io.serialize_many_sparse(si), tf.int32) ; tf.fingerprint(s)
tf.strings.unicode_decode_with_offsets(s, "UTF-8") ; tf.strings.unicode_split_with_offsets(rs, "UTF-8") ; ! tf.strings.ngrams(rs, 0)
tf.io.parse_example([rows, b""], {"z": tf.io.SparseFeature("i", "v", tf.int64, 3)}) ; tf.io.parse_example(tf.io.decode_json_example(["{}"]), {"a": tf.io.VarLenFeature(tf.int64)})
[tf.io.parse_example([rows, rows], {"v": tf.io.RaggedFeature(tf.int64, partitions=[part])}) for F in [tf.io.RaggedFeature] for part in (F.RowLengths("n"), F.ValueRowIds("i"), F.RowSplits("s"), F.UniformRowLength(2))]
tf.io.parse_single_example(rows, {"v": tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.RowStarts("s")])}) ; ! tf.io.parse_example([ex], {"a": tf.io.FixedLenFeature([None], tf.int64)})
"""
NUMBERS = r"""
tf.math.accumulate_n([x, y]) ; ! tf.math.accumulate_n([x], tensor_dtype=tf.int32) ; tf.histogram_fixed_width_bins(x, [-0.5, 0.5], 4) ; tf.parallel_stack([x, y]) if tf.inside_function() else tf.stack([x, y])
tf.math.approx_max_k(x, 2) ; tf.approx_top_k(x, 2) ; tf.guarantee_const(x) ; = tf.debugging.assert_same_float_dtype([x, y]).name ; ! tf.debugging.assert_proper_iterable(x)
= tf.function(lambda: tf.math.approx_min_k(x, 1), jit_compile=True)() ; tf.math.sobol_sample(3, 5, 2) ; = tf.io.match_filenames_once("tools/test.s*").numpy()
= tuple(tf.image.sample_distorted_bounding_box([7, 6, 3], boxes[None], 3)) ; tuple(tf.image.stateless_sample_distorted_bounding_box([7, 6, 3], boxes[None], [1, 2]))
= tuple(tf.random.fixed_unigram_candidate_sampler([[1]], 1, 2, True, 3, unigrams=[1, 2, 4], seed=3)) ; tuple(tf.random.learned_unigram_candidate_sampler([[1]], 1, 4, True, 9, 3))
tf.linalg.banded_triangular_solve(m[:, :2] + 2, t) ; tf.linalg.tridiagonal_matmul(m, t, "matrix") ; tf.linalg.tridiagonal_solve([v[:3], v + 4, v[1:]], v, "sequence") ; tf.linalg.eigh_tridiagonal(v, v[:3])
tf.linalg.lu_reconstruct(*tf.linalg.lu(m[:, ::-1])) ; tf.linalg.lu_solve(*tf.linalg.lu(m[:, ::-1]), t) ; tf.linalg.lu_matrix_inverse(*tf.linalg.lu(m[:, ::-1]))
tf.linalg.experimental.conjugate_gradient(tf.linalg.LinearOperatorFullMatrix(m, None, True, True), t[..., 0]).x
tf.signal.kaiser_bessel_derived_window(8) ; tf.signal.vorbis_window(7) ; tf.signal.mdct(w, 8) ; tf.signal.inverse_mdct(t, norm="ortho") ; ! tf.signal.mdct(w, 6) ; ! tf.signal.frame(w, [2], 1)
tf.quantization.dequantize(*q8) ; tf.quantization.quantize_and_dequantize(x, -1.0, 1.0, num_bits=4) ; tf.quantization.quantize_and_dequantize_v2(x, v, v + 1, axis=-1)
= tf.quantization.dequantize(*tf.quantization.quantized_concat(0, [q8[0]] * 2, [0.0] * 2, [1.0] * 2)) ; = tf.quantization.fake_quant_with_min_max_args_gradient(x, y * 9)
= tf.quantization.fake_quant_with_min_max_vars_gradient(x, y, -0.5, 0.5) ; = tf.quantization.fake_quant_with_min_max_vars_per_channel_gradient(x, y, v - 1, v + 1)
tf.random.create_rng_state(2**70, "philox") ; tf.random.experimental.index_shuffle(k, [1, 2], 9) ; tf.random_index_shuffle(k, [1, 2, 3], 70000) ; = tf.random.Generator.from_key_counter(3, [1, 2], "philox").normal([2])
tf.abs(tf.random.stateless_parameterized_truncated_normal([9], [1, 2], 0.0, 1.0, -0.5, 0.5)) <= 0.5 ; = g.binomial([2], [7.0, 3], [1.0, 0]) ; = tf.zeros_initializer()([4, 2], partition_shape=[2, 2])
"""
NETWORKS_AND_IMAGES = r"""
tf.nn.embedding_lookup([x, y[:2]], abs(i) % 5, 0.5) ; tf.nn.isotonic_regression(x, False, 0) ; tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [0], v)) ; tf.nn.collapse_repeated(i, k + 2) ; tf.nn.ctc_unique_labels(abs(i))
tf.nn.batch_norm_with_global_normalization(x, v, v * v, v, v, 0.1, True) ; tf.nn.with_space_to_batch(im, [2, 2], "SAME", lambda z, _, padding: tf.nn.conv2d(z, f, 1, padding), [3, 2])
= tf.nn.depthwise_conv2d_backprop_input(im.shape, f[..., :1], im, [1] * 4, "SAME") ; = tf.nn.depthwise_conv2d_backprop_filter(im, [2, 2, 3, 1], im, [1] * 4, "SAME")
tf.nn.fractional_avg_pool(im, [1, 1.5, 1.5, 1], seed=3) ; tf.nn.fractional_max_pool(im, [1, 1.5, 2, 1], True, True, 3) ; tf.conv(im, f, [1] * 4, "SAME", dilations=[1] * 4) ; tf.extract_volume_patches(vol, [1, 2, 2, 2, 1], [1] * 5, "VALID")
tf.image.non_max_suppression_overlaps(m[0], v[:3], 3) ; tf.image.non_max_suppression_padded(boxes, v[:3] + 1, 3) ; tf.image.non_max_suppression_padded(boxes[None], v[None, :3] + 1, 3, pad_to_max_output_size=True)
tf.image.ssim_multiscale(im, im * im, 1.0, (0.4, 0.6), 2) ; ! tf.image.ssim(im, im, 1.0) ; tf.image.extract_glimpse(im, [3, 3], x[:2, :2], noise="zero") ; ! tf.image.resize_with_pad(im, 0, 3)
tf.image.adjust_jpeg_quality(u, 50) ; tf.image.random_jpeg_quality(u, 20, 80, 1) ; tf.image.stateless_random_jpeg_quality(u, 20, 80, [1, 2]) ; tf.image.decode_and_crop_jpeg(jpeg, [1, 2, 3, 4]) ; ! tf.image.decode_webp(b"RIFF")
"""
TABLE = RAGGED + SPARSE_AND_TEXT + NUMBERS + NETWORKS_AND_IMAGES

ANY_RANK = r"""
tf.tensordot(t, t, [[1], [1]]) ; tf.repeat(t, 2, 1) ; tf.sort(t, 1) ; tf.nn.softmax(t, 1) ; tf.norm(t, 2, (0, 1)) ; tf.linspace(v, v + 1, 3, axis=-1) ; tf.math.unsorted_segment_mean(x, k, 3)
tf.signal.frame(w, 8, 3, True) ; tf.signal.overlap_and_add(t, 2) ; tf.signal.fftshift(t) ; tf.signal.dct(t, n=6) ; tf.signal.rfft(t, [8]) ; tf.nn.embedding_lookup(x, k, 0.5)
"""
"""These are traced with no rank known."""
