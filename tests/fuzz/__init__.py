"""A seeded fuzzer of the parsers, the planner and the compiler, and tests of the limits. See SECURITY.md."""
