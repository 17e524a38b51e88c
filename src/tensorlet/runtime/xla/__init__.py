"""Running a plan's regions on XLA, on the CPU or on a GPU."""
