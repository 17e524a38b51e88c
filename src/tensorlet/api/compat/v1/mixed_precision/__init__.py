"""`tf.compat.v1.mixed_precision`, and the older places of its names."""

from types import SimpleNamespace

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.objects.python_state import PythonState
from tensorlet.tf_functions.training.loss_scales import (
    DynamicLossScale,
    FixedLossScale,
    LossScale,
    MixedPrecisionLossScaleOptimizer,
    enable_mixed_precision_graph_rewrite,
)

__all__ = [
    "DynamicLossScale", "FixedLossScale", "LossScale", "MixedPrecisionLossScaleOptimizer",
    "enable_mixed_precision_graph_rewrite", "experimental",
]  # fmt: skip
experimental = SimpleNamespace(**{name: globals()[name] for name in __all__[:-1]})
in_train = SimpleNamespace(**vars(experimental), PythonState=PythonState)
__getattr__ = _not_implemented(__name__)
