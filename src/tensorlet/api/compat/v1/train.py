"""`tf.compat.v1.train`."""

from tensorlet import train as _version2

from ._inheriting import inherit as _inherit

_SOURCES = {
    "tensorlet.formats.messages": "SaverDef",
    "tensorlet.objects.sessions.coordinator": "LooperThread QueueRunner add_queue_runner start_queue_runners",
    "tensorlet.objects.v1.optimizers": (
        "AdadeltaOptimizer AdagradDAOptimizer AdagradOptimizer AdamOptimizer FtrlOptimizer MomentumOptimizer "
        "ProximalAdagradOptimizer ProximalGradientDescentOptimizer RMSPropOptimizer"
    ),
    "tensorlet.objects.v1.training": (
        "GradientDescentOptimizer Optimizer assert_global_step create_global_step get_global_step "
        "get_or_create_global_step global_step"
    ),
    "tensorlet.saving.checkpoints.checkpoint_state": (
        "checkpoint_exists generate_checkpoint_state_proto get_checkpoint_mtimes update_checkpoint_state"
    ),
    "tensorlet.saving.checkpoints.reader": "NewCheckpointReader",
    "tensorlet.saving.checkpoints.saver": "Saver import_meta_graph remove_checkpoint",
    "tensorlet.saving.sessions.meta_graphs": "export_meta_graph write_graph",
    "tensorlet.saving.sessions.warm_starts": "init_from_checkpoint warm_start",
    "tensorlet.tf_functions.summaries.version1": "summary_iterator",
    "tensorlet.tf_functions.training.hooks": (
        "CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook GlobalStepWaiterHook LoggingTensorHook "
        "NanLossDuringTrainingError NanTensorHook SecondOrStepTimer SessionRunArgs SessionRunContext SessionRunHook "
        "SessionRunValues StepCounterHook StopAtStepHook SummarySaverHook"
    ),
    "tensorlet.tf_functions.training.inputs": (
        "batch batch_join input_producer limit_epochs match_filenames_once maybe_batch maybe_batch_join "
        "maybe_shuffle_batch maybe_shuffle_batch_join range_input_producer shuffle_batch shuffle_batch_join "
        "slice_input_producer string_input_producer"
    ),
    "tensorlet.tf_functions.training.monitored": "MonitoredSession MonitoredTrainingSession SingularMonitoredSession",
    "tensorlet.tf_functions.training.preparing": (
        "ChiefSessionCreator Scaffold SessionCreator SessionManager WorkerSessionCreator"
    ),
    "tensorlet.tf_functions.training.schedules": (
        "cosine_decay cosine_decay_restarts exponential_decay inverse_time_decay linear_cosine_decay "
        "natural_exp_decay noisy_linear_cosine_decay piecewise_constant piecewise_constant_decay polynomial_decay"
    ),
}
_ALIASES = {"experimental": "tensorlet.compat.v1.mixed_precision:in_train"}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without="CheckpointView TrackableView", sources=_SOURCES, aliases=_ALIASES
)
