"""Checkpoints to and from live objects."""

from tensorlet.base.moved import moved_names

__getattr__ = moved_names("saving.checkpoints.reader", "CheckpointReader list_variables load_checkpoint load_variable")
