"""Makes the files that the engines run, and counts a model's arithmetic."""
