"""TensorFlow's private names that need a few lines of code, by subject."""
