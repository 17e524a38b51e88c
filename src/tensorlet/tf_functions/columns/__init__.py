"""`tf.feature_column`: descriptions of how named features become the inputs of a model."""
