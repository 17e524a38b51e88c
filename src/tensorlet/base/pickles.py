"""Pickles name one function, `tensorlet._unpickle`, and ask it for each class or maker by a version and a kind.

So code may move, if `HOMES` follows it. A kind is never renamed or dropped. Its arguments, its objects' fields and the
methods that `__reduce__` names are part of the format: to change those, raise `VERSION`, and have `_unpickle` give a
converting maker for older versions.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, reduce
from importlib import import_module
from typing import Any, TypeVar

VERSION = 1
HOMES = {
    "base.errors": (
        "AbortedError AlreadyExistsError CancelledError DataLossError DeadlineExceededError FailedPreconditionError "
        "InternalError InvalidArgumentError NotFoundError OpError OutOfRangeError PermissionDeniedError "
        "ResourceExhaustedError UnauthenticatedError UnavailableError UnimplementedError UnknownError"
    ),
    "base.timeouts": "InterruptedError=_Interrupted",
    "core.context": "Environment",
    "core.dtypes": "DType=as_dtype",
    "core.indexed_slices": "IndexedSlices",
    "core.resources": "Resources VariableStorage=Variable",
    "core.shapes": "TensorShape",
    "core.signatures": "FuncRef",
    "core.tensors": "Tensor TensorSpec",
    "filesystem.access": "FileAccess",
    "graph.form": "Derived FunctionForm=Function GraphForm=Graph Node Output",
    "objects.composite": "RaggedTensorSpec SparseTensorSpec",
    "objects.concrete": "ConcreteFunction=_unpickled",
    "objects.containers": "WrappedContainer=wrap",
    "objects.functions": "Function FunctionOfTraces=Function.from_traces",
    "objects.module": "Module",
    "objects.optimizers": "Adam SGD",
    "objects.ragged": "BadSplitsError=_BadSplits RaggedTensor",
    "objects.sparse": "SparseTensor",
    "objects.structures": "NamedTuple=named_tuple",
    "objects.tables": (
        "KeyValueTensorInitializer MutableHashTable StaticHashTable StaticVocabularyTable TextFileInitializer"
    ),
    "objects.tensor_array": "TensorArraySpec",
    "objects.tracking": "Asset AssetPath",
    "objects.variables": "Variable VariableOfStorage=Variable._from_storage VariableSpec",
    "ops.state.key_index": "KeyIndex",
    "ops.state.table_storage": "DenseTable MutableTable StaticTable",
    "saving.checkpoints.training": "Checkpoint CheckpointManager",
    "saving.frozen": "FrozenGraph=_unpickled",
    "saving.model": "SavedModel=root_of",
    "saving.pickling": "Loader=_unpickled",
    "saving.restored": "CallableObject NotCallableError RestoredObject RestoredOptimizer RestoredResource",
    "saving.restored_functions": "RestoredTrace",
    "saving.saved_model": "MissingModelError",
    "saving.signature": "SignatureMap",
    "saving.version1": "GraphLoader",
    "saving.version2": "ObjectLoader",
    "tf_functions.random.generators": "Algorithm Generator",
    "tf_functions.random.initializers": (
        "GlorotNormal GlorotUniform HeNormal HeUniform VarianceScaling constant_initializer ones_initializer "
        "random_normal_initializer random_uniform_initializer zeros_initializer"
    ),
}
"""Each module's kinds: `kind=name`, or one word if they are the same."""

Class = TypeVar("Class", bound=type)


@cache
def kinds() -> dict[str, tuple[str, str]]:
    words = [(word.split("="), f"tensorlet.{module}") for module, listed in HOMES.items() for word in listed.split()]
    return {parts[0]: (module, parts[-1]) for parts, module in words}


@cache
def _unpickle(version: int, kind: str, blank: bool = False) -> Any:
    """The class or function of a kind; or if `blank`, what makes an object of the class without initialising it."""
    if version > VERSION or kind not in kinds():
        from pickle import UnpicklingError

        message = f"A newer Tensorlet wrote this pickle ({kind}, format {version}; this one reads up to {VERSION})"
        raise UnpicklingError(f"{message}. Upgrade Tensorlet to open it.")
    module, name = kinds()[kind]
    found: Any = reduce(getattr, name.split("."), import_module(module))
    return partial(found.__new__, found) if blank else found


_unpickle.__module__ = "tensorlet"


class _Kind:
    """Goes into a pickle in place of a class or function."""

    def __init__(self, kind: str, blank: bool) -> None:
        self.arguments = VERSION, kind, blank

    def __call__(self, *arguments: Any) -> Any:
        """`copy` calls it without pickling it."""
        return _unpickle(*self.arguments)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, self.arguments


@cache
def _candidates(name: str, blank: bool) -> list[_Kind]:
    return [_Kind(kind, blank) for kind, home in kinds().items() if home[1] == name]


def by_kind(maker: Callable[..., Any], blank: bool = False) -> Callable[..., Any]:
    """What to pickle for a class or function: itself if it has no kind, as users' own have not."""
    candidates = _candidates(getattr(maker, "__qualname__", ""), blank)
    return next((found for found in candidates if _unpickle(*found.arguments[:2]) == maker), maker)


def stable(cls: Class) -> Class:
    """Makes the objects of a class, and of its subclasses, pickle by kind."""
    inherited: Any = cls.__reduce_ex__

    def __reduce_ex__(self: Any, protocol: int) -> Any:
        if isinstance(reduced := inherited(self, max(protocol, 2)), str):
            return reduced
        maker, arguments, *rest = reduced
        if getattr(maker, "__name__", "") == "__newobj__" and (blank := by_kind(arguments[0], True)) != arguments[0]:
            return blank, arguments[1:], *rest
        return by_kind(maker), arguments, *rest

    cls.__reduce_ex__ = __reduce_ex__  # type: ignore[method-assign, assignment]
    return cls
