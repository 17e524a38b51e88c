"""The text file `checkpoint`, in which a training folder lists its checkpoints."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.filesystem.paths import scheme_of, split_name
from tensorlet.formats import messages
from tensorlet.formats.checkpoints import STATE_FILE, bundle_prefix, latest_prefix
from tensorlet.formats.reading import read_message


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The folder's `CheckpointState`, with its paths joined to the folder; or None if it has none that can be read."""
    folder = filesystem.as_path(checkpoint_dir)
    path = filesystem.join(folder, latest_filename or STATE_FILE)
    if not filesystem.for_path(path).exists(path):
        return None
    try:
        state = read_message(path, messages.CheckpointState)
    except errors.OpError:
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"Invalid checkpoint state loaded from {redacted(folder)}")

    def placed(prefix: str) -> str:
        return prefix if os.path.isabs(prefix) or scheme_of(prefix) else filesystem.join(folder, prefix)

    state.model_checkpoint_path = placed(state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = map(placed, list(state.all_model_checkpoint_paths))
    return state


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that was last saved in a folder, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    prefix = state.model_checkpoint_path
    if bundle_prefix(prefix):
        return prefix
    return None if latest_filename else latest_prefix(filesystem.as_path(checkpoint_dir))


def write_state(folder: str, prefixes: Sequence[str], times: Sequence[float] = (), preserved: float = 0.0) -> None:
    """Lists checkpoints, oldest first. Those in the folder go by their bare names, so that it can be moved."""
    from google.protobuf import text_format

    inside = os.path.normpath(folder)
    places = map(split_name, prefixes)
    names = [name if os.path.normpath(home) == inside else prefix for prefix, (home, name) in zip(prefixes, places)]
    state = messages.CheckpointState(
        model_checkpoint_path=names[-1],
        all_model_checkpoint_paths=names,
        all_model_checkpoint_timestamps=times,
        last_preserved_timestamp=preserved,
    )
    filesystem.write_file(filesystem.join(folder, STATE_FILE), text_format.MessageToString(state))
