"""Compares Tensorlet with real TensorFlow, which runs in a child process, and finds where they part."""
