"""The rows of a query on an SQLite file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.base import cancellation
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.data.recipes import UNKNOWN, Element, Recipe, pull_of, stage

_STEPS_PER_POLL = 100_000


def _rows(path: str, query: str, types: Sequence[DType]) -> Iterator[Element]:
    """The query can only read, and only this file. SQLite converts each value to the kind of its type."""
    import sqlite3

    reading = sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE
    kinds = ["BLOB" if dtype is dtypes.string else "REAL" if dtype.is_floating else "INTEGER" for dtype in types]
    blanks = ["x''" if kind == "BLOB" else "0" for kind in kinds]
    conversion = "SELECT " + ", ".join(f"IFNULL(CAST(? AS {kind}), {blank})" for kind, blank in zip(kinds, blanks))
    uri = f"{Path(path).absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
            database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in reading else sqlite3.SQLITE_DENY)
            database.set_progress_handler(cancellation.poll, _STEPS_PER_POLL)
            database.text_factory = bytes
            if (width := len((found := database.execute(query)).description or ())) != len(types):
                raise invalid(f"the query gives {width} column(s), but there are {len(types)} output_types")
            for row in found:
                values = database.execute(conversion, row).fetchone()
                yield [
                    np.array(x, object if type(x) is bytes else None).astype(d.storage) for x, d in zip(values, types)
                ]
    except sqlite3.Error as error:
        cancellation.poll()
        raise invalid(f"{path} cannot answer the query {query!r:.200}: {error}") from None


@stage("SqlDataset", "ExperimentalSqlDataset", lacks="The query can only read.")
def from_query(context: Context, *given: Any, output_types: Sequence[DType]) -> Recipe:
    driver, path, query = map(scalar_item, given, ("driver_name", "data_source_name", "query"))
    if driver != b"sqlite":
        raise invalid(f"The database type {driver!r} is not supported. The only one is 'sqlite'.")
    files = context.files
    return Recipe(lambda: pull_of(_rows(files.check(path), query.decode(), output_types)), UNKNOWN)
