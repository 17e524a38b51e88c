"""Keeps a region whole in the disk cache: program, packed weights and all."""

from __future__ import annotations

import json
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from tensorlet.base import cancellation, settings
from tensorlet.base.digests import digest
from tensorlet.compiler import disk_cache, machine
from tensorlet.compiler.ir.extents import Sym, Symbols
from tensorlet.compiler.ir.tracer import MAX_STEPS, STEPS_PER_FUNCTION, compilable
from tensorlet.compiler.ir.values import compact
from tensorlet.compiler.llvm import code
from tensorlet.compiler.running.program import Place, Program, Row
from tensorlet.compiler.schedule.weights import ALIGNMENT
from tensorlet.core.arrays import Composite
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.resources import Resource, Variable
from tensorlet.filesystem import mapped
from tensorlet.runtime.plan import sources
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.regions import Position, Region, flat, form_of

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage

_LARGE = 1 << 16
_MAX_DEPTH = 8
_MAX_LISTED = 64


class _Uncacheable(Exception):
    pass


class _Missing(Exception):
    """A part of a region has left the cache, or is damaged."""


def key_for(stage: Stage) -> _Key | None:
    """Only the regions of a model from local files are cached whole. The kernels of any region are."""
    if settings.dump or settings.skip or not (_is_from_disk(stage) and disk_cache.folder() and sources.version()):
        return None
    if stage.kept is None:
        try:
            stage.kept = _Key(stage)
        except _Uncacheable:
            stage.kept = False
    return stage.kept or None


def _is_from_disk(stage: Stage) -> bool:
    """A variable thaws before it changes. So if this holds after compiling, the key and the program saw one value."""
    return stage.procedure.is_from_disk and all(each.frozen and not each.thaws for each in stage.procedure.frozen)


def may_hold(stage: Stage, region: Region) -> bool:
    """Whether it has only a model's own constants, and none from inputs other than sizes and axes."""
    return _is_from_disk(stage) and not any(isinstance(number, str) for number in region.expected.values())


class _Key:
    """A digest of all that tracing and compiling a stage depend on, but for its inputs. It names a list of regions."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.large: list[np.ndarray] = []
        self._described = 0
        self.stored: WeakValueDictionary[tuple[str, int], np.ndarray] = WeakValueDictionary()
        """The large arrays that are in an entry already, by its name and their offset. Later entries refer to them."""
        live = sorted(stage.live_after(stage.candidates))
        numbers = {instruction: number for number, instruction in enumerate(stage.candidates)}
        order = [sorted(map(numbers.__getitem__, needs)) for needs in stage.candidates.values()]
        work = self._instructions(stage.candidates, stage.procedure.constants, 0)
        target = machine.current()
        versions = sources.version(), np.__version__
        facts = (
            versions,
            astuple(target),
            stage.tracer.__name__,
            stage.inputs,
            live,
            order,
            work,
            _digests(self.large, target.threads),
        )
        self.name = "regions-" + digest(repr(facts).encode())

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
        if isinstance(value, Resource):  # such as a table, whose content a program may hold
            raise _Uncacheable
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


# A stage's list says which inputs each of its regions fits. A region's entry is the length of a JSON description, the
# description, and then the arrays, each on a cache line. Its name is a digest of that, so its layout is fixed.


def _text(value: Any) -> bytes:
    return json.dumps(value, default=lambda n: {"terms": [*n.terms.items()], "value": n.value}).encode()


def _parsed(text: Any, symbols: Symbols) -> Any:
    def revive(item: dict[str, Any]) -> Any:
        if "terms" not in item:
            return item
        return Sym({tuple(factors): n for factors, n in item["terms"]}, item["value"], symbols)

    return json.loads(bytes(text), object_hook=revive)


def _listed(key: _Key) -> dict[str, str]:
    """For each entry's name, the text of what it fits."""
    return json.loads(bytes(disk_cache.read(key.name) or b"{}"))


def write(key: _Key, region: Region) -> None:
    stage, program = key.stage, region.program
    blobs: list[Any] = []
    constants = [part for _, _, parts in region.results for part in parts if not isinstance(part, int | slice)]
    if not all(isinstance(x, np.ndarray) and compilable(x.dtype) for x in constants):
        return
    if any(model is not None for _, model, _ in region.results):
        return
    own = {(x.ctypes.data, x.nbytes): number for number, x in enumerate(key.large) if x.flags.c_contiguous}
    known = dict(key.stored)
    elsewhere = {id(array): place for place, array in known.items() if disk_cache.has(place[0])}
    new: dict[int, np.ndarray] = {}

    def stored(array: np.ndarray) -> dict[str, Any]:
        """An array that is one of the model's own, such as an embedding, is not copied."""
        facts: dict[str, Any] = {"dtype": array.dtype.name, "shape": array.shape}
        if array.flags.c_contiguous and (array.ctypes.data, array.nbytes) in own:
            return {**facts, "source": own[array.ctypes.data, array.nbytes]}
        if id(array) in elsewhere:
            return {**facts, "entry": elsewhere[id(array)][0], "offset": elsewhere[id(array)][1]}
        facts["offset"] = offset = sum(map(len, blobs))
        new[offset] = array
        blobs.extend([_bytes(array), bytes(-array.nbytes % ALIGNMENT)])
        return facts

    numbers = {instruction: number for number, instruction in enumerate(stage.candidates)}
    fits = _text(
        [repr(region.forms), [*region.expected.items()], region.symbols.values, [*region.symbols.guards]]
    ).decode()
    description = {
        "fits": fits,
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
    text = _text(description)
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    name = "region-" + digest(key.name.encode() + text)
    disk_cache.write(name, [len(text).to_bytes(8, "little"), text, *blobs])
    if disk_cache.has(name):
        key.stored.update({(name, offset): array for offset, array in new.items() if array.nbytes > _LARGE})
        listed = {other: text for other, text in _listed(key).items() if text != fits} | {name: fits}
        disk_cache.write(key.name, [_text(dict(list(listed.items())[-_MAX_LISTED:]))])


def read(key: _Key, given: Sequence[Any], at_most: Collection[Position] | None) -> Region | None:
    """The region with the fewest symbols that fits. It may have them only at the positions `at_most`, if given."""
    forms, arrays, fitting = tuple(map(form_of, given)), flat(given), {}
    for name, fits in _listed(key).items():
        described, expected, values, guards = _parsed(fits.encode(), symbols := Symbols())
        symbols.values, symbols.guards = values, dict.fromkeys(guards)
        region = Region(forms, {tuple(position): number for position, number in expected}, symbols)
        is_allowed = described == repr(forms) and (at_most is None or region.varies_only_at(at_most))
        if is_allowed and region.match(forms, arrays) is not None:
            fitting[name] = region
    for name in sorted(fitting, key=lambda name: len(fitting[name].symbols.values)):
        with suppress(_Missing):
            return _filled(key, name, fitting[name])
    return None


def _filled(key: _Key, name: str, region: Region) -> Region:
    @cache
    def opened(name: str) -> tuple[memoryview, int]:
        """An entry, and where its arrays start."""
        if (entry := disk_cache.read(name)) is None:
            raise _Missing
        return entry, 8 + int.from_bytes(entry[:8], "little")

    def array(facts: dict[str, Any]) -> np.ndarray:
        dtype, shape = as_dtype(facts["dtype"]).storage, facts["shape"]
        if "source" in facts:
            return key.large[facts["source"]].reshape(-1).view(dtype).reshape(shape)
        place = facts.get("entry", name), facts["offset"]
        if (known := key.stored.get(place)) is None:
            entry, start = opened(place[0])
            known = key.stored[place] = np.ndarray(shape, dtype, entry, start + place[1])
        return known

    stage, (entry, start) = key.stage, opened(name)
    found = _parsed(entry[8:start], region.symbols)
    rows = [Row(**{**row, "places": [Place(*place) for place in row["places"]]}) for row in found["rows"]]
    inputs, outputs = (
        [(shape, as_dtype(name).storage) for shape, name in found[side]] for side in ("inputs", "outputs")
    )
    candidates = list(stage.candidates)
    region.instructions = [candidates[number] for number in found["instructions"]]
    region.declined = {candidates[number]: reason for number, reason in found["declined"]}
    region.program = Program(rows, inputs, outputs, [*map(array, found["constants"])], *found["memory"])
    for owner, part in found["results"]:
        source = part if isinstance(part, int) else slice(part[0], None) if isinstance(part, list) else array(part)
        region.results.append((owner if owner >= 0 else stage.variables[~owner], None, [source]))
    for row in (row for row in rows if row.code):
        if (loaded := code.recall(row.code)) is None:
            raise _Missing
        row.code = loaded
    return region
