"""Checkpoints to and from live objects."""
