"""What takes the place of a name that is out of Tensorlet's scope, so that a program can mention it."""

from __future__ import annotations

from abc import ABCMeta
from functools import cache
from typing import Any, NoReturn

OUT_OF_SCOPE = {
    **dict.fromkeys(
        ["keras", "losses", "metrics"],
        "Keras, but runs it. Install it with `pip install keras`, or for TF_USE_LEGACY_KERAS=1 with "
        "`tensorlet dropin install` and `pip install tf-keras`",
    ),
    "lite": "TensorFlow Lite. Use the model's SavedModel, or the ai-edge-litert package",
    "estimator": "Estimators, although tf.saved_model.load runs the models that they exported",
    "layers": "version 1's layers. As in TensorFlow, they come from tf-keras, with TF_USE_LEGACY_KERAS=1",
    **dict.fromkeys(["dtensor", "tpu"], "DTensor and TPUs"),
    "types": "TensorFlow's classes for annotations",
    "__operators__": "TensorFlow's private modules",
    **dict.fromkeys(["python", "core", "compiler", "tools", "__internal__"], "TensorFlow's private modules"),
}
"""For each module right under `tf`, how to end the sentence "Tensorlet does not include"."""

_ABSENT = {
    "compat.v1": "profiler",
    "data.experimental": (
        "DatasetInitializer DatasetStructure OptionalStructure RaggedTensorStructure Reducer SHARD_HINT ServiceOptions "
        "SparseTensorStructure SqlDataset Structure TFRecordWriter TensorArrayStructure TensorStructure at "
        "copy_to_device distributed_save enable_debug_mode get_model_proto group_by_reducer index_table_from_dataset "
        "load make_batched_features_dataset make_saveable_from_iterator map_and_batch_with_legacy_function "
        "pad_to_cardinality parse_example_dataset rejection_resample save service snapshot table_from_dataset"
    ),
    "distribute": "get_loss_reduction",
    "distribute.cluster_resolver": (
        "ClusterResolver GCEClusterResolver KubernetesClusterResolver KubernetesExecutableLocation "
        "SlurmClusterResolver UnionResolver"
    ),
    "distribute.coordinator": "PerWorkerValue experimental_get_current_worker_index",
    "distribute.experimental": (
        "CollectiveCommunication CollectiveHints CommunicationImplementation CommunicationOptions PreemptionWatcher "
        "TerminationConfig partitioners rpc"
    ),
    "distribute.experimental.coordinator": "PerWorkerValues",
    "profiler.experimental": "client server",
    "summary": "FileWriterCache SessionLog SummaryDescription get_summary_description initialize",
}
"""What Tensorlet lacks of modules that it has in part."""
_ABSENT_PATHS = tuple(f"{module}.{name}." for module, names in _ABSENT.items() for name in names.split())


def is_absent(path: str) -> bool:
    """Whether it is one of those, or below one."""
    return any(f"{form}.".startswith(_ABSENT_PATHS) for form in (path, path.removeprefix("compat.v1.")))


def refuse(path: str, user: str = "") -> NoReturn:
    raise NotImplementedError(
        f"{user}tf.{path} is only a placeholder: `tensorflow` here is Tensorlet's stand-in, and Tensorlet does not "
        f"include {OUT_OF_SCOPE.get(path.partition('.')[0], 'it')}."
    )


class Placeholder(ABCMeta):
    """A class with no instances. It serves in annotations, in `isinstance` and as a base class."""

    _path: str

    def __getattr__(cls, name: str) -> Placeholder:
        if name.startswith("_") or "_path" not in vars(cls):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}", name=name)
        return placeholder(f"{cls._path}.{name}")

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(cls._path, "" if "_path" in vars(cls) else f"{cls.__name__} cannot be made, as its base class ")

    def __getitem__(cls, parameters: Any) -> Placeholder:
        return cls

    def __iter__(cls) -> NoReturn:
        refuse(cls._path)

    def __repr__(cls) -> str:
        return f"<Tensorlet's placeholder for tf.{cls._path}>" if "_path" in vars(cls) else super().__repr__()


@cache
def placeholder(path: str) -> Placeholder:
    module, _, name = f"tensorflow.{path}".rpartition(".")
    return Placeholder(name, (), {"_path": path, "__module__": module})
