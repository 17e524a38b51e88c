"""Draws boxes as a self-contained SVG, with no script. Every name from the model passes through `_text`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from tensorlet.base.printable import printable
from tensorlet.cli.drawing.folding import Box, common_start, links
from tensorlet.cli.drawing.layout import Spot, arrange

_HEIGHT, _STUB, _MARGIN, _TOP, _LONGEST = 38, 15, 24, 70, 46
_NAME_WIDTH, _NOTE_WIDTH = 7.3, 6.1
"""Of a character of the monospaced font, at the two sizes."""
_FAMILIES = {
    "While|loop state|^If$|StatelessIf|Case$|Switch|Merge|Call": ("#fde9c8", "#c98a1b"),
    "Conv[23]D|Depthwise|MatMul|Einsum|RNN|LSTM|GRU": ("#d8e7fb", "#4a7fc4"),
    "Pool|Mean|Sum$|^Max$|Norm|Softmax|Resize|FFT": ("#dcf1e0", "#4c9a5f"),
    "Gather|Lookup|String|Parse|Decode|Regex|Hash": ("#ecdff6", "#8f62b5"),
    "Relu|Tanh|Sigmoid|Erf|Elu|Selu": ("#fbf6dc", "#ab9b45"),
    "": ("#f1f2f4", "#8a919c"),
}
"""Fill and stroke by op. A box is known by the first family that it has a member of."""
_MOVERS = re.compile("Reshape|Squeeze|ExpandDims|Cast|Transpose")
_END = "#ffffff", "#20262e"
_STYLE = (
    "text{font-size:10px;font-family:'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#4b5563}"
    ".name{font-size:12px;font-weight:bold;fill:#111827}.box text{text-anchor:middle}"
    ".edge{fill:none;stroke:#6b7280;stroke-width:1.2}"
)


def _text(text: str, limit: int = 10_000) -> str:
    text = printable(text)
    return (
        text if len(text) <= limit else f"{text[: limit // 3]}\N{HORIZONTAL ELLIPSIS}{text[limit // 3 + 1 - limit :]}"
    )


def _count(number: int) -> str:
    scale, unit = (1e6, "M") if number >= 999_500 else (1e3, "k") if number >= 1000 else (1, "")
    return f"{number / scale:.3g}{unit}"


def _family(op: str) -> int:
    return next(index for index, pattern in enumerate(_FAMILIES) if re.search(pattern, op))


class _Label:
    """What a box says."""

    def __init__(self, box: Box, outer: str, shapes: Sequence[str]) -> None:
        first, self.folded = box.steps[0], box.kind != "step"
        self.is_end = first.role != "op"
        ops = Counter(step.op for step in box.steps)
        ranked = sorted(ops, key=lambda op: (_family(op), bool(_MOVERS.search(op)), -ops[op]))
        self.colours = _END if self.is_end else list(_FAMILIES.values())[_family(ranked[0])]
        name = box.name if self.is_end else box.name.removeprefix(outer)
        ending = {"stem": "*", "run": " onwards"}.get(box.kind, "")
        self.name = _text(name + ending, _LONGEST)
        counted = [op if ops[op] == 1 else f"{ops[op]} {op}" for op in ranked]
        rest = sum(ops[op] for op in ranked[2:])
        note = f"{first.role}, {first.op}" if self.is_end else ", ".join(counted[:2]) + (f" +{rest}" if rest else "")
        weights = sum(step.weights for step in box.steps)
        self.note = _text(note, _LONGEST) + (f" \N{MIDDLE DOT} {_count(weights)} weights" if weights else "")
        self.tip = f"{_text(box.name)}\n{_text(', '.join(counted))}"
        distinct = list(dict.fromkeys(filter(None, shapes)))
        self.shape = _text(", ".join(distinct[:2]) + (", ..." if distinct[2:] else ""), 32)
        self.width = max(len(self.name) * _NAME_WIDTH, len(self.note) * _NOTE_WIDTH, 60) + 20
        self.room = max(self.width, 2 * len(self.shape) * _NOTE_WIDTH + 12)

    def drawn(self, x: float, y: float) -> Iterator[str]:
        fill, stroke = self.colours
        size = f'width="{self.width:.0f}" height="{_HEIGHT}" rx="{_HEIGHT // 2 if self.is_end else 5}"'
        yield f'<g class="box"><title>{escape(self.tip)}</title>'
        for shift in (3, 0) if self.folded else (0,):
            corner = f'x="{x - self.width / 2 + shift:.0f}" y="{y + shift:.0f}"'
            yield f'<rect {corner} {size} fill="{fill}" stroke="{stroke}"/>'
        yield f'<text class="name" x="{x:.0f}" y="{y + 16:.0f}">{escape(self.name)}</text>'
        yield f'<text x="{x:.0f}" y="{y + 30:.0f}">{escape(self.note)}</text></g>'
        if self.shape:
            yield f'<text x="{x + 6:.0f}" y="{y + _HEIGHT + _STUB - 1:.0f}">{escape(self.shape)}</text>'


def _edges(lower: Spot, width: float, tops: Sequence[float]) -> Iterator[str]:
    """Edges bend only between rows. Those that end at a box spread along its top, in the order of their sources."""
    uppers, top = sorted(lower.above, key=lambda place: place.x), tops[lower.row]
    middle = (len(uppers) - 1) / 2
    straight = next((index for index, upper in enumerate(uppers) if abs(upper.x - lower.x) < 1), middle)
    spacing = min(22, width / 2 / (len(uppers) or 1))
    for index, upper in enumerate(uppers):
        start, end = upper.x + _MARGIN, lower.x + _MARGIN + (index - straight) * spacing
        bend, arrive = tops[upper.row] + _HEIGHT + _STUB + 2, top - (7 if width else 0)
        half = (bend + arrive) / 2
        path = f"M{start:.0f} {tops[upper.row] + (_HEIGHT if upper.width else 0):.0f}V{bend:.0f}"
        path += f"C{start:.0f} {half:.0f} {end:.0f} {half:.0f} {end:.0f} {arrive:.0f}V{top:.0f}"
        yield f'<path class="edge" d="{path}"' + (' marker-end="url(#arrow)"/>' if width else "/>")


def picture(boxes: Sequence[Box], title: str) -> str:
    sources = links(boxes)
    shapes: dict[Box, list[str]] = {box: [] for box in boxes}
    for taken in sources.values():
        for source, texts in taken.items():
            shapes[source] += texts
    shared = common_start([box.name for box in boxes if box.steps[0].role == "op"])
    outer = shared[: shared.rfind("/") + 1]
    labels = {box: _Label(box, outer, shapes[box]) for box in boxes}
    places, rows = arrange(sources, {box: label.room for box, label in labels.items()})
    tops = [float(_TOP)]
    for row in rows:
        reach = max((abs(place.x - lower.x) for place in row for lower in place.below), default=0)
        tops.append(tops[-1] + _HEIGHT + _STUB + 10 + min(reach / 7, 70))
    widths = {places[box]: label.width for box, label in labels.items()}
    steps = [step for box in boxes for step in box.steps]
    weights = sum(step.weights for step in steps)
    count = sum(step.role == "op" for step in steps)
    title = _text(title, 90)
    note = _text(f"{count:,} ops, {_count(weights)} weights" + (f", in {outer[:-1]}" if outer else ""), 90)
    right = max(place.x + place.width / 2 for row in rows for place in row)
    width = round(max(right, len(title) * _NAME_WIDTH, len(note) * _NOTE_WIDTH)) + 2 * _MARGIN
    height = round(tops[-1])
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<style>{_STYLE}</style>",
        '<marker id="arrow" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5" orient="auto">',
        '<path d="M0 0L6 3L0 6z" fill="#6b7280"/></marker><rect width="100%" height="100%" fill="white"/>',
        f'<text class="name" x="{_MARGIN}" y="28">{escape(title)}</text>',
        f'<text x="{_MARGIN}" y="44">{escape(note)}</text>',
        *(edge for row in rows for place in row for edge in _edges(place, widths.get(place, 0), tops)),
        *(part for box, place in places.items() for part in labels[box].drawn(place.x + _MARGIN, tops[place.row])),
        "</svg>\n",
    ]
    return "\n".join(parts)
