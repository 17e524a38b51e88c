"""What a meta graph says about setting it up: where its variables and assets are, and which nodes initialise it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from tensorlet import filesystem
from tensorlet.formats import messages
from tensorlet.formats.reading import parse_binary

INIT_SIGNATURE = "__saved_model_init_op"


def collection(meta_graph: Any, name: str, kind: str) -> Sequence[Any]:
    return getattr(meta_graph.collection_def[name], kind).value if name in meta_graph.collection_def else ()


def init_nodes(meta_graph: Any) -> Sequence[str]:
    if INIT_SIGNATURE in meta_graph.signature_def:
        return [info.name for info in meta_graph.signature_def[INIT_SIGNATURE].outputs.values()]
    main = collection(meta_graph, "saved_model_main_op", "node_list")
    return main or collection(meta_graph, "legacy_init_op", "node_list")


def restore_path(saver_def: Any, prefix: str) -> str:
    """What to feed a saver. The oldest checkpoints have no index, and their shards go by a pattern."""
    is_old = saver_def.version != saver_def.V2 and saver_def.sharded
    return prefix + "-?????-of-?????" * (is_old and not filesystem.for_path(prefix).exists(f"{prefix}.index"))


def asset_defs(path: str, meta_graph: Any) -> Sequence[Any]:
    """`path` is the file that holds the meta graph."""
    packed = collection(meta_graph, "saved_model_assets", "any_list")
    return meta_graph.asset_file_def or [parse_binary(path, item.value, messages.AssetFileDef) for item in packed]


def asset_path(folder: str, filename: str) -> str:
    """The present path of an asset. Some writers recorded where it was on their own machine."""
    path = filesystem.join(folder, "assets", filename)
    if re.match(r"[/\\]|[A-Za-z]+:[/\\]", filename) or not filesystem.for_path(folder).exists(path):
        path = filesystem.join(folder, "assets", re.split(r"[/\\]", filename)[-1])
    return path
