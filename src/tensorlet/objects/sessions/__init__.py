"""Sessions, which run parts of a graph."""
