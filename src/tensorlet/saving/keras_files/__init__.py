"""Keras's own files. The real Keras reads one in a child process, and writes it as a SavedModel."""
