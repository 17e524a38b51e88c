"""Numbers from text, such as the cells of CSV."""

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
NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
"""How spreadsheets, R, pandas and databases write a missing number."""
_WORDS = {"true": True, "false": False, "yes": True, "no": False}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)")
_PLAIN = {mark: re.compile(rf"-?(?:0|[1-9][0-9]*)([{mark}][0-9]+)?([eE][-+]?[0-9]{{1,3}})?") for mark in ".,"}
_BOOLS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False, "": None}


def typed(cell: str, mark: str | None) -> Any:
    """What a cell plainly is, with none of its digits lost. So `007`, `+4420` and `1,200.5` are text."""
    text = cell.strip()
    if (number := _PLAIN[mark or "."].fullmatch(text)) is None or len(text) > 100 or (number[1] and not mark):
        return _BOOLS.get(text, cell)
    return Decimal(text.replace(",", ".")) if number.lastindex else int(text)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell cannot be read without."""
    marks = set()
    for cell in set(cells):
        fitting = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell.strip())]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks


def numbers(cells: Sequence[Any], mark: str | None, stated: bool, whole: bool) -> list[Any]:
    """`mark` is the decimal mark, if known, and `stated` says that the user gave it. `whole` keeps integers exact.

    What is not text stays as it is.
    """
    try:
        text = "".join(cells)
    except TypeError:
        parsed = iter(numbers([cell for cell in cells if isinstance(cell, str)], mark, stated, whole))
        return [next(parsed) if isinstance(cell, str) else cell for cell in cells]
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
    advice = "; see --fill" if cell.lower() in NO_NUMBER else ""
    raise RowError(f"{brief(cell)} is not a number{advice}" if cell else f"the cell is empty{advice}")
