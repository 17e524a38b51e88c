"""An SVG bar chart of each engine's speed on each model, as a share of the fastest engine's."""

from html import escape

from benchmarks import report
from benchmarks.cases import CASES

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, MARGIN = 3, 330, 128, 130, 18, 16
OURS, THEIRS = "#d9480f", "#868e96"


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(content)}</text>'


def panel(model: report.Record, left: int, top: int) -> list[str]:
    times = report.latencies(model)
    shapes = [text(left, top, CASES[model["name"]].title, 'font-weight="bold" font-size="13"')]
    for row, (engine, title) in enumerate(report.engines_in([model]).items(), 1):
        y = top + row * ROW_HEIGHT
        width = round(BAR_WIDTH * min(times.values()) / times[engine], 1) if engine in times else 0
        colour = OURS if engine == "tensorlet" else THEIRS
        shapes += [
            text(left, y, title),
            f'<rect x="{left + LABEL_WIDTH}" y="{y - 11}" width="{width}" height="13" fill="{colour}"/>',
            text(left + LABEL_WIDTH + width + 4, y, report.cell(model, engine, "seconds", report.duration)),
        ]
    return shapes


def svg(run: report.Record) -> str:
    models = run["models"]
    shapes = [text(MARGIN, 24, f"Speed (longer is faster) and time per call. {report.conditions(run)}.")]
    top = 54
    for first in range(0, len(models), COLUMNS):
        row = models[first : first + COLUMNS]
        for column, model in enumerate(row):
            shapes += panel(model, MARGIN + column * PANEL_WIDTH, top)
        top += (len(report.engines_in(row)) + 2) * ROW_HEIGHT
    width, height = 2 * MARGIN + COLUMNS * PANEL_WIDTH, top - MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#212529">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
