"""Keeps a region whole in the disk cache: program, packed weights and all."""

from __future__ import annotations

import json
import threading
from collections.abc import Collection, Mapping, Sequence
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
from tensorlet.runtime.plan import sources
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.regions import Region, arrays_of, flat, form_of

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage

_LARGE = 1 << 16
_MAX_DEPTH = 8


class _Uncacheable(Exception):
    pass


def key_for(stage: Stage, given: Sequence[Any]) -> _Key | None:
    """Only a region without symbols, of a model from local files, is cached whole. The kernels of any region are."""
    if _is_from_disk(stage) and not stage.varying and disk_cache.folder() and sources.version():
        with suppress(_Uncacheable):
            return _Key(stage, given)
    return None


def _is_from_disk(stage: Stage) -> bool:
    """A variable thaws before it changes. So if this holds after compiling, the key and the program saw one value."""
    return stage.procedure.is_from_disk and all(each.frozen and not each.thaws for each in stage.procedure.frozen)


def may_hold(stage: Stage, region: Region) -> bool:
    """Whether it has only a model's own constants, and none from inputs other than sizes and axes."""
    return _is_from_disk(stage) and not any(isinstance(number, str) for number in region.expected.values())


class _Key:
    """A digest of all that tracing and compiling a stage depend on, but for pinned inputs, which the entry lists."""

    def __init__(self, stage: Stage, given: Sequence[Any]) -> None:
        self.stage = stage
        self.large: list[np.ndarray] = []
        self._described = 0
        inputs = [(form_of(value), *(x.shape for x in arrays_of(value) or ())) for value in given]
        live = sorted(stage.live_after(stage.candidates))
        numbers = {instruction: number for number, instruction in enumerate(stage.candidates)}
        order = [sorted(map(numbers.__getitem__, needs)) for needs in stage.candidates.values()]
        work = self._instructions(stage.candidates, stage.procedure.constants, 0)
        target = machine.current()
        versions = sources.version(), np.__version__
        facts = versions, astuple(target), inputs, live, order, work, _digests(self.large, target.threads)
        self.name = "region-" + digest(repr(facts).encode())

    def _instructions(
        self, instructions: Collection[Instruction], constants: Mapping[int, Any], depth: int
    ) -> list[Any]:
        slots = sorted({slot for instruction in instructions for slot in instruction.inputs if slot in constants})
        return [
            [(slot, self._value(constants[slot])) for slot in slots],
            *(self._instruction(each, depth) for each in instructions),
        ]

    def _instruction(self, instruction: Instruction, depth: int) -> Any:
        cancellation.poll()
        self._described += 1
        if self._described > MAX_STEPS:
            raise _Uncacheable
        attrs = sorted(item for item in instruction.node.attrs.items() if not item[0].startswith("_"))
        functions = instruction.functions
        values = [self._procedure(functions[n], depth) if n in functions else (n, self._value(v)) for n, v in attrs]
        return instruction.op, instruction.inputs, instruction.outputs, values

    def _procedure(self, procedure: Any, depth: int) -> Any:
        if isinstance(procedure, tuple):
            return [self._procedure(branch, depth) for branch in procedure]
        self._described += STEPS_PER_FUNCTION
        if depth >= _MAX_DEPTH or procedure.prepared().dead_tokens is not None:
            raise _Uncacheable
        constants = procedure.constants
        results = [self._value(constants[slot]) if slot in constants else slot for slot in procedure.listing.outputs]
        return self._instructions(procedure.instructions, constants, depth + 1), results, sorted(procedure.invariant)

    def _value(self, value: Any) -> Any:
        if isinstance(value, Variable):
            if value in self.stage.procedure.frozen:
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


def write(key: _Key, region: Region) -> None:
    stage, program = key.stage, region.program
    blobs: list[Any] = []
    constants = [part for _, _, parts in region.results for part in parts if not isinstance(part, int | slice)]
    if not all(isinstance(x, np.ndarray) and compilable(x.dtype) for x in constants):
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

    numbers = {instruction: number for number, instruction in enumerate(stage.candidates)}
    description = {
        "expected": list(region.expected.items()),
        "instructions": [numbers[instruction] for instruction in region.instructions],
        "declined": [(numbers[instruction], reason) for instruction, reason in region.declined.items()],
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


def read(key: _Key, given: Sequence[Any]) -> Region | None:
    stage, entry = key.stage, disk_cache.read(key.name)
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
    candidates = list(stage.candidates)
    region = Region(
        tuple(map(form_of, given)),
        {tuple(position): number for position, number in found["expected"]},
        instructions=[candidates[number] for number in found["instructions"]],
        declined={candidates[number]: reason for number, reason in found["declined"]},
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
