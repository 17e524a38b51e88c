"""`tf.compat.v1.nn`. `_inheriting` explains how parameters are written."""

from tensorlet import nn as _version2

from ._inheriting import inherit as _inherit

_SOURCES = {
    "tensorlet.compat.v1.math": "in_top_k log_softmax softmax",
    "tensorlet.tf_functions.version1": (
        "conv2d_backprop_filter conv2d_backprop_input ctc_beam_search_decoder ctc_loss dilation2d dropout "
        "embedding_lookup embedding_lookup_sparse erosion2d fused_batch_norm nce_loss relu_layer "
        "safe_embedding_lookup_sparse sampled_softmax_loss softmax_cross_entropy_with_logits space_to_batch xw_plus_b"
    ),
    "tensorlet.tf_functions.plain_ops": (
        "conv3d_backprop_filter_v2 fractional_avg_pool fractional_max_pool quantized_avg_pool quantized_conv2d "
        "quantized_max_pool"
    ),
    "tensorlet.random": "log_uniform_candidate_sampler uniform_candidate_sampler",
}
_POOL = "value>input ksize strides padding data_format='NHWC' name= input="
_TRANSPOSED = "filter>filters= output_shape= strides= padding='SAME' data_format={!r} name= input= filters= dilations="
_DEPTHWISE = "strides padding rate>dilations= name= data_format= dilations="
_SAMPLED = "weights biases labels inputs num_sampled num_classes num_true=1 sampled_values="
_BACKWARDS = "use_cudnn_on_gpu>=True data_format='NHWC' dilations=[1,1,1,1] name="
_PARAMETERS = {
    "batch_norm_with_global_normalization": (
        "t>input= m>mean= v>variance= beta= gamma= variance_epsilon= scale_after_normalization= name= input= mean= "
        "variance="
    ),
    "conv2d_backprop_filter": f"input filter_sizes out_backprop strides padding {_BACKWARDS}",
    "conv2d_backprop_input": f"input_sizes filter= out_backprop= strides= padding= {_BACKWARDS} filters>filter=",
    "depthwise_conv2d_native": "input filter strides padding data_format='NHWC' dilations=[1,1,1,1] name=",
    "sufficient_statistics": "x axes shift= keep_dims>keepdims= name= keepdims=",
    **dict.fromkeys(["avg_pool", "avg_pool2d", "max_pool"], _POOL),
    **dict.fromkeys(["depth_to_space", "space_to_depth"], "input block_size name= data_format='NHWC'"),
    "conv1d": "value>input= filters= stride= padding= use_cudnn_on_gpu>= data_format= name= input= dilations=",
    "conv2d": (
        "input filter>filters= strides= padding= use_cudnn_on_gpu>=True data_format='NHWC' dilations=[1,1,1,1] name= "
        "filters="
    ),
    "conv2d_transpose": "value>input= " + _TRANSPOSED.format("NHWC"),
    "conv3d": "input filter>filters= strides= padding= data_format='NDHWC' dilations=[1,1,1,1,1] name= filters=",
    "conv3d_transpose": "value>input " + _TRANSPOSED.format("NDHWC"),
    "convolution": (
        "input filter>filters padding strides= dilation_rate>dilations= name= data_format= filters= dilations="
    ),
    "crelu": "features name= axis=-1",
    "ctc_loss": (
        "labels inputs= sequence_length= preprocess_collapse_repeated=False ctc_merge_repeated=True "
        "ignore_longer_outputs_than_inputs=False time_major=True logits>inputs="
    ),
    "depthwise_conv2d": f"input filter {_DEPTHWISE}",
    "dilation2d": "input filter= strides= rates= padding= name= filters>filter= dilations>rates=",
    "embedding_lookup": "params ids partition_strategy='mod' name= validate_indices>=True max_norm=",
    "embedding_lookup_sparse": (
        "params sp_ids sp_weights partition_strategy='mod' name= combiner= max_norm= allow_fast_lookup=False"
    ),
    "max_pool_with_argmax": (
        "input ksize strides padding data_format='NHWC' Targmax>output_dtype= name= output_dtype= "
        "include_batch_in_index=False"
    ),
    "moments": "x axes shift= name= keep_dims>keepdims= keepdims=",
    "pool": "input window_shape pooling_type padding dilation_rate>dilations= strides= name= data_format= dilations=",
    "nce_loss": f"{_SAMPLED} remove_accidental_hits=False partition_strategy='mod' name='nce_loss'",
    "sampled_softmax_loss": (
        f"{_SAMPLED} remove_accidental_hits=True partition_strategy='mod' name='sampled_softmax_loss' seed="
    ),
    "safe_embedding_lookup_sparse": (
        "embedding_weights sparse_ids sparse_weights= combiner='mean' default_id= name= partition_strategy='div' "
        "max_norm= allow_fast_lookup=False"
    ),
    "weighted_moments": "x axes frequency_weights name= keep_dims>keepdims= keepdims=",
    "separable_conv2d": f"input depthwise_filter pointwise_filter {_DEPTHWISE}",
    "sigmoid_cross_entropy_with_logits": "labels= logits= name=",
    "softmax_cross_entropy_with_logits": "labels= logits= dim>axis=-1 name= axis=",
    "softmax_cross_entropy_with_logits_v2": "labels logits axis= name= dim>axis=",
    "space_to_batch": "input paddings block_size= name= block_shape>block_size=",
    "sparse_softmax_cross_entropy_with_logits": "labels= logits= name=",
    "weighted_cross_entropy_with_logits": "labels= logits= pos_weight= name= targets>labels=",
}
_RENAMED = "avg_pool ctc_beam_search_decoder ctc_loss max_pool softmax_cross_entropy_with_logits"
_ALIASES = {
    **{f"{name}_v2": f"tensorlet.nn:{name}" for name in _RENAMED.split()},
    "conv3d_backprop_filter": "conv3d_backprop_filter_v2",
    "depthwise_conv2d_native": "tensorlet.nn:depthwise_conv2d",
    "depthwise_conv2d_native_backprop_filter": "depthwise_conv2d_backprop_filter",
    "depthwise_conv2d_native_backprop_input": "depthwise_conv2d_backprop_input",
}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without="gelu isotonic_regression", sources=_SOURCES, parameters=_PARAMETERS, aliases=_ALIASES
)
