"""Models that come as one file and have to be put in a temporary folder first: archives, and URLs with a query."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.filesystem import schemes
from tensorlet.filesystem.base import ABSENT
from tensorlet.filesystem.paths import file_name, is_local, is_web, split_member
from tensorlet.formats.checkpoints import STATE_FILE
from tensorlet.formats.diagnosis import HEAD_SIZE, KERAS_SUFFIXES, is_archive
from tensorlet.saving.checkpoints.reader import CheckpointReader
from tensorlet.saving.model import SavedModel

Model = TypeVar("Model")

_MODEL_FILES = (".pb", ".pbtxt", ".index", STATE_FILE)


def is_packed(path: str) -> bool:
    """The content tells an archive, since downloads often lose their suffix."""
    if split_member(path)[1] or (is_web(path) and "?" in path):
        return True
    files = filesystem.for_path(path)
    try:
        return is_archive(files.read(path, HEAD_SIZE))
    except ABSENT:
        return False
    except errors.PermissionDeniedError:  # What a store says of a folder when its files may be read, but not listed.
        if path.lower().endswith((".zip", ".tar", ".tgz", ".gz")):
            raise
        return False


def load_packed(path: str, load: Callable[[str], Model], staging: str = "") -> Model:
    """Calls `load` on a local copy of `path`, or of the folder `staging`. It lasts while the model may read it."""
    from tensorlet.filesystem.archives import TemporaryFolder, unpack
    from tensorlet.saving.writing.folders import copy_files, files_under

    member, archive = split_member(path)
    source, member = (archive, member) if archive else (path, "")
    folder = TemporaryFolder()
    try:
        if staging:
            copy_files(files_under(staging, ""), inside := folder.path)
        elif archive or is_archive(filesystem.for_path(source).read(source, HEAD_SIZE)):
            unpack(filesystem.for_path(source), source, folder.path)
            if ".." in member.split("/"):
                raise errors.InvalidArgumentError(None, None, f"{path} points outside its archive")
            inside = os.path.join(folder.path, member) if member else _model_folder(source, folder.path)
        else:
            name = file_name(source).strip(".") or "model"
            schemes.copy(source, inside := os.path.join(folder.path, name))
        model: Any = load(inside)
    except BaseException as error:
        folder.delete()
        if isinstance(error, ImportError):
            error.msg = str(error).replace(folder.path, redacted(source))
        if isinstance(error, errors.OpError):
            error.message = error.message.replace(folder.path, redacted(source))
            error.args = (error.message,)
        raise
    if not is_local(source) and not isinstance(model, CheckpointReader):
        (model._self_loader.environment if isinstance(model, SavedModel) else model._environment).from_disk = None
    if isinstance(model, SavedModel):
        model._self_loader.source = path
        folder.keep_for(model._self_loader.environment.files)  # Signatures hold this, and may outlive the model.
    elif isinstance(model, CheckpointReader):
        folder.keep_for(model._checkpoint)
    else:
        folder.keep_for(model)
    return model


def _model_folder(archive: str, top: str) -> str:
    """The shallowest folder with a SavedModel, or else with a graph or a checkpoint, or else with a Keras file."""
    for endings in (("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb"), _MODEL_FILES, KERAS_SUFFIXES):
        found = [
            folder
            for folder, _, names in os.walk(top)
            if any(name.endswith(endings) and not name.startswith(".") for name in names)
        ]
        depth = min((folder.count(os.sep) for folder in found), default=0)
        nearest = sorted(folder for folder in found if folder.count(os.sep) == depth)
        if len(nearest) > 1:
            names = [os.path.relpath(folder, top) for folder in nearest]
            scheme = "zip" if archive.lower().endswith(".zip") else "tar"
            message = (
                f"{archive} holds several models: {', '.join(names[:20])}. Name one: {scheme}://{names[0]}::{archive}"
            )
            raise errors.InvalidArgumentError(None, None, message)
        if nearest:
            return nearest[0]
    return top
