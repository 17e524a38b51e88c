"""`tf.distribute`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    __name__: "cluster_resolver coordinator experimental",
    "tensorlet.tf_functions.distribute.strategies": (
        "CrossDeviceOps HierarchicalCopyAllReduce InputContext InputOptions InputReplicationMode MirroredStrategy "
        "NcclAllReduce OneDeviceStrategy ReduceOp ReductionToOneDevice ReplicaContext RunOptions Strategy "
        "StrategyExtended experimental_set_strategy get_replica_context get_strategy has_strategy "
        "in_cross_replica_context"
    ),
    "tensorlet.tf_functions.distribute.unsupported": (
        "DistributedDataset DistributedIterator DistributedValues MultiWorkerMirroredStrategy ParameterServerStrategy "
        "Server TPUStrategy"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
