"""Writes a compiled model out: its data, its code, and the tables in C by which `native/` finds the parts of both."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

from tensorlet.capi import layout
from tensorlet.capi.exporting import constants, encoding, processors, streams
from tensorlet.capi.exporting.entries import EntryPoint
from tensorlet.capi.exporting.interface import array, fields, literal
from tensorlet.capi.exporting.model import CompiledModel
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.machine import MAX_THREADS, Machine
from tensorlet.compiler.routines import registers
from tensorlet.compiler.routines.rows import kernel_text
from tensorlet.core import dtypes
from tensorlet.core.resources import Variable

_DECLARATIONS = {
    "DATA": "const uint8_t DATA[]",
    "driver_enter": "int64_t driver_enter(int64_t*, char*)",
    "driver_worker": "void* driver_worker(void*)",
    "routine_calculate": "Kernel routine_calculate",
}


class LlvmSource(NamedTuple):
    text: str
    machine: Machine
    names: Mapping[str, str]
    """For each of its functions that C calls, the name that it has there."""


def write(model: CompiledModel, data: BinaryIO, prefix: str) -> tuple[str, list[LlvmSource]]:
    """Fills the file of data. Gives the tables, and the code, whose symbols are to start with `prefix`."""
    store, variables = constants.Constants(data), _numbered_variables(model.entries)
    encoder, regions = encoding.Encoder(store, variables), {}
    for name in sorted(model.covers, key=lambda name: name != model.nearest):  # the first has its weights stored ready
        starts = [[fields(*encoder.region(each.entry, one)) for one in each.regions] for each in model.covers[name]]
        regions[name] = array("Regions", (fields(len(each), array("Region", each)) for each in starts))
    distinct = {number: variable for variable, number in variables.items()}.values()
    values = [store.stream(encoder.form(each.value, each.dtype)) if EntryPoint.keeps(each) else -1 for each in distinct]

    kernels = {f"kernel{number}": model.texts[code] for code, number in encoder.kernels.items()}
    declarations = _DECLARATIONS | {name: f"Kernel {name}" for name in kernels}
    variants = (fields(literal(name), f"has_{name}", regions[name]) for name in model.covers)
    lines = [
        *(f'extern HIDDEN {text} __asm__("{prefix}{name}");' for name, text in declarations.items()),
        *(f"static bool has_{name}(void) {{ return {processors.offered()[name].test}; }}" for name in model.covers),
        f"static Kernel* const KERNELS[] = {fields(*kernels, 'NULL')};",
        f"enum {{ RECIPE_COUNT = {len(store.recipes)}, VARIABLE_COUNT = {len(values)} }};",
        f"static const int64_t RECIPES[] = {fields(0, *store.recipes)}, VARIABLES[] = {fields(*values, 0)};",
        f"static const Entry ENTRIES[] = {fields(*(_entry_fields(entry, variables) for entry in model.entries))};",
        f"static const Variant VARIANTS[] = {fields(*variants, '{0}')};",
        f"static const char VARIANT_NAMES[] = {literal(', '.join(model.covers))};",
    ]
    own = (LlvmSource(*source, {"kernel": name}) for name, source in kernels.items())
    return "\n".join(lines), [*_common_code(processors.machine_for(list(model.covers)[-1])), *own]


def _common_code(plainest: Machine) -> Iterator[LlvmSource]:
    entries = {"enter": "driver_enter", "worker": "driver_worker"}
    yield LlvmSource(driver.generate(plainest, for_python=False), plainest, entries)
    calculate = kernel_text(registers.calculate, ("read", "read", "fill", "fill", "read"), False)
    yield LlvmSource(calculate, plainest, {"kernel": "routine_calculate"})


def _numbered_variables(entries: Sequence[EntryPoint]) -> dict[Variable, int]:
    """Each entry has objects of its own for the random ops' streams, so those go by their nodes."""
    numbers: dict[Any, int] = {}
    variables = (each for entry in entries for each in entry.stage.variables)
    return {each: numbers.setdefault(vars(each).get("identity", each), len(numbers)) for each in variables}


def _entry_fields(entry: EntryPoint, variables: Mapping[Variable, int]) -> str:
    slots, held = [slot for slot, _ in entry.inputs.values()], entry.stage.variables
    read = len(entry.read), array("int", map(list(entry.inputs).index, entry.read))
    state = len(held), array("int", map(variables.__getitem__, held)), int(any(map(entry.keeps, held)))
    return fields(array("int", map(slots.index, slots)), *read, *state)


def layout_header() -> str:
    """The numbers that the C in `native/` shares with Python."""
    own = layout.numbers_in(streams) | layout.numbers_in(constants)
    shared = layout.header(**own, MOVED=encoding.MOVED, CONSTANT=encoding.CONSTANT, MAX_THREADS=MAX_THREADS)
    types = {each.as_datatype_enum: each.name for each in vars(dtypes).values() if isinstance(each, dtypes.DType)}
    names = fields(*(f"[{n}] = {literal(name)}" for n, name in types.items()))
    return f"{shared}static const char* const TYPE_NAMES[] = {names};\n"
