"""Everything that the command prints goes through here, so that a model's names and strings stay plain text."""

from __future__ import annotations

import io
import json
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tensorlet.base.printable import printable
from tensorlet.base.redaction import RedactedError, redacted

ERROR_STATUS = 2
Report = dict[str, Any]


class CommandError(RedactedError):
    """A mistake in the arguments or in the files that they name."""


def line(text: str = "") -> None:
    print(printable(text))


def width() -> int:
    """`COLUMNS`, or else the terminal's width, or 100 for a pipe or a file."""
    return shutil.get_terminal_size((100, 24)).columns


def paragraph(text: str) -> None:
    print(textwrap.fill(printable(text), width(), subsequent_indent="    ", break_on_hyphens=False))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[str] = (), fit: bool = False) -> None:
    """Prints an indented table. On a terminal, or with `fit`, long cells fold; otherwise each row is one line."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, show_header=any(header), header_style="bold")
    for title in header:
        grid.add_column(title, justify="right" if title in numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=width() if fit or sys.stdout.isatty() else 100_000)
    with console.capture() as captured:
        console.print(Padding.indent(grid, 2))
    for text in captured.get().splitlines():
        print(text.rstrip())


def emit(report: Report, render: Callable[[Report], None], as_json: bool) -> None:
    """Paths are at a report's top level. A model's own strings lie deeper, and are shown as they are."""
    report = {key: redacted(value) if isinstance(value, str) else value for key, value in report.items()}
    if as_json:
        print(json.dumps(report, allow_nan=False))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    render(report)


def shape_text(shape: Sequence[int | None] | None) -> str:
    return "unknown" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def time_text(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1}f} {unit}"


def size_text(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)


def listing(names: Sequence[str], limit: int = 20) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more if names else "none"


def describe(error: Exception) -> str:
    from tensorlet.base import errors

    if isinstance(error, errors.OpError):
        message = error.message.replace("tensorlet.config.set_allowed_paths([folder])", "--allow-path")
        return message.replace("load it with safe_mode=False", "add --unsafe")
    if isinstance(error, KeyError) and error.args and " " in str(error.args[0]):
        return str(error.args[0])
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}".strip()
    if isinstance(error, CommandError | ValueError | TypeError | OSError | RuntimeError | ImportError):
        return str(error)
    return f"Tensorlet failed with {type(error).__name__}: {error}. Set TENSORLET_TRACEBACK=1 to see where."


@contextmanager
def reporting_errors(as_json: bool) -> Iterator[None]:
    """Turns an exception into a message and an exit status."""
    try:
        yield
    except BrokenPipeError:
        raise  # Typer ends quietly on this.
    except Exception as error:
        if os.environ.get("TENSORLET_TRACEBACK", "0") not in ("", "0"):
            raise
        message = redacted(describe(error))
        print("error:", "\n  ".join(map(printable, message.split("\n"))), file=sys.stderr)
        if as_json:
            print(json.dumps({"error": {"type": type(error).__name__, "message": message}}))
        raise SystemExit(ERROR_STATUS) from None
