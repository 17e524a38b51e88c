"""`tf.compat.v1.sparse`. `_inheriting` explains how parameters are written."""

from tensorlet import sparse as _version2

from ._inheriting import inherit as _inherit

_SOURCES = {
    "tensorlet.tf_functions.sparse": "merge",
    "tensorlet.tf_functions.version1": "reduce_max_sparse reduce_sum_sparse",
}
_ALIASES = {"matmul": "sparse_dense_matmul", "placeholder": "tensorlet.objects.v1.basics:sparse_placeholder"}
_PARAMETERS = {
    **dict.fromkeys(
        ["reduce_max", "reduce_max_sparse", "reduce_sum", "reduce_sum_sparse"],
        "sp_input axis= keepdims= reduction_axes>axis= keep_dims>keepdims=",
    ),
    **dict.fromkeys(
        ["segment_mean", "segment_sqrt_n", "segment_sum"],
        "data indices segment_ids name= num_segments= sparse_gradient=False",
    ),
    "add": "a b threshold= thresh>threshold=",
    "concat": (
        "axis sp_inputs name= expand_nonconcat_dim>expand_nonconcat_dims=False concat_dim>axis= expand_nonconcat_dims="
    ),
    "split": "keyword_required>!= sp_input= num_split= axis= name= split_dim>axis=",
}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without="map_values sampled_addmm", sources=_SOURCES, parameters=_PARAMETERS, aliases=_ALIASES
)
