"""Models to and from a session's graph."""
