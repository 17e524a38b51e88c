"""What a stage's regions are cached under, and which stages may be cached at all."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from tensorlet.base import cancellation, settings
from tensorlet.base.digests import digest
from tensorlet.compiler import disk_cache, machine
from tensorlet.compiler.ir.tracer import MAX_STEPS, STEPS_PER_FUNCTION, compilable, is_text
from tensorlet.compiler.ir.values import compact
from tensorlet.core.arrays import INT64, Composite
from tensorlet.core.resources import Resource, Variable
from tensorlet.filesystem import mapped
from tensorlet.runtime.plan import sources
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.regions import Region

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage

LARGE = 1 << 16
"""In bytes. An array of the model's that is larger is not copied into the cache."""
_MAX_DEPTH = 8


class _Uncacheable(Exception):
    pass


def key_for(stage: Stage) -> StageKey | None:
    """Only the regions of a model from local files are cached whole. The kernels of any region are."""
    if settings.dump or settings.skip or not (_is_from_disk(stage) and disk_cache.folder() and sources.version()):
        return None
    if stage.kept is None:
        try:
            stage.kept = StageKey(stage)
        except _Uncacheable:
            stage.kept = False
    return stage.kept or None


def _is_from_disk(stage: Stage) -> bool:
    """A variable thaws before it changes. So if this holds after compiling, the key and the program saw one value."""
    return stage.procedure.is_from_disk and all(each.frozen and not each.thaws for each in stage.procedure.frozen)


def may_hold(stage: Stage, region: Region) -> bool:
    """Whether it has only a model's own constants, and none from inputs other than sizes and axes."""
    return _is_from_disk(stage) and not any(isinstance(number, str) for number in region.expected.values())


class StageKey:
    """A digest of all that tracing and compiling a stage depend on, but for its inputs. It names a list of regions."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.large: list[np.ndarray] = []
        self.texts: list[np.ndarray] = []
        """The model's own arrays that entries refer to: large ones of numbers, and those of strings."""
        self._resources: dict[Resource, Any] = {}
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
        return (
            instruction.op,
            (instruction.host, instruction.has_traced_form),
            instruction.inputs,
            instruction.outputs,
            values,
        )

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
        if isinstance(value, Resource):
            if value not in self._resources:
                self._resources[value] = self._content(value)
            return self._resources[value]
        if isinstance(value, Composite):
            return value.form(), [self._value(part) for part in value.parts()]
        if isinstance(value, tuple | list):  # whose text would leave out most of a large array
            return [*map(self._value, value)]
        if not isinstance(value, np.ndarray):
            return value
        if is_text(value):
            self.texts.append(value)
            lengths, content = joined(compact(value))
            return value.shape, compact(value).shape, digest(lengths.tobytes() + content, len(content))
        if not compilable(value.dtype):
            return value.shape, value.tolist()
        if value.nbytes <= LARGE:
            return value.dtype.name, value.shape, digest(value.tobytes())
        self.large.append(value)
        return value.dtype.name, value.shape, [stride == 0 for stride in value.strides]

    def _content(self, resource: Resource) -> Any:
        content, loaded = resource.lasting_content(), self.stage.procedure.environment.from_disk
        if content is None or (content and not (loaded and resource in loaded.resources)):
            raise _Uncacheable
        return type(resource).__name__, self._value(content)


def joined(texts: np.ndarray) -> tuple[np.ndarray, bytes]:
    """The strings' lengths, and their bytes."""
    items = texts.ravel().tolist()
    return np.fromiter(map(len, items), INT64, len(items)), b"".join(items)


def bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _digests(arrays: Sequence[np.ndarray], threads: int) -> list[str]:
    digests, pending = [""] * len(arrays), iter(range(len(arrays)))
    total = sum(x.nbytes for x in arrays)

    def work() -> None:
        for number in pending:
            digests[number] = digest(bytes_of(compact(arrays[number])).data, total)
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
