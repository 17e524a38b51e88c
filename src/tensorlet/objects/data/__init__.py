"""`tf.data`: datasets, their iterators, and optionals. All are handles that the ops in `ops/data` make and read."""
