"""`tf.feature_column`: descriptions of how named features become the inputs of a model."""

# A config may name any class of column, also in a program that has made none.
import tensorlet.tf_functions.columns.dense  # noqa: F401
