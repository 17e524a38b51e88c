"""Ops that make tensors, or move and pick their elements."""
