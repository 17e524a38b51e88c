"""Writing SavedModels and frozen graphs."""
