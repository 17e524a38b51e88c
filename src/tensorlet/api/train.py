"""`tf.train`: checkpoints, descriptions of clusters, and the `tf.Example` messages."""

from tensorlet.api import lazy_names as _lazy_names

__getattr__, __dir__, __all__ = _lazy_names(
    __name__,
    {
        "tensorlet.formats.messages": (
            "BytesList ClusterDef Example Feature FeatureList FeatureLists Features FloatList Int64List JobDef "
            "SequenceExample ServerDef"
        ),
        "tensorlet.objects.cluster_spec": "ClusterSpec",
        "tensorlet.objects.moving_averages": "ExponentialMovingAverage",
        "tensorlet.objects.python_state": "experimental",
        "tensorlet.objects.tracking": "TrackableView",
        "tensorlet.saving.checkpoints.checkpoint_state": "checkpoints_iterator get_checkpoint_state latest_checkpoint",
        "tensorlet.saving.checkpoints.viewing": "CheckpointView",
        "tensorlet.objects.sessions.coordinator": "Coordinator",
        "tensorlet.saving.checkpoints.reader": "list_variables load_checkpoint load_variable",
        "tensorlet.saving.options": "CheckpointOptions",
        "tensorlet.saving.checkpoints.training": "Checkpoint CheckpointManager",
    },
)
