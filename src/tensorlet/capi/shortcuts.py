"""Hands C the calls that it can make without Python, and takes them back. native/shortcuts.c finds and runs them.

A shell that is reached for want of a shortcut may offer one, under the key that C looked for. A shortcut holds only
while `Changes.count` stays as it was before the offer was worked out, and C checks that on every call.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlet.base import errors, locks
from tensorlet.base.caches import Bounded
from tensorlet.base.cancellation import CancelToken
from tensorlet.base.settings import Changes
from tensorlet.capi import tensors
from tensorlet.capi.bridge import Pointer, ffi, lib, native
from tensorlet.core.dtypes import DType, resource, variant
from tensorlet.monitoring import reports

if TYPE_CHECKING:
    from tensorlet.compiler.running.program import Executable
    from tensorlet.runtime.plan.plans import Plan

MAX_KEYS = 4096
"""How many a session or a context counts calls for."""
_MOST_RESULTS = 4096
_LARGE_ARENA = 1 << 20
_CHANGES = ffi.from_buffer("int64_t[]", Changes.for_c)


class Published(NamedTuple):
    key: bytes
    shortcut: Pointer
    kept: Any
    """All that the shortcut points into, and the resources whose addresses are in its key."""
    token: CancelToken | None
    code: Any


_entries: dict[int, Published] = {}
"""By the shortcut's address."""
_slots: dict[int, int] = {}
_retired: set[int] = set()
"""Those that are in no slot, but that a thread may still be running."""
_valid = Changes.count
_serials = itertools.count(1)
_lock = locks.new()


def key_of(lookup: Pointer) -> bytes:
    return ffi.buffer(lookup.key, 8 * lookup.length)[:]


def publish(
    lookup: Pointer, made_at: int, kept: Any = None, token: CancelToken | None = None, code: Any = None, **fields: Any
) -> None:
    """`fields` are the shortcut's, whose arrays are kept. With none, it only says that the key is known."""
    if not (key := key_of(lookup)):
        return
    words = ffi.new("uint64_t[]", ffi.unpack(lookup.key, lookup.length))
    fields |= {"key": words, "key_length": len(words), "changes": _CHANGES, "made_at": made_at}
    fields["serial"] = next(_serials)
    entry = Published(key, ffi.new("TL_Shortcut*", fields), (fields, kept), token, code)
    first = lib.tl_first_slot(words, len(words))
    ways = range(first, first + lib.TL_WAYS)
    _tidy()
    with _lock:
        if made_at == _valid:
            same = [slot for slot in ways if slot in _slots and _entries[_slots[slot]].key == key]
            free = [slot for slot in ways if slot not in _slots]
            _fill([*same, *free, ways[fields["serial"] % len(ways)]][0], entry)


def _fill(slot: int, entry: Published | None) -> None:
    lib.tl_fill_slot(slot, entry.shortcut if entry else ffi.NULL)
    if slot in _slots:
        _retired.add(_slots.pop(slot))
    if entry:
        _slots[slot] = address = native.address(entry.shortcut)
        _entries[address] = entry


def _sweep() -> list[Published]:
    """Empties the slots if there has been a change, and gives the entries that can go."""
    global _valid
    if _valid != Changes.count:
        _valid = Changes.count
        for slot in list(_slots):
            _fill(slot, None)
    unused = [address for address in list(_retired) if not lib.tl_is_in_use(_entries[address].shortcut)]
    _retired.difference_update(unused)
    return [_entries.pop(address) for address in unused]


def _tidy() -> None:
    with _lock:
        dropped = _sweep()
    del dropped  # outside the lock, as their ends may run any code


def forget() -> None:
    """Ends every shortcut, and frees what they hold. Each is offered again when it is next wanted."""
    Changes.note()
    _tidy()
    lib.tl_free_idle_workspaces()


locks.after_fork(Changes.note)  # an offer is what starts the pool's workers again


def published(shortcut: Pointer) -> Published:
    return _entries[native.address(shortcut)]


@dataclass(slots=True)
class Misses:
    """The calls with one key that C has left to Python."""

    due: int
    """At which to make an offer. It doubles whenever there is none to make."""
    count: int = 0
    plan: Any = None
    """For whoever makes the offers to keep."""


class Offers:
    """When to make them, for the calls of one session or context."""

    def __init__(self, first_due: int) -> None:
        self._first_due = first_due
        self._misses: Bounded[bytes, Misses] = Bounded(MAX_KEYS)

    def clear(self) -> None:
        self._misses.clear()

    def consider(self, lookup: Pointer, offer: Callable[..., bool], *arguments: Any) -> None:
        """Call it after a shell's call has succeeded. `offer` takes the lookup, its `Misses` and the arguments."""
        if _valid != Changes.count:
            _tidy()  # the old weights need not wait for the next offer
        if not lookup.length or lookup.found:
            return
        key = key_of(lookup)
        misses = self._misses.get(key) or self._misses.add(key, Misses(self._first_due))
        misses.count += 1
        if misses.count >= misses.due:
            misses.due = 2 * misses.count
            with suppress(errors.OpError, MemoryError):  # the call has its answer, and this only saves time
                if offer(lookup, misses, *arguments):
                    misses.due = 0
                    self._misses.add(key_of(lookup), misses)  # which pinned inputs may have lengthened


def offer_plan(
    lookup: Pointer,
    plan: Plan,
    values: Sequence[Any],
    positions: Sequence[int],
    dtypes: Sequence[DType],
    made_at: int,
    token: CancelToken | None = None,
) -> bool:
    """The plan takes the `values`, which are the lookup's inputs at these `positions`, and gives these `dtypes`."""
    if len(dtypes) > _MOST_RESULTS or resource in dtypes or variant in dtypes or (call := plan.direct(values)) is None:
        return False
    if any(type(values[n]) is not np.ndarray for n in call.operands) or any(
        values[n].dtype == "O" for n in call.pinned
    ):
        return False
    results: list[tuple[Any, ...]] = []
    computed: dict[int, DType] = {}
    for source, dtype in zip(call.results, dtypes):
        if isinstance(source, slice):
            results.append((lib.TL_COPY_OF_INPUT, positions[source.start]))
        elif isinstance(source, np.ndarray):
            results.append(constant(source, dtype))
        else:
            results.append((lib.TL_COPY_OF_OUTPUT if source in computed else lib.TL_COMPUTED, source))
            computed[source] = dtype
    fields = _program(call.code, [positions[n] for n in call.operands], computed) if call.code else {}
    pinned, meter = [positions[n] for n in call.pinned], _meter(plan.meter)
    offer(lookup, results, pinned, made_at, plan, token=token, code=call.code, meter=meter, **fields)
    return True


def _program(code: Executable, operands: list[int], dtypes: Mapping[int, DType]) -> dict[str, Any]:
    """The fields of a shortcut that runs it. `dtypes` has those of its outputs."""
    from tensorlet.compiler.running import arena

    if code.arena_bytes > _LARGE_ARENA:
        arena.release()  # C has its own
    enter, table, registers, shapes = code.for_c()
    forms, measured = [], code.program.sizing.outputs if code.program.sizing else {}
    for number, shape in enumerate(shapes):
        place, extents = measured.get(number, (-1, shape))
        forms += [dtypes[number].as_datatype_enum, len(extents), place, *extents]
    fields = {"enter": ffi.cast("void*", enter), "forms": ffi.new("int64_t[]", forms), "output_count": len(shapes)}
    fields |= {"operands": ffi.new("int[]", operands), "operand_count": len(operands)}
    fields |= {"table": ffi.from_buffer("int64_t[]", table), "table_words": len(table)}
    if registers is not None:
        fields |= {"registers": ffi.from_buffer("int64_t[]", registers), "register_words": len(registers)}
    return fields


def constant(array: np.ndarray, dtype: DType) -> tuple[Any, ...]:
    """The fields of a TL_Result."""
    return lib.TL_CONSTANT, 0, ffi.gc(tensors.new(array, dtype), lib.TF_DeleteTensor)


def view_of_first(array: np.ndarray, dtype: DType) -> tuple[Any, ...]:
    """Those of one that is the first input's memory, with the array's shape."""
    form = lib.tl_foreign_tensor(dtype.as_datatype_enum, array.shape, array.ndim, ffi.NULL, array.nbytes, ffi.NULL)
    if not form:
        raise MemoryError
    return lib.TL_VIEW_OF_INPUT, 0, ffi.gc(form, lib.TF_DeleteTensor)


def offer(
    lookup: Pointer, results: list[tuple[Any, ...]], pinned: Sequence[int], made_at: int, kept: Any = None, **more: Any
) -> None:
    """Publishes a shortcut, behind another that asks for the values of the `pinned` inputs if there are any."""
    lookup.length = lookup.unpinned_length
    if pinned:
        numbers = ffi.new("int[]", list(pinned))
        publish(lookup, made_at, pinned=numbers, pinned_count=len(pinned))
        lib.tl_pin(lookup, numbers, len(pinned))
    more = {"meter": -1, "results": ffi.new("TL_Result[]", results), "result_count": len(results), **more}
    publish(lookup, made_at, (kept, results), **more)


_meters: dict[reports.CallMeter, int] = {}


def _meter(meter: reports.CallMeter) -> int:
    """The number under which C counts calls for it."""
    with _lock:
        if meter not in _meters:
            _set_timing(meter.limits)
            _meters[meter] = number = len(_meters)
            meter.include(lambda: _tally(number))
        return _meters[meter]


@cache
def _set_timing(limits: tuple[float, ...]) -> Pointer:
    lib.tl_set_timing(kept := ffi.new("double[]", list(limits)), reports.STRIDE, reports.QUICK_SECONDS)
    return kept


def _tally(meter: int) -> Pointer:
    lib.tl_add_tallies(meter, total := ffi.new("TL_Tally*", {"min": math.inf, "max": -math.inf}))
    return total
