"""The variable that Python users hold. All that it does is done by ops on its handle."""

from __future__ import annotations

import enum
import inspect
import itertools
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from tensorlet.base import pickles
from tensorlet.core import dtypes, resources
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import scoped, state
from tensorlet.core.dtypes import DType
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.indexing import slice_operands
from tensorlet.core.operators import AnyTensor, Operators
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects.trackable import VARIABLE_VALUE, Trackable
from tensorlet.ops.state.variables import ANONYMOUS
from tensorlet.runtime.eager import executor


class VariableSpec(TensorSpec):
    """A variable as an argument. Its handle is what is passed, so any variable of this shape and dtype will do.

    Specs with the same `alias_id` stand for one variable.
    """

    __slots__ = ("alias_id", "trainable")

    def __init__(
        self, shape: Any, dtype: Any = dtypes.float32, trainable: bool = True, alias_id: int | None = None
    ) -> None:
        super().__init__(shape, dtype)
        self.trainable, self.alias_id = trainable, alias_id

    def _key(self) -> Any:
        return self.shape, self.dtype, self.trainable, self.alias_id

    def __reduce__(self) -> tuple[Any, ...]:
        return VariableSpec, self._key()

    def __repr__(self) -> str:
        return f"VariableSpec(shape={self.shape}, dtype={self.dtype!r}, trainable={self.trainable})"


class VariableSynchronization(enum.Enum):
    AUTO, NONE, ON_WRITE, ON_READ = range(4)


class VariableAggregation(enum.Enum):
    NONE, SUM, MEAN, ONLY_FIRST_REPLICA = range(4)
    ONLY_FIRST_TOWER = ONLY_FIRST_REPLICA


class SaveSliceInfo:
    """Which part of a larger variable a variable is."""

    def __init__(
        self,
        full_name: str = "",
        full_shape: Any = None,
        var_offset: Any = None,
        var_shape: Any = None,
        save_slice_info_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if (saved := save_slice_info_def) is not None:
            full_name = f"{import_scope}/{saved.full_name}" if import_scope else saved.full_name
            full_shape, var_offset, var_shape = map(list, (saved.full_shape, saved.var_offset, saved.var_shape))
        self.full_name, self.full_shape, self.var_offset, self.var_shape = full_name, full_shape, var_offset, var_shape

    @property
    def spec(self) -> str:
        """As checkpoints spell it."""
        extents = ":".join(f"{start},{length}" for start, length in zip(self.var_offset, self.var_shape))
        return " ".join([*map(str, self.full_shape), extents])

    @classmethod
    def from_spec(cls, spec: str) -> SaveSliceInfo:
        if not spec:
            return cls()
        if not re.fullmatch(r"(\d+ )+\d+,\d+(:\d+,\d+)*", spec) or spec.count(" ") != spec.count(","):
            raise ValueError(f"A slice is written as in '10 4 0,5:0,4', with a pair for each extent, not {spec!r}.")
        numbers, rank = [*map(int, re.findall(r"\d+", spec))], spec.count(",")
        return cls("", numbers[:rank], numbers[rank::2], numbers[rank + 1 :: 2])

    def to_proto(self, export_scope: str | None = None) -> Any:
        from tensorlet.formats import messages

        name = self.full_name.removeprefix(f"{export_scope}/") if export_scope else self.full_name
        return messages.SaveSliceInfoDef(**vars(self) | {"full_name": name})


class _Creators(threading.local):
    entered: tuple[Callable[..., Any], ...] = ()
    made = 0


_creators = _Creators()
_numbers = itertools.count()


def variables_made() -> int:
    """How many this thread has made so far."""
    return _creators.made


@contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Inside, `tf.Variable(...)` gives `variable_creator(next_creator, **arguments)`. The innermost is first."""
    outer = _creators.entered
    _creators.entered = (*outer, variable_creator)
    try:
        yield
    finally:
        _creators.entered = outer


class _NothingToInitialize:
    """The `initializer` of an eager variable, which has its value: None, or for a session's graph an empty op."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        in_session = instance is not None and state.graph is not None and not state.graph.building_function
        return ops.NoOp(name="initialized") if in_session else None


class _Creating(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        create: Callable[..., Any] = super().__call__
        kwargs.pop("per_worker_variable", None)  # with one replica, every variable is its worker's own
        if kwargs.get("variable_def") is not None:
            if args or kwargs.get("initial_value") is not None:
                raise ValueError("Give either an `initial_value` or a `variable_def`.")
            return Variable.from_proto(kwargs["variable_def"], kwargs.get("import_scope"))
        if cls is not Variable or not _creators.entered:
            return create(*args, **kwargs)
        arguments = inspect.signature(Variable.__init__).bind(None, *args, **kwargs)
        arguments.apply_defaults()
        del arguments.arguments["self"]
        for creator in _creators.entered:
            create = partial(creator, create)
        return create(**arguments.arguments)


@pickles.stable
class Variable(Operators, Trackable, metaclass=_Creating):
    """A tensor that can be assigned. Reads are snapshots: a later assignment does not change them."""

    initializer: Any = _NothingToInitialize()
    SaveSliceInfo = SaveSliceInfo
    _checks_shape = True

    def __init_subclass__(cls) -> None:
        """A subclass may say how it converts to a tensor, as one that wraps another variable does."""
        if "__tf_tensor__" in vars(cls):
            cls._as_tensor = AnyTensor._as_tensor

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if constraint is not None and not callable(constraint):
            raise ValueError(f"A constraint is a function, not {constraint!r}.")
        if initial_value is None:
            raise ValueError("The `initial_value` arg to `tf.Variable` must be specified.")
        self.trainable = synchronization is not VariableSynchronization.ON_READ if trainable is None else trainable
        self.constraint, self.synchronization, self.aggregation = constraint, synchronization, aggregation
        if not validate_shape:
            self._checks_shape = False
        _creators.made += 1
        create = create_eagerly if state.graph is None else state.graph._create_variable
        prefix = state.name_prefix if state.graph is None else ""
        create(self, initial_value, prefix + (name or "Variable"), dtype, shape)

    def _attach(self, handle: Tensor, name: str, dtype: DType, shape: TensorShape) -> None:
        self.handle, self.name, self._dtype, self._shape = handle, name, dtype, shape
        self._own_id = f"{name.rpartition(':')[0]}_{next(_numbers)}"
        resources.owners[id(handle)] = self

    @classmethod
    def _from_storage(cls, storage: resources.Variable, name: str, trainable: bool) -> Variable:
        """The variable for storage that a loaded model already has."""
        return cls._from_handle(handle_of(storage), name, storage, trainable)

    @classmethod
    def _from_handle(cls, handle: Tensor, name: str, like: Any, trainable: bool) -> Self:
        """`like` has the dtype and shape."""
        self = cls.__new__(cls)
        self.trainable, self.constraint = trainable, None
        self.synchronization, self.aggregation = VariableSynchronization.AUTO, VariableAggregation.NONE
        self._attach(handle, name, like.dtype, like.shape)
        return self

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        """The variable of the default graph that a VariableDef describes."""
        if state.graph is None:
            raise ValueError("A `variable_def` describes a variable of a graph, and there is no default graph.")
        return state.graph._variable_from(variable_def, f"{import_scope}/" if import_scope else "")

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        return self._shape

    def get_shape(self) -> TensorShape:
        return self._shape

    def set_shape(self, shape: Any) -> None:
        self._shape = self._shape.merge_with(shape)

    @property
    def device(self) -> str:
        return self.handle.device

    @property
    def _handle_name(self) -> str:
        """tf-keras sets this to give a loaded variable its saved name."""
        return self.name

    @_handle_name.setter
    def _handle_name(self, name: str) -> None:
        self.name = name

    @property
    def op(self) -> Any:
        """For `variable.assign(x).op`, which is the assignment while tracing, and None eagerly."""
        last = vars(self).get("_last_update", False)
        operation = last and last()
        if last is False or getattr(operation, "graph", None) is not state.graph:
            raise AttributeError("Tensor.op is undefined when eager execution is enabled.")
        return operation

    @property
    def _shared_name(self) -> str:
        return self.name.rpartition(":")[0]

    @property
    def _in_graph_mode(self) -> bool:
        return hasattr(self.handle, "graph") and not self.handle.graph.building_function

    @property
    def _unique_id(self) -> str:
        """tf-keras's optimizers keep their state by this. In a trace, `ref` asks for the variable that was passed."""
        return self.ref().deref()._own_id

    def read_value(self) -> Tensor:
        return ops.ReadVariableOp(self.handle, dtype=self._dtype)

    value = _as_tensor = read_value

    def _present(self) -> Tensor:
        """The value for Python's own use. While a session's graph is built, an eager variable is still read at once."""
        if state.graph is None or state.graph.building_function or hasattr(self.handle, "graph"):
            return self.read_value()
        with scoped(graph=None, handler=state.eager or executor.execute):
            return self.read_value()

    def numpy(self) -> Any:
        return self._present().numpy()

    def initialized_value(self) -> Any:
        return self.read_value()

    def load(self, value: Any, session: Any = None) -> None:
        self.assign(value)

    def count_up_to(self, limit: int) -> Tensor:
        """Adds one, and gives the value before. At the limit it is an OutOfRangeError."""
        return ops.ResourceCountUpTo(self.handle, limit=limit, T=self._dtype)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return ops.ResourceGather(self.handle, indices, dtype=self._dtype, name=name)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return ops.ResourceGatherNd(self.handle, indices, dtype=self._dtype, name=name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        return ops.VarIsInitializedOp(self.handle, name=name)

    def _updated(self, operation: Any, read_value: bool = True) -> Any:
        """What an update gives: the variable, or in a session's graph a read that waits for the update."""
        if not read_value:
            return operation
        if operation is None or operation.graph._orders_updates:
            self._last_update = operation and weakref.ref(operation)
            return self
        return operation.graph._read_after(operation, self)

    def assign(self, value: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Any:
        tensor = as_tensor(value, self._dtype)
        if not self._shape.is_compatible_with(shape := tensor.shape):
            raise ValueError(f"Cannot assign a value of shape {shape} to {self.name}, of shape {self._shape}")
        if type(tensor) is not Tensor and self._shape.is_fully_defined() and shape != self._shape:
            checked = ops.AssignVariableOp(self.handle, tensor, validate_shape=self._checks_shape, name=name)
            return self._updated(checked, read_value)
        return self._updated(ops.AssignVariableOp(self.handle, tensor, name=name), read_value)

    def assign_add(self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Any:
        return self._updated(ops.AssignAddVariableOp(self.handle, as_tensor(delta, self._dtype), name=name), read_value)

    def assign_sub(self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Any:
        return self._updated(ops.AssignSubVariableOp(self.handle, as_tensor(delta, self._dtype), name=name), read_value)

    def _scatter(self, op: Callable[..., Any], delta: IndexedSlices, name: str | None) -> Any:
        if not isinstance(delta, IndexedSlices):
            raise TypeError(f"Argument `sparse_delta` must be a `tf.IndexedSlices`. Received arg: {delta!r}")
        values = as_tensor(delta.values, self._dtype)
        if state.graph is not None and values.shape.rank != 0:
            values.shape.assert_is_compatible_with(delta.indices.shape + self._shape[1:])
        return self._updated(op(self.handle, delta.indices, values, name=name))

    def scatter_update(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        return self._scatter(ops.ResourceScatterUpdate, sparse_delta, name)

    def scatter_add(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        return self._scatter(ops.ResourceScatterAdd, sparse_delta, name)

    def scatter_sub(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        return self._scatter(ops.ResourceScatterSub, sparse_delta, name)

    def scatter_mul(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        return self._scatter(ops.ResourceScatterMul, sparse_delta, name)

    def scatter_div(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        return self._scatter(ops.ResourceScatterDiv, sparse_delta, name)

    def scatter_min(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        return self._scatter(ops.ResourceScatterMin, sparse_delta, name)

    def scatter_max(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        return self._scatter(ops.ResourceScatterMax, sparse_delta, name)

    def batch_scatter_update(
        self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None
    ) -> Any:
        """The last axis of the indices picks places on the variable's axis of that number. The others are batches."""
        indices = sparse_delta.indices
        if (rank := indices.shape.rank) is None:
            raise ValueError("The rank of the indices must be known, to tell which axes are batches.")
        extents = ops.Shape(indices, out_type=indices.dtype)
        counts = [ops.Range(0, extents[n], 1) for n in range(rank - 1)]
        batches = [ops.Reshape(count, [-1] + [1] * (rank - 1 - n)) for n, count in enumerate(counts)]
        places = ops.Pack([*(ops.BroadcastTo(batch, extents) for batch in batches), indices], axis=-1)
        return self.scatter_nd_update(places, sparse_delta.values, name)

    def _scatter_nd(self, op: Callable[..., Any], indices: Any, updates: Any, name: str | None) -> Any:
        return self._updated(op(self.handle, indices, as_tensor(updates, self._dtype), name=name))

    def scatter_nd_update(self, indices: Any, updates: Any, name: str | None = None) -> Any:
        return self._scatter_nd(ops.ResourceScatterNdUpdate, indices, updates, name)

    def scatter_nd_add(self, indices: Any, updates: Any, name: str | None = None) -> Any:
        return self._scatter_nd(ops.ResourceScatterNdAdd, indices, updates, name)

    def scatter_nd_sub(self, indices: Any, updates: Any, name: str | None = None) -> Any:
        return self._scatter_nd(ops.ResourceScatterNdSub, indices, updates, name)

    def scatter_nd_min(self, indices: Any, updates: Any, name: str | None = None) -> Any:
        return self._scatter_nd(ops.ResourceScatterNdMin, indices, updates, name)

    def scatter_nd_max(self, indices: Any, updates: Any, name: str | None = None) -> Any:
        return self._scatter_nd(ops.ResourceScatterNdMax, indices, updates, name)

    def __getitem__(self, key: Any) -> Tensor:
        """A slice of the value, whose `assign` writes to that part of the variable."""
        part = super().__getitem__(key)

        def assign(value: Any, name: str | None = None) -> Any:
            bounds, masks = slice_operands(key)
            value = as_tensor(value, self._dtype)
            return self._updated(ops.ResourceStridedSliceAssign(self.handle, *bounds, value, name=name, **masks))

        part.assign = assign
        return part

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        return {VARIABLE_VALUE: self.read_value()}

    def _restore_from_tensors(self, restored_tensors: Any) -> Any:
        return self.assign(restored_tensors[VARIABLE_VALUE])

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.read_value())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._present().__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self._present())

    def __int__(self) -> int:
        return int(self._present())

    def __float__(self) -> float:
        return float(self._present())

    def __complex__(self) -> complex:
        return complex(self._present())

    def __hash__(self) -> int:
        return id(self)

    def _in_place(self, other: Any) -> Any:
        raise RuntimeError("`variable += value` is not supported. Use `variable.assign_add(value)` or `assign`.")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _in_place

    def __reduce__(self) -> tuple[Any, ...]:
        """Storage that is here is pickled itself, so that functions pickled along with the variable still share it."""
        if hasattr(self.handle, "graph"):
            raise NotImplementedError(f"Cannot copy or pickle {self.name}, whose values are in its graph's sessions.")
        if type(self.handle) is Tensor:
            modes = {"synchronization": self.synchronization, "aggregation": self.aggregation}
            special = {name: mode for name, mode in modes.items() if getattr(mode, "value", None)}
            return Variable._from_storage, (self.handle._value, self.name, self.trainable), special or None
        return Variable, (self.numpy(), self.trainable, True, None, self.name.removesuffix(":0"))

    def __repr__(self) -> str:
        text = f"<tf.Variable {self.name!r} shape={self._shape} dtype={self._dtype.name}"
        value = self.handle._value.value if type(self.handle) is Tensor else None
        return text + (">" if value is None else ", numpy=" + repr(Tensor(value, self._dtype)).partition("numpy=")[2])


variable_of = Variable._from_storage


def create_eagerly(variable: Variable, initial_value: Any, name: str, dtype: Any, shape: Any) -> None:
    """A graph's `_create_variable` does the same job while it is being built."""
    value = as_tensor(initial_value() if callable(initial_value) else initial_value, dtype)
    shape = value.shape if shape is None else TensorShape(shape)
    if not shape.is_compatible_with(value.shape):
        raise ValueError(f"In this `tf.Variable` creation, the initial value's shape {value.shape} is not {shape}.")
    create_handle(variable, name, value.dtype, shape)
    ops.AssignVariableOp(variable.handle, value)


def create_handle(variable: Variable, name: str, dtype: DType, shape: Any) -> None:
    """Gives the variable storage that has no value yet."""
    handle = ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=ANONYMOUS, debug_name=name)
    variable._attach(handle, f"{name}:0", dtype, TensorShape(shape))


_handles: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def handle_of(resource: Any) -> Tensor:
    """The one tensor for a loaded resource. Tapes tell variables apart by the identity of their handles."""
    return _handles.setdefault(id(resource), Tensor(resource, dtypes.resource))
