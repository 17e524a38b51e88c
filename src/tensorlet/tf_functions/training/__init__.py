"""The machinery around a training loop in `tf.compat.v1`: schedules, input threads, sessions and their hooks."""
