"""Numbers from the text of CSV cells."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from tensorlet.cli.batch.job import RowError, brief

_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""1,234 is a little over one, or over a thousand."""
_SPACES = " \u00a0\u202f'\u2019"
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d{{1,4}})?"
    )
    for mark, other in (".,", ",.")
}
_WORDS = {"true": True, "false": False, "yes": True, "no": False}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell cannot be read without."""
    marks = set()
    for cell in set(cells):
        fitting = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell.strip())]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks


def numbers(cells: Sequence[str], mark: str | None, stated: bool, whole: bool) -> list[Any]:
    """`mark` is the decimal mark, if known, and `stated` says that the user gave it. `whole` keeps integers exact."""
    text = "".join(cells)
    if "_" not in text and ("." not in text or mark == ".") and ("," not in text or mark == ","):
        with suppress(ValueError):
            return list(
                map(int if whole else float, [cell.replace(",", ".") for cell in cells] if "," in text else cells)
            )
    return [_number(cell.strip(), mark, stated, whole) for cell in cells]


def _number(cell: str, mark: str | None, stated: bool, whole: bool) -> Any:
    if cell.startswith("["):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            raise RowError(f"{brief(cell)} is not a JSON list") from None
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    if _NOT_FINITE.fullmatch(cell.lower()):
        return float(cell)
    cell = cell.replace("\u2212", "-")
    if _EITHER_WAY.fullmatch(cell) and not stated and (mark is None or mark not in cell):
        raise RowError(f"{cell!r} may have a decimal mark or a thousands separator; give --decimal . or --decimal ,")
    for each in mark or ".,":
        if _NUMBERS[each].fullmatch(cell):
            value = Decimal(re.sub(rf"[^-+\deE{each}]", "", cell).replace(",", "."))
            return int(value) if whole and value == value.to_integral_value() else float(value)
    if decimal_marks([cell]):
        raise RowError(f"{brief(cell)} does not have {mark!r} as its decimal mark; see --decimal")
    raise RowError(f"{brief(cell)} is not a number" if cell else "the cell is empty")
