"""`tf.compat.v1.distributions`: the probability distributions that came before TensorFlow Probability."""
