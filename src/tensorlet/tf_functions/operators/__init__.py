"""`tf.linalg`'s linear operators: matrices that are known by what they do, and need not be held in memory."""
