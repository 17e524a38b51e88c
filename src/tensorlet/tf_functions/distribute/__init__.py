"""`tf.distribute`: strategies with one replica, and errors for the others."""
