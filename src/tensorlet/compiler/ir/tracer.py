"""The array interface that records primitives instead of computing them. Constants stay NumPy arrays, and fold."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.ir import complexes
from tensorlet.compiler.ir.extents import Extent, Sym, Symbols, is_static, key, now
from tensorlet.compiler.ir.planning_values import work_out
from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.values import POINTWISE, Scope, Value, compact
from tensorlet.core.arrays import (
    BOOL,
    FLOAT32,
    HALVES,
    INT64,
    Array,
    Arrays,
    Composite,
    NotKnown,
    Shape,
    identity_of,
    is_float,
)
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.core.sizes import is_empty

_MAX_RANK, _MAX_SIZE = 24, 1 << 44
MAX_STEPS = 100_000
"""The ops and primitives of one region, which bounds the time to compile it. Further ops go to the next region."""
STEPS_PER_FUNCTION = 250
"""What a branch or a loop's body counts as, besides its ops, since it is prepared anew wherever it is called."""


class Declined(NotKnown):
    """The back end has no code for this, however much is known."""


class CheckFailed(Exception):
    """Compiled code met data that it does not take, and has changed nothing. NumPy is to redo the work."""


class Local(Variable):
    """A variable that a program makes for itself, and that has no content outside it."""


def compilable(dtype: np.dtype) -> bool:
    """Whether the IR can hold it. A back end may take less: see `Tracer.accepts`."""
    return dtype.kind in "biufc" or dtype in HALVES


def parts_of(value: Any) -> list[Any]:
    return value.parts() if isinstance(value, Composite) else [value]


def _form(value: Any) -> Any:
    return value.form() if isinstance(value, Composite) else None


def is_text(array: Array) -> bool:
    """Whether it holds strings, rather than handles or variants."""
    return array.dtype.hasobject and (not array.size or type(array.flat[0]) is bytes)


class Tracer(Arrays):
    is_native = True
    takes_routines = has_packed = False
    may_pack = True
    is_whole = False
    """Whether its program must do all of a request, as nothing can be left to Python or to a later region."""
    context: Any = None
    """That of the host op which is being traced."""

    def __init__(self, frozen: Collection[Variable] = ()) -> None:
        self.symbols = Symbols()
        self.top = self.scope = Scope()
        self.origin = ""
        self.inputs: list[Value] = []
        self.pin: Callable[[Value], np.ndarray] | None = None
        """Gives the value of an input, making it a condition of the compiled code."""
        self.frozen = frozen
        self.variables: dict[Variable, Array] = {}
        """The current content of each variable that is not a constant."""
        self.written: dict[Variable, None] = {}
        """In the order of the program, which the updates then keep."""
        self.updates: dict[int, int] = {}
        """For each result that is a variable's new value, the input that was its old one."""
        self.own_numbers: set[Any] = {-1, 0, 1}
        """Those that kernels brought in themselves, and that therefore tell nothing of the graph's tensors."""
        self._seen: dict[Any, Value] = {}
        self._within_op = False
        self._steps = self._folded = 0
        """How many ops and primitives have been traced, and how many bytes of constants they have made."""

    @staticmethod
    def accepts(dtype: np.dtype) -> bool:
        return compilable(dtype) and dtype != np.complex128

    def generates(self, primitive: str, dtype: np.dtype, params: dict) -> bool:
        """Whether the back end has code for the primitive. With `accepts`, all that differs between back ends."""
        if primitive == "scatter" and dtype in HALVES:  # it would accumulate in place
            return params["kind"] == "set"
        if primitive in ("and", "or", "xor", "not", "shl", "shr"):
            return not is_float(dtype)
        return primitive not in ("argsort", "fft") and (primitive not in ("pow", "sqrt", "sigmoid") or is_float(dtype))

    def input(self, shape: Sequence[Extent], dtype: np.dtype) -> Array:
        self.inputs.append(Value("input", (), tuple(shape), dtype, {"index": len(self.inputs)}, self.top))
        return self.zeros(shape, dtype) if any(extent == 0 for extent in shape) else Traced(self, self.inputs[-1])

    @property
    def is_full(self) -> bool:
        return self._steps > MAX_STEPS or not limits.may_fold(self._folded)

    def count_steps(self, count: int) -> None:
        """Rewrites also make values, outside any op, and cannot be declined."""
        self._steps += count
        if self._within_op and self.is_full:
            raise Declined("the region is too large")

    def run(self, operation: Callable[[Sequence[Any], Any], list[Any]], name: str, inputs: Sequence[Any]) -> list[Any]:
        """Traces one op. If that fails, nothing of it remains."""
        self.count_steps(1)
        scope, effects, outer = self.scope, len(self.scope.effects), self.origin
        variables, written = dict(self.variables), dict(self.written)
        self.origin, nested, self._within_op = name, self._within_op, True
        try:
            return operation(inputs, self)
        except Exception:
            del scope.effects[effects:]
            self.variables, self.written = variables, written
            raise
        finally:
            self.origin, self._within_op = outer, nested

    # Recording.

    def outermost(self, extents: Sequence[Any]) -> Scope:
        """The outermost scope that a value with these extents may be made in."""
        return self.scope.floor

    def value(self, x: Array) -> Value:
        if isinstance(x, Traced):
            return x.value
        array = np.asarray(x)
        if not self.accepts(array.dtype):
            raise Declined(f"{'string' if array.dtype == object else array.dtype} tensors are not compiled")
        small = compact(array) if 0 in array.strides else array
        content = (small.tobytes(), small.shape) if small.size <= 16 else (array.ctypes.data, array.strides)
        fresh = Value("const", (), array.shape, array.dtype, {"array": array}, self.top)
        return self._seen.setdefault((content, array.shape, array.dtype), fresh)

    def wrap(self, value: Value) -> Array:
        return value.params["array"] if value.primitive == "const" else Traced(self, value)

    def record(self, primitive: str, operands: Sequence[Value], shape: Shape, dtype: np.dtype, **params: Any) -> Array:
        """The value, made in the outermost scope that has its operands, unless an equal one is there."""
        floor = self.outermost([*shape, *(n for value in params.values() if isinstance(value, tuple) for n in value)])
        scope = max((floor, *(operand.scope for operand in operands)), key=lambda scope: scope.depth)
        identity = primitive, tuple(operands), key(shape), dtype, key(list(params.values())), scope
        if identity not in self._seen:
            self._seen[identity] = Value(primitive, tuple(operands), tuple(shape), dtype, params, scope, self.origin)
        return Traced(self, self._seen[identity])

    def apply(self, primitive: str, operands: Sequence[Array], shape: Shape, dtype: np.dtype, **params: Any) -> Array:
        self.count_steps(1)
        shape = _plain(shape)
        params = {name: _plain(value) if isinstance(value, tuple) else value for name, value in params.items()}
        numbers = [n for value in params.values() if isinstance(value, tuple) for n in value]
        if not any(isinstance(x, Traced) for x in operands) and is_static(*shape, *numbers):
            folded = NUMPY.apply(primitive, operands, shape, dtype, **params)
            self._folded += folded.nbytes if folded.base is None else 0
            return folded
        values = [self.value(x) for x in operands]
        if not self.accepts(dtype):
            raise Declined(f"{dtype} tensors are not compiled")
        if self.is_native and any(each.kind == "c" for each in (dtype, *(value.dtype for value in values))):
            if (result := complexes.in_parts(self, primitive, operands, shape, dtype, params)) is not None:
                return result
            if primitive not in complexes.NATIVE or params.get("kind", "set") != "set":
                raise Declined(f"there is no generated code for this {primitive} of complex numbers")
        if not self.generates(primitive, dtype, params) or len(shape) > _MAX_RANK:
            raise Declined(f"there is no generated code for this {primitive}")
        size, is_tensor = math.prod(map(now, shape)), self._within_op and primitive != "windows"
        if size > _MAX_SIZE or (is_tensor and size * dtype.itemsize > limits.tensor_bytes):
            raise Declined("its result is too large")
        if any(map(is_empty, shape)):
            empty = is_static(*shape)
            return (
                np.zeros(shape, dtype) if empty else self.record("broadcast", [self.value(dtype.type(0))], shape, dtype)
            )
        if any(is_empty(value.size) for value in values):
            return self._from_empty(primitive, operands, shape, dtype, params)
        if primitive in POINTWISE:
            return self._pointwise(primitive, operands, shape, dtype)
        if primitive in ("reshape", "broadcast") and key(shape) == key(values[0].shape):
            return operands[0]
        if (
            primitive == "slice"
            and values[0].primitive == "concat"
            and (part := self._part(values[0], shape, params)) is not None
        ):
            return part
        return self.record(primitive, values, shape, dtype, **params)

    def _part(self, joined: Value, shape: Shape, params: dict) -> Array | None:
        """A slice within one part of a short vector. That part may be known when planning though others are not."""
        if len(shape) == 1 and params["steps"] == (1,) and is_static(*joined.shape, *shape, *params["starts"]):
            (start,) = params["starts"]
            for part in joined.operands:
                if start >= 0 and is_static(part.size) and start + shape[0] <= part.size:
                    return self.slice(self.wrap(part), [start], shape)
                start -= part.size
        return None

    def _from_empty(
        self, primitive: str, operands: Sequence[Array], shape: Shape, dtype: np.dtype, params: dict
    ) -> Array:
        if primitive == "concat":
            return self.concat([x for x in operands if not is_empty(x.size)], params["axis"])
        if primitive in ("pad", "scatter"):
            return self.broadcast(operands[1], shape) if primitive == "pad" else operands[0]
        return self.full(shape, identity_of(params.get("kind", "sum"), dtype), dtype)

    def _pointwise(self, primitive: str, operands: Sequence[Array], shape: Shape, dtype: np.dtype) -> Array:
        """Half and bfloat16 are only ever moved or converted to and from float32."""
        source = operands[-1].dtype
        if primitive == "cast" and FLOAT32 not in (source, dtype) and (source in HALVES or dtype in HALVES):
            return self.cast(self.cast(operands[0], FLOAT32), dtype)
        if source in HALVES and primitive not in ("cast", "bitcast", "where"):
            return self.cast(self.map(primitive, *map(self.widen, operands)), dtype)
        if primitive in ("real", "conj", "imag") and source.kind != "c":
            return self.zeros(shape, dtype) if primitive == "imag" else operands[0]
        spread = [self.value(self.apply("broadcast", [x], shape, x.dtype)) for x in operands]
        return self.record(primitive, spread, shape, dtype)

    def scalar(self, value: Any, dtype: Any) -> Array:
        result = super().scalar(value, dtype)
        if type(value) in (int, float) and result.dtype.kind not in "cO":
            self.own_numbers.add(float(result))
        return result

    def extents(self, values: Any, dtype: Any) -> Array:
        scalar = not isinstance(values, list | tuple)
        items = _plain([values] if scalar else values)
        if is_static(*items):
            return NUMPY.extents(values, dtype)
        return self.cast(
            self.record("extents", (), () if scalar else (len(items),), INT64, values=items), np.dtype(dtype)
        )

    # Values known when planning.

    def known(self, x: Array) -> np.ndarray:
        if not isinstance(x, Traced):
            return np.asarray(x)
        if is_empty(x.size):
            return np.zeros(x.shape, x.dtype)
        return work_out(x.value, self.pin).astype(x.dtype)

    def ints(self, x: Array, measure: bool = True) -> list[int]:
        if not isinstance(x, Traced):
            return NUMPY.ints(x)
        return [] if is_empty(x.size) else work_out(x.value, self.pin).reshape(-1).tolist()

    def _settled(self, x: Array) -> Array:
        """`x` as a NumPy array if it depends on shapes alone."""
        try:
            return work_out(x.value, None).astype(x.dtype) if isinstance(x, Traced) else x
        except NotKnown:
            return x

    # Effects and control flow.

    def _effect(self, primitive: str, flag: Array) -> None:
        self.scope.effects.append(Value(primitive, (self.value(flag),), (), BOOL, {}, self.scope, self.origin))

    def check(self, ok: Array, error: Callable[[], Exception]) -> None:
        """A failed check stops the region, which the runtime then redoes on NumPy to get the error."""
        ok = self._settled(self.reduce("min", ok if isinstance(ok, Traced) else np.asarray(ok, BOOL)))
        if isinstance(ok, Traced) or not ok:
            self._effect("check", ok)

    def read(self, variable: Variable) -> Array:
        if variable in self.variables:
            return self.variables[variable]
        if variable not in self.frozen:
            raise Declined("its variable is not initialised, or only known at run time")
        return variable.read()

    def write(self, variable: Variable, value: Array) -> None:
        if variable not in self.variables:
            raise Declined("it initialises a variable")
        self.variables[variable] = value
        if not isinstance(variable, Local):
            self.written[variable] = None

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def is_array(self, part: Any) -> bool:
        if isinstance(part, np.ndarray) and part.dtype.hasobject:
            return self.accepts(part.dtype) and is_text(part)
        return isinstance(part, Traced | np.ndarray)

    def _is_data(self, part: Any) -> bool:
        """Whether a part of a loop's state or a branch's result needs memory."""
        return self.is_array(part) and not is_empty(part.size)

    def _data(self, values: Sequence[Any]) -> list[Array]:
        return [part for value in values for part in parts_of(value) if self._is_data(part)]

    def _with_data(self, values: Sequence[Any], data: Sequence[Array]) -> list[Any]:
        rest, result = iter(data), []
        for value in values:
            parts = [next(rest) if self._is_data(part) else part for part in parts_of(value)]
            result.append(value.with_parts(parts) if isinstance(value, Composite) else parts[0])
        return result

    @staticmethod
    def differs(what: str) -> Declined:
        return Declined(f"a value's shape or kind differs between {what}")

    def _require_alike(self, these: Sequence[Any], those: Sequence[Any], what: str) -> None:
        for this, that in zip(these, those, strict=True):
            for a, b in zip(parts_of(this), parts_of(that)):
                alike = a is b or (self.is_array(a) and self.is_array(b) and a.dtype == b.dtype and a.shape == b.shape)
                if _form(this) != _form(that) or not alike:
                    raise self.differs(what)

    def _end(self, scope: Scope, results: Sequence[Any], model: Sequence[Any]) -> None:
        scope.results = [self.value(part) for part in self._data(results)]

    def _results(self, primitive: str, operands: Sequence[Array], scopes: list[Scope]) -> list[Array]:
        whole = Value(
            primitive, tuple(map(self.value, operands)), (), BOOL, {"scopes": scopes}, self.scope, self.origin
        )
        if any(effect.primitive != "while" for scope in scopes for effect in scope.effects):
            self.scope.effects.append(whole)
        return [
            Traced(self, Value("result", (whole,), value.shape, value.dtype, {"index": index}, self.scope, self.origin))
            for index, value in enumerate(scopes[0].results)
        ]

    def case(self, index: Array, branches: Sequence[Callable[[], list[Array]]]) -> list[Array]:
        index = self._settled(index)
        if not isinstance(index, Traced):
            return NUMPY.case(index, branches)
        scopes, outcomes, ends = [Scope(self.scope) for _ in branches], [], []
        before, assigned = self.variables, {}
        for scope, branch in zip(scopes, branches):
            self.variables = dict(before)
            with self.inside(scope):
                outcomes.append(branch())
            ends.append(self.variables)
            assigned.update(dict.fromkeys(self._assigned_since(before)))
        self.variables = before
        outcomes = [[*outcome, *(end[variable] for variable in assigned)] for outcome, end in zip(outcomes, ends)]
        model = [max(column, key=lambda value: len(parts_of(value))) for column in zip(*outcomes)]
        for scope, outcome in zip(scopes, outcomes):
            with self.inside(scope):
                outcome = self._densified(outcome, model)
            self._require_alike(outcome, model, "branches")
            self._end(scope, outcome, model)
        chosen = [index == number for number in range(len(branches) - 1)]
        return self._assign_last(list(assigned), self._with_data(model, self._results("case", chosen, scopes)))

    def _assigned_since(self, before: dict[Variable, Array]) -> list[Variable]:
        return [variable for variable, value in before.items() if self.variables[variable] is not value]

    def _assign_last(self, variables: Sequence[Variable], values: list[Array]) -> list[Array]:
        """The variables that a loop or branch assigns are its last values. Gives the others."""
        count = len(values) - len(variables)
        self.variables = self.variables | dict(zip(variables, values[count:]))
        return values[:count]

    def _densified(self, values: Sequence[Any], like: Sequence[Any]) -> list[Any]:
        return [
            value.densified(self, model) if isinstance(value, Composite) and _form(value) != _form(model) else value
            for value, model in zip(values, like)
        ]

    def loop(
        self, proceed: Callable[[list[Array]], Array], body: Callable[[list[Array]], list[Array]], state: list[Array]
    ) -> list[Array]:
        before = self.variables
        assigned: list[Variable] = []
        for _ in range(4):  # the body shows which variables it assigns, and gives a list its final form
            scope = Scope(self.scope, is_loop=True)
            scope.carried = [Value("carried", (), x.shape, x.dtype, {}, scope) for x in self._data(state)]
            current = self._with_data(state, [Traced(self, value) for value in scope.carried])
            self.variables = before
            own = self._assign_last(assigned, current)
            entry = dict(self.variables)
            with self.inside(scope):
                self._effect("while", proceed(own))
                if self._assigned_since(entry):
                    raise Declined("its condition assigns a variable")
                following = [*body(own), *(self.variables[variable] for variable in assigned)]
            found = [variable for variable in self._assigned_since(entry) if variable not in assigned]
            if not found and list(map(_form, state)) == list(map(_form, following)):
                break
            assigned += found
            following += map(self.variables.__getitem__, found)
            state = self._densified([*state, *map(before.__getitem__, found)], following)
        else:
            raise self.differs("iterations")
        self._require_alike(following, current, "iterations")
        self._end(scope, following, current)
        self.variables = before
        return self._assign_last(assigned, self._with_data(state, self._results("loop", self._data(state), [scope])))


def _plain(numbers: Sequence[Any]) -> tuple[Extent, ...]:
    return tuple(n if isinstance(n, Sym) else int(n) for n in numbers)
