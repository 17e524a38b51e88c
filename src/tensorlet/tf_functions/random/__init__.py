"""`tf.random`, and the initializers."""
