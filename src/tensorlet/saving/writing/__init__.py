"""Writing SavedModels and frozen graphs."""

from tensorlet.base.moved import moved_names

__getattr__ = moved_names("saving.writing.object_writing", "save")
