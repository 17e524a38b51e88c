"""The classes that need several replicas. Programs can name them, as in `isinstance`, but not make one."""

from __future__ import annotations

from typing import Any, NoReturn

from tensorlet.base import errors
from tensorlet.objects.graphs.symbolic import located


def refuse(what: str) -> NoReturn:
    message = (
        f"Tensorlet does not implement tf.distribute's {what}. It runs one replica: use "
        "tf.distribute.get_strategy(), OneDeviceStrategy, or MirroredStrategy with one device."
    )
    raise errors.UnimplementedError(None, None, located(message))


class _Refused:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        refuse(type(self).__name__)


class CentralStorageStrategy(_Refused): ...


class ClusterCoordinator(_Refused): ...


class DistributedDataset(_Refused): ...


class DistributedIterator(_Refused): ...


class DistributedValues(_Refused): ...


class MultiWorkerMirroredStrategy(_Refused): ...


class ParameterServerStrategy(_Refused): ...


class PreemptionCheckpointHandler(_Refused): ...


class RemoteValue(_Refused): ...


class Server(_Refused): ...


class ShardedVariable(_Refused): ...


class SimpleClusterResolver(_Refused): ...


class TFConfigClusterResolver(_Refused): ...


class TPUStrategy(_Refused): ...


class TPUClusterResolver:
    """Raises ValueError, as TensorFlow does where there is no TPU. Programs catch that, and go on without one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.connect()

    @staticmethod
    def connect(*args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(located("There is no TPU to connect to: Tensorlet does not run on TPUs."))
