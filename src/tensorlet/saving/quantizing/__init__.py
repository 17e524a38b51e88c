"""Writes a model whose weights are bytes, in standard ops."""
