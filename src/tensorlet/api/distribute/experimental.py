"""`tf.distribute.experimental`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.distribute": "coordinator",
    "tensorlet.tf_functions.distribute.strategies": "ValueContext",
    "tensorlet.tf_functions.distribute.unsupported": (
        "CentralStorageStrategy MultiWorkerMirroredStrategy ParameterServerStrategy PreemptionCheckpointHandler "
        "TPUStrategy"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
