"""Builds a stage's region, or fetches it whole from the disk cache: program, packed weights and all."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import cancellation
from tensorlet.base.digests import digest
from tensorlet.compiler import disk_cache, machine
from tensorlet.compiler.ir.tracer import MAX_STEPS, STEPS_PER_FUNCTION, compilable
from tensorlet.compiler.ir.values import compact
from tensorlet.compiler.llvm import code
from tensorlet.compiler.running.program import Place, Program, Row
from tensorlet.compiler.schedule.weights import ALIGNMENT
from tensorlet.core.arrays import Composite
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.resources import Variable
from tensorlet.filesystem import mapped
from tensorlet.monitoring import reports
from tensorlet.runtime.plan import sources
from tensorlet.runtime.plan.operations import Operation
from tensorlet.runtime.plan.regions import Region, arrays_of, flat, form_of, left_to_numpy

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage

_LARGE = 1 << 16
_MAX_DEPTH = 8


class _Uncacheable(Exception):
    pass


def build_region(stage: Stage, given: Mapping[Any, Any]) -> Region:
    """Only a region without symbols, of a model from local files, is cached whole. The kernels of any region are."""
    key = None
    if _is_from_disk(stage) and not stage.varying and disk_cache.folder() and sources.version():
        with suppress(_Uncacheable):
            key = _Key(stage, list(given.values()))
    region = _read(key, stage, list(given.values())) if key else None
    if region is None:
        region = _compile(stage, given)
        if key and region.program and not region.symbols.values and _is_from_disk(stage) and not _holds_data(region):
            _write(key, stage, region)
    else:
        reports.cache_hit("region", "disk")
    return region


def _is_from_disk(stage: Stage) -> bool:
    """A variable thaws before it changes. So if this holds after compiling, the key and the program saw one value."""
    return stage.stages.is_from_disk and all(variable.frozen for variable in stage.stages.frozen)


def _holds_data(region: Region) -> bool:
    """Whether it was compiled for the values of inputs that are not sizes or axes."""
    return any(isinstance(number, str) for number in region.expected.values())


def _compile(stage: Stage, given: Mapping[Any, Any]) -> Region:
    from tensorlet.compiler.llvm.assembly import compile_trace

    tracing = stage.trace(given)
    region, top = tracing.region, tracing.tracer.top
    try:
        if top.results or top.effects:
            private = not _is_from_disk(stage) or _holds_data(region)
            with reports.compiling("region"):
                region.program = compile_trace(tracing.tracer, machine.current(), private)
    except MemoryError:
        raise
    except Exception as error:
        return left_to_numpy(region, error)
    finally:
        tracing.arrays.clear()  # or the caller's memory would wait for the collector of cycles
    return region


class _Key:
    """A digest of all that tracing and compiling a stage depend on, but for pinned inputs, which the entry lists."""

    def __init__(self, stage: Stage, given: Sequence[Any]) -> None:
        self.stage = stage
        self.large: list[np.ndarray] = []
        self._described = 0
        inputs = [(form_of(value), *(x.shape for x in arrays_of(value) or ())) for value in given]
        candidates = set(stage.candidates)
        live = sorted(stage.stages.live_after([o for o in stage.remaining if o not in candidates]))
        numbers = {operation: number for number, operation in enumerate(stage.candidates)}
        order = [sorted(map(numbers.__getitem__, needs)) for needs in stage.needs.values()]
        work = self._operations(stage.candidates, stage.stages.constants, 0)
        target = machine.current()
        versions = sources.version(), np.__version__
        facts = versions, astuple(target), inputs, live, order, work, _digests(self.large, target.threads)
        self.name = "region-" + digest(repr(facts).encode())

    def _operations(self, operations: Sequence[Operation], constants: Mapping[int, Any], depth: int) -> list[Any]:
        slots = sorted({slot for operation in operations for slot in operation.inputs if slot in constants})
        return [
            [(slot, self._value(constants[slot])) for slot in slots],
            *(self._operation(o, depth) for o in operations),
        ]

    def _operation(self, operation: Operation, depth: int) -> Any:
        cancellation.poll()
        self._described += 1
        if self._described > MAX_STEPS:
            raise _Uncacheable
        attrs = sorted(item for item in operation.instruction.node.attrs.items() if not item[0].startswith("_"))
        functions = operation.functions
        values = [self._routine(functions[n], depth) if n in functions else (n, self._value(v)) for n, v in attrs]
        return operation.op, operation.inputs, operation.outputs, values

    def _routine(self, routine: Any, depth: int) -> Any:
        if isinstance(routine, tuple):
            return [self._routine(branch, depth) for branch in routine]
        self._described += STEPS_PER_FUNCTION
        body = routine.body if depth < _MAX_DEPTH else None
        if body is None:
            raise _Uncacheable
        results = [self._value(body.constants[slot]) if slot in body.constants else slot for slot in body.outputs]
        return self._operations(body.operations, body.constants, depth + 1), results, sorted(routine.invariant)

    def _value(self, value: Any) -> Any:
        if isinstance(value, Variable):
            if value in self.stage.stages.frozen:
                return "frozen", self._value(value.value)
            return "variable", value in self.stage.variables and self.stage.variables.index(value)
        if isinstance(value, Composite):
            return value.form(), [self._value(part) for part in value.parts()]
        if isinstance(value, tuple | list):  # whose text would leave out most of a large array
            return [*map(self._value, value)]
        if not isinstance(value, np.ndarray):
            return value
        if not compilable(value.dtype):
            return value.shape, value.tolist()
        if value.nbytes <= _LARGE:
            return value.dtype.name, value.shape, digest(value.tobytes())
        self.large.append(value)
        return value.dtype.name, value.shape, [stride == 0 for stride in value.strides]


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _digests(arrays: Sequence[np.ndarray], threads: int) -> list[str]:
    digests, pending = [""] * len(arrays), iter(range(len(arrays)))
    total = sum(x.nbytes for x in arrays)

    def work() -> None:
        for number in pending:
            digests[number] = digest(_bytes(compact(arrays[number])).data, total)
            mapped.release(arrays[number])

    helpers = [threading.Thread(target=work) for _ in range(min(threads, 4, total >> 22) - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if not all(digests):
        raise _Uncacheable
    return digests


# An entry is the length of a JSON description, the description, and then the arrays, each on a cache line.


def _write(key: _Key, stage: Stage, region: Region) -> None:
    program = region.program
    blobs: list[Any] = []
    constants = [part for _, _, parts in region.results for part in parts if not isinstance(part, int | slice)]
    if program is None or not all(isinstance(x, np.ndarray) and compilable(x.dtype) for x in constants):
        return
    if any(model is not None for _, model, _ in region.results):
        return
    own = {(x.ctypes.data, x.nbytes): number for number, x in enumerate(key.large) if x.flags.c_contiguous}

    def stored(array: np.ndarray) -> dict[str, Any]:
        """An array that is one of the model's own, such as an embedding, is not copied."""
        facts: dict[str, Any] = {"dtype": array.dtype.name, "shape": array.shape}
        if array.flags.c_contiguous and (array.ctypes.data, array.nbytes) in own:
            return {**facts, "source": own[array.ctypes.data, array.nbytes]}
        facts["offset"] = sum(map(len, blobs))
        blobs.extend([_bytes(array), bytes(-array.nbytes % ALIGNMENT)])
        return facts

    numbers = {operation: number for number, operation in enumerate(stage.candidates)}
    description = {
        "expected": list(region.expected.items()),
        "operations": [numbers[operation] for operation in region.operations],
        "declined": [(numbers[operation], reason) for operation, reason in region.declined.items()],
        "results": [
            (
                ~stage.variables.index(owner) if isinstance(owner, Variable) else owner,
                part if isinstance(part, int) else [part.start] if isinstance(part, slice) else stored(part),
            )
            for owner, _, (part,) in region.results
        ],
        "rows": [vars(row) for row in program.rows],
        "outputs": [(shape, dtype.name) for shape, dtype in program.outputs],
        "inputs": [(shape, dtype.name) for shape, dtype in program.inputs],
        "constants": [stored(array) for array in program.constants],
        "memory": (program.sizes, program.lifetimes, program.scratch, program.band_scratch, program.updates),
    }
    text = json.dumps(description).encode()
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    disk_cache.write(key.name, [len(text).to_bytes(8, "little"), text, *blobs])


def _read(key: _Key, stage: Stage, given: Sequence[Any]) -> Region | None:
    entry = disk_cache.read(key.name)
    if entry is None:
        return None
    start = 8 + int.from_bytes(entry[:8], "little")
    found = json.loads(bytes(entry[8:start]))

    def array(facts: dict[str, Any]) -> np.ndarray:
        dtype, shape = as_dtype(facts["dtype"]).storage, facts["shape"]
        if "source" in facts:
            return key.large[facts["source"]].reshape(-1).view(dtype).reshape(shape)
        return np.ndarray(shape, dtype, entry, start + facts["offset"])

    rows = [Row(**{**row, "places": [Place(*place) for place in row["places"]]}) for row in found["rows"]]
    inputs, outputs = (
        [(shape, as_dtype(name).storage) for shape, name in found[side]] for side in ("inputs", "outputs")
    )
    region = Region(
        tuple(map(form_of, given)),
        {tuple(position): number for position, number in found["expected"]},
        operations=[stage.candidates[number] for number in found["operations"]],
        declined={stage.candidates[number]: reason for number, reason in found["declined"]},
        program=Program(rows, inputs, outputs, [*map(array, found["constants"])], *found["memory"]),
    )
    for owner, part in found["results"]:
        source = part if isinstance(part, int) else slice(part[0], None) if isinstance(part, list) else array(part)
        region.results.append((owner if owner >= 0 else stage.variables[~owner], None, [source]))
    if region.match(region.forms, flat(given)) is None:
        return None
    for row in (row for row in rows if row.code):
        if (loaded := code.recall(row.code)) is None:
            return None
        row.code = loaded
    return region
