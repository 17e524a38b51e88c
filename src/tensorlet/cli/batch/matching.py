"""Which of a file's columns make which of the model's inputs."""

from __future__ import annotations

import fnmatch
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tensorlet.cli.batch import cells
from tensorlet.cli.batch.conversion import row_shape
from tensorlet.cli.batch.job import AmbiguousColumnError, JobError, Model, Options, RowError, Source
from tensorlet.cli.batch.readers.base import ENCODING_ADVICE, WHOLE_ROW, Fill, Selection
from tensorlet.core import dtypes

_NO_HEADER = "If its first row does not name the columns, give --no-header."


def plain(name: str) -> str:
    """A name without its letter case, the kind of its spaces, or the `:0` of a graph's tensor."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(":0")
    return re.sub(r"[\s_-]+", "_", folded)


def input_named(model: Model, name: str) -> str:
    found = [name] if name in model.inputs else [known for known in model.inputs if plain(known) == plain(name)]
    if len(found) != 1:
        raise JobError(f"--column names {name!r}, but the inputs to fill are: {', '.join(model.inputs)}.")
    return found[0]


def fits(name: str, pattern: str) -> bool:
    return plain(name) == plain(pattern) or fnmatch.fnmatchcase(plain(name), plain(pattern))


def match(
    model: Model, options: Options, source: Source, names: Sequence[str], beside: Sequence[str] = ()
) -> Selection:
    path, partitions = source.path, [name for name in source.partitions if name not in (*names, *beside)]
    header = _Header(path, names, [*beside, *partitions], options.no_header and not options.names)
    keys = {key: header.require(key, "for --key") for key in options.key}
    inputs = {}
    for name in model.inputs:
        if name in options.column:
            found = [each for item in options.column[name] for each in header.expand(item, name, list(keys.values()))]
        else:
            found = header.find(name) or header.numbered(name) or _whole_row(model, name, names)
            found = found or header.find_beside(name)
            if not found and header.by_position and len(model.inputs) == 1:
                found = header.expand("*", name, list(keys.values()))
        if not found:
            raise header.lacks(f"for the input {name!r}", f"Choose with --column '{name}=COLUMN,COLUMN'.")
        sizes = row_shape(model.inputs[name])
        if sizes is not None and None not in sizes and len(found) > math.prod(filter(None, sizes)):
            raise JobError(f"{path}: {len(found)} columns are too many for {name!r}, whose rows have shape {sizes}.")
        takes_text = model.inputs[name].dtype is dtypes.string and not model.decodes_images
        if source.images and WHOLE_ROW in found and takes_text:
            raise JobError(f"{path} is an image, but the input {name!r} takes text: the model decodes no images.")
        inputs[name] = found
    numeric = {
        each for name, found in inputs.items() if model.inputs[name].dtype is not dtypes.string for each in found
    }
    specs = {each: model.inputs[name] for name, found in inputs.items() for each in found}
    used = [name for name in partitions if name in specs or name in keys.values()]
    return Selection(inputs, keys, numeric, specs, _fills(model, options.fill, inputs), used)


def _fills(model: Model, given: Mapping[str, str], inputs: Mapping[str, Sequence[str]]) -> dict[str, Fill]:
    """By column. A value for a name comes before the one for all numbers, and a later name before an earlier."""
    fills = {}
    for pattern, text in sorted(given.items(), key=lambda item: bool(item[0])):
        used = False
        for name, columns in inputs.items():
            is_text, sizes = model.inputs[name].dtype is dtypes.string, row_shape(model.inputs[name])
            fixed = sizes is not None and None not in sizes
            count = math.prod(filter(None, sizes or ())) if fixed and len(columns) == 1 else 1
            for column in columns:
                if fits(column, pattern) or fits(name, pattern) if pattern else not is_text:
                    fills[column] = Fill(text if is_text else _fill_number(text), fixed, count if count > 1 else None)
                    used = True
        if not used:
            what = f"{pattern!r}" if pattern else "numbers"
            raise JobError(f"--fill is for {what}, but the model takes no such column.")
    return fills


def _fill_number(text: str) -> int | float:
    with suppress(RowError):
        if isinstance(number := cells.numbers([text], ".", True, True)[0], int | float) and "," not in text:
            return number
    raise JobError(f"--fill takes a number such as 0 or 2.5 for a column of numbers, not {text!r}.")


def _whole_row(model: Model, name: str, names: Sequence[str]) -> list[str]:
    """A record with features is not given whole to a model that would take it for text."""
    wants_records = model.parses_records and model.inputs[name].dtype is dtypes.string
    fits = WHOLE_ROW in names and len(model.inputs) == 1 and (len(names) == 1 or wants_records)
    return [WHOLE_ROW] if fits else []


def _is_number(name: str) -> bool:
    return name.lstrip("-").isdecimal() or bool(cells.decimal_marks([name]))


class _Header:
    def __init__(self, path: str, names: Sequence[str], beside: Sequence[str], by_position: bool) -> None:
        self.path, self.names, self._beside = path, names, beside
        self.by_position = by_position and list(names) == [str(place + 1) for place in range(len(names))]
        self._alike: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._alike[plain(name)].append(name)

    def find(self, wanted: str) -> list[str]:
        """The column of that name, in a list that is empty if there is none."""
        alike = self._alike.get(plain(wanted), [])
        return self._only(wanted, [name for name in alike if name == wanted] or alike)

    def find_beside(self, wanted: str) -> list[str]:
        return self._only(wanted, [name for name in self._beside if plain(name) == plain(wanted)])

    def _only(self, wanted: str, found: list[str]) -> list[str]:
        if len(found) > 1:
            raise AmbiguousColumnError(f"{self.path} has {len(found)} columns that could be {wanted!r}: {found}.")
        return found

    def require(self, wanted: str, purpose: str) -> str:
        if not (found := self.find(wanted) or self.find_beside(wanted)):
            raise self.lacks(f"{wanted!r} {purpose}")
        return found[0]

    def numbered(self, stem: str) -> list[str]:
        """x_0, x_1 and so on, or x1, x2, or x[0], x[1], in the order of their numbers."""
        pattern = re.compile(re.escape(plain(stem)) + r"[_.\[]?(\d{1,9})\]?")
        found: dict[int, list[str]] = defaultdict(list)
        for name, alike in self._alike.items():
            if number := pattern.fullmatch(name):
                found[int(number[1])] += alike
        if gaps := [number for number in range(1, len(found) + (0 not in found)) if number not in found]:
            raise JobError(f"{self.path} has numbered columns for the input {stem!r}, but none numbered {gaps[0]}.")
        return [self._only(f"{stem}_{number}", found[number])[0] for number in sorted(found)]

    def expand(self, item: str, input_name: str, keys: Sequence[str]) -> list[str]:
        """The column of that name, or else those that match it as a pattern, in the file's order and less the keys."""
        if self.by_position and (span := re.fullmatch(r"(\d{1,9})-(\d{1,9})", item)):
            return [
                self.require(str(n), f"for the input {input_name!r}") for n in range(int(span[1]), int(span[2]) + 1)
            ]
        if self.find(item) or not re.search(r"[*?]", item):
            return [self.require(item, f"for the input {input_name!r}")]
        usable = [name for name in self.names if name and name not in keys and name != WHOLE_ROW]
        found = [name for name in usable if fnmatch.fnmatchcase(plain(name), plain(item))]
        if not found:
            raise self.lacks(f"that matches {item!r}")
        counted = found == [str(number) for number in range(len(found))]  # as pandas names an array's columns
        if not counted and not self.by_position and all(map(_is_number, found)):
            raise AmbiguousColumnError(f"{self.path} starts with numbers. {_NO_HEADER}")
        return [self.require(name, "") for name in found]

    def lacks(self, what: str, advice: str = "") -> JobError:
        names = [*self.names, *self._beside]
        shown = ", ".join(repr(name[:60]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
        if not self.by_position and any(map(_is_number, self.names)):
            advice = f"{advice} {_NO_HEADER}".strip()
        if re.search("[\0\udc80-\udcff]", "".join(self.names)):
            advice = ENCODING_ADVICE
        return JobError(f"{self.path} has no column {what}. Its columns are: {shown}. {advice}".strip())
