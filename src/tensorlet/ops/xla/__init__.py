"""XLA's own ops, and what TensorFlow's ops mean in a function that has `jit_compile=True`."""
