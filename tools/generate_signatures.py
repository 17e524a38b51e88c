"""Regenerates `src/tensorlet/core/signatures.txt` from an installed TensorFlow.

Only facts are kept: argument names and types, attr types, defaults and limits. Each line is an op's name, a tab, and
the JSON list `[inputs, outputs, attrs, stateful]`. Usage: `python tools/generate_signatures.py [ADD_ON]`.

With `text` it writes the file of the ops that tensorflow-text adds, and with `forests` that of ydf-tf's.
"""

import inspect
import json
import sys
from importlib import import_module
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

TARGET = Path(__file__).parents[1] / "src/tensorlet/core/signatures.txt"
ADD_ONS = {"text": "tensorflow_text", "forests": "ydf_tf"}
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type"}


def plain(kind, value):
    """One attr value (or list element) as JSON data."""
    if kind == "string":
        return value.decode("utf-8", "surrogateescape")
    if kind == "shape":
        return None if value.unknown_rank else [None if dim.size < 0 else dim.size for dim in value.dim]
    if kind == "tensor":
        return [value.dtype, tf.make_ndarray(value).tolist()]
    if kind == "func":
        return value.name
    return value


def attr_value(kind, value):
    if kind.startswith("list("):
        kind = kind[5:-1]
        return [plain(kind, item) for item in getattr(value.list, FIELDS.get(kind, kind))]
    return plain(kind, getattr(value, FIELDS.get(kind, kind)))


def describe_arg(arg):
    facts = {key: getattr(arg, key) for key in ("name", "type", "type_attr", "number_attr", "type_list_attr", "is_ref")}
    return {key: value for key, value in facts.items() if value}


def describe_attr(attr):
    facts = {"name": attr.name, "type": attr.type}
    if attr.HasField("default_value"):
        facts["default"] = attr_value(attr.type, attr.default_value)
    if attr.HasField("allowed_values"):
        listed = attr.type if attr.type.startswith("list(") else f"list({attr.type})"
        facts["allowed"] = attr_value(listed, attr.allowed_values)
    if attr.has_minimum:
        facts["minimum"] = attr.minimum
    return facts


def add_keywords(op, inputs, outputs, attrs):
    """Notes where `tf.raw_ops` spells a name differently, such as `axis` for `reduction_indices`."""
    function = getattr(tf.raw_ops, op.name, None)
    if function is None:
        return
    inferred = {name for arg in op.input_arg for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    explicit = sorted((attr for attr in attrs if attr["name"] not in inferred), key=lambda attr: "default" in attr)
    ours, theirs = [*inputs, *explicit], list(inspect.signature(function).parameters)[:-1]
    renamed = [facts for facts in ours if facts["name"] not in theirs]
    spellings = [name for name in theirs if name not in {facts["name"] for facts in ours}]
    results = getattr(sys.modules[inspect.unwrap(function).__module__], f"_{op.name}Output", None)
    for facts, keyword in [*zip(renamed, spellings, strict=True), *zip(outputs, results._fields if results else ())]:
        if keyword != facts["name"]:
            facts["keyword"] = keyword


def registered_ops():
    buffer = pywrap_tf_session.TF_GetAllOpList()
    return op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer)).op


def added_ops(add_on):
    before = {op.name for op in registered_ops()}
    import_module(ADD_ONS[add_on])
    return [op for op in registered_ops() if op.name not in before]


def main(add_on=None):
    lines, target = [], TARGET.with_stem(f"signatures_of_{add_on}") if add_on else TARGET
    for op in sorted(added_ops(add_on) if add_on else registered_ops(), key=lambda op: op.name):
        facts = [
            [describe_arg(arg) for arg in op.input_arg],
            [describe_arg(arg) for arg in op.output_arg],
            [describe_attr(attr) for attr in op.attr],
            op.is_stateful,
        ]
        add_keywords(op, *facts[:3])
        lines.append(f"{op.name}\t{json.dumps(facts, separators=(',', ':'))}\n")
    target.write_text("".join(lines), encoding="ascii", newline="\n")
    print(f"Wrote {len(lines)} ops of TensorFlow {tf.__version__} to {target}")


if __name__ == "__main__":
    main(*sys.argv[1:])
