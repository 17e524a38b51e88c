"""Keeps a region whole in the disk cache: program, packed weights and all."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tensorlet.base.digests import digest
from tensorlet.compiler import disk_cache
from tensorlet.compiler.ir.extents import Sym, Symbols
from tensorlet.compiler.ir.tracer import compilable, is_text
from tensorlet.compiler.llvm import code
from tensorlet.compiler.running.program import Place, Program, Row, Sizing
from tensorlet.compiler.schedule.weights import ALIGNMENT
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.resources import Variable
from tensorlet.runtime.plan.regions import Position, Region, flat, form_of
from tensorlet.runtime.plan.stage_keys import LARGE, StageKey, bytes_of, joined

_MAX_LISTED = 64


class _Missing(Exception):
    """A part of a region has left the cache, or is damaged."""


# A stage's list says which inputs each of its regions fits. A region's entry is the length of a JSON description, the
# description, and then the arrays, each on a cache line. Its name is a digest of that, so its layout is fixed.


def _text(value: Any) -> bytes:
    def plain(n: Any) -> Any:
        return {"terms": [*n.terms.items()], "value": n.value} if isinstance(n, Sym) else n.item()

    return json.dumps(value, default=plain).encode()


def _parsed(text: Any, symbols: Symbols) -> Any:
    def revive(item: dict[str, Any]) -> Any:
        if "terms" not in item:
            return item
        return Sym({tuple(factors): n for factors, n in item["terms"]}, item["value"], symbols)

    return json.loads(bytes(text), object_hook=revive)


def _listed(key: StageKey) -> dict[str, str]:
    """For each entry's name, the text of what it fits."""
    return json.loads(bytes(disk_cache.read(key.name) or b"{}"))


def write(key: StageKey, region: Region) -> None:
    stage, program = key.stage, region.program
    blobs: list[Any] = []
    ends = [0]
    constants = [part for _, _, parts in region.results for part in parts if not isinstance(part, int | slice)]
    if not all(isinstance(x, np.ndarray) and (compilable(x.dtype) or is_text(x)) for x in constants):
        return
    if any(model is not None for _, model, _ in region.results):
        return
    own = {(x.ctypes.data, x.nbytes): number for number, x in enumerate(key.large) if x.flags.c_contiguous}
    own_texts = {x.tobytes(): number for number, x in enumerate(key.texts) if x.flags.c_contiguous}
    known = dict(key.stored)
    elsewhere = {id(array): place for place, array in known.items() if disk_cache.has(place[0])}
    new: dict[int, np.ndarray] = {}

    def stored(array: np.ndarray) -> dict[str, Any]:
        """An array that is one of the model's own, such as an embedding, is not copied."""
        facts: dict[str, Any] = {"dtype": as_dtype(array.dtype).name, "shape": array.shape}
        if array.dtype.hasobject:
            if (addresses := array.tobytes()) in own_texts:
                return {**facts, "texts": own_texts[addresses]}
            lengths, content = joined(array)
            return {**facts, "joined": [stored(lengths), stored(np.frombuffer(content, np.uint8))]}
        if array.flags.c_contiguous and (array.ctypes.data, array.nbytes) in own:
            return {**facts, "source": own[array.ctypes.data, array.nbytes]}
        if id(array) in elsewhere:
            return {**facts, "entry": elsewhere[id(array)][0], "offset": elsewhere[id(array)][1]}
        facts["offset"] = offset = ends[-1]
        ends.append(offset + array.nbytes + -array.nbytes % ALIGNMENT)
        new[offset] = array
        blobs.extend([bytes_of(array), bytes(-array.nbytes % ALIGNMENT)])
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
        "outputs": [(shape, as_dtype(dtype).name) for shape, dtype in program.outputs],
        "inputs": [(shape, as_dtype(dtype).name) for shape, dtype in program.inputs],
        "constants": [stored(array) for array in program.constants],
        "memory": (program.sizes, program.lifetimes, program.scratch, program.band_scratch, program.updates),
        "sizing": program.sizing
        and (program.sizing.registers, program.sizing.presets, [*program.sizing.outputs.items()]),
    }
    text = _text(description)
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    name = "region-" + digest(key.name.encode() + text)
    disk_cache.write(name, [len(text).to_bytes(8, "little"), text, *blobs])
    if disk_cache.has(name):
        key.stored.update({(name, offset): array for offset, array in new.items() if array.nbytes > LARGE})
        listed = {other: text for other, text in _listed(key).items() if text != fits} | {name: fits}
        disk_cache.write(key.name, [_text(dict(list(listed.items())[-_MAX_LISTED:]))])


def read(key: StageKey, given: Sequence[Any], at_most: Collection[Position] | None) -> Region | None:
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


def _filled(key: StageKey, name: str, region: Region) -> Region:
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
        if "texts" in facts:
            return key.texts[facts["texts"]].reshape(shape)
        if "joined" in facts:
            lengths, content = map(array, facts["joined"])
            whole, bounds = content.tobytes(), pairwise(accumulate(lengths.tolist(), initial=0))
            return np.array([whole[start:stop] for start, stop in bounds], object).reshape(shape)
        if not math.prod(shape):  # it has the offset of the next
            return np.empty(shape, dtype)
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
    if found["sizing"]:
        registers, presets, measured = found["sizing"]
        region.program.sizing = Sizing(registers, presets, dict(measured))
    for owner, part in found["results"]:
        source = part if isinstance(part, int) else slice(part[0], None) if isinstance(part, list) else array(part)
        region.results.append((owner if owner >= 0 else stage.variables[~owner], None, [source]))
    for row in (row for row in rows if row.code):
        if (loaded := code.recall(row.code)) is None:
            raise _Missing
        row.code = loaded
    return region
