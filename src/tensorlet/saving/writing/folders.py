"""Puts a SavedModel's files in place, so that a save which fails or is killed leaves the previous model whole."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.filesystem import schemes
from tensorlet.filesystem.paths import parent
from tensorlet.filesystem.publishing import publishing_model
from tensorlet.formats import messages

_MAX_MESSAGE = 2**31 - 1


def write_model(export_dir: Any, meta_graph: Any, assets: Mapping[str, str], variables: Callable[[str], Any]) -> None:
    """`assets` has the present path of each file name. `variables` writes a checkpoint under the prefix it is given."""
    saved = messages.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
    if saved.ByteSize() > _MAX_MESSAGE:
        raise ValueError(
            "The model's graph is over 2 GB, which a SavedModel cannot hold. Keep large values in variables."
        )
    found = [pair for name, source in assets.items() for pair in files_under(source, name)]
    with publishing_model(export_dir) as staging:
        files = filesystem.for_path(staging)
        for name in ("assets", "variables"):
            files.makedirs(filesystem.join(staging, name))
        copy_files(found, filesystem.join(staging, "assets"))
        variables(filesystem.join(staging, "variables", "variables"))
        files.write(filesystem.join(staging, "saved_model.pb"), [saved.SerializeToString(deterministic=True)])


def copy_files(found: Iterable[tuple[str, str]], folder: str) -> None:
    """Takes what `files_under` gives."""
    for name, path in found:
        filesystem.for_path(folder).makedirs(parent(target := filesystem.join(folder, name)))
        schemes.copy(path, target)


def files_under(path: str, name: str) -> Iterator[tuple[str, str]]:
    """A file, or all the files in a folder: the place of each if `path` is called `name`, and its own path."""
    files = filesystem.for_path(path)
    if files.isdir(path):
        for inner in files.listdir(path):
            yield from files_under(filesystem.join(path, inner), posixpath.join(name, inner.rstrip("/")))
    elif files.exists(path):
        yield name, path
    else:
        raise errors.NotFoundError(None, None, f"The asset {path} does not exist")
