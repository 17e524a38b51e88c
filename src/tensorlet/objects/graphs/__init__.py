"""`tf.Graph`, and the operations and tensors in it."""

from tensorlet.base.moved import moved_names

__getattr__ = moved_names(
    "objects.graphs.graph",
    "Graph disable_eager_execution enable_eager_execution get_default_graph placeholder reset_default_graph",
)
