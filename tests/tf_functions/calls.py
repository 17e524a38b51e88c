"""Expressions that must give the same with TensorFlow and Tensorlet as `tf`, and the values that they name.

A line has expressions separated by ` ; `. Those after a `!` must raise. Those after a `=` only run eagerly.
"""

# ruff: noqa: E501
import numpy as np

from tests.tf_functions import family_calls

_rng = np.random.default_rng(0)


def _floats(*shape, low=-1.0):
    return _rng.uniform(low, 1, shape).astype(np.float32)


_square = _floats(2, 3, 3)
ARRAYS = {
    "x": _floats(3, 4), "y": _floats(3, 4), "p": _floats(3, 4, low=0.1), "v": _floats(4), "t": _floats(2, 3, 4),
    "m": _square @ _square.swapaxes(1, 2) + np.eye(3, dtype=np.float32), "w": _floats(2, 40),
    "im": _floats(2, 7, 6, 3, low=0), "one": _floats(7, 6, 3, low=0), "f": _floats(3, 2, 3, 4),
    "vol": _floats(1, 4, 4, 4, 2), "f3": _floats(2, 2, 2, 2, 3), "f1": _floats(2, 4, 5),
    "i": np.array([[3, -7, 0, 5], [1, 1, 9, -2], [4, 4, 8, 6]], np.int32), "k": np.array([0, 2, 2], np.int32),
    "b": _floats(3, 4) > 0, "c": (_floats(2, 4, 4) + 1j * _floats(2, 4, 4)).astype(np.complex64),
    "u": _rng.integers(0, 256, (7, 6, 3), np.uint8), "s": np.array([b"a b  c", b"", " Hé,x ".encode()], object),
    "boxes": np.array([[0, 0, 0.5, 0.5], [0, 0.1, 0.5, 0.6], [0.5, 0.4, 1, 1]], np.float32),
}  # fmt: skip
DERIVED = {
    "r": "tf.RaggedTensor.from_row_lengths(tf.reshape(x, [-1]), [3, 0, 5, 4])",
    "rr": "tf.ragged.constant([[[1, 2], []], [], [[3], [4, 5, 6], [7]]])",
    "sp": "tf.SparseTensor([[0, 1], [0, 3], [2, 0], [2, 1]], v, [3, 4])",
    "ru": "tf.RaggedTensor.from_uniform_row_length(tf.RaggedTensor.from_row_lengths(x, [1, 0, 2, 0]), 2)",
    "rs": "tf.strings.split(s)",
    "q8": "tf.quantization.quantize(im, 0.0, 1.0, tf.quint8)",
    "jpeg": "tf.io.encode_jpeg(tf.fill([16, 16, 3], tf.constant(9, tf.uint8)))",
    "rows": "tf.train.Example(features={'feature': {key: {'int64_list': {'value': value}} for key, value in "
    "dict(v=[5, 6, 7, 8], n=[1, 0, 3], i=[0, 2, 2, 2], s=[0, 1, 1, 4]).items()}}).SerializeToString()",
    "si": "tf.SparseTensor([[0, 0], [0, 1], [1, 0]], k, [2, 2])",
    "pairs": "tf.lookup.KeyValueTensorInitializer(['a', '', 'c'], [0, 1, 2], value_dtype=tf.int64)",
    "g": "tf.random.Generator.from_seed(2**70 + 5)",
    "ex": "tf.train.Example(features={'feature': {'a': {'int64_list': {'value': [1, 2]}}}}).SerializeToString()",
    "seq": "tf.train.SequenceExample(context={'feature': {'a': {'int64_list': {'value': [1]}}}}, feature_lists="
    "{'feature_list': {'l': {'feature': [{'float_list': {'value': [1, 2]}}] * 3}}}).SerializeToString()",
}


def each(template, names):
    return "\n" + " ; ".join(template.replace("%", name) for name in names.split())


TABLE = (
    each("tf.math.%(p)", "acos asin asinh atan atanh bessel_i0 bessel_i0e bessel_i1 bessel_i1e digamma erfinv lgamma")
    + each("tf.math.special.bessel_%(p)", "j0 j1 k0 k0e k1 k1e y0 y1")
    + each("tf.math.special.%(p)", "dawsn expint fresnel_cos fresnel_sin spence")
    + each("tf.math.%(p)", "log log1p ndtri rsqrt sqrt erfcinv lbeta reciprocal reciprocal_no_nan")
    + each("tf.math.%(x)", "abs ceil cos cosh erf erfc exp expm1 floor is_finite is_inf is_nan negative rint round")
    + each("tf.math.%(x)", "sigmoid sign sin sinh square tan tanh log_sigmoid angle real imag conj zero_fraction")
    + each("tf.math.%(x)", "is_non_decreasing is_strictly_increasing count_nonzero argmax argmin cumsum cumprod")
    + each("tf.math.%(c)", "abs angle real imag conj reduce_variance l2_normalize")
    + each("tf.math.%(x, p)", "add subtract multiply divide truediv floordiv mod floormod divide_no_nan atan2 xdivy")
    + each("tf.math.%(x, p)", "multiply_no_nan maximum minimum squared_difference xlogy xlog1py nextafter equal")
    + each("tf.math.%(x, 0.5)", "not_equal less less_equal greater greater_equal")
    + each("tf.math.%(p + 1, p + 2)", "pow igamma igammac zeta")
    + each("tf.%(i, 3)", "truncatediv truncatemod divide pow")
    + each("tf.math.%(b, b[0])", "logical_and logical_or logical_xor")
    + each("tf.bitwise.%(i, 2)", "bitwise_and bitwise_or bitwise_xor left_shift right_shift")
    + each("tf.math.reduce_%(t) ; tf.math.reduce_%(t, (0, -1), True)", "sum mean prod max min std logsumexp")
    + each("tf.reduce_%(r, 1) ; tf.reduce_%(r) ; tf.reduce_%(rr, 0) ; tf.reduce_%(rr, 1)", "sum mean prod max min")
    + each("tf.math.segment_%(x, k) ; tf.math.unsorted_segment_%(x, k, 4)", "sum mean prod max min")
    + each("tf.tensor_scatter_nd_%(x, [[0], [2]], y[:2])", "update add sub max min")
    + each("tf.nn.%(x * 7)", "relu relu6 elu selu softplus softsign crelu leaky_relu gelu silu softmax log_softmax")
    + each("tf.linalg.%(m)", "det slogdet logdet inv cholesky sqrtm trace diag_part eigvalsh pinv matrix_rank adjoint")
    + each("tf.linalg.%(m, t)", "solve triangular_solve cholesky_solve lstsq")
    + each("tf.signal.%(c)", "fft fft2d fft3d ifft ifft2d ifft3d irfft irfft2d irfft3d fftshift")
    + each("tf.signal.%(t)", "rfft rfft2d rfft3d ifftshift mfccs_from_log_mel_spectrograms")
    + each("tf.signal.dct(w, %) ; tf.signal.idct(w, %, 45)", "1 2 3 4")
    + each("tf.signal.dct(w, %, norm='ortho')", "2 3 4")
    + each("tf.signal.%_window(8) ; tf.signal.%_window(7) ; tf.signal.%_window(1)", "hann hamming")
    + each("tf.image.resize(im, [4, 9], '%')", "bilinear nearest bicubic area lanczos3 gaussian mitchellcubic")
    + each("tf.image.%(im) ; tf.image.%(u)", "flip_left_right flip_up_down transpose rot90 rgb_to_grayscale")
    + each("tf.image.%(im)", "rgb_to_hsv hsv_to_rgb rgb_to_yuv yuv_to_rgb rgb_to_yiq yiq_to_rgb sobel_edges")
    + each("tf.image.%(im)", "image_gradients total_variation per_image_standardization")
    + each("tf.image.adjust_%(im, 0.3) ; tf.image.adjust_%(u, 0.3)", "brightness contrast hue saturation gamma")
    + each("tf.image.random_%(im, 0.3, 1) ; tf.image.stateless_random_%(im, 0.3, [1, 2])", "brightness hue")
    + each("tf.image.random_%(im, 0, 2, 1) ; tf.image.stateless_random_%(im, 0, 2, [1, 2])", "contrast saturation")
    + each("tf.image.random_flip_%(im, 3) ; tf.image.stateless_random_flip_%(one, [1, 2])", "left_right up_down")
    + each("tf.strings.%(s) ; tf.strings.%(tf.strings.split(s))", "length lower upper strip bytes_split reduce_join")
    + each("tf.random.%([2, 3], 1.0, 3.0, seed=4) ; tf.random.stateless_%([5], [1, 2])", "uniform normal")
    + each("= tf.initializers.%(seed=3)([2, 3, 4])", "GlorotUniform GlorotNormal HeUniform HeNormal VarianceScaling")
    + each("= tf.debugging.assert_%(p, p + 1) ; ! tf.debugging.assert_%(p, -p)", "less less_equal")
    + each("= tf.debugging.assert_%(p, -p) ; ! tf.debugging.assert_%(p, p + 1)", "greater greater_equal")
    + each("= tf.debugging.assert_%(p, p) ; ! tf.debugging.assert_%(p, -p, message='no')", "equal near")
    + each("! tf.debugging.assert_%(x)", "positive negative non_negative non_positive scalar integer")
    + r"""
x + 1 ; 2 - x ; x * v ; i / 2 ; i // 2 ; -i % 3 ; 2**x ; x @ tf.transpose(y) ; m @ t ; b & ~b | b ^ b ; i & 6 ; abs(i)
x == y ; i != 1 ; x > 0 ; s + "z" ; s == "" ; u / 255 ; x * np.float64(2) ; x + np.ones(4) ; c * 2 ; x + [1, 2, 3, 4]
! x + i ; ! i + 1.5 ; ! x / i ; ! x + t[0, 0, :3] ; ! x @ y ; ! x[0.5] ; ! x[7] ; ! x[[0, 1], :] ; ! x + None
t[1] ; t[-1, ::-2, None] ; t[..., 1:] ; t[k[0], k[1] :] ; x[b] ; x[b[:, 0]] ; t[:, np.int64(1)] ; x[tf.newaxis]
tf.constant(np.array([1, 0]), tf.bool) ; tf.constant(np.array([1.5]), tf.int32) ; tf.constant(1, tf.float64, [2, 2])
= tf.convert_to_tensor(x.shape) ; tf.convert_to_tensor([v[0], 1]) ; ! tf.constant(1.5, tf.int32) ; tf.constant(range(3))
tf.acosh(p + 1) ; tf.logical_not(b) ; tf.bitwise.invert(i) ; tf.realdiv(x, p) ; tf.math.betainc(p, p, p)
tf.math.polygamma(1.0, p) ; tf.add(1, 2) ; tf.add("a", "b") ; tf.maximum(0, x) ; tf.multiply([1.0], 2) ; tf.round(i)
tf.cast(x * 9, tf.int8) ; tf.cast(1.5, "float64") ; tf.cast(c, tf.float32) ; tf.saturate_cast(x * 1e3, tf.uint8)
tf.saturate_cast(i * 99, tf.int8) ; tf.bitcast(x, tf.uint8) ; tf.complex(x, y) ; ! tf.complex(i, i) ; tf.add_n([x, y])
tf.scalar_mul(2, x) ; tf.math.polyval([1.0, y, 2.0], x) ; tf.clip_by_value(x, -0.2, 0.3) ; tf.clip_by_norm(x, 1, [1])
tf.clip_by_global_norm([x, None, v], 1.0) ; tf.linalg.global_norm([x, v]) ; ! tf.add_n([]) ; ! tf.reduce_sum(x, 2)
tf.reduce_all(b, 0) ; tf.reduce_any(b) ; tf.math.reduce_euclidean_norm(x, 1) ; tf.reduce_mean(i) ; tf.reduce_sum(x, [])
tf.math.cumulative_logsumexp(x, 1, reverse=True) ; tf.math.unsorted_segment_sqrt_n(x, k, 3) ; tf.math.bincount(k)
tf.math.bincount(abs(i), x, axis=-1, maxlength=6) ; tf.math.confusion_matrix(k, k[::-1]) ; tf.reduce_sum([[1, 2]], 0)
tf.histogram_fixed_width(x, [-1.0, 1.0], 5) ; tf.math.count_nonzero(s) ; tf.argmax(x, -1, tf.int32)
tf.zeros([2, 0]) ; tf.zeros(3, tf.string) ; tf.ones((), tf.bool) ; tf.ones(tf.shape(x)) ; tf.fill([2], "a")
= tf.zeros(x.shape) ; tf.zeros_like(x) ; tf.ones_like(i, tf.float64) ; tf.ones_like(r) ; ! tf.zeros([-1])
tf.range(5) ; tf.range(1, 2, 0.25) ; tf.range(tf.shape(x)[0], dtype=tf.float32) ; tf.range(tf.constant(3, tf.int64))
tf.linspace(0.0, 1, 5) ; tf.linspace(0, 5, 3) ; tf.linspace(v, 2.0, 3, axis=-1) ; tf.linspace(1.0, 2.0, 1)
tf.eye(2) ; tf.eye(2, 3, [2], tf.int32) ; tf.one_hot(k, 3) ; tf.one_hot(k, 4, 5, -1, 0) ; ! tf.one_hot(k, 3, 1, 0.5)
tf.sequence_mask(k) ; tf.sequence_mask(i, 3, tf.float32) ; tf.meshgrid(v, v[:2], v[:3]) ; tf.meshgrid(k, k, indexing="ij")
tf.shape(t, tf.int64) ; tf.shape(sp) ; tf.shape_n([x, t]) ; tf.size(t) ; tf.size(r) ; tf.rank(t) ; tf.identity(s)
tf.broadcast_dynamic_shape([2, 1], [3]) ; tf.identity_n([x, k]) ; tf.stop_gradient(x) * x ; tf.ensure_shape(x, [None, 4])
= tf.broadcast_static_shape(tf.TensorShape([None, 1]), x.shape).as_list() ; ! tf.ensure_shape(x, [4]) ; tf.timestamp() > 0
= [tf.is_tensor(z) for z in (x, r, 1, np.ones(1))] ; = tf.get_static_value(x) ; tf.reshape(t, [tf.shape(t)[0], -1])
tf.expand_dims(x, -1) ; tf.squeeze(x[:, None], 1) ; tf.transpose(t, [1, 0, 2]) ; tf.transpose(c, conjugate=True)
tf.concat([x, y], -1) ; tf.concat([[1], k], 0) ; tf.stack([x, y], 1) ; tf.stack([1, 2.5]) ; ! tf.stack([x, y], 3)
tf.unstack(t, axis=1) ; tf.split(x, 2, 1) ; tf.split(x, [1, -1], 1) ; ! tf.split(x, 2) ; ! tf.reshape(x, [5])
tf.tile(x, [2, 1]) ; tf.repeat(x, 2) ; tf.repeat(x, k, 0) ; tf.repeat(t, [2], -1) ; tf.reverse(x, [0]) ; tf.roll(x, 1, 1)
tf.pad(x, [[1, 0], [0, 2]]) ; tf.pad(x, [[1, 0], [0, 2]], "reflect") ; tf.pad(i, [[1, 0], [0, 2]], constant_values=7)
tf.reverse_sequence(x, k, 1, 0) ; tf.broadcast_to(v, [2, 4]) ; tf.nn.depth_to_space(tf.nn.space_to_depth(im[:, 1:], 2), 2)
tf.batch_to_space(tf.space_to_batch(im, [2, 2], [[1, 0], [0, 0]]), [2, 2], [[0, 0], [1, 0]]) ; tf.slice(x, [1, 1], [-1, 2])
tf.strided_slice(x, [0, 1], [2, 3]) ; tf.gather(x, k) ; tf.gather(x, k, axis=1) ; tf.gather(x, k, batch_dims=1)
= tf.gather(tf.Variable(x), k) ; ! tf.gather(x, [9]) ; tf.gather_nd(t, [[0, 1]]) ; tf.gather_nd(x, k[:, None], 1)
tf.boolean_mask(x, b) ; tf.boolean_mask(t, b, 1) ; tf.where(b) ; tf.where(b, x, 0) ; tf.where(b, 1.0, 2.0) ; ! tf.where(b, x)
tf.scatter_nd(k[:, None], x, [4, 4]) ; tf.dynamic_partition(x, k, 3) ; tf.dynamic_stitch([[1], [0]], [x[:1], y[:1]])
tf.unique(k) ; tf.unique_with_counts(k).count ; tf.unravel_index(k, [2, 2]) ; tf.math.invert_permutation([1, 2, 0])
tf.math.top_k(x, 2).indices ; tf.math.in_top_k(k, x, 2) ; tf.sort(x) ; tf.sort(i, 0, "DESCENDING") ; tf.argsort(i)
tf.argsort(t, 1) ; tf.sort(u) ; tf.searchsorted(tf.sort(x), y, "right") ; tf.edit_distance(si, si.with_values(k + 1))
tf.matmul(x, y, True) ; tf.matmul(t, x, transpose_b=True) ; tf.matmul(c, c, True, adjoint_b=True) ; tf.linalg.matvec(t, v)
tf.matmul(c[0], c[1], adjoint_a=True) ; ! tf.matmul(v, v) ; tf.tensordot(t, x, 2) ; tf.tensordot(t, m, [[1, 0], [2, 0]])
tf.tensordot(v, v, 0) ; tf.einsum("ij,kj", x, y) ; tf.einsum("...ij,kj,kl->...il", t, x, y) ; tf.linalg.cross(m, m[::-1])
tf.norm(x) ; tf.norm(t, 1, [1, 2]) ; tf.norm(t, 2, [-1, 0]) ; tf.norm(x, np.inf, 1, True) ; tf.norm(x, 3) ; ! tf.norm(x, "fro")
tf.linalg.normalize(x, axis=1) ; tf.math.l2_normalize(x, 1) ; tf.linalg.matrix_transpose(t) ; tf.linalg.band_part(m, -1, 0)
tf.linalg.diag(x, k=1) ; tf.linalg.set_diag(m, t[..., 0]) ; tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(v))
tf.matmul(*tf.linalg.qr(m)) ; tf.linalg.lu(m) ; tf.linalg.svd(t)[0] ; tf.linalg.eigh(m)[0] ; tf.linalg.diag(b)
= tf.sort(abs(tf.eig(m)[0])) ; = tf.sort(abs(tf.eigvals(m))) ; = tf.linalg.logm(tf.cast(m, tf.complex64))
tf.nn.gelu(x, True) ; tf.nn.swish(x, 2) ; tf.nn.softmax(t, 0) ; tf.nn.bias_add(t, v) ; tf.nn.moments(t, [0, 1])
tf.nn.batch_normalization(x, v, p[0], y[0], y[1], 1e-3) ; tf.nn.lrn(im, 1) ; tf.nn.embedding_lookup(x, k, 0.5) ; tf.nn.l2_loss(x)
tf.nn.sigmoid_cross_entropy_with_logits(p, x) ; tf.nn.weighted_cross_entropy_with_logits(p, x, 2.0)
tf.nn.log_poisson_loss(p * 3, x, True) ; tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(y), x)
tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(t, 1), t, 1) ; tf.nn.sparse_softmax_cross_entropy_with_logits(k, x)
tf.nn.sparse_softmax_cross_entropy_with_logits([k, k], t) ; ! tf.nn.sparse_softmax_cross_entropy_with_logits(i, x)
tf.nn.conv2d(im, f, 2, "SAME") ; tf.nn.conv2d(im, f, [1, 1, 2, 1], [[0, 0], [1, 2], [0, 1], [0, 0]]) ; ! tf.nn.conv2d(im, f, 1, "x")
= tf.linalg.expm(m / 4) ; tf.nn.atrous_conv2d_transpose(im, tf.ones([3, 3, 1, 3]), [2, 7, 6, 1], 2, "SAME") ; tf.nn.compute_accidental_hits([[0], [2]], [2, 1], 1)
= tf.nn.nce_loss(x, v[:3], k[:, None], y, 2, 3, sampled_values=([1, 2], p[:, :1], p[0, :2])) ; tf.nn.sampled_softmax_loss(x, v[:3], k[:, None], y, 2, 3, sampled_values=([1, 2], p[:, :1], p[0, :2]))
= tuple(tf.random.all_candidate_sampler([[1]], 1, 3, True)) ; tuple(tf.random.uniform_candidate_sampler([[1]], 1, 4, True, 9, 3)) ; tuple(tf.random.log_uniform_candidate_sampler([[1]], 1, 4, True, 9, 3))
tf.nn.conv2d(im[None], f, 1, "VALID") ; tf.nn.atrous_conv2d(im, f, 2, "SAME") ; tf.nn.conv1d(t, f1, 2, "SAME")
tf.nn.conv3d(vol, f3, [1] * 5, "SAME") ; tf.nn.convolution(t, f1, dilations=[2]) ; tf.nn.conv1d_transpose(f1, f1, [2, 8, 4], 2)
tf.nn.conv2d_transpose(im, f[..., :3], [2, 14, 12, 3], 2) ; tf.nn.conv3d_transpose(vol, f3[..., :2], [1, 8, 8, 8, 2], 2)
tf.nn.conv_transpose(im, f[..., :3], [2, 7, 6, 3], 1) ; tf.nn.depthwise_conv2d(im, f, [1] * 4, "SAME", dilations=[2, 2])
tf.nn.separable_conv2d(im, f[..., :1], f[:1, :1], [1, 2, 2, 1], "VALID") ; tf.nn.pool(im, [2, 3], "AVG", [2, 1])
tf.nn.dilation2d(im, f[..., 0], [1] * 4, "SAME", "NHWC", [1] * 4) ; tf.nn.erosion2d(im, f[..., 0], [1] * 4, "SAME", "NHWC", [1] * 4)
tf.nn.max_pool(im, 2, 2, "SAME") ; tf.nn.max_pool1d(t, 2, 1, "VALID") ; tf.nn.max_pool2d(im, [3, 2], 1, "VALID")
tf.nn.avg_pool(t, 2, 2, "SAME") ; tf.nn.avg_pool1d(t, 2, 1, "VALID") ; tf.nn.avg_pool2d(im, 3, 2, "SAME")
tf.nn.max_pool3d(vol, 2, 2, "SAME") ; tf.nn.avg_pool3d(vol, 2, 1, "SAME") ; tf.nn.max_pool_with_argmax(im, 2, 2, "SAME")
tf.nn.dropout(x, 0.4, seed=1) ; tf.nn.dropout(x, p[0, 0], [1, 4], 2) ; ! tf.nn.dropout(x, 1.0) ; = tf.nn.dropout(x, 0.5)
tf.nn.embedding_lookup_sparse(x, si, None) ; tf.nn.embedding_lookup_sparse(x, si, si.with_values(v[:3]), "sqrtn")
tf.nn.ctc_loss([[1, 3], [2, 0]], t, [2, 1], [3, 2], False) ; tf.nn.ctc_loss(si, t, None, [3, 3], False, blank_index=-1)
tf.nn.ctc_greedy_decoder(t, [2, 1, 2]) ; tf.nn.ctc_beam_search_decoder(t, [2, 1, 2], 4, 2)
= [tf.random.normal([3], seed=seed) for seed in (None, None, 1, 1, 0)] ; = tf.random.uniform([4], 2, 9, tf.int64)
= tf.random.truncated_normal([9]) ; = tf.random.shuffle(i) ; = tf.random.categorical(x, 3) ; ! tf.random.uniform([1], dtype=tf.int32)
= tf.random.gamma([2], p, 2.0).shape.as_list() ; = tf.random.poisson([2], p).shape.as_list()
= (tf.random.set_seed(None), tf.random.uniform([2], seed=3)) ; tf.random.stateless_truncated_normal([5], [1, 2], 1.0, 2.0)
tf.random.stateless_normal([3], [1, 2], alg="philox") ; tf.random.stateless_categorical(x, 3, [1, 2]) ; tf.random.split([1, 2], 3)
tf.random.fold_in([1, 2], 3) ; = tf.random.stateless_gamma([3, 4], [1, 2], p).shape.as_list()
= tf.random.stateless_poisson([3, 4], [1, 2], p).shape.as_list() ; = tf.random.stateless_binomial([4], [1, 2], 9.0, p[0]).dtype.name
= [g.normal([3]), g.uniform([2], 0, 9, tf.int32), g.truncated_normal([]), g.make_seeds(2), g.split(2)[1].uniform([2]), g.state + 0]
= (tf.random.set_global_generator(g), tf.random.get_global_generator().uniform_full_int([2]))
= tf.random_normal_initializer(seed=1)([2]) ; = tf.random_uniform_initializer(seed=1)([2]) ; tf.zeros_initializer()([2])
tf.ones_initializer()([2], tf.int32) ; tf.constant_initializer([1, 2])([2, 1], tf.float32) ; tf.constant_initializer(3)([2])
tf.signal.rfft(w, [64]) ; tf.signal.irfft(c, [9]) ; tf.signal.frame(w, 8, 3) ; tf.signal.frame(t, 2, 2, True, 7, 1)
tf.signal.overlap_and_add(t, 3) ; tf.signal.stft(w, 10, 4) ; tf.signal.linear_to_mel_weight_matrix(5, 17)
tf.signal.inverse_stft(tf.signal.stft(w, 10, 4), 10, 4, window_fn=tf.signal.inverse_stft_window_fn(4))
tf.image.resize(u, [3, 3], antialias=True) ; tf.image.resize(one, [4, 9], preserve_aspect_ratio=True) ; ! tf.image.resize(x, [2, 2])
tf.image.crop_to_bounding_box(one, 1, 2, 3, 2) ; ! tf.image.crop_to_bounding_box(one, 5, 2, 3, 2) ; tf.image.central_crop(one, 0.6)
tf.image.pad_to_bounding_box(im, 1, 2, 9, 9) ; tf.image.resize_with_crop_or_pad(one, 4, 9) ; tf.image.resize_with_pad(one, 5, 9)
tf.image.rot90(one, 2) ; tf.image.rot90(im, k[1] + 1) ; tf.image.random_crop(one, [2, 2, 3], 1) ; tf.image.psnr(im, im**2, 1)
tf.image.stateless_random_crop(one, [2, 2, 3], [1, 2]) ; tf.image.extract_patches(im, [1, 2, 2, 1], [1] * 4, [1] * 4, "SAME")
tf.image.crop_and_resize(im, boxes, [0, 1, 0], [2, 3]) ; tf.image.draw_bounding_boxes(im[:1], boxes[None], [[1.0, 0, 0, 1]])
tf.image.non_max_suppression(boxes, p[:, 0], 3) ; tf.image.non_max_suppression_with_scores(boxes, p[:, 0], 3, soft_nms_sigma=0.5)
tf.image.combined_non_max_suppression(boxes[None, :, None], p[None], 2, 5) ; tf.image.ssim(im, im**2, 1.0, 3)
tf.image.convert_image_dtype(u, tf.float32) ; tf.image.convert_image_dtype(im, tf.uint8) ; tf.image.convert_image_dtype(u, tf.int16)
tf.image.convert_image_dtype(i * 9**8, tf.uint8, True) ; tf.image.grayscale_to_rgb(im[..., :1]) ; tf.io.decode_png(tf.io.encode_png(u))
tf.io.decode_image(tf.io.encode_png(u), 3, tf.float32) ; tf.io.decode_jpeg(tf.io.encode_jpeg(u * 0)) ; tf.io.is_jpeg(s[0])
tf.io.extract_jpeg_shape(tf.io.encode_jpeg(u)) ; ! tf.io.decode_gif("no") ; ! tf.io.decode_bmp("no") ; ! tf.io.read_file(path + "x")
= (tf.io.write_file(path, "a\nb"), tf.io.read_file(path), tf.io.matching_files(path)) ; tf.io.decode_base64(tf.io.encode_base64(s))
tf.io.decode_compressed(s) ; tf.io.parse_tensor(tf.io.serialize_tensor(i), tf.int32) ; tf.io.decode_raw(s, tf.uint8, fixed_length=4)
tf.io.decode_csv(["1,,a", "2,3.5,"], [0, [1.0], "z"]) ; tf.audio.decode_wav(tf.audio.encode_wav(x, 8000))
tf.io.parse_single_example(ex, {"a": tf.io.FixedLenFeature([2], tf.int64), "b": tf.io.FixedLenFeature([], tf.string, "z")})
tf.io.parse_example([ex, b""], {"a": tf.io.VarLenFeature(tf.int64), "z": tf.io.RaggedFeature(tf.int64, "a2")})
tf.io.parse_example([ex, b""], {"a": tf.io.FixedLenSequenceFeature([], tf.int64, True, 7)})
tf.io.parse_single_example(ex, {"a": tf.io.RaggedFeature(tf.int64)}) ; ! tf.io.parse_example([ex], {"q": tf.io.FixedLenFeature([], tf.int64)})
tf.io.parse_single_sequence_example(seq, {"a": tf.io.VarLenFeature(tf.int64)}, {"l": tf.io.FixedLenSequenceFeature([2], tf.float32)})
tf.io.parse_sequence_example([seq, seq], None, {"l": tf.io.RaggedFeature(tf.float32)})
tf.as_string(x, 2) ; tf.strings.to_number(["1.5"]) ; tf.strings.substr(s, 0, 2) ; tf.strings.to_hash_bucket(s, 9)
tf.strings.to_hash_bucket_fast(s, 9) ; tf.strings.to_hash_bucket_strong(s, 9, [1, 2]) ; tf.strings.unicode_script(k + 65)
tf.strings.unicode_transcode(s, "UTF-8", "UTF-16-BE") ; tf.strings.regex_full_match(s, "a.*") ; tf.strings.regex_replace(s, " +", "_")
tf.strings.join([s, "z"], "-") ; tf.strings.unsorted_segment_join(s, k, 3) ; tf.strings.reduce_join(tf.as_string(i))
tf.strings.reduce_join(tf.strings.split(s), -1, separator="|") ; tf.strings.format("{} and {}", (i, s)) ; tf.strings.split(s[0])
tf.strings.split([s, s], " ", 1) ; tf.strings.unicode_encode(tf.strings.unicode_decode(s, "UTF-8"), "UTF-8")
tf.strings.unicode_encode(abs(i) + 65, "UTF-8") ; tf.strings.unicode_split(s, "UTF-8") ; tf.strings.unicode_split(s[2], "UTF-8")
tf.strings.ngrams(tf.strings.split(s), [1, 2], pad_values="_") ; tf.strings.ngrams(s, 2)
! tf.debugging.assert_none_equal(x, x) ; ! tf.Assert(b[0, 0] & False, [x]) ; ! tf.assert_rank(x, 1) ; = tf.assert_rank(x, 2)
! tf.debugging.assert_rank_at_least(x, 3) ; ! tf.debugging.assert_rank_in(x, [0, 1]) ; ! tf.debugging.assert_type(x, tf.int32)
= tf.debugging.assert_shapes([(x, ("n", "d")), (t, (..., "n", 4))]) ; ! tf.debugging.assert_shapes([(x, "nd"), (v, "n")])
tf.debugging.check_numerics(x, "m") ; ! tf.debugging.assert_all_finite(x / 0, "m") ; = tf.debugging.is_numeric_tensor(s)
! tf.print(x, flush=True) ; ! i * 1.5 ; ! 1.5 + i ; ! tf.sqrt(4) ; ! tf.exp(sp) ; ! x @ v ; tf.nn.softmax(r) ; tf.nn.dropout(r, 0.5, seed=1)
= [(tf.executing_eagerly(), tf.inside_function(), tf.is_symbolic_tensor(x), tf.type_spec_from_value(r).ragged_rank)]
= tf.make_ndarray(tf.make_tensor_proto([1, 2], tf.int64, [2, 1])) ; = tf.make_ndarray(tf.make_tensor_proto("a", shape=[2]))
tf.cast(x, tf.half) * 1e9 ; i + np.ones(4) ; tf.image.resize(one, np.array([3, 3])) ; tf.image.resize(one, np.array([3.7, 2.2])) ; tf.ragged.stack([r, r]) ; tf.zeros_like(s)
tf.lookup.StaticHashTable(pairs, -1)[s] ; tf.lookup.StaticVocabularyTable(pairs, 3).lookup(tf.strings.split(s))
= tf.lookup.StaticVocabularyTable(pairs, 3).size() ; ! tf.lookup.StaticHashTable(pairs, -1).lookup(k)
= (tf.io.write_file(path, "q\na b  c"), tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1), 7)[s])
= ((h := tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, v)).insert(s, x), h.remove(s[:2]), h.lookup(s), h.export())
r + 1 ; 2 / r ; r * r ; r > 0 ; -r ; r == r ; r + v[:, None] ; tf.exp(r) ; tf.cast(r, tf.int32) ; tf.where(r > 0, r, 0.0)
! r + r[::-1] ; r[2] ; r[-1, 1] ; r[1:] ; r[:, 1:3] ; r[:, ::-1] ; r[:, -2:] ; rr[2, :, :1] ; rr[..., -1:] ; r[..., None] ; ! r[:, 0] ; ! r[9]
r.to_tensor() ; rr.to_tensor(9, shape=[None, 2, 4]) ; r.to_sparse() ; rr.bounding_shape() ; rr.row_lengths(2) ; r.value_rowids()
rr.merge_dims(1, 2) ; rr.merge_dims(0, -1) ; rr.nested_row_lengths() ; = [row for row in r] ; = rr.to_list() ; tf.gather(r, k)
tf.concat([r, r], 0) ; tf.concat([r, r, r], 1) ; tf.concat([rr, rr], 2) ; tf.expand_dims(r, 0) ; tf.gather(v, rr % 4)
tf.reduce_any(r > 0, 1) ; tf.reduce_sum(rr, [1, 2]) ; tf.reduce_max(r, 1, True) ; tf.nn.embedding_lookup(x, rr % 3)
tf.RaggedTensor.from_tensor(x, k) ; tf.RaggedTensor.from_tensor(i, padding=6) ; tf.RaggedTensor.from_sparse(si)
tf.RaggedTensor.from_value_rowids(x, k, 4) ; tf.RaggedTensor.from_row_starts(v, k) ; tf.RaggedTensor.from_row_limits(v, [1, 4])
tf.ragged.map_flat_values(tf.add, tf.RaggedTensor.from_row_lengths(v, [2, 2]), tf.RaggedTensor.from_uniform_row_length(v, 2)).uniform_row_length
tf.ragged.map_flat_values(tf.add, tf.RaggedTensor.from_row_lengths(ru.values, [2, 2]), y=ru).shape.as_list()[1:]
tf.RaggedTensor.from_uniform_row_length(v, 2) ; tf.RaggedTensor.from_nested_row_lengths(v, [[2, 0], [1, 3]])
tf.ragged.constant([[[1.0, 2]], []], ragged_rank=1) ; tf.ragged.constant([["a"], []]) ; ! tf.ragged.constant([1, [2]])
tf.ragged.range(k) ; tf.ragged.map_flat_values(tf.add, r, r) ; tf.ragged.boolean_mask(x, b) ; tf.ragged.boolean_mask(rr, rr > 2)
tf.ragged.stack([v, v[:1]]) ; tf.ragged.row_splits_to_segment_ids([0, 2, 2, 3]) ; tf.ragged.segment_ids_to_row_splits(k)
tf.sparse.from_dense(i) ; tf.sparse.to_dense(sp, 2.0) ; tf.sparse.reorder(sp) ; tf.sparse.reshape(sp, [-1, 2]) ; sp * y ; sp / 2
tf.sparse.expand_dims(sp, 1) ; tf.sparse.transpose(sp) ; tf.sparse.retain(sp, b[0]) ; tf.sparse.slice(sp, [0, 1], [2, 2])
tf.sparse.split(sp, 2, 1) ; tf.sparse.concat(0, [sp, tf.cast(si, tf.float32)], True) ; tf.sparse.add(sp, sp) ; tf.sparse.add(x, sp)
tf.sparse.maximum(sp, tf.abs(sp)) ; tf.sparse.minimum(sp, sp * y) ; tf.sparse.softmax(sp) ; tf.sparse.reduce_sum(sp, 1)
tf.sparse.reduce_max(sp, 0, output_is_sparse=True) ; tf.sparse.sparse_dense_matmul(sp, x, True) ; tf.sparse.fill_empty_rows(sp, 5)
tf.sparse.sparse_dense_matmul(x, sp, adjoint_b=True) ; tf.sparse.segment_sum(x, k, k) ; tf.sparse.segment_mean(x, k, k, 4)
tf.sparse.map_values(tf.add, sp, y=sp * y) ; ! tf.sparse.map_values(tf.add, sp, tf.sparse.retain(sp, v < v[0])) ; ! tf.sparse.map_values(abs, x)
tf.sparse.bincount(k) ; tf.sparse.bincount(abs(i), x, -1, maxlength=6) ; tf.sparse.bincount(si, si, -1, 5) ; ! tf.sparse.bincount(i)
tf.sparse.bincount(rr[2], axis=-1, binary_output=True) ; tf.sparse.bincount(rr[2]) ; tf.sparse.bincount(si)
tf.math.bincount(si, si, axis=-1) ; tf.math.bincount(si) ; tf.math.bincount(rr[2], rr[2], axis=-1) ; tf.math.bincount(rr, minlength=9)
tf.sparse.cross([s[:2, None], si]) ; tf.sparse.cross_hashed([s[:2, None], si], 100) ; tf.sparse.cross_hashed([i, i], hash_key=5)
tf.sets.union(i, i[::-1]) ; tf.sets.intersection(si, si) ; tf.sets.difference(si, i[:2]) ; tf.sets.difference(i[:2], si, False) ; tf.sets.size(si) ; ! tf.sets.union(x, x)
tf.nn.safe_embedding_lookup_sparse(x, tf.sparse.expand_dims(si.with_values(k - 1)), default_id=2) ; tf.nn.safe_embedding_lookup_sparse(x, rr[0] - 1)
tf.nn.safe_embedding_lookup_sparse(x, sp.with_values([0, 2, -1, 1]), sp, "sqrtn") ; tf.nn.safe_embedding_lookup_sparse(x, sp.with_values([0, 2, -1, 1]), sp, "sum")
tf.nn.experimental.stateless_dropout(x, 0.4, [1, 2]) ; tf.nn.experimental.stateless_dropout(r, 0.4, [1, 2]) ; tf.nn.experimental.stateless_dropout(x, p[0, 0], k[:2], noise_shape=[1, 4])
= tf.nn.experimental.general_dropout(x, 0.5, g.uniform) ; ! tf.nn.dropout(r, 0.5, [1]) ; tf.nn.weighted_moments(t, [0, 1], p * [0, 1, 1, 1])
tf.random.experimental.stateless_shuffle(w[0], [1, 2]) ; tf.random.experimental.stateless_fold_in([1, 2], 3) ; tf.random.experimental.stateless_split([1, 2])
tf.signal.kaiser_window(8) ; tf.signal.kaiser_window(7, -3.0, tf.float64) ; tf.signal.kaiser_window(1)
tf.required_space_to_batch_paddings(k + 3, [2, 5, 4]) ; tf.required_space_to_batch_paddings([5, 4], [3, 3], [[1, 0], [2, 2]])
tf.quantization.fake_quant_with_min_max_args(x, num_bits=6) ; tf.quantization.fake_quant_with_min_max_vars(x, -0.5, p[0, 0])
tf.quantization.fake_quant_with_min_max_vars_per_channel(x, -p[0], p[1], 4, True)
tf.experimental.numpy.select([b, x > 0], [x, y], 2) ; tf.experimental.numpy.select([i], [[1, 2, 3, 4]], 0.5) ; = tf.experimental.numpy.finfo(tf.float16).eps
tf.experimental.RowPartition.from_value_rowids(k, 4).row_splits() ; tf.experimental.RowPartition.from_row_lengths([2, 0, 1]).offsets_in_rows()
tf.experimental.RowPartition.from_row_splits(k).value_rowids() ; ! tf.experimental.RowPartition.from_row_splits(k + 1)
tf.nn.gelu(features=r) ; tf.nn.silu(r) ; tf.nn.leaky_relu(r, 0.1) ; tf.math.log_sigmoid(r) ; tf.math.real(r) ; tf.saturate_cast(r * 300, tf.int8)
tf.add_n([r, r, r]) ; tf.scalar_mul(2.0, r) ; tf.nn.sigmoid_cross_entropy_with_logits(r * r, r) ; tf.debugging.check_numerics(r, "r")
tf.reverse(rr, [0, -1]) ; tf.tile(rr, [2, 0, 1]) ; tf.tile(rr, k + 1) ; tf.squeeze(r[None, :, :, None], [0, 3]) ; ! tf.squeeze(r, [1])
tf.squeeze(rr[2:, :1], 1) ; tf.where(tf.constant(True), r, 2 * r) ; tf.where(r > 0, r, 0.0)
= tf.gather(rr[2], [[0, 0], [2, 1], [0, 0]], batch_dims=1).numpy().tolist() ; = tf.gather(x, rr[0], axis=1).to_list() ; = tf.gather(rr[::2], [1, 0], axis=1).to_list()
= tf.gather(rr, rr[:, :, :1] * 0, batch_dims=2).to_list() ; = tf.gather(rr[2:], [[0, 0]], axis=2, batch_dims=1).to_list()
tf.matmul(tf.RaggedTensor.from_row_lengths(x, [2, 1]), t, transpose_b=True) ; ! tf.matmul(r[None], y) ; tf.matmul(tf.RaggedTensor.from_tensor(x), y, transpose_b=True)
= tf.image.resize(tf.ragged.stack([one, one[:4, :5]]), [3, 4]) ; tf.map_fn(tf.sparse.to_dense, sp, fn_output_signature=tf.float32)
tf.nn.ctc_loss([[1, 2, 0], [3, 3, -1]], tf.reshape(w, [10, 2, 4]), [3, 2], [10, 7]) ; tf.nn.ctc_loss([[1, 2], [3, 3]], t, [0, 2], [3, 3], False, blank_index=-1)
tf.nn.ctc_loss([[1, 0, 2], [3, 3, 1]], tf.reshape(w, [10, 2, 4]), [3, 1], [4, 9], blank_index=2) ; ! tf.nn.ctc_loss([[1]] * 2, t, [1, 1], [3, 3], False, blank_index=4)
= tf.nn.ctc_loss([[1, 1, 1], [3, 2, 1]], t, [3, 3], [3, 0], False)
tf.convert_to_tensor([[k[1], 1], k[1:]], tf.float32) ; tf.SparseTensor([[0, 1]], [5], (k[1], 3)) ; = tf.reshape(x, (p[0, 0] * 0 + 2, -1)) ; ! tf.stack([k[0], v[0]])
tf.scatter_nd(tf.constant([[1]], tf.int64), [2.0], (k[1],))
"""
)
CALLS = [call for line in (TABLE + family_calls.TABLE).splitlines() if line for call in line.split(" ; ")]

DERIVED |= {"n": "tf.shape(im)[0]", "wide": "tf.tile(im, [1, tf.shape(im)[0], tf.shape(im)[0], 1])"}
PARTLY_KNOWN = r"""
x == y ; tf.broadcast_to(x, [n, 3, n * 2]) ; tf.pad(im, [[0, 0], [n, 1], [1, 1], [0, 0]]) ; tf.pad(im, [[0, 0], [n, 1], [1, 1], [0, 0]], "REFLECT")
tf.image.resize_with_crop_or_pad(wide, 4, 9) ; tf.image.resize_with_pad(wide, 5, 9) ; tf.image.rot90(im, n) ; tf.image.central_crop(wide, 0.5)
tf.image.crop_to_bounding_box(wide, n, 0, 3, 4) ; tf.image.pad_to_bounding_box(wide, n, 0, 30, 40) ; tf.image.resize(wide, [n, 5]) ; tf.image.random_crop(wide, [n, 3, 3, 3])
tf.image.resize(wide, [5, 5], antialias=True) ; tf.image.extract_patches(wide, [1, 2, 2, 1], [1] * 4, [1] * 4, "SAME") ; tf.image.random_flip_left_right(wide)
tf.sparse.reshape(sp, [-1, 2]) ; tf.sparse.expand_dims(sp, 1) ; tf.sparse.concat(0, [sp, sp]) ; tf.sparse.add(sp, sp) ; tf.sparse.transpose(sp)
tf.sparse.to_dense(tf.sparse.from_dense(x)) ; tf.sparse.sparse_dense_matmul(tf.sparse.from_dense(x), f1[0]) ; tf.sparse.retain(sp, v > 0)
r.to_tensor() ; r[1:] ; rr.to_tensor(9, shape=[None, 2, 4])
tf.tile(im, [1, n, 2, 1]) ; tf.reshape(im, [n, -1, 3]) ; tf.reshape(im, [n, -1]) ; tf.reshape(im, [n * 7, 6, 3]) ; tf.slice(im, [0, n, 0, 0], [-1, 2, -1, -1])
tf.slice(im, [0, 0, 0, 1], [n, n, -1, -1]) ; im[:, :n, 1:] ; im[:, n] ; im[:, n : n + 2, ..., :2] ; tf.split(im, [n, 2, -1], 1) ; tf.split(wide, 3, -1)
tf.zeros([n, 3]) ; tf.fill([n, 3], 1) ; tf.eye(3, batch_shape=[n]) ; tf.eye(n, 4) ; tf.eye(3, batch_shape=tf.shape(im)[:2]) ; tf.random.normal([n, 3]) ; tf.one_hot(k, n)
tf.repeat(im, n, 1) ; tf.repeat(x, k, 0) ; tf.repeat(wide, 2, -1) ; tf.sequence_mask(k, 5) ; tf.linspace(v, v + 1, n) ; tf.linspace(0.0, p[0, 0], 5) ; tf.meshgrid(v, tf.range(3.0))
tf.tensordot(wide, f[0, 0], 1) ; tf.einsum("...c,cd->...d", wide, f[0, 0]) ; tf.boolean_mask(t, t[:, 0, 0] > 0) ; tf.gather_nd(t, k[:2, None], 1) ; tf.gather(t, i[:2] * 0, batch_dims=1)
tf.scatter_nd(k[:, None], x, [n + 1, 4]) ; tf.math.unsorted_segment_sum(x, k, n + 1) ; tf.math.unsorted_segment_mean(x, k, 5) ; tf.math.top_k(t, n) ; tf.sort(wide, 1) ; tf.roll(im, n, 1)
tf.nn.conv2d_transpose(wide, np.ones([3, 3, 5, 3], np.float32), [n, n * 14, n * 12, 5], 2) ; tf.nn.conv1d_transpose(t, np.ones([3, 5, 4], np.float32), [n, 6, 5], 2)
tf.nn.conv2d_transpose(im, np.ones([3, 3, 5, 3], np.float32), tf.shape(im) * [1, 2, 2, 0] + [0, 0, 0, 5], 2) ; tf.nn.convolution(wide, np.ones([3, 3, 3, 5], np.float32), dilations=2)
tf.nn.depthwise_conv2d(wide, np.ones([3, 3, 3, 2], np.float32), [1] * 4, "SAME", dilations=[2, 2]) ; tf.nn.pool(wide, [2, 2], "MAX") ; tf.nn.space_to_depth(wide, 2)
tf.space_to_batch(im, [1, 2], [[0, n], [0, 0]]) ; tf.nn.moments(wide, [0, 1, 2]) ; tf.nn.softmax_cross_entropy_with_logits(t, t) ; tf.nn.dropout(t, 0.5, [n, 1, 4])
tf.signal.frame(w, 8, 4) ; tf.signal.frame(wide, 4, 2, True, axis=1) ; tf.signal.stft(tf.tile(w, [1, n]), 8, 4) ; tf.signal.overlap_and_add(t, 2) ; tf.signal.inverse_stft(c, 6, 2) ; tf.signal.irfft(c)
tf.math.bincount(abs(i), minlength=9, maxlength=9, axis=-1) ; tf.math.confusion_matrix(k, k, 4) ; tf.linalg.diag(x) ; tf.linalg.band_part(m, n, 0) ; tf.norm(wide, axis=1) ; tf.searchsorted(x, y)
"""
"""Traced with an unknown `n`, each result's shape must be known at least as well as in TensorFlow."""
