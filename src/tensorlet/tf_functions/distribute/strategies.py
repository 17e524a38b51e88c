"""Strategies with one replica. A value for each replica is then a plain value, and so is a mirrored variable."""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from tensorlet.core import device_names
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.autograph.conversion import convert_if_enabled
from tensorlet.objects.graphs.ordering import group as group_of
from tensorlet.objects.values import constant, convert_to_tensor
from tensorlet.objects.variables import Variable
from tensorlet.runtime.devices.context import current_context, table_of
from tensorlet.runtime.devices.device_scope import device
from tensorlet.tf_functions.distribute.unsupported import refuse
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.math.reductions import reduce_mean, reduce_sum


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"


def _reduce_op(given: ReduceOp | str) -> ReduceOp:
    return ReduceOp(given.upper() if isinstance(given, str) else given)


class InputContext(NamedTuple):
    """What a function that makes a dataset is told about its place."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        if global_batch_size % self.num_replicas_in_sync:
            raise ValueError(
                f"The `global_batch_size` {global_batch_size} is not divisible by `num_replicas_in_sync` "
                f"{self.num_replicas_in_sync}"
            )
        return global_batch_size // self.num_replicas_in_sync


class ValueContext(NamedTuple):
    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class InputReplicationMode(enum.Enum):
    PER_WORKER = "PER_WORKER"
    PER_REPLICA = "PER_REPLICA"


class InputOptions(NamedTuple):
    """How data reaches the replicas, which makes no difference to one."""

    experimental_fetch_to_device: bool | None = None
    experimental_replication_mode: InputReplicationMode = InputReplicationMode.PER_WORKER
    experimental_place_dataset_on_device: bool = False
    experimental_per_replica_buffer_size: int = 1


class RunOptions(NamedTuple):
    """Options for TPUs, which other strategies ignore."""

    experimental_enable_dynamic_batch_size: bool = True
    experimental_bucketizing_dynamic_shape: bool = False
    experimental_xla_options: Any = None


class CrossDeviceOps:
    """A way to add up the values of several replicas, which makes no difference to one."""


class ReductionToOneDevice(CrossDeviceOps):
    def __init__(self, reduce_to_device: str | None = None, accumulation_fn: Any = None) -> None:
        self.reduce_to_device, self.accumulation_fn = reduce_to_device, accumulation_fn


class NcclAllReduce(CrossDeviceOps):
    def __init__(self, num_packs: int = 1) -> None:
        if num_packs < 0:
            raise ValueError(f"num_packs must not be negative, but is {num_packs}")


class HierarchicalCopyAllReduce(CrossDeviceOps):
    __init__ = NcclAllReduce.__init__


class ReplicaContext:
    """What code that `Strategy.run` calls can ask of its strategy."""

    num_replicas_in_sync = 1

    def __init__(self, strategy: Strategy, replica_id_in_sync_group: int = 0) -> None:
        self.strategy = strategy

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        return constant(0)

    @property
    def devices(self) -> tuple[str, ...]:
        return self.strategy.extended.worker_devices

    def merge_call(self, merge_fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        """Calls `merge_fn(strategy, *args, **kwargs)` in cross-replica context."""
        if get_replica_context() is not self:
            raise RuntimeError("merge_call needs to be called in the replica context that it belongs to.")
        with _within(self.strategy, None):
            return convert_if_enabled(merge_fn)(self.strategy, *args, **kwargs or {})

    def all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        _reduce_op(reduce_op)
        return nest.map_structure(_read, value)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        return nest.map_structure(_read, value)


def _read(value: Any) -> Any:
    """A variable's present value, which a later assignment must not change."""
    return value.read_value() if isinstance(value, Variable) else value


def _mean(value: Any, axis: int) -> Tensor:
    """That of integers is not rounded."""
    x = convert_to_tensor(value)
    return reduce_sum(x, axis) / cast(ops.Shape(x)[axis], x.dtype) if x.dtype.is_integer else reduce_mean(x, axis)


class StrategyExtended:
    """The part of a strategy that optimizers use."""

    experimental_between_graph = experimental_require_static_shapes = False
    experimental_should_init = should_checkpoint = should_save_summary = _global_batch_size = True

    def __init__(self, strategy: Strategy, device_name: str | None) -> None:
        self._strategy, self._device = strategy, device_name

    @property
    def worker_devices(self) -> tuple[str, ...]:
        if self._device is None:
            raise RuntimeError("worker_devices() method unsupported by default tf.distribute.Strategy.")
        return (self._device,)

    parameter_devices = worker_devices

    def _placed(self) -> AbstractContextManager[None]:
        return nullcontext() if self._device in (None, device_names.LOCAL_CPU) else device(self._device)

    def _in_multi_worker_mode(self) -> bool:
        return False

    def variable_created_in_scope(self, v: Any) -> bool:
        """Any variable serves, as there is nothing to mirror."""
        return True

    def colocate_vars_with(self, colocate_with_variable: Any) -> AbstractContextManager[None]:
        name = getattr(colocate_with_variable, "device", None)
        return device(name) if name and name != device_names.LOCAL_CPU else nullcontext()

    def call_for_each_replica(self, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        with _within(self._strategy, ReplicaContext(self._strategy)), self._placed():
            return fn(*args, **kwargs or {})

    def update(
        self, var: Any, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None, group: bool = True
    ) -> Any:
        """Calls `fn(var, *args, **kwargs)`. Without `group`, each result is in a tuple of one."""
        return self.update_non_slot(var, fn, (var, *args), kwargs, group)

    def update_non_slot(
        self, colocate_with: Any, fn: Callable[..., Any], args: Any = (), kwargs: Any = None, group: bool = True
    ) -> Any:
        result = convert_if_enabled(fn)(*args, **kwargs or {})
        return result if group else nest.map_structure(lambda one: (one,), result)

    def reduce_to(self, reduce_op: ReduceOp | str, value: Any, destinations: Any, options: Any = None) -> Any:
        _reduce_op(reduce_op)
        return _read(value)

    def batch_reduce_to(self, reduce_op: ReduceOp | str, value_destination_pairs: Any, options: Any = None) -> Any:
        return [self.reduce_to(reduce_op, *pair) for pair in value_destination_pairs]

    def read_var(self, v: Any) -> Tensor:
        return convert_to_tensor(v)

    def value_container(self, value: Any) -> Any:
        return value


class Strategy:
    """The default strategy, and the base of the others."""

    num_replicas_in_sync = 1
    cluster_resolver = None
    _should_use_with_coordinator = False

    def __init__(self, extended: StrategyExtended | None = None) -> None:
        self.extended = extended or StrategyExtended(self, None)

    @contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Makes this the thread's strategy."""
        current, replica = _thread.strategy, _thread.replica
        if current is not self and current is not _DEFAULT:
            raise RuntimeError(f"Mixing different tf.distribute.Strategy objects: {current} is not {self}")
        with _within(self, replica if current is self else None), self.extended._placed():
            yield self

    def run(self, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None, options: Any = None) -> Any:
        """Calls a function in replica context."""
        if not isinstance(args, list | tuple):
            raise ValueError(f"positional args must be a list or tuple, got {type(args)}")
        with self.scope():
            return self.extended.call_for_each_replica(convert_if_enabled(fn), args, kwargs)

    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None) -> Any:
        """Reduces across replicas, which changes nothing, and then along `axis` unless that is None."""
        along = reduce_sum if _reduce_op(reduce_op) is ReduceOp.SUM else _mean
        return nest.map_structure(lambda one: _read(one) if axis is None else along(one, axis), value)

    def gather(self, value: Any, axis: int) -> Any:
        return nest.map_structure(_read, value)

    def experimental_local_results(self, value: Any) -> tuple[Any]:
        return (value,)

    unwrap = experimental_local_results

    def group(self, value: Any, name: str | None = None) -> Any:
        values = nest.flatten(value)
        return values[0] if len(values) == 1 and name is None else group_of(values, name=name)

    def experimental_distribute_dataset(self, dataset: Any, options: InputOptions | None = None) -> Any:
        return dataset

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: InputOptions | None = None
    ) -> Any:
        return dataset_fn(InputContext())

    experimental_distribute_datasets_from_function = distribute_datasets_from_function

    def experimental_distribute_values_from_function(self, value_fn: Callable[[ValueContext], Any]) -> Any:
        return value_fn(ValueContext())

    def __deepcopy__(self, memo: Any) -> Strategy:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return "_DEFAULT" if self is _DEFAULT else super().__reduce_ex__(protocol)


class OneDeviceStrategy(Strategy):
    """Puts variables and computations on one device."""

    def __init__(self, device: str) -> None:
        super().__init__(StrategyExtended(self, device_names.merge(device_names.LOCAL_CPU, device)))


class MirroredStrategy(Strategy):
    """Works where it comes to one device: the one given, or the only GPU, or the CPU if there is no GPU."""

    def __init__(self, devices: Sequence[Any] | None = None, cross_device_ops: CrossDeviceOps | None = None) -> None:
        devices = devices or table_of(current_context()).listed("GPU")
        names = [getattr(one, "name", one) for one in devices] or [device_names.LOCAL_CPU]
        if len(names) > 1:
            refuse(f"MirroredStrategy with {len(names)} devices")
        super().__init__(StrategyExtended(self, device_names.merge(device_names.LOCAL_CPU, names[0])))


_DEFAULT = Strategy()


class _StrategyState(threading.local):
    strategy: Strategy = _DEFAULT
    replica: ReplicaContext | None = ReplicaContext(_DEFAULT)


_thread = _StrategyState()


@contextmanager
def _within(strategy: Strategy, replica: ReplicaContext | None) -> Iterator[None]:
    before = _thread.strategy, _thread.replica
    _thread.strategy, _thread.replica = strategy, replica
    try:
        yield
    finally:
        _thread.strategy, _thread.replica = before


def get_strategy() -> Strategy:
    """The strategy whose scope this thread is in, or else the default one."""
    return _thread.strategy


def has_strategy() -> bool:
    """Whether the thread is in the scope of a strategy other than the default one."""
    return _thread.strategy is not _DEFAULT


def get_replica_context() -> ReplicaContext | None:
    """None in cross-replica context: in a strategy's scope but outside its `run`, or in a `merge_call`."""
    return _thread.replica


def in_cross_replica_context() -> bool:
    """Whether this thread is in a strategy's scope, but not within its `run`."""
    return _thread.replica is None


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Gives the thread a strategy with no `with` block. None goes back to the default."""
    if strategy is None or strategy is _DEFAULT:
        vars(_thread).clear()
    elif strategy.extended._device not in (None, device_names.LOCAL_CPU):
        refuse("experimental_set_strategy with a device other than the CPU")
    else:
        _thread.strategy, _thread.replica = strategy, None
