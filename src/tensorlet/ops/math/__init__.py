"""Elementwise arithmetic, reductions, transforms and quantisation."""
