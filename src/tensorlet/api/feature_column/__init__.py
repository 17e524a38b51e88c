"""`tf.feature_column`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.columns.categorical": (
        "categorical_column_with_hash_bucket categorical_column_with_identity categorical_column_with_vocabulary_file "
        "categorical_column_with_vocabulary_list crossed_column sequence_categorical_column_with_hash_bucket "
        "sequence_categorical_column_with_identity sequence_categorical_column_with_vocabulary_file "
        "sequence_categorical_column_with_vocabulary_list weighted_categorical_column"
    ),
    "tensorlet.tf_functions.columns.dense": (
        "bucketized_column embedding_column indicator_column numeric_column sequence_numeric_column"
    ),
    "tensorlet.tf_functions.columns.protocol": "make_parse_example_spec shared_embeddings",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
