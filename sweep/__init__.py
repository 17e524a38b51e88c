"""Exports Keras applications, layers and model styles with TensorFlow, and checks Tensorlet's answers on them."""
