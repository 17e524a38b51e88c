import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tensorlet.ops  # noqa: F401
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import messages
from tensorlet.graph.facts import Fact
from tensorlet.graph.importing import Importer
from tensorlet.graph.inference import Inference
from tests.version1 import imported, old_graph, v1

SHARED = Path(__file__).parents[3] / "shared"
CASES = [
    path.parent
    for kind in ("models", "traps")
    for path in sorted(SHARED.glob(f"{kind}/*/case.json"))
    if json.loads(path.read_text())["kind"] != "checkpoint"
]


def infer_shapes(graph, ends, shapes):
    fed = {source: Fact(TensorShape(shape)) for source, shape in shapes.items()}
    return {output: fact.shape for output, fact in (Inference().graph(graph, ends, fed) | fed).items()}


def inferred(build, fed=None):
    """The shapes of what `build` makes from a placeholder of shape [None, 3, 4]."""
    with tf.Graph().as_default() as built:
        results = tf.nest.flatten(build(v1.placeholder(tf.float32, [None, 3, 4], "x")))
    graph = imported(built)
    shapes = infer_shapes(graph, list(graph.nodes.values()), {graph.output("x"): fed} if fed else {})
    found = [shapes[graph.output(result.name)] for result in results]
    return [shape.as_list() if shape else None for shape in found]


def test_partial_shapes_pass_through_shape_tensors():
    def build(x):
        shape = tf.raw_ops.Shape(input=x)
        wide = tf.cast(shape, tf.int64)
        return [
            tf.reshape(x, tf.stack([shape[0], shape[1] * shape[2]])),
            tf.fill(tf.concat([wide[1:], [7], wide[:1]], 0), 0.0),
            tf.zeros(tf.unstack(shape)[::-1]),
        ]

    assert inferred(build) == [[None, 12], [3, 4, 7, None], [4, 3, None]]
    assert inferred(build, [2, 3, 4]) == [[2, 12], [3, 4, 7, 2], [4, 3, 2]]


def test_variables_calls_and_branches():
    def build(x):
        w = v1.Variable(tf.ones([4, 5]), use_resource=True)
        y = tf.function(lambda x: tf.matmul(x, w))(x)
        return y, tf.cond(y[0, 0, 0] > 0, lambda: y, lambda: y[:, :2])

    assert inferred(build, [2, 3, 4]) == [[2, 3, 5], [2, None, 5]]


@pytest.mark.parametrize("style", [old_graph, lambda build: build])
def test_a_loop_keeps_only_the_extents_that_do_not_change(style):
    def build(x):
        def body(i, grown, follower, same):
            return i + 1, tf.concat([grown, grown], 1), grown, same * 2

        loose = tf.TensorShape(None)
        i, *results = tf.while_loop(lambda i, *_: i < 3, body, [0, x, x, x], [tf.TensorShape([]), *[loose] * 3])
        return *results, tf.zeros([i])

    assert inferred(style(build), [2, 3, 4]) == [[2, None, 4], [2, None, 4], [2, 3, 4], [None]]


def test_lists_keep_their_element_shape():
    def build(x):
        return tf.map_fn(lambda row: row * 2, x)

    assert inferred(build) == [[None, 3, 4]]


def test_defaults_unknown_ops_and_misfits_claim_nothing():
    def build(x):
        size = v1.placeholder_with_default([2, 2], [2])
        return tf.zeros(size), tf.py_function(abs, [x], x.dtype), x + tf.ones([5, 3, 4])

    assert inferred(build, [2, 3, 4]) == [[None, None], None, None]


def read(stem, message):
    if stem.with_suffix(".pb").exists():
        return message.FromString(stem.with_suffix(".pb").read_bytes())
    return text_format.Parse(stem.with_suffix(".pbtxt").read_text(), message(), allow_unknown_field=True)


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_no_inferred_shape_contradicts_a_recorded_output(folder):
    case = json.loads((folder / "case.json").read_text())
    if case["kind"] == "graph_def":
        graph_def = read(folder / "model", messages.GraphDef)
    else:
        saved = read(folder / "model" / "saved_model", messages.SavedModel)
        meta = next(meta for meta in saved.meta_graphs if set(meta.meta_info_def.tags) == set(case["tags"]))
        graph_def = meta.graph_def
    importer = Importer(graph_def)
    with np.load(folder / "io.npz") as arrays:
        for number, call in enumerate(case["calls"]):
            sides = []
            for side, short in (("inputs", "in"), ("outputs", "out")):
                sides.append({})
                for index, name in enumerate(call[side]):
                    if case["kind"] == "saved_model":
                        name = getattr(meta.signature_def[call["signature"]], side)[name].name
                    key = f"{number}.{short}.{index}"
                    sides[-1][importer.output(name)] = arrays[key if key in arrays else f"{key}.lengths"].shape
            inputs, outputs = sides
            for given in (inputs, {source: [None] * len(shape) for source, shape in inputs.items()}):
                shapes = infer_shapes(importer.graph, [output.node for output in outputs], given)
                for output, shape in outputs.items():
                    assert shapes[output].is_compatible_with(TensorShape(shape)), output.name
