"""`tf.compat.v1.distribute`."""

from tensorlet import distribute as _version2

from .._inheriting import inherit as _inherit

_WITHOUT = (
    "DistributedDataset DistributedIterator DistributedValues InputOptions MultiWorkerMirroredStrategy "
    "ParameterServerStrategy TPUStrategy coordinator"
)
__getattr__, __dir__, __all__ = _inherit(__name__, _version2, without=_WITHOUT, sources={__name__: "experimental"})
