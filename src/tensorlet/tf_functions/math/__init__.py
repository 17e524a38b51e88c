"""`tf.math` and `tf.linalg`."""
