"""`tf.data.Options`. None of them changes the elements here, which always come in order."""

from __future__ import annotations

import copy
import enum
from typing import Any, ClassVar, Self


class AutoShardPolicy(enum.IntEnum):
    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class ExternalStatePolicy(enum.Enum):
    WARN = 0
    IGNORE = 1
    FAIL = 2


class AutotuneAlgorithm(enum.Enum):
    DEFAULT = 0
    HILL_CLIMB = 1
    GRADIENT_DESCENT = 2
    MAX_PARALLELISM = 3
    STAGE_BASED = 4


_OLD_NAMES = {"experimental_deterministic": "deterministic", "experimental_threading": "threading"}


class _Group:
    """Typed options. Its `__dict__` has only those that were set, and the groups within it that were asked for."""

    _TYPES: ClassVar[dict[str, type]]

    def __getattr__(self, name: str) -> Any:
        if name in _OLD_NAMES:
            return getattr(self, _OLD_NAMES[name])
        if name not in self._TYPES:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}", name=name)
        if issubclass(self._TYPES[name], _Group):
            return vars(self).setdefault(name, self._TYPES[name]())
        return AutoShardPolicy.AUTO if name == "auto_shard_policy" else None

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name := _OLD_NAMES.get(name, name))
        if not isinstance(value, kind := self._TYPES[name]):
            raise TypeError(f"The option {name!r} must be of type {kind.__name__}, got {value!r}")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(getattr(self, name) == getattr(other, name) for name in self._TYPES)

    __hash__ = None  # type: ignore[assignment]

    def __dir__(self) -> list[str]:
        return sorted(self._TYPES)

    def merge(self, options: Self) -> Self:
        """A copy of these, and over them those that are set in `options`."""
        merged = type(self)()
        for name, value in (*vars(self).items(), *vars(options).items()):
            vars(merged)[name] = getattr(merged, name).merge(value) if isinstance(value, _Group) else copy.copy(value)
        return merged


def _flags(names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), bool)


class AutotuneOptions(_Group):
    _TYPES = dict.fromkeys(["cpu_budget", "ram_budget", "initial_parallelism", "min_parallelism"], int) | {
        "enabled": bool,
        "autotune_algorithm": AutotuneAlgorithm,
    }


class DistributeOptions(_Group):
    _TYPES: ClassVar = {"auto_shard_policy": AutoShardPolicy, "num_devices": int}


class OptimizationOptions(_Group):
    _TYPES = _flags(
        "apply_default_optimizations filter_fusion filter_parallelization inject_prefetch map_and_batch_fusion "
        "map_and_filter_fusion map_fusion map_parallelization noop_elimination parallel_batch seq_interleave_prefetch "
        "shuffle_and_repeat_fusion"
    )


class ThreadingOptions(_Group):
    _TYPES: ClassVar = {"max_intra_op_parallelism": int, "private_threadpool_size": int}


class DatasetOptions(_Group):
    _TYPES = _flags("deterministic experimental_slack experimental_symbolic_checkpoint experimental_warm_start") | {
        "autotune": AutotuneOptions,
        "dataset_name": str,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "framework_type": list,
        "threading": ThreadingOptions,
    }


Options = DatasetOptions
