"""Lookup tables: creating, filling and querying them. A version 1 string handle carries the table itself."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import of_kind, require_rank, scalar_item
from tensorlet.ops.rules import SCALAR, UNKNOWN, fixed, handle_shape, scalar, unknown
from tensorlet.ops.state.table_storage import DenseTable, MutableTable, StaticTable, Table
from tensorlet.ops.text.bytestrings import PLAIN_TYPES, parse_numbers, strings

_LINE_NUMBER, _WHOLE_LINE = -1, -2
_PLAIN_VALUES = {"value_dtype": PLAIN_TYPES}
_KINDS = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")


@host_op(*_KINDS, *(f"{name}V2" for name in _KINDS), shape=handle_shape, constant=True, limits=_PLAIN_VALUES)
@host_op(*(f"Anonymous{name}" for name in _KINDS), shape=scalar, limits=_PLAIN_VALUES)
def create_table(
    context: Context,
    *reserved_keys: np.ndarray,
    op_name: str,
    key_dtype: DType,
    value_dtype: DType,
    container: str = "",
    shared_name: str = "",
    use_node_name_sharing: bool = False,
    value_shape: TensorShape = SCALAR,
    initial_num_buckets: int = 0,
    max_load_factor: float = 0.0,
) -> Table:
    def create(name: str) -> Table:
        if not value_shape.is_fully_defined() or ("OfTensors" in op_name and value_shape.rank != 1):
            raise invalid(f"value_shape must be that of a vector, got {value_shape}")
        facts: tuple[str, DType, DType, Any] = (name, key_dtype, value_dtype, tuple(value_shape))
        if reserved_keys:
            return DenseTable(*facts, [key.copy() for key in reserved_keys], initial_num_buckets, max_load_factor)
        return MutableTable(*facts) if "Mutable" in op_name else StaticTable(*facts)

    if shared_name or use_node_name_sharing:
        table = context.shared("table", container, shared_name, create)
    elif context.name and not op_name.startswith("Anonymous"):
        table = context.state(lambda: create(context.name))
    else:
        table = create(context.name)
    return _table(table, key_dtype, value_dtype)


def _table(handle: Any, key_dtype: DType | None = None, value_dtype: DType | None = None) -> Table:
    of_kind(handle, Table, "the handle of a lookup table")
    if (key_dtype or handle.key_dtype) is not handle.key_dtype or (
        value_dtype or handle.value_dtype
    ) is not handle.value_dtype:
        held = f"{handle.key_dtype.name} to {handle.value_dtype.name}"
        asked = " to ".join(dtype.name for dtype in (key_dtype, value_dtype) if dtype)
        raise invalid(f"The table {handle.name!r} maps {held}, not {asked}")
    return handle


def _static_table(handle: Any, key_dtype: DType | None = None, value_dtype: DType | None = None) -> StaticTable:
    table = _table(handle, key_dtype, value_dtype)
    if not isinstance(table, StaticTable):
        raise invalid(f"The table {table.name!r} is not initializable")
    return table


def _both(name: str, **options: Any) -> Callable:
    return host_op(name, f"{name}V2", **options)


def _find_shape(c: ShapeContext) -> TensorShape:
    """A scalar default implies scalar values. Keys that are not matrices are then taken to be scalars too."""
    keys, default = c.shapes[1:]
    return keys if default.rank == 0 and keys.rank != 2 else UNKNOWN


@_both("LookupTableFind", shape=_find_shape)
def find(context: Context, handle: Any, keys: np.ndarray, default: np.ndarray, *, Tin: DType, Tout: DType) -> Any:
    return _table(handle, Tin, Tout).find(keys, default)


@lru_cache(maxsize=64)
def _as_static(table: Table, version: object) -> StaticTable:
    copy = StaticTable(table.name, table.key_dtype, table.value_dtype)
    copy.restore(*table.export())
    return copy


def _filled(xp: Any, table: Table) -> StaticTable:
    """No op that changes a table is compiled, so where all is compiled none changes."""
    if xp.is_whole and type(table) is MutableTable and len(table) and not table.value_shape:
        return _as_static(table, table.version)
    if not isinstance(table, StaticTable) or not table.initialized:
        raise NotKnown("its table may change")
    return table


@traced("LookupTableFind", "LookupTableFindV2")
def _(xp: Arrays, handle: Any, keys: Array, default: Array, *, Tin: DType, Tout: DType) -> Array:
    require_rank(default, 0, "the default value")
    return _filled(xp, _table(handle, Tin, Tout)).traced_find(xp, keys, default)


@_both("LookupTableInsert", shape=scalar)
def insert(context: Context, handle: Any, keys: np.ndarray, values: np.ndarray, *, Tin: DType, Tout: DType) -> None:
    _table(handle, Tin, Tout).insert(keys, values)


@host_op("LookupTableRemoveV2", shape=scalar)
def remove(context: Context, handle: Any, keys: np.ndarray, *, Tin: DType) -> None:
    _table(handle, Tin).remove(keys)


@_both("LookupTableSize", shape=scalar)
def size(context: Context, handle: Any) -> int:
    return len(_table(handle))


traced("LookupTableSize", "LookupTableSizeV2")(lambda xp, handle: len(_filled(xp, _table(handle))))


def _import_shape(c: ShapeContext) -> TensorShape:
    c.shapes[1].with_rank_at_least(1)[:1].assert_is_compatible_with(c.shapes[2].with_rank_at_least(1)[:1])
    return SCALAR


@_both("LookupTableImport", shape=_import_shape)
def restore(context: Context, handle: Any, keys: np.ndarray, values: np.ndarray, *, Tin: DType, Tout: DType) -> None:
    _table(handle, Tin, Tout).restore(keys, values)


@_both("LookupTableExport", shape=unknown, lacks="Entries come in order of insertion; TensorFlow's order is arbitrary")
def export(context: Context, handle: Any, *, Tkeys: DType, Tvalues: DType) -> tuple[np.ndarray, np.ndarray]:
    return _table(handle, Tkeys, Tvalues).export()


@_both("InitializeTable", shape=scalar)
def initialize(
    context: Context, handle: Any, keys: np.ndarray, values: np.ndarray, *, Tkey: DType, Tval: DType
) -> None:
    require_rank(keys, 1, "keys")
    _static_table(handle, Tkey, Tval).restore(keys, values)


def _read_lines(context: Context, filename: np.ndarray, limit: int) -> tuple[str, list[bytes]]:
    """The path and the first `limit` lines, or all for -1. A line may end with a carriage return."""
    if not scalar_item(filename, "filename"):
        raise invalid("filename cannot be empty")
    path = context.files.check(filename.item())
    lines = filesystem.for_path(path).read(path).removesuffix(b"\r").replace(b"\r\n", b"\n").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if limit > len(lines):
        raise invalid(f"Invalid vocab_size in {path}: expected {limit} but got {len(lines)}")
    return path, lines if limit < 0 else lines[:limit]


@_both("InitializeTableFromTextFile", shape=scalar)
def initialize_from_text_file(
    context: Context,
    handle: Any,
    filename: np.ndarray,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    table, mark = _static_table(handle), as_bytes(delimiter)
    if len(mark) != 1:
        raise invalid(f"delimiter should be only 1 char, got {delimiter!r}")
    path, lines = _read_lines(context, filename, vocab_size)
    if table.initialized:
        return
    if not lines:
        raise errors.OutOfRangeError(None, None, f"The vocabulary {path} has no entries")
    if not all(lines):
        raise invalid(f"Invalid content in {path}: line {lines.index(b'') + 1} is empty")
    needed = max(key_index, value_index) + 1
    rows = list(map(bytes.split, lines, repeat(mark))) if needed > 0 else []
    if rows and min(map(len, rows)) < needed:
        at = next(number for number, row in enumerate(rows) if len(row) < needed)
        raise invalid(f"Invalid number of columns in {path} line {at + 1}: expected {needed}, got {len(rows[at])}")

    def column(index: int, dtype: DType) -> np.ndarray:
        if index == _LINE_NUMBER and dtype is dtypes.int64:
            return np.arange(offset, offset + len(lines))
        whole = index == _WHOLE_LINE
        if index == _LINE_NUMBER or dtype is dtypes.bool or (whole and dtype.is_floating):
            raise invalid(f"{dtype.name} cannot be read from index {index} of the lines of {path}")
        texts = lines if whole else [row[index] for row in rows]
        if dtype is dtypes.string:
            return strings(texts)
        try:
            numbers = parse_numbers(texts, dtype.storage)
        except errors.InvalidArgumentError as error:
            raise invalid(f"Invalid content in {path}: {error.message}") from None
        return numbers + offset if dtype is dtypes.int32 else numbers  # TensorFlow offsets no other parsed type

    try:
        table.restore(column(key_index, table.key_dtype), column(value_index, table.value_dtype))
    except errors.FailedPreconditionError as error:
        raise errors.reworded(error, f"Invalid content in {path}: {error.message}") from None


@host_op("GenerateVocabRemapping", shape=lambda c: fixed([c.attrs["num_new_vocab"]], [])(c))
def generate_vocab_remapping(
    context: Context,
    new_file: np.ndarray,
    old_file: np.ndarray,
    *,
    new_vocab_offset: int,
    num_new_vocab: int,
    old_vocab_size: int,
) -> tuple[np.ndarray, int]:
    _, new = _read_lines(context, new_file, new_vocab_offset + num_new_vocab)
    path, old = _read_lines(context, old_file, old_vocab_size)
    table = StaticTable(path, dtypes.string, dtypes.int64)
    table.restore(strings(old), np.arange(len(old)))
    remapping = table.find(strings(new[new_vocab_offset:]), np.array(-1))
    return remapping, int(np.count_nonzero(remapping >= 0))


not_differentiable("MutableDenseHashTable")
not_differentiable(
    "GenerateVocabRemapping", "HashTable", "HashTableV2", "InitializeTable", "InitializeTableFromTextFile",
    "InitializeTableFromTextFileV2", "InitializeTableV2", "LookupTableFind", "LookupTableFindV2", "LookupTableInsert",
    "LookupTableInsertV2", "LookupTableSize", "LookupTableSizeV2", "MutableDenseHashTableV2", "MutableHashTable",
    "MutableHashTableOfTensors", "MutableHashTableOfTensorsV2", "MutableHashTableV2",
)  # fmt: skip
