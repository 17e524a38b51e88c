"""Every op and every shared model, beside TensorFlow."""
