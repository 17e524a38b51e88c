"""The ops behind `tf.data`. `recipes` says how a stage is written."""
