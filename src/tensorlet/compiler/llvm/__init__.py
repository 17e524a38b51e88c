"""Generates LLVM IR for kernels, with explicit vectors. Only `jit` touches llvmlite."""
