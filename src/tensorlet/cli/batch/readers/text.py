"""Opening the text of CSV and JSON Lines files."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tensorlet import filesystem
from tensorlet.cli.batch.job import JobError
from tensorlet.cli.batch.readers.base import ENCODING_ADVICE, SequentialReader

MAX_ROW_CHARACTERS = 1 << 26


class Lines:
    """Numbered lines, which can be read again from any `tell`."""

    def __init__(self, path: str, file: io.TextIOWrapper, position: Any) -> None:
        self._path, self._file, self.number = path, file, 0
        if position is not None:
            cookie, self.number = position
            file.seek(cookie)
        elif file.read(1) != "\ufeff":  # a byte-order mark, which a codec such as utf-8 leaves in
            file.seek(0)

    def __iter__(self) -> Iterator[str]:
        read: Callable[[int], str] = self._file.readline
        while line := read(MAX_ROW_CHARACTERS):
            self.number += 1
            if len(line) == MAX_ROW_CHARACTERS:
                raise JobError(f"{self._path}, line {self.number}: the limit is {MAX_ROW_CHARACTERS:,} characters.")
            yield line

    def tell(self) -> Any:
        return self._file.tell(), self.number


class TextReader(SequentialReader):
    def _note_compression(self, head: bytes) -> None:
        self.compression = "GZIP" if head.startswith(b"\x1f\x8b") else ""

    @contextmanager
    def _lines(self, position: Any) -> Iterator[Lines]:
        """Bytes that are not of the encoding become surrogates, which are a fault only in a cell that is used."""
        with filesystem.for_path(self.path).open(self.path) as stored:
            file: Any = gzip.GzipFile(fileobj=stored) if self.compression else stored
            try:
                encoding = self.options.encoding or json.detect_encoding(file.read(4))  # it suits any Unicode text
                file.seek(0)
                with io.TextIOWrapper(file, encoding, "surrogateescape", newline="") as text:
                    yield Lines(self.path, text, position)
            except UnicodeError as error:
                raise JobError(f"{self.path} is damaged, or is not {encoding}: {error}. {ENCODING_ADVICE}") from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise JobError(f"{self.path} is truncated or damaged: {error}") from None
