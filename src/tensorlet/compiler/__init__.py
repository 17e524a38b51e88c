"""Kernels run under a tracer give the primitive IR; rewrites, fusion and lowering turn that into a native program."""
