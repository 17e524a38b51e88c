"""Finds and opens a checkpoint of either format."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.filesystem import layouts
from tensorlet.filesystem.paths import is_web, split_name
from tensorlet.formats import messages
from tensorlet.formats.bundle import Bundle, index_path
from tensorlet.formats.checkpoint import OpenCheckpoint
from tensorlet.formats.reading import read_message

STATE_FILE = "checkpoint"
"""The text file in which a training folder names its latest checkpoint."""

_FILE_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})\Z")
_ANY_SHARD = "-?????-of-?????"


def _old_files(prefix: str) -> list[str]:
    """Before bundles a checkpoint was named by its one file, or by a pattern for its shards."""
    files = filesystem.for_path(prefix)
    return [path for path in ([prefix] if files.exists(prefix) else files.glob(prefix)) if not files.isdir(path)]


def bundle_prefix(prefix: str) -> str | None:
    """Where the bundle is, if there is one: at `prefix`, or else where an unfinished save has it waiting."""
    files, (folder, stem) = filesystem.for_path(prefix), split_name(prefix)
    if files.exists(index_path(prefix)):
        return prefix
    if staging := layouts.waiting(folder, layouts.checkpoint(stem)):
        return filesystem.join(staging, stem)
    model = prefix.removesuffix("variables/variables")
    if model != prefix and (staging := layouts.waiting(model, layouts.SAVED_MODEL)):
        return filesystem.join(staging, "variables", "variables")
    return prefix if files.exists(index_path(prefix)) else None  # The save may have ended meanwhile.


def beside_bundle(path: str) -> str:
    """For `PREFIX.meta` and the like, the file that belongs with the bundle that readers get."""
    prefix, suffix = os.path.splitext(path)
    with suppress(errors.PermissionDeniedError):
        if not is_web(path) and (found := bundle_prefix(prefix)) and filesystem.for_path(path).exists(found + suffix):
            return found + suffix
    return path


def open_checkpoint(prefix: str, check: Callable[[str], object] = str) -> OpenCheckpoint:
    """Opens the bundle with this prefix, or else the older files that match it, each of which `check` may refuse."""
    if found := bundle_prefix(prefix):
        return Bundle(found)
    paths = _old_files(prefix)
    if not paths:
        raise errors.NotFoundError(None, None, f"There is no checkpoint at {prefix}: {index_path(prefix)} is missing")
    from tensorlet.formats.legacy_checkpoint import LegacyCheckpoint

    for path in paths:
        check(path)
    return LegacyCheckpoint(paths)


def find_prefix(path: str) -> str | None:
    """The prefix of the checkpoint that `path` stands for: a prefix, any one of its files, or a folder."""
    files = filesystem.for_path(path)
    for prefix in dict.fromkeys([path, _FILE_SUFFIX.sub("", path)]):
        if bundle_prefix(prefix):
            return prefix
    if path.endswith(".meta") or not files.exists(path):
        stem = path.removesuffix(".meta")
        for prefix in (stem, stem + _ANY_SHARD):
            if (prefix != path or "-?????-of-" in path) and _old_files(prefix):
                return prefix
    if not files.isdir(path):
        is_state = os.path.basename(path) == STATE_FILE and files.exists(path)
        return latest_prefix(os.path.dirname(path)) if is_state else None
    if latest := latest_prefix(path):
        return latest
    found = bundles_in(path)
    if len(found) > 1:
        message = f"{path} holds several checkpoints; give the prefix of one: {', '.join(found)}"
        raise errors.InvalidArgumentError(None, None, message)
    prefix = filesystem.join(path, *(found or ["variables", "variables"]))
    return prefix if bundle_prefix(prefix) else None


def bundles_in(folder: str) -> list[str]:
    names = filesystem.for_path(folder).listdir(folder)
    saving = [match[1] for name in names if (match := layouts.WORK_FOLDER.fullmatch(name))]
    stems = dict.fromkeys(name.removesuffix(".index") for name in [*names, *saving] if name.endswith(".index"))
    return [stem for stem in stems if index_path(stem) in names or bundle_prefix(filesystem.join(folder, stem))]


def latest_prefix(folder: str) -> str | None:
    """The checkpoint that a folder's state file names. The folder may have moved since it was written."""
    files, state = filesystem.for_path(folder), filesystem.join(folder, STATE_FILE)
    if not files.exists(state) or files.isdir(state):
        return None
    recorded = read_message(state, messages.CheckpointState).model_checkpoint_path
    for prefix in (filesystem.join(folder, re.split(r"[/\\]", recorded)[-1]), filesystem.join(folder, recorded)):
        if bundle_prefix(prefix) or _old_files(prefix):
            return prefix
    return None
