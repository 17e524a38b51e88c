"""`tf.nn`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    __name__: "experimental",
    "tensorlet.tf_functions.nn.activations": (
        "batch_norm_with_global_normalization batch_normalization bias_add crelu elu gelu isotonic_regression l2_loss "
        "leaky_relu local_response_normalization log_poisson_loss log_softmax lrn moments normalize_moments relu "
        "relu6 selu sigmoid_cross_entropy_with_logits silu softmax softmax_cross_entropy_with_logits softplus "
        "softsign sparse_softmax_cross_entropy_with_logits sufficient_statistics swish "
        "weighted_cross_entropy_with_logits weighted_moments"
    ),
    "tensorlet.tf_functions.nn.convolutions": (
        "atrous_conv2d atrous_conv2d_transpose conv1d conv1d_transpose conv2d conv2d_transpose conv3d "
        "conv3d_transpose conv_transpose convolution depthwise_conv2d depthwise_conv2d_backprop_filter "
        "depthwise_conv2d_backprop_input dilation2d erosion2d separable_conv2d with_space_to_batch"
    ),
    "tensorlet.tf_functions.nn.pooling": (
        "avg_pool avg_pool1d avg_pool2d avg_pool3d fractional_avg_pool fractional_max_pool max_pool max_pool1d "
        "max_pool2d max_pool3d max_pool_with_argmax pool"
    ),
    "tensorlet.tf_functions.nn.candidates": (
        "all_candidate_sampler compute_accidental_hits fixed_unigram_candidate_sampler "
        "learned_unigram_candidate_sampler nce_loss sampled_softmax_loss"
    ),
    "tensorlet.tf_functions.nn.replica_losses": "compute_average_loss scale_regularization_loss",
    "tensorlet.tf_functions.math.elementwise": "sigmoid tanh",
    "tensorlet.tf_functions.array.selection": "approx_max_k approx_min_k in_top_k top_k",
    "tensorlet.tf_functions.math.reductions": "zero_fraction",
    "tensorlet.tf_functions.math.products": "l2_normalize",
    "tensorlet.tf_functions.array.shaping": "depth_to_space space_to_batch space_to_depth",
    "tensorlet.tf_functions.random.sampling": "dropout",
    "tensorlet.tf_functions.nn.sequences": (
        "collapse_repeated ctc_beam_search_decoder ctc_greedy_decoder ctc_loss ctc_unique_labels "
        "embedding_lookup_sparse safe_embedding_lookup_sparse"
    ),
    "tensorlet.tf_functions.nn.embeddings": "embedding_lookup",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
