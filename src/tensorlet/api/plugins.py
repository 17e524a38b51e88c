"""`tensorlet.plugins`: ops, kernels, graph optimizers, filesystems and devices, from Python or from shared objects."""

from tensorlet.capi.plugins.libraries import load
from tensorlet.filesystem import register as register_filesystem
from tensorlet.runtime.plugins.optimizers import OptimizerItem, register_optimizer
from tensorlet.runtime.plugins.python import VariableAccess, register_device, register_kernel, register_op

__path__: list[str] = []  # released pickles name a module under this one: see `base.moved`
__all__ = [
    "OptimizerItem",
    "VariableAccess",
    "load",
    "register_device",
    "register_filesystem",
    "register_kernel",
    "register_op",
    "register_optimizer",
]
