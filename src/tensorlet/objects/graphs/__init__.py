"""`tf.Graph`, and the operations and tensors in it."""
