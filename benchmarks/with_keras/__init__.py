"""The same Keras on Tensorlet and on TensorFlow."""
