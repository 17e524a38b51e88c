"""The primitive IR, and the tracer that records it from an op's kernel."""
