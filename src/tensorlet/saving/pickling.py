"""Pickles a loaded model whole, so that the copy needs none of its files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorlet import filesystem
from tensorlet.base import pickles
from tensorlet.base.redaction import redacted
from tensorlet.filesystem.archives import TemporaryFolder
from tensorlet.formats import messages
from tensorlet.saving.writing.folders import files_under

if TYPE_CHECKING:
    from tensorlet.saving.model import Loader


def reduce_loader(loader: Loader) -> tuple[Any, ...]:
    """Users' objects come last, as the loader's state, since they refer to the loader."""
    files = {
        name: filesystem.for_path(path).read(path)
        for asset in loader.asset_files().items()
        for name, path in files_under(*asset[::-1])
    }
    arguments = (
        pickles.by_kind(type(loader)),
        *map(redacted, (loader.path, loader.source)),
        loader.meta_graph.SerializeToString(),
        files,
        loader.carried(),
    )
    return _unpickled, arguments, loader.exposed()


def _unpickled(
    cls: type[Loader], path: str, source: str, meta_graph: bytes, files: Mapping[str, bytes], carried: dict[str, Any]
) -> Loader:
    folder = TemporaryFolder()
    for name, content in files.items():
        os.makedirs(os.path.dirname(target := os.path.join(folder.path, "assets", name)), exist_ok=True)
        filesystem.write_file(target, content)
    loader = cls(path, folder.path, messages.MetaGraphDef.FromString(meta_graph), carried)
    loader.source = source
    folder.keep_for(loader.environment.files)
    return loader
