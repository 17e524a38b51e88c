"""The text file `checkpoint`, in which a training folder lists its checkpoints."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.filesystem.paths import scheme_of, split_name
from tensorlet.formats import messages
from tensorlet.formats.bundle import index_path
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


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    return bool(_main_files(checkpoint_prefix))


def get_checkpoint_mtimes(checkpoint_prefixes: Sequence[Any]) -> list[float]:
    """When each was written, in seconds. One that does not exist is left out."""
    found = [files[0] for files in map(_main_files, checkpoint_prefixes) if files]
    return [filesystem.for_path(path).stat(path).mtime_nsec / 1e9 for path in found]


def _main_files(prefix: Any) -> list[str]:
    prefix = filesystem.as_path(prefix)
    return [index_path(found)] if (found := bundle_prefix(prefix)) else filesystem.for_path(prefix).glob(prefix)


def checkpoints_iterator(
    checkpoint_dir: Any, min_interval_secs: float = 0, timeout: float | None = None, timeout_fn: Any = None
) -> Iterator[str]:
    """Gives a folder's latest checkpoint whenever that is new, until none comes in time and `timeout_fn` agrees."""
    last, since = None, time.monotonic()
    while True:
        if (latest := latest_checkpoint(checkpoint_dir)) not in (None, last):
            last, due = latest, time.monotonic() + min_interval_secs
            yield latest
            time.sleep(max(due - time.monotonic(), 0))
        elif timeout is None or time.monotonic() + 1 <= since + timeout:
            time.sleep(1)
            continue
        elif timeout_fn is None or timeout_fn():
            return
        since = time.monotonic()


def generate_checkpoint_state_proto(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """If the folder's path is relative, relative checkpoints are recorded as they are found from there."""
    folder, latest = filesystem.as_path(save_dir), filesystem.as_path(model_checkpoint_path)
    paths = [*map(filesystem.as_path, all_model_checkpoint_paths or ())]
    paths += [latest] * (paths[-1:] != [latest])
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(f"There must be one timestamp for each of the checkpoints {paths}.")
    if not os.path.isabs(folder):
        paths = [
            path if os.path.isabs(path) or scheme_of(path) else os.path.relpath(path, folder or ".") for path in paths
        ]
    return messages.CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
    save_relative_paths: bool = False,
) -> None:
    """Writes a folder's state file. A path with credentials in it is always recorded from the folder."""
    from google.protobuf import text_format

    times = all_model_checkpoint_timestamps, last_preserved_timestamp
    state = generate_checkpoint_state_proto(save_dir, model_checkpoint_path, all_model_checkpoint_paths, *times)
    folder, paths = filesystem.as_path(save_dir), state.all_model_checkpoint_paths
    target = filesystem.join(folder, latest_filename or STATE_FILE)
    if target == state.model_checkpoint_path:
        raise RuntimeError(f"The checkpoint {redacted(target)!r} would have the name of the state file.")
    paths[:] = [
        os.path.relpath(path, folder or ".")
        if redacted(path) != path or (save_relative_paths and os.path.isabs(path))
        else path
        for path in paths
    ]
    state.model_checkpoint_path = paths[-1]
    filesystem.write_file(target, text_format.MessageToString(state))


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
