"""What tells one model from another, so that a job never mixes the answers of two."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator

from tensorlet import filesystem
from tensorlet.filesystem.paths import is_web
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.model import SavedModel
from tensorlet.saving.targets import loader_of, path_of

_PARSING_OP = re.compile(rb"Parse(Single)?(Sequence)?Example|DecodeProto")
_DECODING_OP = re.compile(rb"Decode(AndCropJpeg|Bmp|Gif|Image|Jpeg|Png|WebP)")


def examine(model: SavedModel | FrozenGraph) -> tuple[str, bool, bool]:
    """A digest of the model's files, wherever they are, and whether it parses records and decodes images."""
    main = path_of(model)
    graph = filesystem.for_path(main).read(main)
    digest = hashlib.sha256(graph)
    if isinstance(model, SavedModel) and (origin := loader_of(model).keras_origin):
        digest = hashlib.sha256(origin.digest.encode())  # Two conversions of one file need not give the same bytes.
    elif isinstance(model, SavedModel):
        for path in _other_files(loader_of(model).folder):
            digest.update(b"\0")
            for chunk in filesystem.for_path(path).chunks(path):
                digest.update(chunk)
    return digest.hexdigest(), bool(_PARSING_OP.search(graph)), bool(_DECODING_OP.search(graph))


def _other_files(folder: str) -> Iterator[str]:
    """The index stands for the weights, as it has a checksum of each."""
    files, index = filesystem.for_path(folder), filesystem.join(folder, "variables", "variables.index")
    if files.exists(index):
        yield index
    if not is_web(folder) and files.isdir(assets := filesystem.join(folder, "assets")):
        paths = [filesystem.join(assets, name) for name in files.listdir(assets) if not name.startswith(".")]
        yield from (path for path in paths if not files.isdir(path))
