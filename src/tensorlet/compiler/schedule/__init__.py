"""From the primitive IR to kernels: which values get memory, and in what order and tiles they are computed."""
