"""An eager op put together one input and attr at a time, by the rules of TensorFlow's C API."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from tensorlet.base import errors
from tensorlet.core import kernels, registry
from tensorlet.core.arrays import invalid
from tensorlet.core.device_names import LOCAL_CPU, parse_strictly
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import settle_attrs
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import Arg, Attr, FuncRef, OpSignature, signature
from tensorlet.core.tensors import Tensor
from tensorlet.graph.facts import UNKNOWN, Fact
from tensorlet.graph.form import Function, no_such_op
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.devices.base import Op
from tensorlet.runtime.devices.cancelling import CancellationManager
from tensorlet.runtime.devices.context import Context
from tensorlet.runtime.eager.prepared import quiet, ufunc_of

_REMEMBERED = {bool, int, str, DType}
_coerce = lru_cache(4096, typed=True)(OpSignature.coerce_attr)


def find_signature(context: Context, name: str) -> OpSignature:
    """That of an op, or of one of the context's functions."""
    if (facts := signature(name)) is not None:
        return facts
    if name not in context.definitions:
        raise no_such_op(name, name)
    return context.definitions.signature(name)


def find_attr(facts: OpSignature, name: str) -> Attr:
    if name not in facts.attrs:
        raise invalid(f"Attribute {name!r} does not exist for operation {facts.name!r}")
    return facts.attrs[name]


class OpBuilder:
    """The first value of an attr stands, be it set or implied by an input. A bad one is refused by `execute`."""

    __slots__ = (
        "_attrs", "_error", "_implied", "_next", "_undeclared", "cancellation", "context", "device", "facts", "inputs",
    )  # fmt: skip

    def __init__(self, context: Context, name: str) -> None:
        self.context = context
        self.reset(name)

    def reset(self, name: str) -> None:
        self.facts = find_signature(self.context, name)
        self.device = ""
        self.inputs: list[Tensor] = []
        self.cancellation: CancellationManager | None = None
        self._attrs: dict[str, Any] = {}
        self._implied: dict[str, DType] = {}
        """The types that the runtime would infer anyway. Leaving them out keeps an op on its fastest path."""
        self._undeclared: dict[str, Any] = {}
        """No kernel sees these."""
        self._next = 0
        """The argument that the next input is for, or past the last once that cannot be told."""
        self._error: BaseException | None = None

    @classmethod
    def like(cls, op: Op) -> OpBuilder:
        """An op as a device was given it. The call of one of the context's functions has that function's name."""
        callee = op.attrs["f"].name if op.type in PLAIN_CALLS else None
        by_name = callee is not None and callee in op.context.definitions
        built = cls(op.context, callee if callee and by_name else op.type)
        built.device, built.inputs, built._next = op.device, list(op.inputs), len(built.facts.inputs)
        built._attrs = op.context.definitions.attrs_of(built.facts.name) if by_name else dict(op.attrs)
        return built

    def copy(self, inputs: list[Tensor]) -> OpBuilder:
        """The same op, with other inputs of the same types."""
        op = object.__new__(OpBuilder)
        op.context, op.facts, op.device, op.cancellation = self.context, self.facts, self.device, self.cancellation
        op._attrs, op._implied, op._undeclared = self._attrs.copy(), self._implied.copy(), self._undeclared.copy()
        op.inputs, op._next, op._error = inputs, self._next, self._error
        return op

    def defer(self, error: BaseException) -> None:
        self._error = self._error or error

    def set_device(self, name: str) -> None:
        self.device = parse_strictly(name).to_string()

    def add_input(self, tensor: Tensor) -> None:
        """A list may be given item by item, but then nothing more is known about the arguments."""
        self.inputs.append(tensor)
        arguments = self.facts.inputs
        if self._next < len(arguments):
            arg = arguments[self._next]
            self._next += len(arguments) if arg.number_attr or arg.type_list_attr else 1
            if arg.type_attr and not arg.number_attr and arg.type_attr not in self._attrs:
                self._implied.setdefault(arg.type_attr, tensor._dtype)

    def add_input_list(self, tensors: Sequence[Tensor]) -> None:
        if self._next < len(self.facts.inputs):
            arg = self.facts.inputs[self._next]
            if not (arg.number_attr or arg.type_list_attr):
                raise invalid(f"Input {arg.name!r} of {self.facts.name} is a single tensor, but a list was given")
            self._next += 1
            if arg.number_attr:
                self.set_attr(arg.number_attr, len(tensors))
            if arg.type_list_attr:
                self.set_attr(arg.type_list_attr, [tensor._dtype for tensor in tensors])
            if arg.type_attr and tensors:
                self.set_attr(arg.type_attr, tensors[0]._dtype)
        self.inputs += tensors

    def set_attr(self, name: str, value: Any) -> None:
        if name in self._attrs or name in self._implied:
            return
        if name not in self.facts.attrs:
            (self._attrs if name == "_kernel" else self._undeclared).setdefault(name, value)
            return
        try:
            self._attrs[name] = (_coerce if type(value) in _REMEMBERED else OpSignature.coerce_attr)(
                self.facts, name, value
            )
        except (TypeError, ValueError, errors.OpError) as error:
            self.defer(invalid(getattr(error, "message", None) or str(error)))

    def attrs(self) -> dict[str, Any]:
        """All that has been set or implied, with names for functions."""
        return {key: _named(value) for key, value in (self._undeclared | self._implied | self._attrs).items()}

    def add_attrs(self, other: OpBuilder) -> None:
        for name, value in (other._undeclared | other._implied | other._attrs).items():
            self.set_attr(name, value)

    def reference(self) -> FuncRef:
        """This op as the value of another's `func` attr."""
        return FuncRef(self.facts.name, self.attrs())

    def input_length(self, name: str) -> int:
        return self._length(self.facts.inputs, name)

    def output_length(self, name: str) -> int:
        return self._length(self.facts.outputs, name)

    def _length(self, arguments: Sequence[Arg], name: str) -> int:
        arg = next((arg for arg in arguments if arg.name == name), None)
        if arg is None:
            raise invalid(f"{self.facts.name} has no argument {name!r} among {[arg.name for arg in arguments]}")
        if not (key := arg.number_attr or arg.type_list_attr):
            return 1
        if (value := self._attrs.get(key, self.facts.defaults.get(key))) is None:
            raise errors.NotFoundError(None, None, f"No attr named {key!r} has been given to {self.facts.name}")
        return value if arg.number_attr else len(value)

    def execute(self, room: int, spare: int | None = None) -> Sequence[Tensor]:
        """Runs the op, unless it has more than `room` outputs. It keeps its attrs. Starting uses up its inputs.

        `spare` is the position of an input whose memory nothing else refers to.
        """
        facts, inputs, attrs = self.facts, self.inputs, self._attrs
        self._check()
        name, count = facts.name, len(facts.outputs)
        if signature(name) is None:
            name, attrs = self._as_call(inputs)
            count = len(attrs["Tout"])
        elif facts.has_output_lists:
            count = len(facts.output_dtypes(settle_attrs(name, attrs, [tensor._dtype for tensor in inputs])[1]))
        if count > room:
            raise invalid(f"{facts.name} has {count} outputs, but there is room for {room}")
        context = self.context
        context.executor.check()
        self.finish()
        if spare is not None and (reused := self._in_place(inputs, inputs[spare])):
            return reused
        outputs = context.execute(name, inputs, attrs, self.device, self.cancellation)
        if context._table.cluster is not None and not context.executor.is_async:
            with self.cancellation.watching() if self.cancellation else nullcontext():
                context.wait()  # a remote op has only been sent
        return outputs

    def _in_place(self, inputs: Sequence[Tensor], spare: Tensor) -> Sequence[Tensor]:
        """Writes an elementwise op's result over an input that it fits. Gives nothing for any other op."""
        shape, dtype, executor = spare._value.shape, spare._dtype, self.context.executor
        if not ufunc_of(self.facts.name, [tensor._dtype for tensor in inputs], [dtype]):
            return ()
        if not all(type(tensor) is Tensor and tensor._value.shape in (shape, ()) for tensor in inputs):
            return ()
        ufunc: Any = getattr(self._prepared(inputs), "ufunc", None)
        if ufunc is None:
            return ()

        def work() -> list[Tensor]:
            return [Tensor(quiet.run(ufunc, *[tensor._value for tensor in (*inputs, spare)]), dtype)]

        if executor.is_async:
            return executor._submit(work, [dtype], [spare.shape], LOCAL_CPU, self.context._handle)
        return work()

    def finish(self) -> None:
        self.inputs, self._next = [], len(self.facts.inputs)

    def _as_call(self, inputs: Sequence[Tensor]) -> tuple[str, dict[str, Any]]:
        facts = self.facts
        given = facts.complete_attrs(self._attrs, [tensor._dtype for tensor in inputs]) if facts.attrs else {}
        return "StatefulPartitionedCall", self.context.definitions.call_attrs(facts.name, given)

    def prepared_on_host(self, inputs: Sequence[Tensor]) -> Any:
        """What runs the op on these inputs, if the context has nothing else to do for it and runs it at once."""
        return None if self.context._executor.is_async else self._prepared(inputs)

    def _prepared(self, inputs: Sequence[Tensor]) -> Any:
        context = self.context
        if context.observers or context._table.cluster or self.cancellation:
            return None
        if self.device and not (":CPU:" in self.device and context.find_device(self.device) is context._host):
            return None
        name, attrs = (self.facts.name, self._attrs) if signature(self.facts.name) else self._as_call(inputs)
        attrs = {key: context._resolve(value) for key, value in attrs.items()}
        return context._host.executor.prepare(name, attrs, [tensor._dtype for tensor in inputs])

    def _check(self) -> None:
        if (error := self._error) is not None:
            raise errors.reworded(error, error.message) if isinstance(error, errors.OpError) else invalid(str(error))

    def infer_shapes(self, inputs: Sequence[Fact], as_shapes: Mapping[int, TensorShape]) -> list[TensorShape]:
        """What the shape rule tells, without running the op. `as_shapes` has the inputs that hold known shapes."""
        self._check()
        name, attrs = self.facts.name, self.facts.complete_attrs(self._implied | self._attrs)
        count = sum(1 if n is None else n for n in self.facts.output_counts(attrs))
        if (wanted := sum(1 if n is None else n for n in self.facts.input_counts(attrs))) != len(inputs):
            raise invalid(f"{name} takes {wanted} input(s), but {len(inputs)} shapes were given")
        if (found := registry.find(name)) is None:
            return [UNKNOWN] * count

        def as_shape(index: int) -> TensorShape:
            known = as_shapes.get(index, UNKNOWN)
            return inputs[index].as_shape() if known.rank is None else known

        shapes = [fact.shape for fact in inputs]
        facts = registry.ShapeContext(
            name, shapes, attrs, count, lambda n: inputs[n].constant, as_shape, lambda n: inputs[n].held
        )
        try:
            answer = found.shape(facts)
        except KeyError as error:
            raise invalid(f"Op {name} is missing its attr {error}") from None
        except kernels.KERNEL_FAULTS as error:
            raise kernels.blame(error, name, "") from error
        return [answer] * count if isinstance(answer, TensorShape) else list(answer)


def _named(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_named, value))
    return FuncRef(value.name) if isinstance(value, Function) else value
