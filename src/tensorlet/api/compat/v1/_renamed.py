"""What has another name in `tf.compat.v1` than where it is defined."""

from tensorlet.objects.v1.gradients import gradients_v1 as gradients
from tensorlet.objects.v1.variable_scopes import VariableV1 as Variable
from tensorlet.tf_functions.array.selection import where as where_v2
from tensorlet.tf_functions.array.shaping import batch_to_space as batch_to_space_nd
from tensorlet.tf_functions.nn.activations import (
    softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits_v2,
)
from tensorlet.tf_functions.random.seeds import set_seed as set_random_seed

__all__ = [
    "Variable",
    "batch_to_space_nd",
    "gradients",
    "set_random_seed",
    "softmax_cross_entropy_with_logits_v2",
    "where_v2",
]
