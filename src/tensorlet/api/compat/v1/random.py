"""`tf.compat.v1.random`. `_inheriting` explains how parameters are written."""

from tensorlet import random as _version2

from ._inheriting import inherit as _inherit

_ALIASES = {
    "get_seed": "tensorlet.objects.graphs.seeds:get_seed",
    "set_random_seed": "tensorlet.random:set_seed",
    "multinomial": "categorical",
    "stateless_multinomial": "stateless_categorical",
}
_PARAMETERS = {
    "multinomial": "logits num_samples seed= name= output_dtype>dtype=",
    "stateless_multinomial": "logits num_samples seed output_dtype>dtype=int64 name=",
    "poisson": "lam shape dtype=float32 seed= name=",
}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without="set_seed", parameters=_PARAMETERS, aliases=_ALIASES
)
