"""What plugins add at run time: ops, kernels, graph optimizers and devices, each registered whole or not at all.

`tensorlet.plugins` offers this to Python, and `tensorlet.capi` to C.
"""
