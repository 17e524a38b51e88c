"""The functions behind `tf`, `tf.math`, `tf.nn` and their kin, written with ops. The modules in `api` name them."""
