"""Dtypes, shapes, tensors, the dispatch point, the array interface and the registries of ops."""
