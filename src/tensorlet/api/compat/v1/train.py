"""`tf.compat.v1.train`."""

from tensorlet import train as _train
from tensorlet.api import lazy_names as _lazy_names

__getattr__, __dir__, __all__ = _lazy_names(
    __name__,
    {
        _train.__name__: " ".join(set(vars(_train)["__all__"]) - {"TrackableView"}),
        "tensorlet.formats.messages": "SaverDef",
        "tensorlet.objects.v1.optimizers": "AdagradOptimizer AdamOptimizer MomentumOptimizer RMSPropOptimizer",
        "tensorlet.objects.v1.training": (
            "GradientDescentOptimizer Optimizer exponential_decay get_global_step get_or_create_global_step "
            "piecewise_constant"
        ),
        "tensorlet.tf_functions.summaries.version1": "summary_iterator",
        "tensorlet.saving.sessions.meta_graphs": "export_meta_graph",
        "tensorlet.saving.checkpoints.reader": "NewCheckpointReader",
        "tensorlet.saving.checkpoints.saver": "Saver import_meta_graph",
    },
)
