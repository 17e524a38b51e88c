"""`tf.compat.v1.feature_column`. `_inheriting` explains how parameters are written."""

from tensorlet import feature_column as _version2

from ._inheriting import inherit as _inherit

_SOURCES = {"tensorlet.tf_functions.columns.protocol": "input_layer linear_model"}
_PARAMETERS = {
    "categorical_column_with_vocabulary_file": (
        "key vocabulary_file vocabulary_size= num_oov_buckets=0 default_value= dtype=string"
    )
}
_ALIASES = {"shared_embedding_columns": "tensorlet.feature_column:shared_embeddings"}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without="shared_embeddings", sources=_SOURCES, parameters=_PARAMETERS, aliases=_ALIASES
)
