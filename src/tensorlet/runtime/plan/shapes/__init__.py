"""Which input shapes a stage's regions are compiled for: as calls arrive, ahead of them, and in the background."""
