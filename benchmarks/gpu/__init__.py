"""Tensorlet on a GPU, beside PyTorch."""
