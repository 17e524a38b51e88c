"""What a `Graph` holds: `tf.Operation`, and the tensors that have no value until the graph runs."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import PACKAGE, errors
from tensorlet.base.timeouts import interruptible
from tensorlet.core.dispatch import State
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes, signature
from tensorlet.core.tensors import Tensor
from tensorlet.formats import messages, tensor_proto
from tensorlet.graph import attr_values
from tensorlet.graph.exporting import Exporter, export_signature, spelled
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import Node, Output

if TYPE_CHECKING:
    from tensorlet.objects.graphs.graph import Graph

_PACKAGE = PACKAGE + os.sep


def user_line() -> tuple[str, int] | None:
    """The file and line of the innermost caller outside Tensorlet."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame and (frame.f_code.co_filename, frame.f_lineno)


def located(message: str) -> str:
    """With the user's file and line in front."""
    return "{}, line {}: {}".format(*line, message) if (line := user_line()) else message


class Operation:
    """A node of a `Graph`. An imported one has its NodeDef, and is converted when something needs more than that."""

    _full_type: Any = None
    """A FullTypeDef, which is only kept to be exported."""

    def __init__(self, graph: Graph, node: Node | None, node_def: Any = None) -> None:
        self.graph, self._converted, self._def = graph, node, node_def
        self.name: str = (node or node_def).name
        self.type: str = node.op if node_def is None and node else node_def.op
        self._tensors: list[SymbolicTensor] = []

    @property
    def _node(self) -> Node:
        if self._converted is None:
            self._converted = self.graph._importer.node(self.name)
        return self._converted

    @property
    def device(self) -> str:
        return (self._node if self._def is None else self._def).device

    @property
    def node_def(self) -> Any:
        node_def = messages.NodeDef()
        self._write(node_def, Exporter(self.graph._form.library))
        return node_def

    @property
    def op_def(self) -> Any:
        """An OpDef, without descriptions. That of a call is its function's signature."""
        facts = signature(self.type)
        return self.graph._importer.library.defs[self.type].signature if facts is None else export_signature(facts)

    def _write(self, node_def: Any, exporter: Exporter) -> None:
        if self._def is None:
            exporter.write_node(self._node, node_def, self.graph._form.library)
        else:
            node_def.CopyFrom(self._def)
        if self._full_type is not None:
            node_def.experimental_type.CopyFrom(self._full_type)

    @property
    def inputs(self) -> tuple[SymbolicTensor, ...]:
        return tuple(map(self.graph._tensor, self._node.inputs))

    @property
    def control_inputs(self) -> list[Operation]:
        return [self.graph._operation(source.name) for source in self._node.control]

    @property
    def _control_outputs(self) -> list[Operation]:
        return [user for user, _ in users(self)]

    @property
    def outputs(self) -> list[SymbolicTensor]:
        node = self._node
        if len(self._tensors) < len(node.dtypes):
            with self.graph._lock:
                self._tensors += self._missing_tensors()
        return self._tensors.copy()

    @interruptible
    def _missing_tensors(self) -> list[SymbolicTensor]:
        return [SymbolicTensor(self, output) for output in self._node.outputs[len(self._tensors) :]]

    def values(self) -> tuple[SymbolicTensor, ...]:
        return tuple(self.outputs)

    def _attr_value(self, name: str) -> Any:
        """The AttrValue of an attr, or of its default; None if there is neither."""
        proto = messages.AttrValue()
        if self._def is not None and name in self._def.attr:
            proto.CopyFrom(self._def.attr[name])
            return proto
        node, library = self._node, self.graph._form.library
        attrs = (node.attrs if node.op == self.type else {}) | (node.hints or {})
        if name not in attrs:
            return None
        attr_values.encode(Exporter(library).attr(attrs[name], library), proto)
        if (node.op, name) == ("Const", "value"):
            proto.tensor.dtype = node.dtypes[0].as_datatype_enum
        return proto

    def get_attr(self, name: str) -> Any:
        """Strings are bytes, types are DTypes, and shapes, tensors and functions are messages."""
        proto = self._attr_value(name)
        if proto is None:
            raise ValueError(f"Operation {self.name!r} has no attr named {name!r}.")
        kind = proto.WhichOneof("value")
        if kind in ("list", None):
            return [_plain(field.name, item) for field, items in proto.list.ListFields() for item in items]
        return _plain(kind, getattr(proto, kind))

    def colocation_groups(self) -> list[bytes]:
        listed = self._attr_value("_class")
        groups = [name for name in listed.list.s if name.startswith(b"loc:@")] if listed else []
        return groups or [as_bytes(f"loc:@{self.name}")]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        _session_for(self, session).run(self, feed_dict)

    def _set_device(self, device: str) -> None:
        self._node.device = device
        self._edited()

    def _set_attr(self, name: str, value: Any) -> None:
        """Takes a canonical value or an AttrValue. Only attrs that leave the node's types alone may change."""
        node, proto = self._node, messages.AttrValue()
        attr_values.encode(value, proto)
        if name in node.attrs:
            node.attrs = node.attrs | {name: attr_values.decode(proto, None, {})}
        else:
            node.hints = (node.hints or {}) | {name: proto}
        if self._def is not None:
            self._def.attr[name].CopyFrom(proto)

    def _add_control_input(self, op: Operation) -> None:
        if (node := self.graph.as_graph_element(op)._node) not in self._node.control:
            self._node.control.append(node)
            self._edited()

    def _remove_all_control_inputs(self) -> None:
        self._node.control.clear()
        self._edited()

    def _update_input(self, index: int, tensor: SymbolicTensor) -> None:
        inputs, tensor = self.inputs, self.graph.as_graph_element(tensor)
        if not 0 <= index < len(inputs):
            raise errors.OutOfRangeError(None, None, f"Node {self.name!r} has no input {index}; it has {len(inputs)}")
        if tensor.dtype is not inputs[index].dtype or not tensor.shape.is_compatible_with(inputs[index].shape):
            message = f"Cannot replace {inputs[index]!r}, input {index} of node {self.name!r}, with {tensor!r}"
            raise errors.InvalidArgumentError(None, None, message)
        self._node.inputs[index] = tensor._output
        self._edited()

    def _edited(self) -> None:
        node = self._node
        self.graph._forget_users()
        if self._def is not None:
            self._def.device = node.device
            self._def.input[:] = [*map(spelled, node.inputs), *(f"^{source.name}" for source in node.control)]

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


def _plain(kind: str, value: Any) -> Any:
    return tensor_proto.read_dtype(value) if kind == "type" else value


class _Defaults(threading.local):
    sessions: tuple[Any, ...] = ()


defaults = _Defaults()


def _session_for(element: Operation | SymbolicTensor, session: Any) -> Any:
    session = session or next(reversed(defaults.sessions), None)
    if session is None:
        raise ValueError(f"Cannot run {element.name!r}: no default session is registered. Pass `session=`.")
    if session.graph is not element.graph:
        raise ValueError(f"Cannot run {element.name!r} in this session: its graph is different from the session's.")
    return session


class SymbolicTensor(Tensor):
    """An output of an `Operation`. There is one such object for each."""

    def __init__(self, op: Operation, output: Output) -> None:
        self.op, self.graph, self._output = op, op.graph, output
        self._dtype = output.node.dtypes[output.port]

    @property
    def name(self) -> str:
        return self._output.name

    @property
    def value_index(self) -> int:
        return self._output.port

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def _fact(self) -> Fact:
        return self.graph._facts.get(self._output) or self.graph._infer(self._output)

    @_fact.setter
    def _fact(self, fact: Fact) -> None:
        self.graph._facts[self._output] = fact

    @property
    def shape(self) -> TensorShape:
        return self._fact.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. Nothing checks it when the graph runs."""
        try:
            self._fact = self._fact.narrowed(TensorShape(shape))
        except ValueError as error:
            raise ValueError(f"Cannot set the shape of {self.name!r}: {error}") from None

    @property
    def _held_dtype(self) -> DType | None:
        return self._fact.held_dtype

    @property
    def _held_shape(self) -> TensorShape:
        return self._fact.held

    def _hold(self, dtype: DType | None, shape: Any) -> None:
        """States what a resource or a list holds."""
        self._fact = replace(self._fact, held=TensorShape(shape), held_dtype=dtype)

    def _static_value(self) -> np.ndarray | None:
        node = self._output.node
        return node.attrs["value"] if node.op == "Const" else self._fact.constant

    def _static_shape_value(self) -> TensorShape:
        """What is known of the elements of a tensor that holds a shape."""
        return self._fact.as_shape()

    def _handler(self) -> Any:
        return self.graph._handle

    @property
    def _value(self) -> Any:
        """Outside functions, a tensor that depends on constants alone is computed on demand."""
        value = None if self.graph.building_function else self.graph._evaluate(self)
        if value is None:
            raise NotImplementedError(
                f"Cannot convert the symbolic tensor {self.name!r} to a NumPy array or a Python value: it has none "
                "until its graph runs. Use TensorFlow's functions on it, or return or fetch it."
            )
        return value

    @property
    def numpy(self) -> Any:
        """Programs tell eager tensors from symbolic ones by whether they have this."""
        try:
            return Tensor(self._value, self._dtype).numpy
        except NotImplementedError as error:
            raise AttributeError(f"'SymbolicTensor' object has no attribute 'numpy'. {error}") from None

    def consumers(self) -> list[Operation]:
        return [user for user, _ in users(self)]

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return _session_for(self, session).run(self, feed_dict)

    def _not_allowed(self, action: str) -> errors.OperatorNotAllowedInGraphError:
        place = " (at {}:{})".format(*line) if (line := user_line()) else ""
        return errors.OperatorNotAllowedInGraphError(
            f"{action} is not allowed{place}: {self.name!r} has no value while its graph is built. AutoGraph does "
            "not convert comprehensions, generators, functions whose source is missing or has been edited, or what "
            "Keras 3 and other libraries call. Use tf.cond for `if`, and tf.while_loop for `while` and `for`."
        )

    def __bool__(self) -> bool:
        raise self._not_allowed("Using a symbolic `tf.Tensor` as a Python `bool`")

    def __int__(self) -> int:
        """Programs call this where `tf.get_static_value` gives a value, which it does more often than TensorFlow's."""
        return super().__int__() if (known := self._static_value()) is None else int(known.item())

    def __len__(self) -> int:
        if not self.shape.rank or self.shape[0] is None:
            raise TypeError(f"len is not well defined for {self.name!r}, of shape {self.shape}. Use tf.shape(x)[0].")
        return super().__len__()

    def __iter__(self) -> Iterator[Tensor]:
        if self.shape.rank != 0 and self.shape[0] is None:
            raise self._not_allowed("Iterating over a symbolic `tf.Tensor` of unknown length")
        return super().__iter__()

    def __index__(self) -> int:
        if self.graph.building_function:
            raise TypeError(f"The symbolic tensor {self.name!r} cannot be interpreted as an integer.")
        return super().__index__()

    def _compares_elements(self) -> bool:
        """As in TensorFlow, `==` means identity in a session's graph, and once eager execution is disabled."""
        return self.graph.building_function and State.graph is None

    def __eq__(self, other: object) -> Any:
        return super().__eq__(other) if self._compares_elements() else self is other

    def __ne__(self, other: object) -> Any:
        return super().__ne__(other) if self._compares_elements() else self is not other

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"Cannot pickle the symbolic tensor {self.name!r}")

    def __copy__(self) -> SymbolicTensor:
        return self

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self._dtype.name}>"

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        return f'Tensor("{self.name}"{shape}, dtype={self._dtype.name})'


# For other packages. The classes themselves have only TensorFlow's names.
add_control_input, remove_control_inputs = Operation._add_control_input, Operation._remove_all_control_inputs
set_device = Operation._set_device
node_of: Callable[[Operation], Node] = attrgetter("_node")
fact_in_graph: Callable[[SymbolicTensor], Fact] = attrgetter("_fact")


def users(source: Operation | SymbolicTensor) -> list[tuple[Operation, int]]:
    return source.graph._users(source._node if isinstance(source, Operation) else source._output)
