"""`tf.sparse`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.objects.sparse": "SparseTensor",
    "tensorlet.tf_functions.sparse": (
        "add bincount concat cross cross_hashed expand_dims eye fill_empty_rows from_dense map_values mask maximum "
        "minimum reduce_max reduce_sum reorder reset_shape reshape retain sampled_addmm segment_mean segment_sqrt_n "
        "segment_sum slice softmax sparse_dense_matmul split to_dense to_indicator transpose"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
