"""Loads a Keras file as the SavedModel that a child process makes of it, or that the cache has kept."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Collection
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tensorlet import filesystem
from tensorlet.base import PACKAGE, STARTED, cancellation, errors
from tensorlet.base.redaction import redacted
from tensorlet.compiler import disk_cache
from tensorlet.filesystem.access import FileAccess
from tensorlet.filesystem.archives import TemporaryFolder
from tensorlet.filesystem.paths import is_local
from tensorlet.formats.diagnosis import KERAS_PARTS
from tensorlet.runtime.plan import sources
from tensorlet.saving import saved_model
from tensorlet.saving.keras_files import contents
from tensorlet.saving.model import KerasOrigin, SavedModel
from tensorlet.saving.writing.folders import copy_files, files_under

_CHILD = "tensorlet.saving.keras_files.child"
_TRACING = ("api", "dropin", "objects", "saving", "tf_functions")
"""The packages that decide what a conversion gives, besides those that `sources.version` covers."""


def load_keras(path: str, tags: str | Collection[str] | None, safe_mode: bool, may_keep: bool) -> SavedModel:
    """`path` is a file, or the folder that a `.keras` archive holds. `may_keep` lets the cache hold its weights."""
    may_keep = may_keep and is_local(path)
    folder = TemporaryFolder()
    try:
        # What an unsafe file gives depends on modules that the key does not cover.
        origin = _fill(path, folder.path, safe_mode, cached=may_keep and safe_mode)
        model = saved_model.load(folder.path, tags)
    except BaseException:
        folder.delete()
        raise
    loader = model._self_loader
    loader.source, loader.keras_origin = path, origin
    if not may_keep:
        loader.environment.from_disk = None
    folder.keep_for(loader.environment.files)
    return model


def _fill(path: str, folder: str, safe_mode: bool, cached: bool) -> KerasOrigin:
    """Puts the SavedModel into `folder`."""
    key = _converter_key() if cached and disk_cache.folder() else None
    if key and (entry := disk_cache.read(f"keras-{key}-{_digest(path)}")) is not None:
        return _unpack_entry(entry, folder)
    work = TemporaryFolder()
    try:
        given = _copied(path, work.path, safe_mode)
        digest, size = _digest(given), sum(os.path.getsize(part) for _, part in _parts(given))
        origin = KerasOrigin(digest, size, _convert(redacted(path), work.path, folder, safe_mode))
    finally:
        work.delete()
    if key and origin.size < disk_cache.MAX_BYTES:
        disk_cache.write(f"keras-{key}-{digest}", _entry(origin, folder))
    return origin


def _copied(path: str, work: str, safe_mode: bool) -> str:
    """The copy cannot change between being digested, screened and read."""
    parts = _parts(path, "given")
    for name, part in parts:
        if safe_mode and name.startswith("given/assets"):
            FileAccess([path]).check(part)
    copy_files(parts, work)
    return os.path.join(work, "given")


def read_again(path: str, origin: KerasOrigin, work: str, safe_mode: bool) -> contents.Contents:
    """A copy of the very bytes that gave a model, which in `safe_mode` have passed the screen and the confinement."""
    if _digest(given := _copied(path, work, safe_mode)) != origin.digest:
        raise errors.AbortedError(None, None, f"{redacted(path)} has changed since it was loaded.")
    return contents.read(redacted(path), Path(given))


def _parts(path: str, name: str = "") -> list[tuple[str, str]]:
    files = filesystem.for_path(path)
    if not files.isdir(path):
        return [(name, path)]
    inside = ((f"{name}/{part}", filesystem.join(path, part)) for part in KERAS_PARTS)
    return sorted(pair for place, part in inside if files.exists(part) for pair in files_under(part, place))


def _digest(path: str) -> str:
    whole = hashlib.sha256()
    for name, part in _parts(path):
        content = hashlib.sha256()
        for chunk in filesystem.for_path(part).chunks(part):
            cancellation.poll()
            content.update(chunk)
        whole.update(os.fsencode(name) + b"\0" + content.digest())
    return whole.hexdigest()[:40]


@cache
def _own_versions() -> list[str | None]:
    return [sources.version(), *(sources.digest_of(os.path.join(PACKAGE, name), STARTED) for name in _TRACING)]


def _converter_key() -> str | None:
    """It changes when Tensorlet does, and when either Keras is installed, replaced or removed."""
    origins = (getattr(find_spec(name), "origin", None) for name in ("keras", "tf_keras"))
    installed = [(origin, os.stat(origin).st_ctime_ns) for origin in origins if origin and os.path.exists(origin)]
    return (
        hashlib.sha256(repr((_own_versions(), installed)).encode()).hexdigest()[:16] if all(_own_versions()) else None
    )


def _entry(origin: KerasOrigin, folder: str) -> list[bytes]:
    contents = {name: Path(path).read_bytes() for name, path in files_under(folder, "")}
    header = json.dumps([origin, {name: len(content) for name, content in contents.items()}]).encode()
    return [len(header).to_bytes(8, "little"), header, *contents.values()]


def _unpack_entry(entry: memoryview, folder: str) -> KerasOrigin:
    start = 8 + int.from_bytes(entry[:8], "little")
    origin, sizes = json.loads(bytes(entry[8:start]))
    for name, size in sizes.items():
        filesystem.for_path(folder).makedirs(os.path.dirname(target := os.path.join(folder, name)))
        filesystem.for_path(folder).write(target, [entry[start : start + size]])
        start += size
    return KerasOrigin(*origin)


def _convert(name: str, work: str, destination: str, safe_mode: bool) -> str:
    """Converts `given` in the folder `work`, and gives the version of Keras that wrote it."""
    dropped = ("KERAS_", "TF_", "TENSORLET_DUMP", "TENSORLET_XLA")
    variables = {key: value for key, value in os.environ.items() if not key.startswith(dropped)} | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
        "KERAS_BACKEND": "tensorflow",
        "KERAS_HOME": work,  # the user's keras.json must not change the model
        "TMPDIR": work,
        "TEMP": work,
        "TENSORLET_COMPILE": "0",  # nothing is computed twice
        "TENSORLET_CACHE_DIR": "",
        "HDF5_PLUGIN_PRELOAD": "::",  # no filter plugins
    }
    arguments = [name, work, destination, "safe" if safe_mode else "unsafe"]
    command = [sys.executable, "-P", "-m", "tensorlet.dropin", "-m", _CHILD, *arguments]
    log, answer = Path(work, "log"), Path(work, "answer")
    with log.open("wb") as output:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables)
    try:
        while not _has_ended(child):
            cancellation.poll()
    finally:
        child.kill()
        child.wait()
    if not answer.exists():
        last = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
        cause = "The file may be damaged." + ("" if safe_mode else " Its bytecode may be for another Python.")
        message = f"Keras ended with status {child.returncode} while it read {name}. {cause}\n{last}".strip()
        raise errors.DataLossError(None, None, message)
    outcome, text = json.loads(answer.read_text())
    if outcome == "done":
        return text
    kind: Any = getattr(errors, outcome, None)
    raise kind(None, None, text) if kind else ImportError(text)


def _has_ended(child: subprocess.Popen[bytes]) -> bool:
    try:
        child.wait(0.05)
    except subprocess.TimeoutExpired:
        return False
    return True
