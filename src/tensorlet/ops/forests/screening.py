"""Reads a forest's files, and refuses what `ydf` would crash on. That library trusts most of the numbers in them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

from tensorlet.base import errors, limits
from tensorlet.base.timeouts import interruptible
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.reading import parse_binary

MAX_DEPTH = 2000
"""Of a tree. The library follows one by recursion."""
MAX_CATEGORIES = 1 << 24

_KINDS = ("GRADIENT_BOOSTED_TREES", "RANDOM_FOREST", "ISOLATION_FOREST")
_LEAVES = {
    "CLASSIFICATION": "classifier",
    "REGRESSION": "regressor",
    "RANKING": "regressor",
    "CATEGORICAL_UPLIFT": "uplift",
    "NUMERICAL_UPLIFT": "uplift",
    "ANOMALY_DETECTION": "anomaly_detection",
}
_FEATURES = ("NUMERICAL", "DISCRETIZED_NUMERICAL", "BOOLEAN", "CATEGORICAL", "CATEGORICAL_SET")
_PLAIN_BLOBS = b"BS\0\0\0\0\0\0"
"""A file of nodes starts with a mark, a version and a compression. Each node follows, after four bytes of length."""
_GZIP = 16 + zlib.MAX_WBITS

Read = Callable[[str], tuple[str, bytes]]
"""Takes a file's name, and gives its path and content."""


class ForestFiles(NamedTuple):
    header: Any
    data_spec: Any
    trees: Any
    """The header that is particular to the kind of forest."""
    contents: dict[str, bytes]
    """The files to load, by name."""


def enum_name(message: Any, field: str) -> str:
    return message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name


def _message(module: str, name: str) -> Any:
    return getattr(import_module(f"yggdrasil_decision_forests.{module}_pb2"), name)


def _require(holds: object, path: str, fault: str) -> None:
    if not holds:
        raise corrupt(path, fault)


def _unsupported(path: str, what: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"Tensorlet does not implement {what}, which {path} has")


def blobs_in(path: str, data: bytes) -> Iterator[bytes]:
    _require(data[:4] in (b"BS\0\0", b"BS\1\0") and data[4:5] in (b"\0", b"\1"), path, "it is not a list of nodes")
    body, at = data[len(_PLAIN_BLOBS) :], 0
    if data[4]:
        try:
            body = zlib.decompressobj(_GZIP).decompress(body, limits.tensor_bytes + 1)
        except zlib.error as error:
            raise corrupt(path, str(error)) from None
        limits.check_bytes(len(body), f"the nodes in {path}")
    while at < len(body):
        start, at = at + 4, at + 4 + int.from_bytes(body[at : at + 4], "little")
        _require(at <= len(body), path, "it is cut short")
        yield body[start:at]


def _check_columns(path: str, header: Any, columns: Any) -> None:
    features, has_label = list(header.input_features), enum_name(header, "task") != "ANOMALY_DETECTION"
    used = [*features, *[header.label_col_idx] * has_label]
    named = [*used, *[header.uplift_treatment_col_idx] * enum_name(header, "task").endswith("UPLIFT")]
    _require(all(0 <= place < len(columns) for place in named), path, "it lacks a column that the header names")
    _require(len(set(used)) == len(used), path, "the header names a column twice")
    _require(len({column.name for column in columns}) == len(columns), path, "two columns have one name")
    for column in map(columns.__getitem__, used):
        if (kind := enum_name(column, "type")) not in _FEATURES:
            raise _unsupported(path, f"a column of the type {kind}")
        if kind.startswith("CATEGORICAL"):
            count = column.categorical.number_of_unique_values
            is_sound = 0 <= column.categorical.most_frequent_value < count <= MAX_CATEGORIES
            _require(is_sound, path, f"the column {column.name!r} has impossible categories")


def _condition_fits(condition: Any, features: dict[int, Any]) -> bool:
    if (column := features.get(condition.attribute)) is None:
        return False
    test = condition.condition
    if (kind := test.WhichOneof("type")) == "discretized_higher_condition":
        return 0 < test.discretized_higher_condition.threshold <= len(column.discretized_numerical.boundaries)
    if kind == "oblique_condition":
        places, replacements = test.oblique_condition.attributes, test.oblique_condition.na_replacements
        are_numbers = all(place in features and enum_name(features[place], "type") == "NUMERICAL" for place in places)
        return are_numbers and len(replacements) in (0, len(places))
    return True


def _leaf_test(header: Any, columns: Any, trees: Any) -> Callable[[Any], bool]:
    output = "regressor" if header.name == "GRADIENT_BOOSTED_TREES" else _LEAVES[enum_name(header, "task")]
    if output == "uplift":
        return lambda node: len(node.uplift.treatment_effect) == 1
    if output != "classifier":
        return lambda node: node.HasField(output)
    classes = columns[header.label_col_idx].categorical.number_of_unique_values
    if getattr(trees, "winner_take_all_inference", True):
        return lambda node: 0 < node.classifier.top_value < classes
    return lambda node: len(node.classifier.distribution.counts) == classes


def _screened_nodes(read: Read, header: Any, columns: Any, trees: Any) -> bytes:
    """All the nodes, as one plain file. A tree is listed depth first."""
    features, is_leaf = {place: columns[place] for place in header.input_features}, _leaf_test(header, columns, trees)
    message, parts, count = _message("model.decision_tree.decision_tree", "Node"), [_PLAIN_BLOBS], 0
    awaited: list[int] = []
    for shard in range(trees.num_node_shards):
        path, data = read(f"nodes-{shard:05}-of-{trees.num_node_shards:05}")
        for blob in blobs_in(path, data):
            node, count, depth = parse_binary(path, blob, message), count + (not awaited), (awaited or [0]).pop()
            if node.HasField("condition"):
                _require(_condition_fits(node.condition, features), path, f"a test in tree {count} fits no feature")
                _require(depth < MAX_DEPTH, path, f"tree {count} is more than {MAX_DEPTH} deep")
                awaited += [depth + 1] * 2
            else:
                _require(is_leaf(node), path, f"a leaf of tree {count} does not fit the label")
            parts += [len(blob).to_bytes(4, "little"), blob]
    _require(count == trees.num_trees and not awaited, path, f"it does not end after {trees.num_trees} trees")
    return b"".join(parts)


@interruptible
def screened(read: Read) -> ForestFiles:
    """Damage is a DataLossError that names the file."""
    path, data = read("header.pb")
    header = parse_binary(path, data, _message("model.abstract_model", "AbstractModel"))
    _require(header.name and header.input_features, path, "it names no kind of forest, or no features")
    if header.name not in _KINDS or enum_name(header, "task") not in _LEAVES:
        raise _unsupported(path, f"a model of the kind {header.name[:100]!r} for {enum_name(header, 'task')}")
    kind = header.name.lower()

    path, data = read("data_spec.pb")
    data_spec = parse_binary(path, data, _message("dataset.data_spec", "DataSpecification"))
    _check_columns(path, header, data_spec.columns)
    if enum_name(header, "task") == "CLASSIFICATION":
        classes = data_spec.columns[header.label_col_idx].categorical.number_of_unique_values - 1
        _require(classes >= 2, path, "its label has fewer than two classes")

    path, data = read(f"{kind}_header.pb")
    trees = parse_binary(path, data, _message(f"model.{kind}.{kind}", "Header"))
    counts = trees.num_node_shards, trees.num_trees + 1, getattr(trees, "num_trees_per_iter", 1)
    _require(min(counts) > 0, path, "its numbers of trees and files are impossible")
    if trees.node_format not in ("BLOB_SEQUENCE", "BLOB_SEQUENCE_GZIP"):
        raise _unsupported(path, f"nodes in the format {trees.node_format[:100]!r}")
    nodes = _screened_nodes(read, header, data_spec.columns, trees)
    trees.num_node_shards, trees.node_format = 1, "BLOB_SEQUENCE"

    messages = {"header.pb": header, "data_spec.pb": data_spec, f"{kind}_header.pb": trees}
    contents = {name: message.SerializeToString() for name, message in messages.items()}
    return ForestFiles(header, data_spec, trees, contents | {"nodes-00000-of-00001": nodes})
