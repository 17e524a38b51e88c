"""Which files make up a SavedModel or a checkpoint, and where a reader finds them while they are being replaced."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from tensorlet.base import errors
from tensorlet.filesystem.base import ABSENT
from tensorlet.filesystem.paths import as_path, is_web, join
from tensorlet.filesystem.schemes import for_path

POINTER = "ready"
"""A file in a work folder. It names the folder beside it that holds a complete new version."""
WORK_FOLDER = re.compile(r"\.(.+)\.saving")
STAGING_FOLDER = re.compile("[0-9a-f]{16}")

_BUNDLE = r"\.(index|data-\d{5}-of-\d{5})"


class Layout(NamedTuple):
    """Names are relative to the folder, with forward slashes."""

    marker: str
    """The file by which readers tell that a version is there."""
    own: str
    """A regular expression for the files that a new version makes obsolete."""
    entrances: tuple[str, ...]
    """All the files that a reader may start from. They are deleted first, in this order, and put in last."""

    def work_folder(self, folder: str) -> str:
        """Where a save keeps its lock, and what is not yet in place."""
        return join(folder, f".{self.marker}.saving")


SAVED_MODEL = Layout(
    "saved_model.pb",
    rf"saved_model\.(pb|pbtxt|cpb)|fingerprint\.pb|keras_metadata\.pb|variables/variables{_BUNDLE}",
    ("saved_model.cpb", "saved_model.pbtxt", "saved_model.pb", "variables/variables.index"),
)


def checkpoint(stem: str) -> Layout:
    return Layout(f"{stem}.index", re.escape(stem) + _BUNDLE, (f"{stem}.index",))


def is_staging(folder: str) -> bool:
    *_, work, name = ["", *re.split(r"[/\\]+", folder.rstrip("/\\"))]
    return bool(WORK_FOLDER.fullmatch(work) and STAGING_FOLDER.fullmatch(name))


def waiting(folder: str, layout: Layout) -> str | None:
    """The folder with a complete version that a save has yet to put in place. It counts if the marker is missing."""
    files, work = for_path(folder), layout.work_folder(folder)
    with suppress(*ABSENT, errors.PermissionDeniedError):
        if not is_web(folder) and STAGING_FOLDER.fullmatch(name := as_path(files.read(join(work, POINTER), 17))):
            marker = join(staging := join(work, name), layout.marker)
            if files.exists(marker) and not any(map(files.is_link, (work, staging, marker))):
                return staging
    return None
